"""Scribble cross-entropy, each TACoS term, TACoS and dense supervision, for equally many steps.

    python -m benchmarks.scribbles [--real DIR] [--network scout|dinov2] [--variants ...] [--seeds 3] [--steps N]

The scout starts from random weights, because the shipped one has seen dense synthetic labels. Checkpoints are chosen
on validation chips and scored on the middle of test pictures. Where a set labels only wanted flakes, what else could
be a flake counts on neither side.
"""

import argparse
import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from flakescope.core.masks import Window
from flakescope.optics.microscope import Microscope
from flakescope.training import loop
from flakescope.training.datasets import Label, LabelledPicture, read_data_set
from flakescope.training.overlap import Overlap
from flakescope.training.scribble_generator import auto_scribbles, dense_labels
from flakescope.training.scribbles import FLAKE, UNKNOWN, Scribbled
from flakescope.training.synth import Generator
from flakescope.training.tacos.network import tacos_task
from flakescope.training.tacos.objective import ScribbleTask
from flakescope.training.tacos.scout import ScoutSegmenter, ScoutTask
from flakescope.training.tacos.settings import Preset
from flakescope.vision.contrast import View
from flakescope.vision.engine import Patch
from flakescope.vision.runtime import choose_device
from flakescope.vision.scout import STRIDE
from flakescope.vision.scout_net import ScoutNet
from flakescope.vision.tacos import Slider

TERMS = ("uwsd", "ter", "region", "boundary")
VARIANTS = {
    "scribbles": (),
    "uwsd": ("uwsd",),
    "ter": ("ter",),
    "arcl": ("region", "boundary"),
    "uwsd+ter": ("uwsd", "ter"),
    "tacos": TERMS,
    "dense": (),
}
FIELD_PX = 448


@dataclass(frozen=True)
class Truth:
    patch: Patch
    labels: np.ndarray


@dataclass(frozen=True)
class Splits:
    scribbled: list[Scribbled]
    dense: list[Scribbled]
    validation: list[Truth]
    test: list[Truth]


def chip_of(name: str) -> str:
    """klein-hbn's names start with an exfoliation, whose chips stay together. Other pictures stand alone."""
    found = re.match(r"\w+BN\d-\d|SD_|chip_\d", name)
    return found[0] if found else name


def by_chip(pictures: Sequence[LabelledPicture], sizes: Sequence[int]) -> list[list[LabelledPicture]]:
    """In name order, whole chips fill each split until it has its size; one more split takes the rest."""
    splits: list[list[LabelledPicture]] = [[] for _ in range(len(sizes) + 1)]
    for chip in sorted({chip_of(picture.name) for picture in pictures}):
        split = next((split for split, size in zip(splits, sizes, strict=False) if len(split) < size), splits[-1])
        split += [picture for picture in pictures if chip_of(picture.name) == chip]
    return splits


def synthetic_pictures(count: int) -> list[LabelledPicture]:
    """One lab's graphene. Each picture is a chip of its own."""
    size, microscope = (768, 768), Microscope.random(np.random.default_rng(0), 90)
    generator, pictures = Generator(size, ("graphene",), pixel_um=0.3844, microscopes=[microscope]), []
    for seed in range(count):
        sample = generator.sample(seed)
        labels = tuple(Label.of(sample.instances == number) for number in np.unique(sample.instances) if number)
        pictures.append(LabelledPicture(f"{seed:03}", sample.rgb, size, labels))
    return pictures


def truth_of(picture: LabelledPicture) -> Truth:
    """The middle, where klein-hbn has its labels: whole pictures would take DINOv2 longer than its training."""
    top, left = ((side - FIELD_PX) // 4 * 2 for side in picture.shape)
    window = Window(left, top, left + FIELD_PX, top + FIELD_PX)
    return Truth(Patch(View(picture.rgb()), window), dense_labels(picture)[window.slices])


def make_splits(real: Path | None) -> Splits:
    pictures = [p for p in (read_data_set(real).pictures if real else synthetic_pictures(100)) if p.labels]
    train, validation, test = by_chip(pictures, (14, 3) if real else (40, 20))
    scribbled = [auto_scribbles(picture, seed) for seed, picture in enumerate(train)]
    # Dense supervision gets the very same crops.
    dense = [
        replace(Scribbled.from_map(picture, dense_labels(picture)), anchors=sparse.anchors)
        for picture, sparse in zip(train, scribbled, strict=True)
    ]
    coverage = np.mean([picture.coverage for picture in scribbled])
    print(f"{len(train)} training, {len(validation)} validation, {len(test)} test pictures; {coverage:.3%} scribbled")
    return Splits(scribbled, dense, [truth_of(p) for p in validation], [truth_of(p) for p in test])


@torch.no_grad()
def scores(task: ScribbleTask, preset: Preset, truths: Sequence[Truth], device: str) -> dict[str, float]:
    patches, overlap = [truth.patch for truth in truths], Overlap()
    task.segmenter.to(device)
    if isinstance(task, ScoutTask):
        features = torch.from_numpy(np.stack([patch.view.features(patch.window, STRIDE) for patch in patches]))
        maps = list(task.scout(features.movedim(-1, 1).to(device))[:, 0].sigmoid().cpu().numpy())
    else:
        maps = Slider(task.segmenter, preset.crop_px, preset.input, device)(patches)
    for flake, truth in zip(maps, truths, strict=True):
        overlap.add(flake > 0.5, truth.labels == FLAKE, truth.labels != UNKNOWN)
    return overlap.scores()


def trial(splits: Splits, network: str, preset: Preset, variant: str, device: str) -> dict[str, float]:
    objective = preset.objective.model_copy(update={term: 0 for term in TERMS if term not in VARIANTS[variant]})
    preset = preset.model_copy(update={"objective": objective})
    pictures = splits.dense if variant == "dense" else splits.scribbled
    torch.manual_seed(preset.schedule.seed)
    if network == "scout":
        task: ScribbleTask = ScoutTask(ScoutSegmenter(ScoutNet(), pretrained=False), pictures, preset, None)
    else:
        task = tacos_task(pictures, preset)
    with tempfile.TemporaryDirectory() as folder:
        history = loop.train(
            task, preset.schedule, Path(folder), device, lambda: scores(task, preset, splits.validation, device)["miou"]
        )
    return scores(task, preset, splits.test, device) | {"validation": history.best_score, "seconds": history.seconds}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--real", type=Path, help="the klein-hbn set; synthetic graphene without it")
    parser.add_argument("--network", choices=("scout", "dinov2"), default="scout")
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=["scribbles", "tacos", "dense"])
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--steps", type=int, default=600)
    parser.add_argument("--device", default="auto")
    options = parser.parse_args()
    splits, means = make_splits(options.real), {}
    for variant in options.variants:
        presets = (preset_for(options.network, options.steps, seed) for seed in range(options.seeds))
        runs = [trial(splits, options.network, preset, variant, choose_device(options.device)) for preset in presets]
        columns = {name: [run[name] for run in runs] for name in runs[0]}
        figures = "  ".join(f"{name} {np.mean(v):.3f} ± {np.std(v):.3f}" for name, v in columns.items())
        print(f"{variant:10}{figures}", flush=True)
        means[variant] = np.mean(columns["miou"])
    if {"scribbles", "tacos", "dense"} <= set(means):
        print(f"TACoS less scribbles, mIoU: {means['tacos'] - means['scribbles']:+.3f} (target: above 0)")
        print(f"TACoS over dense, mIoU: {means['tacos'] / means['dense']:.1%} (target: 98%)")


def preset_for(network: str, steps: int, seed: int) -> Preset:
    preset = Preset.named("scout") if network == "scout" else Preset(crop_px=112, batch=2)
    changes = {"learning_rate": 0.004, "validations": 4} if network == "scout" else {"validations": 1}
    schedule = preset.schedule.overridden(steps, None, seed).model_copy(update=changes | {"workers": 0})
    return preset.model_copy(update={"schedule": schedule})


if __name__ == "__main__":
    main()
