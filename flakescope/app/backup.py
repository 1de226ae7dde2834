"""Backing a lab up, restoring it, and moving it to a server."""

import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import yaml

from flakescope.app.lab import SERVER_FILE, SQLITE_FILE, Lab
from flakescope.core.archives import opened_zip
from flakescope.core.errors import FlakescopeError
from flakescope.core.files import write_atomically
from flakescope.db import transfer

LEFT_OUT = (f"{SQLITE_FILE}*", "lock", "*.lock", "*.partial", SERVER_FILE, "notify.txt", "*.key")
"""The live database, locks, half-written files, and whatever can hold a secret."""
MAX_FILES = 5_000_000


def back_up(lab: Lab, archive: Path) -> None:
    """One ZIP of the lab as it was at one moment. Scans and people may go on working meanwhile."""
    archive = archive.expanduser().absolute()
    if archive.exists():
        raise FlakescopeError(f"{archive} exists already; give the backup a new name")
    if archive.resolve().is_relative_to(lab.folder.resolve()):
        raise FlakescopeError("put the backup outside the lab folder, best on another disk")
    archive.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=archive.parent, prefix=".") as scratch:
        database, partial = Path(scratch, SQLITE_FILE), Path(scratch, "backup.zip")
        # Pictures are written before their rows, so the snapshot names none that is yet to come.
        transfer.snapshot(lab.database, database)
        with zipfile.ZipFile(partial, "w", strict_timestamps=False) as packed:
            for file in _files_of(lab):
                with suppress(FileNotFoundError):
                    packed.write(file, file.relative_to(lab.folder).as_posix())
            transfer.forget_pictures_except(database, set(packed.namelist()))
            packed.write(database, SQLITE_FILE, zipfile.ZIP_DEFLATED, compresslevel=1)
        partial.rename(archive)


def _files_of(lab: Lab) -> Iterator[Path]:
    return (file for file in lab.folder.rglob("*") if file.is_file() and not any(map(file.match, LEFT_OUT)))


def restore(archive: Path, folder: Path) -> None:
    """Into a new or empty folder, as a SQLite lab."""
    folder = folder.expanduser().absolute()
    if folder.exists() and any(folder.iterdir()):
        raise FlakescopeError(f"{folder} is not empty; restore into a new folder, named with --lab")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".") as scratch:
        unpacked = Path(scratch, "lab")
        with opened_zip(archive.expanduser(), MAX_FILES) as packed:
            _check(packed, folder)
            packed.extractall(unpacked, [name for name in packed.namelist() if Path(name).name.lower() != SERVER_FILE])
        Lab(unpacked).close()
        folder.mkdir(exist_ok=True)
        # The database goes last: until then the folder is no lab.
        for item in sorted(unpacked.iterdir(), key=lambda item: item.name == SQLITE_FILE):
            shutil.move(item, folder / item.name)


def _check(packed: zipfile.ZipFile, folder: Path) -> None:
    if SQLITE_FILE not in packed.namelist():
        raise FlakescopeError(f"{packed.filename} is not a backup of a lab: it has no {SQLITE_FILE}")
    needed, free = sum(member.file_size for member in packed.infolist()), shutil.disk_usage(folder.parent).free
    if needed > free:
        raise FlakescopeError(f"the backup needs {needed / 1e9:.1f} GB, and the disk has {free / 1e9:.1f} GB free")


def move_to_server(lab: Lab, url: str) -> None:
    """From now on the lab's folder points to the server. The SQLite file stays behind, read-only."""
    pointer = yaml.safe_dump({"url": url}).encode()
    transfer.move(lab.database, url, lambda: write_atomically(lab.folder / SERVER_FILE, pointer))
