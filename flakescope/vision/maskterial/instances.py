"""From queries' overlapping masks to separate terraces."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import cv2
import numpy as np

from flakescope.core.masks import Window
from flakescope.vision.engine import SMALLEST_PX, Patch, Region
from flakescope.vision.maskterial.architecture import PART
from flakescope.vision.maskterial.crops import Crop, shortest_px
from flakescope.vision.maskterial.runners import Proposals
from flakescope.vision.maskterial.sheets import Sheet

SAME_IOU = 0.7


def candidates_in(
    sheet: Sheet, proposals: Proposals, patches: Sequence[Patch], longest_px: int
) -> Iterator[tuple[int, Region]]:
    """The distinct terraces that a sheet shows whole, each with its patch's index. Only their boxes are upsampled."""
    stride, seen = sheet.side // proposals.masks.shape[-1], list[Region]()
    in_cells = {place.scaled(1, stride): piece for place, piece in sheet.places.items()}
    for query in np.argsort(-proposals.probabilities, kind="stable"):
        logits, probability = proposals.masks[query], float(proposals.probabilities[query])
        if proposals.seeds_px is None:
            coarse = Region(Window(0, 0, *logits.shape), logits > 0, probability, PART).largest_piece()
        else:
            coarse = _piece_at(logits > 0, proposals.seeds_px[query] // stride, probability)
        if coarse is None or any(_same(coarse, other) for other in seen):
            continue
        seen.append(coarse)
        for place, (index, crop) in in_cells.items():
            if inside := _within(coarse, place):
                inside = replace(inside, window=inside.window.shifted(-place.left, -place.top))
                if region := _in_picture(inside, logits[place.slices], crop, patches[index].window, longest_px):
                    yield index, region


def without_overlaps(candidates: Sequence[Region], patch: Patch) -> list[Region]:
    """The better candidate keeps a contested pixel, and one that loses half of its pixels is dropped."""
    window, kept = patch.window, []
    taken = np.zeros((window.height, window.width), bool)
    for candidate in sorted(candidates, key=lambda region: -region.score):
        here = taken[candidate.window.shifted(-window.left, -window.top).slices]
        region = replace(candidate, mask=candidate.mask & ~here).largest_piece()
        if region and region.area_px >= max(SMALLEST_PX, candidate.area_px / 2):
            taken[region.window.shifted(-window.left, -window.top).slices] |= region.mask
            kept.append(region)
    return kept


def iou(first: Region, second: Region) -> float:
    both = first.shared_px(second)
    return both and both / (first.area_px + second.area_px - both)


def _same(first: Region, second: Region) -> bool:
    smaller, larger = sorted((first.area_px, second.area_px))
    return smaller > SAME_IOU * larger and iou(first, second) > SAME_IOU


def _piece_at(mask: np.ndarray, seed: np.ndarray, score: float) -> Region | None:
    x, y = int(seed[0]), int(seed[1])
    if not mask[y, x]:
        return None
    _, filled, _, (left, top, width, height) = cv2.floodFill(mask.astype(np.uint8), None, (x, y), 2)
    box = Window(left, top, left + width, top + height)
    return Region(box, filled[box.slices] == 2, score, PART)


def _in_picture(coarse: Region, logits: np.ndarray, crop: Crop, patch: Window, longest_px: int) -> Region | None:
    """From a crop's mask cells. The score is multiplied by the mean probability inside, as published."""
    cell_px, corner = crop.window.height // len(logits), (crop.window.left, crop.window.top)
    extent = coarse.window.scaled(cell_px).shifted(*corner)
    if _is_cut(extent, crop.window, patch) or max(extent.width, extent.height) < shortest_px(crop.shrink, longest_px):
        return None
    box = coarse.window.grown(1, logits.shape)
    own = -np.abs(logits[box.slices])  # Other pieces in the box are switched off.
    own[coarse.window.shifted(-box.left, -box.top).slices][coarse.mask] *= -1
    fine = cv2.resize(own, None, fx=cell_px, fy=cell_px, interpolation=cv2.INTER_LINEAR)
    if not (mask := fine > 0).any():
        return None
    score = coarse.score * float((1 / (1 + np.exp(-fine[mask]))).mean())
    return _within(Region(box.scaled(cell_px).shifted(*corner), mask, score, PART), patch)


def _is_cut(extent: Window, crop: Window, patch: Window) -> bool:
    """Whether it touches a side of the crop past which the patch goes on."""
    return (
        extent.left == crop.left > patch.left
        or extent.top == crop.top > patch.top
        or extent.right == crop.right < patch.right
        or extent.bottom == crop.bottom < patch.bottom
    )


def _within(region: Region, window: Window) -> Region | None:
    """The region cut to the window, if most of it lies there."""
    common = region.window & window
    if common.width <= 0 or common.height <= 0:
        return None
    mask = region.mask[common.shifted(-region.window.left, -region.window.top).slices]
    return replace(region, window=common, mask=mask) if 2 * np.count_nonzero(mask) > region.area_px else None
