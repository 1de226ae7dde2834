"""Rigs and materials can be files anywhere. A request picks from these lists, and so never names a file of its own."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from flakescope.app.lab import Lab
from flakescope.core.errors import FlakescopeError
from flakescope.optics.materials import built_in_names, material_name

Choice = TypeVar("Choice")


def rig_files(lab: Lab, named: Sequence[Path]) -> dict[str, Path]:
    """By their paths: those named to `serve`, those of earlier scans, newest first, and the lab's own rig.yaml."""
    used = [scan.config.get("settings", {}).get("rig") for scan in reversed(lab.scans.all())]
    files = [*named, *(lab.folder / file for file in (*used, "rig.yaml") if file)]
    return {str(file.resolve()): file.resolve() for file in dict.fromkeys(files) if file.is_file()}


def materials(lab: Lab) -> dict[str, str]:
    """By name: those built in, and the material files that the lab has scanned with."""
    sources = [*built_in_names(), *(survey.search.material for survey in lab.scans.surveys())]
    return {material_name(source): source for source in sources}


def chosen(choices: Mapping[str, Choice], name: str | None, what: str) -> Choice:
    if name not in choices:
        raise FlakescopeError(f"choose the {what} from: {', '.join(choices) or 'none is known'}")
    return choices[name or ""]
