"""Thickness from contrast, with no labels: the terraces of one chip form a ladder that only some rigs could make."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial

import numpy as np
from numpy.typing import ArrayLike

from flakescope.core.model import Model
from flakescope.core.terrace import Rgb, Search, Thickness
from flakescope.optics.materials import load_material
from flakescope.vision.classifiers import load_classifier
from flakescope.vision.rig_belief import UNEVENNESS, Belief, anchors_for, gaussian, log_stray, scatter, strength_of

WHITE = 0.92
"""Of full scale. Cameras flatten out or clip above it."""
MOST_RUNGS = 7
"""The fullest. The long tail is mostly junk, which a ladder of close rungs would explain best."""
MOST_HYPOTHESES = 160
MOST_MEASURED = 40
SAME_LIGHTING = 0.04
"""Substrates whose colours differ by more than this were not imaged alike."""
FARTHEST_UNKNOWN = 12.0
"""In standard deviations from the nearest flake colour. Past it a region is not even "unknown": it is dirt or bulk."""
BLURRED_PX = 25
TINT = 0.25
"""The fit expects films of nearly a flake's hue, so that they do not bend it."""
VAGUE_RUNGS = 4
"""A reading whose interval spans more than this is wanted if any of it is: a look costs a minute, a lost flake days."""
ROWS_AT_ONCE = 512

Measured = tuple[Sequence[float], float]
"""A terrace's contrast, and its thickness in nm by AFM. A channel that is not known is NaN."""


@dataclass(frozen=True)
class Reading:
    thickness: Thickness | None
    wanted: bool
    flake_chance: float
    """That the colour is one of this material's."""
    wanted_chance: float
    """That the thickness is in the wanted range, if it is."""


@dataclass(frozen=True)
class ChipReading:
    thicknesses: list[Thickness | None]
    wanted: list[bool]
    belief: Belief | None
    """The fit to the largest group of pictures that were lit alike."""

    @property
    def oxide_nm(self) -> float | None:
        return self.belief.oxide_nm if self.belief else None


class Ladder:
    def __init__(self, search: Search, model: Model | None = None) -> None:
        self.material = load_material(search.material)
        self.wanted_nm = self.material.wanted_nm(search)
        self.anchors = anchors_for(self.material, search.oxide_nm)
        # Lists, since numpy's numbers are slow to round.
        self._grid_nm = self.anchors.thickness_nm.tolist()
        self._half_steps_nm = (np.gradient(self.anchors.thickness_nm) / 2).tolist()
        self._classifier = load_classifier(model, self.material.name) if model else None
        part = f"ladder-{self.material.name}"
        self._lab_rungs = model.tensors(part) if model and part in model.parts else None
        self._unfitted = lru_cache(32)(
            lambda *ceiling: _Reader(Belief.prior(self.anchors, np.array(ceiling), {0.03: 1}))
        )

    @cached_property
    def in_range(self) -> np.ndarray:
        """Which of the anchors' thicknesses are wanted; the nearest, if the range falls between two."""
        (low, high), grid = self.wanted_nm, self.anchors.thickness_nm
        outside = np.maximum(np.maximum(low - grid, grid - high), 0)
        return outside == outside.min()

    @cached_property
    def least_step(self) -> float:
        """A third of the contrast that one layer adds, at the wanted thickness and on a rig where that is small."""
        layers = np.diff(self.anchors.thickness_nm) / self.material.layer_nm
        steps = strength_of(np.diff(self.anchors.contrast, axis=1)) / layers
        return float(np.quantile(steps[:, self.in_range[:-1] | self.in_range[1:]].min(axis=1), 0.25)) / 3

    def first_reading(self, contrasts: ArrayLike, substrate_rgb: Rgb) -> list[Reading]:
        """Each terrace alone, against every rig that the search allows."""
        return self._read(self._unfitted(*ceiling_of(substrate_rgb)), np.reshape(contrasts, (-1, 3)))

    def read_chip(
        self,
        contrasts: ArrayLike,
        areas_px: ArrayLike,
        substrates: ArrayLike,
        measured: Sequence[Measured] = (),
        scores: ArrayLike = 1,
    ) -> ChipReading:
        """Fit oxide and camera to all terraces of a chip, then read each. `substrates` are their pictures' colours."""
        contrasts, areas_px = np.reshape(contrasts, (-1, 3)), np.asarray(areas_px, float)
        substrates = np.reshape(substrates, (-1, 3))
        # A doubtful region counts as a small one: the glow beside a flake would pass for a rung below the first.
        areas_px = areas_px * np.clip(scores, 0.01, 1) ** 4
        readings: dict[int, Reading] = {}
        beliefs = []
        for group in _groups(_lighting(substrates), np.full(len(substrates), SAME_LIGHTING), areas_px):
            ceiling = ceiling_of(substrates[group].max(0))
            known = [*self._measured_in_lab(substrates[group[0]]), *measured]
            reader = self._fit(contrasts[group], areas_px[group], ceiling, known)
            beliefs.append((len(group), reader.belief))
            readings.update(zip(group.tolist(), self._read(reader, contrasts[group]), strict=True))
            # The fit may be wrong about a colour that it cannot place. That is kept if any rig could have made it.
            odd = [n for n in group.tolist() if not (readings[n].thickness or readings[n].wanted)]
            for n, alone in zip(odd, self._read(self._unfitted(*ceiling), contrasts[odd]), strict=True):
                readings[n] = replace(readings[n], wanted=alone.wanted and alone.thickness is not None)
        ordered = [readings[n] for n in range(len(contrasts))]
        belief = max(beliefs, key=lambda entry: entry[0])[1] if beliefs else None
        return ChipReading([r.thickness for r in ordered], [r.wanted for r in ordered], belief)

    def _measured_in_lab(self, substrate_rgb: np.ndarray) -> list[Measured]:
        """What people measured on other chips holds where the substrate, and so wafer and camera, looks the same."""
        if not (rungs := self._lab_rungs):
            return []
        alike = np.abs(_lighting(rungs["substrates"]) - _lighting(substrate_rgb)).max(axis=1) <= SAME_LIGHTING
        return list(zip(rungs["contrasts"][alike].tolist(), rungs["thickness_nm"][alike].tolist(), strict=True))

    def _fit(
        self, contrasts: np.ndarray, areas: np.ndarray, ceiling: np.ndarray, measured: Sequence[Measured]
    ) -> "_Reader":
        rungs = _rungs(_telling(contrasts, ceiling), areas, ceiling)
        if len(rungs) < 2 and not measured:  # One rung says nothing of the rig.
            return self._unfitted(*ceiling)
        belief = Belief.prior(self.anchors, ceiling, UNEVENNESS, (1, 4, 12) if measured else (1,))
        for contrast, nm in sorted(measured[-MOST_MEASURED:], key=lambda point: -point[1]):
            # AFM is good to a few percent, and to about a layer.
            error = (self.anchors.thickness_nm - nm) / (0.03 * nm + 0.3 * self.material.layer_nm)
            colour = _telling(np.array(contrast, float), ceiling)
            belief = belief.seeing(
                colour, -0.5 * error**2, float(log_stray(colour)) - 3, 0, MOST_HYPOTHESES, mixable=False
            )
        most = min(MOST_HYPOTHESES, 16 + sum(len(members) for _, members in rungs))
        # Thin rungs first: they have the fewest readings, and they narrow down those of the rest.
        for colour, members in sorted(rungs, key=lambda rung: float(strength_of(rung[0]))):
            log_other = float(log_stray(colour, TINT)) - np.log(np.minimum(members / 600, 3).sum())
            blur = min(0.15, BLURRED_PX / members.max())
            belief = belief.seeing(colour, self.anchors.log_prior, log_other, blur, most)
        return _Reader(belief.settled())

    def _read(self, reader: "_Reader", contrasts: np.ndarray) -> list[Reading]:
        taught = self._classifier.read(contrasts) if self._classifier and len(contrasts) else [None] * len(contrasts)
        # With few rungs a reading rests on the prior, which may not know this camera: so the interval is widened.
        reading = partial(self._reading, 0.05 * (min(max(reader.belief.colours_seen, 1), 3) / 3) ** 3)
        readings = []
        for start in range(0, len(contrasts), ROWS_AT_ONCE):
            rows = slice(start, start + ROWS_AT_ONCE)
            readings += list(map(reading, *reader.posteriors(contrasts[rows]), taught[rows]))
        return readings

    def _reading(
        self, tail: float, chances: np.ndarray, flake_chance: float, misfit: float, taught: Thickness | None
    ) -> Reading:
        grid = self._grid_nm
        main, rival = _modes(chances)
        below = chances[main].cumsum()
        low, middle, high = (main.start + below.searchsorted(below[-1] * np.array([tail, 0.5, 1 - tail]))).tolist()
        thickness = None
        if flake_chance >= 0.5:
            thickness = Thickness(
                nm=round(grid[middle], 3),
                low_nm=round(grid[low] - self._half_steps_nm[low], 3),
                high_nm=round(grid[high] + self._half_steps_nm[high], 3),
                layers=self.material.layers_in(grid[middle]),
                rival_nm=None if rival is None else round(grid[rival], 1),
            )
        wanted_chance = float(chances[self.in_range].sum())
        readings = self.in_range[low : high + 1] if high - low >= VAGUE_RUNGS else self.in_range[middle]
        wanted = bool((readings.any() or wanted_chance >= 1 / 3) and misfit < FARTHEST_UNKNOWN)
        # A classifier knows only the counts that it was taught, and calls all else the nearest of them.
        if taught and self._classifier and not (thickness and self._beyond_taught(thickness)):
            thickness, wanted, flake_chance = taught, self.wanted_nm[0] <= taught.nm <= self.wanted_nm[1], 1.0
        return Reading(thickness, wanted, float(flake_chance), wanted_chance)

    def _beyond_taught(self, thickness: Thickness) -> bool:
        assert self._classifier
        return thickness.low_nm > 1.5 * self._classifier.layers.max() * self.material.layer_nm


class _Reader:
    """A belief's Gaussians as one matrix, so that reading many terraces is one product."""

    def __init__(self, belief: Belief) -> None:
        self.belief = belief
        self.means, self.covariances = belief.predict()
        self._forms: dict[bytes, tuple[np.ndarray, np.ndarray]] = {}

    def posteriors(self, contrasts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each contrast: the chance of each thickness, the chance that it is a flake, and its misfit."""
        belief = self.belief
        known = np.isfinite(_telling(contrasts, belief.ceiling)).all(axis=0)
        colours = np.where(known, np.minimum(contrasts, belief.ceiling), 0)
        form, log_peak = self._form(known)
        extended = np.column_stack((colours, np.ones(len(colours))))
        squared = ((extended[:, :, None] * extended[:, None]).reshape(-1, 16) @ form).astype(np.float32).clip(0)
        # Student's t, since real scatter has heavier tails than a Gaussian.
        density = (log_peak - 7.5 * np.log1p(squared / 12)).reshape(len(colours), *self.means.shape[:2])
        chances = belief.weight.astype(np.float32) @ np.exp(density) + 1e-35
        total, bulk = chances.sum(axis=1), (colours >= belief.ceiling).all(axis=1)
        flake_chance = np.where(bulk, 0, total / (total + np.exp(log_stray(colours))))
        return chances / total[:, None], flake_chance, np.where(bulk, np.inf, np.sqrt(squared.min(axis=1)))

    def _form(self, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if (key := known.tobytes()) not in self._forms:
            means = (self.means * known).reshape(-1, 3).astype(float)
            precision, log_peak = gaussian(self.covariances * np.outer(known, known) + np.diag(~known) * 0.01)
            precision = precision.reshape(-1, 3, 3)
            form = np.empty((len(means), 4, 4))
            form[:, :3, :3] = precision
            form[:, 3, :3] = form[:, :3, 3] = -np.einsum("nij,nj->ni", precision, means)
            form[:, 3, 3] = -np.einsum("ni,ni->n", form[:, 3, :3], means)
            self._forms[key] = form.reshape(-1, 16).T, (log_peak + self.belief.anchors.log_prior).astype("f4").ravel()
        return self._forms[key]


def _telling(contrasts: np.ndarray, ceiling: np.ndarray) -> np.ndarray:
    """NaN in a channel where the substrate itself clips: nobody knows what it is a contrast against."""
    return np.where(ceiling < 0, np.nan, contrasts) if (ceiling >= 0).any() else contrasts


def _rungs(contrasts: np.ndarray, areas: np.ndarray, ceiling: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """The fullest clusters of colour, each as its mean and its members' areas."""
    # Beside large terraces, small ones add only their blur.
    usable = (contrasts < ceiling).any(axis=1) & (areas >= 0.15 * np.sort(areas)[-8:].min())
    contrasts, areas = contrasts[usable], areas[usable]
    groups = _groups(contrasts, 2.5 * scatter(contrasts), areas, 100)
    groups = sorted(groups, key=lambda group: -np.sqrt(areas[group]).sum())[:MOST_RUNGS]
    return [(areas[group] @ contrasts[group] / areas[group].sum(), areas[group]) for group in groups]


def _lighting(substrates: np.ndarray) -> np.ndarray:
    hues = np.log(np.maximum(substrates, 0.002))
    return hues - 0.8 * hues.mean(-1, keepdims=True)


def ceiling_of(substrate_rgb: ArrayLike) -> np.ndarray:
    """The contrast at which each channel clips. It is rounded, so that the tiles of a scan share their tables."""
    return WHITE / np.maximum(np.ceil(np.asarray(substrate_rgb) * 50) / 50, 0.02) - 1


def _groups(points: np.ndarray, radii: np.ndarray, sizes: np.ndarray, most: int | None = None) -> list[np.ndarray]:
    """Indices of the points near the largest one, then of those near the largest that is left, and so on."""
    left = np.argsort(-sizes, kind="stable")
    groups: list[np.ndarray] = []
    while len(left) and len(groups) != most:
        near = strength_of(points[left] - points[left[0]]) <= radii[left[0]]
        groups.append(left[near])
        left = left[~near]
    return groups


def _modes(chances: np.ndarray) -> tuple[slice, int | None]:
    """The likeliest run of thicknesses, and the peak of a rival run if there is one."""
    likely = np.concatenate(([False], chances > 0.003 * chances.max(), [False]))
    ends = np.flatnonzero(likely[1:] != likely[:-1]).reshape(-1, 2).tolist()
    main, *others = sorted((slice(*pair) for pair in ends), key=lambda run: -chances[run].sum())
    if others and chances[others[0]].sum() >= 0.02:
        return main, others[0].start + int(np.argmax(chances[others[0]]))
    return main, None
