"""Batches of weak and strong views, cropped where the scribbles are."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from flakescope.core.errors import FlakescopeError
from flakescope.core.masks import Window
from flakescope.training.datasets import LabelledPicture
from flakescope.training.scribbles import BACKGROUND, FLAKE, UNKNOWN, Scribbled
from flakescope.training.tacos.settings import Augmentation, Preset
from flakescope.vision.contrast import View
from flakescope.vision.tacos import network_input

DECODED_PICTURES = 48
OFF_CENTRE_SHARE = 0.35
LUMA = np.array([0.299, 0.587, 0.114])
DARKEST_SUBSTRATE = 0.01
SMALLEST_STEP = 0.005
MONOLAYER_FEATURE, FAINTEST_FEATURE = 0.7, 0.15
"""In the networks' features: graphene's, and the thinnest hBN's."""
MOST_ANCHORS = 64
_EDGE_REACH = np.ones((7, 7), np.uint8)


@dataclass(frozen=True)
class Crop:
    """Colours run from 0 to 1. The substrate goes through every change that the picture does."""

    pixels: np.ndarray
    substrate: np.ndarray
    labels: np.ndarray


class Crops:
    """From a seed to a batch. Half the crops are drawn on flake scribbles, half on background ones."""

    def __init__(self, pictures: Sequence[Scribbled], preset: Preset, stride: int = 1) -> None:
        """The views are `stride` times coarser than the labels."""
        self.pictures, self.preset, self.stride = pictures, preset, stride
        self._gains: dict[int, float] = {}
        anchors = [(index, *anchor) for index, picture in enumerate(pictures) for anchor in picture.anchors]
        table = np.array(anchors, int).reshape(-1, 4)
        self.anchors = [table[table[:, 3] == label, :3] for label in (BACKGROUND, FLAKE)]
        for name, found in zip(("substrate or dirt", "flake"), self.anchors, strict=True):
            if not len(found):
                raise FlakescopeError(f"there is no {name} scribble; training needs some on flakes and some off them")

    def __call__(self, seed: int) -> dict[str, np.ndarray]:
        rng, preset = np.random.default_rng(seed), self.preset
        weak, colours = [], []
        for turn in range(preset.batch):
            index, x, y = rng.choice(self.anchors[(seed + turn) % 2])
            weak.append(crop := weak_view(self.pictures[index], x, y, preset.crop_px, preset.augmentation, rng))
            if index not in self._gains:
                self._gains[index] = faintness(self.pictures[index])
            colours.append(self._gains[index] * network_input(sharpened(crop.pixels), crop.substrate, "contrast"))
        strong = [strong_view(crop, preset.augmentation, rng) for crop in weak]
        return {
            "weak": np.stack([self._input(crop) for crop in weak]),
            "strong": np.stack([self._input(crop) for crop in strong]),
            "colours": np.stack(colours),
            "labels": np.stack([crop.labels for crop in weak]).astype(np.int64),
        }

    def _input(self, crop: Crop) -> np.ndarray:
        size = (self.preset.crop_px // self.stride,) * 2
        pixels, substrate = (cv2.resize(a, size, interpolation=cv2.INTER_AREA) for a in (crop.pixels, crop.substrate))
        return network_input(pixels, substrate, self.preset.input)


def weak_view(
    scribbled: Scribbled, x: int, y: int, side_px: int, augmentation: Augmentation, rng: np.random.Generator
) -> Crop:
    """A zoomed, mirrored and turned square that holds (x, y)."""
    view = _view(scribbled.picture)
    reach = round(side_px / rng.uniform(*augmentation.zoom))
    corner = np.array([x, y]) - reach * rng.uniform(0.5 - OFF_CENTRE_SHARE, 0.5 + OFF_CENTRE_SHARE, 2)
    left, top = np.minimum(corner.astype(int), np.array([view.whole.width, view.whole.height]) - reach).clip(0).tolist()
    window = Window(left, top, left + reach, top + reach)
    inside = window.grown(0, view.rgb.shape)
    labels = np.full((reach, reach), UNKNOWN, np.uint8)
    labels[: inside.height, : inside.width] = scribbled.label_map(inside)
    mirror, turns = rng.choice([1, -1]), rng.integers(4) if augmentation.quarter_turns else 0

    def moved(image: np.ndarray, interpolation: int = cv2.INTER_LINEAR) -> np.ndarray:
        zoomed = cv2.resize(image, (side_px, side_px), interpolation=interpolation)
        zoomed = zoomed if mirror == 1 else cv2.flip(zoomed, 1)
        return cv2.rotate(zoomed, int(turns) - 1) if turns else zoomed

    pixels, substrate = (moved(image) / view.full_scale for image in (view.pixels(window), view.substrate(window)))
    return Crop(pixels, substrate, moved(labels, cv2.INTER_NEAREST_EXACT))


def strong_view(crop: Crop, augmentation: Augmentation, rng: np.random.Generator) -> Crop:
    """The same field under another lamp and camera, perhaps out of focus."""
    matrix = np.eye(3, 4)
    if rng.random() < augmentation.jitter_chance:
        matrix = _jitter(augmentation, float(LUMA @ cv2.mean(crop.pixels)[:3]), rng)
    if rng.random() < augmentation.grey_chance:
        matrix = np.tile(LUMA, (3, 1)) @ matrix
    pixels = cv2.transform(crop.pixels, matrix).clip(0, 1)
    if rng.random() < augmentation.blur_chance:
        pixels = cv2.GaussianBlur(pixels, (0, 0), rng.uniform(*augmentation.blur_px))
    return Crop(pixels, cv2.transform(crop.substrate, matrix).clip(DARKEST_SUBSTRATE, 1), crop.labels)


def faintness(scribbled: Scribbled) -> float:
    """How many times fainter than graphene its flakes are, from 1 up.

    The low-level tree's steps are stretched by this. Otherwise it would run across their edges, and wash them out.
    """
    view, places = _view(scribbled.picture), [(x, y) for x, y, label in scribbled.anchors if label == FLAKE]
    squares = (Window(x, y, x + 2, y + 2) for x, y in places[:: len(places) // MOST_ANCHORS + 1])
    strengths = [np.abs(view.features(square).mean(axis=(0, 1))).max() for square in squares] or [0]
    return MONOLAYER_FEATURE / float(np.clip(np.quantile(strengths, 0.25), FAINTEST_FEATURE, MONOLAYER_FEATURE))


def sharpened(pixels: np.ndarray) -> np.ndarray:
    """Each pixel of a blurred edge takes the colour of the nearer side.

    Otherwise the low-level tree joins it to neither, and masks grow over the whole rim.
    """
    smooth = cv2.blur(pixels, (3, 3))
    low, high = cv2.erode(smooth, _EDGE_REACH), cv2.dilate(smooth, _EDGE_REACH)
    return np.where(high - low < SMALLEST_STEP, smooth, np.where(2 * smooth > low + high, high, low))


def _jitter(augmentation: Augmentation, mean_grey: float, rng: np.random.Generator) -> np.ndarray:
    """Brightness, contrast, saturation and hue as one affine map of colours. Hue turns about the grey axis."""
    spreads = np.array([augmentation.brightness, augmentation.contrast, augmentation.saturation])
    brightness, contrast, saturation = 1 + spreads * rng.uniform(-1, 1, 3)
    hue = cv2.Rodrigues(np.full(3, 2 * np.pi * augmentation.hue * rng.uniform(-1, 1) / np.sqrt(3)))[0]
    mixing = hue @ (saturation * np.eye(3) + (1 - saturation) * LUMA)
    return brightness * np.column_stack([contrast * mixing, np.full(3, (1 - contrast) * mean_grey)])


@lru_cache(DECODED_PICTURES)
def _view(picture: LabelledPicture) -> View:
    return View(picture.rgb())
