"""Puts crystals, clutter and a camera together."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TypeVar

import cv2
import numpy as np

from flakescope.core.geometry import Affine
from flakescope.optics.crystals import Crystal, random_crystal
from flakescope.optics.materials import Material, built_in_names, load_material
from flakescope.optics.microscope import Microscope
from flakescope.optics.scene import MOST_LAYERS, paint, palette
from flakescope.training.synth import clutter
from flakescope.training.synth.clutter import Canvas, Kind
from flakescope.training.synth.imaging import Camera, burn_scale_bar
from flakescope.training.synth.noise import log_uniform
from flakescope.vision.contrast import features_of

T = TypeVar("T")

RIGS = 1024
"""Colours cost more than a picture, so pictures share this many rigs."""
MOST_CRYSTALS = 500
SMALLEST_INSTANCE_PX = 12
PIXEL_UM_AT_20X = 0.3844
CROP_PX = 256**2
CLUTTER = (
    (clutter.add_mottle, 0.5),
    (clutter.add_edge_fringes, 0.8),
    (clutter.add_cracks_and_wrinkles, 0.4),
    (clutter.add_residue, 0.45),
    (clutter.add_specks, 0.6),
    (clutter.add_dust, 0.18),
    (clutter.add_marker, 0.03),
    (clutter.add_chip_edge, 0.02),
)
"""Each with its chance."""


@dataclass(frozen=True)
class Sample:
    rgb: np.ndarray
    substrate: np.ndarray
    instances: np.ndarray
    """Terraces, numbered from 1. Neighbours that no camera could tell apart are one; bulk counts too."""
    layers: np.ndarray
    kinds: np.ndarray
    """A Kind for each pixel."""
    material: Material
    microscope: Microscope
    pixel_um: float

    def contrast(self, stride: int = 1) -> np.ndarray:
        size = self.rgb.shape[1] // stride, self.rgb.shape[0] // stride
        rgb, substrate = (cv2.resize(x, size, interpolation=cv2.INTER_AREA) for x in (self.rgb, self.substrate))
        return rgb / substrate - 1

    def features(self, stride: int = 1) -> np.ndarray:
        """As `View.features` gives for a real picture."""
        return features_of(self.contrast(stride))


@dataclass(frozen=True)
class Generator:
    """What is left out is drawn from the whole range of labs."""

    size: tuple[int, int] = (256, 256)
    """Height and width."""
    materials: Sequence[str] = ()
    oxide_nm: float | None = None
    pixel_um: float | None = None
    microscopes: Sequence[Microscope] = ()
    """A lab's own fitted rigs."""
    shapes: Sequence[np.ndarray] = field(default=(), repr=False)
    """Mined outlines of unit area, used for half of the crystals."""
    backgrounds: Sequence[np.ndarray] = field(default=(), repr=False)
    """Mined crops of pixel / substrate with no flake in them, laid over a third of the pictures."""

    def sample(self, seed: int) -> Sample:
        rng = np.random.default_rng(seed)
        material, microscope, colours, film_colours, natural_rgb = self._rig(rng)
        zoom = PIXEL_UM_AT_20X / self.pixel_um if self.pixel_um else _random_zoom(rng)
        camera = Camera.random(rng, microscope, natural_rgb, zoom)
        scene, layers = paint(self._crystals(rng, material, zoom), colours, self.size, 2 if camera.blur_px < 1.3 else 1)
        canvas = Canvas(scene, layers, (layers > 0).astype(np.uint8), colours, film_colours, zoom)
        for add, chance in CLUTTER:
            if rng.random() < chance:
                add(canvas, rng)
        background = self._background(rng) if len(self.backgrounds) and rng.random() < 0.35 else None
        rgb, substrate = camera.photograph(canvas.scene, rng, background)
        if rng.random() < 0.02:
            canvas.kinds[burn_scale_bar(rgb, rng)] = Kind.DIRT
        instances = _visible_terraces(canvas, camera)
        return Sample(rgb, substrate, instances, layers, canvas.kinds, material, microscope, PIXEL_UM_AT_20X / zoom)

    def _rig(self, rng: np.random.Generator) -> tuple[Material, Microscope, np.ndarray, np.ndarray, np.ndarray]:
        names = self.materials or ("graphene",) * 7 + ("hbn",) * 7 + tuple(built_in_names())
        number = int(rng.integers(RIGS))
        material = load_material(names[number % len(names)])
        if self.microscopes:
            microscope = _one_of(rng, self.microscopes)
            return material, microscope, *_colours(microscope, material)
        return material, *_random_rig(number, material, self.oxide_nm)

    def _crystals(self, rng: np.random.Generator, material: Material, zoom: float) -> list[Crystal]:
        crops = self.size[0] * self.size[1] / CROP_PX
        count = min(MOST_CRYSTALS, int(log_uniform(rng, 1.5, 13) * max(1, crops / 3) ** 0.9))
        crystals: list[Crystal] = []
        place = np.zeros(2)
        for _ in range(count):
            size = log_uniform(rng, 9, 90 if rng.random() < 0.95 else 400) * zoom**0.75
            # Crystals break up as they land, so they lie in groups and thin ones hang on thick ones.
            near = crystals and rng.random() < 0.45
            place = (
                rng.choice(crystals[-1].outline) + rng.normal(0, size / 4, 2)
                if near
                else rng.random(2) * self.size[::-1]
            )
            outline = _one_of(rng, self.shapes) if len(self.shapes) and rng.random() < 0.5 else None
            crystal = random_crystal(rng, size, _random_layers(rng, material), outline)
            crystals.append(crystal.moved(Affine.similarity(shift=(place[0], place[1]))))
        return crystals

    def _background(self, rng: np.random.Generator) -> np.ndarray:
        crop = np.rot90(_one_of(rng, self.backgrounds), int(rng.integers(4)))
        below, beside = (max(0, wanted - n) for wanted, n in zip(self.size, crop.shape, strict=False))
        return np.pad(crop, ((0, below), (0, beside), (0, 0)), "reflect")[: self.size[0], : self.size[1]]


def _one_of(rng: np.random.Generator, choices: Sequence[T]) -> T:
    return choices[int(rng.integers(len(choices)))]


def _random_zoom(rng: np.random.Generator) -> float:
    """From 10x to 150x; most scans are at 20x."""
    return log_uniform(rng, 0.5, 1.6) if rng.random() < 0.6 else 1.5 * 5 ** rng.random() ** 1.5


def _random_layers(rng: np.random.Generator, material: Material) -> int:
    choice = rng.random()
    if choice < 0.22:
        return int(log_uniform(rng, 40, MOST_LAYERS))
    if choice < 0.42:
        return int(log_uniform(rng, 4, max(12, material.usual_nm[1] / material.layer_nm)))
    return int(log_uniform(rng, 1, 11))


@lru_cache(maxsize=2 * RIGS)
def _random_rig(
    number: int, material: Material, oxide_nm: float | None
) -> tuple[Microscope, np.ndarray, np.ndarray, np.ndarray]:
    rng = np.random.default_rng(number)
    nominal_nm = oxide_nm or rng.choice((90, 90, 90, 285, 285, 300, 70, rng.uniform(50, 320)))
    microscope = Microscope.random(rng, nominal_nm)
    return microscope, *_colours(microscope, material)


def _colours(microscope: Microscope, material: Material) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Palettes of the crystal and of glue, and the substrate's colour."""
    # Glue has about the index of the oxide, but looks much like hBN where it is thin; half of the rigs get each.
    hbn = load_material("hbn")
    index = hbn.index if math.floor(microscope.oxide_nm * 10) % 2 else (1.5,) * len(hbn.index)
    glue = palette(microscope, Material("glue", hbn.layer_nm, hbn.usual_nm, "", index))
    film = np.column_stack([np.interp(clutter.FILM_LAYERS, np.arange(len(glue)), channel) for channel in glue.T])
    return palette(microscope, material), film.astype(np.float32), microscope.substrate_rgb()


def _visible_terraces(canvas: Canvas, camera: Camera) -> np.ndarray:
    present = np.flatnonzero(cv2.calcHist([canvas.layers], [0], None, [MOST_LAYERS + 1], [0, MOST_LAYERS + 1]))
    faintest = max(0.007, 0.7 * camera.noise / camera.substrate_rgb.mean())
    group_of = np.zeros(MOST_LAYERS + 1, np.uint8)
    group, first = 0, np.zeros(3)
    for layers, contrast in zip(present, camera.shown(canvas.colours[present]), strict=True):
        if np.abs(contrast - first).max() > faintest + 0.02 * np.abs(first).max():
            group, first = min(group + 1, 255), contrast
        group_of[layers] = group
    groups = group_of.take(canvas.layers)
    # A speck on a crystal leaves its terrace whole; larger dirt hides it.
    groups[cv2.morphologyEx((canvas.kinds == Kind.DIRT).view(np.uint8), cv2.MORPH_OPEN, np.ones((6, 6))) > 0] = 0
    instances, total = np.zeros(canvas.shape, np.int32), 0
    for number in range(1, group + 1):
        mask = (groups == number).view(np.uint8)
        x, y, width, height = cv2.boundingRect(mask)
        if width:
            box = np.s_[y : y + height, x : x + width]
            inside = mask[box].view(bool)
            pieces = cv2.connectedComponents(mask[box], connectivity=8)[1][inside]
            kept = np.bincount(pieces) >= SMALLEST_INSTANCE_PX
            instances[box][inside] = (kept * (total + np.cumsum(kept))).take(pieces)
            total += int(kept.sum())
    return instances
