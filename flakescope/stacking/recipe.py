"""What a device needs: a footprint, layers from top to bottom, and rules between them."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints, field_validator, model_validator
from shapely import Polygon

from flakescope.core.errors import FlakescopeError, nearest
from flakescope.core.fitting import rectangle
from flakescope.core.geometry import Affine, Size
from flakescope.core.ranges import LayerRange, Range
from flakescope.core.settings import Settings
from flakescope.optics.materials import material_name

MAX_LAYERS = 12
MAX_NAME = 80
MAX_LENGTH_UM = 10_000
INSULATORS = {"hbn"}

Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_NAME)]
Names = Annotated[
    tuple[Name, ...],
    BeforeValidator(lambda given: [given] if isinstance(given, str | int) else given),
    Field(max_length=MAX_LAYERS),
]
Length = Annotated[float, Field(ge=0, le=MAX_LENGTH_UM)]
Coordinate = Annotated[float, Field(ge=-MAX_LENGTH_UM, le=MAX_LENGTH_UM)]


class Twist(Settings):
    to: Name
    angle_deg: Annotated[float, Field(ge=-180, le=180)]
    tear: bool = False
    """Both layers are halves of one flake, which makes the angle exact. Otherwise it is an angle between edges."""


class Layer(Settings):
    name: Name
    material: Annotated[Name, AfterValidator(material_name)]
    layers: LayerRange | None = None
    thickness_nm: Range | None = None
    margin_um: Length = 1.0
    """How far the terrace must reach past the device on every side."""
    covers: Names = ()
    must_not_touch: Names = ()
    twist: Twist | None = None
    insulator: bool | None = None
    """By default only hBN is one."""

    @model_validator(mode="after")
    def _one_window(self) -> Self:
        if bool(self.layers) == bool(self.thickness_nm):
            raise ValueError(f"give {self.name!r} either layers or thickness_nm")
        return self

    @property
    def insulates(self) -> bool:
        return self.material in INSULATORS if self.insulator is None else self.insulator

    @property
    def torn_from(self) -> str | None:
        return self.twist.to if self.twist and self.twist.tear else None

    @property
    def window(self) -> tuple[float, float]:
        return self.layers or self.thickness_nm or (0, 0)

    @property
    def wanted(self) -> str:
        """As in '1-layer graphene' or '10-40 nm hbn'."""
        low, high = self.window
        span = f"{low:g}" if low == high else f"{low:g}-{high:g}"
        return f"{span}{'-layer' if self.layers else ' nm'} {self.material}"


@dataclass(frozen=True)
class Short:
    """Two layers that must not touch, and the insulators between them."""

    layer: str
    other: str
    insulators: tuple[str, ...]


class Recipe(Settings):
    name: Name = "stack"
    device_um: (
        tuple[Length, Length]
        | Annotated[tuple[tuple[Coordinate, Coordinate], ...], Field(min_length=3, max_length=200)]
    )
    """Width and height, or the corners of a polygon."""
    layers: Annotated[tuple[Layer, ...], Field(max_length=MAX_LAYERS)]
    alignment_um: Length = 1.0
    """How well layers can be lined up: every rule between layers keeps this much in hand."""
    stamp_reach_um: Length = 50.0
    """How far beyond a flake the stamp touches the chip."""

    @field_validator("device_um", mode="wrap")
    @classmethod
    def _one_complaint(cls, given: Any, check: Any) -> Any:
        try:
            return check(given)
        except ValueError:
            raise ValueError(f"give [width, height] or 3 to 200 [x, y] corners, within {MAX_LENGTH_UM} µm") from None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not self.device.is_valid or self.device.area < 0.01:
            raise ValueError("device_um must enclose an area, and its sides must not cross")
        if not self.layers:
            raise ValueError("give at least one layer")
        self._check_names()
        self._check_tears()
        for short in self.shorts:
            if not short.insulators:
                raise ValueError(f"{short.layer!r} must not touch {short.other!r}, but no insulator lies between them")
        try:
            TopologicalSorter(self.depends_on).prepare()
        except CycleError as error:
            circle = " → ".join(error.args[1])
            raise ValueError(f"the rules run in a circle, each layer being fitted to the last: {circle}") from None
        return self

    def _check_names(self) -> None:
        names = [layer.name for layer in self.layers]
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise ValueError(f"two layers are named {repeated[0]!r}")
        for layer in self.layers:
            for other in (*layer.covers, *layer.must_not_touch, *([layer.twist.to] if layer.twist else [])):
                if other == layer.name:
                    raise ValueError(f"{other!r} has a rule about itself")
                if other not in names:
                    raise ValueError(
                        f"{layer.name!r} names no layer in {other!r}, did you mean {nearest(other, names)!r}?"
                    )

    def _check_tears(self) -> None:
        halves = [name for layer in self.layers if layer.torn_from for name in (layer.name, layer.torn_from)]
        if len(set(halves)) < len(halves):
            raise ValueError("a flake can be torn into two halves, not more")
        for layer in self.layers:
            if source := layer.torn_from:
                if layer.wanted != self[source].wanted:
                    raise ValueError(f"{layer.name!r} is torn from {source!r}, so needs its material and thickness")
                if self.depends_on[source] or self.depends_on[layer.name] != {source} or layer.covers:
                    raise ValueError(f"the halves {layer.name!r} and {source!r} cannot be fitted to other layers")

    def __getitem__(self, name: str) -> Layer:
        by_name = {layer.name: layer for layer in self.layers}
        if name not in by_name:
            raise FlakescopeError(f"the recipe has no layer {name!r}, did you mean {nearest(name, by_name)!r}?")
        return by_name[name]

    @cached_property
    def device(self) -> Polygon:
        """The footprint, with its centre at the origin of the device frame."""
        width, height = self.device_um[:2]
        if not isinstance(width, tuple) and not isinstance(height, tuple):
            return rectangle(width, height)
        drawn = Polygon(self.device_um)
        return Affine(x0=-drawn.centroid.x, y0=-drawn.centroid.y).apply(drawn)

    @cached_property
    def device_size(self) -> Size:
        return Size.of(self.device)

    @cached_property
    def shorts(self) -> list[Short]:
        level = {layer.name: index for index, layer in enumerate(self.layers)}
        found = []
        for layer in self.layers:
            for other in layer.must_not_touch:
                upper, lower = sorted((level[layer.name], level[other]))
                between = tuple(inner.name for inner in self.layers[upper + 1 : lower] if inner.insulates)
                found.append(Short(layer.name, other, between))
        return found

    @cached_property
    def depends_on(self) -> dict[str, set[str]]:
        """For each layer, those that must be posed before it can be."""
        before = {layer.name: {*layer.covers, *([layer.twist.to] if layer.twist else [])} for layer in self.layers}
        for short in self.shorts:
            for insulator in short.insulators:
                before[insulator] |= {short.layer, short.other}
        return before

    @cached_property
    def order(self) -> list[Layer]:
        """The layers that each take a flake, in the order that they are posed. A torn half goes with its source."""
        ordered = TopologicalSorter({name: sorted(before) for name, before in self.depends_on.items()}).static_order()
        return [self[name] for name in ordered if not self[name].torn_from]

    def other_half(self, source: Layer) -> Layer | None:
        return next((layer for layer in self.layers if layer.torn_from == source.name), None)
