"""The scout engine: a dense network, small enough to keep pace with the stage on any PC."""

from collections.abc import Sequence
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
PART_PX, CONTEXT_PX = 1024, 48
BLURRED_BELOW = 0.68
"""Less sharp pictures, as strong objectives give, are shrunk: the network needs to see both sides of an edge."""


class Scout:
    def __init__(self, model: Model, device: str, threads: int = 0) -> None:
        if device == "cuda":
            from flakescope.vision.scout_net import ScoutNet

            self._network = runtime.on_cuda(ScoutNet.load(model))
        else:
            self._network = runtime.on_cpu(model.file("scout", ".onnx"), threads)

    def __call__(self, patches: Sequence[Patch]) -> list[list[Region]]:
        return [regions_from(patch, *self.maps(patch), "scout") for patch in patches]

    def maps(self, patch: Patch) -> tuple[np.ndarray, np.ndarray]:
        """The probabilities of crystal and of a terrace edge over the patch's window."""
        window, shrink = patch.window, 2 if patch.view.sharpness < BLURRED_BELOW else 1
        multiple = SIDE_MULTIPLE * shrink
        shape = window.height + -window.height % multiple, window.width + -window.width % multiple
        logits = np.empty((2, *shape), np.float32)
        # A large window goes through in parts, which bounds memory and stays in the processor's cache.
        for top, left in product(range(0, shape[0], PART_PX), range(0, shape[1], PART_PX)):
            part = Window(left, top, left + PART_PX, top + PART_PX).grown(0, shape)
            seen = part.grown(CONTEXT_PX * shrink, shape)
            features = patch.view.features(seen.shifted(window.left, window.top), STRIDE * shrink)
            answer = self._network(np.ascontiguousarray(features.transpose(2, 0, 1))[None])[0][0]
            for whole, own in zip(logits, answer, strict=True):
                fine = cv2.resize(own, (seen.width, seen.height))
                whole[part.slices] = fine[part.shifted(-seen.left, -seen.top).slices]
        crystal, edge = 0.5 + 0.5 * np.tanh(0.5 * logits[:, : window.height, : window.width])
        return crystal, edge
