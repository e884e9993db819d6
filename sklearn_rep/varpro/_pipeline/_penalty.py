"""The penalty of the hidden layer, and its choice on held-out rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..._core import to_numpy
from .._problem._data import Data
from .._problem._problem import Problem
from .._solvers import LBFGS
from .._uncertainty._held_out import HeldOut

# theta's share of the penalty. Without one, the units could dodge the ridge by growing.
_THETA_SHARE = 1 / 4
_ROWS_PER_HELD_OUT = 5
# The path of penalties: its first value for rows of weight 1, the factor from one to
# the next, and the steps at each. Each stage starts from the last, so it needs few
# steps and a loose tolerance.
_FIRST_ALPHA = 0.05
_ALPHA_FACTOR = 4
_PATH_STEPS = (20, *9 * [8])
_PATH_TOL = 1e-3
# For standardised columns, from next to no penalty to next to no slope.
_RIDGE_ALPHAS = np.logspace(-3, 5, 17)


def penalised(problem: Problem, alpha: float, variance: float) -> Problem:
    """Put the ridge on the coefficients, and a share of it on theta."""
    rules = problem.rules._replace(alpha=float(alpha))
    return problem._replace(rules=rules, decay=alpha * _THETA_SHARE * variance)


class Choice(NamedTuple):
    alpha: float
    start: Tensor
    linear_alphas: np.ndarray  # for each target that ridge fits as well, else NaN
    held_out: HeldOut | None = None


@dataclass(frozen=True)
class PenaltySearch:
    """Chooses alpha on a fifth of the rows."""

    pose: Callable[[Data], Problem]
    preprocess: Any
    variance: float  # the mean over the targets
    dtype: torch.dtype
    max_iter: int | None

    def run(
        self,
        data: Data,
        start: Tensor,
        rng: np.random.Generator,
        apart: bool,
        signs: tuple[np.ndarray, np.ndarray] | None,
    ) -> Choice:
        """Keep the hidden units only where they beat ridge by a standard error.

        With `apart` that is judged for each target, and else for all together. Classes
        bring the level and the unit of their `signs`, and the units must then also get
        as many rows right.
        """
        data = data.take(rng.permutation(np.flatnonzero(~data.upper)))
        n_rows, n_targets = len(data.rows), data.y.shape[1]
        if n_rows < _ROWS_PER_HELD_OUT:
            alpha = float(data.row_weights.mean())
            return Choice(alpha, start, np.full(n_targets, np.nan))
        n_lower = n_rows - n_rows // _ROWS_PER_HELD_OUT
        lower, held_out = data.take(slice(n_lower)), data.take(slice(n_lower, None))
        training, scoring = self.pose(lower), self.pose(held_out)
        linear_alphas, line = self._ridge(data, training, scoring, 0 * start, apart)

        def squares(residual: np.ndarray) -> np.ndarray:
            return residual**2 if apart else np.square(residual).sum(1, keepdims=True)

        def cost(stage: tuple[float, Tensor, np.ndarray]) -> float:
            # Logarithms, or a noisy target would decide for a precise one.
            errors = np.minimum(squares(stage[2]).sum(0), squares(line).sum(0))
            return float(np.log(errors + np.finfo(float).tiny).sum())

        odds = held_out.row_weights.sum() / lower.row_weights.sum()
        stages = self._path(training, scoring, start, data.row_weights.mean(), odds)
        alpha, theta, network = min(stages, key=cost)
        gains = squares(line) - squares(network)
        is_linear = gains.sum(0) <= np.linalg.norm(gains - gains.mean(0), axis=0)
        if signs is not None and n_targets > 1:
            # With many classes, a lower squared error can come with more mistakes.
            weights, Y = held_out.row_weights, held_out.y[held_out.rows]

            def hits(residual: np.ndarray) -> float:
                fitted = Y - residual / np.sqrt(weights)[:, None]
                found, true = ((a * signs[1] + signs[0]).argmax(1) for a in (fitted, Y))
                return float(weights @ (found == true))

            is_linear |= hits(network) < hits(line)
        roots = to_numpy(scoring.weights[0].T) ** 0.5
        residual = np.where(is_linear, line, network) / np.where(roots > 0, roots, 1)
        found = HeldOut.of(held_out, held_out.y[held_out.rows] - residual)
        return Choice(alpha, theta, np.where(is_linear, linear_alphas, np.nan), found)

    def _ridge(
        self, data: Data, training: Problem, scoring: Problem, zero: Tensor, apart: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each target's ridge penalty, and its held-out residuals."""
        from sklearn.linear_model import RidgeCV  # slow to import

        weights, Y = data.row_weights, data.y[data.rows]
        ridge = RidgeCV(
            weights.mean() * _RIDGE_ALPHAS,
            fit_intercept=training.rules.intercept,
            alpha_per_target=apart,
        )
        alphas = np.broadcast_to(
            ridge.fit(self.preprocess(data.X), Y, weights).alpha_, Y.shape[1]
        )
        residual = np.empty(scoring.Y.shape[:0:-1])
        for alpha in np.unique(alphas):
            own = np.flatnonzero(alphas == alpha)
            coef = penalised(training.of_targets(own), alpha, 0).evaluate(zero).coef
            residual[:, own] = _held_out(scoring.of_targets(own), zero, coef)
        return alphas, residual

    def _path(
        self,
        training: Problem,
        scoring: Problem,
        theta: Tensor,
        weight: float,
        odds: float,
    ) -> Iterator[tuple[float, Tensor, np.ndarray]]:
        """Raise the penalty while training; yield it, theta and held-out residuals.

        The path starts low, because a unit that a large penalty has switched off never
        comes back.
        """
        lowered = training.lowered(self.dtype)
        level = (training.Y - lowered.Y).mean(2, keepdim=True)  # which that takes out
        scoring = scoring._replace(Y=scoring.Y - level)
        alpha, least = _FIRST_ALPHA * float(weight), np.inf
        for n_steps in _PATH_STEPS:
            n_steps = n_steps if self.max_iter is None else min(self.max_iter, n_steps)
            problem = penalised(lowered, alpha, self.variance)
            point, loss, penalty, _ = LBFGS().descend(
                problem, theta, _PATH_TOL, n_steps, []
            )[0]
            theta = point.theta
            residual = _held_out(scoring, theta, point.coef)
            yield alpha, theta, residual
            least = min(least, np.square(residual).sum() / 2)
            # The training error only rises from here, and the held-out one is above it.
            if (loss - penalty) * odds > least:
                return
            alpha *= _ALPHA_FACTOR


def _held_out(scoring: Problem, theta: Tensor, coef: Tensor) -> np.ndarray:
    """Return the weighted residuals, with a column for each target."""
    fitted = scoring.model(theta).fitted(coef.double())
    return to_numpy(scoring.weigh(scoring.Y - fitted)[0].T)
