"""Finding flakes."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple, cast

import shapely
from sqlalchemy import Connection, LargeBinary, Row, func, select, type_coerce

from flakescope.core.errors import FlakescopeError, NotFound
from flakescope.db.connection import Database, rows_in
from flakescope.db.filters import Filter
from flakescope.db.observations import contrast_of
from flakescope.db.planning import matching
from flakescope.db.records import Flake, State, StoredTerrace
from flakescope.db.schema import chips, debris, flakes, stacks, surveys, tags, terraces, tiles
from flakescope.db.spatial import meets
from flakescope.optics.materials import load_material, material_name

PAGE_GROWTH = 8

_TERRACE_WKB = type_coerce(terraces.c.outline_um, LargeBinary).label("outline_wkb")
_DETAILS = select(
    *(column for column in terraces.c if column.name in Flake.model_fields and column.name != "id"),
    *(column for column in flakes.c if column.name in Flake.model_fields and column.name != "area_um2"),
    *chips.c["owner", "box", "slot", "crystal"],
    terraces.c.id.label("terrace"),
    terraces.c.tile_id.label("tile"),
    flakes.c.area_um2.label("flake_area_um2"),
    flakes.c.survey_id.label("survey"),
    chips.c.label.label("chip"),
    stacks.c.name.label("stack"),
    surveys.c.scan_id.label("scan"),
).select_from(terraces.join(flakes).join(chips).join(surveys, flakes.c.survey_id == surveys.c.id).outerjoin(stacks))


class Neighbour(NamedTuple):
    id: int
    state: State
    reserved_by: str | None
    outline_um: shapely.Geometry


@dataclass(frozen=True)
class Surroundings:
    debris: list[shapely.Polygon]
    flakes: list[Neighbour]


class Queries:
    def __init__(self, database: Database) -> None:
        self._database = database

    def flakes(self, wanted: Filter) -> list[Flake]:
        with self._database.read() as connection:
            end = None if wanted.limit is None else wanted.offset + wanted.limit
            page = islice(_one_per_flake(connection, wanted, end), wanted.offset, end)
            found = _described(connection, [row.terrace for row in page])
            if not found and wanted.material:
                _check_material(connection, wanted.material)
            return found

    def count(self, wanted: Filter) -> int:
        with self._database.read() as connection:
            return sum(count_by_chip(connection, wanted).values())

    def columns(self, wanted: Filter, names: Sequence[str]) -> Iterator[tuple]:
        if wanted.fits_um or wanted.limit is not None or wanted.offset:
            raise FlakescopeError("fits_um, limit and offset apply only to a list of flakes")
        with self._database.read() as connection:
            # The driver's own tuples: wrapping each would take longer than the query.
            result = connection.execute(matching(connection, wanted, *terraces.c[tuple(names)]))
            yield from cast(Iterator[tuple], result.cursor)

    def terraces(self, flake_ids: Sequence[int]) -> list[StoredTerrace]:
        """Each flake's largest first."""
        statement = select(terraces).order_by(terraces.c.flake_id, terraces.c.area_um2.desc())
        with self._database.read() as connection:
            rows = rows_in(connection, statement, terraces.c.flake_id, flake_ids)
        return [StoredTerrace.of(row, flake=row.flake_id, tile=row.tile_id, contrast=contrast_of(row)) for row in rows]

    def outline(self, flake_id: int) -> shapely.Geometry:
        with self._database.read() as connection:
            return flake_row(connection, flake_id).outline_um

    def surroundings(self, flake_id: int, reach_um: float) -> Surroundings:
        with self._database.read() as connection:
            flake = flake_row(connection, flake_id)
            reach = flake.outline_um.envelope.buffer(reach_um, join_style="mitre")
            to_chip = connection.execute(
                select(surveys.c.stage_to_chip).where(surveys.c.id == flake.survey_id)
            ).scalar_one()
            near = (tiles.c.survey_id == flake.survey_id) & meets(tiles, to_chip.inverse().apply(reach).bounds)
            dirt = connection.scalars(select(debris.c.outline_um).join_from(tiles, debris).where(near)).all()
            others = connection.execute(
                select(*flakes.c[Neighbour._fields])
                .where(flakes.c.chip_id == flake.chip_id, flakes.c.id != flake_id, meets(flakes, reach.bounds))
                .where(flakes.c.sighting.not_in(("dropped", "provisional")), flakes.c.state.not_in(("used", "gone")))
            ).all()
        return Surroundings(
            [outline for outline in map(to_chip.apply, dirt) if flake.outline_um.dwithin(outline, reach_um)],
            [Neighbour(*row) for row in others if flake.outline_um.dwithin(row.outline_um, reach_um)],
        )


def flake_row(connection: Connection, flake_id: int) -> Row:
    row = connection.execute(select(flakes).where(flakes.c.id == flake_id)).first()
    if row is None:
        raise NotFound(f"there is no flake {flake_id}")
    return row


def count_by_chip(connection: Connection, wanted: Filter) -> dict[int, int]:
    if wanted.fits_um:
        counts: dict[int, int] = defaultdict(int)
        for row in _one_per_flake(connection, wanted, None, (terraces.c.chip_id,)):
            counts[row.chip_id] += 1
        return counts
    statement = matching(connection, wanted, terraces.c.chip_id, func.count(terraces.c.flake_id.distinct()))
    return {row[0]: row[1] for row in connection.execute(statement.group_by(terraces.c.chip_id))}


def _check_material(connection: Connection, material: str) -> None:
    """A slip in the name must not look like a lack of flakes."""
    if not connection.scalar(select(chips.c.id).where(chips.c.material == material_name(material)).limit(1)):
        load_material(material)


def _matches(connection: Connection, wanted: Filter, page: int | None, more: Sequence[Any] = ()) -> Iterator[Row]:
    """Matching terraces in order, in growing pages: a limit lets the database stop early in an index."""
    columns = [terraces.c.id.label("terrace"), terraces.c.flake_id, *more]
    if wanted.fits_um:
        columns += [terraces.c.inscribed_um.label("circle_um"), _TERRACE_WKB.label("shape_wkb")]
    statement, start = matching(connection, wanted, *columns, ordered=True), 0
    while True:
        rows = connection.execute(statement.limit(page).offset(start or None)).all()
        yield from (row for row in rows if not wanted.fits_um or _holds(row, *wanted.fits_um))
        if page is None or len(rows) < page:
            return
        start, page = start + page, page * PAGE_GROWTH


def _holds(row: Row, width_um: float, height_um: float) -> bool:
    if row.circle_um >= math.hypot(width_um, height_um):
        return True
    from flakescope.core.fitting import rectangle_fits

    return rectangle_fits(shapely.from_wkb(row.shape_wkb), width_um, height_um)


def _one_per_flake(
    connection: Connection, wanted: Filter, needed: int | None, more: Sequence[Any] = ()
) -> Iterator[Row]:
    seen = set()
    for row in _matches(connection, wanted, needed and 2 * needed, more):
        if row.flake_id not in seen:
            seen.add(row.flake_id)
            yield row


def _described(connection: Connection, terrace_ids: Sequence[int]) -> list[Flake]:
    rows = {row.terrace: row for row in rows_in(connection, _DETAILS, terraces.c.id, terrace_ids)}
    tagged = defaultdict(list)
    for tag in rows_in(connection, select(tags), tags.c.flake_id, [row.id for row in rows.values()]):
        tagged[tag.flake_id].append(tag.tag)
    frames = rows_in(
        connection, select(*surveys.c["id", "stage_to_chip"]), surveys.c.id, {r.survey for r in rows.values()}
    )
    to_stage = {survey: to_chip.inverse() for survey, to_chip in frames}
    described = []
    for row in (rows[terrace] for terrace in terrace_ids):
        x_um, y_um = to_stage[row.survey]((row.x_um, row.y_um)).tolist()
        described.append(Flake.of(row, tags=sorted(tagged[row.id]), stage_x_um=x_um, stage_y_um=y_um))
    return described
