import numpy as np
import pytest

from flakescope import Detector
from flakescope.optics.crystals import Crystal
from flakescope.vision.contrast import View
from flakescope.vision.engine import Patch
from flakescope.vision.regions import regions_from
from flakescope.vision.scout import PART_PX
from tests.vision.pictures import MONOLAYER, best_iou, photograph


def regions_of(darkness, edge=0.0, **limits):
    """With the maps that a perfect network would give."""
    view = View(np.repeat(np.rint(200 * (1 - darkness))[..., None], 3, axis=2).astype(np.uint8))
    crystal = (darkness > 0).astype(np.float32)
    return regions_from(Patch(view, view.whole, **limits), crystal, np.zeros_like(crystal) + edge, "test")


def test_flakes_that_meet_at_a_corner_are_both_kept():
    darkness = np.zeros((400, 400))
    darkness[100:160, 100:160] = darkness[160:200, 160:200] = 0.2
    assert sum(region.area_px for region in regions_of(darkness)) == pytest.approx(60**2 + 40**2, rel=0.05)


@pytest.mark.parametrize(("least_step", "count"), [(0, 2), (0.05, 1)])
def test_a_step_far_smaller_than_a_layer_parts_no_terrace(least_step, count):
    darkness, edge = np.zeros((2, 400, 400), np.float32)
    darkness[100:200, 100:150], darkness[100:200, 150:200], edge[:, 148:152] = 0.6, 0.635, 1
    assert len(regions_of(darkness, edge, least_step=least_step)) == count


def test_threads_change_nothing_in_a_window_of_several_parts():
    large = [Crystal(MONOLAYER * 5, 1)]
    picture = photograph(large, shape=(1500, 1800))
    alone, shared = (Detector("graphene", 90, engine="scout", threads=threads)(picture) for threads in (1, 3))
    assert alone == shared and alone[0].size_px.long_side > PART_PX
    assert best_iou(large[0].terraces()[0][0], alone) > 0.97
