"""The deep diagonal gate in front of a network, trained with it."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from .._core import CPU, Objective, Preprocessor, Random, to_numpy, to_tensor
from ._columns import Columns, column_trust
from ._network import batch_labels, eigenvalue_loss
from ._scatter import TINY

# A first layer could undo any gate. Noise behind it makes a weak gate cost something:
# these are its deviation, and the mean square of the gates that are left in the end.
NOISE = 0.5
POWER = 2.0
# Pruning runs between these shares of the training. Before, the gates say too little.
PRUNING = (0.2, 0.9)
# A step's time grows with the columns, and among more the noise drowns every one.
MAX_GATES = 5_000
E = os.environ


def shortlist(X: Any, labels: np.ndarray, groups: np.ndarray, size: int) -> np.ndarray:
    """Return the columns of the ``size`` groups whose class means differ most."""
    scaling = Preprocessor.standardising(X)
    columns = Columns.of(groups, column_trust(X, scaling), CPU)
    counts = np.bincount(labels)
    cells = 1 / counts[labels], (labels, np.arange(len(labels)))
    means = scaling(sparse.csr_array(cells) @ X)
    kept, _ = columns.strongest(to_tensor(counts @ means**2, CPU, torch.float64), size)
    return np.sort(to_numpy(kept))


class GatedObjective(Objective):
    """A network's loss on noisy rows behind ``u ** depth``, whose weakest gates close.

    Batches are row indices of shape (n_classes, rows of each).
    """

    groups: Tensor
    costs: Tensor
    is_open: Tensor

    def __init__(
        self,
        encoder: nn.Module,
        rows: Callable[[Tensor], Tensor],
        groups: np.ndarray,
        n_selected: int,
        depth: int,
        random: Random,
    ) -> None:
        super().__init__()
        self.encoder = encoder
        self.rows = rows
        self.n_selected = n_selected
        columns = Columns.of(groups, np.ones(len(groups)), CPU)
        self.n_open = columns.n_groups
        self.depth = depth
        self.random = random
        u = torch.ones(columns.n_groups, dtype=torch.float32)
        self.sgd = float(E.get("SGD", 0))
        self.u = u.requires_grad_() if self.sgd else nn.Parameter(u)
        self.speed = 0
        self.register_buffer("groups", columns.groups)
        self.register_buffer("costs", columns.costs().float())
        self.register_buffer("is_open", torch.ones_like(u))

    def close_to(self, size: int) -> None:
        """Leave only the ``size`` strongest gates open."""
        if size < self.n_open:
            strengths = (1 + self.u.detach().abs()) * self.is_open
            kept = strengths.argsort(descending=True, stable=True)[:size]
            self.is_open = torch.zeros_like(strengths).index_fill(0, kept, 1)
            self.n_open = size

    def gates(self) -> Tensor:
        """Return each column's gate."""
        sizes = self.u.abs() * self.is_open
        w = (sizes / sizes.detach().max()) ** self.depth
        power = POWER * self.n_selected * self.costs.mean()
        return (w * (power / (self.costs * w.square()).sum()).sqrt())[self.groups]

    def forward(self, batch: Tensor) -> dict[str, Tensor]:
        if self.sgd and self.u.grad is not None:
            with torch.no_grad():
                g = self.u.grad
                speed = (g / self.u).square().sum().div(self.n_open).sqrt()
                self.speed = (
                    speed if self.progress < 0.01 else 0.9 * self.speed + 0.1 * speed
                )
                self.u -= self.sgd / self.depth * g / self.speed.clamp(min=TINY)
                self.u.grad = None
        start, end = PRUNING
        done = np.clip((self.progress - start) / (end - start), 0, 1)
        self.close_to(round(len(self.u) ** (1 - done) * self.n_selected**done))
        x = self.rows(batch.flatten())
        noise = self.random.normal(*x.shape) * (NOISE * self.is_open[self.groups])
        output = self.encoder(x * self.gates() + noise)
        labels = batch_labels(batch, output.device)
        if E.get("LOSS", "ce") == "ce":
            loss = nn.functional.cross_entropy(output, labels)
        else:
            loss = eigenvalue_loss(output[:, 1:], labels, len(batch))
        return {"loss": loss, "quasi_norm": self.u.square().sum()}
