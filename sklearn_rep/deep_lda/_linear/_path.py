"""A deep diagonal gate in front of a ridge discriminant, and its path to sparsity."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from torch import Tensor

from .._lda._columns import Columns
from .._lda._discriminant import (
    Discriminant,
    gated_discriminant,
    shrinkage_discriminants,
)
from .._lda._scatter import TINY, Scatter

# The share of the features that survives from one point of the path to the next. A
# higher one drops features with more care, on a longer path.
SURVIVAL = 0.8


@dataclass(frozen=True)
class PathPoint:
    """The state of the gated model on arrival at one number of features."""

    classifiers: list[Discriminant]  # on those features, at each shrinkage
    loss: Tensor
    quasi_norm: Tensor


def path_sizes(n_features: int, through: int | None = None) -> list[int]:
    """Return falling numbers of features, from all to one, that include ``through``."""
    sizes = [n_features]
    while sizes[-1] > 1:
        size = math.floor(sizes[-1] * SURVIVAL)
        passed = through is not None and size < through < sizes[-1]
        sizes.append(through if through is not None and passed else size)
    return sizes


def pair_closeness(discriminant: Discriminant) -> Tensor:
    """Return ``1 / (1 + D^2 / 4)`` for the distance D of each two class means."""
    products = discriminant.offsets.T @ discriminant.weights
    own = products.diagonal()
    return 1 / (1 + (own[:, None] + own - 2 * products).clamp(min=0) / 4)


def pair_loss(discriminant: Discriminant) -> Tensor:
    """Return the closeness of the pairs of classes, summed by their sizes."""
    root = discriminant.priors.sqrt()
    return (root @ pair_closeness(discriminant) @ root - 1) / 2


@dataclass(frozen=True)
class Gate:
    """The gate's layer ``u`` on the surviving groups, with their columns' scatter."""

    scatter: Scatter
    columns: Columns
    u: Tensor
    depth: int
    dropped_norm: Tensor  # sum u^2 of the groups that are gone

    def keep(self, size: int) -> Gate:
        """Drop all but the ``size`` strongest groups."""
        if size == len(self.u):
            return self
        order = self.u.argsort(descending=True, stable=True)
        kept, columns = self.columns.keep(order, size)
        norm = self.dropped_norm + self.u[order[size:]].square().sum()
        u = self.u[order[:size]]
        return Gate(self.scatter.select(kept), columns, u, self.depth, norm)

    def evaluate(self, share: float, ridge: Tensor) -> tuple[Tensor, Tensor]:
        """Return the loss, and its gradient in ``log |w|``, for ``w = u ** depth``.

        The gate is w at a mean square of 1. Opening it lifts a feature's share of the
        ridge penalty; the first term is what the norm then takes from all the others.
        """
        columns = self.columns
        costs = columns.costs()
        w = (self.u / self.u.max()) ** self.depth
        power = costs * w.square()
        gate = (w * (costs.sum() / power.sum()).sqrt())[columns.groups] * columns.trust
        model = gated_discriminant(self.scatter, columns.features, gate, share, ridge)
        root = model.priors.sqrt()
        pulls = root[:, None] * pair_closeness(model).square() * root
        weights = model.weights
        spread = ((weights * pulls.sum(1) - weights @ pulls) * weights).sum(1)
        penalty = columns.total(ridge * spread / gate.square().clamp(min=TINY))
        return pair_loss(model), (power / power.sum() * penalty.sum() - penalty) / 2

    def step(self, gradient: Tensor, learning_rate: float) -> Gate:
        """Descend, so that no gate changes by more than about ``learning_rate``.

        All weights share one step size, as conservation of ``sum u^2`` requires.
        """
        # d loss / d u = depth * gradient / u: u changes by a share like this one.
        change = gradient / self.u.square()
        change = change / change.abs().max().clamp(min=TINY)
        return replace(self, u=self.u * (1 - learning_rate / self.depth * change))


def gate_path(
    scatter: Scatter,
    columns: Columns,
    sizes: Sequence[int],
    shrinkages: Callable[[int], Sequence[float]],
    *,
    depth: int,
    learning_rate: float,
    n_steps: int = 1,
    freeze_at: int | None = None,
) -> Iterator[PathPoint]:
    """Take ``n_steps`` of gradient descent at each size, then drop the weakest gates.

    ``shrinkages`` gives, for a number of columns, those of a point's classifiers. The
    gate is trained at the first. The classifiers have no gate: it has been fitted to
    these rows, and would count their evidence twice.

    Among few features, steps weed out redundant ones but also fit noise. So a copy of
    the gate can stop training at ``freeze_at`` features, and add its own classifiers.
    """

    def classify(gate: Gate, levels: Sequence[float]) -> list[Discriminant]:
        solved = shrinkage_discriminants(gate.scatter, levels, scatter)
        return [replace(each, features=gate.columns.features) for each in solved]

    ones = columns.trust.new_ones(columns.n_groups)
    gate = frozen = Gate(scatter, columns, ones, depth, ones.new_zeros(()))
    for size in sizes:
        gate = gate.keep(size)
        levels = shrinkages(gate.scatter.n_features)
        classifiers = classify(gate, levels)
        if freeze_at is not None:
            is_frozen = len(frozen.u) <= freeze_at
            frozen = frozen.keep(size) if is_frozen else gate
            classifiers += classify(frozen, levels) if is_frozen else classifiers
        for step in range(n_steps):
            loss, gradient = gate.evaluate(*scatter.shrink(levels[0]))
            if step == 0:
                norm = gate.dropped_norm + gate.u.square().sum()
                yield PathPoint(classifiers, loss, norm)
            gate = gate.step(gradient, learning_rate)
