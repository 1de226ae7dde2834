"""A model: a folder of parts, named by a hash of its content.

A part (`scout`, `maskterial`, `tacos`, `amm-graphene`, ...) is `<part>.safetensors` beside `<part>.json`, its card.
A part that is tuned for one material, such as `scout.hbn`, takes the place of `scout` in `for_material("hbn")`.
"""

import copy
import hashlib
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import safetensors.numpy
from pydantic import BaseModel, ValidationError

from flakescope.core.errors import FlakescopeError
from flakescope.core.files import read_text, write_atomically

SHIPPED = Path(__file__).parents[1] / "weights"
SUFFIXES = (".safetensors", ".json", ".onnx")
MAX_CARD_BYTES = 10_000_000


class Card(BaseModel):
    format: Literal[1] = 1
    settings: dict[str, Any] = {}
    """What it takes to rebuild the network and to prepare its input."""
    provenance: dict[str, Any] = {}
    """The command, data and starting point that made it. No absolute paths."""
    scores: dict[str, float] = {}


class Model:
    def __init__(self, folder: str | Path | None = None) -> None:
        """With no folder, the model that comes with flakescope."""
        self.folder = SHIPPED if folder is None else Path(folder).expanduser()
        self._tuned_for = ""
        if not self.parts:
            raise FlakescopeError(f"{self.folder} is not a model folder: it has no .safetensors file")

    def for_material(self, material_name: str) -> Self:
        model = copy.copy(self)
        model._tuned_for = f".{material_name}"
        return model

    @property
    def parts(self) -> list[str]:
        return sorted({stem.removesuffix(self._tuned_for) for stem in self._stems})

    @property
    def _stems(self) -> list[str]:
        return sorted(file.stem for file in self.folder.glob("[!.]*.safetensors"))

    @property
    def files(self) -> list[Path]:
        candidates = (self.folder / f"{stem}{suffix}" for stem in self._stems for suffix in SUFFIXES)
        return [file for file in candidates if file.is_file()]

    @cached_property
    def hash(self) -> str:
        digest = hashlib.sha256()
        for file in self.files:
            with file.open("rb") as content:
                digest.update(file.name.encode() + hashlib.file_digest(content, "sha256").digest())
        return digest.hexdigest()[:16]

    def path(self, part: str, suffix: str) -> Path:
        """Where a part's file is, if it has one."""
        tuned = part + self._tuned_for
        return self.folder / f"{tuned if tuned in self._stems else part}{suffix}"

    def file(self, part: str, suffix: str = ".safetensors") -> Path:
        path = self.path(part, suffix)
        if not path.is_file():
            raise FlakescopeError(f"the model in {self.folder} has no {path.name}; `flakescope train` makes one")
        return path

    def card(self, part: str) -> Card:
        path = self.file(part, ".json")
        try:
            return Card.model_validate_json(read_text(path, MAX_CARD_BYTES))
        except ValidationError:
            raise FlakescopeError(f"{path} is damaged, or comes from a newer flakescope") from None

    def tensors(self, part: str) -> dict[str, np.ndarray]:
        try:
            return safetensors.numpy.load_file(self.file(part))
        except (safetensors.SafetensorError, TypeError, AttributeError) as error:
            raise FlakescopeError(f"{self.file(part)} is damaged: {error}") from None


def save_part(
    folder: Path, part: str, tensors: Mapping[str, np.ndarray], card: Card, base: Model | None, onnx: bytes = b""
) -> Model:
    """Write one part into `folder`, and copy from `base` the parts that the folder lacks, so that it stands alone."""
    present = {file.stem for file in folder.glob("*.safetensors")}
    # The tensors come last, so a part that has them is whole.
    for file in reversed(base.files) if base else []:
        if not file.name.startswith(f"{part}.") and file.stem not in present:
            write_atomically(folder / file.name, file.read_bytes())
    write_atomically(folder / f"{part}.json", card.model_dump_json(indent=2).encode() + b"\n")
    if onnx:
        write_atomically(folder / f"{part}.onnx", onnx)
    contiguous = {name: np.asarray(tensor, order="C") for name, tensor in tensors.items()}
    write_atomically(folder / f"{part}.safetensors", safetensors.numpy.save(contiguous))
    return Model(folder)
