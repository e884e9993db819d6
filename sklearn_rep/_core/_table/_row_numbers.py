"""Columns that only number the rows."""

from typing import Any

import numpy as np

from ...exceptions import DataWarning
from .._data._chunks import as_float64, by_chunks
from .._random import Random
from .._warnings import warn
from ._survey import Survey
from ._target import N_FOLDS, Target, level_means

# A row number fills at least this share of its range, also after a split of the rows.
# From so many rows on, random whole numbers do that without a repeat once in 6,000.
_FILL = 0.5
_MIN_ROWS = 30


def row_numbers(
    values: Any,
    survey: Survey,
    is_number: np.ndarray,
    target: Target | None,
    has_other_columns: bool,
    names: np.ndarray,
) -> np.ndarray:
    """Return a mask of the row numbers that should be left out.

    One that predicts y stays, as a time index or a rank does. But if it follows the
    order of the rows and predicts a class, the rows are merely sorted by class.
    """
    n_rows = values.shape[0]
    span = survey.ends[1] - survey.ends[0] + 1
    found = is_number & (n_rows <= span) & (_FILL * span <= n_rows) & (span % 1 == 0)
    found &= (survey.n_missing == 0) & (survey.spread.share > _FILL)
    if n_rows < _MIN_ROWS:
        return np.zeros_like(found)
    counters = {}
    for j in np.flatnonzero(found).tolist():
        x = _column(values, j)
        if not (x % 1).any() and len(np.unique(x)) == n_rows:
            counters[j] = x
    left_out = np.zeros_like(found)
    if not has_other_columns and len(counters) == np.count_nonzero(span > 1):
        return left_out
    for j, x in counters.items():
        left_out[j] = target is None or not _predicts(x, target)
        if target and target.are_classes and not left_out[j] and _is_sorted(x):
            left_out[j] = True
            warn(
                f"Column {names.tolist()[j]!r} of X numbers the rows, which seem to be "
                "sorted by class, so it is left out. If it is a measurement, such as a "
                "time, shuffle the rows.",
                DataWarning,
            )
    return left_out


def _column(values: Any, j: int) -> np.ndarray:
    width = values.shape[1]
    return by_chunks(lambda rows: as_float64(rows[:, [j]])[:, 0], values, width)


def _predicts(x: np.ndarray, target: Target) -> bool:
    n_rows = len(x)
    bins = x.argsort().argsort() * int(n_rows**0.5) // n_rows
    folds = Random(0).numpy.integers(N_FOLDS, size=n_rows)
    return level_means(bins, target, folds) is not None


def _is_sorted(x: np.ndarray) -> bool:
    return bool(np.ptp(np.sign(np.diff(x))) == 0)
