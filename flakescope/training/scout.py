"""Pre-training the scout on synthetic pictures."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

import cv2
import numpy as np
import torch
from pydantic import Field, NonNegativeInt, PositiveInt
from torch import Tensor
from torch.nn import functional

from flakescope.core.model import Card, Model, save_part
from flakescope.core.settings import STARTER_CONFIGS, Settings
from flakescope.training import loop
from flakescope.training.replay import Replay, cut_up
from flakescope.training.schedule import Schedule
from flakescope.training.synth import Generator, Kind, Sample
from flakescope.vision.runtime import choose_device, export_onnx
from flakescope.vision.scout import STRIDE
from flakescope.vision.scout_net import ScoutNet

WEIGHT_UNIT = 8
"""Pixel weights travel as bytes, in eighths."""


class Pretraining(Settings):
    schedule: Schedule
    fresh_crops: PositiveInt = 8
    """Generated for each step."""
    replayed_crops: NonNegativeInt = 0
    """Drawn again from recent steps, turned and mirrored, for a GPU that outruns the generator."""
    kept_share: Annotated[float, Field(gt=0, le=1)] = 1
    """Of each batch, the share that is learnt from."""

    @classmethod
    def starter(cls, device: str) -> Self:
        return cls.load(STARTER_CONFIGS / "scout" / f"{choose_device(device)}.yaml")


@dataclass(frozen=True)
class SyntheticBatches:
    generator: Generator
    crops: int

    def __call__(self, seed: int) -> dict[str, np.ndarray]:
        samples = [self.generator.sample(seed + n) for n in range(self.crops)]
        return {
            "features": np.stack([sample.features(STRIDE).transpose(2, 0, 1) for sample in samples]),
            "targets": np.stack([targets_of(sample) for sample in samples]),
        }


def targets_of(sample: Sample) -> np.ndarray:
    """Crystal, edge, and the pixel's weight: (3, H, W) bytes."""
    labels, square = sample.instances.astype(np.uint16), np.ones((3, 3), np.uint8)
    lowest = cv2.erode(labels, square)
    edge = cv2.dilate(labels, square) != lowest
    weight = np.full(labels.shape, WEIGHT_UNIT, np.uint8)
    weight[sample.kinds == Kind.DIRT] = 1.5 * WEIGHT_UNIT
    weight[(labels > 0) & (sample.layers <= 30)] = 2.5 * WEIGHT_UNIT  # A lost flake costs more than a false one.
    weight[edge] = 3 * WEIGHT_UNIT
    weight[edge & (lowest > 0)] = 7 * WEIGHT_UNIT  # A missed step between terraces costs two of them.
    # Nobody wants bulk, and a crystal too faint to see can be held against no one.
    weight[(sample.layers > 200) | ((sample.layers > 0) & (labels == 0) & (sample.kinds == Kind.CRYSTAL))] = 2
    return np.stack(((labels > 0).view(np.uint8), edge.view(np.uint8), weight))


def dense_losses(logits: Tensor, targets: Tensor) -> dict[str, Tensor]:
    errors = functional.binary_cross_entropy_with_logits(logits.float(), targets[:, :2].float(), reduction="none")
    crystal, edge = (errors * targets[:, 2:] / WEIGHT_UNIT).mean((0, 2, 3))
    return {"crystal": crystal, "edge": 2 * edge}


class _Task:
    def __init__(self, network: ScoutNet, generator: Generator, recipe: Pretraining) -> None:
        self.network, self.recipe, self.replay = network, recipe, Replay(recipe.replayed_crops)
        self.batches = SyntheticBatches(generator, recipe.fresh_crops)
        self.rate_factors: dict[str, float] = {}

    def losses(self, batch: loop.Batch, progress: float) -> dict[str, Tensor]:
        pieces = (1, 2, 2, 2, 4)[int(torch.randint(5, ()))]
        features, targets = (cut_up(maps, pieces) for maps in self.replay(batch["features"], batch["targets"]))
        # Bare substrate teaches little, so the pieces with edges and clutter are preferred.
        interest = (targets[:, 2].float().div(WEIGHT_UNIT) - 1).clamp(min=0).square().mean((1, 2)) + 0.02
        chosen = torch.multinomial(interest, math.ceil(len(interest) * self.recipe.kept_share), replacement=False)
        features, targets = features[chosen], targets[chosen]
        return dense_losses(self.network(features.contiguous(memory_format=torch.channels_last)), targets)


def pretrain_scout(
    recipe: Pretraining,
    generator: Generator,
    out: Path,
    base: Model | None,
    device: str = "auto",
    report: Callable[[str], None] = lambda line: None,
) -> None:
    """Goes on from the scout of `base`, or starts from nothing."""
    torch.manual_seed(recipe.schedule.seed)
    network = ScoutNet.load(base) if base else ScoutNet()
    network.to(memory_format=torch.channels_last)
    task = _Task(network, generator, recipe)
    inputs = repr(generator) + recipe.model_dump_json(exclude={"schedule"})
    history = loop.train(task, recipe.schedule, out / "training" / "scout", device, report=report, inputs=inputs)
    if loop.is_leader():
        earlier = {"continues": base.card("scout").provenance} if base else {}
        save_scout(
            network,
            out,
            {"data": repr(generator), "recipe": recipe.model_dump(), "steps": history.steps, **earlier},
            base,
        )


def save_scout(network: ScoutNet, out: Path, provenance: Mapping[str, Any], base: Model | None) -> Model:
    onnx = export_onnx(network, torch.zeros(1, 3, 32, 32))
    tensors = {name: tensor.contiguous().numpy() for name, tensor in network.state_dict().items()}
    settings = {"input": "features of RGB contrast", "stride": STRIDE, "outputs": ["crystal", "edge"]}
    return save_part(out, "scout", tensors, Card(settings=settings, provenance=dict(provenance)), base, onnx)
