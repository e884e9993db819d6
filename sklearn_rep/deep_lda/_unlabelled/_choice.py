"""The choice between pseudo-labels and the labels alone, and the accuracy to expect."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

# These four were chosen on 27 data sets, with 1 to 20 labels a class. From this
# stability on, the classes are taken for clusters unless held-out labels deny it.
_NEUTRAL_STABILITY = 2 / 3
# The held-out rows that a stability higher by 1 is worth.
_STABILITY_ROWS = 10
# A few labels pick a winner by chance. So pseudo-labels must beat the labels alone by
# the first number of standard errors, and the default way to get them by the second.
_GAIN_EVIDENCE = 0.75
_WAY_EVIDENCE = 1.5
# The held-out rows that the accuracy expected from the stability counts as.
_EXPECTED_ROWS = 4


@dataclass(frozen=True)
class Evidence:
    """What there is to judge by. `hits` are masks of the held-out rows got right."""

    stability: float  # of the pseudo-labels under other labels: 0 is chance, 1 is whole
    weights: np.ndarray  # of the held-out rows, of which there may be none
    n_classes: int

    def best_way(self, hits: np.ndarray, is_noisy: bool) -> int:
        """Return which of `candidate_labels` to use, given a row of hits for each.

        By default, neighbours are trusted by half if noisy or unstable, else wholly.
        """
        default = int(is_noisy or self.stability < _NEUTRAL_STABILITY)
        leads, errors = self._lead(hits, hits[default])
        is_ahead = leads > _WAY_EVIDENCE * errors
        return int((leads * is_ahead).argmax()) if is_ahead.any() else default

    def shows_gain(self, hits: np.ndarray, alone: np.ndarray) -> bool:
        """Tell whether pseudo-labels beat the best of some fits on the labels alone."""
        lead, error = self._lead(hits, alone[(alone @ self.weights).argmax()])
        lead += _STABILITY_ROWS * (self.stability - _NEUTRAL_STABILITY)
        return bool(lead > _GAIN_EVIDENCE * error)

    def accuracy(self, hits: np.ndarray) -> float:
        """Return the accuracy to expect on new rows.

        Stable clusters need not be the classes. One label a class that has fallen into
        each gives them the odds of C to 1, by the rule of succession.
        """
        chance = 1 / self.n_classes
        expected = chance + (1 - chance) * self.stability**2 / (1 + chance)
        right = hits @ self.weights + _EXPECTED_ROWS * expected
        return float(right / (self.weights.sum() + _EXPECTED_ROWS))

    def _lead(self, hits: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return the weight of the additional hits, and its standard error."""
        gains = (hits.astype(float) - others) * self.weights
        return gains.sum(axis=-1), np.linalg.norm(gains, axis=-1)
