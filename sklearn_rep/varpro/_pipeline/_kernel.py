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

from ..._core import (
    as_float64,
    column_moments,
    most_rows,
    stored_width,
    to_numpy,
    to_tensor,
)
from .._kernel._blocks import BLOCK_ROWS, Blocks
from .._kernel._features import ColumnFeatures, Features, PlainFeatures
from .._kernel._landmarks import Expert, Landmarks
from .._kernel._local import count_regions, fit_regions
from .._kernel._model import KernelModel, Member
from .._kernel._plain import ALPHAS, fit_linear
from .._kernel._problem import (
    Family,
    KernelProblem,
    cross_entropy,
    robust_error,
)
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

# Up to here each column has scales of its own. A wider X has one for all.
_MAX_SCALED_COLUMNS = 1500
_LANDMARKS = 1000
# The kernel is learned and the candidates are judged on at most so many rows, or on
# fewer if they would have more targets in all than this.
_SAMPLE_ROWS = 6000
_SAMPLE_TARGETS = 2**20
# Beside local experts, the fit of all regions at once sees at most so many rows.
_MAX_GLOBAL_ROWS = 30_000
_MAX_BLOCKED_ROWS = 50_000  # among which blocks of neighbours are found
# The steps grow with the rows.
_MIN_STEPS = 30
_MAX_STEPS = 100
_ROWS_PER_STEP = 150
# On few rows theta overfits the leave-one-out loss more than the marginal likelihood.
# At this many, each is half of the loss.
_LIKELIHOOD_ROWS = 200
# A solver with a line search needs one loss throughout, and gets so many blocks.
_FIXED_BLOCKS = 4
# Steps between neighbouring columns are tried on rows that are smooth curves: ones of
# so many points, whose steps have at most this share of their variance.
_MIN_CURVE = 32
_SMOOTH = 0.1
# With robust noise the fit is repeated. A spike that would weigh less is left out.
_ROBUST_ROUNDS = 3
_LEAST_WEIGHT = 0.05
# At a minimum the loss pulls as hard as the prior, so to first order theta has lowered
# it by twice the penalty. New rows show a little more.
_OPTIMISM = 3


def suits_kernel(settings: Settings) -> bool:
    """Tell whether no setting asks for the hidden layer, or for its coefficients."""
    blocks = [
        b for b in (settings.theta0, settings.constraint) if isinstance(b, Mapping)
    ]
    return not (
        settings.n_hidden
        or settings.positive
        or settings.coef_constraint is not None
        or settings.noise == "poisson"
        or settings.solver == "gauss-newton"
        or any("weight" in block or "bias" in block for block in blocks)
    )


class KernelPipeline(Pipeline):
    """Kernel ridge is eliminated, and theta minimises its leave-one-out loss."""

    model: Any = None
    n_basis = 0
    members: list[Member]
    importances: np.ndarray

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
            self.features = ColumnFeatures.fit(
                self.sample.X, table.units, table.is_of_one_kind
            )
        self.family = Family(self.features, table.owners, settings.alpha, device)
        self.layout, given = of_network(settings.theta0, self.family.start)
        self.parameters = Parameters.constrained(
            self.layout, settings.constraint, device
        )
        start = torch.from_numpy(given).to(device)
        if settings.theta0 is not None:
            check_inside(self.parameters, start)
        self.start = self.parameters.project(start)
        self.budget = min(_MIN_STEPS + self.rows.size // _ROWS_PER_STEP, _MAX_STEPS)
        self.ridge = Ridge(settings.fit_intercept, not settings.are_classes, device)

    def _pose(self, rows: Rows) -> None:
        """Set the rows and their sample. y is fitted as ``(y - level) / unit``."""
        self.level, variance = column_moments(
            rows.Y, (rows.weights + rows.upper).max(1)
        )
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
        for round in range(_ROBUST_ROUNDS if self.noise.follows_fit else 1):
            if round:
                self._pose(self._without_spikes())
            run = self._learn(self.features, self.family, self.parameters, self.start)
            signs = (self.level, self.unit) if self.settings.are_classes else None
            self.blend = Blend.of(list(self._candidates(run.theta)), self.sample, signs)
            self.members = self.blend.members(self.level, self.unit)
        self.history = run.history
        self.importances = self.blend.importances(self.random.numpy)
        alphas = self.blend.candidates[0].alpha
        self.rules = Rules(float(np.median(alphas)), self.settings.fit_intercept)
        # The steps are a budget, unless the user has asked a line search for more.
        is_cut = self.settings.max_iter and not isinstance(self.solver, Adam)
        has_ended = to_numpy(run.has_ended | (run.n_steps < self.solver.max_iter))
        start, loss, n_steps, theta = map(
            to_numpy, (run.start, run.loss, run.n_steps, run.theta)
        )
        intercept = self.members[0].experts[0].intercept[None, :, None]
        has_ended |= not is_cut
        return Result(start, loss, n_steps, has_ended, theta, intercept, loss)

    def _without_spikes(self) -> Rows:
        """Weigh the rows by their errors, which are held-out ones for the sample."""
        rows, held_out = (
            self.distinct,
            self.blend.held_out.in_units(self.level, self.unit),
        )
        fitted = np.empty(rows.Y.shape)
        fitted[: (n_held_out := len(held_out.predicted))] = held_out.predicted
        model = KernelModel([m.state for m in self.members], self.random.device)
        rest = rows.take(slice(n_held_out, None))
        for part, chunk in rest.chunks(model.cells_per_row(rows.X)):
            fitted[n_held_out + part] = model(chunk.matrix)
        seen = rows._replace(upper=rows.weights + rows.upper).upper_by_target > 0
        Y, errors, is_seen = (
            to_tensor(a.T, dtype=torch.float64) for a in (rows.Y, rows.Y - fitted, seen)
        )
        factors = to_numpy(
            self.noise.weigh(Y, errors, self.noise.level(Y, errors, is_seen))[1]
        )
        factors = np.transpose(
            [factors[targets].min(axis=0) for targets in rows.groups]
        )
        factors *= factors > _LEAST_WEIGHT
        return rows._replace(weights=rows.weights * factors, upper=rows.upper * factors)

    def _learn(
        self, features: Features, family: Family, parameters: Parameters, start: Tensor
    ) -> Run:
        """Minimise the leave-one-out loss. Restarts are compared on the same blocks."""
        device, solver = self.random.device, self.solver
        loss: Any = robust_error
        if self.settings.are_classes:
            level = to_tensor(self.level, device, torch.float64)
            loss = cross_entropy(level, float(self.unit[0]))
        rows, is_dense = self.sample, self._count_regions(features) > 0
        if is_dense:
            rows = self.rows.take(
                slice(min(most_rows(features.width) // 2, _MAX_BLOCKED_ROWS))
            )
        blocks = Blocks(rows, features, is_dense, self.random.numpy, device)
        precision = torch.empty(0, dtype=torch.float32)
        share = _LIKELIHOOD_ROWS / (_LIKELIHOOD_ROWS + self.rows.counts.sum())
        share *= not self.data.upper.any()

        problem: Any = KernelProblem(
            family,
            parameters,
            lambda kernel: [blocks(kernel)],
            loss,
            share,
            self.rows.size,
            precision,
        )
        starts = [start]
        if family is self.family:
            more = range(self.settings.n_init - 1)
            starts += [parameters.project(self._restart(None, start)) for _ in more]
        if isinstance(solver, Adam) and len(starts) == 1:
            return solver.minimise(problem, start)
        count = min(math.ceil(self.sample.size / BLOCK_ROWS), _FIXED_BLOCKS)
        batch = [blocks(family(start)[0]) for _ in range(count * len(rows.groups))]
        fixed = replace(problem, draw=lambda _: batch)
        searched = problem if isinstance(solver, Adam) else fixed
        runs = [solver.minimise(searched, first) for first in starts]  # type: ignore[attr-defined]
        return min(runs, key=lambda run: fixed.loss(fixed.evaluate(run.theta))[0])

    def _candidates(self, theta: Tensor) -> Iterator[Candidate]:
        """Fit the kernel, the linear model, and what else the data's shape suggests."""
        rows, sample, alpha = self.rows, self.sample, self.settings.alpha
        count = self._count_regions(self.features)
        rest = rows.take(slice(sample.size, _MAX_GLOBAL_ROWS if count else None))
        main, fitter = self._on_landmarks(self.features, self.family, theta, rest)
        yield main

        plain = replace(self.plain, factors=self.plain.factors * self._kept(theta))
        alphas = ALPHAS if alpha is None else alpha
        fit = fit_linear(plain, self.ridge, rows, sample, alphas)
        member = Member(plain, None, [Expert(None, fit.coef, fit.intercept)])
        yield Candidate(member, fit.held_out, fit.alpha)

        if count:
            centres, experts, held_out = fit_regions(fitter, rows, sample, count)
            member = main.member._replace(experts=experts, centres=centres)
            yield main._replace(member=member, held_out=held_out)
        if self._has_smooth_rows():
            steps = PlainFeatures.fit(sample.X, self.table, are_steps=True)
            family = Family(steps, self.table.owners, alpha, self.random.device)
            start = theta.new_tensor(family.layout.flatten(family.start))[None]
            theta = self._learn(steps, family, Parameters(), start).theta
            yield self._on_landmarks(steps, family, theta, rest)[0]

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
        is_given = self.settings.constraint is not None  # which it would get around
        n_filled = X.nnz if sparse.issparse(X) else np.count_nonzero(X)
        if (
            is_given
            or X.shape[1] < _MIN_CURVE
            or 2 * n_filled < X.shape[0] * X.shape[1]
        ):
            return False
        values = as_float64(self.plain(X))
        return bool(
            np.diff(values).var(axis=0).sum() < _SMOOTH * values.var(axis=0).sum()
        )

    def _on_landmarks(
        self, features: Features, family: Family, theta: Tensor, rest: Rows
    ) -> tuple[Candidate, Landmarks]:
        kernel, is_given = family(theta)[0], self.settings.alpha is not None
        fitter = Landmarks(features, kernel, self.ridge, is_given, self.random.numpy)
        expert, alpha, held_out = fitter.fit(
            self.sample, rest, _LANDMARKS, self.sample.X
        )
        # The loss is about n/2 times the logarithm of the squared error.
        n = self.rows.counts.sum() * math.sqrt(len(self.unit))
        optimism = math.sqrt(1 + 2 * _OPTIMISM * float(family.penalty(theta)) / n)
        member = Member(features, kernel, [expert])
        return Candidate(member, held_out, alpha, optimism), fitter

    def held_out(self, result: Result) -> HeldOut:
        return self.blend.held_out.in_units(self.level, self.unit)
