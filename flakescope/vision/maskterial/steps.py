"""Parting neighbours that were outlined as one, at the step or gap in contrast between them."""

from collections.abc import Iterator
from dataclasses import replace

import cv2
import numpy as np

from flakescope.vision.contrast import View
from flakescope.vision.engine import SMALLEST_PX, Region
from flakescope.vision.substrate import largest_channel

SMALLEST_CORE_PX = 60
SMALLEST_CORE_SHARE = 0.02
LEAST_STEP = 0.05
"""In the units of `View.features`: a third of a layer of graphene, however many lie under it."""
BANK_PX = 14
"""A step is measured between the strips on its two sides, since further steps may lie beyond."""
STEP_OVER_SPREAD = 5
"""A smooth slope gives under 5."""
LEAST_PIECE_SHARE = 0.7
GAP_SHARE = 0.25
SMALLEST_LOBE_SHARE = 0.3
_RIM = np.ones((5, 5), np.uint8)


def split_at_steps(view: View, region: Region) -> Iterator[Region]:
    """The region itself, unless it consists of flat pieces that differ clearly in contrast or have a gap between."""
    halves, core = [], _core(region.mask)
    if np.count_nonzero(core) >= 2 * SMALLEST_CORE_PX:
        features = cv2.blur(view.features(region.window), (3, 3))
        halves = _at_step(region, core, features) or _at_gap(region, core, features)
    for half in halves:
        yield from split_at_steps(view, half)
    if not halves:
        yield region


def _at_gap(region: Region, core: np.ndarray, features: np.ndarray) -> list[Region]:
    """Pieces of one colour that only something else joins, such as a neighbour's blurred rim."""
    colour = np.median(features[core], axis=0)
    alike = largest_channel(np.abs(features - colour)) < GAP_SHARE * np.abs(colour).max()
    _, pieces = cv2.connectedComponents(_core(region.mask & alike).view(np.uint8))
    sizes = np.bincount(pieces[pieces > 0], minlength=3)
    second, first = np.argsort(sizes)[-2:]
    if sizes[second] < max(SMALLEST_CORE_PX, SMALLEST_LOBE_SHARE * sizes[first]):
        return []
    return _parted(region, _distance_to(pieces == first), _distance_to(pieces == second))


def _at_step(region: Region, core: np.ndarray, features: np.ndarray) -> list[Region]:
    direction = cv2.PCACompute(features[core], None, maxComponents=1)[1][0]
    levels = features @ direction
    upper = levels > _between_two_means(levels[core])
    sides = [_core(region.mask & side) for side in (upper, ~upper)]
    if min(map(np.count_nonzero, sides)) < max(SMALLEST_CORE_PX, SMALLEST_CORE_SHARE * region.area_px):
        return []
    first, second = map(_distance_to, sides)
    high, low = levels[sides[0] & (second <= BANK_PX)], levels[sides[1] & (first <= BANK_PX)]
    if not (high.size and low.size):
        return []
    if high.mean() - low.mean() < max(LEAST_STEP, STEP_OVER_SPREAD * max(high.std(), low.std())):
        return []
    return _parted(region, first, second)


def _distance_to(mask: np.ndarray) -> np.ndarray:
    return cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, 3)


def _parted(region: Region, first: np.ndarray, second: np.ndarray) -> list[Region]:
    """By the distance to two cores, since the rim's blur would put all of it on the fainter side."""
    masks = [region.mask & nearer for nearer in (first <= second, first > second)]
    pieces = [piece for mask in masks for piece in replace(region, mask=mask).pieces(SMALLEST_PX)]
    return pieces if sum(piece.area_px for piece in pieces) >= LEAST_PIECE_SHARE * region.area_px else []


def _core(mask: np.ndarray) -> np.ndarray:
    return cv2.erode(mask.view(np.uint8), _RIM, borderType=cv2.BORDER_CONSTANT, borderValue=0).view(bool)


def _between_two_means(levels: np.ndarray) -> float:
    """Otsu's threshold."""
    low, span = float(levels.min()), float(np.ptp(levels)) + 1e-9
    counts = ((levels - low) * (255 / span)).astype(np.uint8)
    threshold = cv2.threshold(counts, 0, 1, cv2.THRESH_OTSU)[0]
    return float(levels[counts > threshold].mean() + levels[counts <= threshold].mean()) / 2 if counts.any() else low
