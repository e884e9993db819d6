"""Means over cells of rows, and second moments."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from ..._core import as_float64, dense_chunks, row_slices


def weighted_sums(weights: Any, X: Any) -> np.ndarray:
    """Return ``weights @ (X - X[0])``; that origin keeps an offset from rounding."""
    origin = as_float64(X[:1])
    if sparse.issparse(X):
        # Only a column without zeros can have an offset, and taking it off fills none.
        X = X.astype(np.float64)
        X.sum_duplicates()
        offset = origin[0] * (
            np.bincount(X.indices, minlength=X.shape[1]) == X.shape[0]
        )
        X.data -= offset[X.indices]
        return as_float64(weights @ X) - np.outer(weights.sum(axis=1), origin - offset)
    parts = (weights[:, rows] @ (chunk - origin) for rows, chunk in dense_chunks(X))
    return sum(parts, np.zeros((weights.shape[0], X.shape[1])))


def cell_means(X: Any, cell: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the cells that are not negative, and their mean rows less a constant."""
    rows = np.flatnonzero(cell >= 0)
    cells, index, size = np.unique(cell[rows], return_inverse=True, return_counts=True)
    shape = len(cells), X.shape[0]
    weights = sparse.csc_array((1 / size[index], (index, rows)), shape=shape)
    return cells, weighted_sums(weights, X)


def unit_means(
    X: Any, y: np.ndarray, units: np.ndarray, row_weights: np.ndarray
) -> Iterator[tuple[Any, ...]]:
    """Yield by chunks each unit's mean row, mean target and total weight."""
    _, index, counts = np.unique(units, return_inverse=True, return_counts=True)
    size = np.bincount(index, row_weights)
    cells = row_weights / size[index], (index, np.arange(X.shape[0]))
    weights = sparse.csr_array(cells)
    for part in row_slices(len(size), X.shape[1] * int(counts.max())):
        members = weights[part].indices
        mean = weights[part][:, members]
        yield mean @ as_float64(X[members]), mean @ y[members], size[part]


def second_moment(rows: Tensor, n_rows: int) -> tuple[Tensor, Tensor]:
    """Decompose ``rows.T @ rows / n_rows``, uncentred, on its shorter side.

    Return the eigenvalues in falling order, and the factor whose i-th row is the
    i-th eigenvector times the root of its eigenvalue.
    """
    if len(rows) < rows.shape[1]:
        values, vectors = torch.linalg.eigh(rows @ rows.T / n_rows)
        factor = vectors.T @ rows / n_rows**0.5
    else:
        values, vectors = torch.linalg.eigh(rows.T @ rows / n_rows)
        factor = (vectors * values.clamp(min=0).sqrt()).T
    return values.flip(0), factor.flip(0)
