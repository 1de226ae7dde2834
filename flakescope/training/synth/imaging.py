"""What optics, camera and software do to a scene."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from flakescope.optics.microscope import Microscope
from flakescope.optics.scene import expose, vignette
from flakescope.training.synth.noise import log_uniform, smooth_noise, white_noise

Rng = np.random.Generator


@dataclass(frozen=True)
class Camera:
    microscope: Microscope
    substrate_rgb: np.ndarray
    blur_px: float
    noise: float
    """Its standard deviation on bare substrate, as a share of full scale."""
    white: float

    @classmethod
    def random(cls, rng: Rng, microscope: Microscope, natural_rgb: np.ndarray, zoom: float) -> Self:
        # Labs balance white on the lamp, on the substrate, or not at all.
        tint = natural_rgb ** rng.uniform(0, 1 / microscope.gamma) * np.exp(rng.normal(0, rng.choice((0.02, 0.2)), 3))
        defocus = log_uniform(rng, 1, 2.2) if rng.random() < 0.15 else 1
        # On a strongly tinted substrate, nobody notices that its brightest channel clips.
        overexposed = tint.min() < 0.7 * tint.max() and rng.random() < 0.25
        return cls(
            microscope,
            substrate_rgb=tint / tint.max() * (rng.uniform(0.9, 1.2) if overexposed else rng.uniform(0.25, 0.9)),
            blur_px=rng.uniform(0.65, 1.35) * max(1, zoom) ** rng.uniform(0.5, 0.85) * defocus,
            noise=log_uniform(rng, 0.5, 3.5) / 255,
            white=1 if rng.random() < 0.7 else rng.uniform(0.93, 1),
        )

    def shown(self, relative: np.ndarray) -> np.ndarray:
        """The contrast that scene colours (N, 3) get in the picture."""
        shown = np.minimum(self.microscope.tone(relative) * self.substrate_rgb, self.white)
        return shown / np.minimum(self.substrate_rgb, self.white) - 1

    def photograph(self, scene: np.ndarray, rng: Rng, background: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        """The 8-bit picture, and its substrate as an estimator would see it: right but for small, smooth errors."""
        shape = scene.shape[0], scene.shape[1]
        picture = expose(_aberrate(scene, self.blur_px, rng), self.microscope, self.substrate_rgb, self.blur_px)
        light = vignette(shape, rng.uniform(0, 0.2) * min(1.5, max(shape) / 1000), tuple(rng.uniform(-1, 1, 2)))
        lit = light * (1 + log_uniform(rng, 0.0005, 0.006) * smooth_noise(rng, shape, log_uniform(rng, 15, 400)))
        if rng.random() < 0.15:
            lit *= _shadow(rng, shape)
        if rng.random() < 0.05:
            lit *= _field_stop(rng, shape)
        picture *= cv2.merge([lit] * 3)
        # A real background brings its own noise.
        grain = self._grain(rng, shape) if background is None else (background - 1) * float(self.substrate_rgb.mean())
        picture += np.sqrt(picture * np.float32(1 / self.substrate_rgb.mean()) + 0.15) * grain
        np.minimum(picture, self.white, out=picture)
        if rng.random() < 0.4:
            amount = log_uniform(rng, 0.3, 2.5)
            soft = cv2.GaussianBlur(picture, (0, 0), self.blur_px * rng.uniform(0.8, 2))
            picture = cv2.addWeighted(picture, 1 + amount, soft, -amount, 0)
        rgb = cv2.convertScaleAbs(np.maximum(picture, 0), alpha=255)
        if rng.random() < 0.55:
            rgb = _through_jpeg(rgb, rng)
        level = self.substrate_rgb * (1 + rng.normal(0, 0.0015, 3) + rng.normal(0, 0.002)) * 255
        return rgb, cv2.merge([np.minimum(light * np.float32(channel), self.white * 255) for channel in level])

    def _grain(self, rng: Rng, shape: tuple[int, int]) -> np.ndarray:
        """Demosaicing and denoising correlate noise between neighbours and between channels."""
        shared, width = rng.uniform(0, 0.9), rng.uniform(0.3, 1.1)
        mixing = ((1 - shared) * np.eye(3) + shared / 3**0.5) * self.noise * max(1, 2.5 * width)
        grain = cv2.transform(cv2.GaussianBlur(white_noise(rng, shape), (5, 5), width), mixing)
        if rng.random() < 0.6:
            cell = int(log_uniform(rng, 3, 20))
            blotches = white_noise(rng, (shape[0] // cell + 2, shape[1] // cell + 2))
            # Colour noise outlives a denoiser, in blotches that leave the brightness alone.
            colour = np.eye(3) - rng.uniform(0, 1) * np.array([0.3, 0.6, 0.1])
            grain += cv2.resize(cv2.transform(blotches, colour * rng.uniform(0, 1.4) * self.noise), shape[::-1])
        return grain


def _aberrate(scene: np.ndarray, blur_px: float, rng: Rng) -> np.ndarray:
    """Colour fringes, the glow around bright crystals, and motion blur."""
    if rng.random() < 0.6:
        red, green, blue = cv2.split(scene)
        shift = rng.normal(0, 0.4 * blur_px, 2)
        scene = cv2.merge([_nudged(red, shift, rng), green, _nudged(blue, -shift, rng)])
    if rng.random() < 0.65:
        share, side = rng.uniform(0.01, 0.1) * min(blur_px, 2) ** 2, int(blur_px * log_uniform(rng, 2, 14)) * 2 + 1
        scene = cv2.addWeighted(scene, 1 - share, cv2.blur(cv2.blur(scene, (side, side)), (side, side)), share, 0)
    if rng.random() < 0.08:
        length = int(rng.choice((3, 5)))
        scene = cv2.blur(scene, (length, 1) if rng.random() < 0.5 else (1, length))
    return scene


def _nudged(channel: np.ndarray, shift: np.ndarray, rng: Rng) -> np.ndarray:
    taps = np.exp(-0.5 * ((np.arange(-4, 5) - shift.clip(-2, 2)[:, None]) / rng.uniform(0.35, 1.1)) ** 2)
    return cv2.sepFilter2D(channel, -1, *(taps / taps.sum(1, keepdims=True)))


def _shadow(rng: Rng, shape: tuple[int, int]) -> np.ndarray:
    """Of dust in the light path."""
    spot = 1 - vignette(shape, 2 / log_uniform(rng, 0.05, 0.6) ** 2, tuple(rng.uniform(-1, 1, 2)))
    return 1 - log_uniform(rng, 0.005, 0.1) * np.exp(-np.minimum(spot ** rng.uniform(1, 2.5), 30))


def _field_stop(rng: Rng, shape: tuple[int, int]) -> np.ndarray:
    """The soft dark corner of a camera that sees more than the optics light."""
    angle, distance = rng.uniform(0, 2 * np.pi), rng.uniform(3, 8)
    radius = np.sqrt(1 - vignette(shape, 2, (distance * np.cos(angle), distance * np.sin(angle))))
    beyond = (radius - np.float32(distance + rng.uniform(-1, 0.8))) * log_uniform(rng, 1, 6)
    return 1 - rng.uniform(0.1, 0.7) * (0.5 + 0.5 * np.tanh(beyond))


def _through_jpeg(rgb: np.ndarray, rng: Rng) -> np.ndarray:
    sampling = cv2.IMWRITE_JPEG_SAMPLING_FACTOR_420 if rng.random() < 0.7 else cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444
    options = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(55, 98)), cv2.IMWRITE_JPEG_SAMPLING_FACTOR, sampling]
    return cv2.imdecode(cv2.imencode(".jpg", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), options)[1], cv2.IMREAD_COLOR_RGB)


def burn_scale_bar(rgb: np.ndarray, rng: Rng) -> np.ndarray:
    """Draws on `rgb`, and returns the pixels that it changed."""
    mask = np.zeros(rgb.shape[:2], np.uint8)
    x, y = (rng.random(2) * mask.shape[::-1]).astype(int).tolist()
    cv2.rectangle(mask, (x, y), (x + int(rng.integers(60, 250)), y + int(rng.integers(2, 16))), 255, -1)
    cv2.putText(mask, f"{rng.choice((5, 10, 20, 50, 100))} um", (x + 10, y - 8), 0, rng.uniform(0.6, 1.4), 255, 2)
    rgb[mask > 127] = ((255, 255, 255), (0, 0, 0), (255, 0, 0))[rng.integers(3)]
    return mask > 127
