"""The engines, and how `auto` combines them: the scout proposes, and the larger networks give second opinions."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from flakescope.core.masks import Window
from flakescope.core.model import Model
from flakescope.core.terrace import EngineName
from flakescope.vision.engine import Engine, Patch, Region
from flakescope.vision.measure import colour_of
from flakescope.vision.rig_belief import scatter
from flakescope.vision.scout import Scout

Opinion = tuple[Patch, list[Region]]

CPU_WINDOW_PX = 192
CPU_SMALLEST_PX = 1500
"""Without a GPU, a picture's best terrace gets a second opinion if it fits the one and has the area of the other."""
SAME_IOU = 0.5
CONFIDENT = 0.6


def make_engine(name: EngineName, model: Model, device: str, threads: int) -> Engine:
    """For `auto`, its first stage."""
    if name == "maskterial":
        from flakescope.vision.maskterial.engine import MaskTerial

        return MaskTerial.load(model, device, threads)
    if name == "tacos":
        from flakescope.vision.tacos import Tacos

        return Tacos(model, device, threads)
    return Scout(model, device, threads)


class SecondOpinions:
    """MaskTerial confirms, splits and adds terraces; a lab's TACoS rescores and adds. Neither drops one."""

    def __init__(self, model: Model, device: str, threads: int) -> None:
        self._sees_all = device == "cuda"
        self._maskterial = make_engine("maskterial", model, device, threads) if "maskterial" in model.parts else None
        self._tacos = None
        if "tacos" in model.parts:
            from flakescope.vision.tacos import Tacos

            self._tacos = Tacos(model, device, threads)

    def revise(self, pictures: Sequence[Sequence[Opinion]]) -> None:
        """Changes the regions in place."""
        chosen = [opinion for picture in pictures for opinion in (picture if self._sees_all else _best(picture))]
        patches = [patch for patch, _ in chosen]
        if self._maskterial and chosen:
            for (patch, regions), others in zip(chosen, self._maskterial(patches), strict=True):
                regions[:] = _with_instances(patch, regions, others)
        if self._tacos and chosen:
            for (patch, regions), flake in zip(chosen, self._tacos.maps(patches), strict=True):
                rescored = [_rescored(patch, region, flake) for region in regions]
                regions[:] = rescored + _new(regions, self._tacos.regions(patch, flake))


def _best(picture: Sequence[Opinion]) -> list[Opinion]:
    """The surroundings of the best terrace that is small enough, if it is worth the time."""
    affordable = [
        (region.score * region.area_px, Patch(patch.view, around), regions)
        for patch, regions in picture
        for region in regions
        if max((around := _around(region, patch)).width, around.height) <= CPU_WINDOW_PX
    ]
    best = sorted(affordable, key=lambda entry: entry[0])[-1:]
    return [(patch, regions) for merit, patch, regions in best if merit >= CPU_SMALLEST_PX]


def _around(region: Region, patch: Patch) -> Window:
    return region.window.grown(8, patch.view.rgb.shape).aligned(4)


def _with_instances(patch: Patch, regions: list[Region], instances: list[Region]) -> list[Region]:
    revised = []
    for region in regions:
        shared = [(other, region.shared_px(other)) for other in instances]
        parts = [other for other, px in shared if other.score >= CONFIDENT and px >= 0.8 * other.area_px]
        if sum(part.area_px for part in parts) >= 0.8 * region.area_px and _has_step(patch, parts):
            revised += [replace(part, score=(part.score + region.score) / 2) for part in parts]
        elif twins := [other for other, px in shared if px >= SAME_IOU * (region.area_px + other.area_px - px)]:
            score = region.score + (1 - region.score) * twins[0].score / 2
            revised.append(replace(region, score=score, engine=f"{region.engine}+{twins[0].engine}"))
        else:
            revised.append(region)
    return revised + _new(regions, instances)


def _has_step(patch: Patch, parts: list[Region]) -> bool:
    """Whether the parts differ in contrast by more than one terrace does."""
    if len(parts) < 2:
        return False
    colours = np.array([colour_of(patch.view, part)[0] for part in parts])
    return bool(np.ptp(colours, axis=0).max() > 4 * scatter(colours).mean())


def _new(regions: list[Region], others: list[Region]) -> list[Region]:
    """The confident ones among `others` that lie where nothing was found. One opinion ranks below two."""
    return [
        replace(other, score=other.score * CONFIDENT)
        for other in others
        if other.score >= CONFIDENT and sum(map(other.shared_px, regions)) < 0.2 * other.area_px
    ]


def _rescored(patch: Patch, region: Region, flake: np.ndarray) -> Region:
    if region.window & patch.window != region.window:
        return region
    share = flake[region.window.shifted(-patch.window.left, -patch.window.top).slices][region.mask].mean()
    return replace(region, score=float(np.sqrt(region.score * share)))
