"""The pictures in a folder, with what their files say about scale and place."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tifffile
from pydantic import BaseModel, ConfigDict

from flakescope.core.errors import FlakescopeError
from flakescope.core.files import read_bytes
from flakescope.core.geometry import Affine, PixelToStage
from flakescope.core.pictures import MAX_FILE_BYTES, MAX_PIXELS, decode_picture, pictures_in
from flakescope.scanner.calibration import centred

MICRO_MANAGER_TAG = 51123
MAX_FILES = 200_000

Axes = tuple[float, float, float, float]
"""A 2×2 matrix, row by row, from an offset in the picture to an offset on the stage."""


@dataclass(frozen=True)
class Source:
    file: str
    """Relative to the folder."""
    page: int | None
    """Of a Micro-Manager TIFF, which may hold many positions."""
    pixel_um: float
    axes: Axes | None
    """If None, stage x is taken to run right and y down."""
    centre_um: tuple[float, float] | None

    def to_stage(self, width: int, height: int) -> PixelToStage:
        matrix = np.reshape(self.axes, (2, 2)) if self.axes else np.eye(2) * self.pixel_um
        return centred(matrix, (width, height), self.centre_um or (0, 0))

    def read(self, folder: Path) -> tuple[np.ndarray, bytes | None]:
        """The pixels, and the file itself if it is a JPEG, which can then be stored with no second loss."""
        if self.page is not None:
            return _read_page(folder / self.file, self.page), None
        content = read_bytes(folder / self.file, MAX_FILE_BYTES)
        return decode_picture(content, self.file), content if content.startswith(b"\xff\xd8") else None


class _Tags(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    XPositionUm: float | None = None
    YPositionUm: float | None = None
    PixelSizeUm: float = 0
    PixelSizeAffine: str = ""

    @property
    def centre_um(self) -> tuple[float, float] | None:
        return None if self.XPositionUm is None or self.YPositionUm is None else (self.XPositionUm, self.YPositionUm)

    def axes(self, pixel_um: float) -> Axes | None:
        with suppress(ValueError):
            xx, xy, _, yx, yy, _ = map(float, self.PixelSizeAffine.split(";"))
            # An affine that was never measured is the identity. Micro-Manager too trusts it only within 10%.
            if math.isclose(Affine(xx, xy, 0, yx, yy).scale, pixel_um, rel_tol=0.1):
                return xx, xy, yx, yy
        return None


def sources_in(folder: Path, pixel_um: float | None) -> Iterator[Source]:
    """`pixel_um` overrules what the files say."""
    if not folder.is_dir():
        raise FlakescopeError(f"{folder} is not a folder")
    files = pictures_in([folder])
    if not 0 < len(files) <= MAX_FILES:
        raise FlakescopeError(
            f"{folder} has {len(files):,} JPEG, PNG, TIFF or BMP files; a scan takes 1 to {MAX_FILES:,}"
        )
    for file in files:
        for page, tags in _micro_manager_pages(file) or [(None, _Tags())]:
            if (size_um := pixel_um or tags.PixelSizeUm) <= 0:
                raise FlakescopeError(
                    f"{file} does not say how large a pixel is on the chip: give pixel_um (--pixel-um)"
                )
            yield Source(file.relative_to(folder).as_posix(), page, size_um, tags.axes(size_um), tags.centre_um)


def _micro_manager_pages(file: Path) -> list[tuple[int | None, _Tags]]:
    """Nothing for any other file. A broken one is reported when its turn comes to be read."""
    if file.suffix.lower() in (".tif", ".tiff"):
        with suppress(Exception), tifffile.TiffFile(file) as tiff:
            tags = (page.aspage().tags.valueof(MICRO_MANAGER_TAG) for page in tiff.pages)
            return [(number, _Tags.model_validate(each)) for number, each in enumerate(tags) if each]
    return []


def _read_page(file: Path, number: int) -> np.ndarray:
    """Micro-Manager fills a TIFF with up to 4 GB of pages, so only one is read."""
    try:
        with tifffile.TiffFile(file) as tiff:
            page = tiff.pages[number].aspage()
            if page.samplesperpixel < 3 or page.dtype not in (np.uint8, np.uint16) or page.size > 4 * MAX_PIXELS:
                raise ValueError(f"it must be in colour, of 8 or 16 bits and at most {MAX_PIXELS / 1e6:g} megapixels")
            return np.ascontiguousarray(np.moveaxis(page.asarray(), page.axes.index("S"), 2)[..., :3])
    except Exception as error:  # On a damaged file, tifffile raises many kinds.
        raise FlakescopeError(f"cannot read picture {number + 1} of {file}: {error}") from None
