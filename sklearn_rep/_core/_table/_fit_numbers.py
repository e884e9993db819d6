"""Choosing the codes, the far columns and the scales of numeric columns."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from .._data._chunks import as_float64
from ._cells import chunks, of_columns
from ._codes import NINES, Codes
from ._imputation import fit_axes
from ._numbers import Numbers
from ._spread import KNEE, are_of_one_kind, strays
from ._survey import Sample, Survey
from ._table import Table
from ._target import N_FOLDS, Target, is_clear, ridge_errors
from ._treatment import Treatment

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


def surveyed(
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


def fit_numbers(
    survey: Survey,
    codes: Codes,
    is_shared: bool,
    treatment: Treatment,
    target: Target | None,
) -> tuple[Numbers, np.ndarray | None, bool]:
    """Return the numbers, their units, and whether they still share a scale."""
    spread, reach = survey.spread, _reach(survey, is_shared)
    far = _far_columns(survey, reach, is_shared)
    far = far[:0] if treatment.changes == "missing" else far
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


def with_excess_limits(numbers: Numbers, values: Any, target: Target | None) -> Numbers:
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
