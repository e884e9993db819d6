"""Displacement rows from pairs, sequences and domains, reading only what is needed."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from ..._core import as_float64, check_dense_size
from .._data._moments import cell_means, weighted_sums
from .._data._signal import Signal
from .._data._targets import Targets
from ._evidence import domains_differ
from ._matching import class_shifts
from ._spectrum import MAX_SPARSE_CELLS, max_displacements


def sample(rows: np.ndarray, n_features: int, rng: np.random.Generator) -> np.ndarray:
    """Return `rows`, or on large data a sample of them in their order."""
    limit = max_displacements(n_features)
    if len(rows) <= limit:
        return rows
    return rows[np.sort(rng.choice(len(rows), limit, replace=False))]


def differences(X: Any, pairs: np.ndarray) -> np.ndarray:
    """Return the second row of each pair minus the first."""
    if sparse.issparse(X):
        check_dense_size(X, len(pairs), "The differences of rows", MAX_SPARSE_CELLS)
        return as_float64(X[pairs[:, 1]].astype(np.float64) - X[pairs[:, 0]])
    rows = as_float64(X[pairs[:, 1]])
    rows -= as_float64(X[pairs[:, 0]])
    return rows


def spread(means: np.ndarray) -> np.ndarray:
    """Return rows whose second moment is that of all differences between `means`."""
    k = len(means)
    if k < 2:
        return means[:0]
    return (means - means.mean(axis=0)) * np.sqrt(2 * k / (k - 1))


def same_label_shifts(X: Any, targets: Targets, domain: np.ndarray) -> np.ndarray:
    """Return the differences between labelled domains' means, at equal labels."""
    if targets.are_classes:
        return _shifts_within(X, targets.values, domain)
    return spread(_regress_on_targets(X, targets.values, domain)[0])


def _shifts_within(X: Any, outer: np.ndarray, inner: np.ndarray) -> np.ndarray:
    """Return the differences between the means of `inner` codes, at equal `outer`."""
    width = inner.max() + 1
    cells, means = cell_means(X, np.where(inner >= 0, outer * width + inner, -1))
    code = cells // width
    return np.vstack([spread(means[code == c]) for c in np.unique(code)])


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


def same_domain_signal(X: Any, targets: Targets, domain: np.ndarray) -> np.ndarray:
    """Return the directions in which X follows the label within a domain."""
    if targets.are_classes:
        return _shifts_within(X, domain, targets.values)
    return _regress_on_targets(X, targets.values, domain)[1]


def beyond_noise(
    shifts: np.ndarray, X: Any, domain: np.ndarray, targets: Targets | None = None
) -> np.ndarray:
    """Return the shifts between domains, or none if sampling noise explains them."""
    return shifts if len(shifts) and domains_differ(X, domain, targets) else shifts[:0]


def shifts_to_unlabelled(X: Any, targets: Targets, domain: np.ndarray) -> np.ndarray:
    """Return the shifts to each unlabelled domain that no change of y explains.

    They are those of each class, or else of the mean.
    """
    masks = [domain == code for code in np.unique(domain[domain < 0])]
    shifts = [np.empty((0, X.shape[1]))]
    if targets.are_classes:
        return np.vstack(shifts + [class_shifts(X, targets.values, m) for m in masks])
    for mask in masks:
        side = np.where(mask, 1, np.where(domain < 0, -1, 0))
        shifts.append(beyond_noise(np.diff(cell_means(X, side)[1], axis=0), X, side))
    found = np.vstack(shifts)
    return Signal.fit(X, targets.values).without(found) if len(found) else found


def mean_shifts(X: Any, domain: np.ndarray) -> np.ndarray:
    """Return the differences between the means of all domains."""
    return spread(cell_means(X, np.unique(domain, return_inverse=True)[1])[1])
