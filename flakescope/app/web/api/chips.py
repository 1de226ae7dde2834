"""Chips, their maps, and what they have yielded."""

from typing import Literal

import shapely
from fastapi import APIRouter
from pydantic import BaseModel

from flakescope.app.lab import Lab
from flakescope.app.web.api.pictures import tile_url
from flakescope.app.web.ladder import ChipLadder, ladder_of
from flakescope.app.web.parameters import FILTER_DOCS, ChipLabel, Filters, Id, TheLab
from flakescope.app.web.responses import picture_url
from flakescope.core.errors import NotFound
from flakescope.core.geometry import Affine, Outline, polygons_in
from flakescope.db.chips import ChipDetails
from flakescope.db.records import Chip, Survey, TileState
from flakescope.db.tiles import covered_um
from flakescope.db.yields import Yield

router = APIRouter(tags=["chips"])

MARKED_FLAKES = 5000
SLIVER_UM2 = 25


class Backdrop(BaseModel):
    url: str
    pixel_to_chip: Affine


class ListedChip(Chip):
    flakes: int | None
    """None until the chip has been scanned to its end."""
    overview: Backdrop | None


class MapTile(BaseModel):
    id: int
    state: TileState
    url: str | None
    width: int
    height: int
    pixel_to_chip: Affine


class ChipMap(Chip):
    overview: Backdrop | None
    tiles: list[MapTile]
    scan: int | None


class Mark(BaseModel):
    id: int
    x_um: float
    y_um: float
    long_side_um: float
    area_um2: float
    layers: int | None
    thickness_nm: float | None
    state: str
    stars: int


class Coverage(BaseModel):
    """In the chip's frame."""

    outline_um: Outline | None
    covered_um: list[Outline]
    uncovered_um: list[Outline]


@router.get("/chips")
def list_chips(lab: TheLab) -> list[ListedChip]:
    counts = {row.group: row.flakes for row in lab.yields("chip", state=("available", "reserved"))}
    overviews = {survey.chip: survey for survey in lab.scans.surveys() if survey.aligned and survey.overview}
    return [
        ListedChip(**dict(chip), flakes=counts.get(chip.label), overview=_backdrop(lab, overviews.get(chip.label)))
        for chip in lab.chips.all()
    ]


@router.patch("/chips")
def edit_chip(lab: TheLab, chip: ChipLabel, details: ChipDetails) -> Chip:
    return lab.chips.edit(chip, **details.model_dump())


@router.get("/chips/map")
def chip_map(lab: TheLab, chip: ChipLabel) -> ChipMap:
    """The chip with its overview and the tiles of its latest scan, each with its place."""
    surveys = [survey for survey in lab.scans.surveys(chip=chip) if survey.aligned]
    tiles = lab.tiles.all(survey=surveys[-1].id) if surveys else []
    return ChipMap(
        **dict(lab.chips.get(chip)),
        overview=_backdrop(lab, next((survey for survey in reversed(surveys) if survey.overview), None)),
        tiles=[MapTile(**dict(tile), url=tile_url(tile)) for tile in tiles],
        scan=surveys[-1].scan if surveys else None,
    )


@router.get("/chips/marks")
def chip_marks(lab: TheLab, chip: ChipLabel) -> list[Mark]:
    """Its 5,000 largest flakes, in brief."""
    return [Mark(**dict(flake)) for flake in lab.flakes(chip=chip, limit=MARKED_FLAKES)]


@router.get("/chips/ladder")
def contrast_ladder(lab: TheLab, chip: ChipLabel) -> ChipLadder:
    """The contrast of the chip's terraces, beside the contrast that the fitted optics give each thickness."""
    return ladder_of(lab, chip)


@router.get("/scans/{scan_id}/coverage")
def chip_coverage(lab: TheLab, scan_id: Id, chip: ChipLabel) -> Coverage:
    """What a scan has analysed of a chip, and what it has not."""
    if not (surveys := lab.scans.surveys(scan=scan_id, chip=chip)):
        raise NotFound(f"scan {scan_id} did not look at the chip {chip!r}")
    outline = surveys[0].outline_um and surveys[0].stage_to_chip.apply(surveys[0].outline_um)
    with lab.database.read() as connection:
        covered = covered_um(connection, surveys[0])
    uncovered = [
        part for part in polygons_in(shapely.difference(outline or covered, covered)) if part.area > SLIVER_UM2
    ]
    return Coverage(outline_um=outline, covered_um=polygons_in(covered), uncovered_um=uncovered)


@router.get("/yields/{by}", openapi_extra=FILTER_DOCS)
def list_yields(lab: TheLab, by: Literal["crystal", "owner", "date", "chip"], filters: Filters) -> list[Yield]:
    """Matching flakes per cm² really scanned."""
    return lab.yields(by, **filters)


def _backdrop(lab: Lab, survey: Survey | None) -> Backdrop | None:
    if not (survey and survey.overview and survey.overview_to_stage):
        return None
    to_chip = survey.overview_to_stage.then(survey.stage_to_chip)
    return Backdrop(url=picture_url(lab, survey.overview), pixel_to_chip=to_chip)
