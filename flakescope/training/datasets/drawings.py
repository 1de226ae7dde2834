"""Masks and scribbles: pictures whose values are labels, each drawn over a picture of the same name."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from PIL import Image, ImageOps

from flakescope.core.errors import FlakescopeError
from flakescope.core.files import read_bytes
from flakescope.core.paths import finder
from flakescope.core.pictures import MAX_FILE_BYTES, decode_picture, pictures_in

MASK_FOLDERS = ("masks", "mask", "labels", "annotations", "semantic_masks")
SCRIBBLE_FOLDER = "scribbles"


@dataclass(frozen=True, eq=False)
class Drawing:
    rgb: np.ndarray
    indices: np.ndarray | None
    """Into its palette, if it has one."""
    transparent: np.ndarray
    format: str | None

    @classmethod
    def read(cls, path: Path) -> Self:
        content = read_bytes(path, MAX_FILE_BYTES)
        rgb, image = decode_picture(content, str(path)), Image.open(io.BytesIO(content))
        indices, transparent = None, np.zeros(rgb.shape[:2], bool)
        if image.mode == "P" or image.has_transparency_data:
            try:
                upright = ImageOps.exif_transpose(image)
                indices = np.array(upright) if image.mode == "P" else None
                transparent |= np.asarray(upright.convert("RGBA"))[..., 3] == 0
            except (OSError, ValueError, SyntaxError) as error:
                raise FlakescopeError(f"{path} is broken: {error}") from None
        return cls(rgb, indices, transparent, image.format)


def photographs_in(root: Path) -> list[Path]:
    """The pictures in and below `root`, without its folders of masks and scribbles."""
    drawn = (*MASK_FOLDERS, SCRIBBLE_FOLDER)
    return [file for file in pictures_in([root]) if file.relative_to(root).parts[0].casefold() not in drawn]


def paired(drawings: Path, root: Path) -> Iterator[tuple[Path, Path]]:
    """Each file in the folder `drawings`, with its picture in or below `root`. Other pictures are left out."""
    files = pictures_in([drawings])
    own = {file.resolve() for file in files}
    find = finder([file for file in photographs_in(root) if file.resolve() not in own], root)
    for file in files:
        bare = re.sub(r"^mask[-_ ]|[-_ ](mask|label|seg)$", "", file.stem, flags=re.IGNORECASE)
        folder = file.parent.relative_to(drawings)
        found = find(str(folder / file.stem)) or find(str(folder / bare))
        if len(found) != 1:
            there = f"there are {found[0]} and {found[1]}" if found else f"there is none in {root}"
            raise FlakescopeError(f"{file} needs one picture named {bare}; {there}")
        yield file, found[0]
