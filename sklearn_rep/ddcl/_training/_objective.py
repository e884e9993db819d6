"""One training step: the encoder, the dual layer and all terms of the loss."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ... import _core
from .._layer import DualCompetitiveLayer
from .._loss import (
    DDCLLoss,
    attraction,
    contrast,
    repulsion,
    squared_distances,
    standardised,
)
from ._data import TrainingSet

# The neighbour kernel's unit of length is a third of the embedding's, so that a fresh
# network does not spend its first steps on growing.
_ZOOM = 3.0
# Each row is pushed away from this many others: all pairs would cost more than the net.
_NEGATIVES = 64
# More clusters need more room; two or three should each shrink to a lump.
_REPULSION_PER_CLUSTER = 6.0
_MAX_REPULSION = 60.0
# The contrast acts behind a small network of its own, which takes the loss of detail
# that it causes. Lower temperatures tell single rows apart, and higher ones kinds.
_PROJECTOR = 128, 32
_CONTRAST_TEMPERATURE = 0.3
_VARIANCE_ROWS = 1024  # enough for the one number that scales the temperature


class JointObjective(_core.Objective):
    """The published loss, the neighbour term, and a fading pull to the start.

    A batch is one of `data.batches`. `labels` is the starting partition of `data`.
    """

    anchors: Tensor
    features: _core.CachingEncoder

    def __init__(
        self,
        encoder: nn.Module,
        layer: DualCompetitiveLayer,
        anchors: Tensor,
        data: TrainingSet,
        labels: np.ndarray,
        *,
        objective: str,
        weights: dict[str, float],
        temperature: tuple[float, float],
    ) -> None:
        super().__init__()
        self.encoder = encoder
        # The loss centres the features: Adam would follow this bias's rounding error.
        for last in list(encoder.children())[-1:]:
            if isinstance(last, nn.Linear):
                last.bias.requires_grad_(False)
        self.layer = layer
        self.register_buffer("anchors", anchors)
        self.data = data
        self.features = _core.CachingEncoder(
            encoder, data.viewed, len(data), may_cache=data.views is None
        )
        self.labels = torch.from_numpy(labels)
        self.temperature = temperature
        published = dict(weights)
        self.neighbors = published.pop("neighbors", 1.0)
        self.start = published.pop("start", 1.0)
        self.criterion = DDCLLoss(objective, **published)  # type: ignore[arg-type]
        self.repulsion = min(
            _REPULSION_PER_CLUSTER * layer.weight.shape[1], _MAX_REPULSION
        )

    def forward(self, index: Tensor) -> dict[str, Tensor]:
        first, last = self.temperature
        temperature = first * (last / first) ** self.progress
        features, paired = self._encoded(index)
        batch = features[: len(index)]
        anchors = features[len(index) :]
        z, p = standardised(batch, self.layer(anchors))
        distances = squared_distances(z, p)
        log_q = (distances / -temperature).log_softmax(dim=1)
        terms = self.criterion._terms(z, p, distances, log_q)

        if self.data.has_pairs:
            terms["neighbors"] = self._pair_term(paired)
            terms["loss"] = terms["loss"] + self.neighbors * terms["neighbors"]
        if self.start:
            labels = _core.sent(self.labels[index], z.device)
            terms["start"] = nn.functional.nll_loss(log_q, labels)
            fade = 1 - self.progress
            terms["loss"] = terms["loss"] + self.start * fade * terms["start"]
        return terms

    def _encoded(self, index: Tensor) -> tuple[Tensor, Tensor]:
        """Return the features of a batch and the anchors, and the pair term's input."""
        features = self.features(index, self.anchors)
        return features, features[: len(index)]

    def _pair_term(self, batch: Tensor) -> Tensor:
        zoomed = _ZOOM * (batch - batch.detach().mean(dim=0))
        half = len(batch) // 2
        a = zoomed[:half]
        b = zoomed[half:]
        return attraction(a, b) + self.repulsion * repulsion(a, b[:_NEGATIVES])

    @torch.no_grad()
    def prototypes(self, random: _core.Random) -> tuple[np.ndarray, float]:
        """Return the prototypes, and the last temperature in the embedding's units."""
        prototypes = self.layer(self.encoder.eval()(self.anchors))
        chosen = random.subset(len(self.labels), _VARIANCE_ROWS)
        z = self.data.embed(self.encoder, chosen)
        variance = float(z.var(axis=0, dtype=np.float64).sum()) or 1.0
        width = self.temperature[1] * variance
        return _core.to_numpy(prototypes).astype(np.float64), width


class FeatureObjective(JointObjective):
    """The published loss, while the trunk learns to tell pairs of views from others.

    The neighbour term would fold the rows into the lumps of the graph that it is given.
    A contrast keeps them apart, so that the trunk can come to a better graph.
    """

    encoder: nn.Sequential

    def __init__(self, *args: Any, random: _core.Random, **settings: Any) -> None:
        super().__init__(*args, **settings)
        trunk = _core.trunk_of(self.encoder.cpu())
        self.start = 0.0  # the partition of X is what the features should improve on
        self.depth = len(trunk)
        width = _core.output_width(trunk, self.data.rows.width)
        hidden, n_outputs = _PROJECTOR
        self.projector = _core.mlp(width, [hidden], n_outputs, random, batch_norm=True)

    def _encoded(self, index: Tensor) -> tuple[Tensor, Tensor]:
        inputs = torch.cat([self.data.viewed(index), self.anchors])
        hidden = _core.shared(self.encoder[: self.depth], inputs)
        return self.encoder[self.depth :](hidden), hidden[: len(index)]

    def _pair_term(self, batch: Tensor) -> Tensor:
        return contrast(self.projector(batch), _CONTRAST_TEMPERATURE)
