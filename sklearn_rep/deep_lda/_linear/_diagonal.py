"""The published model: a diagonal linear network trained on Rayleigh's quotient."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from ..._core import History
from .._lda._columns import Columns
from .._lda._discriminant import (
    Discriminant,
    gated_discriminant,
    shrinkage_discriminants,
)
from .._lda._scatter import TINY, Scatter
from ._problem import LinearFit, LinearProblem, history_of

N_STEPS = 200  # chosen on the data sets of the benchmarks
# An automatic step changes no weight by more than about this share.
MAX_CHANGE = 0.1
# While the loss falls a step grows by this factor, more slowly than it is halved.
STEP_GROWTH = 1.3


class DiagonalNetwork(nn.Module):
    """The elementwise product of ``depth`` equal layers, ``w = sign * u ** depth``.

    Equal layers stay equal under gradient descent, so one parameter ``u`` stands for
    all of them. A step of size ``t / depth`` on it is a step of size ``t`` on each.

    Parameters
    ----------
    weights : Tensor of shape (n_features,) or (n_features, n_directions)
        The weights to start from. From depth 2 their signs never change.
    depth : int
        The number of layers.

    Examples
    --------
    >>> import torch
    >>> from sklearn_rep.deep_lda import DiagonalNetwork
    >>> network = DiagonalNetwork(torch.tensor([4.0, -9.0]), depth=2)
    >>> network(torch.tensor([[1.0, 1.0]])).item(), network.quasi_norm().item()
    (-5.0, 13.0)
    """

    signs: Tensor

    def __init__(self, weights: Tensor, depth: int) -> None:
        super().__init__()
        if depth < 1:
            raise ValueError(f"depth must be at least 1; got {depth}.")
        weights = weights.detach()
        self.depth = depth
        self.u = nn.Parameter(weights.abs() ** (1 / depth))
        self.register_buffer("signs", torch.ones_like(weights).copysign(weights))

    @property
    def weights(self) -> Tensor:
        """The product of the layers."""
        return self.signs * self.u**self.depth

    def forward(self, X: Tensor) -> Tensor:
        """Project the rows of X on the weights."""
        return X @ self.weights

    def quasi_norm(self) -> Tensor:
        """Return ``sum |w| ** (2 / depth)``, which gradient flow conserves."""
        return self.u.square().sum()


def rayleigh_quotient(
    weights: Tensor, within: Tensor | Scatter, contrasts: Tensor
) -> Tensor:
    """Return ``w^T S_w w / w^T S_b w`` for each direction, with ``S_b = c c^T``.

    Parameters
    ----------
    weights : Tensor of shape (n_features,) or (n_features, n_directions)
        The directions w.
    within : Tensor of shape (n_features, n_features)
        The within-class covariance S_w.
    contrasts : Tensor of the shape of ``weights``
        For each direction c, the difference between the two means to tell apart.

    Returns
    -------
    quotient : Tensor of shape () or (n_directions,)
        Lower is better. It does not depend on the length of w.

    Examples
    --------
    >>> import torch
    >>> from sklearn_rep.deep_lda import rayleigh_quotient
    >>> rayleigh_quotient(torch.ones(2), torch.eye(2), torch.tensor([2.0, 0.0]))
    tensor(0.5000)
    """
    between = (weights * contrasts).sum(0).square()
    return (weights * (within @ weights)).sum(0) / between.clamp(min=TINY)


def class_contrasts(scatter: Scatter) -> Tensor:
    """Return the factor of S_b for each class against the rest; one for two classes."""
    contrasts = scatter.offsets * (scatter.priors / (1 - scatter.priors)).sqrt()
    return contrasts[:, 1:] if len(scatter.counts) == 2 else contrasts


def starting_network(scatter: Scatter, shrinkage: float, depth: int) -> DiagonalNetwork:
    """Start all weights at size one, with the signs of shrinkage LDA."""
    (dense,) = shrinkage_discriminants(scatter, [shrinkage])
    weights = dense.weights[:, 1:] if len(scatter.counts) == 2 else dense.weights
    # The weight of a column that is constant in a fold is rounding error.
    is_real = weights.abs() > 1e-9 * weights.abs().max()
    return DiagonalNetwork(weights.sign() * is_real, depth)


def descend(
    network: DiagonalNetwork, scatter: Scatter, n_steps: int, step_size: float | None
) -> Iterator[tuple[Tensor, Tensor]]:
    """Train by plain gradient descent; yield the loss and quasi-norm before each step.

    Nothing is rescaled, so the quasi-norm shows the drift that finite steps cause.
    With no ``step_size``, each direction halves its own when its loss has risen.
    """
    contrasts = class_contrasts(scatter)
    u = network.u
    step = last = torch.full_like(contrasts[0], torch.inf)
    for _ in range(n_steps):
        losses = rayleigh_quotient(network.weights, scatter, contrasts)
        (gradient,) = torch.autograd.grad(losses.sum(), u)
        losses = losses.detach()
        yield losses.sum(), network.quasi_norm().detach()
        with torch.no_grad():
            if step_size is None:
                step = torch.where(losses > last, step / 2, step * STEP_GROWTH)
                step = step.minimum(_largest_step(u, gradient, network.depth))
                last = losses
            u.sub_(gradient * (step_size or step) / network.depth)


def _largest_step(u: Tensor, gradient: Tensor, depth: int) -> Tensor:
    # A single layer may cross zero, so its changes count against the largest weight.
    sizes = u.abs().amax(0) if depth == 1 else u.abs()
    speed = (gradient.abs() / sizes.clamp(min=TINY)).amax(0)
    return MAX_CHANGE / speed.clamp(min=TINY)


def network_discriminant(
    weights: Tensor,
    scatter: Scatter,
    shrinkage: float,
    columns: Columns,
    n_selected: int | None,
) -> Discriminant:
    """Return shrinkage LDA within the span of the trained directions.

    Cutting the directions short would unbalance them, so with ``n_selected`` the
    strongest features get a discriminant of their own, gated by their weights.
    """
    share, ridge = scatter.shrink(shrinkage)
    if n_selected is not None:
        units = weights / torch.linalg.vector_norm(weights, dim=0).clamp(min=TINY)
        sizes = torch.linalg.vector_norm(units, dim=1)
        kept, _ = columns.strongest(sizes.square(), n_selected)
        norm = torch.linalg.vector_norm(sizes[kept]).clamp(min=TINY)
        gate = sizes[kept] * scatter.n_features**0.5 / norm
        return gated_discriminant(scatter.select(kept), kept, gate, share, ridge)
    basis = torch.linalg.qr(weights).Q
    features = torch.arange(len(basis), device=basis.device)
    inner = gated_discriminant(
        scatter.project(basis), features, torch.ones_like(basis[0]), share, ridge
    )
    return replace(
        inner,
        weights=basis @ inner.weights,
        offsets=scatter.offsets,
        center=scatter.center,
    )


def fit_diagonal(
    problem: LinearProblem,
    shrinkage: float | None,
    *,
    depth: int,
    groups: np.ndarray,
    n_selected: int | None,
    n_steps: int | None,
    step_size: float | None,
) -> LinearFit:
    """Train the published network, on all rows and again in each fold."""
    best, _ = problem.dense_choice(shrinkage)
    columns = problem.columns(groups)
    # A weight's effect grows with its column's deviation.
    effects = columns.trust * columns.trust.new_tensor(problem.deviations)
    columns = replace(columns, trust=effects)

    def train(scatter: Scatter) -> tuple[Discriminant, History]:
        network = starting_network(scatter, best, depth)
        history = history_of(descend(network, scatter, n_steps or N_STEPS, step_size))
        weights = network.weights.detach()
        finite = np.isfinite(history["loss"])
        if not (finite.all() and weights.square().sum().isfinite()):
            raise ValueError(
                f"Training reached NaN or infinity in epoch {finite.sum()}. Lower "
                f"learning_rate (now {step_size}), or leave it at 'auto'."
            )
        model = network_discriminant(weights, scatter, best, columns, n_selected)
        return model, history

    discriminant, history = train(problem.scatter)
    cv = problem.cross_validate(lambda rest: train(rest)[:1])
    return LinearFit(*problem.finish(discriminant, cv), best, history)
