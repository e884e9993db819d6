"""Each class's own shift to a domain that has no labels."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.optimize import nnls
from scipy.special import softmax

from .._data._moments import weighted_sums
from .._data._scores import leading_scores, mixing_shares, one_hot, some_rows, whitening
from ._evidence import differs_from_any_mix

# Each round trusts a further eighth of the guesses. More rounds changed little.
_N_ROUNDS = 8
# Of the mean variance within classes. Weak axes separate the source's classes best,
# and are the first to fail in another domain.
_RIDGE = 0.5
# Classes are told by angle, as a new domain often weakens or amplifies all of them.
# Within this many deviations of the centre, where an angle is noise, distance counts.
_CORE = 2.0
_SHARE_STEPS = 5  # of expectation maximisation, in each round


def class_shifts(X: Any, y: np.ndarray, in_target: np.ndarray) -> np.ndarray:
    """Return rows whose second moment is that of the target rows' class shifts.

    There are none if other class shares and sampling noise explain the target.
    """
    source, target = some_rows(X, y >= 0), some_rows(X, in_target)
    X = X[np.r_[source, target]]
    scores, classes = leading_scores(X), one_hot(y[source])
    if not differs_from_any_mix(scores, classes):
        return np.empty((0, X.shape[1]))
    guesses = np.eye(classes.shape[1])[_guess_classes(scores, classes)]
    before, after = np.split(guesses, [len(source)])
    # Guesses are compared with guesses, on a source that is weighted to the target's
    # class shares. Their mistakes then cancel, and are not taken for a shift.
    weights = nnls(before.T @ classes, after.sum(axis=0))[0]
    before = before * (classes @ weights)[:, None]
    found = (before.sum(axis=0) > 0) & after.any(axis=0)
    before, after = before[:, found], after[:, found]
    contrasts = np.vstack([-before / before.sum(axis=0), after / after.sum(axis=0)])
    sizes = np.sqrt(found.sum() * after.mean(axis=0))
    return weighted_sums((contrasts * sizes).T, X)


def _guess_classes(scores: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Guess the class of all rows, of which the first are labelled by `classes`."""
    source, target = np.split(scores, [len(classes)])
    shares = mixing_shares(source, classes, target, _RIDGE)
    mix = shares / classes.sum(axis=0) @ classes.T @ source
    # The target's mean is first moved to the nearest mix of classes. The rest of the
    # way to the source's mean may be shift too. That is tried if it is the lesser part.
    mean, starts = target.mean(axis=0), [mix]
    if np.linalg.norm(mix - source.mean(axis=0)) < np.linalg.norm(mean - mix):
        starts.append(source.mean(axis=0))
    runs = [
        _self_train(np.vstack([source, target - mean + s]), classes) for s in starts
    ]
    return min(runs, key=lambda run: run[1])[0]


def _self_train(scores: np.ndarray, classes: np.ndarray) -> tuple[np.ndarray, float]:
    """Return a class for each row, and how widely the target scatters around them.

    A discriminant analysis learns from the surest target rows too, more in each round.
    Their scatter about the joint class means holds the shifts, which it then ignores.
    After Wang and Breckon (2020), with class shares that are estimated.
    """
    n, n_classes = classes.shape
    trusted = np.vstack([classes, np.zeros((len(scores) - n, n_classes))])
    shares = classes.mean(axis=0)
    for done in range(_N_ROUNDS + 1):
        evidence, variance = _log_likelihoods(scores, trusted, n)
        for _ in range(_SHARE_STEPS):
            counts = softmax(evidence[n:] + np.log(shares), axis=1).sum(axis=0) + 1
            shares = counts / counts.sum()
        evidence += np.log(shares)
        trusted[n:] = _surest(evidence[n:], (done + 1) / _N_ROUNDS)
    return evidence.argmax(axis=1), variance


def _log_likelihoods(
    scores: np.ndarray, trusted: np.ndarray, n: int
) -> tuple[np.ndarray, float]:
    """Score each row by its angle to each class of the source, the first n rows.

    Return also the variance of the target's angles.
    """
    means = trusted.T @ scores / trusted.sum(axis=0)[:, None]
    known = trusted.any(axis=1)
    white = whitening((scores - trusted @ means)[known], _RIDGE)
    centre = scores[known].mean(axis=0)
    axes = np.linalg.svd((means - centre) @ white, full_matrices=False)[2]
    axes = axes[: max(len(means) - 1, 1)]
    points = (scores - centre) @ (white @ axes.T)
    points = _unit(np.c_[points, np.full(len(points), _CORE)])
    cosines = points @ _unit(trusted[:n].T @ points[:n]).T
    variance = 2 * (1 - cosines[n:].max(axis=1)).mean() / len(axes)
    return cosines / max(variance, 1e-12), variance


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def _surest(evidence: np.ndarray, share: float) -> np.ndarray:
    """Return one-hot guesses for the surest `share` of each class, else zeros."""
    guess = evidence.argmax(axis=1)
    margin = np.ptp(np.sort(evidence, axis=1)[:, -2:], axis=1)
    trusted = np.zeros_like(evidence)
    for code in np.unique(guess):
        rows = np.flatnonzero(guess == code)
        order = np.argsort(-margin[rows], kind="stable")
        trusted[rows[order[: int(share * len(rows))]], code] = 1
    return trusted
