import numpy as np
import pytest
from shapely import box

from flakescope.app.scan.rim import Rim
from flakescope.core.geometry import Affine
from flakescope.core.terrace import Analysis, Terrace
from flakescope.db.records import Shot

DARK, THIN = (-0.65, -0.65, -0.65), (-0.05, -0.05, -0.05)
TERRACES = {
    "holder inside the outline": (box(560, 0, 598, 400), DARK),
    "thin flake at the edge": (box(500, 100, 540, 140), THIN),
    "graphite further in": (box(100, 100, 140, 140), DARK),
    "next chip": (box(700, 100, 740, 140), THIN),
}


@pytest.mark.parametrize(("beyond", "kept"), [(42, [1, 2]), (120, [0, 1, 2])])
def test_a_dark_holder_is_no_flake_even_where_the_outline_is_too_wide(beyond, kept):
    rgb = np.full((400, 800, 3), 120, np.uint8)
    rgb[:, 560:] = beyond
    rim, shot = Rim(box(-900, -900, 600, 900)), Shot(number=0, pixel_to_stage=Affine(), width=800, height=400)
    terraces = [Terrace(outline_px=outline, contrast=contrast, score=1) for outline, contrast in TERRACES.values()]
    rim.note(shot, rgb, 8)
    seen = rim.on_chip(shot, Analysis(terraces=terraces, substrate_rgb=(120 / 255,) * 3))
    assert seen.terraces == tuple(terraces[n] for n in kept)
