"""From an engine's dense maps to terraces. The maps say where flakes are; colour settles how far they reach."""

from functools import cache

import cv2
import numpy as np

from flakescope.core.masks import Window
from flakescope.vision.engine import Patch, Region
from flakescope.vision.substrate import largest_channel
from flakescope.vision.thickness import ceiling_of

SMALLEST_CORE_PX = 12
CORE_CRYSTAL = 0.3
"""Low, because thin hBN and glue are hard to tell apart, and a lost flake costs more than a low score."""
CORE_EDGE_LIMIT = 0.4
"""Low, so that a faint step still parts two terraces. Parts of one colour are joined again."""
NECK_PX = 6
RIM_PX = 8
REACH_PX = 40
"""How far a terrace may run on from its core, through pixels of its own colour."""
CLEAR_EDGE = 0.6
LEAST_SCORE = 0.3


def regions_from(patch: Patch, crystal: np.ndarray, edge: np.ndarray, engine: str) -> list[Region]:
    """`crystal` and `edge` are probabilities over the patch's window."""
    if np.count_nonzero(crystal > CORE_CRYSTAL) < patch.smallest_px:
        return []
    contrast = _smooth_contrast(patch)
    # Bulk that clips has no colour to read, and is most of what a window holds beside its flake.
    crystal = crystal * (cv2.inRange(contrast, ceiling_of(patch.view.substrate_rgb), np.full(3, 1e9)) == 0)
    inside = crystal > 0.5
    _, cores, stats, _ = cv2.connectedComponentsWithStats(_cores(crystal, edge), connectivity=4)
    kept = stats[:, cv2.CC_STAT_AREA] >= SMALLEST_CORE_PX
    kept[0] = False
    if not kept.any():
        return []
    cores = np.where(kept, np.arange(len(kept)), 0).take(cores)
    where = np.flatnonzero(cores > 0)
    numbers, sizes = cores.ravel()[where], np.maximum(stats[:, cv2.CC_STAT_AREA], 1)
    samples = contrast.reshape(-1, 3).take(where, axis=0)
    colours = np.column_stack([np.bincount(numbers, channel, len(kept)) / sizes for channel in samples.T])
    colours = colours.astype(np.float32)
    grain = np.bincount(numbers, largest_channel(np.abs(samples - colours.take(numbers, axis=0))), len(kept)) / sizes
    certainty = np.bincount(numbers, crystal.ravel()[where] * (1 - edge.ravel()[where]), len(kept))

    owners = _grown(cores, numbers, inside, contrast, colours)
    areas = np.bincount(owners.ravel(), minlength=len(kept)).tolist()
    regions = []
    for members in _joined(owners, colours, grain, sizes * kept, contrast, edge, patch.least_step):
        if sum(areas[number] for number in members) < patch.smallest_px:
            continue
        box = _around(stats[members, :4].tolist()).grown(REACH_PX, crystal.shape)
        own = owners[box.slices]
        mask = own == members[0] if len(members) == 1 else np.bincount(members, minlength=len(kept)).take(own) > 0
        sureness = float(certainty[members].sum() / sizes[members].sum())
        # Cores that were joined may touch only at a corner, or through a thread.
        for piece in Region(box, mask, 0, engine).pieces(patch.smallest_px):
            score = sureness * (1 + _outlined(piece, edge)) / 2
            if score >= LEAST_SCORE and cores[piece.window.slices].any(where=piece.mask):
                window = piece.window.shifted(patch.window.left, patch.window.top)
                regions.append(Region(window, piece.mask, score, engine))
    return regions


def _around(boxes: list[list[int]]) -> Window:
    left, top, right, bottom = zip(*((x, y, x + width, y + height) for x, y, width, height in boxes), strict=True)
    return Window(min(left), min(top), max(right), max(bottom))


def _outlined(region: Region, edge: np.ndarray) -> float:
    """A crystal has an edge all round; the glow beside one fades out."""
    mask = region.mask.view(np.uint8)
    rim = mask - cv2.erode(mask, None, borderType=cv2.BORDER_CONSTANT, borderValue=0)
    return min(1, cv2.mean(edge[region.window.slices], rim)[0] / CLEAR_EDGE)


def _cores(crystal: np.ndarray, edge: np.ndarray) -> np.ndarray:
    """Cut at necks, so that a gap in an edge cannot let two terraces run together. Narrow parts stand alone."""
    flat = (crystal > CORE_CRYSTAL) & (edge < CORE_EDGE_LIMIT)
    wide = cv2.erode(flat.view(np.uint8), _disc(NECK_PX // 2))
    return wide | (flat > cv2.dilate(wide, _disc(NECK_PX // 2 + 2)))


@cache
def _disc(radius: int) -> np.ndarray:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1,) * 2)


def _smooth_contrast(patch: Patch) -> np.ndarray:
    window = patch.window
    even = Window(window.left, window.top, window.right + window.width % 2, window.bottom + window.height % 2)
    doubled = cv2.resize(patch.view.contrast(even, 2), None, fx=2, fy=2)
    return np.ascontiguousarray(doubled[: window.height, : window.width])


def _grown(
    cores: np.ndarray, numbers: np.ndarray, inside: np.ndarray, contrast: np.ndarray, colours: np.ndarray
) -> np.ndarray:
    """Each pixel goes to the nearest core: on its rim if it is crystal, and further out if it has its colour."""
    distance, nearest = cv2.distanceTransformWithLabels(
        (cores == 0).view(np.uint8), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL
    )
    owners = numbers.take(nearest - 1)  # The transform numbers the core pixels from 1 in reading order.
    strength = np.abs(colours).max(axis=1)
    tolerance = np.minimum(0.5 * strength, 0.03 + 0.15 * strength)
    alike = largest_channel(cv2.absdiff(contrast, colours.take(owners, axis=0))) < tolerance.take(owners)
    # Opening drops the thread of every colour that runs along a thicker neighbour's edge.
    alike = cv2.morphologyEx(alike.view(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8)).view(bool)
    return owners * ((cores > 0) | (inside & (distance <= RIM_PX)) | (alike & (distance <= REACH_PX)))


def _joined(
    owners: np.ndarray,
    colours: np.ndarray,
    grain: np.ndarray,
    sizes: np.ndarray,
    contrast: np.ndarray,
    edge: np.ndarray,
    least_step: float,
) -> list[list[int]]:
    """The cores in groups: neighbours of one colour with no gap between them belong together, the most alike first."""
    groups = {number: [number] for number in np.flatnonzero(sizes).tolist()}
    if len(groups) == 1:
        return list(groups.values())
    pairs, seams = _seams(owners, contrast, edge)
    steps = np.abs(colours[pairs[:, 0]] - colours[pairs[:, 1]]).max(axis=1)
    leaders, means, weights = list(range(len(sizes))), colours.tolist(), sizes.tolist()
    order = np.argsort(steps, kind="stable")
    # Plain floats: on three numbers at a time, numpy is the slower.
    for pair, (*seam, sure_edge) in zip(pairs[order].tolist(), seams[order].tolist(), strict=True):
        large, small = sorted((leaders[number] for number in pair), key=lambda leader: -weights[leader])
        if large == small:
            continue
        both, strength = list(zip(means[large], means[small], strict=True)), max(map(abs, means[large]))
        # A small core's colour is less sure, and a clear edge needs less of a step to stand.
        limit = (0.01 + 1.5 * grain[large] + 0.02 * strength) * (1 + 20 / weights[small] ** 0.75) * (1.15 - sure_edge)
        gap = max(abs(on - (a + b) / 2) for on, (a, b) in zip(seam, both, strict=True)) > 0.02 + 0.35 * strength
        if not gap and max(abs(a - b) for a, b in both) < max(limit, least_step):
            weights[large] += weights[small]
            means[large] = [a + (b - a) * weights[small] / weights[large] for a, b in both]
            for number in groups[small]:
                leaders[number] = large
            groups[large] += groups.pop(small)
    return list(groups.values())


def _seams(owners: np.ndarray, contrast: np.ndarray, edge: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pairs of owners that touch, and the mean contrast and edge probability along each seam."""
    own = owners.astype(np.float32)
    higher = cv2.dilate(own, None)
    where = np.flatnonzero((higher > own) & (own > 0))
    codes, seam = np.unique(higher.ravel()[where].astype(np.int64) << 32 | owners.ravel()[where], return_inverse=True)
    values = (*contrast.reshape(-1, 3).take(where, axis=0).T, edge.ravel()[where])
    means = np.column_stack([np.bincount(seam, value) / np.bincount(seam) for value in values])
    return np.column_stack(np.divmod(codes, 2**32)), means
