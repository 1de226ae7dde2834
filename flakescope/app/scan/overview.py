"""A holder at low magnification, kept with its scan so that people can correct what was found in it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np
from shapely import Polygon

from flakescope.app.lab import Lab
from flakescope.app.scan.control import folder_of, picture_of
from flakescope.core.errors import NotFound
from flakescope.core.files import write_atomically
from flakescope.core.geometry import Affine, Outline, PixelToStage
from flakescope.core.masks import Window
from flakescope.core.pictures import write_picture
from flakescope.core.terrace import Value

MARGIN_PX = 20


class Overview(Value):
    picture: str
    """Its path in the lab."""
    matrix: tuple[tuple[float, float, float], tuple[float, float, float]]
    outlines_um: tuple[Outline, ...]
    """In the stage's frame and in reading order. The first is chip number 1."""

    @property
    def to_stage(self) -> PixelToStage:
        return Affine.from_matrix(self.matrix)

    @classmethod
    def keep(cls, lab: Lab, scan_id: int, rgb: np.ndarray, to_stage: PixelToStage, outlines: Sequence[Polygon]) -> Self:
        picture = picture_of(scan_id, "mosaic.jpg")
        write_picture(lab.pictures.file(picture), rgb)
        overview = cls(picture=picture, matrix=to_stage.matrix[:2].tolist(), outlines_um=tuple(outlines))
        write_atomically(_file(lab, scan_id), overview.model_dump_json().encode())
        return overview

    @classmethod
    def exists(cls, lab: Lab, scan_id: int) -> bool:
        return _file(lab, scan_id).exists()

    @classmethod
    def of(cls, lab: Lab, scan_id: int) -> Self:
        if not cls.exists(lab, scan_id):
            raise NotFound(f"scan {scan_id} has no overview")
        return cls.model_validate_json(_file(lab, scan_id).read_bytes())

    def cut(self, mosaic: np.ndarray, outline_um: Polygon) -> tuple[np.ndarray, PixelToStage] | None:
        """The part of the picture that shows a chip, if any does."""
        window = Window.around(self.to_stage.inverse().apply(outline_um)).grown(MARGIN_PX, mosaic.shape)
        if min(window.width, window.height) <= 0:
            return None
        shift: Affine = Affine(x0=window.left, y0=window.top)
        return np.ascontiguousarray(mosaic[window.slices]), shift.then(self.to_stage)


def _file(lab: Lab, scan_id: int) -> Path:
    return folder_of(lab, scan_id) / "overview.json"
