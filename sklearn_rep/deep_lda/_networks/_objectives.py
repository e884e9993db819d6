"""What a network with C - 1 outputs is trained on."""

from __future__ import annotations

import numpy as np
import torch
from scipy.linalg import helmert
from torch import Tensor, nn

from ..._core import (
    Rows,
    SupervisedObjective,
    Task,
    identity_like,
    in_float64,
    to_tensor,
)
from .._lda._scatter import TINY
from ._batches import batch_labels
from ._head import HEAD_SHRINKAGE
from ._loss import eigenvalue_loss


def simplex(n_classes: int) -> np.ndarray:
    """Return the corners of a regular simplex around 0, one column for each class."""
    return helmert(n_classes)


class _Corners(nn.Module):
    corners: Tensor

    def __init__(self, n_classes: int) -> None:
        super().__init__()
        self.register_buffer("corners", to_tensor(simplex(n_classes)), persistent=False)

    def forward(self, features: Tensor) -> Tensor:
        return features @ self.corners


class LikelihoodObjective(SupervisedObjective):
    """The likelihood of the labels, under LDA with fixed means and unit covariance.

    The means are the corners of a simplex. All are equally far from 0, so a row's
    scores are its products with them.
    """

    def __init__(
        self, encoder: nn.Sequential, rows: Rows, task: Task, baseline: np.ndarray
    ) -> None:
        super().__init__(encoder, _Corners(task.n_outputs), rows, task, baseline)


class EigenvalueObjective(SupervisedObjective):
    """Dorfer's objective on batches of shape (n_classes, rows of each).

    Held-out rows are scored by the LDA of one such batch, the `reference`.
    """

    def __init__(
        self,
        encoder: nn.Sequential,
        rows: Rows,
        task: Task,
        baseline: np.ndarray,
        shrinkage: float,
        reference: Tensor,
    ) -> None:
        super().__init__(encoder, nn.Identity(), rows, task, baseline)
        self.shrinkage = shrinkage
        self.reference = reference

    def forward(
        self, batch: Tensor, weights: Tensor | None = None
    ) -> dict[str, Tensor]:
        # The weights have decided how often a row is drawn.
        features = self.features(batch.flatten())
        labels = batch_labels(batch, features.device)
        loss = eigenvalue_loss(features, labels, len(batch), shrinkage=self.shrinkage)
        return {"loss": loss}

    def outputs(self, batch: Tensor) -> Tensor:
        known = in_float64(self.features(self.reference.flatten()))
        centre = known.mean(dim=0)
        by_class = (known - centre).unflatten(0, self.reference.shape)
        means = by_class.mean(dim=1)
        residuals = (by_class - means[:, None]).flatten(0, 1)
        within = residuals.T @ residuals / len(residuals)
        ridge = HEAD_SHRINKAGE * by_class.square().mean() + TINY
        shrunk = within + ridge * identity_like(within)
        weights = torch.linalg.solve_ex(shrunk, means.T).result
        scores = (in_float64(self.features(batch)) - centre) @ weights
        scores = scores - (means.T * weights).sum(dim=0) / 2
        return scores.float().to(self.rows.device)[:, None]
