"""Folds that keep units whole, and that each get their share of every stratum."""

from collections.abc import Sequence

import numpy as np


def deal_folds(
    units: np.ndarray,
    strata: np.ndarray,
    n_folds: int,
    rng: np.random.Generator,
    keys: Sequence[np.ndarray] = (),
) -> np.ndarray:
    """Return a fold for each row, or -1 if no split can spare it.

    `units` and `strata` are numbered from 0. The rows of a unit share a fold, and the
    folds are dealt like cards, stratum by stratum. A unit stays out of them if it holds
    a whole stratum, such as the only row of a class. With `keys`, the units are dealt
    in their order and not in that of the strata; the last key comes first.
    """
    n_units = units.max() + 1
    of_unit = np.zeros((len(keys) or 1, n_units))
    of_unit[:, units] = keys or strata
    any_unit = np.zeros(strata.max() + 1, np.intp)
    any_unit[strata] = units
    is_spread = np.bincount(strata, any_unit[strata] != units) > 0
    is_needed = np.bincount(units, ~is_spread[strata]) > 0
    order = rng.permutation(np.flatnonzero(~is_needed))
    order = order[np.lexsort(of_unit[:, order])]
    folds = np.full(n_units, -1)
    folds[order] = np.arange(len(order)) % n_folds
    return folds[units]
