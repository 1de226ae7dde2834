"""The scout engine: a dense network, small enough to keep pace with the stage on any PC."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import cv2
import numpy as np

from flakescope.core.masks import Window
from flakescope.core.model import Model
from flakescope.vision import runtime
from flakescope.vision.engine import Patch, Region
from flakescope.vision.regions import regions_from

STRIDE = 2
SIDE_MULTIPLE = 16
PART_PX, CONTEXT_PX = 640, 48
MOST_THREADS = 8


class Scout:
    """With 0 threads, all cores are used."""

    def __init__(self, model: Model, device: str, threads: int = 0) -> None:
        if device == "cuda":
            from flakescope.vision.scout_net import ScoutNet

            self._network, threads = runtime.on_cuda(ScoutNet.load(model)), 1
        else:
            self._network = runtime.on_cpu(model.file("scout", ".onnx"), 1)
        # Most windows are too small to share between cores. So each gets a thread, and is outlined as the next runs.
        threads = threads or min(os.cpu_count() or 1, MOST_THREADS)
        self._pool = ThreadPoolExecutor(threads - 1, "scout") if threads > 1 else None

    def __call__(self, patches: Sequence[Patch]) -> list[list[Region]]:
        answers = zip(patches, self._maps(patches), strict=True)
        return [regions_from(patch, crystal, edge, "scout") for patch, (crystal, edge) in answers]

    def maps(self, patch: Patch) -> np.ndarray:
        """The probabilities of crystal and of a terrace edge over the patch's window: (2, height, width)."""
        return next(self._maps([patch]))

    def _maps(self, patches: Sequence[Patch]) -> Iterator[np.ndarray]:
        parts = [_parts(patch) for patch in patches]
        inputs = (_input(patch, seen) for patch, own in zip(patches, parts, strict=True) for _, seen in own)
        answers = self._pool.map(self._network, inputs) if self._pool else map(self._network, inputs)
        for patch, own in zip(patches, parts, strict=True):
            maps = np.empty((2, patch.window.height, patch.window.width), np.float32)
            for part, seen in own:
                for whole, logits in zip(maps, next(answers)[0][0], strict=True):
                    fine = logits if patch.view.coarseness == 1 else cv2.resize(logits, (seen.width, seen.height))
                    np.multiply(fine[part.shifted(-seen.left, -seen.top).slices], 0.5, out=whole[part.slices])
            np.tanh(maps, out=maps)  # The quickest way to a sigmoid.
            maps += 1
            maps *= 0.5
            yield maps


def _parts(patch: Patch) -> list[tuple[Window, Window]]:
    """Each part of the window, and what the network sees for it. Parts bound memory, and stay in the cache."""
    height, width, multiple = patch.window.height, patch.window.width, SIDE_MULTIPLE * patch.view.coarseness
    padded = height + -height % multiple, width + -width % multiple
    corners = product(range(0, height, PART_PX), range(0, width, PART_PX))
    squares = (Window(left, top, left + PART_PX, top + PART_PX) for top, left in corners)
    context = CONTEXT_PX * patch.view.coarseness
    return [(square.grown(0, (height, width)), square.grown(context, padded)) for square in squares]


def _input(patch: Patch, seen: Window) -> np.ndarray:
    features = patch.view.features(seen.shifted(patch.window.left, patch.window.top), STRIDE * patch.view.coarseness)
    return np.ascontiguousarray(features.transpose(2, 0, 1))[None]
