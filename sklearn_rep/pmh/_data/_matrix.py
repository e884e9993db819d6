"""Learning the table from rows of several domains, so that no shift is clipped."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from ..._core import Target, column_moments, row_slices, stored_width
from ._metadata import Metadata

# A table takes a column's ordinary cells to be the nearest nine in ten.
_FEW = 0.1
# Where rows have a reason to lie far off, their cells must be 100 times as far.
_EXPLAINED_WEIGHT = 1e-4
# A target is far at this many times the distance of the farthest ordinary one.
_FAR_TARGET = 4


def far_cell_weights(domain: Any, y: np.ndarray | None = None) -> np.ndarray | None:
    """Return how much each row counts when a table looks for far cells.

    A few rows from another domain may well lie far off, as may those with a far
    numeric `y`. Clipping them would bend the shift, or the line, that they show.
    """
    is_explained: Any = False
    if domain is not None:
        _, index, sizes = np.unique(domain, return_inverse=True, return_counts=True)
        is_explained = (sizes > 1) & (sizes <= _FEW * len(domain))
        is_explained = is_explained[index]
    if y is not None:
        distances = np.abs(y - np.median(y, axis=0)).reshape(len(y), -1)
        reach = np.quantile(distances, 1 - _FEW, axis=0)
        is_explained = is_explained | (distances > _FAR_TARGET * reach).any(axis=1)
    if not np.any(is_explained):
        return None
    return np.where(is_explained, _EXPLAINED_WEIGHT, 1.0)


def labelled_table_matrix(
    estimator: Any,
    X: Any,
    known: Metadata,
    target: Target | None = None,
    y: np.ndarray | None = None,
) -> tuple[Any, Metadata]:
    """Learn an estimator's table from the labelled rows; return the matrix of all.

    So unlabelled rows reach a model through Sigma alone. A cell of theirs is clipped
    only if it is far within its own domain. `target` and `y` are the labelled rows'.
    """
    labelled, domain = known.labelled, known.domain
    weights = far_cell_weights(None if domain is None else labelled.rows(domain), y)
    if known.weights is not None:
        weights = labelled.rows(known.weights) * (1 if weights is None else weights)
    rows = labelled.rows(X)
    parts = [estimator._fit_table(rows, target, weights)]
    table = estimator._table
    is_far = labelled.spread(table.far_rows(parts[0]), False)
    known = known._replace(is_far=is_far)
    if domain is None or len(labelled) == X.shape[0]:
        return parts[0], known
    indices, is_same = [labelled.index], parts[0] is rows
    for code in np.unique(domain[domain < 0]):
        index = np.flatnonzero(domain == code)
        rows = X[index]
        part = estimator._fit_table(rows)
        if part is not rows:
            is_same = False
            is_far[index] = table.far_rows(part) | _differ(part, table(rows))
        indices.append(index)
        parts.append(part)
    order = np.concatenate(indices).argsort()
    if is_same:
        matrix = X
    elif sparse.issparse(parts[0]):
        matrix = sparse.vstack(parts, "csr")[order]
    elif all(isinstance(part, np.ndarray) for part in parts):
        matrix = np.vstack(parts)[order]
    else:  # They are too large to hold.
        matrix = table(X)
    _scale_by_all_rows(estimator, matrix)
    return matrix, known


def _differ(first: Any, second: Any) -> np.ndarray:
    """Return a mask of the rows in which two matrices differ."""
    slices = row_slices(first.shape[0], stored_width(first))
    counts = ((first[rows] != second[rows]).sum(axis=1) for rows in slices)
    return np.concatenate([np.asarray(count).ravel() for count in counts]) > 0


def ordinary_rows(known: Metadata) -> np.ndarray | None:
    """Return the rows without a far cell, or None if all rows are to be compared.

    Even a clipped cell can dwarf the small differences that make up Sigma. But where
    far cells are common in a domain, or among the pairs, they are a part of the data.
    """
    if known.is_far is None or not known.is_far.any():
        return None
    kind = np.zeros(len(known.is_far), np.intp)
    if known.domain is not None:
        kind += 2 * known.domain
    if known.group is not None:
        kind += known.group >= 0
    _, index, sizes = np.unique(kind, return_inverse=True, return_counts=True)
    are_few = np.bincount(index, known.is_far) <= _FEW * sizes
    left_out = known.is_far & are_few[index]
    return np.flatnonzero(~left_out) if left_out.any() else None


def _scale_by_all_rows(estimator: Any, matrix: Any) -> None:
    """Give a scale to the columns that vary only among the unlabelled rows."""
    units = estimator._table.units
    if units is not None and np.isinf(units).any():
        deviation = np.sqrt(column_moments(matrix)[1])
        units = np.where(np.isinf(units) & (deviation > 0), deviation, units)
        estimator._table_ = estimator._table_ | {"units": units}


def share_one_scale(estimator: Any) -> None:
    """Drop the columns' own scales, where Sigma serves to damp X in its own units."""
    estimator._table_ = estimator._table_ | {"units": None}
