"""The ledger of tiles."""

from typing import get_args

import shapely
from sqlalchemy import ColumnElement, Connection, exists, func, select

from flakescope.core.errors import NotFound
from flakescope.core.geometry import polygons_in
from flakescope.core.terrace import Analysis, Search, Terrace
from flakescope.db.connection import Database, batches
from flakescope.db.observations import contrast_of, thickness_of
from flakescope.db.pictures import PictureStore
from flakescope.db.records import Survey, Tile, TileState, footprint
from flakescope.db.schema import chips, debris, detections, scribbles, surveys, terraces, tiles
from flakescope.optics.materials import material_name


class Tiles:
    def __init__(self, database: Database, pictures: PictureStore) -> None:
        self._database, self._pictures = database, pictures

    def all(
        self,
        survey: int | None = None,
        chip: str | None = None,
        scan: int | None = None,
        state: TileState | None = None,
        material: str | None = None,
        held_out: bool | None = None,
        with_picture: bool = False,
    ) -> list[Tile]:
        conditions = _equal(
            (tiles.c.survey_id, survey),
            (chips.c.label, chip),
            (surveys.c.scan_id, scan),
            (tiles.c.state, state),
            (chips.c.material, material and material_name(material)),
            (chips.c.held_out, held_out),
        )
        if with_picture:
            conditions.append(tiles.c.picture.is_not(None))
        with self._database.read() as connection:
            return tiles_where(connection, *conditions)

    def get(self, tile: int) -> Tile:
        with self._database.read() as connection:
            return tile_by_id(connection, tile)

    def counts(self, scan: int | None = None, survey: int | None = None) -> dict[str, int]:
        statement = select(tiles.c.state, func.count()).join_from(tiles, surveys).group_by(tiles.c.state)
        rows = self._database.rows(statement.where(*_equal((surveys.c.scan_id, scan), (surveys.c.id, survey))))
        return dict.fromkeys(get_args(TileState), 0) | dict(rows)

    def analysis(self, tile_id: int) -> Analysis:
        """What vision said of this tile alone, before joining and before the ladder was fitted to the chip."""
        with self._database.read() as connection:
            tile = tile_by_id(connection, tile_id)
            found = connection.execute(select(detections).where(detections.c.tile_id == tile_id).order_by("id")).all()
            dirt = connection.scalars(select(debris.c.outline_um).where(debris.c.tile_id == tile_id)).all()
        to_pixels = tile.pixel_to_stage.inverse()
        seen = (
            Terrace(
                outline_px=polygons_in(to_pixels.apply(row.outline_um))[0],
                contrast=contrast_of(row),
                score=row.score,
                cleanliness=row.cleanliness,
                thickness=thickness_of(row),
                engine=row.engine,
                pixel_um=tile.pixel_to_stage.scale,
            )
            for row in found
        )
        return Analysis(
            terraces=tuple(seen),
            debris_px=tuple(polygons_in(to_pixels.apply(outline))[0] for outline in dirt),
            substrate_rgb=tile.substrate_rgb,
            screened_share=tile.screened_share,
            doubt=tile.doubt,
        )

    def prune(self, budget_bytes: int) -> int:
        """Delete pictures of empty tiles, oldest first, until tile pictures fit the budget. Returns the bytes freed.

        A picture that shows a flake or bears a scribble stays, whatever the budget.
        """
        stored = self._database.rows(select(*tiles.c["id", "picture"]).where(tiles.c.picture.is_not(None)))
        files = {row.id: self._pictures.file(row.picture) for row in stored}
        sizes = {tile: file.stat().st_size if file.exists() else 0 for tile, file in files.items()}
        excess, freed, doomed = sum(sizes.values()) - budget_bytes, 0, []
        with self._database.write() as connection:
            for tile in _dispensable(connection):
                if freed < excess and tile in sizes:
                    freed += sizes[tile]
                    doomed.append(tile)
            for batch in batches(doomed):
                connection.execute(tiles.update().where(tiles.c.id.in_(batch)).values(picture=None))
        for tile in doomed:
            files[tile].unlink(missing_ok=True)
        return freed


def _dispensable(connection: Connection) -> list[int]:
    # Terraces are asked too: a reanalysis may have removed the detection of a flake that people still keep.
    statement = (
        select(tiles.c.id)
        .join_from(tiles, surveys)
        .where(surveys.c.finished, tiles.c.state == "done")
        .where(*(~exists().where(table.c.tile_id == tiles.c.id) for table in (detections, scribbles)))
    )
    return sorted(connection.scalars(statement.except_(select(terraces.c.tile_id))))


def _equal(*pairs: tuple[ColumnElement, object]) -> list[ColumnElement[bool]]:
    return [column == value for column, value in pairs if value is not None]


def tiles_where(connection: Connection, *conditions: ColumnElement[bool]) -> list[Tile]:
    statement = select(tiles, *surveys.c["search", "stage_to_chip"], *chips.c["label", "held_out"])
    statement = statement.select_from(tiles.join(surveys).join(chips)).where(*conditions)
    rows = connection.execute(statement.order_by(tiles.c.survey_id, tiles.c.number)).all()
    searches = {survey: Search(**search) for survey, search in {row.survey_id: row.search for row in rows}.items()}
    return [
        Tile.of(
            row,
            survey=row.survey_id,
            chip=row.label,
            search=searches[row.survey_id],
            pixel_to_chip=row.pixel_to_stage.then(row.stage_to_chip),
            substrate_rgb=(row.substrate_r, row.substrate_g, row.substrate_b),
        )
        for row in rows
    ]


def tile_by_id(connection: Connection, tile: int) -> Tile:
    if not (found := tiles_where(connection, tiles.c.id == tile)):
        raise NotFound(f"there is no tile {tile}")
    return found[0]


def covered_um(connection: Connection, survey: Survey) -> shapely.Geometry:
    """The part of the chip that the survey has analysed, in the chip's frame."""
    done = (tiles.c.survey_id == survey.id) & (tiles.c.state == "done")
    rows = connection.execute(select(*tiles.c["pixel_to_stage", "width", "height"]).where(done))
    covered = shapely.union_all([footprint(*row) for row in rows])
    return shapely.make_valid(survey.stage_to_chip.apply(covered & survey.outline_um if survey.outline_um else covered))
