"""The TACoS objective as a task for the training loop."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from flakescope.training.loop import Batch, Batches
from flakescope.training.tacos import losses
from flakescope.training.tacos.settings import Objective
from flakescope.vision.dpt import Prediction

PROJECTION_WIDTH = 256
RAMP_SHARE = 0.6
RAMP_START = 0.1


class ScribbleTask:
    """`segmenter` maps a view to a Prediction, whose embedding has `embedding_width` channels."""

    def __init__(
        self,
        segmenter: nn.Module,
        embedding_width: int,
        batches: Batches,
        objective: Objective,
        rate_factors: Mapping[str, float],
    ) -> None:
        self.segmenter, self.batches, self.objective = segmenter, batches, objective
        self.projector = nn.Sequential(
            nn.Linear(embedding_width, PROJECTION_WIDTH), nn.ReLU(), nn.Linear(PROJECTION_WIDTH, PROJECTION_WIDTH)
        )
        self.network = nn.ModuleDict({"segmenter": segmenter, "projector": self.projector})
        self.rate_factors = {f"segmenter.{start}": factor for start, factor in rate_factors.items()}

    def losses(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        count, both = len(batch["weak"]), self.objective.needs_strong_view
        prediction = self.segmenter(torch.cat([batch["weak"], batch["strong"]]) if both else batch["weak"])
        with torch.autocast(batch["weak"].device.type, enabled=False):
            weak = prediction.logits[:count].float()
            terms = {"scribbles": self.objective.scribbles * losses.ohem_cross_entropy(weak, batch["labels"])}
            if both:
                strong = Prediction(*(maps[count:].float() for maps in prediction))
                terms |= self._unscribbled(weak.detach().softmax(1), strong, batch, progress)
        return terms

    def _unscribbled(self, weak: Tensor, strong: Prediction, batch: Batch, progress: float) -> dict[str, Tensor]:
        """Terms that trust the network start small: at first it knows nothing, and they would hold it to that."""
        weights, labels, probabilities = self.objective, batch["labels"], strong.logits.softmax(1)
        ramp = min(1, RAMP_START + (1 - RAMP_START) * progress / RAMP_SHARE)
        augmented = losses.augmented_labels(weak, labels)
        terms = {}
        if weights.uwsd:
            terms["uwsd"] = ramp * weights.uwsd * losses.weak_strong_distance(weak, probabilities, labels)
        if weights.ter:
            low = batch["colours"] if weights.low_tree == "colour" else strong.shallow
            guides = [low / weights.low_sigma**0.5, strong.deep / weights.high_sigma**0.5]
            terms["ter"] = ramp * weights.ter * losses.tree_energy(probabilities, guides, labels, weights.ter_distance)
        if weights.region:
            region = losses.region_contrast(strong.embedding, probabilities, augmented, self.projector)
            terms["region"] = ramp * weights.region * region
        if weights.boundary:
            terms["boundary"] = weights.boundary * losses.boundary_contrast(strong.logits, augmented)
        return terms
