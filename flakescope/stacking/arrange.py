"""Poses chosen pieces so that a recipe's rules hold.

A free layer only has to hold the device. A fitted layer also has to hold what it covers or insulates, and gets the
best pose that there is for that. When this is not enough, the free layers are shifted and turned until it is.
"""

import math
from collections.abc import Iterable
from functools import cache

import numpy as np
import shapely

from flakescope.core.edges import PERIOD_DEG
from flakescope.core.fitting import best_fit
from flakescope.core.geometry import polygons_in
from flakescope.stacking.pieces import Piece, Posed, Stack
from flakescope.stacking.recipe import Layer, Recipe
from flakescope.stacking.rules import check, contact_area
from flakescope.stacking.tear import tear

ROUNDS = 60
PATIENCE = 12
"""Rounds without gain after which a layer that is still far from fitting is given up."""
FAR_UM = 3.0
DRAWN_MOVES = 100
COMPARED_MOVES = 8
CHORDS = 1.01
"""A buffer's arcs are chords, which fall this much short of the true distance."""


class Arranger:
    """Remembers what it has learnt about single pieces and pairs, which a search asks about many times."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self.alone = cache(self._alone)
        self.can_cover = cache(self._can_cover)
        self.halves = cache(self._halves)

    def add(self, stack: Stack, layer: Layer, piece: Piece) -> Stack | None:
        """The stack with one more layer and all its rules holding, or None. Earlier layers may have moved."""
        if not self.alone(layer, piece):
            return None
        if self.recipe.other_half(layer) or not self.recipe.depends_on[layer.name]:
            return self._verified(self.nearest(stack, layer, piece))
        if layer.twist and not (piece.direction and stack[layer.twist.to].piece.direction):
            return None
        if not all(self.can_cover(piece, stack[name].piece) for name in layer.covers):
            return None
        fitted = self._fit(stack, layer, piece, at_least_um=0, enough_um=0)
        return self._verified({**stack, layer.name: fitted[0]} if fitted else self._jostled(stack, layer, piece))

    def nearest(self, stack: Stack, layer: Layer, piece: Piece, short_um: float = math.inf) -> Stack:
        """The stack with one more layer, posed as well as the others allow, whether or not that is well enough.

        No effort goes into a layer that would fall short by more than `short_um`.
        """
        if other := self.recipe.other_half(layer):
            return {**stack, **dict(zip((layer.name, other.name), self.halves(layer, other, piece), strict=True))}
        posed = None if self.recipe.depends_on[layer.name] else self.alone(layer, piece)
        if posed is None:
            fitted = self._fit(stack, layer, piece, at_least_um=-short_um)
            posed = fitted[0] if fitted else Posed(piece, 0, (-piece.outline.centroid.x, -piece.outline.centroid.y))
        return {**stack, layer.name: posed}

    def centred(self, stack: Stack) -> Stack:
        """A search takes the first pose that will do; this gives the fitted layers their best."""
        fitted = self._refitted(stack, at_least_um=0, enough_um=math.inf)
        return (fitted and self._verified(fitted[0])) or stack

    def _alone(self, layer: Layer, piece: Piece) -> Posed | None:
        enough_um = layer.margin_um if self.recipe.depends_on[layer.name] else math.inf
        fit = best_fit(piece.outline, self.recipe.device, layer.margin_um, enough_um)
        return Posed.around(piece, fit) if fit else None

    def _can_cover(self, piece: Piece, other: Piece) -> bool:
        margin_um = self.recipe.alignment_um
        return best_fit(piece.outline, other.outline, margin_um, margin_um) is not None

    def _halves(self, layer: Layer, other: Layer, piece: Piece) -> tuple[Posed, Posed]:
        twist_deg = other.twist.angle_deg if other.twist else 0
        return tear(piece, twist_deg, self.recipe.device, max(layer.margin_um, other.margin_um))

    def _verified(self, stack: Stack | None) -> Stack | None:
        return stack if stack and all(finding.holds for finding in check(self.recipe, stack)) else None

    def _fit(
        self, stack: Stack, layer: Layer, piece: Piece, at_least_um: float = -math.inf, enough_um: float = math.inf
    ) -> tuple[Posed, float] | None:
        """A pose and what it has to spare."""
        held = self._held(stack, layer)
        margin_um = min(layer.margin_um, self.recipe.alignment_um) if held else layer.margin_um
        grown = [_grown(shape, self.recipe.alignment_um - margin_um) for shape in held]
        load = shapely.union_all([_grown(self.recipe.device, layer.margin_um - margin_um), *grown])
        angles = _twisted_angles(stack, layer, piece)
        limits = margin_um + at_least_um, margin_um + enough_um
        fit = best_fit(piece.outline, load, *limits, angles or [180], 0 if angles else 180)
        return (Posed.around(piece, fit), fit.margin_um - margin_um) if fit else None

    def _held(self, stack: Stack, layer: Layer) -> list[shapely.Geometry]:
        """What a layer must lie over, besides the device. Of several insulators, the last takes what others leave."""
        held = [stack[name].outline for name in layer.covers if name in stack]
        for short in self.recipe.shorts:
            others = [name for name in short.insulators if name != layer.name]
            if layer.name in short.insulators and {short.layer, short.other, *others} <= stack.keys():
                safe = shapely.union_all([_grown(stack[name].outline, -self.recipe.alignment_um) for name in others])
                held += polygons_in(contact_area(self.recipe, short, stack) - safe)
        return held

    def _refitted(self, stack: Stack, at_least_um: float, enough_um: float) -> tuple[Stack, float] | None:
        """Every fitted layer posed anew on the free ones, and the least that any has to spare."""
        fitted = self._fitted_layers(stack)
        done = {name: posed for name, posed in stack.items() if self.recipe[name] not in fitted}
        least_um = math.inf
        for layer in fitted:
            if not (found := self._fit(done, layer, stack[layer.name].piece, at_least_um, enough_um)):
                return None
            done[layer.name], least_um = found[0], min(least_um, found[1])
        return done, least_um

    def _fitted_layers(self, stack: Stack) -> list[Layer]:
        return [layer for layer in self.recipe.order if layer.name in stack and self.recipe.depends_on[layer.name]]

    def _jostled(self, stack: Stack, layer: Layer, piece: Piece) -> Stack | None:
        """Hill climbing on the poses of the free layers that `layer` rests on."""
        movable = sorted(self._free_under(layer.name))
        climbed = movable and self._refitted({**stack, layer.name: Posed(piece, 0, (0, 0))}, -math.inf, 0)
        if not climbed:
            return None
        (best, spare_um), idle = climbed, 0
        random = np.random.default_rng(0)
        for turn in range(ROUNDS * len(movable)):
            if spare_um >= 0 or (idle > PATIENCE * len(movable) and spare_um < -FAR_UM):
                break
            name = movable[turn % len(movable)]
            trials = [{**best, name: posed} for posed in self._moves(best[name], self.recipe[name], random)]
            # Every other move is the one that leaves least to hold; the rest keep the search from getting stuck.
            greedy = turn // len(movable) % 2 == 0
            trial = min(trials, key=lambda trial: _extent(self._held(trial, layer))) if greedy else trials[0]
            idle += 1
            if better := self._refitted(trial, spare_um + 0.01, 0):
                (best, spare_um), idle = better, 0
        return best if spare_um >= 0 else None

    def _free_under(self, name: str) -> set[str]:
        if below := self.recipe.depends_on[name]:
            return set().union(*map(self._free_under, below))
        return set() if self.recipe.other_half(self.recipe[name]) else {name}

    def _moves(self, posed: Posed, layer: Layer, random: np.random.Generator) -> list[Posed]:
        """Other poses, near and far, in which a free layer still holds the device."""
        reach = 10 ** random.uniform(-1.5, 0, DRAWN_MOVES)
        turns = np.radians(90 * random.integers(4, size=DRAWN_MOVES) * (random.random(DRAWN_MOVES) < 0.5))
        turns += reach * random.normal(size=DRAWN_MOVES)
        shifts = reach * posed.outline.length / 8 * (random.normal(size=(DRAWN_MOVES, 2)) @ [1, 1j])
        shifts *= random.random(DRAWN_MOVES) < 0.8
        corners = shapely.get_coordinates(self.recipe.device) @ [1, 1j]
        seen = (corners - shifts[:, None]) * np.exp(-1j * turns[:, None])
        devices = shapely.polygons(np.stack([seen.real, seen.imag], axis=-1))
        held = np.flatnonzero(shapely.contains(_grown(posed.outline, -layer.margin_um), devices))[:COMPARED_MOVES]
        return [posed.moved(math.degrees(turns[i]), (shifts[i].real, shifts[i].imag)) for i in held] or [posed]


def _twisted_angles(stack: Stack, layer: Layer, piece: Piece) -> list[float]:
    """The angles of the stack on the piece that put the layer's edges at its twist. Empty if any angle will do."""
    if not layer.twist or layer.twist.to not in stack or not piece.direction:
        return []
    other = stack[layer.twist.to]
    if not other.piece.direction:
        return []
    turn = other.angle_deg + other.piece.direction.angle_deg + layer.twist.angle_deg - piece.direction.angle_deg
    return (np.arange(0, 360, PERIOD_DEG) - turn).tolist()


def _grown(shape: shapely.Geometry, by_um: float) -> shapely.Geometry:
    return shape.buffer(CHORDS * by_um, quad_segs=8) if by_um else shape


def _extent(shapes: Iterable[shapely.Geometry]) -> float:
    return shapely.GeometryCollection(list(shapes)).convex_hull.length
