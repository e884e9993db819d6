"""The mean and the variance of each column."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse, special

from ._chunks import dense_chunks, sparse_chunks

# Under this size, the square of a value's rounding error underflows in float64.
_SMALLEST_VALUE = 1e-140
# The rounding error of a sum by chunks stops growing at about this many terms.
_MAX_ROUNDED_TERMS = 1000


def column_moments(
    X: Any, weights: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's weighted mean and variance; a constant one has exactly 0."""
    n_rows = X.shape[0]
    weights = np.ones(n_rows) if weights is None else weights
    moments = _sparse_moments if sparse.issparse(X) else _dense_moments
    with np.errstate(over="ignore", invalid="ignore"):
        mean, variance = moments(X, weights)
    if not np.isfinite(variance).all():
        raise ValueError("X has values too large to square in float64. Rescale it.")
    if variance.max() < 1e-300 and 0 < np.abs(mean).max() < _SMALLEST_VALUE:
        raise ValueError("X has values too small to square in float64. Rescale it.")
    # What rounding in the mean alone can leave (Chan, Golub and LeVeque's bound).
    noise = min(n_rows, _MAX_ROUNDED_TERMS) * np.finfo(np.float64).eps * np.abs(mean)
    return mean, np.where(np.sqrt(variance) <= noise, 0.0, variance)


def _dense_moments(X: Any, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    mean, variance = np.zeros((2, X.shape[1]))
    for rows, chunk in dense_chunks(X):
        chunk *= weights[rows, None]
        mean += chunk.sum(axis=0)
    mean /= weights.sum()
    for rows, chunk in dense_chunks(X):
        chunk -= mean
        chunk **= 2
        chunk *= weights[rows, None]
        variance += chunk.sum(axis=0)
    return mean, variance / weights.sum()


def _sparse_moments(X: Any, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    def column_sums(term: Callable[[Any], Any]) -> np.ndarray:
        sums = np.zeros(X.shape[1])
        for rows, chunk in sparse_chunks(X):
            cell_weights = np.repeat(weights[rows], np.diff(chunk.indptr))
            sums += np.bincount(chunk.indices, cell_weights * term(chunk), len(sums))
        return sums

    total = weights.sum()
    mean = column_sums(lambda chunk: chunk.data) / total
    stored = column_sums(lambda chunk: (chunk.data - mean[chunk.indices]) ** 2)
    on_zeros = total - column_sums(lambda _: 1)
    # Beside a large mean, a weight that rounding has left would pass for variance.
    on_zeros[on_zeros < _MAX_ROUNDED_TERMS * np.finfo(np.float64).eps * total] = 0
    return mean, (stored + on_zeros * mean**2) / total


def effective_rank(values: np.ndarray) -> float:
    """Return exp(entropy) of singular values (Roy and Vetterli, 2007); 0 for none."""
    if not values.any():
        return 0.0
    return float(np.exp(special.entr(values / values.sum()).sum()))
