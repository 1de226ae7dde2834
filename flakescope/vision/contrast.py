"""A picture seen against its substrate."""

from functools import cached_property

import cv2
import numpy as np

from flakescope.core.masks import Window
from flakescope.core.pictures import bit_depth_of
from flakescope.core.terrace import Rgb
from flakescope.vision.substrate import estimate_substrate, middle

STRONG_EDGE = 0.1
FEWEST_EDGE_CELLS, MOST_EDGE_CELLS = 200, 2000
BLURRED_BELOW = 0.68


class View:
    """Windows may reach past the picture; its border pixels are repeated there."""

    def __init__(self, rgb: np.ndarray, expected_substrate: Rgb | None = None, bit_depth: int | None = None) -> None:
        self.rgb = rgb
        self.full_scale = 2 ** (bit_depth or bit_depth_of(rgb)) - 1
        half = _halved(rgb)
        self.levels = {1: rgb, 2: half, 4: _halved(half)}
        """The picture by stride."""
        small = _halved(self.levels[4]).astype(np.float32) * np.float32(1 / self.full_scale)
        substrate = estimate_substrate(small, expected_substrate)
        self._substrate = substrate * np.float32(self.full_scale)
        red, green, blue = middle(substrate[::4, ::4].reshape(-1, 3)).tolist()
        self.substrate_rgb: Rgb = (red, green, blue)

    @property
    def whole(self) -> Window:
        return Window(0, 0, self.rgb.shape[1], self.rgb.shape[0])

    @cached_property
    def sharpness(self) -> float:
        """The share of a strong edge's step that falls within four pixels. It is 1 if the picture has no such edges."""
        green = cv2.extractChannel(self.levels[4], 1)
        near, step = (cv2.morphologyEx(green, cv2.MORPH_GRADIENT, np.ones((n, n), np.uint8)) for n in (2, 5))
        edges = np.flatnonzero(step > int(STRONG_EDGE * self.substrate_rgb[1] * self.full_scale))
        if len(edges) < FEWEST_EDGE_CELLS:
            return 1
        steepest, edges = cv2.dilate(near, np.ones((5, 5), np.uint8)), edges[:: len(edges) // MOST_EDGE_CELLS + 1]
        return float(middle(steepest.ravel()[edges] / cv2.dilate(step, None).ravel()[edges]))

    @property
    def coarseness(self) -> int:
        """2 if it is blurred, as strong objectives make it: the scout must then look twice as far around an edge."""
        return 2 if self.sharpness < BLURRED_BELOW else 1

    def pixels(self, window: Window, stride: int = 1) -> np.ndarray:
        """As float32, in the picture's own counts. The window's corner must be a multiple of the stride."""
        level = self.levels[stride]
        left, top = window.left // stride, window.top // stride
        wanted = Window(left, top, left + window.width // stride, top + window.height // stride)
        inside = wanted.grown(0, level.shape)
        crop = level[inside.slices]
        if inside != wanted:
            borders = inside.top - top, wanted.bottom - inside.bottom, inside.left - left, wanted.right - inside.right
            crop = cv2.copyMakeBorder(crop, *borders, cv2.BORDER_REPLICATE)
        return crop.astype(np.float32)

    def substrate(self, window: Window, stride: int = 1) -> np.ndarray:
        """What `pixels` would be with nothing on the chip."""
        per_x, per_y = (self._substrate.shape[axis] / self.rgb.shape[axis] for axis in (1, 0))
        to_grid = [
            [per_x * stride, 0, (window.left + stride / 2) * per_x - 0.5],
            [0, per_y * stride, (window.top + stride / 2) * per_y - 0.5],
        ]
        return cv2.warpAffine(
            self._substrate,
            np.array(to_grid),
            (window.width // stride, window.height // stride),
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )

    def contrast(self, window: Window, stride: int = 1) -> np.ndarray:
        """pixel / substrate − 1."""
        contrast = self.pixels(window, stride)
        contrast /= self.substrate(window, stride)
        contrast -= 1
        return contrast

    def features(self, window: Window, stride: int = 1) -> np.ndarray:
        return features_of(self.contrast(window, stride))


def features_of(contrast: np.ndarray) -> np.ndarray:
    """What the networks read: contrast compressed so that 1% and 300% both show. It stays between −3 and 3."""
    balanced = contrast / (contrast + 2)
    return 3 * balanced / np.sqrt(np.abs(balanced) + np.float32(0.01))


def _halved(image: np.ndarray) -> np.ndarray:
    height, width = image.shape[0] // 2, image.shape[1] // 2
    if not height or not width:
        return image[::2, ::2]
    return cv2.resize(image[: 2 * height, : 2 * width], (width, height), interpolation=cv2.INTER_AREA)
