"""One printable page that leads from a corner of a chip to a flake, by pictures at rising magnification."""

import math
import textwrap
from typing import Any

import numpy as np
import shapely
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from flakescope.app.drawing import Bounds, brightened, frame, label, render, show, square_around, trace
from flakescope.app.lab import Lab
from flakescope.app.locate.landmarks import Landmark, landmarks_for
from flakescope.core.terrace import thickness_text
from flakescope.db.records import Flake

A4_INCHES = (8.27, 11.69)
STEPS = 6
LANDMARKS = 8
PANEL_PX = 600
CORNER_VIEW_UM = 500
MARK, NEXT = "yellow", "white"
SPACING: dict[str, Any] = {"left": 0.05, "right": 0.95, "wspace": 0.05, "hspace": 0.12}


def route_sheet(lab: Lab, flake_id: int, format: str = "pdf") -> bytes:
    flake, outline = lab.flake(flake_id), lab.outline(flake_id)
    landmarks = landmarks_for(lab, flake_id)
    corners = [mark for mark in landmarks if mark.kind == "corner"]
    corners = corners if len(corners) > 1 else []  # The way starts along an edge between two.
    figure = Figure(A4_INCHES)
    figure.text(0.05, 0.965, _heading(flake), fontsize=11, weight="bold", va="top")
    figure.text(0.05, 0.94, textwrap.fill(_directions(flake, corners), 125), fontsize=8, va="top")
    route = figure.subplots(2, 3, gridspec_kw={"top": 0.885, "bottom": 0.445} | SPACING).ravel()
    views = _views(lab, flake, outline, corners)
    for step, (axes, view) in enumerate(zip(route, views, strict=True), 1):
        _picture(axes, lab, flake.chip, view, f"{step}.  {view[2] - view[0]:.0f} µm across")
        if step < STEPS:
            trace(axes, shapely.box(*views[step]), NEXT, linewidth=0.7)
        _mark_flake(axes, outline, view)
    for mark in landmarks:
        route[0].plot(mark.x_um, mark.y_um, "+", color="cyan", markersize=5)
        label(route[0], (mark.x_um, mark.y_um), mark.name, "cyan")
    if corners:
        for axes in route[:2]:
            trace(axes, shapely.LineString(_way(flake, corners)[2]), MARK, linestyle="--", linewidth=0.7)
    _draw_landmarks(figure, lab, flake, landmarks)
    return render(figure, format)


def _heading(flake: Flake) -> str:
    place = "".join(f", {word} {value}" for word, value in (("box", flake.box), ("slot", flake.slot)) if value)
    kind = f"{thickness_text(flake.layers, flake.thickness_nm)} {flake.material}"
    return f"Flake {flake.id}: {kind}, {flake.area_um2:.0f} µm², on {flake.chip}{place}"


def _way(flake: Flake, corners: list[Landmark]) -> tuple[Landmark, Landmark, np.ndarray]:
    """The nearest corner, its neighbour, and a path along the edge between them and then straight inwards."""
    places, goal = np.array([(corner.x_um, corner.y_um) for corner in corners]), np.array([flake.x_um, flake.y_um])
    start = int(np.argmin(np.hypot(*(places - goal).T)))
    ways = []
    for end in ((start + 1) % len(corners), start - 1):
        edge = shapely.LineString([places[start], places[end]])
        turn = shapely.get_coordinates(edge.interpolate(edge.project(shapely.Point(goal))))[0]
        ways.append((corners[start], corners[end], np.array([places[start], turn, goal])))
    return min(ways, key=lambda way: math.dist(*way[2][1:]))


def _directions(flake: Flake, corners: list[Landmark]) -> str:
    pictures = "Each white square is the next picture. Your microscope may show them turned or mirrored."
    if not corners:
        return f"The scan does not show the chip's corners, so start from one of the large flakes below. {pictures}"
    start, end, (corner, turn, goal) = _way(flake, corners)
    return (
        f"From corner {start.name}, follow the edge towards corner {end.name} for {math.dist(corner, turn):.0f} µm, "
        f"then go {math.dist(turn, goal):.0f} µm straight into the chip. {pictures}"
    )


def _views(lab: Lab, flake: Flake, outline: shapely.Geometry, corners: list[Landmark]) -> list[Bounds]:
    """The chip, the way from the corner, and then even steps down to the flake."""
    closest = square_around(outline, 15)
    chip = lab.chips.get(flake.chip).outline_um or outline.buffer(2000)
    views = [square_around(chip, 0.08 * math.sqrt(chip.area))]
    if corners:
        way = shapely.LineString(_way(flake, corners)[2]) | outline
        views.append(square_around(way, max(0.12 * way.length, 4 * (closest[2] - closest[0]))))
    widths = np.geomspace(views[-1][2] - views[-1][0], closest[2] - closest[0], STEPS - len(views) + 1)[1:]
    return views + [square_around(shapely.box(*closest).centroid, width / 2) for width in widths]


def _picture(axes: Axes, lab: Lab, chip: str, view: Bounds, title: str) -> None:
    rgb, to_chip = lab.mosaic(chip, view, PANEL_PX)
    show(axes, brightened(rgb), to_chip)
    frame(axes, view, title)


def _mark_flake(axes: Axes, outline: shapely.Geometry, view: Bounds) -> None:
    """A line that stands off the flake, so that its faint edge can still be seen."""
    trace(axes, outline.convex_hull.buffer((view[2] - view[0]) / 40), MARK, linewidth=0.7)


def _draw_landmarks(figure: Figure, lab: Lab, flake: Flake, landmarks: list[Landmark]) -> None:
    corners = [mark for mark in landmarks if mark.kind == "corner"][: LANDMARKS // 2]
    shown = corners + [mark for mark in landmarks if mark.kind == "flake"]
    if not shown:
        return
    example = " ".join(f"--at {mark.name}=X,Y" for mark in shown[:3])
    advice = "With stage readings: centre three crosses that are far apart, note what the stage reads, and run"
    figure.text(0.05, 0.425, f"{advice}\nflakescope locate {flake.id} {example}", fontsize=8, va="top")
    grid = figure.add_gridspec(2, LANDMARKS // 2, top=0.375, bottom=0.045, **SPACING | {"hspace": 0.32})
    for index, mark in enumerate(shown):
        axes = figure.add_subplot(grid[index])
        view = square_around(shapely.Point(mark.x_um, mark.y_um), (mark.size_um or CORNER_VIEW_UM / 2) + 20)
        _picture(axes, lab, flake.chip, view, f"{mark.kind} {mark.name}")
        axes.plot(mark.x_um, mark.y_um, "+", color="cyan", markersize=12)
        axes.set_xlabel("x ________   y ________", fontsize=7, labelpad=7)
