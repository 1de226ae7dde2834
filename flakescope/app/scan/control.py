"""Watching and steering a scan from another process.

A scan's process holds a lock in the scan's folder, which the system frees however the process ends. It publishes its
report in the database, and looks for requests, which are empty files.
"""

from pathlib import Path

from filelock import FileLock, Timeout

from flakescope.app.lab import Lab
from flakescope.app.scan.report import BUSY, Report
from flakescope.core.errors import FlakescopeError
from flakescope.db.pictures import FOLDER as PICTURES
from flakescope.db.records import Scan

PAUSE, STOP = "pause", "stop"
NOTICE_URLS = "notify.txt"
"""They hold passwords, so they stay out of the database, which others read."""
PROBE_S = 0.1


def folder_of(lab: Lab, scan_id: int) -> Path:
    return lab.folder / "scans" / str(scan_id)


def picture_of(scan_id: int, name: str) -> str:
    """The path in the lab of a picture that a scan makes."""
    return f"{PICTURES}/scan-{scan_id}/{name}"


def notice_urls(lab: Lab, scan_id: int) -> list[str]:
    file = folder_of(lab, scan_id) / NOTICE_URLS
    return file.read_text("utf-8").splitlines() if file.exists() else []


def lock_of(lab: Lab, scan_id: int) -> FileLock:
    return FileLock(folder_of(lab, scan_id) / "lock")


def is_alive(lab: Lab, scan_id: int) -> bool:
    try:
        with lock_of(lab, scan_id).acquire(PROBE_S, PROBE_S / 10):  # Someone else may be asking the same.
            return False
    except Timeout:
        return True


def live_scans(lab: Lab) -> list[Scan]:
    return [scan for scan in lab.scans.all() if scan.state in BUSY and is_alive(lab, scan.id)]


def latest(lab: Lab) -> int:
    """The newest scan that is running, or else the newest."""
    if not (scans := live_scans(lab) or lab.scans.all()):
        raise FlakescopeError(f"{lab.folder} has no scan")
    return max(scan.id for scan in scans)


def unfinished(lab: Lab) -> int:
    """The scan that `--resume` means: the latest that has begun on a chip, if it is unfinished, or else the latest."""
    scans = sorted((scan for scan in lab.scans.all() if scan.kind in ("scan", "folder")), key=lambda scan: -scan.id)
    begun = [scan for scan in scans if stored_report(scan).chips]
    for scan in begun[:1] + scans[:1]:
        if scan.state != "finished":
            return scan.id
    older = [f"--id {scan.id}" for scan in begun if scan.state != "finished"]
    raise FlakescopeError(
        f"the last scan is finished; to resume an older one, add {' or '.join(older)}"
        if older
        else f"{lab.folder} has no unfinished scan"
    )


def report_of(lab: Lab, scan_id: int) -> Report:
    scan = lab.scans.get(scan_id)
    if scan.state in BUSY and not is_alive(lab, scan_id):
        scan = lab.scans.get(scan_id)  # It may have ended properly just now.
        if scan.state in BUSY:
            scan = scan.model_copy(update={"state": "interrupted", "reason": "Its process was killed."})
    return stored_report(scan)


def stored_report(scan: Scan) -> Report:
    known = {"scan": scan.id, "kind": scan.kind, "state": scan.state, "reason": scan.reason or ""}
    return Report.model_validate((scan.summary or {}) | known)


def pause(lab: Lab, scan_id: int) -> None:
    """The scan stands still, and keeps the rig, until `carry_on`."""
    _request(lab, scan_id, PAUSE)


def carry_on(lab: Lab, scan_id: int) -> None:
    (folder_of(lab, scan_id) / PAUSE).unlink(missing_ok=True)


def stop(lab: Lab, scan_id: int) -> None:
    """The scan ends and frees the rig. It can be resumed."""
    _request(lab, scan_id, STOP)


def _request(lab: Lab, scan_id: int, request: str) -> None:
    if (state := report_of(lab, scan_id).state) not in BUSY:
        raise FlakescopeError(f"scan {scan_id} is not running: it is {state}")
    (folder_of(lab, scan_id) / request).touch()
