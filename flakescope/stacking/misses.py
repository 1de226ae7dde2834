"""When no stack can be built: the constraint that failed, and the flakes that came nearest to meeting it."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import numpy as np
from pydantic import Field

from flakescope.core.terrace import Value
from flakescope.stacking.arrange import Arranger
from flakescope.stacking.pieces import Piece, Stack
from flakescope.stacking.recipe import Layer
from flakescope.stacking.rules import Rule, check
from flakescope.stacking.shelf import Shelf, Stock, large_enough, pieces_on

LARGEST = 6
"""A near miss is looked for among this many terraces by area, by inscribed circle, and by rank."""
LOOKED_AT = 200


class Miss(Value):
    layer: str
    rule: Rule
    message: str
    flakes: dict[str, int] = Field(default_factory=dict)
    """The nearest miss, by layer."""
    short_um: float | None = None


def layer_misses(arranger: Arranger, layer: Layer, stock: Stock) -> list[Miss]:
    """For a layer that no terrace can serve, even alone."""
    if len(shelf := stock.shelf(layer)):
        first = _nearest(arranger, layer, (({}, piece) for piece in _largest(shelf, stock)))
    else:
        message = f"{layer.name} needs {layer.wanted}, and none is available"
        first = [Miss(layer=layer.name, rule="thickness", message=message)]
    return [*first, *_ways_out(arranger, layer, stock, set())]


def stack_miss(arranger: Arranger, layer: Layer, stacks: Sequence[Stack], shelf: Shelf, stock: Stock) -> list[Miss]:
    """For a layer that could be added to none of `stacks`."""
    tries = [
        (stack, piece)
        for stack in stacks
        for piece in _largest(shelf[~np.isin(shelf["flake"], list(_flakes(stack).values()))], stock)
        if arranger.alone(layer, piece)
    ]
    if tries:
        return _nearest(arranger, layer, tries)
    used = _flakes(stacks[0])
    message = f"{layer.name} needs one more flake of {layer.wanted}: those large enough are taken by other layers"
    lacking = Miss(layer=layer.name, rule="distinct", message=message, flakes=used)
    spare = stock.shelf(layer)
    spare = spare[~np.isin(spare["flake"], list(used.values()))]
    too_small = _nearest(arranger, layer, (({}, piece) for piece in _largest(spare, stock)))
    return [lacking, *too_small, *_ways_out(arranger, layer, stock, set(used.values()))]


def _nearest(arranger: Arranger, layer: Layer, tries: Iterable[tuple[Stack, Piece]]) -> list[Miss]:
    misses: list[Miss] = []
    for stack, piece in sorted(tries, key=lambda pair: -pair[1].outline.area):  # A near one early rules out the rest.
        posed = arranger.nearest(stack, layer, piece, min(map(_short_um, misses), default=math.inf))
        if broken := [finding for finding in check(arranger.recipe, posed) if not finding.holds]:
            worst = min(broken, key=lambda finding: finding.spare_um or -math.inf)
            flakes = _flakes(posed)
            which = ", ".join(f"flake {flake} as {name}" for name, flake in flakes.items())
            rule = "tear" if arranger.recipe.other_half(layer) else worst.rule
            message = f"{worst.message}{' after the tear' if rule == 'tear' else ''}; the nearest miss is {which}"
            short_um = worst.spare_um and -worst.spare_um
            misses.append(Miss(layer=layer.name, rule=rule, message=message, flakes=flakes, short_um=short_um))
    return sorted(misses, key=_short_um)[:1]


def _short_um(miss: Miss) -> float:
    return miss.short_um or math.inf


def _ways_out(arranger: Arranger, layer: Layer, stock: Stock, used: set[int]) -> Iterator[Miss]:
    """Flakes that hold the device, and fail only by being reserved or by their thickness."""

    def first_fit(shelf: Shelf) -> Iterator[np.void]:
        shelf = shelf[~np.isin(shelf["flake"], list(used))][:LOOKED_AT]
        pairs = zip(shelf, pieces_on(shelf, stock.piece), strict=True)
        return islice((row for row, piece in pairs if arranger.alone(layer, piece)), 1)

    for row in first_fit(large_enough(arranger.recipe, layer, stock, reserved=True)):
        flake = int(row["flake"])
        message = f"flake {flake} is large enough for {layer.name}, but is reserved by {stock.holder(flake)}"
        yield Miss(layer=layer.name, rule="available", message=message, flakes={layer.name: flake})
    others = large_enough(arranger.recipe, layer, stock, any_thickness=True)
    values = others["layers" if layer.layers else "thickness_nm"]
    outside = np.maximum(layer.window[0] - values, values - layer.window[1])
    for row in first_fit(others[outside > 0][np.argsort(outside[outside > 0])]):
        flake, has = int(row["flake"]), f"{row['layers']:g} layers" if layer.layers else f"{row['thickness_nm']:.3g} nm"
        message = f"flake {flake} is large enough for {layer.name}, but has {has} where {layer.wanted} is needed"
        yield Miss(layer=layer.name, rule="thickness", message=message, flakes={layer.name: flake})


def _largest(shelf: Shelf, stock: Stock) -> Iterable[Piece]:
    orders = np.argsort(-shelf["area_um2"]), np.argsort(-shelf["inscribed_um"]), np.arange(len(shelf))
    chosen = np.unique([order[:LARGEST] for order in orders])
    return pieces_on(shelf[chosen], stock.piece)


def _flakes(stack: Stack) -> dict[str, int]:
    return {name: posed.piece.flake for name, posed in stack.items()}
