"""The screen: which windows of a picture could hold a wanted thickness. It is tuned for recall."""

from dataclasses import dataclass

import cv2
import numpy as np
import shapely
from shapely import Polygon

from flakescope.core.masks import Window, outline_of
from flakescope.optics.microscope import MIXING_SCORES
from flakescope.vision.contrast import View, features_of
from flakescope.vision.engine import Region
from flakescope.vision.substrate import largest_channel, middle
from flakescope.vision.thickness import WHITE, Ladder

STRIDE = 4
BINS = 56
MARGIN_PX, SMALL_MARGIN_PX, SMALL_PX = 12, 8, 64
"""The tips of a large flake reach further past its seed cells than those of a small one."""
GRID_PX = 8
FAINTEST = 0.008
UNLIT = 0.02
CLEAR = 1.4
SMALLEST_SHADE_CELLS = 400
LEAST_EDGE = 0.4
"""The share of its contrast that a flake gains within five cells, even out of focus."""
DEBRIS_CONTRAST = 0.6
SMALLEST_DEBRIS_CELLS = 25
MOST_DEBRIS = 200
_PAIR, _SQUARE = np.ones((2, 2), np.uint8), np.ones((3, 3), np.uint8)


@dataclass(frozen=True)
class Screened:
    windows: list[Window]
    """They do not overlap. The smallest come first, so that outlining starts while the network is still at work."""
    hits: np.ndarray
    """At STRIDE: cells of a wanted colour."""
    opaque: np.ndarray
    """At STRIDE: cells of strong contrast and no wanted colour."""

    def hit(self, region: Region) -> bool:
        """Whether a region lies on wanted colour, and is not just a neighbour that shares a window."""
        window, mask = region.window, region.mask
        first_x, first_y = (STRIDE // 2 - window.left) % STRIDE, (STRIDE // 2 - window.top) % STRIDE
        cells = mask[first_y::STRIDE, first_x::STRIDE]
        hits = self.hits[(window.top + first_y) // STRIDE :, (window.left + first_x) // STRIDE :]
        hits = hits[: cells.shape[0], : cells.shape[1]]
        return bool(np.count_nonzero(hits & cells[: hits.shape[0], : hits.shape[1]]) > np.count_nonzero(cells) / 4)

    def debris(self) -> tuple[Polygon, ...]:
        _, labels, stats, _ = cv2.connectedComponentsWithStats(self.opaque, connectivity=8)
        largest = 1 + np.argsort(-stats[1:, cv2.CC_STAT_AREA], kind="stable")[:MOST_DEBRIS]
        outlines = [
            outline_of(labels[y : y + height, x : x + width] == label, x, y)
            for label, (x, y, width, height, area) in zip(largest.tolist(), stats[largest].tolist(), strict=True)
            if area >= SMALLEST_DEBRIS_CELLS
        ]
        return tuple(shapely.transform(outlines, lambda cells: STRIDE * cells))


class Screen:
    def __init__(self, ladder: Ladder, smallest_px: float) -> None:
        self._fewest_cells = max(4, 0.7 * smallest_px / STRIDE**2)
        rng, anchors = np.random.default_rng(0), ladder.anchors
        wanted = np.convolve(ladder.in_range, np.ones(3), "same") > 0
        slopes = anchors.slopes[:, wanted]
        draws = rng.normal(size=(len(slopes), 1, slopes.shape[-1], 60), scale=1.25).astype(np.float32)
        draws[..., MIXING_SCORES, ::3] *= 3  # As on a strongly tinted substrate.
        colours = (anchors.contrast[:, wanted, None] + (slopes @ draws).swapaxes(-1, -2)).clip(-1)
        self._faintest = max(FAINTEST, 0.5 * float(np.percentile(np.abs(colours).max(-1).min(1), 10)))
        colours = colours.reshape(-1, 3)
        # A bright flake may clip in any channel, and a narrow one is blurred into the substrate.
        clipped = np.minimum(
            colours, np.exp(rng.uniform(-2.5, 1.2, (len(colours), 1))) * rng.uniform(0.6, 1.4, colours.shape)
        )
        table = np.zeros(BINS**3, bool)
        for variant in (colours, clipped, 0.7 * colours):
            table[_bin(variant)] = True
        self._table = _widened(table.reshape(BINS, BINS, BINS)).ravel()

    def __call__(self, view: View) -> Screened:
        rows, columns = (n // STRIDE for n in view.rgb.shape[:2])
        if min(rows, columns) < 3 or max(view.substrate_rgb) < UNLIT:
            return Screened([], *np.zeros((2, rows, columns), np.uint8))
        whole = Window(0, 0, columns * STRIDE, rows * STRIDE)
        contrast = view.contrast(whole, STRIDE)
        limit = self._faintest
        if _noise_limit(contrast) > limit:
            contrast = cv2.blur(contrast, (3, 3))
            limit = min(max(limit, _noise_limit(contrast)), 2 * limit + 0.01)
        strength = largest_channel(np.abs(contrast))
        where = np.flatnonzero(_opened(strength > limit))
        red, green, blue = view.levels[STRIDE].reshape(-1, 3).take(where, axis=0).T
        white = np.minimum(np.minimum(red, green), blue) >= WHITE * view.full_scale
        wanted = self._table.take(_bin(contrast.reshape(-1, 3).take(where, axis=0))) & ~white
        hits, opaque = np.zeros((2, rows, columns), np.uint8)
        hits.ravel()[where[wanted]] = 1
        opaque.ravel()[where[white | (~wanted & (strength.ravel()[where] > DEBRIS_CONTRAST))]] = 1
        # The blurred rim of a thick flake passes through every thin colour, and makes a speck look large.
        seeds = _opened(hits.view(bool) & (strength > 0.5 * cv2.dilate(strength, _SQUARE)))
        count, pieces = cv2.connectedComponents(seeds.view(np.uint8), connectivity=8)
        numbers = pieces.ravel()[where]
        # Mottled light only just passes the limit; a flake stands clear of it.
        passed = np.bincount(numbers, strength.ravel()[where] > CLEAR * limit, count) >= self._fewest_cells
        seeds.ravel()[where] &= passed[numbers]
        windows = sorted(_windows(_boxes(seeds.view(np.uint8)), view), key=lambda w: w.width * w.height)
        return Screened([w for w in windows if not _is_shade(w, strength, seeds)], hits, opaque)


def _is_shade(window: Window, strength: np.ndarray, seeds: np.ndarray) -> bool:
    """A dark corner has a flake's colour but no edge. Nor has a flake that fills the picture, so large windows stay."""
    cells = window.scaled(1, STRIDE).slices
    own, seeded = strength[cells], seeds[cells]
    if not SMALLEST_SHADE_CELLS <= own.size <= strength.size / 8:
        return False
    steps = cv2.morphologyEx(own, cv2.MORPH_GRADIENT, np.ones((5, 5), np.uint8))
    return bool(steps[seeded].max() < LEAST_EDGE * own[seeded].max())


def _noise_limit(contrast: np.ndarray) -> float:
    """A contrast that bare substrate seldom reaches."""
    return 4.5 * float(middle(largest_channel(np.abs(contrast[::8, ::8])).ravel(), 0.25))


def _opened(mask: np.ndarray) -> np.ndarray:
    """Without whatever is narrower than two cells."""
    return cv2.dilate(cv2.erode(mask.view(np.uint8), _PAIR, anchor=(0, 0)), _PAIR, anchor=(1, 1)).view(bool)


def _bin(contrasts: np.ndarray) -> np.ndarray:
    cells = ((features_of(contrasts) + 3) * (BINS / 6)).astype(np.int32).clip(0, BINS - 1)
    return (cells[:, 0] * BINS + cells[:, 1]) * BINS + cells[:, 2]


def _widened(table: np.ndarray) -> np.ndarray:
    for axis in range(3):
        table = table | np.roll(table, 1, axis) | np.roll(table, -1, axis)
    return table


def _boxes(mask: np.ndarray) -> np.ndarray:
    """Rows of (x, y, width, height) around the pieces, in reading order."""
    contours = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    return np.array([cv2.boundingRect(contour) for contour in contours[::-1]], int).reshape(-1, 4)


def _windows(cells: np.ndarray, view: View) -> list[Window]:
    """From boxes of cells (x, y, width, height): with a margin, and joined until none overlap."""
    if not len(cells):
        return []
    boxes, shape = cells * STRIDE, view.rgb.shape
    margins = (
        np.where(boxes[:, 2:].max(axis=1, keepdims=True) <= SMALL_PX, SMALL_MARGIN_PX, MARGIN_PX) * view.coarseness
    )
    corners = np.hstack((boxes[:, :2] - margins, boxes[:, :2] + boxes[:, 2:] + margins + GRID_PX - 1))
    corners, count = corners.clip(0) // GRID_PX, -1
    grid = np.zeros([-(-n // GRID_PX) for n in shape[:2]], np.uint8)
    while len(corners) != count:
        count = len(corners)
        for left, top, right, bottom in corners.tolist():
            grid[top:bottom, left:right] = 1
        boxes = _boxes(grid)
        corners = np.hstack((boxes[:, :2], boxes[:, :2] + boxes[:, 2:]))
    return [Window(*corner).grown(0, shape) for corner in (corners * GRID_PX).tolist()]
