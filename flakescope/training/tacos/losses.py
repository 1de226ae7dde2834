"""The terms of the TACoS objective.

Logits and probabilities are (batch, 2, height, width). Labels are (batch, height, width) of BACKGROUND, FLAKE and
UNKNOWN. A term with no pixel to work on is zero.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from flakescope.training.scribbles import BACKGROUND, FLAKE, UNKNOWN
from flakescope.training.tacos.settings import Distance
from flakescope.training.tacos.tree_filter import tree_filter
from flakescope.vision.dpt import resized

EASY_ABOVE = 0.7
FEWEST_KEPT = 1024
PSEUDO_LABEL_FROM = 0.7
HARD_BELOW = 0.97
TEMPERATURE = 0.5
QUERIES = 256
KEYS = 512
NEAR_PX, FAR_PX = 2, 8
TINY = 1e-6


def ohem_cross_entropy(logits: Tensor, labels: Tensor, fewest_kept: int = FEWEST_KEPT) -> Tensor:
    """Cross-entropy on the scribbled pixels that are still hard, or on the hardest `fewest_kept`."""
    losses = functional.cross_entropy(logits, labels, ignore_index=UNKNOWN, reduction="none")[labels != UNKNOWN]
    hard = int((losses >= -np.log(EASY_ABOVE)).sum())
    return _mean(losses.topk(min(max(hard, fewest_kept), len(losses)), sorted=False).values)


def weak_strong_distance(weak: Tensor, strong: Tensor, labels: Tensor) -> Tensor:
    """UWSD: where there is no scribble, the strong view's probabilities should point the way the weak view's do."""
    weak = weak.detach()
    cosines = (weak * strong).sum(1) * (weak.square().sum(1) * strong.square().sum(1)).rsqrt()
    return _mean_where(1 - cosines, labels == UNKNOWN)


def tree_energy(strong: Tensor, guides: Sequence[Tensor], labels: Tensor, distance: Distance = "l1") -> Tensor:
    """TER: where there is no scribble, probabilities should equal their own average along each guide's tree.

    A guide is a feature map of any resolution; the squared difference between neighbours is their edge's length.
    The paper's L1 distance has next to no gradient where the network is sure, so it cannot undo a mask that has spread.
    """
    flake = strong[:, FLAKE]
    lengths = [[_edge_lengths(guide.detach(), axis, strong.shape) for axis in (3, 2)] for guide in guides]
    probabilities = flake.detach().cpu().numpy()

    def filtered(index: int) -> np.ndarray:
        values = probabilities[index, ..., None]
        for rightward, downward in lengths:
            values = tree_filter(values, rightward[index], downward[index])
        return values[..., 0]

    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        reference = torch.from_numpy(np.stack(list(pool.map(filtered, range(len(flake)))))).to(flake.device)
    if distance == "entropy":
        held = flake * (1 - 2 * TINY) + TINY
        return _mean_where(-reference * held.log() - (1 - reference) * (1 - held).log(), labels == UNKNOWN)
    # The two classes are off by the same amount, so their L1 distance is twice that of one.
    return _mean_where(2 * (flake - reference).abs(), labels == UNKNOWN)


def _edge_lengths(guide: Tensor, axis: int, shape: torch.Size) -> np.ndarray:
    """About what they would be in the guide enlarged to `shape`, which would take hundreds of megabytes."""
    lengths = guide.diff(dim=axis).square().sum(1, keepdim=True) * (guide.shape[axis] / shape[axis]) ** 2
    return resized(lengths, (shape[2] - (axis == 2), shape[3] - (axis == 3)))[:, 0].cpu().numpy()


def augmented_labels(weak: Tensor, labels: Tensor) -> Tensor:
    """The scribbles, and elsewhere the weak view's class where it is confident."""
    confidence, guesses = weak.max(1)
    return torch.where((labels == UNKNOWN) & (confidence >= PSEUDO_LABEL_FROM), guesses, labels)


def region_contrast(
    embedding: Tensor, strong: Tensor, augmented: Tensor, project: Callable[[Tensor], Tensor]
) -> Tensor:
    """ARCL's region term: pull hard pixels toward their class's prototype, and away from the other class's pixels.

    Only the pixels drawn go through `project`; a class's keys also stand for it in its prototype.
    """
    size = embedding.shape[-2:]
    labels = functional.interpolate(augmented[:, None].float(), size, mode="nearest-exact").flatten()
    confidences = functional.interpolate(strong.detach(), size, mode="nearest-exact").movedim(1, -1).flatten(0, 2)
    pixels = embedding.movedim(1, -1).flatten(0, 2)
    members = [torch.where(labels == label)[0] for label in (BACKGROUND, FLAKE)]
    if not all(map(len, members)):
        return _mean(pixels[:0])
    keys = [project(pixels[_drawn(own, KEYS)]).detach() for own in members]
    losses = [pixels[:0, 0]]
    for label, own in enumerate(members):
        if len(hard := own[confidences[own, label] < HARD_BELOW]):
            targets = functional.normalize(torch.cat([keys[label].mean(0, keepdim=True), keys[1 - label]]))
            similarities = functional.normalize(project(pixels[_drawn(hard, QUERIES)])) @ targets.T
            losses.append(-(similarities / TEMPERATURE).log_softmax(1)[:, 0])
    return _mean(torch.cat(losses))


def boundary_contrast(logits: Tensor, augmented: Tensor) -> Tensor:
    """ARCL's boundary term: at hard boundary pixels, turn the logits just on one side against those far on the other.

    The far pixel is the reference: it takes no gradient, and counts as much as it is itself right.
    """
    probabilities = logits.detach().softmax(1)
    batch, points, normals = _boundary_points(augmented, probabilities.amax(1) < HARD_BELOW)
    last = torch.tensor(augmented.shape[1:], device=points.device) - 1
    near, far = (
        (batch, *(points + reach * normals).round().long().clamp_min(0).minimum(last).T) for reach in (NEAR_PX, -FAR_PX)
    )
    across = augmented[near] + augmented[far] == BACKGROUND + FLAKE
    trust = probabilities.movedim(1, -1)[far].gather(1, augmented[far].clamp_max(FLAKE)[:, None])[:, 0]
    by_pixel = logits.movedim(1, -1)
    return _mean_where(1 + trust * functional.cosine_similarity(by_pixel[near], by_pixel[far].detach()), across)


def _boundary_points(augmented: Tensor, hard: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The batch index, (y, x) and unit normal of hard pixels with both classes close by; once for each side."""
    signs = ((augmented == FLAKE).float() - (augmented == BACKGROUND).float())[:, None]
    shares = functional.avg_pool2d(torch.cat([signs.relu(), (-signs).relu()], 1), 2 * NEAR_PX + 1, 1, NEAR_PX)
    batch, rows, columns = torch.where(hard & (shares.amin(1) > 0))
    slopes = torch.stack(torch.gradient(shares[:, 0] - shares[:, 1], dim=(1, 2)), -1)
    normals = functional.normalize(slopes[batch, rows, columns])
    return batch.repeat(2), torch.stack([rows, columns], 1).repeat(2, 1), torch.cat([normals, -normals])


def _drawn(indices: Tensor, count: int) -> Tensor:
    return indices[torch.randint(len(indices), (count,), device=indices.device)]


def _mean(values: Tensor) -> Tensor:
    return values.sum() / max(values.numel(), 1)


def _mean_where(values: Tensor, wanted: Tensor) -> Tensor:
    return (values * wanted).sum() / wanted.sum().clamp_min(1)
