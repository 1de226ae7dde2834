"""The shapes of exfoliated crystals, in any unit of length."""

import math
from dataclasses import dataclass

import numpy as np
from shapely import Polygon

from flakescope.core.geometry import Affine, polygons_in


@dataclass(frozen=True)
class Crystal:
    outline: np.ndarray
    layers: int
    steps: tuple[tuple[np.ndarray, int], ...] = ()
    """Polygons that add their layers where they lie on the outline."""

    def moved(self, affine: Affine) -> "Crystal":
        return Crystal(affine(self.outline), self.layers, tuple((affine(step), extra) for step, extra in self.steps))

    def terraces(self) -> list[tuple[Polygon, int]]:
        """Disjoint pieces, each with its layer count."""
        pieces = [(piece, self.layers) for piece in polygons_in(Polygon(self.outline))]
        for points, extra in self.steps:
            for step in polygons_in(Polygon(points)):
                pieces = [
                    (part, layers + added)
                    for piece, layers in pieces
                    for shape, added in ((piece - step, 0), (piece & step, extra))
                    for part in polygons_in(shape)
                ]
        return pieces


def random_crystal(rng: np.random.Generator, size: float, layers: int, outline: np.ndarray | None = None) -> Crystal:
    """A crystal around the origin with an area near size², often with thicker terraces or a fold.

    `outline`, of unit area, replaces the procedural shape.
    """
    if outline is None:
        outline = random_outline(rng)
    steps = []
    for _ in range(rng.choice(5, p=(0.35, 0.22, 0.18, 0.14, 0.11))):
        extra = (1, 1, 1, 2, 3, max(1, layers // 3), layers, int(rng.integers(1, 12 + layers)))[rng.integers(8)]
        if rng.random() < 0.2:
            steps.append((_fold(rng, outline), layers))
        elif steps and rng.random() < 0.4:
            # A staircase: the last step again, a little further on.
            wobble = rng.normal(0, 0.015, steps[-1][0].shape)
            steps.append((steps[-1][0] + rng.normal(0, 0.15, 2) + wobble, extra))
        else:
            anchor = outline[rng.integers(len(outline))] * rng.uniform(0.5, 1.3)
            steps.append((random_outline(rng) * rng.uniform(0.4, 1.5) + anchor, extra))
    return Crystal(outline, layers, tuple(steps)).moved(Affine.similarity(size, rng.uniform(0, 360)))


def random_outline(rng: np.random.Generator) -> np.ndarray:
    """Of unit area. Most edges are straight and meet at multiples of 30°; the others are torn."""
    stretch = math.exp(abs(rng.normal(0.35, 0.75)))
    corners = _cleaved(rng, min(stretch, 14))
    points = []
    for start, end in zip(corners, corners[1:] + corners[:1], strict=True):
        points += _torn(rng, start, end) if rng.random() < 0.4 else [start]
    outline = np.array(points)
    if rng.random() < 0.25:
        outline += 1j * rng.normal(0, 0.5 / stretch) * outline.real**2
    area = abs((np.vdot(outline[:-1], outline[1:]) + outline[-1].conj() * outline[0]).imag) / 2
    outline = (outline - outline.mean()) / math.sqrt(area) * np.exp(1j * math.radians(30 * rng.integers(12)))
    return np.column_stack((outline.real, outline.imag))


def _cleaved(rng: np.random.Generator, stretch: float) -> list[complex]:
    """A rectangle with corners cut off. Points are complex numbers."""
    corners = [complex(x * stretch, y) / math.sqrt(stretch) / 2 for x, y in ((-1, -1), (1, -1), (1, 1), (-1, 1))]
    for _ in range(rng.integers(2, 7)):
        angle = math.radians(30 * rng.integers(12) + rng.normal(0, 3))
        if rng.random() < 0.3:
            angle = math.atan2(rng.normal() * stretch, rng.normal())  # Tapers a ribbon.
        turn = complex(math.cos(angle), -math.sin(angle))
        heights = [(corner * turn).real for corner in corners]
        cut = max(heights) - rng.uniform(0.08, 0.45) * (max(heights) - min(heights))
        kept = []
        for i, (corner, height) in enumerate(zip(corners, heights, strict=True)):
            if (heights[i - 1] > cut) != (height > cut):
                kept.append(corner + (corners[i - 1] - corner) * (cut - height) / (heights[i - 1] - height))
            if height <= cut:
                kept.append(corner)
        corners = kept
    return corners


def _torn(rng: np.random.Generator, start: complex, end: complex) -> list[complex]:
    count = int(rng.integers(3, 12))
    along = np.sort(rng.random(count))
    walk = np.cumsum(rng.normal(size=count))
    sideways = (walk - along * walk[-1]) * rng.uniform(0.01, 0.1) * min(1, abs(start) ** -2 / 3 if start else 1)
    return [start, *(start + (end - start) * (along + 1j * sideways * np.sin(np.pi * along) ** 0.5)).tolist()]


def _fold(rng: np.random.Generator, outline: np.ndarray) -> np.ndarray:
    """A flap folded back along the outline's longest edge."""
    edges = np.roll(outline, -1, axis=0) - outline
    longest = int(np.argmax(np.hypot(*edges.T)))
    start, edge = outline[longest], edges[longest]
    across = np.array([-edge[1], edge[0]]) / np.hypot(*edge)
    near, far = rng.uniform(0, 0.3, 2)
    return start + np.array([-near * across, near * across, edge + far * across, edge - far * across])
