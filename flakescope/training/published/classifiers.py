"""CLS_AMM, and the GMM parameters of CLS_GMM and 2DMatGMM. Theirs read BGR contrast; ours read RGB."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import Annotated

import numpy as np
from pydantic import Field

from flakescope.core.documents import Document
from flakescope.core.errors import FlakescopeError
from flakescope.core.files import read_json
from flakescope.core.terrace import Rgb
from flakescope.training.datasets.labelled import layers_named
from flakescope.training.published.archive import read_tensors
from flakescope.vision.classifiers import Classifier

AMM_FILES = ("model.pth", "meta_data.json", "loc.npy", "cov.npy")
MAX_JSON_BYTES = 1_000_000
JITTER = 1e-5
"""What the authors add to each covariance's diagonal as they load it."""


class _Contrast(Document):
    r: float
    g: float
    b: float


class _Gaussian(Document):
    contrast: _Contrast
    covariance_matrix: tuple[Rgb, Rgb, Rgb]


class _Gmm(Document):
    classes: Annotated[dict[str, _Gaussian], Field(min_length=1)]


def read_amm(files: Mapping[str, Path], layer_nm: float, source: Path) -> Classifier:
    left, meta = read_tensors(files["model.pth"]), read_json(files["meta_data.json"], MAX_JSON_BYTES)
    with _blaming(source):
        shape = meta["train_config"]["model_arch"]
        bound = shape["spec_coeff"] if shape.get("spectral_normalization", True) else None
        first, *residuals = (
            (_weight(left, name, bound), left.pop(f"{name}.bias"))
            for name in ("first", *(f"residuals.{n}" for n in range(min(shape["depth"], len(left)))))
        )
        del left["last.weight"], left["last.bias"]  # The Gaussians decide; this layer served only in training.
        if left:
            raise ValueError(f"there is no use for the tensor {next(iter(left))}")
        means, covariances = (np.load(files[name], allow_pickle=False) for name in ("loc.npy", "cov.npy"))
        tensors = {
            "layers": np.arange(len(means)),
            "means": means,
            "covariances": covariances + JITTER * np.eye(means.shape[1]),
            "input.mean": np.array(meta["train_mean"], float).reshape(3)[::-1],
            "input.std": np.array(meta["train_std"], float).reshape(3)[::-1],
            "first.weight": first[0][:, ::-1],
            "first.bias": first[1],
            "residuals.weight": np.stack([weight for weight, _ in residuals]),
            "residuals.bias": np.stack([bias for _, bias in residuals]),
        }
        return _tried(Classifier(tensors, layer_nm))


def _weight(left: dict[str, np.ndarray], name: str, bound: float | None) -> np.ndarray:
    """With the soft spectral normalisation applied. Takes its tensors out of `left`."""
    if bound is None:
        return left.pop(f"{name}.weight")
    weight, u, v, _ = (left.pop(f"{name}.weight_{part}") for part in ("orig", "u", "v", "sigma"))
    return weight / max(1, u @ weight @ v / bound)


def read_gmm(path: Path, layer_nm: float, source: Path) -> Classifier:
    document = read_json(path, MAX_JSON_BYTES)
    if isinstance(document, dict):
        document.pop("0", None)  # The authors skip background too.
    classes = _Gmm.check({"classes": document}, source).classes
    with _blaming(source):
        layers = [layers_named(f"{name}L" if name.isdecimal() else name) for name in classes]
        if None in layers:
            raise ValueError(f"the class {list(classes)[layers.index(None)]!r} is not a layer count")
        means = [[entry.contrast.r, entry.contrast.g, entry.contrast.b] for entry in classes.values()]
        covariances = np.array([entry.covariance_matrix for entry in classes.values()])[:, ::-1, ::-1]
        tensors = {"layers": np.array(layers), "means": np.array(means), "covariances": covariances}
        return _tried(Classifier(tensors, layer_nm))


def _tried(classifier: Classifier) -> Classifier:
    if not np.isfinite(classifier.distances(np.zeros((1, 3)))).all():
        raise ValueError("it holds NaN or infinity")
    return classifier


@contextmanager
def _blaming(source: Path) -> Iterator[None]:
    """TokenError and MemoryError are what NumPy makes of a damaged header."""
    try:
        with np.errstate(all="ignore"):
            yield
    except KeyError as error:
        raise FlakescopeError(f"{source} is not a whole AMM or GMM: it lacks {error}") from None
    except (TypeError, ValueError, IndexError, AttributeError, EOFError, TokenError, MemoryError) as error:
        raise FlakescopeError(f"{source} is not a usable AMM or GMM: {error}") from None
