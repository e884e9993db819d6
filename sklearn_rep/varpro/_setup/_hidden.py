"""Setting up the default basis."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..._core import Preprocessor, Random, row_slices
from .._bases._hidden import draw_hidden_layer, hidden_layer
from .._problem._data import Data, checked_equality
from .._problem._linear import Rules
from .._problem._parameters import Layout, Region, Theta, as_theta
from .._problem._reduced import Problem
from ._base import Settings, Setup, check_inside, matching
from ._penalty import HiddenProblems, choose_penalty

# Each step factors a matrix with the smaller of the rows and the columns as its side.
MAX_COLUMNS = 5_000
# theta is trained on a sample of this size; the coefficients are solved on all rows.
_MAX_TRAINING_ROWS = 30_000
_MAX_TRAINING_CELLS = 20_000_000
# The units and the steps grow with the rows. Their bounds keep a fit quicker than
# MLPRegressor's, and cost accuracy on large tables with little noise.
_MIN_UNITS = 8
_UNITS_PER_ROOT_OF_ROWS = 1.5
_MAX_UNITS = 64
_MIN_STEPS = 60
_ROWS_PER_STEP = 100
_MAX_STEPS = 200


class HiddenLayerSetup(Setup):
    """The problem of one hidden layer on standardised columns, and a linear term."""

    is_network = True
    dtype = torch.float32

    def __init__(self, settings: Settings, data: Data, random: Random) -> None:
        _check(settings, data)
        self.settings = settings
        self.data = data = data.merged()
        self.random = random
        n, d = data.X.shape
        units = _MIN_UNITS + round(_UNITS_PER_ROOT_OF_ROWS * math.sqrt(n))
        self.n_hidden = settings.n_hidden or min(units, _MAX_UNITS)
        self.n_basis = self.n_hidden + d
        self.budget = min(_MIN_STEPS + n // _ROWS_PER_STEP, _MAX_STEPS)
        self.preprocessor = Preprocessor.standardising(data.X, data.weights)

        theta0 = None if settings.theta0 is None else as_theta(settings.theta0)
        theta = matching(theta0, self._draw())
        self.layout = Layout(theta)
        self.region = Region(self.layout, settings.constraint)
        start = torch.from_numpy(self.layout.flatten(theta)).to(random.device)
        if theta0 is not None:
            check_inside(self.region, start)
        self.start = self.region.project(start)

        equality = checked_equality(
            settings.coef_constraint, self.n_basis, settings.positive, random.device
        )
        # Where it changes no answer, y is standardised, so that float32 can hold it.
        level = 0.0
        variance = float(data.Y.var(axis=0).mean())
        is_constant_noise = settings.noise == "constant"
        if equality is None and is_constant_noise and settings.solver != "gauss-newton":
            level = data.Y.mean(axis=0) * settings.fit_intercept
            self.unit = math.sqrt(variance) or 1.0
        self.problems = HiddenProblems(
            self.preprocessor,
            self.layout,
            Rules(0.0, settings.fit_intercept, settings.positive, equality),
            level,
            self.unit,
            variance,
            self.dtype,
            random.device,
        )

        self.sample = data
        size = min(_MAX_TRAINING_ROWS, max(_MAX_TRAINING_CELLS // d, MAX_COLUMNS))
        if n > size and is_constant_noise:
            self.sample = data.take(random.subset(n, size))
        self.problem = self.problems.on(self.sample)

    def prepare(self) -> tuple[Problem, Tensor]:
        if self.settings.alpha is not None:
            return self.problems.penalised(
                self.problem, self.settings.alpha
            ), self.start
        alpha, start, is_linear = choose_penalty(
            self.problems,
            self.sample,
            self.region,
            self.start,
            self.settings.max_iter,
            self.random.numpy,
        )
        if self.settings.noise == "poisson":
            alpha /= float(self.data.Y.mean()) + 1
        problem = self.problems.penalised(self.problem, alpha)
        if is_linear:
            # At the price of the whole loss for a unit of theta, theta falls to zero.
            problem = replace(problem, decay=problem.target_norm**2)
        return problem, start

    def restarts(self) -> Iterator[Tensor]:
        while True:
            flat = self.layout.flatten(self._draw())
            yield self.region.project(self.start.new_tensor(flat))

    def finish(self, problem: Problem, theta: Tensor) -> tuple[Problem, Tensor]:
        """The coefficients come from all rows, in the units of y."""
        if self.sample is self.data:
            return replace(problem, Y=theta.new_tensor(self.data.Y)), theta
        return self._condensed(problem.rules, theta), theta

    def _condensed(self, rules: Rules, theta: Tensor) -> Problem:
        """Return a square problem with the normal equations of all rows at theta."""
        lower = self.data.take(slice(self.data.n_lower))
        named = self.layout.unflatten(theta)
        gram: Any = 0.0
        moment: Any = 0.0
        for rows in row_slices(len(lower.Y), self.n_basis):
            A = hidden_layer(self.problems.inputs(lower.X[rows]), named)
            root = A.new_tensor(np.sqrt(lower.weights[rows, None]))
            A = torch.nn.functional.pad(A, (0, int(rules.intercept)), value=1.0) * root
            gram = gram + A.T @ A
            moment = moment + A.T @ (A.new_tensor(lower.Y[rows]) * root)
        values, vectors = torch.linalg.eigh(gram)
        roots = values.clamp(min=1e-14 * values[-1]).sqrt()[:, None]
        return _Condensed(
            lambda _: roots * vectors.T,
            vectors.T @ moment / roots,
            rules,
            precise=False,
        )

    def _draw(self) -> Theta:
        return draw_hidden_layer(self.data.X.shape[1], self.n_hidden, self.random.numpy)


class _Condensed(Problem):
    """A problem whose basis already holds the intercept's column."""

    def design(self, theta: Tensor) -> Tensor:
        return self.basis(theta)


def _check(settings: Settings, data: Data) -> None:
    if settings.offset is not None:
        raise ValueError(
            "offset shares its theta with a basis, so it needs one to be given."
        )
    if min(data.X.shape) > MAX_COLUMNS:
        raise ValueError(
            f"The default basis takes at most {MAX_COLUMNS:,} columns when there are "
            f"more rows than that, and X has the shape {data.X.shape}. Reduce it "
            "first, for example with TruncatedSVD, or give an nn.Module as basis."
        )
