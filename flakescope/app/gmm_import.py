"""Scan folders of 2DMatGMM-System: meta.json, scan_area_map.png and Chip_N/Flake_M/."""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Self

import numpy as np
import shapely
from pydantic import Field

from flakescope.app.lab import Lab
from flakescope.core.documents import Document
from flakescope.core.errors import FlakescopeError
from flakescope.core.files import read_json
from flakescope.core.geometry import Affine, PixelToStage
from flakescope.core.masks import outline_of
from flakescope.core.pictures import read_picture
from flakescope.core.terrace import Analysis, Fraction, Search, Terrace, Thickness
from flakescope.db.finishing import Outcome
from flakescope.db.ingest import Ingest
from flakescope.db.records import Shot, Survey
from flakescope.db.scans import IMPORT
from flakescope.optics.materials import MOST_COUNTED_LAYERS, Material, load_material

MAX_META_BYTES = 1_000_000
FRAME_PX = (1920, 1200)
PIXEL_UM_AT_20X = 0.3844
MAGNIFICATIONS = ("2.5", "5", "20", "50", "100")
CELLS_IN_A_ROW = 10_000
PLACE_ERROR_UM = 5.0
MODEL = "2DMatGMM"

Cell = tuple[int, int]
"""Column and row. The stage steps by one whole frame, starting at its origin."""
Millimetres = Annotated[float, Field(ge=-1, le=500)]


class _Meta(Document):
    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls.check(read_json(folder / "meta.json", MAX_META_BYTES), folder / "meta.json")


class ScanMeta(_Meta):
    scan_name: str
    scan_time: float
    scan_exfoliated_material: str
    scan_user: str = ""
    scan_comment: str = ""
    scan_magnification: Annotated[float, Field(ge=1, le=200)] = 20
    chip_thickness: str = ""

    @property
    def pixel_um(self) -> float:
        return _pixel_um(self.scan_magnification)

    @property
    def step_um(self) -> np.ndarray:
        return np.multiply(FRAME_PX, self.pixel_um).round(1)


class FlakeMeta(Document):
    position_x: Millimetres
    position_y: Millimetres
    thickness: str
    mean_contrast_r: float = 0
    mean_contrast_g: float = 0
    mean_contrast_b: float = 0
    false_positive_probability: Fraction = 0


class _FlakeFile(_Meta):
    flake: FlakeMeta


@dataclass(frozen=True)
class _Flake:
    folder: Path
    meta: FlakeMeta

    @property
    def place_um(self) -> np.ndarray:
        return np.multiply((self.meta.position_x, self.meta.position_y), 1000)


def import_scan(
    lab: Lab, folder: Path, material: str | None = None, report: Callable[[str], None] = print
) -> list[Outcome]:
    """Each chip of the folder becomes a new chip. An import that was cut short goes on where it stopped."""
    folder = folder.expanduser()
    meta = ScanMeta.load(folder)
    oxide = re.search(r"\d+(\.\d+)?", meta.chip_thickness)
    given = {"material": material or meta.scan_exfoliated_material, "oxide_nm": oxide and oxide[0]}
    search = Search.check({**given, "pixel_um": meta.pixel_um}, folder / "meta.json")
    load_material(search.material)
    chips = _cells_by_chip(folder, meta)
    config = meta.model_dump()
    scan = next((s for s in lab.scans.all() if s.kind == IMPORT and s.config == config), None)
    if scan and scan.state == "finished":
        raise FlakescopeError(f"{folder} has been imported before, as scan {scan.id}")
    scan, outcomes = scan or lab.scans.start(config, IMPORT), []
    for number, cells in sorted(chips.items()):
        ingest = lab.ingest(_survey(lab, scan.id, number, meta, search))
        report(f"Chip {ingest.survey.chip}: {sum(map(len, cells.values()))} terraces in {len(cells)} tiles")
        done = ingest.done()
        for cell, flakes in cells.items():
            if _number(cell) not in done:
                _add_tile(ingest, cell, flakes, meta)
        outcomes.append(ingest.finish())
        _add_closeups(lab, ingest.survey, [flake for flakes in cells.values() for flake in flakes])
    lab.scans.set_state(scan.id, "finished")
    return outcomes


def _cells_by_chip(folder: Path, meta: ScanMeta) -> dict[int, dict[Cell, list[_Flake]]]:
    """Also the cells without a flake, since they count towards the scanned area."""
    chips: dict[int, dict[Cell, list[_Flake]]] = defaultdict(lambda: defaultdict(list))
    if (map_file := folder / "scan_area_map.png").exists():
        labels = read_picture(map_file)[..., 0]
        if max(labels.shape) > CELLS_IN_A_ROW / 10:
            raise FlakescopeError(f"{map_file} is too large for a map with one pixel a tile")
        for row, column in np.argwhere(labels).tolist():
            chips[int(labels[row, column])][column, row] = []
    for place in sorted(folder.glob("Chip_*/Flake_*/")):
        if number := re.fullmatch(r"Chip_(\d{1,6})", place.parent.name):
            flake = _Flake(place, _FlakeFile.load(place).flake)
            column, row = (flake.place_um / meta.step_um).round().astype(int).tolist()
            chips[int(number[1])][column, row].append(flake)
    if not chips:
        raise FlakescopeError(f"{folder} has no Chip_N/Flake_M folders")
    return chips


def _survey(lab: Lab, scan: int, number: int, meta: ScanMeta, search: Search) -> Survey:
    for survey in lab.scans.surveys(scan=scan):
        if survey.plan == number:
            return survey
    label = lab.chips.free_label(f"{meta.scan_name} chip {number}")
    lab.chips.ensure(label, search.material, search.oxide_nm, owner=meta.scan_user, notes=meta.scan_comment)
    return lab.scans.survey(scan, label, search, plan=number)


def _add_tile(ingest: Ingest, cell: Cell, flakes: list[_Flake], meta: ScanMeta) -> None:
    to_stage = _centred_on(meta.step_um * cell, meta.pixel_um)
    material = load_material(ingest.survey.search.material)
    terraces = tuple(_terrace(flake, to_stage, material) for flake in flakes)
    picture, substrate = None, np.zeros(3)
    if flakes:
        rgb = _frame(flakes[0].folder / "raw_img.png")
        picture, substrate = ingest.save_picture(_number(cell), rgb), np.median(rgb[::16, ::16], axis=(0, 1)) / 255
    shot = Shot(number=_number(cell), pixel_to_stage=to_stage, width=FRAME_PX[0], height=FRAME_PX[1], picture=picture)
    red, green, blue = substrate.tolist()
    ingest.add(shot, Analysis(terraces=terraces, substrate_rgb=(red, green, blue)), MODEL)


def _terrace(flake: _Flake, to_stage: PixelToStage, material: Material) -> Terrace:
    mask, meta = _frame(flake.folder / "flake_mask.png")[..., 0] > 0, flake.meta
    if not mask.any():
        raise FlakescopeError(f"the mask in {flake.folder} is empty")
    outline = outline_of(mask)
    if not to_stage.apply(outline.envelope).dwithin(shapely.Point(flake.place_um), PLACE_ERROR_UM):
        raise FlakescopeError(f"the position in {flake.folder} does not fit its mask on the raster of {MODEL}-System")
    return Terrace(
        outline_px=outline,
        contrast=(meta.mean_contrast_r, meta.mean_contrast_g, meta.mean_contrast_b),
        score=1 - meta.false_positive_probability,
        thickness=_thickness(meta.thickness, material),
        engine="gmm",
    )


def _thickness(name: str, material: Material) -> Thickness | None:
    """A class is named for its layer count, except for hBN, whose classes are colours."""
    if material.name == "hbn" or name not in map(str, range(1, MOST_COUNTED_LAYERS + 1)):
        return None
    nm, half = int(name) * material.layer_nm, material.layer_nm / 2
    return Thickness(nm=nm, low_nm=nm - half, high_nm=nm + half, layers=int(name), method="gmm")


def _add_closeups(lab: Lab, survey: Survey, flakes: list[_Flake]) -> None:
    """One picture at each magnification for each joined flake. The chip's frame is the stage's."""
    terraces = lab.terraces(*(flake.id for flake in lab.flakes(chip=survey.chip)))
    tree = shapely.STRtree([terrace.outline_um for terrace in terraces])
    for flake in flakes:
        flake_id = terraces[tree.nearest(shapely.Point(flake.place_um))].flake
        stored = {closeup.objective for closeup in lab.closeups.of(flake_id)}
        for power in MAGNIFICATIONS:
            if (file := flake.folder / f"{power}x.png").exists() and file.stem not in stored:
                to_stage = _centred_on(flake.place_um, _pixel_um(float(power)))
                lab.closeups.add(flake_id, _frame(file), file.stem, to_stage, verified=False)


def _frame(file: Path) -> np.ndarray:
    rgb = read_picture(file)
    if rgb.shape[1::-1] != FRAME_PX:
        raise FlakescopeError(f"{file} is not {FRAME_PX[0]} × {FRAME_PX[1]} pixels, so its scale is not known")
    return rgb


def _number(cell: Cell) -> int:
    return cell[1] * CELLS_IN_A_ROW + cell[0]


def _pixel_um(magnification: float) -> float:
    return PIXEL_UM_AT_20X * 20 / magnification


def _centred_on(place_um: np.ndarray, pixel_um: float) -> PixelToStage:
    left, top = (place_um - np.multiply(FRAME_PX, pixel_um / 2)).tolist()
    return Affine.similarity(pixel_um, shift=(left, top))
