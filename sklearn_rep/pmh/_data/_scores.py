"""A bounded sample of rows in few coordinates, in which domains can be compared."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.optimize import nnls

from ..._core import Preprocessor, Random, most_rows, stored_width

# A shift that so many rows cannot show is a few hundredths of a deviation.
_MAX_ROWS = 4096
# Enough for the classes of a hundred-class problem, and quick to invert.
N_AXES = 128


def some_rows(X: Any, mask: np.ndarray) -> np.ndarray:
    """Return the positions in `mask`, or on large data the same sample at each call."""
    rows = np.flatnonzero(mask)
    size = min(_MAX_ROWS, most_rows(max(stored_width(X), 1)))
    return rows[Random(0).subset(len(rows), size)]


def leading_scores(X: Any) -> np.ndarray:
    """Return the rows of X on its leading principal axes, with a mean variance of 1."""
    preprocessor = Preprocessor.fit(X).with_pca(X, N_AXES, Random(0))
    return np.vstack([part for _, part in preprocessor.chunks(X)])


def one_hot(codes: np.ndarray) -> np.ndarray:
    """Return a column of 0 and 1 for each code that occurs, in ascending order."""
    return (codes[:, None] == np.unique(codes)).astype(np.float64)


def whitening(residuals: np.ndarray, ridge: float) -> np.ndarray:
    """Return a map under which `residuals` are white, but for a share of their size."""
    scatter = residuals.T @ residuals / len(residuals)
    values, vectors = np.linalg.eigh(scatter)
    return vectors / np.sqrt(values.clip(0) + ridge * values.mean() + 1e-12)


def mixing_shares(
    source: np.ndarray, classes: np.ndarray, target: np.ndarray, ridge: float
) -> np.ndarray:
    """Return the shares of the source's classes whose mix is nearest the target's mean.

    `classes` is one-hot.
    """
    means = classes.T @ source / classes.sum(axis=0)[:, None]
    gaps = (means - target.mean(axis=0)) @ whitening(source - classes @ means, ridge)
    # The gaps are linear in the shares, so scaling the solution to a sum of 1 is exact.
    system = np.vstack([gaps.T / (np.abs(gaps).max() or 1.0), np.ones(len(means))])
    shares = nnls(system, np.eye(len(system))[-1], maxiter=30 * len(means))[0]
    return shares / shares.sum()
