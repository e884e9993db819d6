"""What is said and done about valid data that would spoil a fit in silence."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...exceptions import DataWarning
from .._warnings import warn
from ._moments import column_moments
from ._wild import Fences, filled, find_fences, wild_cells

# Columns drown the others if their deviation is this many times that of any other, and
# they hold this share of the variance: then they decide distances and the one scale.
_DROWNING_RATIO = 10
_DROWNING_SHARE = 0.25
# Up to here they are strays, such as an index and a time stamp, and not the data.
_MAX_DROWNING = 5
_MIN_ROWS = 10  # in fewer, one column can vary ten times less than another by chance
_MAX_NAMED = 10  # columns in one message


def without_wild_cells(X: Any, fences: Fences | None, names: Any, of: str = "X") -> Any:
    """Return X with any cells beyond the fences filled, and a warning if there are."""
    if fences is None or (found := describe_wild_cells(X, fences, names, of)) is None:
        return X
    warn(
        f"{found} Each is read as its column's median. If they stand for missing "
        "values, impute them or drop their rows. If they are real, take a logarithm or "
        "use QuantileTransformer.",
        DataWarning,
    )
    return filled(X, fences)


def without_wild_targets(y: np.ndarray) -> np.ndarray:
    """Do the same for continuous targets, each of which may have its own units."""
    columns = y.reshape(len(y), -1)
    fences = find_fences(columns, across_columns=False)
    return without_wild_cells(columns, fences, None, "y").reshape(y.shape)


def describe_wild_cells(
    X: Any, fences: Fences, names: Any, of: str = "X"
) -> str | None:
    """Return a sentence on the cells beyond the fences, or None if there are none."""
    row, fence, value = wild_cells(X, fences)
    if len(row) == 0:
        return None
    return (
        f"{of} has {len(row)} wild cell(s), far from all other values, in "
        f"{_named(np.unique(fences['columns'][fence]), names)}, such as {value[0]:g} "
        f"in row {row[0]}."
    )


def warn_of_drowning_columns(X: Any, names: Any) -> None:
    """Warn if a few columns are so large that one scale for all hides the others."""
    if X.shape[0] < _MIN_ROWS:
        return
    variance = column_moments(X)[1]
    order = np.argsort(-variance)[: min(_MAX_DROWNING + 1, np.count_nonzero(variance))]
    top = variance[order]
    (ends,) = np.nonzero(top[:-1] >= _DROWNING_RATIO**2 * top[1:])
    if len(ends) and top[: ends[-1] + 1].sum() >= _DROWNING_SHARE * variance.sum():
        named = _named(order[: ends[-1] + 1], names)
        ratio = np.sqrt(top[ends[-1]] / top[ends[-1] + 1])
        warn(
            f"The other columns of X are drowned by {named}, with a deviation at least "
            f"{ratio:,.0f} times theirs. Drop a row number, an identifier or a time "
            "stamp. For columns in different units, put StandardScaler in front.",
            DataWarning,
        )


def _named(columns: np.ndarray, names: Sequence[str] | None) -> str:
    shown = [str(j) if names is None else repr(names[j]) for j in columns[:_MAX_NAMED]]
    more = f" and {len(columns) - len(shown)} more" if len(columns) > len(shown) else ""
    return ", ".join(f"column {name}" for name in shown) + more
