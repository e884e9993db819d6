"""The part of a shift that may be a change of a numeric y, and so is left alone."""

from __future__ import annotations

from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.linear_model import RidgeCV

from ..._core import Preprocessor, Random
from ._moments import weighted_sums
from ._scores import N_AXES, some_rows

# Over the number of rows. Spectra have their signal in very weak directions.
_RIDGES = np.logspace(-8, 2, 21)
# How far the mean of y may well move between sites, in deviations of y.
_PLAUSIBLE_CHANGE = 0.5


class Signal(NamedTuple):
    """A ridge regression of each standardised target, in the units of its rows."""

    weights: np.ndarray  # (n_targets, n_features)
    slopes: np.ndarray  # how the rows move with each prediction
    axes: np.ndarray  # the principal ones of the rows
    doubts: np.ndarray  # each target's variance of the weights along them, and across

    @classmethod
    def fit(cls, X: Any, y: np.ndarray) -> Self:
        """Regress y, which is NaN in the unlabelled rows."""
        rows = some_rows(X, ~np.isnan(y[:, 0]))
        X, y = X[rows], y[rows] - y[rows].mean(axis=0)
        y = y / np.where(y.std(axis=0) > 0, y.std(axis=0), 1)
        space = Preprocessor.fit(X).with_pca(X, N_AXES, Random(0))
        basis = np.eye(X.shape[1]) if space.projection is None else space.projection
        length = np.linalg.norm(basis[:, 0])
        scores = np.vstack([part for _, part in space.chunks(X)]) / length
        if len(y) < 2:
            nothing = np.zeros((y.shape[1], X.shape[1]))
            return cls(nothing, nothing, nothing[:0], nothing[:, :1])
        ridge = RidgeCV(len(y) * _RIDGES, alpha_per_target=True).fit(scores, y)
        coef = ridge.coef_.reshape(y.shape[1], -1)
        values, vectors = np.linalg.eigh(scores.T @ scores)
        errors, alphas = (
            np.reshape(a, (-1, 1)) for a in (-ridge.best_score_, ridge.alpha_)
        )
        return cls(
            coef @ basis.T / (length * space.scale),
            weighted_sums(np.linalg.pinv(scores @ coef.T), X),
            (basis @ vectors).T / length,
            errors / (np.r_[values.clip(0), 0] + alphas) / space.scale**2,
        )

    def without(self, shifts: np.ndarray) -> np.ndarray:
        """Return the shifts, less what a change of y explains.

        The regression tells that change. But a new instrument can move the rows to
        where the weights are unknown. What it then predicts is only believed as far as
        its standard error stays within a plausible change.
        """
        changes = shifts @ self.weights.T
        others = shifts - changes @ self.slopes
        along = np.square(others @ self.axes.T)
        across = (np.square(others).sum(axis=1) - along.sum(axis=1)).clip(0)
        variances = np.c_[along, across] @ self.doubts.T
        believed = changes / np.maximum(variances / _PLAUSIBLE_CHANGE**2, 1)
        return shifts - believed @ self.slopes
