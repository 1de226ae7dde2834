"""Pictures in one folder, and masks of the same names in another."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from flakescope.core.errors import FlakescopeError
from flakescope.training.datasets.drawings import Drawing, paired
from flakescope.training.datasets.labelled import Label, LabelledPicture

MAX_CLASSES = 64
MAX_LAYERS = 100
SMALLEST_PX = 10


def read_mask_folder(masks: Path, root: Path) -> list[LabelledPicture]:
    """A picture without a mask is unlabelled and left out; a mask without a picture is an error."""
    labelled = []
    for mask, picture in paired(masks, root):
        classes, layers = _classes(mask)
        labels = tuple(label for value, count in layers.items() for label in _pieces(classes == value, count))
        labelled.append(LabelledPicture(picture.name, picture, (classes.shape[0], classes.shape[1]), labels))
    if labelled and all(map(_is_mostly_one_label, labelled)):
        raise FlakescopeError(f"every mask in {masks} is nearly all flake; the background must be black (0)")
    if all(label.layers == 1 for picture in labelled for label in picture.labels):  # 1 then means only "flake".
        return [replace(p, labels=tuple(replace(label, layers=None) for label in p.labels)) for p in labelled]
    return labelled


def _is_mostly_one_label(picture: LabelledPicture) -> bool:
    return any(label.mask.shape == picture.shape and label.mask.mean() > 0.5 for label in picture.labels)


def _classes(path: Path) -> tuple[np.ndarray, dict[int, int | None]]:
    """A map in which 0 is background, and the layer count that each other value stands for."""
    drawing = Drawing.read(path)
    rgb = drawing.rgb * ~drawing.transparent[..., None]
    if drawing.format == "JPEG":
        return _thresholded(rgb, path), {1: None}
    counts_layers = drawing.indices is None and bool((rgb == rgb[..., :1]).all())
    if drawing.indices is not None:
        classes = drawing.indices * ~drawing.transparent
    else:
        classes = rgb[..., 0] if counts_layers else rgb @ np.array([1 << 32, 1 << 16, 1])
    values = np.unique(classes[classes > 0]).tolist()
    if len(values) > MAX_CLASSES:
        return _thresholded(rgb, path), {1: None}
    return classes, {value: value if counts_layers and value <= MAX_LAYERS else None for value in values}


def _thresholded(rgb: np.ndarray, path: Path) -> np.ndarray:
    """For masks whose values were blurred, by JPEG or by a soft brush."""
    brightness = rgb.max(axis=2) / np.iinfo(rgb.dtype).max
    if np.count_nonzero((brightness > 0.25) & (brightness < 0.75)) > np.count_nonzero(brightness >= 0.75) or (
        0 < brightness.max() < 0.25
    ):
        raise FlakescopeError(f"{path} is neither black and white nor a few exact values; save masks as PNG")
    return (brightness > 0.5).view(np.uint8)


def _pieces(mask: np.ndarray, layers: int | None) -> list[Label]:
    _, pieces, boxes, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    return [
        Label.of(pieces[top : top + height, left : left + width] == number, layers, left, top)
        for number, (left, top, width, height, area) in enumerate(boxes.tolist())
        if number and area >= SMALLEST_PX
    ]
