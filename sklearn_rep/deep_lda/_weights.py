"""The weights of the classes and of the rows, and the copies among these."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._core import Observations, class_factors
from ._lda._examples import Examples


@dataclass(frozen=True)
class ClassWeights:
    """A `class_weight` on these classes. Only those with any weight are learnt."""

    class_weight: Any
    classes: np.ndarray
    is_learnt: np.ndarray

    @classmethod
    def of(
        cls,
        class_weight: Any,
        classes: np.ndarray,
        labels: np.ndarray,
        weights: np.ndarray,
    ) -> ClassWeights:
        """Check the weights of rows, whose label is -1 if they have none."""
        labels, weights = labels[labels >= 0], weights[labels >= 0]
        if not weights.any():
            raise ValueError("sample_weight is zero for every row that has a class.")
        factors = class_factors(class_weight, classes, labels, weights)
        is_learnt = np.bincount(labels, weights) * factors > 0
        if is_learnt.sum() < 2:
            raise ValueError(
                "sample_weight and class_weight leave only 1 class with a weight above "
                "zero; at least 2 classes are needed."
            )
        return cls(class_weight, classes, is_learnt)

    def counted(
        self, X: Any, labels: np.ndarray, weights: np.ndarray
    ) -> tuple[Any, np.ndarray, np.ndarray]:
        """Drop the rows without weight, and number the classes that are left."""
        rows = np.flatnonzero((weights > 0) & np.append(self.is_learnt, True)[labels])
        numbers = np.append(self.is_learnt.cumsum() - 1, -1)[labels]
        return X if len(rows) == len(labels) else X[rows], numbers[rows], weights[rows]

    def times(self, numbers: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Multiply rows' weights by their class's, or without one by the average."""
        has_label = numbers >= 0
        labels = np.flatnonzero(self.is_learnt)[numbers]
        known = labels[has_label], weights[has_label]
        factors = class_factors(self.class_weight, self.classes, *known)[labels]
        usual = np.average(factors[has_label], weights=known[1])
        return weights * np.where(has_label, factors, usual)

    def on(self, examples: Examples) -> Examples:
        """Return the examples with their classes' weights."""
        labels, weights, units = examples
        return Examples.of(labels, self.times(labels, weights), units)

    def learnt_priors(self, priors: np.ndarray | None) -> np.ndarray | None:
        """Return any priors as shares of the classes that are learnt."""
        if priors is None:
            return None
        if not priors[self.is_learnt].any():
            raise ValueError("priors is zero for every class that has any weight.")
        return priors[self.is_learnt] / priors[self.is_learnt].sum()


def observed(X: Any, labels: np.ndarray, weights: np.ndarray) -> tuple[Any, Examples]:
    """Return a matrix with its copies merged or marked, and what its rows are."""
    seen = Observations.of(X, labels, weights)
    return seen.take(X), Examples.of(seen.take(labels), seen.weights, seen.units)
