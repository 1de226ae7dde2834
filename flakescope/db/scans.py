"""Scans, and the survey that a scan makes of each of its chips."""

from collections.abc import Mapping
from typing import Any

from shapely import Polygon
from sqlalchemy import ColumnElement, Connection, exists, select

from flakescope.core.errors import NotFound
from flakescope.core.geometry import Affine, StageToChip
from flakescope.core.terrace import Search
from flakescope.db.chips import chip_row
from flakescope.db.columns import now
from flakescope.db.connection import Database, update_rows
from flakescope.db.records import Scan, ScanState, Survey
from flakescope.db.schema import chips, flakes, scans, surveys

IMPORT = "import"
UPLOAD = "upload"
"""Kinds of scan that only file pictures: there is nothing in them to resume."""


class Scans:
    def __init__(self, database: Database) -> None:
        self._database = database

    def start(self, config: Mapping[str, Any], kind: str = "scan") -> Scan:
        with self._database.write() as connection:
            return Scan.of(connection.execute(scans.insert().values(kind=kind, config=config).returning(scans)).one())

    def set_state(
        self, scan: int, state: ScanState, reason: str = "", summary: Mapping[str, Any] | None = None
    ) -> None:
        change: dict[str, Any] = {
            "state": state,
            "reason": reason,
            "finished_at": now() if state == "finished" else None,
        }
        if summary is not None:
            change["summary"] = summary
        with self._database.write() as connection:
            connection.execute(scans.update().where(scans.c.id == scan).values(change))

    def all(self) -> list[Scan]:
        return self._where(scans.c.kind != UPLOAD)

    def get(self, scan: int) -> Scan:
        if not (found := self._where(scans.c.id == scan)):
            raise NotFound(f"there is no scan {scan}")
        return found[0]

    def unfinished(self) -> Scan | None:
        """The latest scan that can be resumed."""
        found = self._where((scans.c.state != "finished") & scans.c.kind.not_in((IMPORT, UPLOAD)))
        return found[-1] if found else None

    def survey(
        self, scan: int, chip: str, search: Search, outline_um: Polygon | None = None, plan: Any = None
    ) -> Survey:
        """The scan's survey of the chip, begun now if there is none. The outline is in stage coordinates."""
        with self._database.write() as connection:
            chip_id = chip_row(connection, chip).id
            this = (surveys.c.scan_id == scan) & (surveys.c.chip_id == chip_id)
            if not connection.scalar(select(exists().where(this))):
                row = {"search": search.model_dump(mode="json"), "outline_um": outline_um, "plan": plan}
                to_chip = _chip_frame(outline_um, mirrored=False)
                first = not connection.scalar(select(exists().where(flakes.c.chip_id == chip_id)))
                connection.execute(
                    surveys.insert().values(scan_id=scan, chip_id=chip_id, stage_to_chip=to_chip, aligned=first, **row)
                )
                if first:
                    outline = outline_um and to_chip.apply(outline_um)
                    connection.execute(chips.update().where(chips.c.id == chip_id).values(outline_um=outline))
            return surveys_where(connection, this)[0]

    def surveys(self, scan: int | None = None, chip: str | None = None, latest: bool = False) -> list[Survey]:
        """Oldest first. `latest` keeps each chip's last aligned survey, the one that its flakes come from."""
        with self._database.read() as connection:
            conditions = [] if scan is None else [surveys.c.scan_id == scan]
            if chip is not None:
                conditions.append(surveys.c.chip_id == chip_row(connection, chip).id)
            if latest:
                uploads = select(scans.c.id).where(scans.c.kind == UPLOAD)
                conditions += [surveys.c.aligned, ~SUPERSEDED, surveys.c.scan_id.not_in(uploads)]
            return surveys_where(connection, *conditions)

    def _where(self, condition: ColumnElement[bool]) -> list[Scan]:
        return [Scan.of(row) for row in self._database.rows(select(scans).where(condition).order_by(scans.c.id))]


def _chip_frame(outline_um: Polygon | None, mirrored: bool) -> StageToChip:
    left, top, right, _ = outline_um.bounds if outline_um else (0, 0, 0, 0)
    return Affine.similarity(shift=(right if mirrored else -left, -top), mirrored=mirrored)


def mirror_frame(connection: Connection, survey: Survey) -> None:
    """For a stage whose axes are a mirror image of the picture's: every chip frame looks as the camera sees it."""
    to_chip = _chip_frame(survey.outline_um, mirrored=True)
    update_rows(connection, surveys, {survey.id: {"stage_to_chip": to_chip}})
    if survey.aligned and survey.outline_um:
        update_rows(connection, chips, {survey.chip_id: {"outline_um": to_chip.apply(survey.outline_um)}})


_later = surveys.alias("later")
SUPERSEDED = exists().where(_later.c.chip_id == surveys.c.chip_id, _later.c.id > surveys.c.id, _later.c.aligned)


def surveys_where(connection: Connection, *conditions: ColumnElement[bool]) -> list[Survey]:
    statement = select(surveys, surveys.c.scan_id.label("scan"), chips.c.label.label("chip")).join_from(surveys, chips)
    return [Survey.of(row) for row in connection.execute(statement.where(*conditions).order_by(surveys.c.id))]


def survey_by_id(connection: Connection, survey: int) -> Survey:
    return surveys_where(connection, surveys.c.id == survey)[0]
