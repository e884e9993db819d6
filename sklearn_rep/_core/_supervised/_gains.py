"""How much a network and the linear model each count, as held-out rows tell."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import expit, log_softmax

from ._objective import doubt
from ._task import Task

# The search takes steps of these sizes, in the logit of the linear model's share and in
# the logarithm of the gain. Unlike a descent, it does not pass on rounding errors.
_STEPS = 2.0 ** np.arange(1, -6, -1)
# The deviations of the normal priors on those two.
_PRIORS = np.array([2.0, 1.5])
# The same rows have chosen an epoch and a ridge, so a lead over the constant model can
# be luck. The logits shrink by the odds that it is not, whose logarithm is half of the
# lead, less this.
_SCEPTICISM = 1
_LEAST_TRUST = 0.01


class Candidate(NamedTuple):
    """A model's outputs for some rows, and its penalty."""

    outputs: np.ndarray
    penalty: float = 0.0


class Evidence(NamedTuple):
    """Some rows of a task, which count as `n_units` independent ones."""

    task: Task
    rows: np.ndarray
    baseline: np.ndarray
    n_units: int
    doubt: float

    @classmethod
    def held_out(cls, task: Task, rows: np.ndarray, baseline: np.ndarray) -> "Evidence":
        """Return that of rows which a model has not seen."""
        n_units = len(np.unique(task.units[rows]))
        return cls(task, rows, baseline, n_units, doubt(len(rows)))

    def cost(self) -> Callable[[np.ndarray, float], float]:
        """Return minus the log-likelihood, as a function of outputs and a penalty."""
        targets, weights = (
            self.task.columns(self.rows),
            self.task.row_weights[self.rows],
        )
        weights = weights / weights.sum()

        def of_numbers(outputs: np.ndarray, penalty: float) -> float:
            error = weights @ np.square(outputs - targets).mean(axis=1) + 2 * penalty
            return self.n_units * np.log(error + 1e-20) / 2

        def of_classes(outputs: np.ndarray, penalty: float) -> float:
            logs = log_softmax(outputs + self.baseline, axis=1)
            return self.n_units * (penalty - np.vdot(labels, logs))

        if not self.task.are_classes:
            return of_numbers
        labels = weights[:, None] * (
            targets + self.doubt * (self.task.priors - targets)
        )
        return of_classes


def best_gains(
    network: Candidate, linear: Candidate | None, evidence: Evidence
) -> tuple[float, float]:
    """Return the factors on the outputs of the two.

    Their shares have the least penalised loss. For numbers the factors add up to 1. For
    classes their sum is a temperature, which calibrates the probabilities.
    """
    cost, are_classes = evidence.cost(), evidence.task.are_classes

    def gains(logit: float, log_gain: float) -> np.ndarray:
        shares = [1.0, 0.0] if linear is None else expit([-logit, logit])
        return np.exp(log_gain) * np.array(shares)

    def total(point: tuple[float, float], is_penalised: bool) -> float:
        own, other = gains(*point)
        outputs, root = own * network.outputs, own * network.penalty**0.5
        if linear is not None:  # The penalty of the sum is at most root ** 2.
            outputs = outputs + other * linear.outputs
            root += other * linear.penalty**0.5
        prior = np.square(point / _PRIORS).sum() / 2
        return cost(outputs, is_penalised * root**2) + prior

    point = 0.0, 0.0
    if linear is not None:
        point = _least(lambda p: total(p, True), point, [0, 1] if are_classes else [0])
    trust = 1.0
    if are_classes:
        point = _least(lambda p: total(p, False), point, [1])
        lead = cost(0 * network.outputs, 0) - total(point, False)
        trust = expit(lead / 2 - _SCEPTICISM)
    own, other = max(trust, _LEAST_TRUST) * gains(*point)
    return float(own), float(other)


def _least(
    function: Callable[[tuple[float, float]], float],
    point: tuple[float, float],
    axes: list[int],
) -> tuple[float, float]:
    """Step along some axes for as long as the function falls."""
    function = cache(function)
    for size in _STEPS:
        moves = [sign * size * np.eye(2)[axis] for axis in axes for sign in (-1, 1)]
        while True:
            best = min(((point[0] + a, point[1] + b) for a, b in moves), key=function)
            if not function(best) < function(point):
                break
            point = best
    return point
