"""The colour that a camera sees for a film on oxidised silicon."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from flakescope.optics.materials import WAVELENGTHS_NM, Material, wafer_indices
from flakescope.optics.thinfilm import reflectance

# Gauss-Legendre nodes over the pupil's area.
_PUPIL_SHARES, _PUPIL_WEIGHTS = np.array([0.1127, 0.5, 0.8873]), np.array([5, 8, 5], np.float32) / 18
_PLANCK_NM_K = 1.4388e7
OFF_DIAGONAL = ~np.eye(3, dtype=bool)

OXIDE_SPREAD_NM = 9.0
"""How far wafers stray from their nominal oxide (one standard deviation)."""
SCORES = 18
"""How many standard-normal numbers describe a microscope; see `Microscope.from_scores`."""
MIXING_SCORES = slice(12, 18)


@dataclass(frozen=True)
class Microscope:
    """Wafer, objective, lamp and camera. Every field may also be an array with one entry for each of many rigs."""

    oxide_nm: Any = 90.0
    aperture: Any = 0.4
    lamp_k: Any = 4500.0
    led_share: Any = 0.0
    """From 0, a black body at `lamp_k`, to 1, a white LED."""
    bands_nm: Any = (605.0, 535.0, 460.0)
    band_width_nm: Any = 33.0
    colour_matrix: Any = ((1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0))
    """Acts on colours relative to the substrate, so each row sums to 1."""
    gamma: Any = 1.0
    """The tone curve: pixel = light ** (1 / gamma)."""
    flare: Any = 0.0
    """The share of the substrate's signal that is stray light; negative for a black level set too high."""
    film_scale: Any = 1.0
    """Published optical constants disagree by several percent; this scales a film's optical thickness."""

    @classmethod
    def from_scores(cls, scores: np.ndarray, oxide_nm: ArrayLike, gamma: ArrayLike, vividness: ArrayLike = 0) -> Self:
        """The spread of real rigs around a nominal oxide and gamma, as a function of standard-normal scores.

        `vividness` is added to the score of saturation.
        """
        z = np.moveaxis(scores, -1, 0)
        # Cameras with a tone curve also boost saturation; in raw ones the colour filters leak into each other.
        processed = np.clip(np.asarray(gamma) - 1, 0, 1)
        saturation = -0.04 + 0.55 * processed + (0.12 + 0.28 * processed) * (z[10] + vividness)
        mixing = np.zeros((*saturation.shape, 3, 3))
        mixing[..., OFF_DIAGONAL] = (0.03 + 0.09 * processed)[..., None] * scores[..., MIXING_SCORES]
        mixing -= saturation[..., None, None] * np.array([0.3, 0.5, 0.2])
        return cls(
            oxide_nm=oxide_nm + OXIDE_SPREAD_NM * z[0],
            aperture=0.1 + 0.8 / (1 + np.exp(0.5 - 0.8 * z[1])),
            lamp_k=4300 * np.exp(0.22 * z[2]),
            led_share=1 / (1 + np.exp(-1.5 * z[3])),
            bands_nm=(605, 535, 462) + scores[..., 4:7] * (9, 7, 7),
            band_width_nm=33 * np.exp(0.15 * z[7]),
            gamma=gamma * np.exp((0.04 + 0.1 * processed) * z[8]),
            flare=0.03 + 0.05 * z[9],
            colour_matrix=mixing + np.eye(3) * (1 - mixing.sum(-1, keepdims=True)),
            film_scale=np.exp(0.05 * z[11]),
        )

    @classmethod
    def random(cls, rng: np.random.Generator, oxide_nm: float) -> Self:
        """A plausible rig whose wafer is near `oxide_nm`."""
        return cls.from_scores(rng.normal(size=SCORES).clip(-2.2, 2.2), oxide_nm, rng.choice((1.0, 1.0, 1.5, 2.2)))

    def relative(self, material: Material, thickness_nm: ArrayLike) -> np.ndarray:
        """Linear RGB over that of bare substrate: (..., thicknesses, 3)."""
        thicknesses = np.concatenate(([0], np.atleast_1d(thickness_nm)))
        signal = self._signal(material.index, np.multiply.outer(self.film_scale, thicknesses))
        flare = np.asarray(self.flare)[..., None, None]
        relative = signal[..., 1:, :] / signal[..., :1, :] * (1 - flare) + flare
        return (relative @ np.swapaxes(self.colour_matrix, -1, -2)).clip(0).astype(np.float32)

    def contrast(self, material: Material, thickness_nm: ArrayLike) -> np.ndarray:
        """pixel / substrate − 1 after the tone curve, before any clipping."""
        return self.tone(self.relative(material, thickness_nm)) - 1

    def tone(self, relative: np.ndarray) -> np.ndarray:
        """The tone curve on (..., thicknesses, 3). Its toe is straight, as sRGB's is."""
        exponent, toe = 1 / np.asarray(self.gamma, np.float32)[..., None, None], np.float32(0.02)
        raised = np.exp(exponent * np.log(relative + toe))  # Without AVX-512, numpy's power is much slower.
        return (raised - toe**exponent) * (1 / ((1 + toe) ** exponent - toe**exponent))

    def substrate_rgb(self) -> np.ndarray:
        """The bare wafer's linear colour on a camera balanced for the lamp, its brightest channel at 1."""
        signal = self._signal(np.ones_like(WAVELENGTHS_NM), np.zeros(1))[..., 0, :]
        return signal / signal.max(-1, keepdims=True)

    def _signal(self, index: ArrayLike, thickness_nm: np.ndarray) -> np.ndarray:
        # Axes: rigs, thickness, angle, wavelength.
        sine = np.multiply.outer(self.aperture, np.sqrt(_PUPIL_SHARES))[..., None, :, None]
        layers_nm = [thickness_nm[..., None, None], np.asarray(self.oxide_nm)[..., None, None, None]]
        spectra = _PUPIL_WEIGHTS @ reflectance([index, *wafer_indices()], layers_nm, WAVELENGTHS_NM, sine)
        return spectra @ self._response()

    def _response(self) -> np.ndarray:
        """Lamp times camera band: (..., wavelengths, 3)."""
        photons = WAVELENGTHS_NM**-4 / np.expm1(_PLANCK_NM_K / np.multiply.outer(self.lamp_k, WAVELENGTHS_NM))
        led = _bell(WAVELENGTHS_NM, 450, 14) + 0.75 * _bell(WAVELENGTHS_NM, 570, 55)
        share = np.asarray(self.led_share)[..., None]
        lamp = (1 - share) * photons / photons.mean(-1, keepdims=True) + share * led / led.mean()
        centres, width = np.asarray(self.bands_nm)[..., None, :], np.asarray(self.band_width_nm)[..., None, None]
        response = lamp[..., None] * _bell(WAVELENGTHS_NM[:, None], centres, width)
        return (response / response.sum(-2, keepdims=True)).astype(np.float32)


def _bell(x: np.ndarray, centre: ArrayLike, width: ArrayLike) -> np.ndarray:
    return np.exp(-0.5 * ((x - centre) / width) ** 2)
