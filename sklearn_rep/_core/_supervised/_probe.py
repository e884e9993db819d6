"""A linear model on frozen features, and the test of whether tuning has beaten it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import stats
from scipy.special import log_softmax

from .._data._rows import Rows
from .._random import Random
from ._gains import Candidate, Evidence, best_gains
from ._ridge import LinearModel, RidgePath
from ._task import Split, Task

_FOLDS = 8
# For rows that cannot be cross-validated, such as one a class.
_RIDGE = 1.0
# The chance that a tuning which has changed nothing passes for a gain. It is high, as
# such a tuning costs little, and few rows must be enough to show one that has helped.
_LEVEL = 0.2
# Fewer held-out rows, copies and groups counted once, cannot show a gain.
FEWEST_UNITS = 20
# What least squares must gain in log-likelihood. On few rows it leads by chance.
_LEAD = 4


def probe(features: np.ndarray, task: Task) -> LinearModel:
    """Fit ridge regression, with a cross-validated penalty and temperature."""
    random, rows = Random(0), Rows(features)
    path = RidgePath(rows, task, None, random)
    split = Split.of(task, _FOLDS, 1 / _FOLDS, random.numpy)
    ridge, mixing, shift = _RIDGE, np.eye(task.n_outputs), 0.0
    if len(split.held_out):
        ridge, outputs = path.held_out(split)
        if task.are_classes:
            mixing, shift = _as_logits(outputs, task, split.held_out)
    weight, bias = rows.preprocessor.folded(*path.model(ridge))
    return LinearModel(mixing @ weight, mixing @ bias + shift)


def _as_logits(
    outputs: np.ndarray, task: Task, rows: np.ndarray
) -> tuple[np.ndarray, Any]:
    """Return the affine map that makes the likeliest logits of held-out outputs.

    They are a discriminant's scores. Times the classes' shares they are those of least
    squares, which trust a rare class less, and have the shares in them already.
    """
    identity, priors, found = np.eye(task.n_outputs), task.priors, []
    relative = task.n_outputs * priors
    for mixing, shift, baseline in (
        (identity, 0.0, task.baseline),
        (relative[:, None] * (identity - priors), relative, 0 * priors),
    ):
        scores = outputs @ mixing.T + shift
        evidence = Evidence.held_out(task, rows, baseline)
        gain = best_gains(Candidate(scores), None, evidence)[0]
        cost = evidence.cost()(gain * scores, 0.0)
        found.append((cost, gain * mixing, gain * shift + baseline - task.baseline))
    return found[int(found[1][0] + _LEAD < found[0][0])][1:]


def sharpness(logits: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> float:
    """Return the factor that calibrates a classifier's logits of held-out rows."""
    rows, n_classes = np.arange(len(codes)), logits.shape[1]
    evidence = Evidence.held_out(
        Task(codes, n_classes, weights, rows), rows, np.zeros(n_classes)
    )
    return best_gains(Candidate(logits), None, evidence)[0]


def probe_losses(
    versions: Sequence[np.ndarray],
    task: Task,
    training: np.ndarray,
    held_out: np.ndarray,
) -> np.ndarray:
    """Return each held-out row's loss under a probe, at its best temperature.

    `versions` are the features of all rows, and of any changed copies of them.
    """
    seen, rows = (np.tile(part, len(versions)) for part in (training, held_out))
    weight, bias = probe(np.vstack([v[training] for v in versions]), task.of_rows(seen))
    outputs = np.vstack([v[held_out] for v in versions]) @ weight.T + bias
    if task.are_classes:
        logits = outputs + task.of_rows(seen).baseline
        logits *= sharpness(logits, task.values[rows], task.row_weights[rows])
        losses = -(task.columns(rows) * log_softmax(logits, axis=1)).sum(axis=1)
    else:
        losses = np.square(outputs - task.columns(rows)).mean(axis=1)
    return losses.reshape(len(versions), -1).mean(axis=0)


def has_gained(
    before: np.ndarray, after: np.ndarray, weights: np.ndarray, units: np.ndarray
) -> bool:
    """Tell whether held-out rows' losses have fallen, by a paired t-test on units."""
    units = np.unique(units, return_inverse=True)[1]
    gains = np.bincount(units, weights * (before - after))
    if len(gains) < FEWEST_UNITS:
        return False
    error = gains.std(ddof=1) / len(gains) ** 0.5
    return bool(gains.mean() > stats.t.isf(_LEVEL, len(gains) - 1) * error)
