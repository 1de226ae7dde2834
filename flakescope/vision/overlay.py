"""Terraces drawn on their picture."""

from collections.abc import Iterable

import cv2
import numpy as np

from flakescope.core.geometry import rings_of
from flakescope.core.pictures import to_8_bits
from flakescope.core.terrace import Terrace, thickness_text

KNOWN, UNKNOWN, SHADOW = (60, 255, 90), (255, 200, 40), (0, 0, 0)


def overlay(rgb: np.ndarray, terraces: Iterable[Terrace]) -> np.ndarray:
    picture = to_8_bits(rgb).copy()
    scale = max(0.4, max(rgb.shape) / 4000)
    for terrace in terraces:
        colour = KNOWN if terrace.thickness else UNKNOWN
        rings = [np.rint(np.array(ring) - 0.5).astype(np.int32) for ring in rings_of(terrace.outline_px)]
        cv2.polylines(picture, rings, True, colour, max(1, round(2 * scale)), cv2.LINE_AA)
        _, top, right, _ = terrace.outline_px.bounds
        text = thickness_text(terrace.layers, terrace.thickness_nm)
        (width, height), _ = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, scale, 1)
        x, y = min(int(right) + 3, picture.shape[1] - width - 2), max(int(top), height + 2)
        cv2.rectangle(picture, (x - 2, y - height - 2), (x + width + 2, y + 3), SHADOW, -1)
        cv2.putText(picture, text, (x, y), cv2.FONT_HERSHEY_SIMPLEX, scale, colour, 1, cv2.LINE_AA)
    return picture
