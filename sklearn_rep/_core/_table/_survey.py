"""What a sample and one pass over the training rows show of their numbers."""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from .._data._chunks import stored_width
from .._random import Random
from ._cells import chunks, extremes, joined_extremes, row_keys, stored
from ._codes import Codes, missing_cells
from ._spread import Spread
from ._target import Target

# A sample has so many cells, within so many rows. 200 give a scale to 5%.
_SAMPLE_CELLS = 2**19
_SAMPLE_ROWS = (200, 4000)


class Sample(NamedTuple):
    """Some float64 rows, with their part of any target."""

    X: Any
    target: Target | None

    @classmethod
    def of(cls, X: Any, target: Target | None) -> Self:
        size = int(np.clip(_SAMPLE_CELLS // max(stored_width(X), 1), *_SAMPLE_ROWS))
        drawn = Random(0).subset(X.shape[0], size)
        parts = [chunk for _, chunk in chunks(X[drawn])]
        rows = sparse.vstack(parts, "csr") if sparse.issparse(X) else np.vstack(parts)
        return cls(rows, target and target.take(drawn))

    def distinct(self, codes: Codes) -> Self:
        """Return each row once, with NaN for the codes, in an order of their values.

        So a weight of 2 gives the same sample as a repeated row.
        """
        X, target = codes.blanked(self.X.copy()), self.target
        keys = row_keys(X)
        order = np.arange(len(keys))
        if target is not None:
            order = np.lexsort((target.values[:, 0], ~target.is_known))
        first = order[np.unique(keys[order], return_index=True)[1]]
        return type(self)(X[first], target and target.take(first))


class Survey(NamedTuple):
    """Statistics of each column, with the cells of some codes as missing."""

    sample: Sample
    spread: Spread
    ends: np.ndarray  # the least and the greatest value in all rows
    deviation: np.ndarray  # the root mean square distance from the median there
    n_missing: np.ndarray
    missing_sums: np.ndarray  # of the target, over the rows where a column is missing
    has_codes: bool

    @classmethod
    def of(
        cls,
        X: Any,
        sample: Sample,
        codes: Codes,
        target: Target | None,
        weights: np.ndarray | None,
    ) -> Self:
        n_rows, width = X.shape
        sample = sample.distinct(codes)
        spread = Spread.of(sample.X)
        weights = np.ones(n_rows) if weights is None else weights
        y = np.empty((n_rows, 0)) if target is None else target.values
        squares, n_missing = np.zeros((2, width))
        sums, ends, has_codes = np.zeros((width, y.shape[1])), [], False
        for rows, chunk in chunks(X):
            is_code = codes.find(chunk)
            has_codes |= bool(is_code.any())
            stored(chunk)[0][is_code] = np.nan
            row, column = missing_cells(chunk)
            n_missing += np.bincount(column, minlength=width)
            for k, values in enumerate(y[rows].T):
                sums[:, k] += np.bincount(column, values[row], width)
            ends.append(extremes(chunk))
            with np.errstate(over="ignore", invalid="ignore"):
                squares += _squares(chunk, spread.centre, weights[rows])
        deviation = np.sqrt(squares / weights.sum())
        return cls(
            sample, spread, joined_extremes(ends), deviation, n_missing, sums, has_codes
        )

    @property
    def farthest(self) -> np.ndarray:
        """The distance of each column's farthest cell from its median."""
        return np.nan_to_num(np.abs(self.ends - self.spread.centre).max(axis=0))


def _squares(chunk: Any, centre: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the weighted squared distances from a centre. The chunk is used up."""
    values, column = stored(chunk)
    values -= centre[column]
    values **= 2
    np.fmax(values, 0, out=values)
    if not sparse.issparse(chunk):
        return weights @ values
    by_cell = np.repeat(weights, np.diff(chunk.indptr))
    on_zeros = weights.sum() - np.bincount(column, by_cell, len(centre))
    on_zeros[on_zeros < weights.min() / 2] = 0
    return np.bincount(column, by_cell * values, len(centre)) + on_zeros * centre**2
