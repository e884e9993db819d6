"""Learning a `Table` from the training rows."""

from __future__ import annotations

from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from .._data._sparse import WIDE
from .._random import Random
from ._cells import non_empty, of_columns, row_keys
from ._codes import named_codes
from ._encoding import Cells, Encoding
from ._fit_numbers import fit_numbers, surveyed, with_excess_limits
from ._frame import Frame
from ._row_numbers import row_numbers
from ._table import Table, Values, with_zeros_stored
from ._target import N_FOLDS, Target
from ._treatment import Treatment

# The empty columns of a wide X are dropped if they are this share of it.
_EMPTY_SHARE = 0.25


def fit_table(
    X: Any,
    treatment: Treatment,
    target: Target | None = None,
    weights: np.ndarray | None = None,
    names: Any = None,
) -> tuple[Table, Any]:
    """Return the table of a validated X, and the matrix to train on.

    That matrix differs from ``table(X)`` only for rare levels, whose means of y it
    takes from other rows. No row may have a weight of 0.
    """
    n_rows, n_features = X.shape
    named, words = named_codes(treatment.missing_values)
    encodings: list[Encoding] = []
    cells: list[Cells] = []
    if isinstance(X, Frame):
        columns = X.columns
        if treatment.changes != "columns":  # Categories of numbers can still be read.
            columns = [replace(c, kind="text") if c.has_labels else c for c in columns]
        fitted = [Encoding.fit(column, words) for column in columns]
        encodings, cells = map(list, zip(*fitted, strict=True))
        if treatment.changes != "columns":
            encodings, cells = _as_plain_numbers(X, encodings, cells)
        valued = np.flatnonzero([encoding.has_value for encoding in encodings])
        values = Values([cells[j].values for j in valued], n_rows)
    else:
        has_real_zeros = named is None or bool(named.all())
        valued = _used_columns(X, treatment.drops_empty and has_real_zeros)
        values = with_zeros_stored(of_columns(X, valued), named)

    is_number = np.array([encodings[j].kind == "number" for j in valued if encodings])
    takes_codes = is_number.astype(bool) if encodings else np.ones(len(valued), bool)
    survey, codes, is_shared = surveyed(
        values, named, takes_codes, treatment, target, weights
    )
    kept = np.ones(len(valued), bool)
    if treatment.changes == "columns":
        has_others = any(e.common for e in encodings)
        shown = valued if names is None else names[valued]
        kept = ~row_numbers(values, survey, takes_codes, target, has_others, shown)
    if not kept.all():
        valued, takes_codes = valued[kept], takes_codes[kept]
        values = (
            Values([cells[j].values for j in valued], n_rows)
            if encodings
            else of_columns(values, np.flatnonzero(kept))
        )
        survey, codes, is_shared = surveyed(
            values, named, takes_codes, treatment, target, weights
        )

    numbers, units, is_shared = fit_numbers(survey, codes, is_shared, treatment, target)
    numbers = with_excess_limits(numbers, values, target)
    folds = partial(_folds, cache(lambda: _row_groups(values)))
    for j, encoding in enumerate(encodings):
        encodings[j], cells[j] = encoding.with_target(cells[j], target, folds)
    table = Table(
        n_features,
        valued,
        numbers,
        encodings,
        words,
        None,
        is_shared,
        treatment.takes_missing,
        bool(survey.n_missing.any()),
    )
    if table.width == 0:
        raise ValueError(
            "X has no column to learn from: each is empty, or holds text that no two "
            "rows share. For free text, apply Pretrained or TfidfVectorizer first."
        )
    if units is not None:
        added = np.full(table.width - len(units), numbers.flag)
        table = replace(table, units=np.append(units, added))
    if not encodings:
        return table, table.of_values(values)
    matrix = table.of_cells(cells, n_rows)
    if all(e.kind == "number" and not e.has_words for e in encodings):
        table = replace(table, encodings=[])
    return table, matrix


def _used_columns(X: Any, drops_empty: bool) -> np.ndarray:
    width = X.shape[1]
    if drops_empty and width >= WIDE:
        filled = non_empty(X)
        if 0 < len(filled) <= (1 - _EMPTY_SHARE) * width:
            return filled
    return np.arange(width)


def _as_plain_numbers(
    X: Frame, encodings: list[Encoding], cells: list[Cells]
) -> tuple[list[Encoding], list[Cells]]:
    """Keep each column's value alone, and refuse a column that has none."""
    for column, encoding in zip(X.columns, encodings, strict=True):
        if encoding.kind == "levels" or encoding.has_words:
            raise ValueError(
                f"Column {column.name!r} of X holds text or categories. Encoding them "
                "adds columns, which is not possible with input_shape, a module or a "
                "numeric input_scaling. Encode it, for example with OneHotEncoder, or "
                "drop it."
            )
    empty = Cells(np.full(X.shape[0], np.nan), None)
    return (
        [Encoding(e.kind if e.has_value else "number") for e in encodings],
        [empty if own.values is None else own for own in cells],
    )


def _row_groups(values: Any) -> np.ndarray:
    """Return a number for each row, the same for rows with the same values."""
    return np.unique(row_keys(values), return_inverse=True)[1]


def _folds(row_groups: Any, levels: np.ndarray) -> np.ndarray:
    """Return a fold for each row. Copies of a row share one, or their id would leak y.

    Rows with equal values are copies only if no row of another level has those too.
    """
    groups = row_groups()
    one_level = np.empty(groups.max() + 1, levels.dtype)
    one_level[groups] = levels
    is_mixed = np.bincount(groups, one_level[groups] != levels) > 0
    by_row = Random(0).numpy.integers(N_FOLDS, size=len(levels))
    first = np.unique(groups, return_index=True)[1]
    return np.where(is_mixed[groups], by_row, by_row[first][groups])
