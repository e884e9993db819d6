"""A pretrained model as the basis: its labels, and the paper's few-shot fit."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from sklearn.linear_model import RidgeCV
from sklearn.utils import check_array, check_X_y
from torch import Tensor, nn

from .._core import (
    Backbone,
    Examples,
    Labels,
    Objective,
    Random,
    Tuned,
    float64_device,
    missing_targets,
    plain,
    to_tensor,
    train,
    trainable,
)
from ._loss import reduced_loss
from ._problem._data import Data, cell_weights, split_mask

_STEPS = 10
_EPISODE_ROWS = 32  # of the support set, and of the query set
_ALPHAS = np.logspace(-4, 1, 11)  # times the features' sum of squares


def labels_of(
    n_rows: int,
    arguments: dict[str, Any],
    are_classes: bool,
    missing_values: Any = "auto",
) -> Labels:
    """Read those of `fit`. A row needs all its targets, and query rows are domain 1."""
    y, seen = split_mask(arguments["y"])
    X, y = check_X_y(np.zeros((n_rows, 1)), plain(y, "y"), multi_output=not are_classes)
    Y = y.reshape(n_rows, -1)
    if not are_classes:
        y = Y = check_array(Y, dtype=np.float64, input_name="y")
        seen = ~missing_targets(Y, missing_values) & (
            True if seen is None else seen.reshape(Y.shape)
        )
    given = cell_weights(Y, seen, arguments.get("sample_weight"))
    data = Data.checked(X, Y, given, arguments.get("validation_mask"))
    weights = np.ones((len(data.rows), 1)) if data.weights is None else data.weights
    domains = 1 * data.upper if data.upper.any() else None
    return Labels(data.rows, y[data.rows], weights.min(axis=1), domains=domains)


def ridge_of(features: np.ndarray, Y: np.ndarray, weights: Any = None) -> RidgeCV:
    """Fit ridge regression, with the penalty of the least leave-one-out error."""
    size = len(features) * features.var(axis=0, dtype=np.float64).mean()
    return RidgeCV(_ALPHAS * (size or 1)).fit(features.astype(np.float64), Y, weights)


class _Episodes(Objective):
    """The error on query rows, of the ridge head that support rows give."""

    def __init__(self, backbone: Backbone, examples: Examples, is_query: Any) -> None:
        super().__init__()
        frozen = backbone.network
        self.encoder = trainable(frozen, _last_block(frozen.encoder))
        self.layout, self.inputs = backbone.layout, examples.inputs
        Y = examples.task.columns(slice(None))
        self.alpha = float(ridge_of(examples.features, Y).alpha_)
        self.device = float64_device(backbone.device)
        self.Y = to_tensor(Y, self.device)
        self.is_query = to_tensor(is_query, self.device, torch.bool)

    def forward(self, batch: Tensor) -> dict[str, Tensor]:
        features = self.encoder(self.inputs[batch.numpy()], self.layout)
        Y, mask = self.Y[batch], self.is_query[batch]
        moved = features.to(self.device)
        loss = reduced_loss(moved, Y, self.alpha, validation_mask=mask)[0]
        return {"loss": (loss / mask.sum()).to(features.device)}


def _last_block(encoder: nn.Module) -> nn.Module:
    """Return the end of the largest stack of layers: a layer, or a ResNet's stage."""
    stacks = [m for m in encoder.modules() if isinstance(m, nn.ModuleList) and len(m)]
    if not stacks:
        return encoder
    return max(stacks, key=lambda m: sum(p.numel() for p in m.parameters()))[-1]


def tune_on_queries(backbone: Backbone, examples: Examples, random: Random) -> Tuned:
    """Train the last block by the exact gradient of the reduced loss."""
    is_query = np.asarray(examples.task.domains) == 1

    def episodes() -> Iterator[Tensor]:
        sides = np.flatnonzero(~is_query), np.flatnonzero(is_query)
        while True:
            rows = [side[random.subset(len(side), _EPISODE_ROWS)] for side in sides]
            yield torch.from_numpy(np.concatenate(rows))

    objective = _Episodes(backbone, examples, is_query)
    files = train(backbone, objective, episodes(), _STEPS, examples)
    return Tuned(files, np.empty(0, np.intp))
