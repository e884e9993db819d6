"""Moving rows by their batch's shift, whether `fit` has met that batch or not."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from ..._core import as_float64, most_rows
from .._data._metadata import batch_codes
from .._data._signal import Signal
from ._correction import Correction
from ._design import even_sample, indicators

# New batches are compared with so many rows that are drawn from the fitted groups.
_DRAWN_ROWS = 2000
_NEW_ROWS = 20_000
# A row at ten times the usual distance from its batch would decide the mean alone.
_FAR = 10**2

# It takes dense rows and their positions, and returns what is to be taken from them.
Moves = Callable[[np.ndarray, Any], np.ndarray]


def moves_of(fitted: Correction, X: Any, levels: np.ndarray | None) -> Moves:
    """Return the moves of the rows of X.

    `levels` has a column for each source, in which each new level has a negative code.
    If it is None, a row is moved by the shift that it probably has.
    """
    if levels is None:
        return lambda x, _: fitted.moves(x, fitted.likely_levels(x))
    is_new = levels < 0
    known = sparse.csr_array(
        (np.ones(np.count_nonzero(~is_new)), (np.nonzero(~is_new)[0], levels[~is_new])),
        shape=(len(levels), len(fitted.shifts)),
    )
    if not is_new.any():
        return lambda x, rows: fitted.moves(x, known[rows])

    # The rows of each new batch are first moved by those of its levels that are known.
    has_new: Any = is_new.any(axis=1)
    batch = np.zeros(len(levels), np.intp)
    batch[has_new] = 1 + batch_codes(-levels[has_new].clip(max=0))
    rng = np.random.default_rng(0)
    size = min(_NEW_ROWS, most_rows(X.shape[1]))
    sample = np.flatnonzero(has_new)[even_sample(batch[has_new], size, rng)]
    rows = as_float64(X[sample]) - known[sample] @ fitted.shifts
    onto_fitted = _onto(fitted, rows, batch[sample], rng)

    def moves(x: np.ndarray, rows: Any) -> np.ndarray:
        shifts = known[rows] @ fitted.shifts
        of_new = shifts + onto_fitted(x - shifts, batch[rows])
        return np.where(has_new[rows, None], of_new, fitted.moves(x, known[rows]))

    return moves


def _onto(
    fitted: Correction, X: np.ndarray, batch: np.ndarray, rng: np.random.Generator
) -> Moves:
    """Return the moves from the batches 1, 2, ... to the fitted rows, given the batch.

    No row was kept, so rows that are drawn from the fitted groups stand in as batch 0.
    """
    is_ordinary = np.ones(len(X), bool)
    for code in np.unique(batch):
        rows = X[batch == code]
        squares = np.square(rows - np.median(rows, axis=0)).sum(axis=1)
        is_ordinary[batch == code] = squares <= _FAR * np.quantile(squares, 0.9)
    X, batch = X[is_ordinary], batch[is_ordinary]

    # More rows than were fitted would make the errors of the groups look real.
    size = min(_DRAWN_ROWS, most_rows(X.shape[1]), round(fitted.weights.sum()))
    drawn = fitted.draw(size, rng)
    sources = np.r_[np.zeros(len(drawn), np.intp), batch][:, None]
    joint = Correction.fit(np.vstack([drawn, X]), sources, None, rng)
    if fitted.signal is not None:
        shifts = Signal(*fitted.signal).without(joint.shifts - joint.shifts[0])
        return lambda _, codes: shifts[codes]

    def moves(x: np.ndarray, codes: np.ndarray) -> np.ndarray:
        own, other = (
            indicators(c[:, None], len(joint.shifts)) for c in (codes, 0 * codes)
        )
        there = x - own @ joint.shifts + joint.shifts[0]
        return joint.moves(x, own) - joint.moves(there, other)

    return moves
