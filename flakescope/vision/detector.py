"""Pictures in, measured terraces out."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Self

import numpy as np

from flakescope.core.errors import FlakescopeError
from flakescope.core.masks import outline_of
from flakescope.core.model import Model
from flakescope.core.pictures import MAX_PIXELS, read_picture
from flakescope.core.terrace import Analysis, Rgb, Search, Terrace
from flakescope.optics.materials import material_name
from flakescope.vision.cascade import SecondOpinions, make_engine
from flakescope.vision.contrast import View
from flakescope.vision.engine import SMALLEST_PX, Patch, Region
from flakescope.vision.measure import colour_of
from flakescope.vision.recheck import reconciled
from flakescope.vision.runtime import choose_device, one_blas_thread
from flakescope.vision.scout import Scout
from flakescope.vision.screen import Screen
from flakescope.vision.thickness import Ladder

Picture = np.ndarray | str | Path

SMALLEST_UM2 = 30
LEAST_CLEAN_SCORE = 0.28
"""Of an engine's score times cleanliness."""
LEAST_WANTED_CHANCE = 0.02
"""Terraces less likely than this to be wanted, before their chip is fitted, are dropped."""


class Detector:
    """Finds terraces of one material.

    >>> terraces = Detector(material="graphene", oxide_nm=90, pixel_um=0.3844, layers=(1, 4))(rgb)
    """

    def __init__(
        self,
        material: str,
        oxide_nm: float | None = None,
        pixel_um: float | None = None,
        layers: int | str | tuple[int, int] | None = None,
        thickness_nm: str | tuple[float, float] | None = None,
        engine: str = "auto",
        model: Model | str | Path | None = None,
        device: str = "auto",
        threads: int = 0,
    ) -> None:
        wanted = {"layers": layers, "thickness_nm": thickness_nm, "engine": engine}
        self.search = Search.check({"material": material, "oxide_nm": oxide_nm, "pixel_um": pixel_um, **wanted})
        model = model if isinstance(model, Model) else Model(model)
        self.model = model.for_material(material_name(material))
        self.device = choose_device(device)
        self.ladder = Ladder(self.search, self.model)
        area_px = SMALLEST_UM2 / self.search.pixel_um**2 if self.search.pixel_um else 200
        self.smallest_px = min(max(area_px, SMALLEST_PX), 300)
        self.screen = Screen(self.ladder, self.smallest_px)
        self.engine = make_engine(self.search.engine, self.model, self.device, threads)
        self._second = SecondOpinions(self.model, self.device, threads) if self.search.engine == "auto" else None

    @classmethod
    def for_search(cls, search: Search, model: Model | None = None, device: str = "auto", threads: int = 0) -> Self:
        return cls(**search.model_dump(), model=model, device=device, threads=threads)

    def __call__(self, picture: Picture) -> list[Terrace]:
        """The wanted terraces of one RGB array or picture file, best first."""
        return self.conclude([self.analyse_views([self.view(picture)], with_debris=False)[0]])[0]

    def analyse(
        self,
        pictures: Sequence[Picture],
        substrates: Sequence[Rgb | None] | None = None,
        bit_depths: Sequence[int | None] | None = None,
        earlier: Sequence[Sequence[Terrace]] = (),
    ) -> list[Analysis]:
        """Every terrace that could be wanted, with a first thickness, which `conclude` then settles.

        `substrates` are the colours that bare substrate is expected to have. Without one, a flake that covers most of
        a picture is taken for the substrate. `earlier` terraces stay unless the scout rules them out.
        """
        unknown = [None] * len(pictures)
        views = list(map(self.view, pictures, substrates or unknown, bit_depths or unknown))
        analyses = self.analyse_views(views)
        for n, known in enumerate(earlier):
            if known and isinstance(self.engine, Scout):
                terraces = reconciled(views[n], self.engine, analyses[n].terraces, known)
                analyses[n] = analyses[n].model_copy(update={"terraces": tuple(terraces)})
        return analyses

    @one_blas_thread()
    def conclude(self, analyses: Sequence[Analysis]) -> list[list[Terrace]]:
        """The wanted terraces of each picture, their thickness fitted to all the pictures as one chip."""
        found = [(n, terrace) for n, analysis in enumerate(analyses) for terrace in analysis.terraces]
        chip = self.ladder.read_chip(
            [terrace.contrast for _, terrace in found],
            [terrace.area_px for _, terrace in found],
            [analyses[n].substrate_rgb for n, _ in found],
            scores=[terrace.score for _, terrace in found],
        )
        terraces: list[list[Terrace]] = [[] for _ in analyses]
        for (n, terrace), thickness, wanted in zip(found, chip.thicknesses, chip.wanted, strict=True):
            if wanted:
                terraces[n].append(terrace.model_copy(update={"thickness": thickness}))
        return terraces

    @staticmethod
    def view(picture: Picture, substrate: Rgb | None = None, bit_depth: int | None = None) -> View:
        if isinstance(picture, str | Path):
            return View(_checked(read_picture(picture), str(picture)), substrate, bit_depth)
        return View(_checked(np.asarray(picture), "the picture"), substrate, bit_depth)

    @one_blas_thread()
    def analyse_views(self, views: list[View], with_debris: bool = True) -> list[Analysis]:
        screens = [self.screen(view) for view in views]
        patches = [
            Patch(view, window, self.smallest_px, self.ladder.least_step)
            for view, seen in zip(views, screens, strict=True)
            for window in seen.windows
        ]
        answers = zip(patches, self.engine(patches), strict=True)
        opinions = [
            [
                (patch, [r for r in regions if r.area_px >= self.smallest_px and seen.hit(r)])
                for patch, regions in islice(answers, len(seen.windows))
            ]
            for seen in screens
        ]
        if self._second:
            self._second.revise(opinions)
        analyses = []
        for view, screened, opinion in zip(views, screens, opinions, strict=True):
            terraces = self._terraces(view, [region for _, regions in opinion for region in regions])
            analyses.append(
                Analysis(
                    terraces=tuple(terraces),
                    debris_px=screened.debris() if with_debris else (),
                    substrate_rgb=view.substrate_rgb,
                    screened_share=sum(w.width * w.height for w in screened.windows) / (view.rgb.size // 3),
                    doubt=1 - float(np.prod([1 - _doubt(terrace) for terrace in terraces])),
                )
            )
        return analyses

    def _terraces(self, view: View, regions: list[Region]) -> list[Terrace]:
        if not regions:
            return []
        colours = [colour_of(view, region) for region in regions]
        readings = self.ladder.first_reading([contrast for contrast, _ in colours], view.substrate_rgb)
        terraces = []
        for region, (contrast, cleanliness), reading in zip(regions, colours, readings, strict=True):
            could_be_wanted = reading.wanted or (reading.thickness and reading.wanted_chance >= LEAST_WANTED_CHANCE)
            if could_be_wanted and region.score * cleanliness >= LEAST_CLEAN_SCORE:
                evidence = (cleanliness, reading.flake_chance, reading.wanted_chance)
                terraces.append(
                    Terrace(
                        outline_px=outline_of(region.mask, region.window.left, region.window.top),
                        contrast=contrast,
                        score=round(region.score * float(np.prod([0.6 + 0.4 * min(x, 1) for x in evidence])), 4),
                        cleanliness=cleanliness,
                        thickness=reading.thickness,
                        engine=region.engine,
                        pixel_um=self.search.pixel_um,
                    )
                )
        return sorted(terraces, key=lambda terrace: -terrace.score)


def _doubt(terrace: Terrace) -> float:
    """Highest for a large terrace with a middling score."""
    return 2 * terrace.score * (1 - terrace.score) * terrace.area_px / (terrace.area_px + 1000)


def _checked(picture: np.ndarray, name: str) -> np.ndarray:
    if picture.ndim == 2 or (picture.ndim == 3 and picture.shape[2] < 3):
        raise _grey(name)
    if picture.ndim != 3 or picture.shape[2] > 4 or not picture.size:
        raise FlakescopeError(f"{name} has the shape {picture.shape}; it must be (height, width, 3), in RGB order")
    if picture.dtype not in (np.uint8, np.uint16):
        raise FlakescopeError(f"{name} holds {picture.dtype}; it must hold uint8 or uint16, as the camera gave it")
    if picture.shape[0] * picture.shape[1] > MAX_PIXELS:
        raise FlakescopeError(f"{name} has more than the limit of {MAX_PIXELS / 1e6:g} megapixels")
    rgb = np.ascontiguousarray(picture[..., :3])
    # A frame of one value is a blank, not a grey picture: bulk or the holder may fill a tile.
    if not any((part[..., 1:] != part[..., :1]).any() for part in (rgb[::37, ::37], rgb)) and np.ptp(rgb):
        raise _grey(name)
    return rgb


def _grey(name: str) -> FlakescopeError:
    return FlakescopeError(f"{name} is grey; flakes are found and measured by colour, so it must be an RGB picture")
