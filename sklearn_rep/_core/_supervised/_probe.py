"""A linear model on frozen features, and the test of whether tuning has beaten it."""

import numpy as np
from scipy import stats
from scipy.special import log_softmax

from .._data._rows import Rows
from .._random import Random
from ._gains import Candidate, Evidence, best_gains
from ._objective import doubt
from ._ridge import LinearModel, RidgePath
from ._task import Split, Task

_FOLDS = 8
# For rows that cannot be cross-validated, such as one a class.
_RIDGE = 1.0
# The chance that a tuning which has changed nothing passes for a gain.
_LEVEL = 0.05
_LEAST_LOGIT = -1e3  # of a class that is never predicted


def probe(features: np.ndarray, task: Task) -> LinearModel:
    """Fit ridge regression, with a cross-validated penalty and temperature."""
    random, rows = Random(0), Rows(features)
    path = RidgePath(rows, task, None, random)
    split = Split.of(task, _FOLDS, 1 / _FOLDS, random.numpy)
    ridge, gain = _RIDGE, 1.0
    if len(split.held_out):
        ridge, outputs = path.held_out(split)
        gain = temperature(outputs, task, split.held_out)
    weight, bias = rows.preprocessor.folded(*path.model(ridge))
    return LinearModel(gain * weight, gain * bias)


def temperature(outputs: np.ndarray, task: Task, rows: np.ndarray) -> float:
    """Return the factor that calibrates the outputs of some held-out rows."""
    n_units = len(np.unique(task.units[rows]))
    evidence = Evidence(task, rows, task.baseline, n_units, doubt(len(rows)))
    return best_gains(Candidate(outputs), None, evidence)[0]


def sharpness(logits: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> float:
    """Return the factor that calibrates a classifier's logits of held-out rows."""
    rows, (n_rows, n_classes) = np.arange(len(codes)), logits.shape
    task = Task(codes, n_classes, weights, rows)
    evidence = Evidence(task, rows, np.zeros(n_classes), n_rows, doubt(n_rows))
    return best_gains(Candidate(logits.clip(min=_LEAST_LOGIT)), None, evidence)[0]


def calibrated_losses(outputs: np.ndarray, task: Task, rows: np.ndarray) -> np.ndarray:
    """Return the loss of each of some held-out rows, at the best temperature."""
    targets = task.columns(rows)
    if not task.are_classes:
        return np.square(outputs - targets).mean(axis=1)
    logits = temperature(outputs, task, rows) * outputs + task.baseline
    return -(targets * log_softmax(logits, axis=1)).sum(axis=1)


def has_gained(
    before: np.ndarray, after: np.ndarray, weights: np.ndarray, units: np.ndarray
) -> bool:
    """Tell whether held-out rows' losses have fallen, by a paired t-test on units."""
    units = np.unique(units, return_inverse=True)[1]
    gains = np.bincount(units, weights * (before - after))
    if len(gains) < 2:
        return False
    error = gains.std(ddof=1) / len(gains) ** 0.5
    return bool(gains.mean() > stats.t.isf(_LEVEL, len(gains) - 1) * error)
