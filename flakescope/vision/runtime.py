"""Where networks run: onnxruntime on a CPU, which starts and runs faster there, and torch on CUDA."""

import io
import shutil
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from threadpoolctl import ThreadpoolController

from flakescope.core.errors import FlakescopeError

if TYPE_CHECKING:
    import torch

Network = Callable[[np.ndarray], list[np.ndarray]]
"""One float32 batch in, the network's outputs out."""


def choose_device(wanted: str) -> str:
    """Either cpu or cuda."""
    if wanted not in ("auto", "cpu", "cuda"):
        raise FlakescopeError(f"the device must be auto, cpu or cuda, not {wanted!r}")
    if wanted != "cpu" and _has_cuda():
        return "cuda"
    if wanted == "cuda":
        raise FlakescopeError("there is no usable CUDA GPU: it needs an NVIDIA driver and a CUDA build of torch")
    return "cpu"


@cache
def _has_cuda() -> bool:
    # Importing torch takes seconds, which a PC without an NVIDIA driver is spared.
    if not shutil.which("nvidia-smi"):
        return False
    import torch

    return torch.cuda.is_available()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Our matrices are too small to share between cores, and idle BLAS threads spin on those that the networks need."""
    with _blas().limit(limits=1):
        yield


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def on_cpu(onnx_file: Path, threads: int = 0) -> Network:
    """With 0 threads, all cores are used."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.enable_mem_pattern = False  # Every window has another size.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    try:
        session = onnxruntime.InferenceSession(onnx_file.read_bytes(), options, ["CPUExecutionProvider"])
    except Exception as error:  # Its errors share no narrower base.
        raise FlakescopeError(f"{onnx_file} is damaged: {error}") from None
    name = session.get_inputs()[0].name
    return lambda batch: session.run(None, {name: batch})


def on_cuda(module: "torch.nn.Module") -> Network:
    import torch

    module = module.cuda().eval()

    @torch.inference_mode()
    def run(batch: np.ndarray) -> list[np.ndarray]:
        outputs = module(torch.from_numpy(batch).cuda())
        return [output.cpu().numpy() for output in (outputs if isinstance(outputs, tuple) else [outputs])]

    return run


def export_onnx(module: "torch.nn.Module", example: "torch.Tensor", outputs: Sequence[str] = ("logits",)) -> bytes:
    """The network for `on_cpu`, free in batch size, height and width."""
    import torch

    content = io.BytesIO()
    axes: Mapping[str, Mapping[int, str]] = {"features": {0: "batch", 2: "height", 3: "width"}}
    # The tracing exporter is deprecated, but the newer one writes source paths into the file.
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            module.cpu().eval(),
            (example,),
            content,  # type: ignore[arg-type]
            input_names=["features"],
            output_names=list(outputs),
            dynamic_axes=axes,
            opset_version=17,
            dynamo=False,
        )
    return content.getvalue()
