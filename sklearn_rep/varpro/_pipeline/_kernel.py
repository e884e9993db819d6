"""The fit of the default basis: learn a kernel, then blend it with its rivals."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from ..._core import as_float64, column_moments, most_rows, stored_width, to_numpy
from .._kernel._blocks import BLOCK_ROWS
from .._kernel._features import ColumnFeatures, Features, PlainFeatures
from .._kernel._landmarks import Expert, Landmarks
from .._kernel._local import count_regions, fit_regions
from .._kernel._model import KernelModel, Member
from .._kernel._plain import ALPHAS, fit_linear
from .._kernel._problem import Family, cross_entropy, robust_error
from .._kernel._ridge import Ridge
from .._kernel._rows import Rows
from .._linear import Rules
from .._parameters._parameters import Parameters
from .._result._result import Result
from .._solvers import LBFGS, SOLVERS, Adam, Run
from .._starts._given import check_inside, of_network
from .._uncertainty._held_out import HeldOut
from ._base import Pipeline, Settings
from ._blend import Blend, Candidate
from ._learning import Learner

# Up to here each column has scales of its own. A wider X has one for all.
_MAX_SCALED_COLUMNS = 1500
_LANDMARKS = 1000
_WIDE_LANDMARKS = 1500  # Wide rows resemble each other less.
# A numeric target on up to so many rows does as well with fewer, at half the solve's
# time. Classes do not.
_FEWER_LANDMARKS, _FEWER_UP_TO_ROWS = 700, 2000
# The candidates are judged on at most so many rows, or on fewer if they would have more
# targets in all than this.
_SAMPLE_ROWS = 6000
_SAMPLE_TARGETS = 2**20
# Beside local experts, the fit of all regions at once sees at most so many rows.
_MAX_GLOBAL_ROWS = 30_000
# The steps grow with the rows: from the first of these counts to the last.
_STEPS_BY_ROWS = {20: 15, 100: 30, 1500: 32, 10_000: 100}
# On so few rows, and so few for each column, the scales can fit pure noise. Each row is
# then judged under a theta that was learned without it.
_FEW_ROWS = 150
_FEW_ROWS_PER_COLUMN = 4
_FOLDS = 3
# At a minimum the loss pulls as hard as the prior, so to first order theta has lowered
# it by twice the penalty. New rows show a little more.
_OPTIMISM = 3
# Steps between neighbouring columns are tried on rows that are smooth curves: ones of
# so many points, whose steps have at most this share of their variance.
_MIN_CURVE = 32
_SMOOTH = 0.1
# With robust noise the fit is repeated. A spike that would weigh less is left out.
_ROBUST_ROUNDS = 3
_LEAST_WEIGHT = 0.05


def suits_kernel(settings: Settings) -> bool:
    """Tell whether no setting asks for the hidden layer, or for its coefficients."""
    given = settings.theta0, settings.constraint
    return not (
        settings.n_hidden
        or settings.positive
        or settings.coef_constraint is not None
        or settings.noise == "poisson"
        or settings.solver == "gauss-newton"
        or any({"weight", "bias"} & set(b) for b in given if isinstance(b, Mapping))
    )


class KernelPipeline(Pipeline):
    """Kernel ridge is eliminated, and theta minimises its leave-one-out loss."""

    model: Any = None
    n_basis = 0
    members: list[Member]
    importances: np.ndarray  # of the columns of the table's matrix

    def _set_up(self) -> None:
        settings, device = self.settings, self.random.device
        self._refuse_offset()
        assert settings.table is not None
        self.table = table = settings.table
        self.distinct = Rows.of(self.data, self.random.numpy)
        self._pose(self.distinct)
        self.plain = PlainFeatures.fit(self.sample.X, table)
        self.features: Features = self.plain
        if table.width <= _MAX_SCALED_COLUMNS:
            scaling = table.units, table.is_of_one_kind
            self.features = ColumnFeatures.fit(self.sample.X, *scaling)
        self.family = Family(self.features, table.owners, settings.alpha, device)
        self.layout, given = of_network(settings.theta0, self.family.start)
        self.parameters = Parameters.constrained(
            self.layout, settings.constraint, device
        )
        start = torch.from_numpy(given).to(device)
        if settings.theta0 is not None:
            check_inside(self.parameters, start)
        self.start = self.parameters.project(start)
        self.budget = int(
            np.interp(self.rows.size, *np.transpose([*_STEPS_BY_ROWS.items()]))
        )
        self.ridge = Ridge(settings.fit_intercept, not settings.are_classes, device)

    def _pose(self, rows: Rows) -> None:
        """Set the rows and their sample. y is fitted as ``(y - level) / unit``."""
        weights = (rows.weights + rows.upper).max(axis=1)
        self.level, variance = column_moments(rows.Y, weights)
        if not self.settings.fit_intercept:
            self.level, variance = 0 * self.level, variance + np.square(self.level)
        if self.settings.are_classes:
            variance[:] = variance.mean()
        self.unit = np.sqrt(np.where(variance > 0, variance, 1))
        self.rows = rows._replace(Y=(rows.Y - self.level) / self.unit)
        size = max(_SAMPLE_TARGETS // len(self.unit), 2 * _LANDMARKS)
        size = min(size, _SAMPLE_ROWS, most_rows(max(stored_width(rows.X), 1)))
        self.sample = self.rows.take(slice(size)).loaded()

    def _solver(self) -> Any:
        settings = self.settings
        given = {"max_iter": settings.max_iter, "tol": settings.tol}
        # Adam scales each entry's step, which only the projection onto a box allows.
        default = LBFGS if self.parameters.sets else Adam
        solver = SOLVERS.get(settings.solver, default)(max_iter=self.budget)
        return replace(solver, **{k: v for k, v in given.items() if v is not None})

    def _check_size(self) -> None:
        """Memory is bounded by the sample and the landmarks, so any size will do."""

    def _restart(self, problem: Any, first: Tensor) -> Tensor:
        noise = first.new_tensor(self.random.numpy.normal(size=first.shape))
        return (first * noise.exp()).where(self.family.is_factor, first + noise)

    def _fit_targets(self, targets: slice) -> Result:
        settings = self.settings
        more = (self._restart(None, self.start) for _ in range(settings.n_init - 1))
        starts = [self.start, *map(self.parameters.project, more)]
        for round in range(_ROBUST_ROUNDS if self.noise.follows_fit else 1):
            if round:
                self._pose(self._without_spikes())
            run = self._learner(self.features, self.family).run(self.rows, starts)
            signs = (self.level, self.unit) if settings.are_classes else None
            self.blend = Blend.of(list(self._candidates(run)), self.sample, signs)
            self.members = self.blend.members(self.level, self.unit)
        self.importances = self.blend.importances(self.random.numpy)
        alpha = float(np.median(self.blend.candidates[0].alpha))
        self.rules = Rules(alpha, settings.fit_intercept)
        assert run.history is not None
        self.history = run.history

        start, theta, loss, n_steps, has_ended = map(to_numpy, run[:5])
        # The steps are a budget, unless the user has asked a line search for more.
        is_on_budget = not settings.max_iter or isinstance(self.solver, Adam)
        has_ended |= is_on_budget | (n_steps < self.solver.max_iter)
        intercept = self.members[0].experts[0].intercept[None, :, None]
        return Result(start, loss, n_steps, has_ended, theta, intercept, loss)

    def held_out(self, result: Result) -> HeldOut:
        return self.blend.held_out.in_units(self.level, self.unit)

    def _learner(self, features: Features, family: Family) -> Learner:
        loss: Any = robust_error
        if self.settings.are_classes:
            loss = cross_entropy(self.start.new_tensor(self.level), float(self.unit[0]))
        parameters = self.parameters if family is self.family else Parameters()
        solver: Any = self.solver
        sizes = self.sample.size, self._count_regions(features) > 0
        return Learner(features, family, parameters, loss, solver, *sizes, self.random)

    def _candidates(self, run: Run) -> Iterator[Candidate]:
        """Fit the kernel, the linear model, and what else the data's shape suggests."""
        rows, sample, alpha = self.rows, self.sample, self.settings.alpha
        count = self._count_regions(self.features)
        rest = rows.take(slice(sample.size, _MAX_GLOBAL_ROWS if count else None))
        main, fitter = self._on_landmarks(self.features, self.family, run.theta, rest)
        yield self._cross_fitted(main, run.start, rest)

        plain = replace(self.plain, factors=self.plain.factors * self._kept(run.theta))
        alphas = ALPHAS if alpha is None else alpha
        fit = fit_linear(plain, self.ridge, rows, sample, alphas)
        member = Member(plain, None, [Expert(None, fit.coef, fit.intercept)])
        yield Candidate(member, fit.held_out, fit.alpha)

        if count:
            centres, experts, held_out = fit_regions(fitter, rows, sample, count)
            member = main.member._replace(experts=experts, centres=centres)
            yield main._replace(member=member, held_out=held_out)
        # A constraint on the columns does not reach their steps.
        if self.settings.constraint is None and self._has_smooth_rows():
            steps = PlainFeatures.fit(sample.X, self.table, are_steps=True)
            family = Family(steps, self.table.owners, alpha, self.random.device)
            start = self.start.new_tensor(family.layout.flatten(family.start))[None]
            theta = self._learner(steps, family).run(rows, [start]).theta
            yield self._on_landmarks(steps, family, theta, rest)[0]

    def _on_landmarks(
        self, features: Features, family: Family, theta: Tensor, rest: Rows
    ) -> tuple[Candidate, Landmarks]:
        kernel, is_given = family(theta)[0], self.settings.alpha is not None
        fitter = Landmarks(features, kernel, self.ridge, is_given, self.random.numpy)
        size = self._count_landmarks()
        expert, alpha, held_out = fitter.fit(self.sample, rest, size, self.sample.X)
        # The loss is about n/2 times the logarithm of the squared error.
        n = self.rows.counts.sum() * math.sqrt(len(self.unit))
        gain = _OPTIMISM * float(family.penalty(theta)) * bool(self.solver.max_iter)
        member = Member(features, kernel, [expert])
        return Candidate(member, held_out, alpha, math.sqrt(1 + 2 * gain / n)), fitter

    def _cross_fitted(self, main: Candidate, start: Tensor, rest: Rows) -> Candidate:
        """If rows are few, hold each out from theta too."""
        sample, learner = self.sample, self._learner(self.features, self.family)
        few = min(_FEW_ROWS, _FEW_ROWS_PER_COLUMN * self.table.width)
        is_few = sample.size >= _FOLDS and self.rows.counts.sum() <= few
        has_scales = self.features is not self.plain and self.solver.max_iter
        if not (is_few and has_scales) or self.data.upper.any():
            return main
        folds, held_out = np.arange(sample.size) % _FOLDS, np.empty(sample.Y.shape)
        for fold in range(_FOLDS):
            theta = learner.run(sample.take(folds != fold), [start]).theta
            found = self._on_landmarks(self.features, self.family, theta, rest)[0]
            held_out[folds == fold] = found.held_out[folds == fold]
        return main._replace(held_out=held_out, optimism=1.0)

    def _count_landmarks(self) -> int:
        if self.features is self.plain:
            return _WIDE_LANDMARKS
        is_enough = (
            self.rows.size <= _FEWER_UP_TO_ROWS and not self.settings.are_classes
        )
        return min(_LANDMARKS, _FEWER_LANDMARKS) if is_enough else _LANDMARKS

    def _count_regions(self, features: Features) -> int:
        is_sparse = isinstance(features, PlainFeatures) and features.is_sparse
        return 0 if is_sparse else count_regions(self.rows.size, features.width)

    def _kept(self, theta: Tensor) -> Any:
        """Mark the columns of the matrix that no constraint has switched off."""
        relevance = self.layout.unflatten(to_numpy(theta[0]))["relevance"]
        owners = np.unique(self.table.owners, return_inverse=True)[1]
        return relevance[owners] != 0 if len(relevance) else True

    def _has_smooth_rows(self) -> bool:
        X = self.sample.X[:BLOCK_ROWS]
        n_filled = X.nnz if sparse.issparse(X) else np.count_nonzero(X)
        if X.shape[1] < _MIN_CURVE or 2 * n_filled < X.shape[0] * X.shape[1]:
            return False
        values = as_float64(self.plain(X))
        of_steps, of_values = (a.var(axis=0).sum() for a in (np.diff(values), values))
        return bool(of_steps < _SMOOTH * of_values)

    def _without_spikes(self) -> Rows:
        """Weigh the rows by their errors, which are held-out ones for the sample."""
        rows, held_out = self.distinct, self.blend.held_out.predicted
        fitted, n = np.empty(rows.Y.shape), len(held_out)
        fitted[:n] = self.level + self.unit * held_out
        model = KernelModel([m.state for m in self.members], self.random.device)
        for part, chunk in rows.take(slice(n, None)).chunks(
            model.cells_per_row(rows.X)
        ):
            fitted[n + part] = model(chunk.matrix)
        seen = rows.by_target(rows.weights + rows.upper > 0)
        Y, errors, is_seen = (
            torch.from_numpy(a.T) for a in (rows.Y, rows.Y - fitted, seen)
        )
        level = self.noise.level(Y, errors, is_seen)
        by_cell = to_numpy(self.noise.weigh(Y, errors, level)[1].where(is_seen > 0, 1))
        factors = np.transpose([by_cell[own].min(axis=0) for own in rows.groups])
        factors *= factors > _LEAST_WEIGHT
        return rows._replace(weights=rows.weights * factors, upper=rows.upper * factors)
