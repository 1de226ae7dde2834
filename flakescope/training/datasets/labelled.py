"""Labelled pictures, whatever format they came in."""

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np

from flakescope.core import files
from flakescope.core.errors import FlakescopeError
from flakescope.core.masks import Window
from flakescope.core.pictures import MAX_PIXELS, decode_picture, read_picture

MAX_JSON_BYTES = 1_000_000_000
NOT_FLAKES = {"background", "substrate", "dirt", "dust", "residue", "tape", "glue", "marker", "ignore"}
COUNT_WORDS = {"mono": 1, "single": 1, "bi": 2, "double": 2, "tri": 3, "tetra": 4, "quad": 4, "penta": 5}

Find = Callable[[str], Path | None]
"""From a picture's path as it was written in a label file, to the picture."""


@dataclass(frozen=True, eq=False)
class Label:
    """One labelled terrace or flake. `mask` is boolean and fills `window`."""

    window: Window
    mask: np.ndarray
    layers: int | None = None

    @classmethod
    def of(cls, mask: np.ndarray, layers: int | None = None, left: int = 0, top: int = 0) -> Self:
        """From a mask with a margin of any size, whose corner lies at (left, top)."""
        x, y, width, height = cv2.boundingRect(np.ascontiguousarray(mask, bool).view(np.uint8))
        window = Window(left + x, top + y, left + x + width, top + y + height)
        return cls(window, mask[y : y + height, x : x + width].astype(bool), layers)

    @property
    def area_px(self) -> int:
        return int(np.count_nonzero(self.mask))


@dataclass(frozen=True, eq=False)
class LabelledPicture:
    name: str
    source: Path | bytes | np.ndarray = field(repr=False)
    """A file, a file's content, or the picture itself."""
    shape: tuple[int, int]
    labels: tuple[Label, ...]
    complete: bool = True
    """False where only some flakes are labelled, so that an unlabelled flake is not substrate."""

    def rgb(self) -> np.ndarray:
        """Decoded at each call."""
        if isinstance(self.source, np.ndarray):
            return self.source
        rgb = read_picture(self.source) if isinstance(self.source, Path) else decode_picture(self.source, self.name)
        if rgb.shape[:2] != self.shape:
            turned = "; pictures are turned upright by their EXIF tag, so draw on them as a viewer shows them"
            raise FlakescopeError(
                f"{self.name} is {rgb.shape[1]}×{rgb.shape[0]} pixels, "
                f"but its labels are for {self.shape[1]}×{self.shape[0]}{turned * (rgb.shape[1::-1] == self.shape)}"
            )
        return rgb

    def instances(self) -> np.ndarray:
        """An int32 map: 0 outside all labels, n inside `labels[n - 1]`. Where labels overlap the smaller wins."""
        instances = np.zeros(self.shape, np.int32)
        for number, label in sorted(enumerate(self.labels, 1), key=lambda pair: -pair[1].area_px):
            instances[label.window.slices][label.mask] = number
        return instances


@dataclass(frozen=True)
class DataSet:
    pictures: Sequence[LabelledPicture]
    search: dict[str, Any] = field(default_factory=dict)
    """What the files say of material, oxide_nm, pixel_um and layers: arguments for a Search."""

    @property
    def fingerprint(self) -> str:
        """Changes with the pictures' names and labels."""
        digest = hashlib.sha256()
        for picture in self.pictures:
            digest.update(f"{picture.name} {picture.complete}".encode())
            for label in picture.labels:
                digest.update(f"{label.window} {label.layers}".encode() + label.mask.tobytes())
        return digest.hexdigest()[:16]


def labels_with_pixels(labels: Iterable[Label]) -> tuple[Label, ...]:
    return tuple(label for label in labels if label.mask.size)


def names_a_flake(name: str) -> bool:
    return name.strip("_ ").casefold() not in NOT_FLAKES


def layers_named(name: str) -> int | None:
    """3 for "3L", "3 layers" or "trilayer". A bare number is only a class's id, and ">=5L" or "2-4L" is no count."""
    words = "|".join(COUNT_WORDS)
    found = re.findall(
        rf"(?<![a-z\d])(?:(\d{{1,3}})[-_ ]?(?:m?l|layers?)|({words})[-_ ]?layers?)(?![a-z])", name.lower()
    )
    if len(found) != 1 or re.search(r"[<>≤≥+]|\d\s*(?:[-–.,]|to)\s*\d", name):
        return None
    digits, word = found[0]
    return COUNT_WORDS[word] if word else int(digits) or None


def checked_shape(height: int, width: int) -> tuple[int, int]:
    if height * width > MAX_PIXELS:
        raise ValueError(f"a picture of {width}×{height} has more than the limit of {MAX_PIXELS / 1e6:g} megapixels")
    return height, width


def read_json(path: Path) -> Any:
    return files.read_json(path, MAX_JSON_BYTES)


@contextmanager
def blaming(place: object) -> Iterator[None]:
    """Puts `place` in front of a complaint."""
    try:
        yield
    except (FlakescopeError, ValueError, TypeError, OverflowError, OSError) as error:
        raise FlakescopeError(f"{place}: {error}") from None
