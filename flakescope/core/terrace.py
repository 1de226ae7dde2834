"""What vision is asked to find, and what it reports."""

from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, FailFast, Field, PositiveFloat, model_validator

from flakescope.core.geometry import Outline, Size
from flakescope.core.ranges import LayerRange, Range
from flakescope.core.settings import Settings

EngineName = Literal["auto", "scout", "maskterial", "tacos"]
Fraction = Annotated[float, Field(ge=0, le=1)]
Rgb = tuple[float, float, float]


class Search(Settings):
    """What to look for. With neither `layers` nor `thickness_nm`, the material's usual range is wanted."""

    material: Annotated[str, Field(min_length=1)]
    oxide_nm: Annotated[float, Field(ge=50, le=320)] | None = None
    pixel_um: PositiveFloat | None = None
    layers: LayerRange | None = None
    thickness_nm: Range | None = None
    engine: EngineName = "auto"

    @model_validator(mode="after")
    def _one_range(self) -> Self:
        if self.layers and self.thickness_nm:
            raise ValueError("give layers or thickness_nm, not both")
        return self


class Value(BaseModel):
    """An immutable result that can cross the wire as JSON."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Thickness(Value):
    """An estimate with its 90% interval. `layers` is given only for flakes thin enough to count."""

    nm: float
    low_nm: float
    high_nm: float
    layers: int | None = None
    rival_nm: float | None = None
    """Another thickness of nearly the same colour."""
    method: Literal["physics", "amm", "gmm"] = "physics"


def thickness_text(layers: int | None, thickness_nm: float | None) -> str:
    return f"{layers}-layer" if layers else f"{thickness_nm:.3g} nm" if thickness_nm else "unknown"


class Terrace(Value):
    """A region of one thickness in one picture. Lengths in µm are None where the pixel size is not known."""

    outline_px: Outline
    contrast: Rgb
    """pixel / substrate − 1, away from the edge."""
    score: Fraction
    cleanliness: Fraction = 1.0
    """The share of the inside that has the terrace's own colour."""
    thickness: Thickness | None = None
    """None is "unknown": the colour fits no thickness of this material."""
    engine: str = "scout"
    pixel_um: PositiveFloat | None = None

    @cached_property
    def size_px(self) -> Size:
        return Size.of(self.outline_px)

    @property
    def layers(self) -> int | None:
        return self.thickness.layers if self.thickness else None

    @property
    def thickness_nm(self) -> float | None:
        return self.thickness.nm if self.thickness else None

    @property
    def area_px(self) -> float:
        return self.outline_px.area

    @property
    def area_um2(self) -> float | None:
        return self.pixel_um and self.area_px * self.pixel_um**2

    @property
    def long_side_um(self) -> float | None:
        return self.pixel_um and self.size_px.long_side * self.pixel_um

    @property
    def short_side_um(self) -> float | None:
        return self.pixel_um and self.size_px.short_side * self.pixel_um

    @property
    def inscribed_diameter_um(self) -> float | None:
        return self.pixel_um and self.size_px.inscribed_diameter * self.pixel_um

    def summary(self) -> dict[str, Any]:
        """Its measurements as one flat row."""
        centre, thickness = self.outline_px.centroid, self.thickness
        lengths = ("area_px", "area_um2", "long_side_um", "short_side_um", "inscribed_diameter_um")
        return {
            "score": self.score,
            "layers": self.layers,
            "thickness_nm": self.thickness_nm,
            "thickness_low_nm": thickness and thickness.low_nm,
            "thickness_high_nm": thickness and thickness.high_nm,
            "rival_nm": thickness and thickness.rival_nm,
            **{name: (value := getattr(self, name)) and round(value, 2) for name in lengths},
            "x_px": round(centre.x, 1),
            "y_px": round(centre.y, 1),
            "contrast": self.contrast,
            "cleanliness": self.cleanliness,
            "engine": self.engine,
        }


class Analysis(Value):
    """All that vision says about one picture."""

    terraces: Annotated[tuple[Terrace, ...], FailFast()] = ()
    debris_px: Annotated[tuple[Outline, ...], FailFast()] = ()
    """Coarse outlines of bulk crystal and dirt, which get in the way of a pick-up."""
    substrate_rgb: Rgb = (0.0, 0.0, 0.0)
    """From 0 to 1 of full scale."""
    screened_share: Fraction = 0.0
    """How much of the picture the screen passed on to an engine; 0 if it rejected all."""
    doubt: Fraction = 0.0
    """How unsure the engines were: a scribble here would teach them much."""
