"""Everything on a chip that is not a clean crystal. Each function changes a Canvas in place."""

import string
from dataclasses import dataclass
from enum import IntEnum

import cv2
import numpy as np

from flakescope.optics.crystals import random_outline
from flakescope.optics.scene import fill
from flakescope.training.synth.noise import log_uniform, smooth_noise

Rng = np.random.Generator
_SQUARE = np.ones((3, 3), np.uint8)


class Kind(IntEnum):
    SUBSTRATE = 0
    CRYSTAL = 1
    RESIDUE = 2
    DIRT = 3
    """Anything opaque, which hides what lies under it."""


@dataclass
class Canvas:
    scene: np.ndarray
    layers: np.ndarray
    kinds: np.ndarray
    colours: np.ndarray
    """The crystal's palette."""
    film_colours: np.ndarray
    """A clear film's palette on the same wafer, for 256 heights up to FILM_LAYERS."""
    zoom: float
    """Magnification over 20x."""

    @property
    def shape(self) -> tuple[int, int]:
        return self.layers.shape[0], self.layers.shape[1]

    def blank(self) -> np.ndarray:
        return np.zeros(self.shape, np.uint8)

    def point(self, rng: Rng) -> np.ndarray:
        return rng.random(2) * self.shape[::-1]

    def cover(self, alpha: np.ndarray, colour: np.ndarray) -> None:
        """Lay something opaque on top. `alpha` runs from 0 to 255."""
        where = np.flatnonzero(alpha)
        share, pixels = alpha.ravel()[where, None] / np.float32(255), self.scene.reshape(-1, 3)
        pixels[where] += share * (colour - pixels[where])
        self.kinds[alpha > 127] = Kind.DIRT


FILM_LAYERS = np.concatenate(([0], np.geomspace(0.3, 900, 255)))


def film_height(layers: float) -> int:
    return min(255, int(np.searchsorted(FILM_LAYERS, layers)))


def add_mottle(canvas: Canvas, rng: Rng) -> None:
    """Water and glue under a crystal make its contrast a little uneven."""
    field = smooth_noise(rng, canvas.shape, log_uniform(rng, 3, 40) * canvas.zoom**0.5, log_uniform(rng, 1, 4))
    away = (canvas.scene - 1).clip(-0.2, 0.2)
    canvas.scene *= 1 + away * cv2.merge([field * np.float32(log_uniform(rng, 0.008, 0.1))] * 3)


def add_edge_fringes(canvas: Canvas, rng: Rng) -> None:
    """Tall steps scatter light out of the objective, which draws a dark line along them."""
    height = np.minimum(canvas.layers, 300).astype(np.float32)
    step = cv2.morphologyEx(height, cv2.MORPH_GRADIENT, _SQUARE if canvas.zoom > 1.5 else np.ones((2, 2), np.uint8))
    # Scattering grows with the square of a low step, so the thinnest flakes have no line to give them away.
    scattered = cv2.pow(step / np.float32(log_uniform(rng, 8, 150)), 1 if rng.random() < 0.25 else 2)
    darkness = np.float32(rng.uniform(0.3, 0.95, 3).mean()) * scattered / (scattered + 1)
    canvas.scene *= cv2.merge([1 - darkness] * 3)


def add_cracks_and_wrinkles(canvas: Canvas, rng: Rng) -> None:
    """Thin marks on crystals, and bubbles under them. They do not make a new terrace."""
    marks = canvas.blank()
    for _ in range(rng.integers(1, 4)):
        _stroke(marks, _path(rng, canvas.point(rng), rng.uniform(10, 70) * canvas.zoom, rng.uniform(0, 0.3)), 255, 1)
    for _ in range(rng.integers(0, 14)):
        _dot(marks, canvas.point(rng), rng.uniform(0.5, 2.2) * canvas.zoom**0.7, 255)
    where = np.flatnonzero(marks.astype(bool) & (canvas.layers > 0))
    raised = canvas.layers.ravel()[where] * rng.choice((0, 1.5, 2, 3)) + rng.integers(0, 3)
    pixels, share = canvas.scene.reshape(-1, 3), marks.ravel()[where, None] / 255 * rng.uniform(0.3, 1)
    pixels[where] += share * (canvas.colours.take(raised.astype(int), axis=0, mode="clip") - pixels[where])


def add_residue(canvas: Canvas, rng: Rng) -> None:
    """Tape glue: clear films, smears, beads and rings, with the colours of thin hBN but not its shapes."""
    heights = canvas.blank()
    for _ in range(rng.integers(1, 4)):
        drawing = (_film, _film, _puddles, _puddles, _beads, _beads, _smears, _web)[rng.integers(8)]
        np.maximum(heights, drawing(canvas, rng), out=heights)
    if rng.random() < 0.6:
        heights[canvas.layers > 0] = 0
    canvas.scene *= cv2.LUT(cv2.merge([heights] * 3), canvas.film_colours[:, None])
    canvas.kinds[(heights > 0) & (canvas.kinds == Kind.SUBSTRATE)] = Kind.RESIDUE


def _film(canvas: Canvas, rng: Rng) -> np.ndarray:
    size = log_uniform(rng, 12, 120) * canvas.zoom
    field = smooth_noise(rng, canvas.shape, size, log_uniform(rng, 1, 4))
    field += rng.uniform(0.1, 0.5) * smooth_noise(rng, canvas.shape, size / rng.uniform(3, 8))
    body = np.clip((field - rng.uniform(0.3, 1.8)) * log_uniform(rng, 0.7, 12), 0, 1)
    return _textured(canvas, rng, body)


def _puddles(canvas: Canvas, rng: Rng) -> np.ndarray:
    """Rounded patches, often with a raised rim."""
    mask = canvas.blank()
    for _ in range(rng.integers(1, 4)):
        turn = np.linspace(0, 2 * np.pi, 48)
        radius = np.exp(sum(rng.normal(0, 0.28 / n) * np.cos(n * turn + rng.uniform(0, 7)) for n in range(1, 7)))
        ring = radius * (np.cos(turn) * log_uniform(rng, 1, 3) + 1j * np.sin(turn)) * np.exp(1j * rng.uniform(0, 7))
        fill(mask, np.column_stack((ring.real, ring.imag)) * log_uniform(rng, 4, 45) * canvas.zoom + canvas.point(rng))
    body = cv2.GaussianBlur(mask.astype(np.float32), (0, 0), log_uniform(rng, 0.6, 4))
    heights = _textured(canvas, rng, body)
    if rng.random() < 0.5:
        rim = cv2.morphologyEx(mask, cv2.MORPH_GRADIENT, _SQUARE) > 0
        rim &= smooth_noise(rng, canvas.shape, log_uniform(rng, 2, 20)) > rng.uniform(-2, 0.3)
        heights[rim] = min(255, int(heights.max()) + rng.integers(5, 70))
    return heights


def _textured(canvas: Canvas, rng: Rng, body: np.ndarray) -> np.ndarray:
    texture = smooth_noise(rng, canvas.shape, log_uniform(rng, 2, 25) * canvas.zoom, log_uniform(rng, 1, 4))
    layers = body * np.exp(rng.uniform(0.25, 0.8) * texture) * np.float32(log_uniform(rng, 0.8, 50))
    per_step = 254 / np.log(FILM_LAYERS[-1] / FILM_LAYERS[1])
    return (np.log(np.maximum(layers / np.float32(FILM_LAYERS[1]), 1)) * per_step).clip(0, 255).astype(np.uint8)


def _beads(canvas: Canvas, rng: Rng) -> np.ndarray:
    """A line of glue, whole or broken into droplets."""
    heights = canvas.blank()
    path = _path(rng, canvas.point(rng), rng.uniform(60, 400), rng.uniform(0.02, 0.6))
    height, radius = film_height(log_uniform(rng, 4, 400)), log_uniform(rng, 0.7, 4) * canvas.zoom**0.7
    if rng.random() < 0.4:
        _stroke(heights, path, height, radius * 2)
    scatter = log_uniform(rng, 0.3, 12)
    for along in rng.uniform(0, len(path) - 1, rng.integers(5, 50)):
        centre = path[int(along)] + along % 1 * (path[int(along) + 1] - path[int(along)]) + rng.normal(0, scatter, 2)
        _dot(heights, centre, radius * rng.uniform(0.4, 1.3), min(255, height + int(rng.integers(-20, 20))))
    return heights


def _web(canvas: Canvas, rng: Rng) -> np.ndarray:
    """The threads that a glue film leaves when it dries."""
    threads = 1 - np.abs(smooth_noise(rng, canvas.shape, log_uniform(rng, 20, 90))) / log_uniform(rng, 0.03, 0.3)
    gaps = smooth_noise(rng, canvas.shape, log_uniform(rng, 3, 40)) < rng.uniform(-1, 0.5)
    return _textured(canvas, rng, np.where(gaps, 0, threads.clip(0)))


def _smears(canvas: Canvas, rng: Rng) -> np.ndarray:
    streaks = smooth_noise(rng, canvas.shape, log_uniform(rng, 2, 8) * canvas.zoom, log_uniform(rng, 2, 15))
    patch = smooth_noise(rng, canvas.shape, rng.uniform(40, 150))
    return _textured(canvas, rng, np.clip(streaks * 0.6 + patch - rng.uniform(0.8, 1.8), 0, 1))


def add_specks(canvas: Canvas, rng: Rng) -> None:
    """Crumbs of crystal and grit, too small to have a colour of their own."""
    for _ in range(rng.integers(1, 4)):
        alpha, centre, spread = canvas.blank(), canvas.point(rng), log_uniform(rng, 10, 300)
        for _ in range(int(log_uniform(rng, 1, 30))):
            _dot(alpha, centre + rng.normal(0, spread, 2), log_uniform(rng, 0.4, 2.5) * canvas.zoom**0.7, 255)
        crystal = canvas.colours[int(log_uniform(rng, 2, 900))]
        canvas.cover(alpha, crystal if rng.random() < 0.7 else rng.uniform(0.1, 0.6) * np.ones(3))


def add_dust(canvas: Canvas, rng: Rng) -> None:
    """A grain or a fibre. It stands above the focal plane, so it is soft and often has a halo."""
    alpha, centre = canvas.blank(), canvas.point(rng)
    if rng.random() < 0.3:
        _stroke(alpha, _path(rng, centre, rng.uniform(40, 300), 0.25), 255, log_uniform(rng, 2, 14) * canvas.zoom)
    else:
        size = log_uniform(rng, 5, 60) * canvas.zoom**0.7
        for _ in range(rng.integers(1, 5)):
            fill(alpha, (random_outline(rng) + rng.normal(0, 0.3, 2)) * size * rng.uniform(0.4, 1) + centre, 255)
    alpha = cv2.GaussianBlur(alpha, (0, 0), log_uniform(rng, 1, 5))
    if rng.random() < 0.4:
        canvas.scene *= cv2.merge([1 + cv2.blur(alpha, (15, 15)) * np.float32(rng.uniform(0, 0.002))] * 3)
    canvas.cover(alpha, log_uniform(rng, 0.03, 0.7) * np.exp(rng.normal(0, 0.15, 3)) * (1.15, 1, 0.7))
    glint = np.exp(rng.uniform(0.15, 0.7) * smooth_noise(rng, canvas.shape, log_uniform(rng, 2, 12)) * (alpha / 255))
    canvas.scene *= cv2.merge([glint.astype(np.float32)] * 3)


def add_marker(canvas: Canvas, rng: Rng) -> None:
    """A metal cross with its grid letters."""
    alpha, (x, y), size = canvas.blank(), canvas.point(rng).astype(int).tolist(), log_uniform(rng, 1, 6)
    letters = "".join(rng.choice(list(string.ascii_uppercase + string.digits), 2))
    cv2.putText(alpha, letters, (x - int(20 * size), y - int(22 * size)), 0, size, 255, int(3 * size), cv2.LINE_AA)
    cv2.drawMarker(alpha, (x, y), 255, cv2.MARKER_CROSS, int(35 * size), int(rng.uniform(2, 6) * size))
    canvas.cover(cv2.dilate(alpha, _SQUARE), np.full(3, rng.uniform(0.3, 1)))
    canvas.cover(alpha, log_uniform(rng, 2, 8) * np.array([1.3, 1, rng.uniform(0.3, 1)]))


def add_chip_edge(canvas: Canvas, rng: Rng) -> None:
    y, x = np.ogrid[: canvas.shape[0], : canvas.shape[1]]
    (px, py), angle = canvas.point(rng), rng.uniform(0, 2 * np.pi)
    beyond = (x - px) * np.cos(angle) + (y - py) * np.sin(angle)
    beyond = beyond + log_uniform(rng, 0.3, 6) * smooth_noise(rng, canvas.shape, log_uniform(rng, 5, 60))
    alpha = np.clip(beyond * log_uniform(rng, 15, 200), 0, 255).astype(np.uint8)
    canvas.cover(alpha, log_uniform(rng, 0.01, 0.25) * np.exp(rng.normal(0, 0.1, 3)))


def _path(rng: Rng, middle: np.ndarray, length: float, bend: float) -> np.ndarray:
    heading = rng.uniform(0, 2 * np.pi) + np.cumsum(rng.normal(rng.normal(0, bend / 2), bend, 12))
    points = np.cumsum(np.column_stack((np.cos(heading), np.sin(heading))), axis=0) * length / 12
    return points - points[6] + middle


def _stroke(image: np.ndarray, path: np.ndarray, value: int, width: float) -> None:
    cv2.polylines(image, [(path * 16).astype(np.int32)], False, value, max(1, round(width)), cv2.LINE_AA, 4)


def _dot(image: np.ndarray, centre: np.ndarray, radius: float, value: int) -> None:
    cv2.circle(image, (int(centre[0] * 16), int(centre[1] * 16)), int(radius * 16), value, -1, cv2.LINE_AA, 4)
