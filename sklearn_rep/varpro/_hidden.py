"""The default basis: one hidden layer on standardised columns, and a linear term."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._core import Random, as_float64, row_slices, to_numpy
from ._data import Data, checked_equality
from ._first_order import projected_lbfgs
from ._given import check_inside, matching
from ._linear import Rules
from ._parameters import Layout, Region, Theta, as_theta
from ._problem import Point, Problem

MAX_COLUMNS = 5_000
# theta is trained on a sample of this size; the coefficients are solved on all rows.
_MAX_TRAINING_ROWS = 30_000
_MAX_TRAINING_CELLS = 20_000_000
# The path of penalties: its first value, and the steps at that and each later one.
_FIRST_ALPHA = 0.05
_PATH_STEPS = (20, *9 * [8])


def hidden_layer(X: Tensor, theta: dict[str, Tensor]) -> Tensor:
    """Return the hidden units, then the columns of the standardised X."""
    units = torch.addmm(theta["bias"].to(X.dtype), X, theta["weight"].to(X.dtype))
    return torch.cat([units.tanh(), X], dim=1)


class HiddenBasis:
    """The reduced problem, region and starts of the default basis."""

    is_small = False
    dtype = torch.float32

    def __init__(self, estimator: Any, data: Data, random: Random) -> None:
        if estimator.offset is not None:
            raise ValueError(
                "offset shares its theta with a basis, so it needs one to be given."
            )
        if min(data.X.shape) > MAX_COLUMNS:
            raise ValueError(
                f"The default basis takes at most {MAX_COLUMNS:,} columns when there "
                f"are more rows than that, and X has the shape {data.X.shape}. Reduce "
                "it first, for example with TruncatedSVD, or give an nn.Module as "
                "basis."
            )
        self.estimator, self.data, self.random = estimator, data.merged(), random
        n, d = self.data.X.shape
        self.mean, self.scale = self.data.standardisation()
        self.n_hidden = estimator.n_hidden or min(8 + round(1.5 * math.sqrt(n)), 64)
        self.n_basis, self.budget = self.n_hidden + d, min(60 + n // 100, 200)

        theta0 = None if estimator.theta0 is None else as_theta(estimator.theta0)
        theta = matching(theta0, self._draw())
        self.layout = Layout(theta)
        self.region = Region(self.layout, estimator.constraint)
        self.start = torch.from_numpy(self.layout.flatten(theta)).to(random.device)
        if theta0 is not None:
            check_inside(self.region, self.start)
        self.start = self.region.project(self.start)

        equality = checked_equality(
            estimator.coef_constraint, self.n_basis, estimator.positive, random.device
        )
        self.rules = Rules(0.0, estimator.fit_intercept, estimator.positive, equality)
        # Where it changes no answer, y is standardised, so that float32 can hold it.
        self.level, self.unit = 0.0, 1.0
        self.variance = float(self.data.Y.var(axis=0).mean())
        if (
            equality is None
            and estimator.noise == "constant"
            and estimator.solver != "gauss-newton"
        ):
            self.level = self.data.Y.mean(axis=0) * estimator.fit_intercept
            self.unit = math.sqrt(self.variance) or 1.0

        self.sample = self.data
        size = min(_MAX_TRAINING_ROWS, max(_MAX_TRAINING_CELLS // d, MAX_COLUMNS))
        if n > size and estimator.noise == "constant":
            self.sample = self.data.take(random.subset(n, size))
        self.problem = self._problem(self.sample)

    def starts(self) -> Iterator[Tensor]:
        """Set the penalty of `problem`, and return the starts."""
        alpha, start, linear = self.estimator.alpha, self.start, False
        if alpha is None:
            alpha, start, linear = self._choose_penalty()
            if self.estimator.noise == "poisson":
                alpha /= float(self.data.Y.mean()) + 1
        self.problem = self._penalised(self.problem, alpha)
        if linear:
            # At the price of the whole loss for a unit of theta, theta falls to zero.
            self.problem = replace(self.problem, decay=self.problem.target_norm**2)
        draws = (
            self.layout.flatten(self._draw()) for _ in range(self.estimator.n_init - 1)
        )
        return iter(
            [start, *(self.region.project(start.new_tensor(draw)) for draw in draws)]
        )

    def final(self, problem: Problem, theta: Tensor) -> Problem:
        """Return the problem that gives the coefficients: all rows, in y's units."""
        if self.sample is self.data:
            return replace(problem, Y=theta.new_tensor(self.data.Y))
        lower, named = (
            self.data.take(slice(self.data.n_lower)),
            self.layout.unflatten(theta),
        )
        gram: Any = 0.0
        moment: Any = 0.0
        for rows in row_slices(len(lower.Y), self.n_basis):
            A = hidden_layer(self._inputs(lower.X[rows]), named)
            root = A.new_tensor(np.sqrt(lower.weights[rows, None]))
            A = (
                torch.nn.functional.pad(A, (0, int(self.rules.intercept)), value=1.0)
                * root
            )
            gram, moment = (
                gram + A.T @ A,
                moment + A.T @ (A.new_tensor(lower.Y[rows]) * root),
            )
        # A square problem with the same normal equations.
        values, vectors = torch.linalg.eigh(gram)
        roots = values.clamp(min=1e-14 * values[-1]).sqrt()[:, None]
        return _Condensed(
            lambda _: roots * vectors.T,
            vectors.T @ moment / roots,
            problem.rules,
            precise=False,
        )

    def _choose_penalty(self) -> tuple[float, Tensor, bool]:
        """Return alpha, a start, and whether the linear term alone will do.

        A fifth of the rows is held out. The hidden units stay only if they beat ridge
        regression there by a standard error.
        """
        from sklearn.linear_model import RidgeCV  # slow to import

        rows = self.random.numpy.permutation(np.flatnonzero(~self.sample.upper))
        data, n_lower = self.sample.take(rows), len(rows) - len(rows) // 5
        weight = float(data.weights.mean())
        if n_lower == len(rows):
            return weight, self.start, False
        scoring = replace(self._problem(data), n_lower=n_lower)
        alpha, network = self._best_on_path(data, scoring, _FIRST_ALPHA * weight)

        ridge = RidgeCV(
            weight * np.logspace(-3, 5, 17), fit_intercept=self.rules.intercept
        )
        X, Y = (as_float64(data.X) - self.mean) * self.scale, to_numpy(scoring.Y)
        linear_alpha = float(ridge.fit(X, Y, data.weights).alpha_)
        line = replace(scoring, rules=replace(self.rules, alpha=linear_alpha)).evaluate(
            0 * self.start
        )
        if line.upper_residual is not None and network.upper_residual is not None:
            gains = (
                line.upper_residual.square() - network.upper_residual.square()
            ).sum(dim=1)
            if gains.sum() < (gains - gains.mean()).norm():
                return linear_alpha, network.theta, True
        return alpha, network.theta, False

    def _best_on_path(
        self, data: Data, scoring: Problem, alpha: float
    ) -> tuple[float, Point]:
        """Raise the penalty while training, and return the best one with its score.

        The path starts low, because a unit that a large penalty has switched off never
        comes back.
        """
        lower, upper = (
            data.take(slice(scoring.n_lower)),
            data.take(slice(scoring.n_lower, None)),
        )
        training, odds = self._problem(lower), upper.weights.sum() / lower.weights.sum()
        if not training.needs_qr:
            training, scoring = (
                training.lowered(self.dtype),
                scoring.lowered(self.dtype),
            )
        theta, limit, path = self.start, self.estimator.max_iter, []
        for n_steps in _PATH_STEPS:
            n_steps = n_steps if limit is None else min(limit, n_steps)
            problem = self._penalised(training, alpha)
            point = projected_lbfgs(problem, self.region, theta, n_steps, 1e-3).point
            theta = point.theta
            path.append((alpha, replace(scoring, rules=problem.rules).evaluate(theta)))
            path = [min(path, key=lambda stage: stage[1].loss)]
            # The training error only rises from here, and the held-out one is above it.
            if (point.loss - point.penalty) * odds > path[0][1].loss:
                break
            alpha *= 4
        return path[0]

    def _draw(self) -> Theta:
        d, normal = self.data.X.shape[1], self.random.numpy.normal
        return {
            "weight": normal(size=(d, self.n_hidden)) / math.sqrt(d),
            "bias": normal(size=self.n_hidden),
        }

    def _inputs(self, X: Any) -> Tensor:
        return torch.from_numpy((as_float64(X) - self.mean) * self.scale).to(
            self.random.device
        )

    def _problem(self, data: Data) -> Problem:
        X = self._inputs(data.X)
        inputs = {X.dtype: X, self.dtype: X.to(self.dtype)}
        return Problem(
            lambda flat: hidden_layer(inputs[flat.dtype], self.layout.unflatten(flat)),
            X.new_tensor((data.Y - self.level) / self.unit),
            self.rules,
            root=data.root(X),
            n_lower=data.n_lower,
            precise=False,
        )

    def _penalised(self, problem: Problem, alpha: float) -> Problem:
        """Put the ridge on the coefficients, and a quarter of it on theta."""
        decay = alpha / 4 * self.variance / self.unit**2
        return replace(problem, rules=replace(self.rules, alpha=alpha), decay=decay)


class _Condensed(Problem):
    """A problem whose basis already holds the intercept's column."""

    def design(self, theta: Tensor) -> Tensor:
        return self.basis(theta)
