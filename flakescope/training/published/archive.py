"""The files of a published model, from a zip, a folder or a single JSON file."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

import numpy as np

from flakescope.core.archives import opened_zip
from flakescope.core.errors import FlakescopeError

NAMES = {"config.yaml", "model.pth", "model_final.pth", "loc.npy", "cov.npy", "meta_data.json", "contrast_dict.json"}
MAX_UNPACKED_BYTES = 2_000_000_000
MAX_FILES = 10_000


@contextmanager
def model_files(source: Path) -> Iterator[dict[str, Path]]:
    """By name, however deep they lie. Other files are passed over."""
    if source.is_dir():
        files = [file for file in source.rglob("*") if file.name in NAMES]
        _refuse_repeats(source, [file.name for file in files])
        yield {file.name: file for file in files}
    elif source.suffix.lower() == ".json":
        yield {"contrast_dict.json": source}
    else:
        with TemporaryDirectory() as scratch:
            yield unpack(source, Path(scratch), NAMES.__contains__)


def unpack(source: Path, folder: Path, is_wanted: Callable[[str], bool]) -> dict[str, Path]:
    """The files with wanted names go straight into `folder`, however deep they lie."""
    with opened_zip(source, MAX_FILES) as archive:
        named = ((PurePosixPath(entry.filename.replace("\\", "/")).name, entry) for entry in archive.infolist())
        entries = [(name, entry) for name, entry in named if is_wanted(name)]
        _refuse_repeats(source, [name for name, _ in entries])
        if sum(entry.file_size for _, entry in entries) > MAX_UNPACKED_BYTES:
            raise FlakescopeError(f"{source} unpacks to more than the limit of {MAX_UNPACKED_BYTES / 1e9:g} GB")
        for name, entry in entries:
            with archive.open(entry) as packed, (folder / name).open("wb") as file:
                shutil.copyfileobj(packed, file)
    return {name: folder / name for name, _ in entries}


def _refuse_repeats(source: Path, names: list[str]) -> None:
    if len(set(names)) < len(names):
        raise FlakescopeError(f"{source} holds several models; import one at a time")


def read_tensors(path: Path) -> dict[str, np.ndarray]:
    """PyTorch's restricted loader builds tensors and plain containers, and runs nothing from the file."""
    import torch

    try:
        loaded = torch.load(path, map_location="cpu", weights_only=True)
        return {name: tensor.detach().float().numpy() for name, tensor in loaded.get("model", loaded).items()}
    except Exception:  # A damaged file can raise nearly anything.
        raise FlakescopeError(f"{path.name} is damaged, or holds something other than tensors") from None
