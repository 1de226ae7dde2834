"""What every engine is given, and what it answers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import cv2
import numpy as np

from flakescope.core.masks import Window
from flakescope.vision.contrast import View

SMALLEST_PX = 60


@dataclass(frozen=True)
class Patch:
    """A window of a picture that the screen passed. It holds its flakes whole, so it can be of any size."""

    view: View
    window: Window
    smallest_px: float = SMALLEST_PX
    """Smaller terraces are not wanted."""
    least_step: float = 0
    """Neighbours that differ by less contrast than this have the same thickness."""


@dataclass(frozen=True)
class Region:
    """One terrace as an engine sees it. `window` is in the picture's pixels; `mask` is boolean and fills it."""

    window: Window
    mask: np.ndarray
    score: float
    engine: str

    @cached_property
    def area_px(self) -> int:
        return int(np.count_nonzero(self.mask))

    def pieces(self, smallest_px: float = 1) -> Iterator["Region"]:
        """Its connected parts, the largest first, each in a tight window."""
        count, numbers = cv2.connectedComponents(self.mask.view(np.uint8), connectivity=4)
        areas = np.bincount(numbers[self.mask]) if count > 2 else np.array([0, self.area_px])
        for number in np.argsort(-areas, kind="stable")[: np.count_nonzero(areas >= smallest_px)].tolist():
            mask = numbers == number
            x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
            box = Window(x, y, x + width, y + height)
            yield Region(
                box.shifted(self.window.left, self.window.top), mask[box.slices].copy(), self.score, self.engine
            )

    def largest_piece(self) -> "Region | None":
        return next(self.pieces(), None)

    def shared_px(self, other: "Region") -> int:
        both = self.window & other.window
        if both.width <= 0 or both.height <= 0:
            return 0
        mine, theirs = (r.mask[both.shifted(-r.window.left, -r.window.top).slices] for r in (self, other))
        return int(np.count_nonzero(mine & theirs))


class Engine(Protocol):
    def __call__(self, patches: Sequence[Patch]) -> list[list[Region]]:
        """For each patch, its regions. The patches may come from different pictures."""
