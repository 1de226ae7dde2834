"""Paths as people write them, often on another computer."""

import os.path
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

from flakescope.core.errors import FlakescopeError

BACKSLASH_HINT = "Write Windows paths without quotes, or in single quotes."
SYSTEM_FOLDERS = ("$RECYCLE.BIN", "@eaDir")
"""Windows' bin, and a Synology server's thumbnails."""


def expanded(path: str | Path) -> Path:
    return Path(os.path.expanduser(path))  # noqa: PTH111  Path's own raises on Excel's lock files, "~$name".


def anchored(written: str | Path, folder: Path) -> Path:
    """A path from a file in `folder`, with either kind of slash."""
    if re.search(r"[\x00-\x1f]", str(written)):  # In double quotes, YAML reads "D:\temp" as holding a tab.
        raise FlakescopeError(f"the path {str(written)!r} holds a control character. {BACKSLASH_HINT}")
    return (folder / expanded(str(written).replace("\\", "/"))).resolve()


def files_below(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """Sorted, with suffixes in any case. Hidden files and folders are passed over."""
    return sorted(
        file
        for file in folder.rglob("*")
        if file.suffix.lower() in suffixes
        and not any(part.startswith(".") or part in SYSTEM_FOLDERS for part in file.relative_to(folder).parts)
        and not file.is_dir()
    )


def finder(files: Iterable[Path], root: Path) -> Callable[[str], list[Path]]:
    """Finds the files that a written path may mean: in any case, with or without their suffix.

    That is the file with just that path below `root`, or else those whose paths have the longest end in common with it.
    """
    by_path, by_end = defaultdict(list), defaultdict(list)
    for file in files:
        for name in (file, file.with_suffix("")):
            by_path[_ends(str(name.relative_to(root)))[0]].append(file)
            for end in _ends(str(name)):
                by_end[end].append(file)

    def find(written: str) -> list[Path]:
        ends = _ends(written)
        return by_path.get(ends[0]) or next((by_end[end] for end in ends if end in by_end), [])

    return find


def _ends(path: str, most_parts: int = 8) -> list[str]:
    parts = re.split(r"[\\/]+", unicodedata.normalize("NFKC", path).strip().casefold())[-most_parts:]
    return ["/".join(parts[start:]) for start in range(len(parts))]
