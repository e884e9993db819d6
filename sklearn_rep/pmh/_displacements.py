"""Displacement rows from pairs, sequences and domains, reading only what is needed."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from .._core import as_float64, dense_chunks, row_slices
from ._spectrum import max_displacements


def sample(rows: np.ndarray, n_features: int, rng: np.random.Generator) -> np.ndarray:
    """Return `rows`, or on large data a sample of them in their order."""
    limit = max_displacements(n_features)
    if len(rows) <= limit:
        return rows
    return rows[np.sort(rng.choice(len(rows), limit, replace=False))]


def differences(X: Any, pairs: np.ndarray) -> np.ndarray:
    """Return the second row of each pair minus the first."""
    rows = as_float64(X[pairs[:, 1]])
    rows -= as_float64(X[pairs[:, 0]])
    return rows


def weighted_sums(weights: Any, X: Any) -> np.ndarray:
    """Return ``weights @ (X - X[0])``; that origin keeps an offset from rounding."""
    origin = as_float64(X[:1])
    parts = (weights[:, rows] @ (chunk - origin) for rows, chunk in dense_chunks(X))
    return sum(parts, np.zeros((weights.shape[0], X.shape[1])))


def cell_means(X: Any, cell: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the cells that are not negative, and their mean rows less a constant."""
    rows = np.flatnonzero(cell >= 0)
    cells, index, size = np.unique(cell[rows], return_inverse=True, return_counts=True)
    shape = len(cells), X.shape[0]
    weights = sparse.csc_array((1 / size[index], (index, rows)), shape=shape)
    return cells, weighted_sums(weights, X)


def group_means(X: Any, y: np.ndarray, group: Any) -> Iterator[tuple[Any, ...]]:
    """Yield by chunks each group's mean row, mean target and size.

    A row in no group stands alone.
    """
    rows = np.arange(X.shape[0])
    unit = rows if group is None else np.where(group >= 0, group, ~rows)
    _, index, size = np.unique(unit, return_inverse=True, return_counts=True)
    weights = sparse.csr_array((1 / size[index], (index, rows)))
    for part in row_slices(len(size), X.shape[1] * int(size.max())):
        members = weights[part].indices
        mean = weights[part][:, members]
        yield mean @ as_float64(X[members]), mean @ y[members], size[part]


def spread(means: np.ndarray) -> np.ndarray:
    """Return rows whose second moment is that of all differences between `means`."""
    k = len(means)
    if k < 2:
        return means[:0]
    return (means - means.mean(axis=0)) * np.sqrt(2 * k / (k - 1))


def same_label_shifts(X: Any, y: np.ndarray, domain: np.ndarray) -> np.ndarray:
    """Return the differences between labelled domains' means, at equal labels."""
    if y.ndim == 2:
        return spread(_regress_on_targets(X, y, domain)[0])
    width = domain.max() + 1
    cells, means = cell_means(X, np.where(domain >= 0, y * width + domain, -1))
    label = cells // width
    return np.vstack([spread(means[label == c]) for c in np.unique(label)])


def _regress_on_targets(
    X: Any, y: np.ndarray, domain: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Regress X on y; return each labelled domain's intercept, and the slopes."""
    known = (domain >= 0)[:, None]
    y = np.where(known, y - y[known[:, 0]][0], 0.0)
    cells, means = cell_means(X, domain)
    y_means = np.array([y[domain == cell].mean(axis=0) for cell in cells])
    within = known * (y - y_means[np.searchsorted(cells, domain)])
    slopes = weighted_sums(np.linalg.pinv(within), X)
    return means - y_means @ slopes, slopes


def same_domain_signal(X: Any, y: np.ndarray, domain: np.ndarray) -> np.ndarray:
    """Return the directions in which X follows the label within a domain."""
    if y.ndim == 2:
        return _regress_on_targets(X, y, domain)[1]
    # The shifts of the same cells, with labels and domains exchanged.
    return same_label_shifts(X, domain, y)


def mean_shifts(X: Any, domain: np.ndarray) -> np.ndarray:
    """Return each unlabelled domain's mean minus that of the labelled rows.

    With no labelled row, return the differences between the domains.
    """
    means = cell_means(X, np.where(domain >= 0, 0, -domain))[1]
    return means[1:] - means[0] if (domain >= 0).any() else spread(means)
