"""Starting, watching and steering scans. Each runs in a process of its own, which outlives the server."""

from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import APIRouter
from pydantic import BaseModel, Field

from flakescope.app.lab import Lab
from flakescope.app.scan import control
from flakescope.app.scan.config import MAX_CHIPS, Config, HolderChip, OverviewConfig, RigConfig
from flakescope.app.scan.overview import Overview
from flakescope.app.scan.report import Report
from flakescope.app.web.api.flakes import ListedFlake, listed
from flakescope.app.web.choices import chosen, materials
from flakescope.app.web.parameters import Id, Rigs, TheLab
from flakescope.app.web.responses import picture_url
from flakescope.core.errors import FlakescopeError
from flakescope.core.geometry import Affine, Outline
from flakescope.core.settings import Settings
from flakescope.db.records import Scan
from flakescope.scanner.settings import RasterSettings, RevisitSettings, RigSettings

router = APIRouter(tags=["scans"])

LISTED_SCANS = 50
BEST_FLAKES = 12
INHERITED = ("engine", "workers", "notify")


class KnownRig(BaseModel):
    file: str
    name: str
    objectives: list[str] = []
    fault: str | None = None
    """Why the file cannot be used."""


class ListedScan(Report):
    started_at: datetime


class Holder(BaseModel):
    """A finished overview, and how the last scan on its rig was set up."""

    rig: KnownRig
    url: str
    pixel_to_stage: Affine
    outlines_um: list[Outline]
    raster: RasterSettings
    revisit: RevisitSettings | None


class OverviewOrder(Settings):
    rig: str
    """The `file` of one of /api/rigs."""


class ScanOrder(OverviewOrder):
    """Engine, workers and notices are those of the rig's last scan."""

    overview: Annotated[int, Field(ge=1, lt=2**31)] | None = None
    chips: Annotated[tuple[HolderChip, ...], Field(min_length=1, max_length=MAX_CHIPS)]
    raster: RasterSettings = RasterSettings()
    revisit: RevisitSettings | None = None


@router.get("/rigs")
def list_rigs(rigs: Rigs) -> list[KnownRig]:
    return [_described(file) for file in rigs.values()]


@router.get("/scans")
def list_scans(lab: TheLab) -> list[ListedScan]:
    """The latest 50, newest first."""
    return [_listed(lab, scan) for scan in sorted(lab.scans.all(), key=lambda scan: -scan.id)[:LISTED_SCANS]]


@router.post("/overviews", status_code=201)
def take_overview(lab: TheLab, rigs: Rigs, order: OverviewOrder) -> ListedScan:
    """Moves the stage over the whole holder at low magnification, to find its chips."""
    return _started(lab, OverviewConfig(rig=chosen(rigs, order.rig, "rig")))


@router.get("/overviews/{scan_id}")
def show_overview(lab: TheLab, scan_id: Id) -> Holder:
    overview, rig = Overview.of(lab, scan_id), _rig_of(lab, lab.scans.get(scan_id))
    last = _last_settings(lab, rig)
    return Holder(
        rig=_described(rig),
        url=picture_url(lab, overview.picture),
        pixel_to_stage=overview.to_stage,
        outlines_um=list(overview.outlines_um),
        raster=last.get("raster") or RasterSettings(objective=RigSettings.load(rig).reference),
        revisit=last.get("revisit"),
    )


@router.post("/scans", status_code=201)
def start_scan(lab: TheLab, rigs: Rigs, order: ScanOrder) -> ListedScan:
    rig, known = chosen(rigs, order.rig, "rig"), materials(lab)
    chips = [chip.model_copy(update={"material": chosen(known, chip.material, "material")}) for chip in order.chips]
    inherited = {name: value for name, value in _last_settings(lab, rig).items() if name in INHERITED}
    return _started(lab, RigConfig.check(inherited | dict(order) | {"rig": rig, "chips": chips}).anchored(lab.folder))


@router.get("/scans/{scan_id}")
def show_scan(lab: TheLab, scan_id: Id) -> ListedScan:
    """Renewed twice a second. Its pictures are served at /api/ followed by their paths."""
    return _listed(lab, lab.scans.get(scan_id))


@router.get("/scans/{scan_id}/best")
def list_best_flakes(lab: TheLab, scan_id: Id) -> list[ListedFlake]:
    """The largest so far, from each chip in turn."""
    from flakescope.app.scan.chips import best_flakes

    return listed(lab, best_flakes(lab, control.stored_report(lab.scans.get(scan_id)), BEST_FLAKES))


@router.post("/scans/{scan_id}/{action}")
def steer_scan(lab: TheLab, scan_id: Id, action: Literal["pause", "resume", "stop"]) -> ListedScan:
    """A paused scan keeps the rig, and a stopped one frees it. Either can be resumed, as can one that failed."""
    from flakescope.app.scan.run import run_in_background

    if action != "resume":
        (control.pause if action == "pause" else control.stop)(lab, scan_id)
    elif lab.scans.get(scan_id).state == "finished":
        raise FlakescopeError(f"scan {scan_id} is finished")
    elif control.is_alive(lab, scan_id):
        control.carry_on(lab, scan_id)
    else:
        run_in_background(lab, scan_id)
    return show_scan(lab, scan_id)


def _started(lab: Lab, config: Config) -> ListedScan:
    from flakescope.app.scan.run import begin, run_in_background  # They load Matplotlib.

    run_in_background(lab, scan_id := begin(lab, config))
    return show_scan(lab, scan_id)


def _listed(lab: Lab, scan: Scan) -> ListedScan:
    return ListedScan(**dict(control.report_of(lab, scan.id)), started_at=scan.started_at)


def _described(file: Path) -> KnownRig:
    try:
        settings = RigSettings.load(file)
    except FlakescopeError as error:
        return KnownRig(file=str(file), name=file.stem, fault=str(error))
    return KnownRig(file=str(file), name=settings.name, objectives=list(settings.objectives))


def _rig_of(lab: Lab, scan: Scan) -> Path:
    return (lab.folder / scan.config.get("settings", {}).get("rig", "")).resolve()


def _last_settings(lab: Lab, rig: Path) -> dict[str, Any]:
    earlier = [scan for scan in lab.scans.all() if scan.kind == RigConfig.kind and _rig_of(lab, scan) == rig]
    return earlier[-1].config["settings"] | {"notify": control.notice_urls(lab, earlier[-1].id)} if earlier else {}
