import math

import pytest
import torch

from flakescope.training.scribbles import UNKNOWN
from flakescope.training.tacos import losses


def two_class(flake):
    flake = torch.as_tensor(flake, dtype=torch.float32)
    return torch.stack([1 - flake, flake])[None]


def halves(left, right, side=24):
    return torch.tensor([left, right]).repeat_interleave(side // 2).expand(side, side).clone()


def test_ohem_keeps_hard_scribbled_pixels_and_tops_them_up():
    logits, labels = two_class([[0.5, 0.9, 0.99, 0.01]]).log(), torch.tensor([[[1, 1, 1, UNKNOWN]]])
    assert losses.ohem_cross_entropy(logits, labels, 1) == pytest.approx(-math.log(0.5))
    assert losses.ohem_cross_entropy(logits, labels, 2) == pytest.approx(-math.log(0.5 * 0.9) / 2)
    assert losses.ohem_cross_entropy(logits, labels) == pytest.approx(-math.log(0.5 * 0.9 * 0.99) / 3)
    assert losses.ohem_cross_entropy(logits, torch.full_like(labels, UNKNOWN)) == 0


def test_uwsd_moves_only_the_strong_view_and_only_off_the_scribbles():
    weak, strong = two_class([[1, 1, 1]]).requires_grad_(), two_class([[0.5, 1, 0]]).requires_grad_()
    loss = losses.weak_strong_distance(weak, strong, torch.tensor([[[UNKNOWN, UNKNOWN, 1]]]))
    loss.backward()
    assert loss.item() == pytest.approx((1 - 0.5**0.5) / 2)
    assert weak.grad is None
    assert strong.grad[..., 0].any() and not strong.grad[..., 2].any()


def test_tree_energy_spares_an_edge_that_the_guide_shares_and_pulls_back_a_spill():
    guide, unknown = halves(0.0, 10.0)[None, None].requires_grad_(), torch.full((1, 24, 24), UNKNOWN)
    assert losses.tree_energy(two_class(halves(0.0, 1.0)), [guide, guide], unknown) == pytest.approx(0, abs=1e-6)
    spilt = halves(0.0, 1.0)
    spilt[:, 9:12] = 1
    strong = two_class(spilt).requires_grad_()
    loss = losses.tree_energy(strong, [guide], unknown)
    loss.backward()
    assert loss.item() == pytest.approx(2 * (9 * 0.25 + 3 * 0.75) / 24)
    assert (strong.grad[0, 1, :, 9:12] > 0).all() and guide.grad is None
    assert losses.tree_energy(strong, [guide], torch.zeros_like(unknown)) == 0


def test_only_the_entropy_distance_pulls_back_a_spill_that_the_network_is_sure_of():
    guide, unknown = halves(0.0, 10.0)[None, None], torch.full((1, 24, 24), UNKNOWN)
    logits = halves(-8.0, 8.0)
    logits[:, 9:12] = 8
    logits.requires_grad_()
    pulls = {}
    for distance in ("l1", "entropy"):
        strong = torch.stack([(-logits).sigmoid(), logits.sigmoid()])[None]
        [slope] = torch.autograd.grad(losses.tree_energy(strong, [guide], unknown, distance), logits)
        pulls[distance] = slope[:, 9:12].sum() * 24 / 3
    assert pulls["entropy"] == pytest.approx(0.75, abs=0.01)
    assert pulls["l1"] < 0.001


def test_the_second_tree_filters_what_the_first_gave():
    strong, unknown = two_class(halves(0.0, 1.0)), torch.full((1, 24, 24), UNKNOWN)
    parted, coarse_and_flat = halves(0.0, 10.0)[None, None], torch.zeros(1, 5, 3, 3)
    assert losses.tree_energy(strong, [parted, coarse_and_flat], unknown) == pytest.approx(1)


def test_scribbles_outrank_confident_guesses():
    labels = torch.tensor([[[0, UNKNOWN, UNKNOWN, UNKNOWN]]])
    assert losses.augmented_labels(two_class([[0.99, 0.8, 0.6, 0.1]]), labels).tolist() == [[[0, 1, UNKNOWN, 0]]]


def test_region_contrast_is_lower_when_classes_lie_apart():
    labels, unsure = halves(0, 1)[None], two_class(halves(0.5, 0.5))

    def loss(embedding, strong=unsure, labels=labels):
        return losses.region_contrast(embedding, strong, labels, torch.nn.Identity()).item()

    apart = two_class(halves(0.0, 1.0, side=12))
    assert loss(torch.ones_like(apart)) == pytest.approx(math.log(1 + losses.KEYS))
    assert loss(apart) == pytest.approx(math.log(1 + losses.KEYS * math.exp(-1 / losses.TEMPERATURE)))
    assert loss(apart, strong=two_class(halves(0.0, 1.0))) == 0
    assert loss(apart, labels=halves(1, UNKNOWN)[None]) == 0


def test_boundary_contrast_parts_the_two_sides_and_moves_only_near_pixels():
    labels = halves(0, 1)[None]

    def logits_of(flake):
        return (two_class(flake) - 0.4).requires_grad_()

    parted, blurred = logits_of(halves(0.0, 1.0)), logits_of(halves(0.35, 0.65))
    loss = losses.boundary_contrast(blurred, labels)
    loss.backward()
    assert 0 < losses.boundary_contrast(parted, labels) < loss
    moved = blurred.grad.abs().sum((0, 1, 2)).nonzero().flatten().tolist()
    assert moved and set(moved) <= set(range(8, 16))
    assert losses.boundary_contrast(20 * parted, labels) == 0
    assert losses.boundary_contrast(parted, halves(UNKNOWN, 1)[None]) == 0
