"""Where the pictures of a folder were taken: by a CSV, by their own tags, or nowhere known."""

import math
from dataclasses import replace
from pathlib import Path

from flakescope.app.scan.config import FolderConfig
from flakescope.app.scan.orientation import axes_of, measure_axes
from flakescope.app.scan.sources import Source, sources_in
from flakescope.core.errors import FlakescopeError
from flakescope.core.paths import finder
from flakescope.core.tables import Row, read_table

SPACING_PX = 20_000
"""Pictures of no known position are laid out this far apart, so that their flakes never join."""
MAX_COORDINATE_UM = 1e6
NOT_PLACED = "no stage positions, so x and y are not places on the chip, and a flake in two pictures counts twice."
NOT_ORIENTED = (
    "no overlap shows how the stage's axes lie in the pictures, so x is taken to run right and y down. "
    "If that is wrong, so are the flakes' places: give angle_deg and mirrored."
)
COLUMNS = {
    "file": ("filename", "file_name", "image", "picture", "path", "name"),
    **{f"{axis}_um": (f"stage_{axis}_um", f"{axis}positionum") for axis in "xy"},
    **{f"{axis}_mm": (f"stage_{axis}_mm",) for axis in "xy"},
    **{axis: (f"stage_{axis}",) for axis in "xy"},
}


def place_sources(config: FolderConfig) -> tuple[list[Source], str]:
    """The folder's pictures, each with a place; and a caveat if anything about those places is made up."""
    sources = list(sources_in(config.pictures, config.pixel_um))
    if config.positions:
        sources = _placed_by_table(sources, config.pictures, config.positions)
    centres = {source.centre_um for source in sources}
    if None in centres or len(centres) == 1 < len(sources):  # A manual stage always reads the same.
        return _laid_out(sources), NOT_PLACED
    if config.angle_deg is not None or config.mirrored:
        return [replace(s, axes=axes_of(s.pixel_um, config.angle_deg or 0, config.mirrored)) for s in sources], ""
    if all(source.axes for source in sources):
        return sources, ""
    if len({source.pixel_um for source in sources}) == 1 and (axes := measure_axes(sources, config.pictures)):
        return [replace(source, axes=axes) for source in sources], ""
    return sources, NOT_ORIENTED


def _laid_out(sources: list[Source]) -> list[Source]:
    columns = math.ceil(math.sqrt(len(sources)))
    step_um = SPACING_PX * max(source.pixel_um for source in sources)
    return [replace(s, centre_um=(n % columns * step_um, n // columns * step_um)) for n, s in enumerate(sources)]


def _placed_by_table(sources: list[Source], folder: Path, table: Path) -> list[Source]:
    """A row names its picture by the end of its path, with or without the extension, in any case."""
    find = finder((folder / source.file for source in sources), folder)
    centres: dict[Path, tuple[float, float]] = {}
    for row in read_table(table, COLUMNS, optional=[name for name in COLUMNS if name != "file"]):
        matches = find(row.cells["file"])
        if len(matches) != 1 or matches[0] in centres:
            fault = (
                "is not in the folder" if not matches else "could be several pictures" if matches[1:] else "comes twice"
            )
            raise FlakescopeError(f"{row.where}: {row.cells['file']!r} {fault}")
        centres[matches[0]] = _coordinate_um(row, "x"), _coordinate_um(row, "y")
    if missing := [source.file for source in sources if folder / source.file not in centres]:
        raise FlakescopeError(f"{table} has no row for {len(missing)} of the pictures, such as {missing[0]}")
    return [replace(source, centre_um=centres[folder / source.file]) for source in sources]


def _coordinate_um(row: Row, axis: str) -> float:
    for column, factor in ((f"{axis}_um", 1), (f"{axis}_mm", 1000), (axis, 1)):
        if column in row.cells:
            if abs(value_um := row.number(column) * factor) > MAX_COORDINATE_UM:
                raise FlakescopeError(f"{row.where}: {column} is more than a metre from the origin; is it in nm?")
            return value_um
    raise FlakescopeError(f"{row.where}: the table needs a column {axis}_um or {axis}_mm")
