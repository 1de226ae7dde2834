"""COCO instance annotations: polygons, and plain or compressed run lengths."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, FailFast, Field, PositiveInt

from flakescope.core.documents import Document
from flakescope.core.errors import FlakescopeError
from flakescope.core.ranges import MAX_LAYER_COUNT
from flakescope.training.datasets.labelled import (
    DataSet,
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

Id = Annotated[str, BeforeValidator(lambda given: f"{given:.0f}" if isinstance(given, float) else given)]
"""7, 7.0 and "7" are the same."""


class _Image(Document):
    id: Id
    file_name: str
    height: PositiveInt
    width: PositiveInt


class _Category(Document):
    id: Id
    name: str


class _RunLengths(Document):
    size: tuple[int, int]
    counts: Annotated[list[int], Field(fail_fast=True)] | str


class _Annotation(Document):
    image_id: Id
    category_id: Id | None = None
    layers: Annotated[int, Field(ge=0, le=MAX_LAYER_COUNT)] | None = None
    segmentation: Any = None

    def runs(self, shape: tuple[int, int]) -> Runs:
        if not self.segmentation:
            raise ValueError("it has no outline; boxes alone cannot teach or score masks")
        if isinstance(self.segmentation, list):
            flat = not isinstance(self.segmentation[0], list)
            return Runs.of_polygons([self.segmentation] if flat else self.segmentation, shape)
        mask = _RunLengths.check(self.segmentation)
        if mask.size != shape:
            raise ValueError(f"its mask of size {list(mask.size)} is on a picture of size {list(shape)}")
        return Runs.of_counts(mask.counts, shape)


class _Info(Document):
    material: str | None = None
    oxide_nm: float | None = None
    pixel_um: float | None = None
    layers: Any = None
    complete: bool | None = None


class _Coco(Document):
    images: Annotated[list[_Image], FailFast()]
    annotations: Annotated[list[_Annotation], FailFast()]
    categories: Annotated[tuple[_Category, ...], FailFast()] = ()
    info: Any = None


def read_coco(document: Any, path: Path, find: Find, ids_are_layers: bool = False) -> DataSet:
    """`info` may hold a search's settings, and `complete: false` where only some flakes are labelled."""
    coco = _Coco.check(document, path)
    files = {image.id: find(image.file_name) for image in coco.images}
    if len(files) < len(coco.images):
        raise FlakescopeError(f"{path} gives two pictures the same id; were two files joined without renumbering?")
    if missing := [image.file_name for image in coco.images if not files[image.id]]:
        raise FlakescopeError(
            f"{path} labels {len(files)} pictures, but {len(missing)} are missing, such as {missing[0]}; "
            "put them beside it or in a folder below"
        )
    with blaming(path):
        shapes = {image.id: checked_shape(image.height, image.width) for image in coco.images}
        labels = _labels(coco, shapes, ids_are_layers)
    info = _Info.check(coco.info if isinstance(coco.info, dict) else {}, f"{path}: info")
    complete = info.complete is not False
    pictures = [
        LabelledPicture(file.name, file, shapes[image], labels_with_pixels(labels[image]), complete)
        for image, file in files.items()
        if file
    ]
    return DataSet(pictures, info.model_dump(exclude={"complete"}, exclude_none=True))


def _labels(coco: _Coco, shapes: dict[str, tuple[int, int]], ids_are_layers: bool) -> dict[str, list[Label]]:
    names = {category.id: category.name for category in coco.categories}
    flakes = []
    for number, annotation in enumerate(coco.annotations):
        image, category = annotation.image_id, annotation.category_id or "0"
        with blaming(f"annotations.{number}"):
            if image not in shapes:
                raise ValueError(f"it is for image {image}, which is not listed")
            if names_a_flake(name := names.get(category, "")):
                layers = annotation.layers or (int(category) if ids_are_layers else layers_named(name))
                flakes.append((image, annotation.runs(shapes[image]), layers))
    check_memory(runs for _, runs, _ in flakes)
    labels: dict[str, list[Label]] = {image: [] for image in shapes}
    for image, runs, layers in flakes:
        labels[image].append(runs.label(layers))
    return labels
