"""The distinct training rows, and how much of each is left out to judge a fit."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..._core import as_float64, independent_repeats, row_keys, row_slices, stored_width
from .._problem._data import MAX_SORTED_CELLS, Data


class Rows(NamedTuple):
    """Some rows of X. The targets of one of the `groups` have the same weights."""

    X: Any
    places: np.ndarray  # of these rows in X
    Y: np.ndarray
    weights: np.ndarray  # (n, n_groups), in the solve for the coefficients
    upper: np.ndarray  # the same in the held-out error
    # A row stands for so many independent observations, of which one is left out.
    counts: np.ndarray
    groups: list[np.ndarray]

    @classmethod
    def of(cls, data: Data, rng: np.random.Generator) -> Rows:
        """Merge equal rows and shuffle them. An observation has a mean weight of 1."""
        n, Y = len(data.rows), data.filled().y
        weights = np.ones((n, 1)) if data.weights is None else as_float64(data.weights)
        shares = weights / data.row_weights[:, None]
        rest = np.column_stack([data.upper, Y, shares])
        of_x = row_keys(data.X)
        _, first, merged = np.unique(
            of_x * np.uint64(3) + row_keys(rest), return_index=True, return_inverse=True
        )
        # The order must depend neither on the columns' units nor, so that a weight of 2
        # gives the very fit of a repeated row, on the order of the rows.
        order = first.argsort()
        if len(first) * (data.X.shape[1] + Y.shape[1]) <= MAX_SORTED_CELLS:
            table = np.hstack([as_float64(data.X[first]), rest[first]])
            order = np.lexsort(table.T[::-1])
        order = order[rng.permutation(len(order))]
        places = first[order]
        totals = np.bincount(merged, data.row_weights)[order]
        repeats = np.bincount(merged, data.repeats)[order]
        counts = independent_repeats(data.X, places, Y[places], of_x[places], repeats)
        shares = shares[places]
        _, patterns, of_target = np.unique(
            row_keys(shares.T), return_index=True, return_inverse=True
        )
        weights = shares[:, patterns] * totals[:, None]
        weights *= (counts @ (weights > 0)) / weights.sum(axis=0)
        of_target = np.broadcast_to(of_target, Y.shape[1])
        groups = [np.flatnonzero(of_target == g) for g in range(len(patterns))]
        is_upper = data.upper[places, None]
        upper = weights * is_upper if is_upper.any() else weights
        return cls(
            data.X, places, Y[places], weights * ~is_upper, upper, counts, groups
        )

    @property
    def size(self) -> int:
        return len(self.places)

    @property
    def matrix(self) -> Any:
        return self.X[self.places]

    def by_target(self, weights: np.ndarray) -> np.ndarray:
        """Turn weights with a column for each group into those of the cells of Y."""
        cells = np.empty(self.Y.shape)
        for own, targets in zip(weights.T, self.groups, strict=True):
            cells[:, targets] = own[:, None]
        return cells

    def take(self, rows: Any) -> Rows:
        parts = self.places, self.Y, self.weights, self.upper, self.counts
        places, Y, weights, upper, counts = (part[rows] for part in parts)
        return Rows(self.X, places, Y, weights, upper, counts, self.groups)

    def loaded(self) -> Rows:
        """Return these rows with an X of their own, which is quick to read."""
        X = self.matrix
        X = X if sparse.issparse(X) else np.asarray(X)
        return self._replace(X=X, places=np.arange(self.size))

    def chunks(self, width: int) -> Iterator[tuple[np.ndarray, Rows]]:
        """Yield positions and their rows, in the order of X.

        The work on a row will take `width` more values.
        """
        order = self.places.argsort()
        for part in row_slices(self.size, width + stored_width(self.X)):
            if self.size:
                yield order[part], self.take(order[part])
