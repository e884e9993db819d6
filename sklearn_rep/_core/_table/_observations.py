"""The independent observations among weighted rows, some of which may be copies."""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from .._data._blocks import Blocks
from .._data._chunks import as_float64, row_slices, stored_width
from .._data._preprocessor import Preprocessor
from .._random import Random
from ._cells import row_keys

# A larger matrix is not copied, so its rows are neither merged nor sorted.
_MAX_SORTED_CELLS = 2_000_000
# Whole weights stand for at most about this many rows that X does not have.
_MAX_ADDED_ROWS = 5000
# If this share of the rows with a repeated X disagree on y, such rows were measured
# apart, and are not copies.
_DISAGREEING = 0.1
# These rows give the frequency of each column's values.
_FREQUENCY_ROWS = 4000


class Observations(NamedTuple):
    """The rows to train on. Those of one unit must stay on one side of any split."""

    rows: np.ndarray | None  # None: all, as they are
    weights: np.ndarray | None  # with a mean of 1, or None if they are equal
    units: np.ndarray  # numbered from 0

    @classmethod
    def of(
        cls,
        X: Any,
        y: np.ndarray,
        weights: np.ndarray | None = None,
        factors: np.ndarray | None = None,
        *,
        keeps_rows: bool = False,
    ) -> Self:
        """Read a matrix, its numeric targets and their weights, which are above 0.

        Whole `weights` count as repeats. `factors`, such as those of the classes, only
        weigh. Unless it `keeps_rows`, a small X is merged and sorted, so that a weight
        of 2 gives the very fit of a repeated row.
        """
        n_rows = X.shape[0]
        Y = as_float64(y.reshape(n_rows, -1))
        given = np.ones(n_rows) if weights is None else weights
        repeats = given if (given % 1 == 0).all() else np.ones(n_rows)
        given = given if factors is None else given * factors
        of_x = row_keys(X)
        _, first, merged = np.unique(
            of_x * np.uint64(3) + row_keys(Y), return_index=True, return_inverse=True
        )
        is_small = len(first) * (stored_width(X) + Y.shape[1]) <= _MAX_SORTED_CELLS
        is_merged = is_small and not keeps_rows
        # No order may depend on the hashes, which change with the columns' units.
        order = first.argsort()
        if is_merged:
            order = _sorted(_rows(X, first), Y[first], of_x[first])
        order = order[Random(0).numpy.permutation(len(order))]
        first, merged = first[order], order.argsort()[merged]
        counts = independent_repeats(
            X, first, Y[first], of_x[first], np.bincount(merged, repeats)
        )
        counts = counts * min(1, (n_rows + _MAX_ADDED_ROWS) / counts.sum())
        counts = counts.round().clip(min=1).astype(np.intp)
        if is_merged:
            shares = np.repeat(np.bincount(merged, given) / counts, counts)
            units = np.arange(len(shares))
            return cls(np.repeat(first, counts), _relative(shares), units)
        position = merged.argsort(kind="stable").argsort() % counts[merged]
        units = (counts.cumsum() - counts)[merged] + position
        return cls(None, _relative(given), np.unique(units, return_inverse=True)[1])

    def take(self, values: Any) -> Any:
        """Return these rows of the matrix, or of anything with an entry for each."""
        return values if self.rows is None else _rows(values, self.rows)


def _rows(values: Any, index: np.ndarray) -> Any:
    """Take few rows, in any order. Left in `Blocks`, each read would cost a pass."""
    taken = values[index]
    return np.asarray(taken) if isinstance(taken, Blocks) else taken


def _relative(weights: np.ndarray) -> np.ndarray | None:
    weights = weights / weights.max()
    return None if np.allclose(weights, 1, 0, 1e-12) else weights / weights.mean()


def _sorted(X: Any, Y: np.ndarray, of_x: np.ndarray) -> np.ndarray:
    """Return the order of distinct rows along a random axis, and then by target."""
    axis = Random(0).numpy.standard_normal(X.shape[1])
    heights = X @ (axis * Preprocessor.standardising(X).factors)
    _, first, same = np.unique(of_x, return_index=True, return_inverse=True)
    return np.lexsort([*Y.T[::-1], heights[first][same]])


def independent_repeats(
    X: Any, places: np.ndarray, Y: np.ndarray, of_x: np.ndarray, repeats: np.ndarray
) -> np.ndarray:
    """Return how many of each row's repeats are independent, and not copies.

    A copy must leave with its row, or it gives the answer away. But where the columns
    have few values, rows repeat by chance, and new rows will repeat them too. A row
    counts as often as independent columns would produce it.
    """
    _, same_x, n_answers = np.unique(of_x, return_inverse=True, return_counts=True)
    is_repeated = np.bincount(same_x, repeats)[same_x] > 1
    if repeats[n_answers[same_x] > 1].sum() >= _DISAGREEING * (repeats @ is_repeated):
        return repeats
    counts = np.ones(len(places))
    if X.shape[1] * _FREQUENCY_ROWS > 4 * _MAX_SORTED_CELLS:
        return counts

    def table(rows: Any) -> np.ndarray:
        return np.hstack([as_float64(X[places[rows]]), Y[rows]])

    sample, seen = table(slice(_FREQUENCY_ROWS)), repeats[:_FREQUENCY_ROWS]
    repeated = np.flatnonzero(repeats > 1)
    for part in row_slices(len(repeated), sample.shape[1]):
        rows = repeated[part]
        chance = np.full(len(rows), repeats.sum())
        for known, own in zip(sample.T, table(rows).T, strict=True):
            values, which = np.unique(known, return_inverse=True)
            at = values.searchsorted(own).clip(max=len(values) - 1)
            chance *= (values[at] == own) * np.bincount(which, seen)[at] / seen.sum()
            if not (chance > 1).any():
                break
        counts[rows] = chance.clip(1, repeats[rows])
    return counts


def joined_units(units: np.ndarray, group: np.ndarray) -> np.ndarray:
    """Join the units that share a group, unless that leaves only one."""
    rows = np.flatnonzero(group >= 0)
    size = len(units) + max(group.max(), 0) + 1
    cells = np.ones(len(rows)), (units[rows], len(units) + group[rows])
    links = sparse.coo_array(cells, shape=(size, size))
    joined = connected_components(links, directed=False)[1][units]
    return joined if np.ptp(joined) else units
