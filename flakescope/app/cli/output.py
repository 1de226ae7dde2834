"""Results go to stdout; everything else goes to stderr."""

import json
import os
import shlex
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from flakescope.app.cli.root import DEFAULT_LAB, Format
from flakescope.app.spreadsheet import as_csv


def say(message: object) -> None:
    print(message, file=sys.stderr, flush=True)


def command_line(*words: object, lab: Path) -> str:
    """A command to suggest, quoted for this system's shell."""
    quote = subprocess.list2cmdline if os.name == "nt" else shlex.join
    where = () if lab.resolve() == DEFAULT_LAB.resolve() else ("--lab", lab)
    return quote(["flakescope", *map(str, (*words, *where))])


def print_json(value: Any) -> None:
    print(json.dumps(value, default=str))


def print_rows(rows: Sequence[Mapping[str, Any]], format: Format, table_columns: Sequence[str] = ()) -> None:
    """JSON and CSV carry every column; a table shows `table_columns`, or all."""
    if format == Format.json:
        print_json(rows)
    elif format == Format.csv:
        sys.stdout.write(as_csv(rows))
    elif rows:
        columns = list(table_columns or rows[0])
        lines = [columns, *([_cell(row.get(column)) for column in columns] for row in rows)]
        widths = [max(map(len, cells)) for cells in zip(*lines, strict=True)]
        for line in lines:
            print("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())


def _cell(value: Any) -> str:
    if value is None:
        return "-"
    if isinstance(value, float):
        return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"
    if isinstance(value, list | tuple):
        return ", ".join(map(_cell, value))
    return "".join(character if character.isprintable() else " " for character in str(value))
