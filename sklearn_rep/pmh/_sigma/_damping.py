"""The damping in front of another model, as held-out rows choose it."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.linear_model import RidgeClassifierCV, RidgeCV

from ..._core import as_float64, most_rows
from .._data._sample import Sample
from ._trials import Trial, preferred, trials

# Each candidate and fold costs a fit of an estimator, which may be slow.
_FOLDS = 3
_ROWS = 2000
_DAMPINGS = (10.0, 1.0)
# Over the rows' total square. Spectra have their signal in very weak directions.
_RIDGES = np.logspace(-8, 2, 11)


class Learner(NamedTuple):
    """An estimator, with the user's targets and the `Targets` values of those."""

    estimator: Any
    labels: np.ndarray
    values: np.ndarray

    def labels_of(self, values: np.ndarray) -> np.ndarray:
        """Return targets in the user's form, which parameters may refer to."""
        if values.ndim == 2:
            return values.reshape(-1, *self.labels.shape[1:])
        return self.labels[np.unique(self.values, return_index=True)[1]][values]

    def fitted(self, X: Any, labels: np.ndarray, weights: np.ndarray | None) -> Any:
        """Return a fitted copy of the estimator, which need not accept weights."""
        options = {} if weights is None else {"sample_weight": weights}
        return clone(self.estimator).fit(X, labels, **options)


def chosen_damping(
    sigma: Any, data: Sample, learner: Learner | None, rng: np.random.Generator
) -> tuple[float, bool]:
    """Return the damping for a learner, and whether that is to get unlabelled copies.

    With no `learner`, ridge regression stands in for whatever follows.
    """
    known = data.known
    dampings = [sigma.damping_, *(d for d in _DAMPINGS if d < sigma.damping_)]
    # Mostly noise, Sigma would shrink the training rows and leave new ones as they are.
    is_doubtful = sigma._must_gain(known) or sigma._noise_share(known) > 1 / 2
    dampings.insert(0 if is_doubtful else len(dampings), 0.0)
    candidates = [(damping, False) for damping in dampings]
    if learner is None:
        kind = RidgeClassifierCV if data.targets.are_classes else RidgeCV
        values = known.labelled.rows(data.targets.values)
        learner = Learner(
            kind(len(values) * sigma._user_unit_ * _RIDGES), values, values
        )
    elif len(sigma._pairs(known)) and data.with_copies() is not data:
        candidates += [(sigma.damping_, True), (0.0, True)]

    losses, tests = [], []
    size = min(_ROWS, most_rows(sigma.n_features_in_))
    for trial in trials(sigma, data, _FOLDS, size, rng):
        try:
            losses.append(_losses(trial, learner, candidates, rng))
        except ValueError:  # The estimator needs more rows, or more classes.
            continue
        tests.append(trial.test)
    if not tests:
        return sigma.damping_, False
    return candidates[preferred(np.hstack(losses), tests, sigma._must_gain(known))]


def _losses(
    trial: Trial,
    learner: Learner,
    candidates: list[tuple[float, bool]],
    rng: np.random.Generator,
) -> np.ndarray:
    """Return each candidate's mistakes, or squared errors, on the changed test rows."""
    sigma, (X, targets, _) = trial.sigma, trial.test
    tested, y = as_float64(X), learner.labels_of(targets.values)
    for change, is_changed in trial.unseen:
        tested[is_changed] += change.draw(is_changed.sum(), rng)
    losses = []
    for damping, has_copies in candidates:
        sigma.damping_ = damping
        train = (trial.train.with_copies() if has_copies else trial.train).labelled()
        labels = learner.labels_of(train.targets.values)
        model = learner.fitted(sigma._damp(train.X), labels, train.known.weights)
        predicted = model.predict(sigma._damp(tested)).reshape(y.shape)
        if targets.are_classes:
            losses.append(predicted != y)
        else:
            variances = learner.values.var(axis=0)
            errors = np.square(predicted - y).reshape(len(y), -1)
            losses.append(errors @ (1 / np.where(variances > 0, variances, 1)))
    return np.array(losses, np.float64)
