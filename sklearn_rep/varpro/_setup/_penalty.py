"""The penalty of the default basis, and its choice on held-out rows."""

from collections.abc import Iterator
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
from .._problem._reduced import Problem
from .._solvers._first_order import projected_lbfgs
from ._base import Solution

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
    level: np.ndarray
    unit: np.ndarray
    variance: float  # the mean over the targets, in those units
    dtype: torch.dtype
    device: torch.device

    def inputs(self, X: Any) -> Tensor:
        return torch.from_numpy(self.preprocessor(X)).to(self.device)

    def targets(self, Y: np.ndarray) -> Tensor:
        return torch.from_numpy((Y - self.level) / self.unit).to(self.device)

    def on(self, data: Data) -> Problem:
        X = self.inputs(data.X)
        inputs = {X.dtype: X, self.dtype: X.to(self.dtype)}
        return Problem(
            lambda flat: hidden_layer(inputs[flat.dtype], self.layout.unflatten(flat)),
            self.targets(data.Y),
            self.rules,
            root=data.root(X),
            n_lower=data.n_lower,
            precise=False,
        )

    def penalised(self, problem: Problem, alpha: float) -> Problem:
        """Put the ridge on the coefficients, and a share of it on theta."""
        decay = alpha * _THETA_SHARE * self.variance
        return replace(problem, rules=replace(self.rules, alpha=alpha), decay=decay)


class Choice(NamedTuple):
    alpha: float
    start: Tensor
    linear_alphas: np.ndarray  # for each target that ridge fits as well, else NaN


@dataclass(frozen=True)
class PenaltySearch:
    """Chooses alpha on a fifth of the rows."""

    problems: HiddenProblems
    region: Region
    max_iter: int | None

    def run(
        self,
        data: Data,
        start: Tensor,
        rng: np.random.Generator,
        *,
        apart: bool,
        classes: bool,
    ) -> Choice:
        """Keep the hidden units only where they beat ridge by a standard error.

        With `apart` that is judged for each target, and else for all together. For
        `classes` the units must also get as many rows right.
        """
        data = data.take(rng.permutation(np.flatnonzero(~data.upper)))
        n_rows, n_targets = data.Y.shape
        if n_rows < _ROWS_PER_HELD_OUT:
            return Choice(float(data.weights.mean()), start, np.full(n_targets, np.nan))
        n_lower = n_rows - n_rows // _ROWS_PER_HELD_OUT
        scoring = replace(self.problems.on(data), n_lower=n_lower)
        linear_alphas, line = self._ridge(data, scoring, 0 * start, apart)

        def squares(residual: np.ndarray) -> np.ndarray:
            return residual**2 if apart else np.square(residual).sum(1, keepdims=True)

        def cost(stage: tuple[float, Tensor, np.ndarray]) -> float:
            # Logarithms, or a noisy target would decide for a precise one.
            errors = np.minimum(squares(stage[2]).sum(0), squares(line).sum(0))
            return float(np.log(errors + np.finfo(float).tiny).sum())

        alpha, theta, network = min(self._path(data, scoring, start), key=cost)
        gains = squares(line) - squares(network)
        is_linear = gains.sum(0) <= np.linalg.norm(gains - gains.mean(0), axis=0)
        if classes and n_targets > 1:
            # With many classes, a lower squared error can come with more mistakes.
            held_out = data.take(slice(n_lower, None))
            signs = to_numpy(scoring.Y[n_lower:])
            is_linear |= self._hits(network, signs, held_out) < self._hits(
                line, signs, held_out
            )
        return Choice(alpha, theta, np.where(is_linear, linear_alphas, np.nan))

    def _hits(self, residual: np.ndarray, signs: np.ndarray, data: Data) -> float:
        """Return the weight of the rows whose class has the highest score."""
        scores = residual / np.sqrt(data.weights)[:, None] + signs
        scores = scores * self.problems.unit + self.problems.level
        return float(data.weights @ (scores.argmax(1) == data.Y.argmax(1)))

    def _ridge(
        self, data: Data, scoring: Problem, zero: Tensor, apart: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each target's ridge penalty, and its held-out residuals."""
        from sklearn.linear_model import RidgeCV  # slow to import

        rules = self.problems.rules
        ridge = RidgeCV(
            data.weights.mean() * _RIDGE_ALPHAS,
            fit_intercept=rules.intercept,
            alpha_per_target=apart,
        )
        ridge.fit(self.problems.preprocessor(data.X), to_numpy(scoring.Y), data.weights)
        alphas = np.broadcast_to(ridge.alpha_, data.Y.shape[1])
        residual = np.empty(data.Y[scoring.n_lower :].shape)
        for alpha in np.unique(alphas):
            line = replace(scoring, rules=replace(rules, alpha=float(alpha)))
            residual[:, alphas == alpha] = _held_out(
                line.of_targets(alphas == alpha), zero
            )
        return alphas, residual

    def _path(
        self, data: Data, scoring: Problem, theta: Tensor
    ) -> Iterator[tuple[float, Tensor, np.ndarray]]:
        """Raise the penalty while training; yield it, theta and held-out residuals.

        The path starts low, because a unit that a large penalty has switched off never
        comes back.
        """
        lower = data.take(slice(scoring.n_lower))
        odds = data.weights[scoring.n_lower :].sum() / lower.weights.sum()
        training = self.problems.on(lower)
        if not training.needs_qr:
            training = training.lowered(self.problems.dtype)
            scoring = scoring.lowered(self.problems.dtype)
        alpha = _FIRST_ALPHA * float(data.weights.mean())
        least = np.inf
        for n_steps in _PATH_STEPS:
            n_steps = n_steps if self.max_iter is None else min(self.max_iter, n_steps)
            problem = self.problems.penalised(training, alpha)
            point = projected_lbfgs(
                problem, self.region, theta, n_steps, _PATH_TOL
            ).point
            theta = point.theta
            residual = _held_out(replace(scoring, rules=problem.rules), theta)
            yield alpha, theta, residual
            least = min(least, np.square(residual).sum() / 2)
            # The training error only rises from here, and the held-out one is above it.
            if (point.loss - point.penalty) * odds > least:
                return
            alpha *= _ALPHA_FACTOR


def _held_out(problem: Problem, theta: Tensor) -> np.ndarray:
    """Return the weighted residuals of the upper rows."""
    residual = Solution.at(problem, theta).point.upper_residual
    assert residual is not None
    return to_numpy(residual.double())
