"""What is believed about a wafer and camera, and how the colours of terraces sharpen that belief.

A belief is a weighted set of hypotheses. Each linearises the optics around one anchor (an oxide and a camera) and
holds a Gaussian over what is left: the microscope's scores, and smooth errors of the optical model itself. Seeing a
colour splits each hypothesis by the thickness that could have made it; a Kalman step updates each part, and the
likeliest are kept. So a chip that could be read in two ways keeps both readings.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from flakescope.optics.materials import MAX_THICKNESS_NM, MOST_COUNTED_LAYERS, Material
from flakescope.optics.microscope import MIXING_SCORES, OFF_DIAGONAL, OXIDE_SPREAD_NM, SCORES, Microscope

CAMERAS = np.array([(1.0, 0, 0.48), (1.5, -0.5, 0.14), (2.2, -1.3, 0.16), (2.2, 0.2, 0.22)])
"""Gamma, saturation score and prior share."""
UNEVENNESS = {0.01: 0.55, 0.05: 0.3, 0.12: 0.15}
"""By what share terraces of one thickness differ in contrast, each with its prior share. If this were fixed, uneven
pictures would be read as a ladder of many close rungs."""
COMMON_OXIDES_NM = (90, 285, 300)
BRANCHES = 7
CROWDING = 2
MIXED_SHARE, MIXED_FADING = 0.4, 0.3
"""Blurred, folded and merged regions have a flake's hue, but lie between the rungs."""
_RANKS = np.array([*range(BRANCHES), 0])
_IS_MIXED = np.arange(len(_RANKS)) == BRANCHES
MODEL_ERROR = 0.035
"""As a share of contrast. It is smooth in thickness."""
ERROR_KNOTS = 4
STRAY_SHARE = 0.06
"""Of terraces, those that are no clean flake of the material."""


@dataclass(frozen=True)
class Anchors:
    """For A anchors, T thicknesses and P parameters."""

    thickness_nm: np.ndarray
    log_prior: np.ndarray
    """Of each thickness."""
    oxide_nm: np.ndarray
    gamma: np.ndarray
    saturation: np.ndarray
    log_weight: np.ndarray
    oxide_step_nm: float
    contrast: np.ndarray
    """(A, T, 3)"""
    slopes: np.ndarray
    """(A, T, 3, P), for one standard deviation of each parameter."""

    @cached_property
    def log_mixed_span(self) -> np.ndarray:
        """However close the rungs are, a mixed region is as likely: its prior is that of the span that it could be."""
        grid_nm = self.thickness_nm
        return np.log(MIXED_SHARE * math.sqrt(2 * math.pi) * MIXED_FADING * grid_nm / np.gradient(grid_nm))


@lru_cache(maxsize=8)
def anchors_for(material: Material, oxide_nm: float | None) -> Anchors:
    counted = np.arange(1, MOST_COUNTED_LAYERS + 1) * material.layer_nm
    grid = counted.tolist()
    while grid[-1] < MAX_THICKNESS_NM:
        grid.append(grid[-1] * (1.04 if grid[-1] < 1.5 * material.usual_nm[1] else 1.09))
    thickness_nm = np.array(grid)
    # Thin flakes are the commoner, but not by so much that one terrace is called a monolayer for that reason.
    prior = np.gradient(thickness_nm) / (thickness_nm + material.layer_nm)

    if oxide_nm:
        step_nm, oxides = 6.0, oxide_nm + np.arange(-24.0, 25, 6)
        weights = np.exp(-0.5 * ((oxides - oxide_nm) / OXIDE_SPREAD_NM) ** 2)
    else:
        step_nm, oxides = 10.0, np.arange(50.0, 321, 10)
        weights = 0.03 + np.exp(-0.5 * (np.subtract.outer(oxides, COMMON_OXIDES_NM) / 12) ** 2) @ (1, 0.6, 0.4)
    log_weight = np.log(np.outer(weights / weights.sum(), CAMERAS[:, 2])).ravel()

    contrast, slopes = _linearise(material, thickness_nm, oxides, step_nm)
    position = np.log(thickness_nm / thickness_nm[0]) / np.log(MAX_THICKNESS_NM / thickness_nm[0]) * ERROR_KNOTS
    bumps = np.exp(-(np.subtract.outer(position, np.arange(ERROR_KNOTS + 1)) ** 2))
    size = MODEL_ERROR * np.maximum.accumulate(np.abs(contrast).max(-1), axis=1)
    errors = np.einsum("at,tk,cd->atckd", size, bumps, np.eye(3)).reshape(*contrast.shape, -1)
    return Anchors(
        thickness_nm,
        np.log(prior / prior.sum()),
        np.repeat(oxides, len(CAMERAS)),
        np.tile(CAMERAS[:, 0], len(oxides)),
        np.tile(CAMERAS[:, 1], len(oxides)),
        log_weight,
        step_nm,
        np.ascontiguousarray(contrast),
        np.concatenate((slopes, errors), axis=-1, dtype=np.float32),
    )


def _linearise(
    material: Material, thickness_nm: np.ndarray, oxides: np.ndarray, step_nm: float
) -> tuple[np.ndarray, np.ndarray]:
    nudges = np.vstack((np.zeros(SCORES), np.eye(SCORES)))
    nudges[1, 0] = step_nm / 2 / OXIDE_SPREAD_NM  # The next anchor takes over from there.
    rigs = Microscope.from_scores(nudges, oxides[:, None, None], CAMERAS[:, :1], CAMERAS[:, 1:2])
    contrasts = rigs.contrast(material, thickness_nm).reshape(-1, len(nudges), len(thickness_nm), 3)
    return contrasts[:, 0], np.moveaxis(contrasts[:, 1:] - contrasts[:, :1], 1, -1)


def scatter(contrasts: np.ndarray) -> np.ndarray:
    """The standard deviation between terraces of one thickness on one chip."""
    return 0.003 + 0.015 * strength_of(contrasts)


def strength_of(contrasts: np.ndarray) -> np.ndarray:
    """The largest size among the channels that are known. numpy's own maximum is slow along so short an axis."""
    sizes = np.abs(contrasts)
    return np.fmax(np.fmax(sizes[..., 0], sizes[..., 1]), sizes[..., 2])


def log_stray(contrasts: np.ndarray, width: float = 1.5) -> np.ndarray:
    """The density of colours among things that are not flakes, times their share.

    `width` is how far they stray from a flake's hue, as a share of contrast.
    """
    spread = 0.03 + width * strength_of(contrasts)
    return np.log(STRAY_SHARE) - 3 * np.log(2.5 * spread)


@dataclass(frozen=True)
class Belief:
    anchors: Anchors
    ceiling: np.ndarray
    """The contrast at which each channel clips. Predictions and observations are both cut there."""
    anchor: np.ndarray
    log_weight: np.ndarray
    unevenness: np.ndarray
    mean: np.ndarray
    covariance: np.ndarray
    colours_seen: int = 0

    @classmethod
    def prior(
        cls, anchors: Anchors, ceiling: np.ndarray, unevenness: Mapping[float, float], widths: Sequence[float] = (1,)
    ) -> "Belief":
        """Each of `widths` multiplies the model's errors, for rigs that only measured thicknesses can pin down."""
        anchor, kind, width = (
            x.ravel() for x in np.meshgrid(range(len(anchors.gamma)), range(len(unevenness)), widths)
        )
        parameters = anchors.slopes.shape[-1]
        variances = np.where(np.arange(parameters) < SCORES, 1, width[:, None] ** 2).astype(np.float32)
        # A colour matrix mixes light, so a bright channel moves a dim one's contrast all the more.
        brighter = np.divide.outer(ceiling + 1, ceiling + 1)[OFF_DIAGONAL] ** anchors.gamma[anchor, None]
        variances[:, MIXING_SCORES] = brighter.clip(1, 6) ** 2
        return cls(
            anchors,
            ceiling.astype(np.float32),
            anchor,
            anchors.log_weight[anchor] + np.log(np.take(list(unevenness.values()), kind) / width),
            np.take(list(unevenness), kind),
            np.zeros_like(variances),
            variances[:, None] * np.eye(parameters, dtype=np.float32),
        )

    @property
    def weight(self) -> np.ndarray:
        weight = np.exp(self.log_weight - self.log_weight.max())
        return weight / weight.sum()

    @property
    def oxide_nm(self) -> float:
        return float(
            self.weight @ (self.anchors.oxide_nm[self.anchor] + self.mean[:, 0] * self.anchors.oxide_step_nm / 2)
        )

    def settled(self) -> "Belief":
        """For reading the terraces that it has seen, which would count their evidence twice: so it is halved.

        Hypotheses that could not change a reading are dropped.
        """
        halved = replace(self, log_weight=self.log_weight / 2)
        arrays = ("anchor", "log_weight", "unevenness", "mean", "covariance")
        return replace(self, **{name: getattr(halved, name)[halved.weight > 0.003] for name in arrays})

    def microscope(self) -> Microscope:
        """The likeliest rig."""
        best = int(np.argmax(self.log_weight))
        scores, anchor = self.mean[best, :SCORES].astype(float), self.anchor[best]
        scores[0] *= self.anchors.oxide_step_nm / 2 / OXIDE_SPREAD_NM
        camera = self.anchors.gamma[anchor], self.anchors.saturation[anchor]
        return Microscope.from_scores(scores, self.anchors.oxide_nm[anchor], *camera)

    def curves(self) -> np.ndarray:
        """The contrast of each thickness under each hypothesis, unclipped: (H, T, 3)."""
        curves = self.anchors.contrast[self.anchor]
        if self.colours_seen:
            slopes = self.anchors.slopes.reshape(len(self.anchors.gamma), -1, self.mean.shape[1])
            moves = [slopes[anchor].dot(mean) for anchor, mean in zip(self.anchor.tolist(), self.mean, strict=True)]
            curves += np.reshape(moves, curves.shape)
        return curves

    def predict(self) -> tuple[np.ndarray, np.ndarray]:
        """Means (H, T, 3) and covariances (H, T, 3, 3) of a terrace's contrast."""
        curves = self.curves()
        slopes = self.anchors.slopes[self.anchor] * (curves < self.ceiling)[..., None]
        means = np.minimum(curves, self.ceiling)
        steps = np.gradient(means, axis=1) * (np.arange(means.shape[1]) >= MOST_COUNTED_LAYERS)[:, None]
        return means, self._spread(slopes) @ slopes.swapaxes(-1, -2) + _noise(means, steps, self.unevenness[:, None])

    def _spread(self, slopes: np.ndarray) -> np.ndarray:
        """Slopes (H, …, P) times each hypothesis's covariance, in one product each."""
        return (slopes.reshape(len(slopes), -1, slopes.shape[-1]) @ self.covariance).reshape(slopes.shape)

    def seeing(
        self,
        contrast: np.ndarray,
        log_prior: np.ndarray,
        log_other: float,
        blur: float,
        most: int,
        mixable: bool = True,
    ) -> "Belief":
        """The `most` likeliest hypotheses after one more colour.

        `log_prior` is of each thickness, and `log_other` the density of the colour if it is no flake. `blur` is the
        share of its contrast that a small terrace may have lost to its surroundings. Only a colour of
        unknown thickness is `mixable`.
        """
        curves, rows = self.curves(), np.arange(len(self.anchor))[:, None]
        known = np.isfinite(contrast)
        colour = np.where(known, np.minimum(contrast, self.ceiling), 0)
        rough = sum((np.minimum(curves[..., c], self.ceiling[c]) - colour[c]) ** 2 for c in np.flatnonzero(known))
        tried = np.argsort(rough / (8 * scatter(colour)) ** 2 - log_prior, axis=1)[:, _RANKS]

        expected = curves[rows, tried]
        miss, seen = (colour - np.minimum(expected, self.ceiling)) * known, known & (expected < self.ceiling)
        slopes = self.anchors.slopes[self.anchor[:, None], tried] * seen[..., None]
        spread = self._spread(slopes)
        steps = (expected - curves[rows, tried - 1]) * seen * (tried >= MOST_COUNTED_LAYERS)[..., None]
        faded = colour * np.where(_IS_MIXED, MIXED_FADING, 0)[:, None]
        noise = _noise(colour, steps, np.hypot(self.unevenness, blur)[:, None]) + faded[..., None] * faded[:, None]
        precision, log_density = gaussian(spread @ slopes.swapaxes(-1, -2) + noise)
        pull = (precision @ miss[..., None])[..., 0]
        log_fit = log_prior[tried] + log_density - 0.5 * (pull * miss).sum(-1)
        log_fit[:, -1] += self.anchors.log_mixed_span[tried[:, -1]] if mixable else -np.inf

        log_weight = self.log_weight[:, None] + np.column_stack((log_fit, np.full(len(rows), log_other)))
        counts = np.column_stack((tried, np.full(len(rows), -1))) + 1
        readings = counts * len(CAMERAS) + self.anchor[:, None] % len(CAMERAS)
        kept, kept_log_weight = _thinned(log_weight.ravel(), readings.ravel(), most)
        parent, branch = np.divmod(kept, len(_RANKS) + 1)
        chosen = parent, branch % len(_RANKS)
        gain = spread[chosen].swapaxes(-1, -2) * (branch < len(_RANKS))[:, None, None]
        return replace(
            self,
            anchor=self.anchor[parent],
            log_weight=kept_log_weight,
            unevenness=self.unevenness[parent],
            colours_seen=self.colours_seen + 1,
            mean=self.mean[parent] + (gain @ pull[chosen][..., None])[..., 0].astype(np.float32),
            covariance=self.covariance[parent] - gain @ precision[chosen].astype(np.float32) @ spread[chosen],
        )


def _thinned(log_weight: np.ndarray, kinds: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """The indices and log weights of `most` hypotheses. Those that are kept carry the weight of their whole kind.

    The likeliest alone would be near copies of one reading, and would crowd out its rival.
    """
    likely = np.flatnonzero(log_weight > log_weight.max() - 12)
    likely = likely[np.lexsort((-log_weight[likely], kinds[likely]))]
    log_weight, kinds = log_weight[likely] - log_weight.max(), kinds[likely]
    ranks = np.arange(len(kinds)) - np.searchsorted(kinds, kinds)
    kept = np.argsort(CROWDING * np.log1p(ranks) - log_weight)[:most]
    weight, own = np.exp(log_weight), kinds[kept]
    return likely[kept], log_weight[kept] + np.log(
        np.bincount(kinds, weight)[own] / np.bincount(own, weight[kept])[own]
    )


def _noise(colours: np.ndarray, steps: np.ndarray, unevenness: np.ndarray) -> np.ndarray:
    """The covariance of a terrace around its thickness's colour. `steps` are the gaps in the thickness grid."""
    fading = colours * unevenness[..., None]
    variance = scatter(colours) ** 2 + (0.3 * strength_of(fading)) ** 2
    # Channels go first, since numpy is slow along a short last axis.
    fading, between = np.ascontiguousarray(fading.transpose(2, 0, 1)), np.ascontiguousarray(steps.transpose(2, 0, 1))
    covariance = fading * fading[:, None] + between / 4 * between[:, None]
    np.einsum("iiht->iht", covariance)[:] += variance
    return covariance.transpose(2, 3, 0, 1)


def gaussian(covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The inverse and the log peak density of many 3×3 covariances, written out because LAPACK is slow at this."""
    (a, b, c), (_, d, e), (_, _, f) = np.ascontiguousarray(covariance.T)
    ad, bd, cd, dd, ed, fd = d * f - e * e, c * e - b * f, b * e - c * d, a * f - c * c, b * c - a * e, a * d - b * b
    determinant = a * ad + b * bd + c * cd
    inverse = np.array(((ad, bd, cd), (bd, dd, ed), (cd, ed, fd))) / determinant
    return inverse.T, -0.5 * np.log((2 * np.pi) ** 3 * determinant.T)
