"""Folds that keep units whole, and that each get their share of every stratum."""

import numpy as np


def deal_folds(
    units: np.ndarray, strata: np.ndarray, n_folds: int, rng: np.random.Generator
) -> np.ndarray:
    """Return a fold for each row, or -1 if no split can spare it.

    `units` and `strata` are numbered from 0. The rows of a unit share a fold, and the
    folds are dealt like cards, stratum by stratum. A unit stays out of them if it holds
    a whole stratum, such as the only row of a class.
    """
    n_units = units.max() + 1
    of_unit = np.zeros(n_units, np.intp)
    of_unit[units] = strata
    any_unit = np.zeros(strata.max() + 1, np.intp)
    any_unit[strata] = units
    is_spread = np.bincount(strata, any_unit[strata] != units) > 0
    is_needed = np.bincount(units, ~is_spread[strata]) > 0
    order = rng.permutation(np.flatnonzero(~is_needed))
    order = order[of_unit[order].argsort(kind="stable")]
    folds = np.full(n_units, -1)
    folds[order] = np.arange(len(order)) % n_folds
    return folds[units]
