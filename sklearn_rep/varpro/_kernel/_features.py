"""The maps from the table's matrix to the coordinates that a kernel compares."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from ..._core import Table, as_float64, column_moments, stored_width

# The kinds of a column's features. A line is never clipped, so it extrapolates.
VALUE, BINARY, RANK, RAMP, LINE = range(5)
N_KINDS = 5
# A value is softly clipped at so many deviations.
_CLIP = 3
_RANK_LEVELS = np.linspace(0, 1, 33)
# All columns together get so many ramps, and one column gets at most so many. Beyond
# as many columns as ramps, each has only its value.
_ALL_RAMPS = 300
_MAX_RAMPS = 10
# A column of two values is magnified by at most this factor over the table's scale.
_MAX_BINARY_GAIN = 4


@dataclass(frozen=True, eq=False)
class PlainFeatures:
    """The scaled columns, or the steps between neighbours, with a total variance of 1.

    The origin is the median, so sparse rows stay sparse.
    """

    centre: np.ndarray
    factors: np.ndarray
    is_sparse: bool
    are_steps: bool = False

    @classmethod
    def fit(cls, sample: Any, table: Table, are_steps: bool = False) -> PlainFeatures:
        centre = np.zeros(sample.shape[1])
        full: Any = slice(None)
        if sparse.issparse(sample):
            filled = np.bincount(sample.indices, minlength=len(centre))
            full = np.flatnonzero(2 * filled >= sample.shape[0])
        centre[full] = np.median(as_float64(sample[:, full]), axis=0)
        factors = np.ones(len(centre)) / (1 if table.units is None else table.units)
        is_sparse = sparse.issparse(sample) and not are_steps
        variance = column_moments(cls(centre, factors, is_sparse, are_steps)(sample))[1]
        factors = factors / np.sqrt(variance.sum() or np.inf)
        return cls(centre, factors, is_sparse, are_steps)

    @property
    def width(self) -> int:
        return len(self.centre)

    @property
    def columns(self) -> np.ndarray:
        """The column that each feature stems from."""
        return np.arange(self.width)

    def cells_per_row(self, X: Any) -> int:
        return stored_width(X) if self.is_sparse else self.width

    def __call__(self, X: Any) -> Any:
        """Return float64 rows, stored as the training rows were."""
        if not self.is_sparse:
            values = (as_float64(X) - self.centre) * self.factors
            return np.diff(values, prepend=values[:, :1]) if self.are_steps else values
        X = sparse.csr_array(X if sparse.issparse(X) else as_float64(X), dtype=float)
        if self.centre.any():
            ones = sparse.csr_array(np.ones((X.shape[0], 1)))
            X = X - ones @ sparse.csr_array(self.centre[None])
        cells = X.data * self.factors[X.indices], X.indices.copy(), X.indptr.copy()
        return sparse.csr_array(cells, shape=X.shape)


@dataclass(frozen=True, eq=False)
class ColumnFeatures:
    """Several views of each column: its value, its rank, and ramps between quantiles.

    Squared distances between ramps grow like the distance of the ranks, as a forest's
    do, and a linear model of ramps is an additive one.
    """

    centre: np.ndarray
    factors: np.ndarray
    limits: np.ndarray  # of each column's clipped value
    # The scaled columns that have a rank and a line, with the knots of their ranks.
    ranked: np.ndarray
    knots: list[np.ndarray]
    ramp_ends: np.ndarray  # (2, n_ramps)
    # For each feature:
    columns: np.ndarray
    kinds: np.ndarray
    means: np.ndarray
    gains: np.ndarray

    @classmethod
    def fit(
        cls, sample: Any, units: np.ndarray | None = None, is_shared: bool = False
    ) -> ColumnFeatures:
        """Without `units`, columns get one scale if it `is_shared`, else their own."""
        X = as_float64(sample)
        centre, variance = column_moments(X)
        spread = np.sqrt(variance)
        if units is None:
            units = np.ones(len(centre)) if is_shared else spread
        factors = (spread > 0) / np.where(spread > 0, units, 1)
        if is_shared:
            factors /= np.sqrt(np.square(spread * factors).mean()) or 1
        X = np.sort(X, axis=0)
        n_values = 1 + np.count_nonzero(np.diff(X, axis=0), axis=0) * (factors > 0)
        is_binary = n_values == 2
        if not is_shared:  # between equal steps and equal variances
            own = np.sqrt(2 / (spread * (X[-1] - X[0]))[is_binary])
            factors[is_binary] = own.clip(max=_MAX_BINARY_GAIN * factors[is_binary])
        limits = _CLIP * np.maximum(spread * factors * is_shared, 1)
        limits[is_binary] *= _CLIP

        ranked = np.flatnonzero(n_values > 2)
        n_ramps = min(_ALL_RAMPS // max(len(ranked), 1), _MAX_RAMPS)
        ranked = ranked[: None if n_ramps else 0]
        Z = (X[:, ranked] - centre[ranked]) * factors[ranked]
        knots = [_rank_knots(z) for z in _quantiles(Z, _RANK_LEVELS).T]
        ends = _quantiles(Z, np.linspace(0, 1, n_ramps + 1 if n_ramps > 1 else 0))
        which, step = np.nonzero((ends[1:] > ends[:-1]).T)
        ramp_ends = np.array([ends[step, which], ends[step + 1, which]])
        parts = [np.arange(len(centre)), ranked, ranked[which], ranked]
        columns = np.concatenate(parts)
        kinds = np.repeat([VALUE, RANK, RAMP, LINE], [len(part) for part in parts])
        kinds[: len(centre)][is_binary] = BINARY

        given = centre, factors, limits, ranked, knots, ramp_ends, columns, kinds
        raw = cls(*given, np.zeros(len(kinds)), np.ones(len(kinds)))(X)
        # Each view of a column is as large as its value.
        views = columns * N_KINDS + kinds
        sizes = np.sqrt(np.bincount(views, raw.var(axis=0))[views])
        is_value = np.isin(kinds, (VALUE, BINARY))
        gains = sizes[columns] / sizes.clip(min=np.where(kinds == RAMP, 0.5, 1e-300))
        return cls(*given, raw.mean(axis=0), np.where(is_value, 1, gains))

    @property
    def width(self) -> int:
        return len(self.kinds)

    def cells_per_row(self, X: Any) -> int:
        return self.width

    def __call__(self, X: Any) -> np.ndarray:
        Z = (as_float64(X) - self.centre) * self.factors
        ranks = np.empty((len(self.ranked), len(Z)))
        for rank, column, knots in zip(ranks, self.ranked, self.knots, strict=True):
            rank[:] = np.interp(Z[:, column], *knots)
        low, high = self.ramp_ends
        ramps = (Z[:, self.columns[self.kinds == RAMP]] - low) / (high - low)
        values = Z / np.hypot(1, Z / self.limits)
        features = np.hstack([values, ranks.T, ramps.clip(0, 1), Z[:, self.ranked]])
        features -= self.means
        features *= self.gains
        return features


Features = PlainFeatures | ColumnFeatures


def features_of(state: dict[str, Any]) -> Features:
    """Return the features whose `vars` these are."""
    return ColumnFeatures(**state) if "kinds" in state else PlainFeatures(**state)


def _quantiles(ordered: np.ndarray, levels: np.ndarray) -> np.ndarray:
    return ordered[np.round(levels * (len(ordered) - 1)).astype(np.intp)]


def _rank_knots(quantiles: np.ndarray) -> np.ndarray:
    """Return the distinct quantiles, each with the mean of its levels."""
    values, which = np.unique(quantiles, return_inverse=True)
    return np.array([values, np.bincount(which, _RANK_LEVELS) / np.bincount(which)])
