"""The fit of the hidden layer."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..._core import (
    Preprocessor,
    check_dense_size,
    column_moments,
    row_slices,
    to_numpy,
)
from .._bases._hidden import draw_hidden_layer, hidden_layer
from .._bases._models import FunctionModel
from .._linear import GramSolution, Rules
from .._parameters._layout import Theta
from .._parameters._parameters import Parameters
from .._problem._data import Data, checked_equality
from .._problem._noise import Noise
from .._problem._problem import Problem
from .._result._result import Result
from .._starts._given import check_inside, of_network
from .._uncertainty._held_out import HeldOut
from ._base import Pipeline
from ._penalty import PenaltySearch, penalised

# Each step factors a matrix with the smaller of the rows and the columns as its side.
MAX_COLUMNS = 5_000
# theta is trained on a sample of this size; the coefficients are solved on all rows.
_MAX_TRAINING_ROWS = 30_000
_MAX_TRAINING_CELLS = 20_000_000
# A fit holds about ten copies of those rows, and for each unit the solver's memory of
# about this many more rows. With a sparse X, that is kept within 4 GB.
_ROWS_PER_UNIT = 4
_MAX_DENSIFIED = 2**25
# The units' outputs and the solver's copies of theta may hold so many values.
_MAX_HIDDEN_VALUES = 2**27
_COPIES_OF_THETA = 20
# The units and the steps grow with the rows. Their bounds keep a fit quicker than
# MLPRegressor's, and cost accuracy on large tables with little noise.
_MIN_UNITS = 8
_UNITS_PER_ROOT_OF_ROWS = 1.5
_MAX_UNITS = 64
_MIN_STEPS = 60
_ROWS_PER_STEP = 100
_MAX_STEPS = 200


class HiddenLayerPipeline(Pipeline):
    """One hidden layer on standardised columns, and a linear term."""

    dtype = torch.float32
    _searched: HeldOut | None = None

    def _set_up(self) -> None:
        settings, device = self.settings, self.random.device
        self._check()
        data = self.data.merged()
        n, d = data.X.shape
        n_units = _MIN_UNITS + round(_UNITS_PER_ROOT_OF_ROWS * math.sqrt(n))
        self.n_hidden = settings.n_hidden or min(n_units, _MAX_UNITS)
        self.n_basis = self.n_hidden + d
        self.budget = min(_MIN_STEPS + n // _ROWS_PER_STEP, _MAX_STEPS)
        size = min(_MAX_TRAINING_ROWS, max(_MAX_TRAINING_CELLS // d, MAX_COLUMNS))
        size = n if self.noise.follows_fit or data.has_gaps else size
        n_values = self.n_hidden * (min(n, size) + _COPIES_OF_THETA * (d + 1))
        if n_values > _MAX_HIDDEN_VALUES and settings.n_hidden:
            raise ValueError(
                f"n_hidden={self.n_hidden} on X of shape {(n, d)} would take "
                f"{n_values:,} values, and the limit is {_MAX_HIDDEN_VALUES:,}. Lower "
                "n_hidden, or reduce the columns with TruncatedSVD."
            )
        n_dense = min(n, size) + _ROWS_PER_UNIT * self.n_hidden
        check_dense_size(data.X, n_dense, "The hidden layer", _MAX_DENSIFIED)
        units = settings.table.units if settings.table else None
        self.preprocessor = Preprocessor.fit(data.X, False, units, data.row_weights)

        self.layout, given = of_network(settings.theta0, self._draw())
        self.parameters = Parameters.constrained(
            self.layout, settings.constraint, device
        )
        start = torch.from_numpy(given).to(device)
        if settings.theta0 is not None:
            check_inside(self.parameters, start)
        self.start = self.parameters.project(start)
        equality = checked_equality(
            settings.coef_constraint, self.n_basis, settings.positive, device
        )
        self.rules = Rules(0.0, settings.fit_intercept, settings.positive, equality)

        # y is fitted as (y - level) / unit. An equality ties the targets' units
        # together, and counts have natural ones.
        is_unitless = equality is None and settings.noise != "poisson"
        self.are_apart = is_unitless and not (
            settings.are_classes or self.noise.follows_fit
        )
        mean, variance = column_moments(data.y)
        self.loss_unit = (float(variance.mean()) or 1.0) if is_unitless else 1.0
        self.variance = float(variance.mean()) / self.loss_unit
        self.unit = np.full(len(mean), math.sqrt(self.loss_unit))
        if self.are_apart:
            self.unit = np.sqrt(np.where(variance > 0, variance, 1.0))
        self.level = mean * (is_unitless and settings.fit_intercept)
        self.whole = data._replace(y=(data.y - self.level) / self.unit)
        self.data = (
            self.whole.take(self.random.subset(n, size)) if n > size else self.whole
        )
        self.model = self._model(self.data.X)

    def _model(self, X: Any) -> FunctionModel:
        assert self.preprocessor is not None
        inputs = torch.from_numpy(self.preprocessor(X)).to(self.random.device)
        both = {inputs.dtype: inputs, self.dtype: inputs.to(self.dtype)}

        def columns(theta: Tensor) -> Tensor:
            named = self.layout.unflatten(theta.squeeze(0))
            return hidden_layer(both[theta.dtype], named)[None]

        return FunctionModel(columns, intercept=self.rules.intercept)

    def _fit_targets(self, targets: slice) -> Result:
        """Choose the penalty, train theta, and solve the coefficients on all rows."""
        settings, problem = self.settings, self.posed(self.data, self.model)
        alpha, start = settings.alpha, self.start
        # The ridge penalty of each target that the hidden units do not help, or NaN.
        alphas = np.full(problem.Y.shape[1], np.nan)
        if alpha is None:
            search = PenaltySearch(
                self._plain,
                self.preprocessor,
                self.variance,
                self.dtype,
                settings.max_iter,
            )
            signs = (self.level, self.unit) if settings.are_classes else None
            alpha, start, alphas, self._searched = search.run(
                self.data, start, self.random.numpy, self.are_apart, signs
            )
            alpha = float(np.median(alphas)) if np.isfinite(alphas).all() else alpha
            if settings.noise == "poisson":
                alpha /= float(self.whole.y.mean()) + 1
        trained = problem = penalised(problem, alpha, self.variance)
        self.rules = problem.rules
        if (is_linear := np.isfinite(alphas)).all():
            # At the price of the whole loss for a unit of theta, theta falls to zero.
            trained = problem._replace(
                decay=float(problem.weigh(problem.Y).square().sum())
            )
        elif is_linear.any():
            trained = problem.of_targets(np.flatnonzero(~is_linear))
        result = self.fit_from(trained, start, settings.n_init)

        theta, coef = start.new_tensor(result.theta), result.coef[0]
        if self.data is not self.whole or len(coef) < len(alphas):
            coef = to_numpy(self._on_all_rows(problem, theta).evaluate(theta).coef[0])
        if self.are_apart and len(alphas) > 1 and is_linear.any():
            line = self._on_all_rows(problem, 0 * theta)
            for own in set(alphas[is_linear]):
                ridge = penalised(
                    line.of_targets(np.flatnonzero(alphas == own)), own, 0
                )
                coef[alphas == own] = to_numpy(ridge.evaluate(0 * theta).coef[0])
        coef *= self.unit[:, None]
        coef[:, self.n_basis :] += self.level[:, None]
        return result._replace(coef=coef[None])

    def held_out(self, result: Result) -> HeldOut:
        found = self._searched or super().held_out(result)
        return found.in_units(self.level, self.unit)

    def _penalised(self, problem: Problem) -> Problem:
        return penalised(problem, self.rules.alpha, self.variance)

    def _plain(self, data: Data) -> Problem:
        return self.posed(data, self._model(data.X))._replace(noise=Noise())

    def _restart(self, problem: Problem, first: Tensor) -> Tensor:
        return first.new_tensor(self.layout.flatten(self._draw()))[None]

    def _on_all_rows(self, problem: Problem, theta: Tensor) -> Problem:
        """In place of a sample's, return a square problem that holds all rows."""
        if self.data is self.whole:
            return problem
        lower = self.whole.take(np.flatnonzero(~self.whole.upper))
        gram: Any = 0.0
        moment: Any = 0.0
        for rows in row_slices(len(lower.rows), self.n_basis):
            some = self._plain(lower.take(rows))
            A = some.weigh(some.model(theta).columns)
            gram, moment = gram + A @ A.mT, moment + some.weigh(some.Y) @ A.mT
        values, vectors = torch.linalg.eigh(gram)
        roots = values.clamp(min=1e-14 * values[0, -1]).sqrt()
        # These columns already hold the intercept's.
        model = FunctionModel(lambda _: (vectors * roots).mT)
        linear = problem.linear if problem.linear.is_precise else GramSolution
        return Problem(model, moment @ vectors / roots, problem.rules, linear)

    def _draw(self) -> Theta:
        return draw_hidden_layer(self.data.X.shape[1], self.n_hidden, self.random.numpy)

    def _check(self) -> None:
        self._refuse_offset()
        if min(shape := self.data.X.shape) > MAX_COLUMNS:
            raise ValueError(
                f"The hidden layer takes at most {MAX_COLUMNS:,} columns when there "
                f"are more rows than that, and X has the shape {shape}. Reduce it "
                "first, for example with TruncatedSVD, or use the default kernel."
            )
