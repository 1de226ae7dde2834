"""A model as one ZIP file, to carry to another lab."""

import io
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from flakescope.app.import_published import import_published
from flakescope.core.errors import FlakescopeError
from flakescope.core.files import refuse_filled, write_atomically
from flakescope.core.model import SUFFIXES, Model
from flakescope.training.published.archive import unpack


def export_model(model: Model, archive: Path) -> None:
    if archive.exists():
        raise FlakescopeError(f"{archive} exists already; give the export a new name")
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", strict_timestamps=False) as packed:
        for file in model.files:
            packed.write(file, file.name)
    write_atomically(archive, content.getbuffer())


@contextmanager
def imported(source: Path, base: Model, material: str | None, out: Path | None = None) -> Iterator[Model]:
    """A flakescope model, from an export or a folder; or `base` with a part that MaskTerial or 2DMatGMM published.

    Without `out`, the model may last only as long as the context.
    """
    with TemporaryDirectory() as scratch:
        folder = source = source.expanduser()
        if source.is_file() and source.suffix.lower() != ".json":
            folder = Path(scratch)
            unpack(source, folder, _is_model_file)
        if not any(folder.glob("[!.]*.safetensors")):
            import_published(source, out := out or Path(scratch, "model"), base, material)
            yield Model(out)
        else:
            model = _checked(Model(folder), source)
            yield _copied(model, out) if out else model


def _is_model_file(name: str) -> bool:
    return name.endswith(SUFFIXES) and not name.startswith(".") and ":" not in name  # On Windows, C:x is a path.


def _checked(model: Model, source: Path) -> Model:
    try:
        model.file("scout", ".onnx")
        for part in model.parts:
            model.card(part)
            model.tensors(part)
    except FlakescopeError as error:
        raise FlakescopeError(f"{source} is not a whole model: {error}") from None
    return model


def _copied(model: Model, out: Path) -> Model:
    refuse_filled(out)
    for file in model.files:
        write_atomically(out / file.name, file.read_bytes())
    return Model(out)
