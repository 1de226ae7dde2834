"""CSV tables as spreadsheets save them."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, zip_longest
from pathlib import Path

from flakescope.core.errors import FlakescopeError
from flakescope.core.files import read_text

MAX_TABLE_BYTES = 20_000_000
MAX_LINES = 250_000
MAX_COLUMNS = 1000
MAX_TITLE_ROWS = 20
UNITS = {"", "nm", "um", "mm"}

_COULD_BE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")
_WITH_THOUSANDS = re.compile(r"[-+]?\d{1,3}([.,\s'])\d{3}(\1\d{3})*((?!\1)[.,]\d+)?")


@dataclass(frozen=True)
class Row:
    cells: dict[str, str]
    where: str
    decimal_mark: str
    """What the table's other numbers suggest."""

    def number(self, column: str) -> float:
        text = self.cells[column].replace("−", "-")
        if doubtful := _COULD_BE_THOUSANDS.fullmatch(text):
            if doubtful[1] != self.decimal_mark:
                raise FlakescopeError(
                    f"{self.where}: the {doubtful[1]!r} in {text!r} could mean thousands or decimals; "
                    "use decimal points, and no mark for thousands"
                )
        elif (grouped := _WITH_THOUSANDS.fullmatch(text)) and not text.lstrip("+-").startswith("0"):
            text = text.replace(grouped[1], "")
        try:
            value = float(text.replace(",", "."))
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise FlakescopeError(f"{self.where}: {column} is {text!r}, which is not a number")
        return value


def read_table(path: str | Path, columns: Mapping[str, Sequence[str]], optional: Sequence[str] = ()) -> list[Row]:
    """The rows under the first line that names all the needed columns. Units may have a line of their own under it.

    `columns` gives each column's name and its other accepted headings, best first, spelled as `_plain` would.
    """
    text = read_text(path, MAX_TABLE_BYTES)
    if max(text.count("\n"), text.count("\r")) > MAX_LINES:
        raise FlakescopeError(f"{path} has more than the limit of {MAX_LINES:,} lines")
    needed = [name for name in columns if name not in optional]
    for delimiter in ",;\t":
        top = [
            [_plain(cell) for cell in cells] for _, cells in islice(_lines(text, delimiter, path), MAX_TITLE_ROWS + 2)
        ]
        for header, height in _possible_headers(top):
            best = {name: next((h for h in (name, *others) if h in header), "") for name, others in columns.items()}
            if all(best[name] for name in needed):
                if twice := [heading for heading in best.values() if heading and header.count(heading) > 1]:
                    raise FlakescopeError(f"{path} has two columns called {twice[0]}")
                places = {name: header.index(heading) for name, heading in best.items() if heading}
                return _rows(islice(_lines(text, delimiter, path), height, None), places, len(header), delimiter)
    raise FlakescopeError(f"{path} has no header row with the columns {', '.join(needed)}")


def _plain(heading: str) -> str:
    """'X (µm)' → 'x_um'."""
    folded = unicodedata.normalize("NFKC", heading).casefold().replace("μ", "u")
    return re.sub(r"microns?|micromet(er|re)s?", "um", "_".join(re.findall(r"[^\W_]+", folded)))


def _lines(text: str, delimiter: str, path: str | Path) -> Iterator[tuple[str, list[str]]]:
    """Where each line that is not blank stands, and its cells."""
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            if len(cells) > MAX_COLUMNS:
                raise csv.Error(f"the limit is {MAX_COLUMNS:,} columns")
            if "".join(cells).strip():
                yield f"{path}, line {reader.line_num}", [cell.strip() for cell in cells]
    except csv.Error as error:
        raise FlakescopeError(f"{path}, line {reader.line_num}: {error}") from None


def _possible_headers(top: list[list[str]]) -> Iterator[tuple[list[str], int]]:
    """Each with the number of lines that are not data if it is the header."""
    for height, (headings, below) in enumerate(zip_longest(top, top[1:]), 1):
        if below and set(below) <= UNITS:
            pairs = zip_longest(headings, below, fillvalue="")
            yield [name if name.endswith(unit) else f"{name}_{unit}" for name, unit in pairs], height + 1
        else:
            yield headings, height


def _rows(lines: Iterator[tuple[str, list[str]]], places: dict[str, int], width: int, delimiter: str) -> list[Row]:
    picked = []
    for where, cells in lines:
        if any(cells[width:]):
            raise FlakescopeError(f"{where} has more cells than the header; are there decimal commas between commas?")
        picked.append(({name: cells[n] if n < len(cells) else "" for name, n in places.items()}, where))
    mark = _decimal_mark([cell for cells, _ in picked for cell in cells.values()], delimiter)
    return [Row(cells, where, mark) for cells, where in picked]


def _decimal_mark(cells: list[str], delimiter: str) -> str:
    """The one that numbers such as 0,5 show. Failing those, spreadsheets with decimal commas use semicolons."""
    decimals = [found for cell in cells if (found := re.fullmatch(r"[-+−]?\d+([.,])\d+", cell))]
    sure = {found[1] for found in decimals if not _COULD_BE_THOUSANDS.fullmatch(found[0].removeprefix("−"))}
    marks = sure or ({found[1] for found in decimals} if delimiter == ";" else set())
    return "," if marks == {","} else "."
