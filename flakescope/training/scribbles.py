"""Scribbled pictures, from strokes or from PNGs of 0 (background), 1 (flake) and 255 (unknown)."""

import hashlib
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import cv2
import numpy as np

from flakescope.core.errors import FlakescopeError
from flakescope.core.masks import Window
from flakescope.core.pictures import read_picture
from flakescope.core.scribble import Stroke
from flakescope.training.datasets import LabelledPicture
from flakescope.training.datasets.drawings import Drawing, paired

BACKGROUND, FLAKE, UNKNOWN = 0, 1, 255
MAX_COVERAGE = 0.5
ANCHORS_PER_MARK = 16


@dataclass(frozen=True, eq=False)
class Scribbled:
    """All that a scribble trainer learns of a picture: its colours and its scribbled pixels."""

    picture: LabelledPicture
    """Stripped of any labels."""
    pixels: np.ndarray
    """Sorted indices into the flattened picture."""
    labels: np.ndarray
    """BACKGROUND or FLAKE, for each of `pixels`."""
    anchors: np.ndarray
    """Rows of (x, y, label) to centre crops on: as many on a dot of dirt as on a long line."""
    strokes: tuple[Stroke, ...] = ()

    @classmethod
    def from_strokes(cls, picture: LabelledPicture | Path, strokes: Sequence[Stroke]) -> Self:
        picture = _opened(picture) if isinstance(picture, Path) else picture
        return cls.from_map(picture, draw_strokes(strokes, picture.shape), strokes)

    @classmethod
    def from_map(cls, picture: LabelledPicture, label_map: np.ndarray, strokes: Sequence[Stroke] = ()) -> Self:
        pixels = np.flatnonzero(label_map != UNKNOWN).astype(np.int32)
        bare = replace(picture, labels=(), complete=False)
        return cls(bare, pixels, label_map.flat[pixels], _anchors(label_map), tuple(strokes))

    @property
    def coverage(self) -> float:
        return len(self.pixels) / math.prod(self.picture.shape)

    def label_map(self, window: Window | None = None) -> np.ndarray:
        height, width = self.picture.shape
        window = window or Window(0, 0, width, height)
        first, last = np.searchsorted(self.pixels, np.array([window.top, window.bottom], np.int32) * width)
        rows = np.full((window.height, width), UNKNOWN, np.uint8)
        rows.ravel()[self.pixels[first:last] - window.top * width] = self.labels[first:last]
        return rows[:, window.left : window.right]


def fingerprint(pictures: Iterable[Scribbled]) -> str:
    """Changes with the pictures' names and scribbles."""
    digest = hashlib.sha256()
    for scribbled in pictures:
        digest.update(scribbled.picture.name.encode() + scribbled.pixels.tobytes() + scribbled.labels.tobytes())
    return digest.hexdigest()[:16]


def _opened(path: Path) -> LabelledPicture:
    height, width, _ = read_picture(path).shape
    return LabelledPicture(path.name, path, (height, width), ())


def _anchors(label_map: np.ndarray) -> np.ndarray:
    anchors = []
    for label in (BACKGROUND, FLAKE):
        _, marks, boxes, _ = cv2.connectedComponentsWithStats((label_map == label).astype(np.uint8))
        for mark, (left, top, width, height, area) in enumerate(boxes[1:], 1):
            rows, columns = np.nonzero(marks[top : top + height, left : left + width] == mark)
            chosen = np.linspace(0, area - 1, ANCHORS_PER_MARK).astype(int)
            anchors += [(left + columns[i], top + rows[i], label) for i in chosen]
    return np.array(anchors, int).reshape(-1, 3)


def draw_strokes(strokes: Iterable[Stroke], shape: tuple[int, ...]) -> np.ndarray:
    """A label map. Later strokes cover earlier ones; dirt and substrate are both background."""
    label_map = np.full(shape[:2], UNKNOWN, np.uint8)
    for stroke in strokes:
        points = np.floor([stroke.points_px[0], *stroke.points_px]).astype(np.int32)
        # OpenCV draws a thickness above 1 a pixel or two wider than asked.
        thickness = max(1, round(stroke.width_px) - 1)
        cv2.polylines(label_map, [points], False, FLAKE if stroke.kind == "flake" else BACKGROUND, thickness)
    return label_map


def read_scribble_folder(pictures: Path, scribbles: Path) -> list[Scribbled]:
    """Each PNG in `scribbles` goes with the picture of the same name in `pictures`. Other pictures are left out."""
    if not (pairs := list(paired(scribbles, pictures)) if scribbles.is_dir() and pictures.is_dir() else []):
        raise FlakescopeError(f"{scribbles} is not a folder of scribble PNGs for a folder of pictures, {pictures}")
    scribbled = []
    for png, file in pairs:
        label_map, picture = read_scribble_png(png), _opened(file)
        if label_map.shape != picture.shape:
            raise FlakescopeError(f"{png} is not the size of {picture.name}, {picture.shape[1]}×{picture.shape[0]}")
        scribbled.append(Scribbled.from_map(picture, label_map))
    return scribbled


def read_scribble_png(path: Path) -> np.ndarray:
    """Grey, RGB or palette, of 8 or 16 bits. Transparent pixels are unknown."""
    drawing = Drawing.read(path)
    if drawing.format != "PNG":
        raise FlakescopeError(f"{path} is a {drawing.format}; save scribbles as PNG, which keeps values exact")
    rgb = drawing.rgb
    if rgb.dtype == np.uint16 and rgb.max() > UNKNOWN:
        rgb = rgb // 257
    grey = np.where(rgb[..., 1:].max(2) == rgb.min(2), rgb[..., 0].astype(int), -1)
    grey[drawing.transparent] = UNKNOWN
    # A palette's indices are the labels, unless its colours already are.
    for label_map in [grey] if drawing.indices is None else [grey, drawing.indices]:
        if np.isin(label_map, (BACKGROUND, FLAKE, UNKNOWN)).all():
            break
    else:
        raise FlakescopeError(
            f"{path} has values other than 0 (background), 1 (flake) and 255 (unknown); "
            "draw with a hard pencil, without smoothing"
        )
    if (coverage := np.mean(label_map != UNKNOWN)) > MAX_COVERAGE:
        raise FlakescopeError(f"{path} labels {coverage:.0%} of its pixels; what is not scribbled must be 255")
    return label_map.astype(np.uint8)
