"""Telling from a path how its labels are laid out."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Literal

from flakescope.core.errors import FlakescopeError
from flakescope.core.paths import expanded, files_below, finder
from flakescope.core.pictures import pictures_in
from flakescope.training.datasets.coco import read_coco
from flakescope.training.datasets.drawings import MASK_FOLDERS, photographs_in
from flakescope.training.datasets.labelled import DataSet, Find, read_json
from flakescope.training.datasets.labelme import read_labelme
from flakescope.training.datasets.mask_folders import read_mask_folder

Split = Literal["train", "test"]
MASKTERIAL_PIXEL_UM = 0.3844


def read_data_set(path: str | Path, split: Split = "train", shots: int | None = None, run: int = 0) -> DataSet:
    """A COCO or labelme file, a folder of them, a folder with masks/, or one of MaskTerial's data sets.

    `split` chooses within MaskTerial's layout, or between train/ and test/ folders. `shots` and `run` choose one of
    MaskTerial's few-shot training splits.
    """
    path = expanded(path)
    if (path / "RLE_annotations").is_dir():
        return _read_maskterial(path, split, shots, run)
    if shots is not None:
        raise FlakescopeError(f"{path} has no few-shot splits; only MaskTerial's data sets do, in RLE_annotations")
    if (path / "train").is_dir() and (path / "test").is_dir():
        path /= split
    if not path.exists():
        raise FlakescopeError(f"there is no data set at {path}")
    data = _read_folder(path) if path.is_dir() else _read_documents([path], _home_of(path))
    if not data.pictures:
        raise FlakescopeError(f"{path} holds no labels: no COCO or labelme JSON, and no masks folder")
    return data


def _home_of(file: Path) -> Path:
    """COCO's own layout has annotations/ beside the pictures' folder."""
    folder = file.absolute().parent
    return folder.parent if folder.name.casefold() in MASK_FOLDERS and not pictures_in([folder]) else folder


def _read_maskterial(root: Path, split: Split, shots: int | None, run: int) -> DataSet:
    folder = root / "RLE_annotations" / (f"{shots}_shot/run_{run}" if shots and split == "train" else "")
    file = folder / f"{split}_annotations_with_class_300.json"
    data = read_coco(read_json(file), file, _finder(root / f"{split}_images"), ids_are_layers=True)
    counts = [label.layers for picture in data.pictures for label in picture.labels if label.layers]
    search = {"pixel_um": MASKTERIAL_PIXEL_UM, "layers": (1, max(counts, default=1))}
    if named := re.search("graphene|hbn|wse2|ws2|mose2|tas2|cri3", root.resolve().name.lower()):
        search["material"] = named[0]
    return replace(data, search=search | data.search)


def _read_folder(root: Path) -> DataSet:
    data = _read_documents(files_below(root, [".json"]), root)
    folders = [folder for folder in root.iterdir() if folder.is_dir() and folder.name.casefold() in MASK_FOLDERS]
    if data.pictures or not folders:
        return data
    masks = min(folders, key=lambda folder: MASK_FOLDERS.index(folder.name.casefold()))
    return DataSet(read_mask_folder(masks, root))


def _read_documents(files: list[Path], root: Path) -> DataSet:
    """JSON that is neither COCO nor labelme is passed over."""
    find, coco, pictures = _finder(root), [], []
    for file in files:
        document = read_json(file)
        if isinstance(document, dict) and "shapes" in document:
            pictures.append(read_labelme(document, file, find))
        elif isinstance(document, dict) and "annotations" in document:
            coco.append((document, file))
    if len(coco) + bool(pictures) > 1:
        raise FlakescopeError(f"{root} holds {coco[0][1].name} and other labels; name the one COCO file to use")
    return read_coco(*coco[0], find) if coco else DataSet(pictures)


def _finder(root: Path) -> Find:
    candidates = finder(photographs_in(root) if root.is_dir() else [], root)

    def find(written: str) -> Path | None:
        if len(found := candidates(written)) > 1:
            raise FlakescopeError(f"the labelled picture {written} could be {found[0]} or {found[1]}")
        return found[0] if found else None

    return find
