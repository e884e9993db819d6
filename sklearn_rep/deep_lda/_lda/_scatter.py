"""Class means and within-class covariance, in whichever form is smaller."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple

import torch
from torch import Tensor

from ..._core import identity_like

# Keeps a singular covariance solvable, and moves a regular solution by about as much.
MIN_SHRINKAGE = 1e-9
# The least average variance that is shrunk toward, for classes that have no spread.
MIN_VARIANCE = 1e-6
# A divisor that turns 0 / 0 into 0.
TINY = 1e-30

Solver = Callable[[Tensor, Tensor], Tensor]


class Sample(NamedTuple):
    """Standardised rows, with their classes and their weights."""

    X: Tensor
    labels: Tensor
    weights: Tensor

    def class_sums(self, n_classes: int) -> tuple[Tensor, Tensor]:
        return class_sums(self.X, self.labels, n_classes, self.weights)


def solve_ridge(gram: Tensor, ridge: Tensor | float, targets: Tensor) -> Tensor:
    """Return ``(gram + ridge I)^-1 targets``, with no wait for the device."""
    factor, _ = torch.linalg.cholesky_ex(gram + ridge * identity_like(gram))
    return torch.cholesky_solve(targets, factor)


def class_sums(
    X: Tensor, labels: Tensor, n_classes: int, weights: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Return the weight (C,) and the weighted sum of rows (d, C) of each class."""
    classes = torch.arange(n_classes, device=labels.device)
    members = (labels[:, None] == classes).to(X.dtype)
    if weights is not None:
        members = members * weights[:, None]
    return members.sum(0), X.T @ members


@dataclass(frozen=True)
class Scatter(ABC):
    """What a linear discriminant needs to know of labelled rows.

    Features run along the first axis, so that pruning copies whole rows.
    """

    counts: Tensor  # (C,)
    means: Tensor  # (d, C)
    # A fold shrinks toward the variance of all rows: alone it may have none.
    given_variance: Tensor | None = field(default=None, kw_only=True)

    @property
    def n_features(self) -> int:
        return len(self.means)

    @cached_property
    def priors(self) -> Tensor:
        return self.counts / self.counts.sum()

    @cached_property
    def center(self) -> Tensor:
        return self.means @ self.priors

    @cached_property
    def offsets(self) -> Tensor:
        """The class means about the overall mean, of shape (d, C)."""
        return self.means - self.center[:, None]

    @cached_property
    def mean_variance(self) -> Tensor:
        if self.given_variance is not None:
            return self.given_variance
        return self.variances().mean().clamp(min=MIN_VARIANCE)

    def shrink(self, shrinkage: float) -> tuple[float, Tensor]:
        """Return a and b of the shrunk covariance ``a S_w + b I``."""
        share = max(1 - shrinkage, MIN_SHRINKAGE)
        return share, max(shrinkage, MIN_SHRINKAGE) * self.mean_variance

    @abstractmethod
    def variances(self) -> Tensor:
        """Return the diagonal of S_w."""

    @abstractmethod
    def __matmul__(self, directions: Tensor) -> Tensor:
        """Return ``S_w directions``."""

    @abstractmethod
    def solver(self, gate: Tensor) -> Solver:
        """Return ``f(ridge, B) = (G S_w G + ridge I)^-1 B``, with G = diag(gate)."""

    @abstractmethod
    def select(self, features: Tensor) -> Scatter:
        """Return the scatter of some of the features."""

    @abstractmethod
    def without(self, rows: Tensor, sample: Sample) -> Scatter:
        """Return the scatter less some rows, given by position and by value."""

    def project(self, basis: Tensor) -> Scatter:
        """Return the scatter of ``X @ basis``."""
        covariance = basis.T @ (self @ basis)
        return TallScatter(self.counts, basis.T @ self.means, covariance)

    def _means_without(self, sample: Sample) -> tuple[Tensor, Tensor]:
        counts, sums = sample.class_sums(len(self.counts))
        left = self.counts - counts
        return left, (self.means * self.counts - sums) / left


@dataclass(frozen=True)
class TallScatter(Scatter):
    """S_w as a d x d matrix, for at least as many rows as features."""

    covariance: Tensor

    @classmethod
    def from_chunks(cls, chunks: Iterable[Sample], n_classes: int) -> TallScatter:
        """Accumulate over chunks of the rows."""
        totals: list[Tensor] = []
        for chunk in chunks:
            gram = chunk.X.T @ (chunk.X * chunk.weights[:, None])
            terms = [*chunk.class_sums(n_classes), gram]
            totals = [a.add_(b) for a, b in zip(totals, terms, strict=False)] or terms
        counts, sums, gram = totals
        means = sums / counts
        return cls(counts, means, (gram - sums @ means.T) / counts.sum())

    def variances(self) -> Tensor:
        return self.covariance.diagonal()

    def __matmul__(self, directions: Tensor) -> Tensor:
        return self.covariance @ directions

    def solver(self, gate: Tensor) -> Solver:
        return partial(solve_ridge, gate[:, None] * self.covariance * gate)

    def select(self, features: Tensor) -> Scatter:
        covariance = self.covariance.index_select(0, features).index_select(1, features)
        return TallScatter(self.counts, self.means[features], covariance)

    def without(self, rows: Tensor, sample: Sample) -> Scatter:
        counts, means = self._means_without(sample)
        X, labels, weights = sample
        residuals = (X - self.means.T[labels]) * weights.sqrt()[:, None]
        moved = (means - self.means) * counts.sqrt()
        scatter = self.covariance * self.counts.sum() - residuals.T @ residuals
        return TallScatter(counts, means, (scatter - moved @ moved.T) / counts.sum())


@dataclass(frozen=True)
class WideScatter(Scatter):
    """S_w as R R^T, with R of shape (d, n), for more features than rows."""

    factor: Tensor
    labels: Tensor
    roots: Tensor  # of each row's share of the weight

    @classmethod
    def from_rows(cls, sample: Sample, n_classes: int) -> WideScatter:
        X, labels, weights = sample
        counts, sums = sample.class_sums(n_classes)
        roots = (weights / counts.sum()).sqrt()
        means = sums / counts
        factor = X.T.contiguous() - means.index_select(1, labels)
        return cls(counts, means, factor * roots, labels, roots)

    def variances(self) -> Tensor:
        return torch.linalg.vector_norm(self.factor, dim=1).square()

    def __matmul__(self, directions: Tensor) -> Tensor:
        return self.factor @ (self.factor.T @ directions)

    def solver(self, gate: Tensor) -> Solver:
        gated = gate[:, None] * self.factor
        gram = gated.T @ gated

        def woodbury(ridge: Tensor, targets: Tensor) -> Tensor:
            dual = solve_ridge(gram, ridge, gated.T @ targets)
            return (targets - gated @ dual) / ridge

        return woodbury

    def select(self, features: Tensor) -> Scatter:
        means = self.means[features]
        factor = self.factor.index_select(0, features)
        if len(features) <= len(self.labels):
            return TallScatter(self.counts, means, factor @ factor.T)
        return WideScatter(self.counts, means, factor, self.labels, self.roots)

    def without(self, rows: Tensor, sample: Sample) -> Scatter:
        n_left = len(self.labels) - len(rows)
        dropped = torch.zeros_like(self.labels).index_fill(0, rows, 1)
        left = dropped.argsort(stable=True)[:n_left]
        counts, means = self._means_without(sample)
        growth = (self.counts.sum() / counts.sum()).sqrt()
        labels, roots = self.labels[left], self.roots[left] * growth
        factor = self.factor.index_select(1, left) * growth
        factor += (self.means - means).index_select(1, labels) * roots
        return WideScatter(counts, means, factor, labels, roots)
