"""A lab: one folder with its database, pictures and models."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import shapely

from flakescope.app.registry import Registry
from flakescope.core.errors import FlakescopeError, NotFound
from flakescope.core.geometry import PixelToChip
from flakescope.core.model import Model
from flakescope.core.settings import Settings
from flakescope.db.chips import Chips
from flakescope.db.closeups import CloseUps
from flakescope.db.connection import Database
from flakescope.db.filters import Filter
from flakescope.db.ingest import Ingest
from flakescope.db.inventory import Inventory
from flakescope.db.labels import Labels
from flakescope.db.observations import Ladder
from flakescope.db.pictures import PictureStore
from flakescope.db.query import Queries, Surroundings
from flakescope.db.records import Flake, StoredTerrace, Survey
from flakescope.db.scans import Scans
from flakescope.db.stacks import Stacks
from flakescope.db.tiles import Tiles
from flakescope.db.yields import Yield, yields

if TYPE_CHECKING:
    from flakescope.db.views import Bounds, Views

SQLITE_FILE = "lab.sqlite"
SERVER_FILE = "database.yaml"


class Server(Settings):
    """The PostgreSQL database that a lab uses in place of its SQLite file."""

    url: str


class Lab:
    """Safe to use from many threads and processes at once. Filters are the fields of `db.filters.Filter`."""

    def __init__(self, folder: str | Path, create: bool = False) -> None:
        """Opens a lab, or makes one in an empty folder. With `create`, the folder may be any, or a new one."""
        self.folder = Path(folder).expanduser().absolute()
        self.database = Database(self._database_place(create))
        self.pictures = PictureStore(self.folder)
        self.chips = Chips(self.database, self.pictures)
        self.scans = Scans(self.database)
        self.tiles = Tiles(self.database, self.pictures)
        self.closeups = CloseUps(self.database, self.pictures)
        self.inventory = Inventory(self.database)
        self.stacks = Stacks(self.database)
        self.labels = Labels(self.database, self.pictures)
        self.models = Registry(self.folder)
        self._queries = Queries(self.database)

    def flakes(self, **filters: Any) -> list[Flake]:
        """The flakes of which one terrace meets the filters, each with that terrace's measures; largest first."""
        return self._queries.flakes(Filter.check(filters))

    def count(self, **filters: Any) -> int:
        return self._queries.count(Filter.check(filters))

    def terrace_columns(self, names: Sequence[str], **filters: Any) -> Iterator[tuple]:
        """Numeric columns of every matching terrace, in no order: the quick way to read very many."""
        return self._queries.columns(Filter.check(filters), names)

    def yields(self, by: str = "crystal", **filters: Any) -> list[Yield]:
        return yields(self.database, by, Filter.check(filters))

    def flake(self, flake_id: int) -> Flake:
        """With the measures of its largest terrace, a wanted one if it has any."""
        for unwanted in (False, True):
            if found := self.flakes(id=flake_id, unwanted=unwanted):
                return found[0]
        raise NotFound(f"there is no flake {flake_id}")

    def terraces(self, *flake_ids: int) -> list[StoredTerrace]:
        return self._queries.terraces(flake_ids)

    def outline(self, flake_id: int) -> shapely.Geometry:
        """Of the whole flake, in the chip's frame."""
        return self._queries.outline(flake_id)

    def surroundings(self, flake_id: int, reach_um: float) -> Surroundings:
        """The debris and the other flakes within reach, in the chip's frame."""
        return self._queries.surroundings(flake_id, reach_um)

    def crop(self, flake_id: int, margin_um: float = 20, max_px: int = 2000) -> tuple[np.ndarray, PixelToChip]:
        """The flake as its latest scan saw it."""
        return self._views().crop(flake_id, margin_um, max_px)

    def mosaic(
        self, chip: str, bounds_um: "Bounds | None" = None, max_px: int = 2000
    ) -> tuple[np.ndarray, PixelToChip]:
        """A part of a chip, or all of it."""
        return self._views().mosaic(chip, bounds_um, max_px)

    def ingest(self, survey: Survey, ladder: Ladder | None = None) -> Ingest:
        """Without a ladder, every terrace is wanted and keeps its first thickness."""
        return Ingest(self.database, self.pictures, survey, ladder)

    @property
    def model(self) -> Model:
        """The lab's promoted model, or else the one that comes with flakescope."""
        return self.models.current

    def close(self) -> None:
        self.database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _views(self) -> "Views":
        from flakescope.db.views import Views  # It loads OpenCV, which a query does not need.

        return Views(self.database, self.pictures)

    def _database_place(self, create: bool) -> Path | str:
        if (self.folder / SERVER_FILE).is_file():
            return Server.load(self.folder / SERVER_FILE).url
        file = self.folder / SQLITE_FILE
        if not (create or file.is_file() or (self.folder.is_dir() and not any(self.folder.iterdir()))):
            raise FlakescopeError(
                f"there is no lab in {self.folder}: name yours with --lab, or make one with `flakescope scan` or `demo`"
            )
        self.folder.mkdir(parents=True, exist_ok=True)
        return file
