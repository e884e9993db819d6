"""Splits of the rows that respect the classes."""

import math

import numpy as np


def _shuffled_by_class(labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    order = rng.permutation(len(labels))
    return order[np.argsort(labels[order], kind="stable")]


def stratified_folds(
    labels: np.ndarray, n_folds: int, max_rows: int, rng: np.random.Generator
) -> list[np.ndarray]:
    """Return folds that hold ``max_rows`` rows at most, and never a whole class."""
    order = _shuffled_by_class(labels, rng)
    order = order[np.bincount(labels)[labels[order]] > 1]
    if len(order) == 0:
        return []
    n_folds = min(max(n_folds, math.ceil(len(order) / max_rows)), len(order))
    n_used = min(n_folds, max_rows * n_folds // len(order))
    return [np.sort(order[fold::n_folds]) for fold in range(n_used)]


def two_halves(labels: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """Split the rows by class. The only row of a class is in both halves."""
    order = _shuffled_by_class(labels, rng)
    alone = np.flatnonzero(np.bincount(labels)[labels] == 1)
    return [np.union1d(order[start::2], alone) for start in (0, 1)]
