from itertools import pairwise, permutations

import numpy as np
import pytest
import shapely

from flakescope.core.geometry import Affine
from flakescope.core.masks import Window
from flakescope.scanner.revisit import Target, revisit, short_route
from flakescope.scanner.settings import RevisitSettings
from flakescope.scanner.sim.settings import Mechanics
from flakescope.scanner.sim.truth import true_flakes
from tests.scanner.rigs import CHIP, defocus_um, simulated, small

pytestmark = pytest.mark.usefixtures("virtual_time")


def targets_on(rig, simulation, count, margin_px=50):
    rig.select("20x")
    for key, flake in enumerate(true_flakes(simulation)[:count]):
        rgb, to_stage = rig.picture_at(flake.outline.centroid.coords[0])
        window = Window.around(to_stage.inverse().apply(flake.outline)).grown(margin_px, rgb.shape)
        yield Target(key, flake.outline, rgb[window.slices], Affine(x0=window.left, y0=window.top).then(to_stage), 1004)


@pytest.mark.parametrize("material", ["graphene", "hbn"])
def test_close_ups_are_found_again_centred_and_sharp_after_the_chip_has_moved(tmp_path, material):
    chips = [CHIP.model_copy(update={"material": material})]
    simulation = small({"mirrored": True, "angle_deg": 3}, chips=chips, mechanics=Mechanics(backlash_um=5))
    with simulated(tmp_path, simulation) as rig:
        targets = list(targets_on(rig, simulation, 7))
        rig.witness.bench._slid_um[:2] = (14, -9)
        close_ups = list(revisit(rig, targets, RevisitSettings(count=6)))
        assert sorted(close_up.key for close_up in close_ups) == list(range(6))
        for close_up in close_ups:
            assert close_up.verified and close_up.moved_um == pytest.approx((14, -9), abs=1)
            assert rig.witness.error_um(close_up.rgb, close_up.to_stage) < 1
            assert (
                targets[close_up.key]
                .outline.convex_hull.buffer(2.5)
                .contains(shapely.Point(close_up.to_stage((320, 240))))
            )
            assert defocus_um(rig, close_up.rgb, CHIP) < 1


def test_large_flakes_are_verified_whatever_lies_beyond_their_crops(tmp_path):
    simulation = small(chips=[CHIP.model_copy(update={"material": "hbn", "flakes_per_mm2": 80})])
    with simulated(tmp_path, simulation) as rig:
        every = targets_on(rig, simulation, 100, margin_px=20)
        targets = [target for target in every if 2000 < target.outline.area < 6000]
        close_ups = list(revisit(rig, targets, RevisitSettings(count=10)))
    assert len(close_ups) == 10 and all(close_up.verified for close_up in close_ups)


def test_a_flake_that_is_gone_is_not_verified(tmp_path):
    with simulated(tmp_path, small()) as rig:
        targets = list(targets_on(rig, small(), 6))
    with simulated(tmp_path, small(seed=9)) as rig:
        assert not any(close_up.verified for close_up in revisit(rig, targets, RevisitSettings()))


def test_a_time_budget_keeps_the_best(tmp_path):
    with simulated(tmp_path, small()) as rig:
        targets = list(targets_on(rig, small(), 12))
        keys = [close_up.key for close_up in revisit(rig, targets, RevisitSettings(count=12, minutes=0.06))]
    assert 1 < len(keys) < 12 and sorted(keys) == list(range(len(keys)))


@pytest.mark.parametrize("seed", range(4))
def test_the_route_is_nearly_the_shortest(seed):
    points = np.random.default_rng(seed).random((7, 2))

    def length(order):
        return sum(np.hypot(*(b - a)) for a, b in pairwise([np.zeros(2), *points[list(order)]]))

    route = short_route(np.zeros(2), points)
    assert sorted(route) == list(range(7))
    assert length(route) <= 1.1 * min(map(length, permutations(range(7))))
