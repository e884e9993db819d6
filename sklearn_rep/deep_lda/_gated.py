"""A deep diagonal gate in front of a ridge discriminant, and its path to sparsity."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ._discriminant import Discriminant, all_features, gated_discriminant
from ._scatter import TINY, Scatter

# The share of the features that survives from one point of the path to the next. A
# higher one drops features with more care, on a longer path.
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
    coefficients = weights @ discriminant.residual
    power = gate.square()
    penalty = ridge * coefficients.square().sum(1) / power.clamp(min=TINY)
    return 2 * (power / power.sum() * penalty.sum() - penalty)


@dataclass(frozen=True)
class Gate:
    """The gate's layer ``u`` on the surviving features, with their scatter."""

    scatter: Scatter
    features: Tensor
    u: Tensor
    dropped_norm: Tensor  # sum u^2 of the features that are gone

    def keep(self, size: int) -> Gate:
        """Drop all but the ``size`` strongest features."""
        if size == len(self.u):
            return self
        order = self.u.argsort(descending=True, stable=True)
        kept = order[:size]
        dropped = order[size:]
        norm = self.dropped_norm + self.u[dropped].square().sum()
        return Gate(self.scatter.select(kept), self.features[kept], self.u[kept], norm)


def gate_paths(
    scatter: Scatter,
    sizes: Sequence[int],
    *,
    stop_at: int,
    shrinkage: float,
    depth: int,
    learning_rate: float,
    n_steps: int = 1,
) -> tuple[list[PathPoint], list[PathPoint]]:
    """Take ``n_steps`` of gradient descent at each size, then drop the weakest gates.

    Returns that path, and one whose training stops on arrival at ``sizes[stop_at]``.
    Among few features, further steps weed out redundant ones but also fit noise, so
    either path can be the better one.

    All weights share one step size, as conservation of ``sum u^2`` requires. It is
    set at each step so that no gate changes by more than about ``learning_rate``.
    """
    share, ridge = scatter.shrink(shrinkage)

    def solve(state: Gate) -> tuple[PathPoint, Tensor]:
        w = (state.u / state.u.max()) ** depth
        gate = w * (scatter.n_features / w.square().sum()).sqrt()
        model = gated_discriminant(state.scatter, state.features, gate, share, ridge)
        return PathPoint(model, state.dropped_norm + state.u.square().sum()), gate

    ones = torch.ones_like(scatter.center)
    state = frozen = Gate(scatter, all_features(scatter), ones, ones.new_zeros(()))
    trained = []
    stopped = []
    for index, size in enumerate(sizes):
        state = state.keep(size)
        frozen = state if index <= stop_at else frozen.keep(size)
        point, gate = solve(state)
        trained.append(point)
        stopped.append(point if frozen is state else solve(frozen)[0])
        for step in range(n_steps):
            if step > 0:
                point, gate = solve(state)
            # d loss / d u = depth * gradient / u: u changes by a share like this one.
            change = gate_gradient(point.discriminant, gate, ridge) / state.u.square()
            change = change / change.abs().max().clamp(min=TINY)
            state = replace(state, u=state.u * (1 - learning_rate / depth * change))
    return trained, stopped
