"""The class, the weight and the unit of each row that is trained on."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..._core import Random

# A fold's scatter is a difference of sums, in which a lighter row would be lost.
_LEAST_WEIGHT = 1e-10


class Examples(NamedTuple):
    """What is known of some rows besides X. Rows of one unit are copies."""

    labels: np.ndarray
    weights: np.ndarray  # with a mean of 1
    units: np.ndarray  # numbered from 0

    @classmethod
    def of(
        cls, labels: np.ndarray, weights: np.ndarray | None, units: np.ndarray
    ) -> Examples:
        """Scale the weights, and number the units afresh."""
        weights = np.ones(len(labels)) if weights is None else weights
        weights = (weights / weights.max()).clip(min=_LEAST_WEIGHT)
        units = np.unique(units, return_inverse=True)[1]
        return cls(labels, weights / weights.mean(), units)

    def take(self, rows: np.ndarray) -> Examples:
        return self.of(self.labels[rows], self.weights[rows], self.units[rows])

    def sample(self, size: int, random: Random) -> np.ndarray:
        """Draw about `size` rows that hold every class, in ascending order."""
        firsts = np.unique(self.labels, return_index=True)[1]
        return np.union1d(firsts, random.subset(len(self.labels), size))

    @property
    def n_units(self) -> int:
        return int(self.units.max()) + 1

    @property
    def evidence(self) -> np.ndarray:
        """The weights, scaled so that copies count as one row."""
        return self.weights * (self.n_units / len(self.units))

    @property
    def shares(self) -> np.ndarray:
        """Each class's share of the weight."""
        return np.bincount(self.labels, self.weights) / len(self.labels)
