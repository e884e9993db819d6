"""Splits of the rows that respect the classes, and keep a row with its copies."""

import math

import numpy as np

from ..._core import deal_folds


def held_out_folds(
    labels: np.ndarray,
    units: np.ndarray,
    n_folds: int,
    max_rows: int,
    rng: np.random.Generator,
) -> list[np.ndarray]:
    """Return the rows of as many folds as hold about ``max_rows`` together.

    No fold holds a whole class, so there is none if each class is a single unit.
    Small classes get fewer folds, each of which takes a unit of every class: a class
    that alone had lost one would have the noisiest mean, and lose its held-out rows.
    """
    sizes = np.bincount(labels[np.unique(units, return_index=True)[1]])
    usual = int(np.median(sizes[labels]))
    n_folds = max(min(n_folds, usual), 2, math.ceil(len(labels) / max_rows))
    folds = deal_folds(units, labels, n_folds, rng)
    n_dealt = int((folds >= 0).sum())
    n_used = min(folds.max() + 1, max_rows * n_folds // max(n_dealt, 1))
    return [np.flatnonzero(folds == fold) for fold in range(n_used)]


def two_halves(
    labels: np.ndarray, units: np.ndarray, rng: np.random.Generator
) -> list[np.ndarray]:
    """Split the rows by class. The only unit of a class is in both halves."""
    folds = deal_folds(units, labels, 2, rng)
    return [np.flatnonzero(folds != other) for other in (1, 0)]
