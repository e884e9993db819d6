"""Setting up the default basis."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..._core import Preprocessor, Random, check_dense_size, column_moments, row_slices
from .._bases._hidden import draw_hidden_layer, hidden_layer
from .._problem._data import Data, checked_equality
from .._problem._linear import Rules
from .._problem._noise import NOISES
from .._problem._parameters import Layout, Region, Theta, as_theta
from .._problem._reduced import Problem
from ._base import Settings, Setup, Solution, check_inside, matching
from ._penalty import HiddenProblems, PenaltySearch

# Each step factors a matrix with the smaller of the rows and the columns as its side.
MAX_COLUMNS = 5_000
# theta is trained on a sample of this size; the coefficients are solved on all rows.
_MAX_TRAINING_ROWS = 30_000
_MAX_TRAINING_CELLS = 20_000_000
# A fit holds about ten copies of those rows, and for each unit the solver's memory of
# about this many more rows. With a sparse X, that is kept within 4 GB.
_ROWS_PER_UNIT = 4
_MAX_DENSIFIED = 2**25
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
        size = min(_MAX_TRAINING_ROWS, max(_MAX_TRAINING_CELLS // d, MAX_COLUMNS))
        follows_fit = NOISES[settings.noise].follows_fit
        if follows_fit or data.has_gaps:
            size = n
        n_dense = min(n, size) + _ROWS_PER_UNIT * self.n_hidden
        check_dense_size(data.X, n_dense, "The default basis", _MAX_DENSIFIED)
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
        # An equality ties the targets' units together, and counts have natural ones.
        is_unitless = equality is None and settings.noise != "poisson"
        self.are_apart = is_unitless and not (settings.are_classes or follows_fit)
        mean, variance = column_moments(data.Y)
        self.loss_unit = (float(variance.mean()) or 1.0) if is_unitless else 1.0
        unit = np.full(len(mean), math.sqrt(self.loss_unit))
        if self.are_apart:
            unit = np.sqrt(np.where(variance > 0, variance, 1.0))
        self.problems = HiddenProblems(
            self.preprocessor,
            self.layout,
            Rules(0.0, settings.fit_intercept, settings.positive, equality),
            mean * (is_unitless and settings.fit_intercept),
            unit,
            float(variance.mean()) / self.loss_unit,
            self.dtype,
            random.device,
        )
        # The ridge penalty of each target that the hidden units do not help, or NaN.
        self.linear_alphas = np.full(len(mean), np.nan)

        self.sample = data.take(random.subset(n, size)) if n > size else data
        self.problem = self.problems.on(self.sample)

    def prepare(self) -> tuple[Problem, Tensor]:
        settings = self.settings
        if settings.alpha is not None:
            return self.problems.penalised(self.problem, settings.alpha), self.start
        search = PenaltySearch(self.problems, self.region, settings.max_iter)
        alpha, start, self.linear_alphas = search.run(
            self.sample,
            self.start,
            self.random.numpy,
            apart=self.are_apart,
            classes=settings.are_classes,
        )
        is_linear = np.isfinite(self.linear_alphas)
        if is_linear.all():
            alpha = float(np.median(self.linear_alphas))
        if settings.noise == "poisson":
            alpha /= float(self.data.Y.mean()) + 1
        problem = self.problems.penalised(self.problem, alpha)
        if is_linear.all():
            # At the price of the whole loss for a unit of theta, theta falls to zero.
            return replace(problem, decay=problem.target_norm**2), start
        return problem.of_targets(~is_linear) if is_linear.any() else problem, start

    def restarts(self) -> Iterator[Tensor]:
        while True:
            flat = self.layout.flatten(self._draw())
            yield self.region.project(self.start.new_tensor(flat))

    def finish(self, problem: Problem, theta: Tensor) -> Solution:
        """The coefficients come from all rows. A linear target gets ridge's own."""
        if problem.Y.shape != self.problem.Y.shape:
            problem = replace(self.problem, rules=problem.rules)
        solution = Solution.at(self._on_all_rows(problem, theta), theta)
        coef = solution.coef
        alphas = set(self.linear_alphas[np.isfinite(self.linear_alphas)])
        if self.are_apart and len(coef) > 1 and alphas:
            line = self._on_all_rows(problem, 0 * theta)
            for alpha in alphas:
                chosen = self.linear_alphas == alpha
                ridge = replace(line, rules=replace(line.rules, alpha=float(alpha)))
                coef[chosen] = Solution.at(ridge.of_targets(chosen), 0 * theta).coef
        coef *= self.problems.unit[:, None]
        coef[:, self.n_basis :] += self.problems.level[:, None]
        return solution

    def _on_all_rows(self, problem: Problem, theta: Tensor) -> Problem:
        is_whole = self.sample is self.data
        return problem if is_whole else self._condensed(problem.rules, theta)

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
            moment = moment + A.T @ (self.problems.targets(lower.Y[rows]) * root)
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
