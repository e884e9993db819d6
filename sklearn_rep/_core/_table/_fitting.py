"""Learning a `Table` from the training rows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, Literal

import numpy as np
from scipy import sparse

from .._data._chunks import as_float64, by_chunks
from .._data._sparse import WIDE
from .._random import Random
from ._cells import chunks, non_empty, of_columns, row_keys
from ._codes import NINES, Codes, named_codes
from ._encoding import Cells, Encoding
from ._frame import Frame
from ._imputation import fit_axes
from ._numbers import Numbers
from ._row_numbers import row_numbers
from ._spread import KNEE, are_of_one_kind, strays
from ._survey import Sample, Survey
from ._table import Table, Values, with_zeros_stored
from ._target import N_FOLDS, Target, is_clear, ridge_errors

# The empty columns of a wide X are dropped if they are this share of it.
_EMPTY_SHARE = 0.25
# In so few rows the reach may be half of what it should be, and in fewer far less.
_FEW_ROWS = 20
# Among columns of one scale, far cells do harm from this share of the whole variance.
_HARMFUL_SHARE = 0.1
# The farthest excess is worth this many deviations of a column.
_FARTHEST_EXCESS = 8
# Missing or far cells tell of y if it differs there by this many standard errors, which
# chance gives for one column in 2,000.
_TELLING = 3.5
# Below this share of the median scale, a column of such data holds only rounding error.
_DEAD = 1e-5
# Scales within this factor give the same fit, whether they are shared or not.
_SIMILAR = 2
_HELD_OUT_ROWS = 500
# Own scales magnify quiet columns, so they must explain this share more of y.
_WORTHWHILE = 0.02


@dataclass(frozen=True)
class Treatment:
    """What the user and the method ask of a table."""

    missing_values: Any = "auto"
    scaling: str = "auto"  # or "shared" or "columns"
    # With "values" no column is added or left out, for a model that is tied to them.
    # With "missing" no cell changes either, unless it is missing.
    changes: Literal["columns", "values", "missing"] = "columns"
    drops_empty: bool = True
    takes_missing: bool = True  # and text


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
        valued = np.arange(n_features)
        if (
            treatment.drops_empty
            and n_features >= WIDE
            and (named is None or named.all())
        ):
            filled = non_empty(X)
            if 0 < len(filled) <= (1 - _EMPTY_SHARE) * n_features:
                valued = filled
        values = with_zeros_stored(of_columns(X, valued), named)

    is_number = np.array([encodings[j].kind == "number" for j in valued if encodings])
    takes_codes = is_number.astype(bool) if encodings else np.ones(len(valued), bool)
    survey, codes, is_shared = _surveyed(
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
        survey, codes, is_shared = _surveyed(
            values, named, takes_codes, treatment, target, weights
        )

    numbers, units, is_shared = _fit_numbers(
        survey, codes, is_shared, treatment, target
    )
    numbers = _with_excess_limits(numbers, values, target)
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
            "rows share. For free text, put TfidfVectorizer in front."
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


def _as_plain_numbers(
    X: Frame, encodings: list[Encoding], cells: list[Cells]
) -> tuple[list[Encoding], list[Cells]]:
    """Keep each column's value alone, and refuse a column that has none."""
    for column, encoding in zip(X.columns, encodings, strict=True):
        if encoding.kind == "levels" or encoding.has_words:
            raise ValueError(
                f"Column {column.name!r} of X holds text or categories. Those need "
                "more columns, which an image, a module and a given input_scaling do "
                "not allow. Encode it, for example with OneHotEncoder, or drop it."
            )
    empty = Cells(np.full(X.shape[0], np.nan), None)
    return (
        [Encoding(e.kind if e.has_value else "number") for e in encodings],
        [empty if own.values is None else own for own in cells],
    )


def _surveyed(
    values: Any,
    named: np.ndarray | None,
    takes_codes: np.ndarray,
    treatment: Treatment,
    target: Target | None,
    weights: np.ndarray | None,
) -> tuple[Survey, Codes, bool]:
    """Return the survey, its codes, and whether the columns share one scale."""

    def on_numbers(codes: Codes) -> Codes:
        never = np.array([[-np.inf], [np.inf]])
        return Codes(codes.values, np.where(takes_codes, codes.bounds, never))

    sample = Sample.of(values, target)
    suspects = NINES if named is None else named
    codes = on_numbers(Codes.everywhere(suspects, values.shape[1]))
    survey = Survey.of(values, sample, codes, target, weights)
    is_shared = treatment.scaling == "shared" or (
        treatment.scaling == "auto" and are_of_one_kind(survey.spread, survey.sample.X)
    )
    if named is None:
        reach = _reach(survey, is_shared)
        codes = on_numbers(Codes.beyond(survey.ends, survey.spread.centre, reach))
        if survey.has_codes:  # Some of them may be ordinary values.
            survey = Survey.of(values, sample, codes, target, weights)
    return survey, codes, is_shared


def _reach(survey: Survey, is_shared: bool) -> np.ndarray:
    """Return how far from its column's median an ordinary cell may lie."""
    spread = survey.spread
    if is_shared and spread.reach.any():
        return np.maximum(spread.reach * spread.is_busy, spread.shared_reach)
    return np.where(spread.reach > 0, spread.reach, survey.farthest)


def _far_columns(survey: Survey, reach: np.ndarray, is_shared: bool) -> np.ndarray:
    """Return those in which a few cells outweigh all others."""
    if is_shared:
        total = np.linalg.norm(np.minimum(survey.deviation, reach))
        reach = np.maximum(reach, _HARMFUL_SHARE**0.5 * total)
    reach = reach * (1 + (_FEW_ROWS / survey.sample.X.shape[0]) ** 2)
    return np.flatnonzero((survey.deviation > reach) & (survey.farthest > KNEE * reach))


def _fit_numbers(
    survey: Survey,
    codes: Codes,
    is_shared: bool,
    treatment: Treatment,
    target: Target | None,
) -> tuple[Numbers, np.ndarray | None, bool]:
    """Return the numbers, their units, and whether they still share a scale."""
    spread, reach = survey.spread, _reach(survey, is_shared)
    far = _far_columns(survey, reach, is_shared)[
        : 0 if treatment.changes == "missing" else None
    ]
    numbers = Numbers(spread.centre, codes.values, codes.bounds, far, reach[far])
    sample = numbers.clipped(survey.sample.X.copy())[0]

    flag, units = 1.0, np.where(spread.reach > 0, spread.scale, survey.farthest / 2)
    is_flagged = (survey.n_missing > 0) & ~np.isnan(survey.ends[0])
    if is_shared:
        typical = (spread.shared_reach / 2 if spread.reach.any() else 0) or 1.0
        is_stray = strays(spread) & (treatment.scaling == "auto")
        shared = np.where(is_stray, units, typical)
        units = np.where(spread.scale > _DEAD * typical, spread.scale, typical)
        units[far] = np.maximum(units[far], reach[far] * ~spread.is_busy[far])
        is_shared = treatment.scaling == "shared" or not _are_better(
            units, shared, sample, spread.centre, survey.sample.target
        )
        flag, units = typical, shared if is_shared else units
        errors = np.sqrt(survey.n_missing)[:, None]
        is_flagged &= (np.abs(survey.missing_sums) > _TELLING * errors).any(axis=1)

    modelled = np.flatnonzero(spread.is_busy)
    centre, unit = spread.centre[modelled], units[modelled]
    mean, axes = fit_axes((as_float64(of_columns(sample, modelled)) - centre) / unit)
    limit = 2 * KNEE * reach[modelled]
    ends = survey.ends[:, modelled].clip(centre - limit, centre + limit)
    moments = np.array([centre + unit * mean, unit, *ends])
    numbers = replace(numbers, flag=flag, modelled=modelled, moments=moments, axes=axes)
    if treatment.changes == "columns":
        factors = flag * _FARTHEST_EXCESS / survey.farthest[far]
        flagged = np.flatnonzero(is_flagged)
        limits = np.full(len(far), np.inf)
        numbers = replace(
            numbers, excess_factors=factors, excess_limits=limits, flagged=flagged
        )
    if is_shared and (units == flag).all():
        return numbers, None, True
    return numbers, np.where(units > 0, units, np.inf), is_shared


def _with_excess_limits(
    numbers: Numbers, values: Any, target: Target | None
) -> Numbers:
    """Let an excess grow beyond the training rows' only if y has followed it there."""
    if target is None or not len(numbers.split):
        return numbers
    products: Any = 0
    squares: Any = 0
    for rows, chunk in chunks(values):
        excess = numbers.scaled_excess(numbers.clipped(numbers.codes.blanked(chunk))[1])
        products += excess.T @ target.values[rows]
        squares += np.square(excess).sum(axis=0)
    is_telling = np.abs(products).max(axis=1) > _TELLING * np.sqrt(squares)
    limits = np.where(is_telling, np.inf, numbers.flag * _FARTHEST_EXCESS)
    return replace(numbers, excess_limits=limits)


def _are_better(
    own: np.ndarray,
    shared: np.ndarray,
    sample: Any,
    centre: np.ndarray,
    target: Target | None,
) -> bool:
    """Tell whether ridge regression is better with each column's own scale."""
    ratios = own / shared
    if target is None or not len(own) or ratios.max() < _SIMILAR * ratios.min():
        return False
    rows = np.flatnonzero(target.is_known)[:_HELD_OUT_ROWS]
    if len(rows) < 2 * N_FOLDS:
        return False
    X = sample[rows]
    if sparse.issparse(X):
        X.data = np.where(np.isnan(X.data), centre[X.indices], X.data)
    else:
        X = np.where(np.isnan(X), centre, X)
    y = target.values[rows]
    before, after = (ridge_errors(X, 1 / units, y) for units in (shared, own))
    explained = y.var(axis=0).sum() - after.mean()
    return is_clear(before - after - _WORTHWHILE * max(explained, 0), n_errors=1)


def _row_groups(values: Any) -> np.ndarray:
    """Return a number for each row, the same for rows with the same values."""
    keys = by_chunks(row_keys, values, values.shape[1])
    return np.unique(keys, return_inverse=True)[1]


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


def with_far_cells_clipped(matrix: Any, table: Table) -> Any:
    """Clip the columns in which later training rows bring far cells."""
    codes = Codes.everywhere(np.empty(0), table.width)
    survey = Survey.of(matrix, Sample.of(matrix, None), codes, None, None)
    usual = table.numbers.flag if table.units is None else table.units
    reach = np.maximum(_reach(survey, table.units is None), 2 * usual)
    if not len(far := _far_columns(survey, reach, table.units is None)):
        return matrix
    numbers = Numbers(survey.spread.centre, codes.values, codes.bounds, far, reach[far])
    return Table(table.width, np.arange(table.width), numbers)(matrix)
