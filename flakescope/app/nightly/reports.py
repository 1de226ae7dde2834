"""What each night did. It is stored in `nights/<number>/`, as JSON and as a page to read."""

from datetime import UTC, datetime
from html import escape
from pathlib import Path
from typing import Literal, TypeVar

from filelock import FileLock, Timeout
from pydantic import BaseModel, Field, ValidationError

from flakescope.app.lab import Lab
from flakescope.core.errors import FlakescopeError, NotFound
from flakescope.core.files import read_bytes, write_atomically
from flakescope.training.nightly.marking import Tally

MAX_JSON_BYTES = 200_000_000
TRY_LATER = 75
"""EX_TEMPFAIL of sysexits.h."""
EXIT_CODES = {"failed": 1, "deferred": TRY_LATER, "interrupted": TRY_LATER}
Stored = TypeVar("Stored", bound=BaseModel)


class Attempt(BaseModel):
    """One part, trained and then marked on top of the parts that were kept before it."""

    part: str
    kept: bool = False
    note: str = ""
    tally: Tally | None = None
    curve: list[dict[str, float]] = []


class MaterialResult(BaseModel):
    material: str
    accepted: bool = False
    reason: str = ""
    training_tiles: int
    held_out_tiles: int
    held_out_chips: list[str]
    before: Tally | None = None
    after: Tally | None = None
    chance: float | None = None
    """That a model no better than the current one would have gained as much."""
    attempts: list[Attempt] = []
    pictures: list[str] = []


class Night(BaseModel):
    promoted: bool = False
    reason: str = ""
    state: Literal["running", "interrupted", "failed", "finished", "idle", "deferred"] = "running"
    number: int | None = None
    """None for a run that was idle or deferred. Those are not stored."""
    started_at: datetime = Field(default_factory=lambda: datetime.now(UTC))
    finished_at: datetime | None = None
    model_before: str = ""
    model_after: str = ""
    materials: list[MaterialResult] = []
    missing: list[str] = []
    """For each material, a sentence on what scans miss."""
    warnings: list[str] = []
    labels: dict[str, str] = {}
    """A fingerprint of each material's labels."""
    settled_chips: list[int] = []
    """The ids of the chips that it trained on or held out. Later nights leave them on their side."""
    failures: int = 0

    @property
    def exit_code(self) -> int:
        return EXIT_CODES.get(self.state, 0)

    @property
    def title(self) -> str:
        outcome = "a better model" if self.promoted else "model unchanged" if self.state == "finished" else self.state
        return f"Night {self.number}: {outcome}" if self.number else "No training"

    def summary(self) -> str:
        parts = [f"  {each.material}, {one.part}: {one.note}" for each in self.materials for one in each.attempts]
        warnings = [f"Warning: {warning}" for warning in self.warnings]
        return "\n".join([f"{self.title}. {self.reason}", *parts, *self.missing, *warnings])


def folder_of(lab: Lab, number: int | None) -> Path:
    return lab.folder / "nights" / str(number)


def lock_of(lab: Lab) -> FileLock:
    """Held by the run. The system frees it however the process ends."""
    return FileLock(lab.folder / "nights" / "lock")


def night_numbers(lab: Lab) -> list[int]:
    names = (file.parent.name for file in lab.folder.glob("nights/*/report.json"))
    return sorted(int(name) for name in names if name.isdecimal())


def all_nights(lab: Lab) -> list[Night]:
    """Newest first."""
    return [night_of(lab, number) for number in reversed(night_numbers(lab))]


def night_of(lab: Lab, number: int) -> Night:
    night = stored(Night, lab, number, "report.json")
    if night.state == "running" and not (number == night_numbers(lab)[-1] and _is_running(lab)):
        night.state, night.reason = "interrupted", "Its process was killed."
    return night


def stored(kind: type[Stored], lab: Lab, number: int, name: str) -> Stored:
    if not (file := folder_of(lab, number) / name).is_file():
        raise NotFound(f"{lab.folder} has no night {number}")
    try:
        return kind.model_validate_json(read_bytes(file, MAX_JSON_BYTES))
    except ValidationError:
        raise FlakescopeError(f"{file} is damaged; delete its folder") from None


def save_report(lab: Lab, night: Night) -> None:
    folder = folder_of(lab, night.number)
    write_atomically(folder / "report.html", _page(night).encode())
    write_atomically(folder / "report.json", night.model_dump_json().encode())


def _is_running(lab: Lab) -> bool:
    try:
        with lock_of(lab).acquire(0):
            return False
    except Timeout:
        return True


def _page(night: Night) -> str:
    pictures = [
        f'<h2>{escape(result.material)}: before and after</h2><img src="../../{escape(picture)}" alt="">'
        for result in night.materials
        for picture in result.pictures
    ]
    return (
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{night.title}</title>'
        "<style>body{font:16px/1.5 sans-serif;margin:2em auto;max-width:68em}p{white-space:pre-wrap}"
        f"img{{max-width:100%}}</style><h1>{night.started_at.astimezone():%Y-%m-%d %H:%M}</h1>"
        f"<p>{escape(night.summary())}</p>{''.join(pictures)}</html>\n"
    )
