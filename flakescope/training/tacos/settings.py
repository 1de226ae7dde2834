"""How to learn from scribbles. The defaults are for the TACoS network; configs/tacos holds the other presets."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat

from flakescope.core.errors import FlakescopeError
from flakescope.core.settings import STARTER_CONFIGS, Settings
from flakescope.core.terrace import Fraction
from flakescope.training.schedule import Schedule

Distance = Literal["l1", "entropy"]
Zoom = Annotated[float, Field(ge=0.25, le=4)]


class Objective(Settings):
    """The weight of each term; 0 turns it off."""

    scribbles: PositiveFloat = 1
    uwsd: NonNegativeFloat = 5
    ter: NonNegativeFloat = 10
    region: NonNegativeFloat = 0.002
    boundary: NonNegativeFloat = 0.00025
    synthetic: PositiveFloat = 1
    """For the scout: its pre-training loss on synthetic crops."""
    ter_distance: Distance = "entropy"
    low_tree: Literal["colour", "features"] = "colour"
    low_sigma: PositiveFloat = 0.1
    high_sigma: PositiveFloat = 1
    """An edge's length in a tree is the squared difference across it, over the tree's sigma."""

    @property
    def needs_strong_view(self) -> bool:
        return any((self.uwsd, self.ter, self.region, self.boundary))


class Augmentation(Settings):
    """Both views are zoomed, mirrored and turned alike. The rest changes only the strong view."""

    zoom: tuple[Zoom, Zoom] = (0.8, 1.2)
    quarter_turns: bool = True
    jitter_chance: Fraction = 0.8
    brightness: Annotated[float, Field(ge=0, lt=1)] = 0.2
    contrast: Annotated[float, Field(ge=0, lt=1)] = 0.2
    saturation: Fraction = 0.2
    hue: Annotated[float, Field(ge=0, le=0.5)] = 0.1
    grey_chance: Fraction = 0.05
    blur_chance: Fraction = 0.2
    blur_px: tuple[PositiveFloat, PositiveFloat] = (0.1, 2.0)


class Preset(Settings):
    crop_px: Annotated[int, Field(ge=28, le=2048)] = 224
    batch: Annotated[int, Field(ge=1, le=256)] = 4
    synthetic_crops: Annotated[int, Field(ge=1, le=256)] = 4
    """Mixed into each of the scout's batches."""
    input: Literal["contrast", "rgb"] = "contrast"
    backbone_rate: NonNegativeFloat = 1 / 40
    """DINOv2's learning rate, as a share of the schedule's."""
    objective: Objective = Objective()
    augmentation: Augmentation = Augmentation()
    schedule: Schedule = Schedule(steps=2000, minutes=30, learning_rate=4e-4, cpu_bfloat16=True)

    @classmethod
    def named(cls, name_or_file: str) -> Self:
        presets = {file.stem: file for file in sorted((STARTER_CONFIGS / "tacos").glob("*.yaml"))}
        file = presets.get(name_or_file.casefold(), Path(name_or_file).expanduser())
        if not file.is_file():
            raise FlakescopeError(f"{name_or_file} is neither a file nor a preset ({', '.join(presets)})")
        return cls.load(file)

    def lasting(self, steps: int | None = None, minutes: float | None = None, seed: int | None = None) -> Self:
        return self.model_copy(update={"schedule": self.schedule.overridden(steps, minutes, seed)})
