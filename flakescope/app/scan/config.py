"""What users say about a scan."""

from collections import Counter
from collections.abc import Callable
from datetime import date
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

import shapely
from pydantic import AfterValidator, Field, PositiveFloat, PositiveInt, model_validator
from shapely import Polygon

from flakescope.app.notice import NoticeUrl
from flakescope.app.workers import WorkerSettings
from flakescope.core.errors import FlakescopeError
from flakescope.core.paths import anchored
from flakescope.core.ranges import LayerRange, Range
from flakescope.core.settings import Settings, plain_key, read_yaml
from flakescope.core.terrace import EngineName, Search
from flakescope.optics.materials import load_material
from flakescope.scanner.settings import RasterSettings, RevisitSettings

MAX_CHIPS = 1000
MAX_CORNERS = 5000

Points = list[tuple[float, float]]


def polygon_of(corners: Points) -> Polygon:
    """Two points are opposite corners of an upright rectangle."""
    return shapely.box(*corners[0], *corners[1]) if len(corners) == 2 else Polygon(corners)


def _enclosing(corners: Points) -> Points:
    if not polygon_of(corners).is_valid:
        raise ValueError("the corners must go round an area, in order, without crossing")
    return corners


Corners = Annotated[Points, Field(min_length=2, max_length=MAX_CORNERS), AfterValidator(_enclosing)]


class ChipFacts(Settings):
    """What several chips can have in common."""

    material: str | None = None
    oxide_nm: Annotated[float, Field(ge=50, le=320)] | None = None
    layers: LayerRange | None = None
    thickness_nm: Range | None = None
    owner: str | None = None
    box: str | None = None
    crystal: str | None = None
    exfoliated_on: date | None = None
    notes: str | None = None

    @model_validator(mode="after")
    def _one_range(self) -> Self:
        if self.layers and self.thickness_nm:
            raise ValueError("give layers or thickness_nm, not both")
        return self

    def search(self, pixel_um: float | None, engine: EngineName) -> Search:
        if not self.material:
            raise FlakescopeError("every chip needs a material, such as graphene or hbn")
        wanted = self.model_dump(include={"material", "oxide_nm", "layers", "thickness_nm"})
        search = Search.check(wanted | {"engine": engine})
        load_material(self.material).wanted_nm(search)  # Refuses what cannot be looked for.
        return search if pixel_um is None else at_scale(search, pixel_um)

    def anchored(self, folder: Path) -> Self:
        if not (self.material and (file := anchored(self.material, folder)).suffix and file.is_file()):
            return self
        return self.model_copy(update={"material": str(file)})


def at_scale(search: Search, pixel_um: float) -> Search:
    """Rounded, so that the tiles of one objective share a search and can be batched."""
    return search.model_copy(update={"pixel_um": float(f"{pixel_um:.4g}")})


class NamedChip(ChipFacts):
    label: Annotated[str, Field(min_length=1)] | None = None
    """A label that the lab already has makes this a rescan of that chip."""
    slot: str | None = None


class HolderChip(NamedChip):
    number: PositiveInt | None = None
    """Its number in the overview."""
    outline_um: Corners | None = None

    def filled_from(self, common: ChipFacts) -> Self:
        own = self.model_dump(exclude_none=True)
        # A range that was meant for one material says nothing about another.
        own_range = (
            self.layers or self.thickness_nm or (common.material and self.material not in (None, common.material))
        )
        inherited = common.model_dump(exclude_none=True, exclude={"layers", "thickness_nm"} if own_range else None)
        return self.check(inherited | own)


class Config(Settings):
    """What all kinds of scan have."""

    kind: ClassVar[str]

    workers: WorkerSettings = WorkerSettings()
    notify: tuple[NoticeUrl, ...] = ()

    def check_ahead(self) -> None:
        """Raise now what would otherwise be found out minutes into the scan."""
        self.workers.access()

    def anchored(self, folder: Path) -> Self:
        """With relative paths taken from `folder`."""
        return self.with_paths(lambda path: anchored(path, folder))

    def with_paths(self, change: Callable[[Path], Path]) -> Self:
        paths: dict[str, Any] = {key: change(value) for key, value in self if isinstance(value, Path)}
        workers = self.workers.model_copy(update={"keys": self.workers.keys and change(self.workers.keys)})
        return self.model_copy(update=paths | {"workers": workers})


class OverviewConfig(Config):
    kind = "overview"

    rig: Path
    region_um: Corners | None = None
    """Where to look for chips; by default, everywhere that the stage can go."""


class RigConfig(OverviewConfig):
    kind = "scan"

    every_chip: ChipFacts = ChipFacts()
    chips: Annotated[tuple[HolderChip, ...], Field(max_length=MAX_CHIPS)] = ()
    overview: PositiveInt | None = None
    """The number of an earlier scan whose overview is still true, which saves taking another."""
    engine: EngineName = "auto"
    raster: RasterSettings = RasterSettings()
    revisit: RevisitSettings | None = None

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        labels = [chip.label.strip().casefold() for chip in self.chips if chip.label]
        for name, values in (("label", labels), ("number", [chip.number for chip in self.chips if chip.number])):
            if twice := [value for value, count in Counter(values).items() if count > 1]:
                raise ValueError(f"two chips have the {name} {twice[0]!r}")
        if any(chip.number and chip.outline_um for chip in self.chips):
            raise ValueError("give a chip a number or an outline_um, not both")
        if len({bool(chip.number or chip.outline_um) for chip in self.chips}) > 1:
            raise ValueError("give every chip a number or an outline_um, or else none of them")
        return self

    def check_ahead(self) -> None:
        super().check_ahead()
        for chip in self.chips or [HolderChip()]:
            chip.filled_from(self.every_chip).search(None, self.engine)

    def anchored(self, folder: Path) -> Self:
        chips = {"every_chip": self.every_chip.anchored(folder), "chips": tuple(c.anchored(folder) for c in self.chips)}
        return super().anchored(folder).model_copy(update=chips)

    def overview_only(self) -> OverviewConfig:
        return OverviewConfig(rig=self.rig, region_um=self.region_um)


class FolderConfig(Config):
    kind = "folder"

    pictures: Path
    chip: NamedChip
    engine: EngineName = "auto"
    pixel_um: PositiveFloat | None = None
    positions: Path | None = None
    """A CSV with the stage position of the middle of each picture."""
    angle_deg: float | None = None
    mirrored: bool = False
    """With `angle_deg`, how the stage's axes lie in the pictures: at 0 and false, x runs right and y down.
    With neither, that is measured where the pictures overlap."""

    def check_ahead(self) -> None:
        super().check_ahead()
        self.chip.search(None, self.engine)

    def anchored(self, folder: Path) -> Self:
        return super().anchored(folder).model_copy(update={"chip": self.chip.anchored(folder)})


class ReanalysisConfig(Config):
    kind = "reanalysis"

    chips: tuple[str, ...] = ()
    """By default, all."""
    material: str | None = None
    engine: EngineName | None = None
    """By default, the one that each chip was scanned with."""
    again: bool = False
    """Also the tiles that this very model has analysed."""


def load_config(path: Path) -> RigConfig | FolderConfig:
    given = read_yaml(path)
    keys = set(map(plain_key, given)) if isinstance(given, dict) else set()
    if "micro_manager_config" in keys:
        raise FlakescopeError(f"{path} describes a rig. Give the scan's config, which names it as `rig: {path.name}`")
    kind = FolderConfig if "pictures" in keys else RigConfig
    return kind.check(given, path).anchored(path.expanduser().parent)
