"""What users say about a rig, and about how it should scan."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import shapely
from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeFloat, PositiveFloat, model_validator

from flakescope.core.errors import FlakescopeError, nearest
from flakescope.core.files import read_bytes
from flakescope.core.paths import anchored
from flakescope.core.settings import Settings

MAX_CONFIG_BYTES = 5_000_000
BLANK = "FILL IN"

BayerPattern = Literal["RGGB", "BGGR", "GRBG", "GBRG"]


def _rising(ends: tuple[float, float]) -> tuple[float, float]:
    if ends[0] >= ends[1]:
        raise ValueError("give the lower limit first, then the higher one")
    return ends


def _file_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w-]{0,63}", name):
        raise ValueError("it names a file, so use up to 64 letters, digits, - and _")
    return name


def _filled_in(given: Any) -> Any:
    if given == BLANK:
        raise ValueError("this is still to be filled in")
    return given


Limits = Annotated[tuple[float, float], BeforeValidator(_filled_in), AfterValidator(_rising)]


class CameraSettings(Settings):
    bayer: BayerPattern | None = None
    bit_depth: Annotated[int, Field(ge=8, le=16)] | None = None
    swap_red_blue: bool = False


class SpeedControl(Settings):
    """Micro-Manager has no call for stage speed: each vendor has a property."""

    property: str
    value_for_1_mm_s: PositiveFloat = 1.0
    max_mm_s: PositiveFloat = 10.0
    blur_px: PositiveFloat = 3.0


class StageSettings(Settings):
    x_um: Limits
    y_um: Limits
    tolerance_um: PositiveFloat = 2.0
    slowest_mm_s: PositiveFloat = 1.0
    long_move_um: PositiveFloat = 8000.0
    fly: SpeedControl | None = None

    @property
    def travel(self) -> shapely.Polygon:
        return shapely.box(self.x_um[0], self.y_um[0], self.x_um[1], self.y_um[1])


class FocusSettings(Settings):
    method: Literal["auto", "hardware", "image", "none"] = "auto"
    toward_sample: Annotated[Literal["higher", "lower"], BeforeValidator(_filled_in)] | None = None
    retract_um: NonNegativeFloat = 500.0
    search_um: PositiveFloat = 100.0
    tolerance_um: PositiveFloat = 0.5


class Objective(Settings):
    pixel_um: Annotated[PositiveFloat, BeforeValidator(_filled_in)]
    aperture: Annotated[float, Field(gt=0, lt=1.6)] = 0.4
    label: str | None = None
    z_um: Limits | None = None
    exposure_ms: PositiveFloat | None = None

    @property
    def defocus_um_per_px(self) -> float:
        """How far out of focus a point grows by one pixel in radius."""
        return self.pixel_um / self.aperture


class RigSettings(Settings):
    """The first objective is the reference: positions seen through the others are given as it would see them."""

    name: Annotated[str, AfterValidator(_file_name)]
    micro_manager_config: Path
    micro_manager_folder: Path | None = None
    turret: str | None = None
    camera: CameraSettings = CameraSettings()
    stage: StageSettings
    focus: FocusSettings = FocusSettings()
    objectives: Annotated[dict[str, Objective], Field(min_length=1)]

    @model_validator(mode="after")
    def _safe(self) -> Self:
        faults = []
        if len(self.objectives) > 1 and not self.turret:
            faults.append("several objectives need a `turret`; with a manual nosepiece, list only one")
        if self.focus.method != "none":
            if not self.focus.toward_sample:
                faults.append("focus.toward_sample must say whether higher or lower Z brings the objective nearer")
            limits = [objective.z_um for objective in self.objectives.values() if objective.z_um]
            if len(limits) < len(self.objectives):
                faults.append("every objective needs its Z limits, z_um, unless focus.method is none")
            elif max(low for low, _ in limits) > min(high for _, high in limits):
                faults.append("the objectives' z_um must share a range, in which the turret can turn")
        if faults:
            raise ValueError("; ".join(faults))
        return self

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Paths in the file are relative to it."""
        settings, folder = super().load(path), Path(path).expanduser().parent
        paths = {key: value for key, value in settings if isinstance(value, Path)}
        return settings.model_copy(update={key: anchored(written, folder) for key, written in paths.items()})

    @property
    def reference(self) -> str:
        return next(iter(self.objectives))

    @property
    def is_python_rig(self) -> bool:
        """Whether the .cfg loads Python devices, as the simulator's does."""
        return b"#py " in read_bytes(self.micro_manager_config, MAX_CONFIG_BYTES)

    @property
    def needs_adapters(self) -> bool:
        """Whether the .cfg loads any of Micro-Manager's own device adapters."""
        lines = read_bytes(self.micro_manager_config, MAX_CONFIG_BYTES).splitlines()
        return any(line.strip().startswith(b"Device,") for line in lines)

    def objective(self, name: str) -> Objective:
        if name not in self.objectives:
            hint = nearest(name, self.objectives)
            raise FlakescopeError(f"the rig {self.name} has no objective {name!r}; did you mean {hint!r}?")
        return self.objectives[name]


class RasterSettings(Settings):
    objective: str = "20x"
    overlap: Annotated[float, Field(ge=0, le=0.5)] = 0.1
    mode: Literal["stop", "fly"] = "stop"
    retakes: Annotated[int, Field(ge=0, le=10)] = 2
    max_blur_px: PositiveFloat = 2.0
    refocus_minutes: PositiveFloat = 10.0

    @model_validator(mode="after")
    def _room_to_fly(self) -> Self:
        if self.mode == "fly" and self.overlap < 0.05:
            raise ValueError("a fly scan needs an overlap of 0.05 or more")
        return self


class RevisitSettings(Settings):
    objective: str = "50x"
    count: Annotated[int, Field(ge=0, le=2000)] = 10
    minutes: PositiveFloat = 10.0
