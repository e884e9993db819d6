"""The shrinkage discriminant, in closed form, which ends every mode."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from ..._core import identity_like
from ._scatter import TINY, Scatter, solve_ridge

# Eigenvalues below this share of the largest are rounding error.
EIGENVALUE_FLOOR = 1e-13


@dataclass(frozen=True)
class Discriminant:
    """A linear discriminant on some of the features.

    ``weights`` is ``Sigma^-1 (means - center)``, for the regularised covariance Sigma.

    Under little shrinkage the training rows pile up on their class means, whose
    distances then say little about new rows. With ``is_regression`` the classes are
    scored by the ridge regression of their indicators, which has the same directions.
    """

    features: Tensor  # (k,)
    weights: Tensor  # (k, C)
    offsets: Tensor  # (k, C)
    center: Tensor  # (k,)
    priors: Tensor  # (C,)
    is_regression: bool = False

    def scores(self, X: Tensor) -> Tensor:
        """Return each class's score, to which its log prior is still to be added."""
        weights = self.mixed(self.weights)
        bias = self.intercepts() - self.center @ weights
        return X.T.index_select(0, self.features).T @ weights + bias

    def mixed(self, slopes: Tensor) -> Tensor:
        """Turn the slopes of the Gaussian log-likelihoods into those of the scores."""
        if not self.is_regression:
            return slopes
        root, separation = self.priors.sqrt(), self.separation()
        # Along `root` it is 0 but for rounding, which must not outweigh the rest.
        separation = separation + separation.diagonal().sum() * root[:, None] * root
        slopes = solve_ridge(separation, 1.0, (slopes * root).T).T * root
        return slopes - (slopes * self.priors).sum(1, keepdim=True)

    def intercepts(self) -> Tensor:
        """Return the scores at the centre."""
        if self.is_regression:
            return self.priors - self.priors.log()
        return -(self.offsets * self.weights).sum(0) / 2

    def spread(self) -> Tensor:
        """Return how far apart the classes' own scores lie: the scale of all scores."""
        return (self.offsets * self.mixed(self.weights) * self.priors).sum()

    def separation(self) -> Tensor:
        """Return a C x C matrix with the generalised eigenvalues of (S_b, Sigma)."""
        root = self.priors.sqrt()
        return root[:, None] * (self.offsets.T @ self.weights) * root

    def loss(self) -> Tensor:
        """Return ``sum_i 1 / (1 + l_i)`` over the C - 1 generalised eigenvalues."""
        separation = self.separation()
        residual = solve_ridge(separation, 1.0, identity_like(separation))
        return residual.diagonal().sum() - 1

    def importances(self) -> Tensor:
        """Return the size of each feature's weights, as shares that sum to one."""
        sizes = torch.linalg.vector_norm(self.weights * self.priors.sqrt(), dim=1)
        return sizes / sizes.sum().clamp(min=TINY)

    def directions(self, n_directions: int) -> Tensor:
        """Return Fisher's leading directions (k, n_directions), with V^T Sigma V = I.

        A direction along which the class means do not differ is zero.
        """
        values, vectors = torch.linalg.eigh(self.separation())
        values = values.flip(0)[:n_directions]
        vectors = vectors.flip(1)[:, :n_directions]
        real = values > EIGENVALUE_FLOOR * values[0].clamp(min=EIGENVALUE_FLOOR)
        lengths = torch.where(real, values.rsqrt(), torch.zeros_like(values))
        # The last class lies on the positive side, as in a binary decision function.
        lengths = torch.where(vectors[-1] < 0, -lengths, lengths)
        return (self.weights * self.priors.sqrt()) @ vectors * lengths


def gated_discriminant(
    scatter: Scatter, features: Tensor, gate: Tensor, share: float, ridge: Tensor
) -> Discriminant:
    """Solve for ``Sigma = share S_w + ridge diag(gate)^-2``."""
    offsets = scatter.offsets
    solution = scatter.solver(gate)(ridge / share, gate[:, None] * offsets)
    weights = gate[:, None] * solution / share
    return Discriminant(features, weights, offsets, scatter.center, scatter.priors)


def all_features(scatter: Scatter) -> Tensor:
    """Return the index of every feature."""
    return torch.arange(scatter.n_features, device=scatter.means.device)


def shrinkage_discriminants(
    scatter: Scatter, shrinkages: Iterable[float], whole: Scatter | None = None
) -> Iterator[Discriminant]:
    """Solve for each ``Sigma = (1 - s) S_w + s mean(diag(S_w)) I``.

    That mean is of ``whole``, if the features are a choice from it: a few may be
    constant within the classes by chance.
    """
    solve = scatter.solver(torch.ones_like(scatter.center))
    features = all_features(scatter)
    for shrinkage in shrinkages:
        share, ridge = (whole or scatter).shrink(shrinkage)
        weights = solve(ridge / share, scatter.offsets) / share
        yield Discriminant(
            features, weights, scatter.offsets, scatter.center, scatter.priors
        )
