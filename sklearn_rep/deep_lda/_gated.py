"""A deep diagonal gate in front of a ridge discriminant, and its path to sparsity."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ._discriminant import Discriminant, all_features, gated_discriminant
from ._scatter import TINY, Scatter

# The share of the features that survives from one point of the path to the next.
SURVIVAL = 0.8


@dataclass(frozen=True)
class PathPoint:
    """The state of the gated model on arrival at one number of features."""

    discriminant: Discriminant
    quasi_norm: Tensor


def path_sizes(n_features: int, through: int | None = None) -> list[int]:
    """Return falling numbers of features, from all to one, that include ``through``."""
    sizes = [n_features]
    while sizes[-1] > 1:
        size = math.floor(sizes[-1] * SURVIVAL)
        passed = through is not None and size < through < sizes[-1]
        sizes.append(through if through is not None and passed else size)
    return sizes


def gate_gradient(discriminant: Discriminant, gate: Tensor, ridge: Tensor) -> Tensor:
    """Return the gradient of the discriminant's loss in log |w|.

    The gate is w at a fixed norm. Opening it lifts a feature's share of the ridge
    penalty; the first term is what the norm then takes from all the others.
    """
    weights = discriminant.weights * discriminant.priors.sqrt()
    coefficients, power = weights @ discriminant.residual, gate.square()
    penalty = ridge * coefficients.square().sum(1) / power.clamp(min=TINY)
    return 2 * (power / power.sum() * penalty.sum() - penalty)


def gate_path(
    scatter: Scatter,
    sizes: Sequence[int],
    *,
    shrinkage: float,
    depth: int,
    learning_rate: float,
    n_steps: int = 1,
) -> Iterator[PathPoint]:
    """Take ``n_steps`` of gradient descent at each size, then drop the weakest gates.

    All weights share one step size, as conservation of ``sum u^2`` requires. It is
    set at each step so that no gate changes by more than about ``learning_rate``.
    """
    n_features, features = scatter.n_features, all_features(scatter)
    share, ridge = scatter.shrink(shrinkage)
    u = torch.ones_like(scatter.center)
    pruned_norm = u.new_zeros(())
    for size in sizes:
        if size < len(u):
            order = u.argsort(descending=True, stable=True)
            kept, dropped = order[:size], order[size:]
            pruned_norm = pruned_norm + u[dropped].square().sum()
            u, features, scatter = u[kept], features[kept], scatter.select(kept)
        for step in range(n_steps):
            w = (u / u.max()) ** depth
            gate = w * (n_features / w.square().sum()).sqrt()
            discriminant = gated_discriminant(scatter, features, gate, share, ridge)
            if step == 0:
                yield PathPoint(discriminant, pruned_norm + u.square().sum())
            # d loss / d u = depth * gradient / u, so u changes in proportion to this.
            change = gate_gradient(discriminant, gate, ridge) / u.square()
            change = change / change.abs().max().clamp(min=TINY)
            u = u * (1 - learning_rate / depth * change)
