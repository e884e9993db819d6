"""Probabilities from the scores of a least-squares classifier."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import expit, log_softmax, softmax

from ._held_out import minimum, through_softmax

# The logit is a sum of two rising functions of a score: the score, which suits classes
# that are far apart, and its logarithm, which is right if the score is a probability.
_GAINS = np.array([4.0, 0.5])
_SHARPNESS = 30
_FLOOR = 0.01
# The precisions of the priors: on the gains' logarithms, the biases and the mixing.
_PRECISIONS = 0.3, 1.0, 2.0
_MAX_MIXED_CLASSES = 32
# With fewer, the mixing would learn that a left-out row's own class scores low.
_ROWS_PER_MIXED_CLASS = 10
_DOUBT = 0.5  # minus the logarithm of the prior odds of a signal


def _shares(signs: np.ndarray) -> np.ndarray:
    """Turn scores near +-1 into ones near 0 and 1, with a column for each class."""
    if signs.shape[-1] == 1:
        signs = np.concatenate([-signs, signs], axis=-1)
    return (signs + 1) / 2


def _positive(scores: np.ndarray) -> np.ndarray:
    return np.logaddexp(0, _SHARPNESS * scores) / _SHARPNESS + _FLOOR


class Calibration(NamedTuple):
    """A logistic regression on the scores. Without a bias it keeps their order."""

    gains: np.ndarray
    bias: np.ndarray  # by class, or empty
    mixing: np.ndarray  # what each class's score adds to the others' logits, or empty

    def logits(self, signs: np.ndarray) -> np.ndarray:
        scores = _shares(signs)
        return self._logits(scores, np.log(_positive(scores)))

    def _logits(self, scores: np.ndarray, logs: np.ndarray) -> np.ndarray:
        logits = self.gains[0] * scores + self.gains[1] * logs
        if self.bias.size:
            logits += self.bias
        return logits + scores @ self.mixing if self.mixing.size else logits


def calibrate(
    predicted: np.ndarray,
    observed: np.ndarray,
    weights: np.ndarray,
    keeps_order: bool,
) -> tuple[np.ndarray, Calibration]:
    """Return the shares of several models, and the calibration of their blend.

    `predicted` has a first axis over the models.
    """
    models, truth = _shares(predicted), _shares(observed)
    n_models, _, k = models.shape
    # As in Platt's method, no label is quite certain, so separate classes stay finite.
    truth = truth + (1 / k - truth) / (weights.sum() + 2)
    most = min(_MAX_MIXED_CLASSES, weights.sum() / _ROWS_PER_MIXED_CLASS)
    side = k if 2 < k <= most and not keeps_order else 0
    sizes = [n_models, 2, 0 if keeps_order else k, side**2]
    precisions, ends = np.repeat([1.0, *_PRECISIONS], sizes), np.cumsum(sizes)[:-1]

    def parts(flat: np.ndarray) -> tuple[np.ndarray, Calibration]:
        logits, logs, bias, mixing = np.split(flat, ends)
        gains = _GAINS * np.exp(logs.clip(max=20))
        return softmax(logits), Calibration(gains, bias, mixing.reshape(side, side))

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        shares, own = parts(flat)
        scores = np.tensordot(shares, models, 1)
        logs = np.log(positive := _positive(scores))
        fitted = log_softmax(own._logits(scores, logs), axis=1)
        errors = (np.exp(fitted) - truth) * weights[:, None]
        by_shares = np.zeros(1)
        if n_models > 1:
            slope = own.gains[0] + own.gains[1] * expit(_SHARPNESS * scores) / positive
            by_scores = errors * slope + (errors @ own.mixing.T if side else 0)
            by_shares = through_softmax(shares, np.tensordot(models, by_scores))
        gradient = [
            by_shares,
            own.gains * [np.vdot(errors, scores), np.vdot(errors, logs)],
            errors.sum(axis=0)[: sizes[2]],
            (scores[:, :side].T @ errors[:, :side]).ravel(),
        ]
        value = -weights @ (truth * fitted).sum(axis=1)
        prior = precisions * flat
        return value + prior @ flat / 2, np.concatenate(gradient) + prior

    shares, found = parts(best := minimum(loss, len(precisions)))
    if keeps_order:
        return shares, found
    # Average with the classes' frequencies, by the odds that there is a signal at all.
    # Left-out rows predict each other, so each piece of evidence was counted twice.
    totals = weights @ truth + 1e-300
    logs = np.log(totals / totals.sum())
    trust = expit((-totals @ logs - loss(best)[0]) / 2 - _DOUBT)
    bias = trust * found.bias + (1 - trust) * logs
    return shares, Calibration(trust * found.gains, bias, trust * found.mixing)
