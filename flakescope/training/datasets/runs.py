"""Masks as COCO's run lengths, which tell their extent before they take any memory."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import psutil
from numpy.typing import ArrayLike
from pycocotools import mask as rle

from flakescope.core.masks import Window
from flakescope.training.datasets.labelled import Label

MAX_OUTLINE_POINTS = 100_000
MAX_OUTLINE_PX = 1_000_000


@dataclass(frozen=True, eq=False)
class Runs:
    """Pixels are numbered down each column. Each row of `spans` is the first and last pixel of a run in the mask."""

    spans: np.ndarray
    height: int

    @classmethod
    def of_counts(cls, counts: Sequence[int] | str, shape: tuple[int, int]) -> Self:
        """From lengths that are by turns outside and inside the mask, plain or compressed."""
        lengths = _uncompressed(counts) if isinstance(counts, str) else counts
        if sum(lengths) != shape[0] * shape[1] or min(lengths) < 0:
            raise ValueError("its run lengths do not add up to its picture")
        spans = np.cumsum(lengths)[: len(lengths) // 2 * 2].reshape(-1, 2) - (0, 1)
        return cls(spans[spans[:, 0] <= spans[:, 1]], shape[0])

    @classmethod
    def of_polygons(cls, polygons: Iterable[ArrayLike], shape: tuple[int, int]) -> Self:
        """Rasterised by COCO's rule. Each polygon is x, y, x, y, ... or a list of points."""
        rings = [ring for ring in (np.array(polygon, float).ravel() for polygon in polygons) if len(ring) >= 6]
        if any(len(ring) % 2 for ring in rings):
            raise ValueError("it has an x without a y")
        if not all((np.abs(ring) <= 4 * max(shape)).all() for ring in rings):
            raise ValueError("it has a point that is no number, or far outside its picture")
        length_px = sum(np.abs(ring - np.roll(ring, 2)).sum() for ring in rings)
        if sum(map(len, rings)) > 2 * MAX_OUTLINE_POINTS or length_px > MAX_OUTLINE_PX:
            raise ValueError(f"the limit for an outline is {MAX_OUTLINE_POINTS:,} points and {MAX_OUTLINE_PX:,} pixels")
        if not rings:
            return cls.of_counts([shape[0] * shape[1]], shape)
        merged = rle.merge(rle.frPyObjects([ring.tolist() for ring in rings], *shape))
        return cls.of_counts(merged["counts"].decode(), shape)

    @cached_property
    def window(self) -> Window:
        if not len(self.spans):
            return Window(0, 0, 0, 0)
        columns, rows = np.divmod(self.spans, self.height)
        wraps = (columns[:, 0] != columns[:, 1]).any()
        top, bottom = (0, self.height) if wraps else (int(rows.min()), int(rows.max()) + 1)
        return Window(int(columns.min()), top, int(columns.max()) + 1, bottom)

    def label(self, layers: int | None) -> Label:
        window = self.window
        columns, rows = np.divmod(self.spans, self.height)
        edges = (columns - window.left) * window.height + rows - window.top + (0, 1)
        lengths = np.diff(edges.ravel(), prepend=0, append=window.width * window.height)
        inside = np.repeat(np.arange(len(lengths)) % 2 == 1, lengths)
        return Label(window, inside.reshape(window.width, window.height).T.copy(), layers)


def check_memory(masks: Iterable[Runs]) -> None:
    """A few bytes of runs can stand for a whole picture."""
    needed = sum(runs.window.width * runs.window.height for runs in masks)
    if needed > (free := psutil.virtual_memory().available):
        raise ValueError(f"its masks need {needed / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB is free")


def _uncompressed(counts: str) -> list[int]:
    """pycocotools would turn a cut-off string into a mask of uninitialised memory, so the runs are read here."""
    runs: list[int] = []
    value = shift = 0
    for code in (ord(character) - 48 for character in counts):
        value, shift = value | (code & 0x1F) << shift, shift + 5
        if shift > 40:
            raise ValueError("its run lengths are damaged")
        if not code & 0x20:
            signed = value - (1 << shift) if code & 0x10 else value
            runs.append(signed + (runs[-2] if len(runs) > 2 else 0))
            value = shift = 0
    return runs
