"""A stored tile's earlier terraces against a new analysis.

The stored picture is a JPEG, and its noise alone would make flakes at the edge of detection come and go.
"""

import math
from collections.abc import Sequence

import shapely

from flakescope.core.masks import Window, mask_of
from flakescope.core.terrace import Terrace
from flakescope.vision.contrast import View
from flakescope.vision.engine import Patch
from flakescope.vision.scout import SIDE_MULTIPLE, Scout

SAME_IOU = 0.8
JPEG_COLOUR_ERROR = 0.02
RULED_OUT_BELOW = 0.2
"""The scout's probability of crystal. It is lower than what a new terrace needs."""


def reconciled(view: View, scout: Scout, found: Sequence[Terrace], earlier: Sequence[Terrace]) -> list[Terrace]:
    """`found`, and those of `earlier` that nothing replaces and that the scout does not rule out."""
    terraces, tree = list(found), shapely.STRtree([terrace.outline_px for terrace in found])
    for old in earlier:
        shared = {n: (old.outline_px & found[n].outline_px).area for n in tree.query(old.outline_px).tolist()}
        for n, area in shared.items():
            same_shape = area >= SAME_IOU * (old.area_px + found[n].area_px - area)
            if same_shape and math.dist(old.contrast, found[n].contrast) <= JPEG_COLOUR_ERROR:
                terraces[n] = found[n].model_copy(update={"contrast": old.contrast})  # Measured before compression.
        if sum(shared.values()) < old.area_px / 2 and _crystal_chance(view, scout, old) >= RULED_OUT_BELOW:
            terraces.append(old)
    return sorted(terraces, key=lambda terrace: -terrace.score)


def _crystal_chance(view: View, scout: Scout, terrace: Terrace) -> float:
    window = Window.around(terrace.outline_px).grown(SIDE_MULTIPLE, view.rgb.shape).aligned(max(view.levels))
    mask = mask_of(terrace.outline_px, window)
    return float(scout.maps(Patch(view, window))[0][mask].mean()) if mask.any() else 0
