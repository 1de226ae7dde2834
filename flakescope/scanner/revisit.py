"""Close-ups of the best flakes, each centred and checked against what the scan saw."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely
from shapely import Polygon

from flakescope.core.geometry import Affine, PixelToStage
from flakescope.scanner import clock
from flakescope.scanner.calibration import centred
from flakescope.scanner.features import GOOD_MATCH, Mark, grey, reduced_like, warped
from flakescope.scanner.focus import autofocus
from flakescope.scanner.rig import Rig
from flakescope.scanner.settings import RevisitSettings

FIRST_GUESS_S = 5.0
MARK_SHARE = 0.6
SAME_FLAKE = 0.85
"""Once centred. Another flake of about the same size can reach 0.8."""
NEAR_FOCUS_UM = 12.0
CENTRED_UM = 2.0
# Where to look, in fields: twice on the spot, since a frame may be bad, then around it.
SEARCH = np.array([(0, 0), (0, 0), (0.4, 0), (0, 0.4), (-0.4, 0), (0, -0.4)])


@dataclass(frozen=True, eq=False)
class Target:
    key: Any
    outline: Polygon
    crop: np.ndarray
    crop_to_stage: PixelToStage
    z_um: float | None = None


@dataclass(frozen=True, eq=False)
class CloseUp:
    key: Any
    rgb: np.ndarray
    bit_depth: int
    to_stage: PixelToStage
    """In the scan's coordinates: the flake is where its outline says."""
    objective: str
    match: float
    moved_um: tuple[float, float]

    @property
    def verified(self) -> bool:
        return self.match >= SAME_FLAKE


def revisit(rig: Rig, targets: Sequence[Target], settings: RevisitSettings) -> Iterator[CloseUp]:
    """`targets` come best first. Each route holds only as many as there is time for, so the best are never cut off."""
    left = list(targets[: settings.count])
    if left:
        rig.calibration_of(settings.objective)
    began, visited, each_s = clock.now(), 0, FIRST_GUESS_S
    deadline = began + settings.minutes * 60
    while left and clock.now() < deadline:
        count = max(1, int((deadline - clock.now()) / each_s / 1.5))
        batch, left = left[:count], left[count:]
        for index in short_route(rig.goal_um, np.array([target.outline.centroid.coords[0] for target in batch])):
            with rig.timed("revisit"):
                rig.select(settings.objective)
                close_up = _close_up(rig, batch[index])
            yield close_up
            visited += 1
            if clock.now() >= deadline:
                return
        each_s = max((clock.now() - began) / visited, 1e-3)


def short_route(start: np.ndarray, points: np.ndarray) -> list[int]:
    """Nearest neighbours, then stretches reversed for as long as that shortens the way."""
    places = np.vstack([start, points])
    distances = np.linalg.norm(places[:, None] - places, axis=2)
    distances = np.pad(distances, (0, 1))  # A last stop that is next to every other leaves the end open.
    order, unvisited = [0], np.arange(1, len(places))
    while len(unvisited):
        order.append(unvisited[distances[order[-1], unvisited].argmin()])
        unvisited = unvisited[unvisited != order[-1]]
    route, shortened = np.array([*order, len(places)]), True
    while shortened:
        shortened = False
        for i in range(1, len(route) - 2):
            before, first, last, after = route[i - 1], route[i], route[i + 1 : -1], route[i + 2 :]
            gains = (
                distances[before, first] + distances[last, after] - distances[before, last] - distances[first, after]
            )
            if gains.max() > 1e-6:
                end = i + 2 + gains.argmax()
                route[i:end], shortened = route[i:end][::-1], True
    return (route[1:-1] - 1).tolist()


def _close_up(rig: Rig, target: Target) -> CloseUp:
    optics = rig.optics_calibration
    field_um = np.array([optics.width, optics.height]) * optics.pixel_um
    mark = _mark_of(target, optics.to_stage((0, 0)), field_um)
    guess_um = target.z_um if target.z_um is not None else rig.calibration.focus_um
    shift_um, match, focused = np.zeros(2), 0.0, False
    for step in SEARCH:
        rig.move_to(mark.centre_um + step * field_um, None if focused else guess_um)
        focused = focused or any(
            autofocus(rig, rig.z_um, reach_um) is not None
            for reach_um in (max(24 * rig.optics.defocus_um_per_px, NEAR_FOCUS_UM), rig.settings.focus.search_um)
        )
        rgb, to_stage, found_um, match = _look(rig, mark, mark.centre_um + step * field_um)
        if match >= GOOD_MATCH:
            shift_um = found_um
            break
    if np.hypot(*(shift_um - step * field_um)) > CENTRED_UM:
        rgb, to_stage, found_um, match = _look(rig, mark, mark.centre_um + shift_um)
        shift_um = found_um if match >= SAME_FLAKE else np.zeros(2)
    back: Affine = Affine(x0=-shift_um[0], y0=-shift_um[1])
    moved_um = (float(shift_um[0]), float(shift_um[1]))
    return CloseUp(target.key, rgb, rig.camera.bit_depth, to_stage.then(back), rig.objective, match, moved_um)


def _look(rig: Rig, mark: Mark, xy_um: np.ndarray) -> tuple[np.ndarray, PixelToStage, np.ndarray, float]:
    rgb, to_stage = rig.picture_at(xy_um)
    for _ in range(0 if rig.optics.exposure_ms else 3):
        if (rgb[::8, ::8] >= 0.98 * rig.camera.full_scale).mean() > 0.05:
            rig.camera.exposure_ms *= 0.6
            rgb = rig.snap()
    shift_um, match = mark.shift_in(*reduced_like(rgb, to_stage, mark.to_stage))
    return rgb, to_stage, shift_um, match


def _mark_of(target: Target, close: PixelToStage, field_um: np.ndarray) -> Mark:
    """The part of the crop to look for, turned as the camera is: all of the flake, or a corner of a very large one."""
    pixel_um = max(target.crop_to_stage.scale, close.scale)
    crop_px = max(target.crop.shape[:2]) * target.crop_to_stage.scale / pixel_um
    width, height = np.clip(MARK_SHARE * field_um / pixel_um, 8, max(crop_px, 8)).astype(int).tolist()
    matrix = close.matrix[:2, :2] * pixel_um / close.scale
    centre_um = shapely.get_coordinates(target.outline.centroid)[0]
    if target.outline.contains(target.outline.centroid.buffer(MARK_SHARE * field_um.min() / 3)):
        corners = shapely.get_coordinates(target.outline.convex_hull)
        corner_um = corners[np.hypot(*(corners - centre_um).T).argmax()]
        centre_um = _kept_in_crop(target, corner_um, matrix * (width / 2, height / 2))
    to_stage = centred(matrix, (width, height), centre_um)
    return Mark(grey(warped(target.crop, target.crop_to_stage, to_stage, (width, height))), to_stage)


def _kept_in_crop(target: Target, centre_um: np.ndarray, half_sides_um: np.ndarray) -> np.ndarray:
    """The nearest centre for a mark that lies in the crop. Beyond it, the mark would lack what the camera sees."""
    to_crop, size_px = target.crop_to_stage.inverse(), np.array(target.crop.shape[1::-1])
    reach_px = np.minimum(np.abs(to_crop.matrix[:2, :2] @ half_sides_um).sum(axis=1), size_px / 2)
    return target.crop_to_stage(np.clip(to_crop(centre_um), reach_px, size_px - reach_px))
