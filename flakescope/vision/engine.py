"""What every engine is given, and what it answers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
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

    def largest_piece(self) -> "Region | None":
        """In a tight window."""
        mask = self.mask.view(np.uint8)
        count, pieces = cv2.connectedComponents(mask, connectivity=4)
        if count > 2:
            mask = (pieces == np.bincount(pieces[self.mask]).argmax()).view(np.uint8)
        x, y, width, height = cv2.boundingRect(mask)
        box = Window(x, y, x + width, y + height)
        window = box.shifted(self.window.left, self.window.top)
        return replace(self, window=window, mask=mask[box.slices] > 0) if count > 1 else None

    def shared_px(self, other: "Region") -> int:
        both = self.window & other.window
        if both.width <= 0 or both.height <= 0:
            return 0
        mine, theirs = (r.mask[both.shifted(-r.window.left, -r.window.top).slices] for r in (self, other))
        return int(np.count_nonzero(mine & theirs))


class Engine(Protocol):
    def __call__(self, patches: Sequence[Patch]) -> list[list[Region]]:
        """For each patch, its regions. The patches may come from different pictures."""
