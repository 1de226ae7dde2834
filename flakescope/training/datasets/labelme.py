"""labelme's files: one JSON for each picture, often with the picture inside."""

import base64
import math
from pathlib import Path, PureWindowsPath
from typing import Annotated, Any

import shapely
from pydantic import FailFast, Field, PositiveInt

from flakescope.core.documents import Document
from flakescope.core.errors import FlakescopeError
from flakescope.core.masks import Window
from flakescope.core.pictures import decode_picture
from flakescope.training.datasets.labelled import (
    Find,
    Label,
    LabelledPicture,
    blaming,
    checked_shape,
    labels_with_pixels,
    layers_named,
    names_a_flake,
)
from flakescope.training.datasets.runs import Runs, check_memory

Coordinate = Annotated[float, Field(ge=-1e9, le=1e9)]


class _Shape(Document):
    label: str
    points: Annotated[list[tuple[Coordinate, Coordinate]], Field(min_length=1), FailFast()]
    shape_type: str | None = None
    mask: str | None = None

    def polygon(self) -> Any:
        kind, points = self.shape_type or "polygon", self.points
        if kind in ("polygon", "linestrip", "oriented_rectangle"):
            return points
        if kind == "rectangle":
            return shapely.get_coordinates(shapely.MultiPoint(points).envelope)
        if kind == "circle":
            return shapely.get_coordinates(shapely.Point(points[0]).buffer(math.dist(points[0], points[-1])))
        raise ValueError(f"a {kind} encloses no flake; draw a polygon, or delete it")

    def painted(self, shape: tuple[int, int]) -> Label:
        """A mask is a small picture whose corner lies at the first point."""
        patch = decode_picture(base64.b64decode(self.mask or ""), "its mask")[..., 0] > 0
        left, top = map(int, self.points[0])
        inside = Window(0, 0, patch.shape[1], patch.shape[0]) & Window(0, 0, shape[1], shape[0]).shifted(-left, -top)
        if min(inside.width, inside.height) <= 0:
            raise ValueError("its mask lies outside the picture")
        return Label.of(patch[inside.slices], layers_named(self.label), left + inside.left, top + inside.top)


class _Labelme(Document):
    shapes: Annotated[list[_Shape], FailFast()]
    imagePath: str
    imageData: str | None = None
    imageHeight: PositiveInt
    imageWidth: PositiveInt


def read_labelme(document: Any, path: Path, find: Find) -> LabelledPicture:
    """The picture's own file is preferred to the embedded copy, which labelme compresses again."""
    labelme = _Labelme.check(document, path)
    written = PureWindowsPath(labelme.imagePath)
    beside = path.parent.joinpath(*written.parts)
    with blaming(path):
        file = beside if not written.anchor and beside.is_file() else find(str(written))
        source = file or base64.b64decode(labelme.imageData or "")
        shape = checked_shape(labelme.imageHeight, labelme.imageWidth)
        labels = _labels(labelme.shapes, shape)
    if not source:
        raise FlakescopeError(f"{path} labels {written.name}, which is missing; put the picture beside it")
    return LabelledPicture(written.name, source, shape, labels_with_pixels(labels))


def _labels(shapes: list[_Shape], shape: tuple[int, int]) -> list[Label]:
    flakes: list[tuple[Label | Runs, int | None]] = []
    for number, drawn in enumerate(shapes):
        if names_a_flake(drawn.label):
            with blaming(f"shapes.{number}"):
                mask = (
                    drawn.painted(shape) if drawn.shape_type == "mask" else Runs.of_polygons([drawn.polygon()], shape)
                )
            flakes.append((mask, layers_named(drawn.label)))
    check_memory(mask for mask, _ in flakes if isinstance(mask, Runs))
    return [mask.label(layers) if isinstance(mask, Runs) else mask for mask, layers in flakes]
