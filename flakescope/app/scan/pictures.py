"""The pictures that a scan leaves: the numbered overview, a map of each chip, and a sheet of the best flakes."""

import math
from collections.abc import Sequence

import numpy as np
import shapely
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import AutoLocator

from flakescope.app.drawing import frame, label, show, square_around, trace
from flakescope.app.lab import Lab
from flakescope.app.scan.overview import Overview
from flakescope.core.geometry import Affine, PixelToChip
from flakescope.core.terrace import thickness_text
from flakescope.db.records import Flake, Survey, footprint

MAP_PX = 1400
MARKED_FLAKES = 2000
NAMED_FLAKES = 20
SHEET_COLUMNS = 4
CROP_MARGIN_UM = 15


def draw_overview(mosaic: np.ndarray, overview: Overview) -> Figure:
    figure, axes = _showing(mosaic, overview.to_stage, "Overview")
    for number, outline in enumerate(overview.outlines_um, 1):
        trace(axes, outline, "yellow")
        label(axes, outline.representative_point().coords[0], f"chip {number}", "yellow")
    for axis, name in ((axes.xaxis, "x"), (axes.yaxis, "y")):  # To read an outline_um from.
        axis.set(major_locator=AutoLocator(), label_text=f"stage {name} (µm)")
    return figure


def draw_chip_map(lab: Lab, survey: Survey) -> Figure:
    """Rings grow with a flake's area, and the largest carry their ids. Tiles without a result are outlined in red."""
    figure, axes = _showing(*_background(lab, survey), f"{survey.chip}: {lab.count(chip=survey.chip):,} flakes")
    missed = [tile for state in ("failed", "gap") for tile in lab.tiles.all(survey=survey.id, state=state)]
    if missed:
        boxes = [survey.stage_to_chip.apply(tile.footprint_um) for tile in missed]
        trace(axes, shapely.union_all(boxes), "red")
    flakes = lab.flakes(chip=survey.chip, limit=MARKED_FLAKES)
    sizes = [20 + 2 * math.sqrt(flake.area_um2) for flake in flakes]
    axes.scatter([f.x_um for f in flakes], [f.y_um for f in flakes], sizes, "none", edgecolors="yellow", linewidths=0.7)
    for flake in flakes[:NAMED_FLAKES]:
        label(axes, (flake.x_um, flake.y_um), str(flake.id), offset=(6, 6))
    return figure


def _showing(rgb: np.ndarray, to_um: Affine, title: str) -> tuple[Figure, Axes]:
    height, width = rgb.shape[:2]
    figure = Figure((9, 9 * min(height / width, 1.4) + 0.5), layout="constrained")
    axes = figure.subplots()
    step = math.ceil(max(height, width) / MAP_PX)
    spread: Affine = Affine(xx=step, yy=step)
    show(axes, rgb[::step, ::step], spread.then(to_um))
    frame(axes, footprint(to_um, width, height).bounds, title)
    return figure, axes


def _background(lab: Lab, survey: Survey) -> tuple[np.ndarray, PixelToChip]:
    """The overview is as fine as a map needs, and saves reading every tile again while the stage waits."""
    if survey.overview and survey.overview_to_stage:
        return lab.pictures.read(survey.overview), survey.overview_to_stage.then(survey.stage_to_chip)
    return lab.mosaic(survey.chip, max_px=MAP_PX)


def draw_contact_sheet(lab: Lab, flakes: Sequence[Flake]) -> Figure:
    """The dotted terrace is the one whose measures are given."""
    rows = math.ceil(len(flakes) / SHEET_COLUMNS)
    figure = Figure((2.4 * SHEET_COLUMNS, 2.6 * rows))
    grid = figure.add_gridspec(
        rows, SHEET_COLUMNS, left=0.01, right=0.99, bottom=0.01, top=1 - 0.15 / rows, wspace=0.04
    )
    for place, flake in enumerate(flakes):
        axes = figure.add_subplot(grid[place])
        outline = lab.outline(flake.id)
        bounds = square_around(outline, CROP_MARGIN_UM)
        show(axes, *lab.mosaic(flake.chip, bounds, max_px=400))
        [terrace] = (each for each in lab.terraces(flake.id) if each.id == flake.terrace)
        trace(axes, terrace.outline_um, "white", linewidth=0.5, linestyle=":")
        measures = f"{thickness_text(flake.layers, flake.thickness_nm)}, {flake.area_um2:,.0f} µm²"
        frame(axes, bounds, f"{flake.id} on {flake.chip[:24]}\n{measures}")
    return figure
