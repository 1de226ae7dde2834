"""Tiles on a chip's rim also show the holder, and perhaps the next chip. Neither is one of its flakes."""

from collections import deque

import numpy as np
import shapely
from shapely import Polygon

from flakescope.core.terrace import Analysis, Rgb
from flakescope.db.records import Shot

SAMPLE_STEP_PX = 32
KEPT_TILES = 15
OUTLINE_ERROR_UM = 100
"""An overview's outline may lie this far beyond the chip's true edge."""
LIGHTEST_HOLDER, SAME_CONTRAST = -0.3, 0.12


class Rim:
    def __init__(self, outline_um: Polygon | None) -> None:
        self._outline_um = outline_um
        self._inner_um = outline_um and outline_um.buffer(-OUTLINE_ERROR_UM)
        self._beyond: deque[np.ndarray] = deque(maxlen=KEPT_TILES)

    def note(self, shot: Shot, rgb: np.ndarray, bit_depth: int) -> None:
        """Learns the colour of what lies beyond the outline."""
        if self._outline_um and not self._outline_um.contains(shot.footprint_um):
            y, x = np.mgrid[: rgb.shape[0] : SAMPLE_STEP_PX, : rgb.shape[1] : SAMPLE_STEP_PX]
            outside = ~shapely.intersects_xy(shot.pixel_to_stage.inverse().apply(self._outline_um), x, y)
            if outside.any():
                self._beyond.append(np.median(rgb[y[outside], x[outside]], axis=0) / (2**bit_depth - 1))

    def on_chip(self, shot: Shot, analysis: Analysis) -> Analysis:
        if not (chip := self._outline_um) or (self._inner_um and self._inner_um.contains(shot.footprint_um)):
            return analysis
        chip_px, kept = shot.pixel_to_stage.inverse().apply(chip), []
        edge_px, error_px = chip_px.boundary, OUTLINE_ERROR_UM / shot.pixel_to_stage.scale
        holder = self._holder_contrast(analysis.substrate_rgb) if analysis.terraces else None
        for terrace in analysis.terraces:
            is_alike = holder is not None and np.abs(holder - terrace.contrast).max() < SAME_CONTRAST
            is_holder = is_alike and edge_px.distance(terrace.outline_px) <= error_px
            if not is_holder and (terrace.outline_px & chip_px).area > terrace.area_px / 2:
                kept.append(terrace)
        return analysis.model_copy(update={"terraces": tuple(kept)})

    def _holder_contrast(self, substrate_rgb: Rgb) -> np.ndarray | None:
        """None unless it is dark: beyond an outline that someone drew inside a chip there is substrate."""
        if not self._beyond:
            return None
        contrast = np.median(self._beyond, axis=0) / substrate_rgb - 1
        return contrast if contrast.max() < LIGHTEST_HOLDER else None
