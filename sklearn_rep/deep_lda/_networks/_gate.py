"""The deep diagonal gate in front of a network, trained with it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from ..._core import (
    CPU,
    Objective,
    Preprocessor,
    Random,
    copied_module,
    shared,
    summed_over_ranks,
    to_numpy,
    to_tensor,
)
from .._lda._columns import Columns, column_trust
from .._lda._scatter import TINY
from ._batches import batch_labels

# A first layer could undo any gate. Noise behind it makes a weak gate cost something:
# these are its deviation, and the mean square of the gates that are left in the end.
NOISE = 0.5
POWER = 1.0
# The share by which the gates change in a step.
GATE_RATE = 0.02
# Pruning runs between these shares of the training. Before, the gates say too little.
PRUNING = (0.2, 0.9)
# A step's time grows with the columns, and among more the noise drowns every one.
MAX_GATES = 5_000


def trusted_scales(X: Any, units: np.ndarray | None) -> Preprocessor:
    """Return the scaling of columns behind a gate: the usual one, times their trust."""
    scaling = Preprocessor.fit(X, units=units)
    trust = column_trust(X, Preprocessor.standardising(X))
    return Preprocessor(scaling.offset, gains=scaling.factors * trust)


def screened_columns(
    X: Any, labels: np.ndarray, rows: np.ndarray, groups: np.ndarray, n_selected: int
) -> np.ndarray:
    """Return the columns that get a gate.

    Of too many groups, those are kept whose class means differ most in ``rows``.
    """
    size = max(MAX_GATES, 2 * n_selected)
    if groups.max() < size:
        return np.arange(X.shape[1])
    X, labels = X[rows], labels[rows]
    scaling = Preprocessor.standardising(X)
    columns = Columns.of(groups, column_trust(X, scaling), CPU)
    counts = np.bincount(labels)
    cells = 1 / counts[labels], (labels, np.arange(len(labels)))
    means = scaling(sparse.csr_array(cells) @ X)
    kept, _ = columns.strongest(to_tensor(counts @ means**2, CPU, torch.float64), size)
    return np.sort(to_numpy(kept))


class GatedObjective(Objective):
    """A network's loss on noisy rows behind ``u ** depth``, whose weakest gates close.

    Two copies of the network learn from a half of the rows each, and the gate from
    each copy's loss on the other half. On its own rows it would open to the columns
    that help to learn them by heart. A batch is a pair of `stratified_batches`.
    """

    u: Tensor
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
        self.twin = copied_module(encoder)
        self.rows = rows
        self.n_selected = n_selected
        self.depth = depth
        self.random = random
        numbers = np.unique(groups, return_inverse=True)[1]
        columns = Columns.of(numbers, np.ones(len(groups)), CPU)
        self.n_open = columns.n_groups
        self.register_buffer("groups", columns.groups)
        self.register_buffer("costs", columns.costs().float())
        self.register_buffer("u", torch.ones_like(self.costs))
        self.register_buffer("is_open", torch.ones_like(self.costs))

    def close_to(self, size: int) -> None:
        """Leave only the ``size`` strongest gates open."""
        if size < self.n_open:
            strengths = (1 + self.u.abs()) * self.is_open
            kept = strengths.argsort(descending=True, stable=True)[:size]
            self.is_open = torch.zeros_like(strengths).index_fill(0, kept, 1)
            self.n_open = size

    def gates(self, u: Tensor) -> Tensor:
        """Return each column's gate."""
        sizes = u.abs() * self.is_open
        w = (sizes / sizes.detach().max()) ** self.depth
        power = POWER * self.n_selected * self.costs.mean()
        return (w * (power / (self.costs * w.square()).sum()).sqrt())[self.groups]

    def selection(self) -> tuple[np.ndarray, np.ndarray]:
        """Close the last gates; return a mask of the open columns, and their shares."""
        self.close_to(self.n_selected)
        gates = to_numpy(self.gates(self.u)).astype(np.float64)
        return to_numpy(self.is_open[self.groups]) > 0, gates / gates.sum()

    def descend(self, gradient: Tensor) -> None:
        """Move ``u`` against its gradient, by a fixed share of its length.

        Adam would give each entry a step of its own, and not conserve ``sum u^2``.
        """
        if self.n_open > 1:  # or the gradient is only rounding
            length = GATE_RATE / self.depth * (self.u * self.is_open).norm()
            self.u = self.u - gradient / gradient.norm().clamp(min=TINY) * length

    def forward(self, halves: tuple[Tensor, Tensor]) -> dict[str, Tensor]:
        start, end = PRUNING
        done = np.clip((self.progress - start) / (end - start), 0, 1)
        self.close_to(round(len(self.u) ** (1 - done) * self.n_selected**done))
        u = self.u.clone().requires_grad_()
        gates = self.gates(u)
        inputs = []
        for batch in halves:
            x = self.rows(batch.flatten())
            noise = self.random.normal(*x.shape) * (NOISE * self.is_open[self.groups])
            inputs.append(x * gates + noise)
        labels = batch_labels(halves[0], u.device)

        def loss(first: Tensor, second: Tensor) -> Tensor:
            logits = torch.cat([shared(self.encoder, first), shared(self.twin, second)])
            return nn.functional.cross_entropy(logits, labels.repeat(2))

        (gradient,) = torch.autograd.grad(loss(*inputs[::-1]), u)
        self.descend(summed_over_ranks(gradient))
        own = loss(*(x.detach() for x in inputs))
        return {"loss": own, "quasi_norm": self.u.square().sum()}
