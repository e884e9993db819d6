"""What a model is penalised along: the matched Sigma, or a control of equal trace."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import orth

from ..._core import Blur, LinearPenalty
from .._data._columns import Sizes
from .._data._moments import cell_means, weighted_sums
from .._data._targets import Targets

# For a Sigma whose directions are sure, but whose size may be far under the real one.
FIRM_STRENGTH = 10.0


class Change(NamedTuple):
    """A change that differs by row, and the one Sigma that comes nearest to it."""

    function: Callable[[np.ndarray, np.random.Generator], np.ndarray]
    fixed: Nuisance


@dataclass(frozen=True)
class Nuisance:
    """Sigma = factor.T @ factor + diag(white), and the parts that follow training.

    `epsilon` is the size of each row's own worst-case perturbation. `pairs` holds
    two arrays of rows of the matrix, whose hidden activations are compared. `strength`
    is what ``strength="auto"`` stands for. `changes` are applied in turn to rows of
    the matrix, and are no part of Sigma or its trace.
    """

    factor: np.ndarray
    white: Sizes = 0.0
    epsilon: Sizes = 0.0
    pairs: tuple[Any, Any] | None = None
    strength: float = 1.0
    changes: tuple[Change, ...] = ()

    @property
    def trace(self) -> float:
        """The trace of Sigma at the input."""
        per_column = np.mean(self.white + self.epsilon**2)
        return float(np.square(self.factor).sum() + per_column * self.factor.shape[1])

    def __add__(self, other: Nuisance) -> Nuisance:
        return Nuisance(
            np.vstack([self.factor, other.factor]),
            self.white + other.white,
            np.hypot(self.epsilon, other.epsilon),
            self.pairs or other.pairs,
            min(self.strength, other.strength),
            self.changes + other.changes,
        )

    def without_changes(self) -> Nuisance:
        """Return it with each of `changes` as its Sigma."""
        return sum((c.fixed for c in self.changes), replace(self, changes=()))

    def times(self, gains: Sizes) -> Nuisance:
        """Return the same nuisance for columns that are multiplied by `gains`."""
        return replace(
            self,
            factor=self.factor * gains,
            white=self.white * gains**2,
            epsilon=self.epsilon * gains,
        )

    def leading(self, rank: int | None) -> Nuisance:
        """Return it with only so many of the factor's rows, or all if None."""
        return replace(self, factor=self.factor[:rank])

    def shrunk(self, share: float) -> Nuisance:
        """Return it with this share of the factor's trace turned into white noise."""
        white = share * np.square(self.factor).sum() / self.factor.shape[1]
        factor = self.factor * (1 - share) ** 0.5
        return replace(self, factor=factor, white=self.white + white)

    def blur(self) -> Blur:
        """Return how far it moves each column."""
        fixed = self.without_changes()
        joint = np.square(fixed.factor).sum(axis=0)
        return Blur(np.sqrt(joint + fixed.white + fixed.epsilon**2), np.sqrt(joint))

    def on_linear_model(self, strength: float) -> LinearPenalty:
        """Return the penalty of a linear model, whose Jacobian is its weights."""
        fixed = self.without_changes()
        zeros = np.zeros(fixed.factor.shape[1])
        white, epsilon = zeros + fixed.white, zeros + fixed.epsilon

        def value(weight: np.ndarray) -> float:
            along = np.square(weight @ fixed.factor.T).sum(axis=1)
            worst = np.square(np.abs(weight) @ epsilon)
            return strength * float((along + np.square(weight) @ white + worst).mean())

        factor = np.sqrt(strength) * fixed.factor
        return LinearPenalty(factor, strength * (white + epsilon**2), value)

    def draw(self, n_rows: int, rng: np.random.Generator) -> np.ndarray:
        """Return Gaussian displacements with the second moment Sigma."""
        draws = rng.standard_normal((n_rows, len(self.factor))) @ self.factor
        if np.any(self.white):
            draws += np.sqrt(self.white) * rng.standard_normal(draws.shape)
        return draws

    def isotropic_control(self) -> Nuisance:
        """Spread the trace evenly over all directions."""
        return Nuisance(self.factor[:0], self.trace / self.factor.shape[1])

    def wrong_control(self, rng: np.random.Generator) -> Nuisance:
        """Keep the eigenvalues, and turn their directions at random."""
        sizes = np.linalg.svd(self.factor, compute_uv=False)
        basis = np.linalg.qr(rng.standard_normal((self.factor.shape[1], len(sizes))))[0]
        return Nuisance((basis * sizes).T, self.white + self.epsilon**2)

    def signal_control(self, X: Any, targets: Targets) -> Nuisance:
        """Put the trace on the class means' span, or on X's covariance with y."""
        y = targets.values
        if targets.are_classes:
            means = cell_means(X, y)[1]
            signal = means[1:] - means[0]
        else:
            signal = weighted_sums((y - y.mean(axis=0)).T, X)
        basis = orth(signal.T).T
        return Nuisance(basis * np.sqrt(self.trace / max(len(basis), 1)))
