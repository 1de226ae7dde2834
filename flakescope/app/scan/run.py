"""Beginning, running and resuming a scan of any kind. A first run is the resumption of a scan that has done nothing."""

import logging
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import Timeout

from flakescope.app.lab import Lab
from flakescope.app.notice import send_notice
from flakescope.app.recipes import newly_buildable
from flakescope.app.scan import control
from flakescope.app.scan.chips import best_flakes
from flakescope.app.scan.config import Config, FolderConfig, OverviewConfig, ReanalysisConfig, RigConfig
from flakescope.app.scan.folder import scan_folder
from flakescope.app.scan.pictures import draw_contact_sheet
from flakescope.app.scan.reanalysis import reanalyse
from flakescope.app.scan.report import Report
from flakescope.app.scan.session import Session, Stopped, Watcher
from flakescope.core.errors import FlakescopeError
from flakescope.core.files import write_atomically
from flakescope.core.model import Model
from flakescope.db.records import Scan

log = logging.getLogger(__name__)

CONFIGS = {config.kind: config for config in (RigConfig, OverviewConfig, FolderConfig, ReanalysisConfig)}
SHEET_FLAKES = 12
CLAIM_S = 2


def begin(lab: Lab, config: Config, model: Model | None = None) -> int:
    """Check a config and enter a scan for it, with the lab's current model unless told. Returns its number."""
    config.check_ahead()
    model = model or lab.model

    def movable(path: Path) -> Path:
        path, home = path.expanduser().resolve(), lab.folder.resolve()
        return path.relative_to(home) if path.is_relative_to(home) else path

    settings = config.with_paths(movable).model_dump(mode="json", exclude={"notify"})
    order = {"settings": settings, "model": model.hash, "model_folder": movable(model.folder).as_posix()}
    scan = lab.scans.start(order, kind=config.kind)
    if config.notify:
        write_atomically(control.folder_of(lab, scan.id) / control.NOTICE_URLS, "\n".join(config.notify).encode())
    return scan.id


def run(lab: Lab, scan_id: int, watcher: Watcher = lambda report: None) -> Report:
    """Do what is left of a scan. However it ends, the report says so, and nothing that was committed is lost."""
    with _claimed(lab, scan_id):
        scan = lab.scans.get(scan_id)
        session = Session(lab, scan, _model_of(lab, scan), watcher)
        report = session.report
        try:
            session.publish()
            _perform(session, CONFIGS[scan.kind].check(scan.config["settings"]).anchored(lab.folder))
            _sum_up(session)
            report.state = "finished"
        except (KeyboardInterrupt, Stopped):
            report.state = "interrupted"
        except Exception as error:
            report.state, report.reason = "failed", str(error) or repr(error)
            if not isinstance(error, FlakescopeError | OSError):
                raise
        finally:
            _close(session)
    return report


def run_in_background(lab: Lab, scan_id: int) -> None:
    """In a process of its own, which outlives this one. Returns once `control` can see it."""
    log_file = control.folder_of(lab, scan_id) / "log.txt"
    log_file.parent.mkdir(parents=True, exist_ok=True)
    command = [sys.executable, "-m", "flakescope", "scan", "--resume", f"--id={scan_id}", f"--lab={lab.folder}"]
    before = lab.scans.get(scan_id)
    with log_file.open("ab") as output:
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
    while lab.scans.get(scan_id) == before:
        if process.poll() is not None and lab.scans.get(scan_id) == before:
            last_words = log_file.read_text("utf-8", "replace").strip().rpartition("\n")[2]
            raise FlakescopeError(f"scan {scan_id} did not start: {last_words}")
        time.sleep(0.05)


@contextmanager
def _claimed(lab: Lab, scan_id: int) -> Iterator[None]:
    if (kind := lab.scans.get(scan_id).kind) not in CONFIGS:
        raise FlakescopeError(f"scan {scan_id} cannot be run: it is of the kind {kind!r}")
    try:
        held = control.lock_of(lab, scan_id).acquire(CLAIM_S)
    except Timeout:
        raise FlakescopeError(f"scan {scan_id} is already running") from None
    with held:
        for request in (control.PAUSE, control.STOP):
            (control.folder_of(lab, scan_id) / request).unlink(missing_ok=True)
        yield


def _model_of(lab: Lab, scan: Scan) -> Model:
    """A scan keeps its model, whatever has been promoted since it began."""
    with suppress(FlakescopeError):
        if (model := Model(lab.folder / scan.config["model_folder"])).hash == scan.config["model"]:
            return model
    if (model := lab.model).hash != scan.config["model"]:
        log.warning("Model %s is gone, so the rest of this scan uses %s.", scan.config["model"], model.hash)
    return model


def _perform(session: Session, config: Config) -> None:
    # Only a scan with a rig loads Micro-Manager.
    match config:
        case RigConfig():
            from flakescope.app.scan.microscope import scan_holder

            scan_holder(session, config)
        case OverviewConfig():
            from flakescope.app.scan.microscope import look_at_holder

            look_at_holder(session, config)
        case FolderConfig():
            scan_folder(session, config)
        case ReanalysisConfig():
            reanalyse(session, config)


def _sum_up(session: Session) -> None:
    with session.doing("finishing"):
        if flakes := best_flakes(session.lab, session.report, SHEET_FLAKES):
            session.report.contact_sheet = session.save_figure("best.png", draw_contact_sheet(session.lab, flakes))
            session.report.buildable += newly_buildable(session.lab)


def _close(session: Session) -> None:
    report = session.report
    report.activity, report.workers, report.address, report.tiles_per_s = "", [], None, None
    with suppress(FlakescopeError, OSError):  # On a full disk. The freed lock then tells that the scan has ended.
        session.publish()
    if report.state != "interrupted":
        urls = control.notice_urls(session.lab, report.scan)
        send_notice(urls, f"flakescope: scan {report.scan} {report.state}", report.summary())
