"""Choosing how Sigma is used, by held-out groups of rows and their changed copies."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from ..._core import Observations, as_float64, joined_units, most_rows, stored_width
from .._data._sample import Sample
from .._data._splits import units_of
from .._training._nuisance import Nuisance

# Fewer independent rows than this could not tell two candidates apart.
_FEWEST_UNITS = 30
# In standard errors of a difference. The best of several leads by one through luck.
MARGIN = 2
# So many tested rows tell errors apart to a few per cent.
_TESTED_ROWS = 2000

# Changes that some rows do not show, each with a mask of those that are to get it.
Unseen = list[tuple[Nuisance, np.ndarray]]


class Trial(NamedTuple):
    """Sigma without some rows, and those rows."""

    train: Sample
    sigma: Any
    test: Sample  # Every row has a target, and a unit.
    unseen: Unseen


def refitted(sigma: Any, data: Sample) -> Any:
    """Fit a quiet copy of a fitted Sigma; return None if the rows do not suffice."""
    copy = clone(sigma)
    copy._is_trial = True
    try:
        return copy._fit_for(sigma, *data)
    except ValueError:
        return None


def trials(
    sigma: Any, data: Sample, n_folds: int, n_rows: int, rng: np.random.Generator
) -> Iterator[Trial]:
    """Hold out whole groups in turn, from at most about `n_rows` rows.

    Without pairs, and with three labelled domains or more, the groups are those.
    """
    X, known = data.X, data.known
    size = min(n_rows, most_rows(max(stored_width(X), 1)))
    if X.shape[0] > size:
        unit = np.unique(units_of(known.group, X.shape[0]), return_inverse=True)[1]
        rank = rng.permutation(unit.max() + 1)[unit]
        data = data.of_rows(np.sort(np.argsort(rank, kind="stable")[:size]))
    X, targets, known = data
    values = np.nan_to_num(targets.values)
    units = Observations.of(X, values, None, None, keeps_rows=True).units
    if known.group is not None:
        units = joined_units(units, known.group)
    if len(np.unique(known.labelled.rows(units))) < _FEWEST_UNITS:
        return
    data = data._replace(known=known._replace(units=units))

    is_testable = known.labelled.spread(np.ones(len(known.labelled), bool), False)
    pairs = sigma._pairs(known)
    is_testable[pairs] = True
    has_pairs = len(pairs) > 0
    by_domain = not has_pairs and known.n_labelled_domains > 2
    blocks: Any = known.domain if by_domain else units
    names, index = np.unique(blocks[is_testable], return_inverse=True)
    fold = np.full(len(units), -1)
    fold[is_testable] = (rng.permutation(len(names)) % n_folds)[index]
    n_tested = 0
    for number in range(min(n_folds, len(names))):
        train, held_out = (
            data.of_rows(np.flatnonzero(mask))
            for mask in (fold != number, fold == number)
        )
        if not (len(train.known.labelled) and len(held_out.known.labelled)):
            continue
        if (own := refitted(sigma, train)) is None:
            continue
        whole = held_out.with_copies() if has_pairs else held_out
        index = whole.known.labelled.index
        unseen = [(n, rows[index]) for n, rows in own._unseen(train, held_out)]
        test = whole.labelled()
        for change in (c for nuisance, _ in unseen for c in nuisance.changes):
            test = test._replace(X=change.function(as_float64(test.X), rng))
        yield Trial(train, own, test, unseen)
        n_tested += len(index)
        if n_tested >= _TESTED_ROWS and not by_domain:
            return


def preferred(
    losses: np.ndarray, tests: Sequence[Sample], must_gain: bool, margin: float = MARGIN
) -> int:
    """Return the first candidate that is not clearly worse than the best.

    `losses` has a row for each candidate, and a column for each row of the `tests`. If
    the others `must_gain`, they must also beat the first by its own standard error, as
    a slight gain may rest on a wrong guess.
    """
    units = np.concatenate([np.asarray(test.known.units) for test in tests])
    weights = np.concatenate([test.known.row_weights for test in tests])
    index = np.unique(units, return_inverse=True)[1]
    totals = np.array([np.bincount(index, weights * row) for row in losses])
    excess = totals - totals[totals.sum(axis=1).argmin()]
    errors = margin * excess.std(axis=1) / excess.shape[1] ** 0.5
    if must_gain:
        errors[0] = max(errors[0], totals[0].std() / totals.shape[1] ** 0.5)
    return int(np.argmax(excess.mean(axis=1) <= errors + 1e-9 * totals.mean()))
