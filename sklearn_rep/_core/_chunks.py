"""Reading a validated X by chunks, so that memory does not grow with its rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import gen_batches

CHUNK_CELLS = 2**21


def row_slices(n_rows: int, width: int) -> Iterator[slice]:
    """Cut `n_rows` rows of `width` values into slices of bounded size."""
    size = max(1, CHUNK_CELLS // max(width, 1))
    if n_rows <= size:  # gen_batches validates, which would slow a one-row predict
        return iter([slice(0, n_rows)])
    return gen_batches(n_rows, size)


def as_float64(X: Any) -> np.ndarray:
    """Copy dense or sparse rows to a C-ordered float64 array."""
    if sparse.issparse(X):
        return X.toarray().astype(np.float64, copy=False)
    return np.array(X, dtype=np.float64, order="C")


def dense_chunks(X: Any) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield each slice of rows of X with a float64 copy of them."""
    for rows in row_slices(*X.shape):
        yield rows, as_float64(X[rows])


def column_moments(X: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's mean and variance; a constant one has exactly 0."""
    n_rows, n_columns = X.shape
    with np.errstate(over="ignore", invalid="ignore"):
        if sparse.issparse(X):
            X = X.astype(np.float64)
            X.sum_duplicates()
            mean = np.bincount(X.indices, X.data, n_columns) / n_rows
            stored = np.bincount(X.indices, (X.data - mean[X.indices]) ** 2, n_columns)
            n_zeros = n_rows - np.bincount(X.indices, minlength=n_columns)
            variance = (stored + n_zeros * mean**2) / n_rows
        else:
            mean = sum(chunk.sum(axis=0) for _, chunk in dense_chunks(X)) / n_rows
            squares = (((c - mean) ** 2).sum(axis=0) for _, c in dense_chunks(X))
            variance = sum(squares) / n_rows
    if not np.isfinite(variance).all():
        raise ValueError("X has values too large to square in float64. Rescale it.")
    if variance.max() < 1e-300 and 0 < np.abs(mean).max() < 1e-140:
        raise ValueError("X has values too small to square in float64. Rescale it.")
    # What rounding in the mean alone can leave (Chan, Golub and LeVeque's bound).
    noise = min(n_rows, 1000) * np.finfo(np.float64).eps * np.abs(mean)
    return mean, np.where(np.sqrt(variance) <= noise, 0.0, variance)
