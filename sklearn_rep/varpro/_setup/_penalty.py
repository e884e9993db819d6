"""The penalty of the default basis, and its choice on held-out rows."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..._core import Preprocessor, to_numpy
from .._bases._hidden import hidden_layer
from .._problem._data import Data
from .._problem._linear import Rules
from .._problem._parameters import Layout, Region
from .._problem._reduced import Point, Problem
from .._solvers._first_order import projected_lbfgs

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


@dataclass(frozen=True)
class HiddenProblems:
    """Makes the hidden layer's problem on any rows, with y as (y - level) / unit."""

    preprocessor: Preprocessor
    layout: Layout
    rules: Rules
    level: Any
    unit: float
    variance: float  # of y, in its own units
    dtype: torch.dtype
    device: torch.device

    def inputs(self, X: Any) -> Tensor:
        return torch.from_numpy(self.preprocessor(X)).to(self.device)

    def on(self, data: Data) -> Problem:
        X = self.inputs(data.X)
        inputs = {X.dtype: X, self.dtype: X.to(self.dtype)}
        return Problem(
            lambda flat: hidden_layer(inputs[flat.dtype], self.layout.unflatten(flat)),
            X.new_tensor((data.Y - self.level) / self.unit),
            self.rules,
            root=data.root(X),
            n_lower=data.n_lower,
            precise=False,
        )

    def penalised(self, problem: Problem, alpha: float) -> Problem:
        """Put the ridge on the coefficients, and a share of it on theta."""
        decay = alpha * _THETA_SHARE * self.variance / self.unit**2
        return replace(problem, rules=replace(self.rules, alpha=alpha), decay=decay)


class Choice(NamedTuple):
    alpha: float
    start: Tensor
    is_linear: bool  # whether the linear term alone will do


def choose_penalty(
    problems: HiddenProblems,
    data: Data,
    region: Region,
    start: Tensor,
    max_iter: int | None,
    rng: np.random.Generator,
) -> Choice:
    """Choose alpha on a fifth of the rows.

    The hidden units stay only if they beat ridge regression there by a standard error.
    """
    from sklearn.linear_model import RidgeCV  # slow to import

    data = data.take(rng.permutation(np.flatnonzero(~data.upper)))
    n_rows = len(data.Y)
    weight = float(data.weights.mean())
    if n_rows < _ROWS_PER_HELD_OUT:
        return Choice(weight, start, False)
    scoring = replace(problems.on(data), n_lower=n_rows - n_rows // _ROWS_PER_HELD_OUT)
    alpha, network = _best_on_path(problems, data, scoring, region, start, max_iter)

    ridge = RidgeCV(weight * _RIDGE_ALPHAS, fit_intercept=problems.rules.intercept)
    ridge.fit(problems.preprocessor(data.X), to_numpy(scoring.Y), data.weights)
    linear_rules = replace(problems.rules, alpha=float(ridge.alpha_))
    line = replace(scoring, rules=linear_rules).evaluate(0 * start)
    if line.upper_residual is not None and network.upper_residual is not None:
        gains = (line.upper_residual.square() - network.upper_residual.square()).sum(1)
        if gains.sum() < (gains - gains.mean()).norm():
            return Choice(linear_rules.alpha, network.theta, True)
    return Choice(alpha, network.theta, False)


def _best_on_path(
    problems: HiddenProblems,
    data: Data,
    scoring: Problem,
    region: Region,
    theta: Tensor,
    max_iter: int | None,
) -> tuple[float, Point]:
    """Raise the penalty while training, and return the best one with its score.

    The path starts low, because a unit that a large penalty has switched off never
    comes back.
    """
    lower = data.take(slice(scoring.n_lower))
    odds = data.weights[scoring.n_lower :].sum() / lower.weights.sum()
    training = problems.on(lower)
    if not training.needs_qr:
        training = training.lowered(problems.dtype)
        scoring = scoring.lowered(problems.dtype)
    alpha = _FIRST_ALPHA * float(data.weights.mean())
    path = []
    for n_steps in _PATH_STEPS:
        n_steps = n_steps if max_iter is None else min(max_iter, n_steps)
        problem = problems.penalised(training, alpha)
        point = projected_lbfgs(problem, region, theta, n_steps, _PATH_TOL).point
        theta = point.theta
        path.append((alpha, replace(scoring, rules=problem.rules).evaluate(theta)))
        path = [min(path, key=lambda stage: stage[1].loss)]
        # The training error only rises from here, and the held-out one is above it.
        if (point.loss - point.penalty) * odds > path[0][1].loss:
            break
        alpha *= _ALPHA_FACTOR
    return path[0]
