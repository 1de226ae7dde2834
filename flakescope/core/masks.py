"""Between pixel masks and outlines."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
import shapely
from shapely import Polygon

from flakescope.core.geometry import polygons_in

STAIRCASE_PX = 0.9
SMALLEST_HOLE_PX = 30


@dataclass(frozen=True)
class Window:
    """A rectangle of pixels; `right` and `bottom` are exclusive."""

    left: int
    top: int
    right: int
    bottom: int

    @classmethod
    def around(cls, geometry: shapely.Geometry) -> Self:
        left, top, right, bottom = geometry.bounds
        return cls(int(np.floor(left)), int(np.floor(top)), int(np.ceil(right)), int(np.ceil(bottom)))

    @property
    def width(self) -> int:
        return self.right - self.left

    @property
    def height(self) -> int:
        return self.bottom - self.top

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    def __and__(self, other: "Window") -> "Window":
        """What both cover. If they do not meet, its width or height is not positive."""
        left, top = max(self.left, other.left), max(self.top, other.top)
        return Window(left, top, min(self.right, other.right), min(self.bottom, other.bottom))

    def shifted(self, x: int, y: int) -> "Window":
        return Window(self.left + x, self.top + y, self.right + x, self.bottom + y)

    def scaled(self, times: int, over: int = 1) -> "Window":
        return Window(*(side * times // over for side in (self.left, self.top, self.right, self.bottom)))

    def aligned(self, step: int) -> "Window":
        """Its upper left corner moved out to a multiple of `step`."""
        return Window(self.left // step * step, self.top // step * step, self.right, self.bottom)

    def grown(self, margin: int, shape: tuple[int, ...]) -> "Window":
        """Wider by `margin` on each side, cut to a picture of `shape`."""
        left, top = max(self.left - margin, 0), max(self.top - margin, 0)
        return Window(left, top, min(self.right + margin, shape[1]), min(self.bottom + margin, shape[0]))


def outline_of(mask: np.ndarray, left: int = 0, top: int = 0) -> Polygon:
    """The outline of a mask's largest piece, with its holes. The mask must not be empty."""
    # Contours run through pixel centres. On a doubled mask they round to the pixel corners, which keeps the area.
    doubled = cv2.resize(mask.astype(np.uint8, copy=False), None, fx=2, fy=2, interpolation=cv2.INTER_NEAREST)
    contours, tree = cv2.findContours(doubled, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    areas = [cv2.contourArea(contour) / 4 for contour in contours]
    outer = int(np.argmax(areas))
    holes = [i for i, links in enumerate(tree[0]) if links[3] == outer and areas[i] >= SMALLEST_HOLE_PX]
    shell, *inner = (_smoothed((contours[i] + 1) // 2)[:, 0] + (left, top) for i in (outer, *holes))
    polygon = Polygon(shell, inner)
    return polygon if polygon.is_valid else polygons_in(polygon)[0]


def _smoothed(ring: np.ndarray) -> np.ndarray:
    # The rim of a large flake is uncertain by more than a pixel, and needs no hundreds of corners.
    fewer = cv2.approxPolyDP(ring, min(2 * STAIRCASE_PX, STAIRCASE_PX + cv2.contourArea(ring) / 20_000), True)
    return fewer if cv2.contourArea(fewer) > 0.8 * cv2.contourArea(ring) else ring


def mask_of(outline: shapely.Geometry, window: Window) -> np.ndarray:
    """The pixels of `window` whose centres lie inside `outline`."""
    xs, ys = np.arange(window.left, window.right) + 0.5, np.arange(window.top, window.bottom) + 0.5
    return shapely.intersects_xy(outline, xs[None, :], ys[:, None])
