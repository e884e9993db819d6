"""The fit of the default basis: learn a kernel, then blend it with its rivals."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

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
from .._kernel._features import ColumnFeatures, Features, PlainFeatures
from .._kernel._kernel import points
from .._kernel._landmarks import Expert, Landmarks
from .._kernel._local import count_regions, fit_regions
from .._kernel._model import Member
from .._kernel._plain import ALPHAS, fit_linear
from .._kernel._problem import (
    BLOCK_ROWS,
    Block,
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
from .._solvers import SOLVERS, Adam, Run
from .._starts._given import check_inside, of_network
from .._uncertainty._calibration import calibrate
from .._uncertainty._held_out import HeldOut, blend
from .._uncertainty._intervals import interval_features
from ._base import Pipeline, Settings

# Up to here each column has scales of its own. A wider X has one for all.
_MAX_SCALED_COLUMNS = 1500
_LANDMARKS = 1000
# The kernel is learned and the candidates are judged on at most so many rows, or on
# fewer if they would have more targets in all than this.
_SAMPLE_ROWS = 6000
_SAMPLE_TARGETS = 2**20
# Beside local experts, the fit of all regions at once sees at most so many rows.
_MAX_GLOBAL_ROWS = 30_000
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
# A candidate with a smaller share is not worth its time in `predict`.
_LEAST_SHARE = 0.03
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
        or settings.noise in ("poisson", "robust")
        or settings.solver == "gauss-newton"
        or any("weight" in block or "bias" in block for block in blocks)
    )


class Candidate(NamedTuple):
    member: Member
    held_out: np.ndarray  # for the sample
    alpha: np.ndarray
    # New rows have errors this many times as large, since theta has seen the sample.
    optimism: float = 1.0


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
        self.rows = self._standardised(Rows.of(self.data, self.random.numpy))
        size = max(_SAMPLE_TARGETS // self.rows.Y.shape[1], 2 * _LANDMARKS)
        size = min(size, _SAMPLE_ROWS, most_rows(max(stored_width(self.data.X), 1)))
        self.sample = self.rows.take(slice(size)).loaded()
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

    def _standardised(self, rows: Rows) -> Rows:
        """Fit y as ``(y - level) / unit``. Classes share one unit."""
        self.level, variance = column_moments(
            rows.Y, (rows.weights + rows.upper).max(1)
        )
        if not self.settings.fit_intercept:
            self.level, variance = 0 * self.level, variance + np.square(self.level)
        if self.settings.are_classes:
            variance[:] = variance.mean()
        self.unit = np.sqrt(np.where(variance > 0, variance, 1))
        return rows._replace(Y=(rows.Y - self.level) / self.unit)

    def _solver(self) -> Any:
        settings = self.settings
        given = {"max_iter": settings.max_iter, "tol": settings.tol}
        solver = SOLVERS.get(settings.solver, Adam)(max_iter=self.budget)
        return replace(solver, **{k: v for k, v in given.items() if v is not None})

    def _check_size(self) -> None:
        """Memory is bounded by the sample and the landmarks, so any size will do."""

    def _restart(self, problem: Any, first: Tensor) -> Tensor:
        noise = first.new_tensor(self.random.numpy.normal(size=first.shape))
        return (first * noise.exp()).where(self.family.is_factor, first + noise)

    def _fit_targets(self, targets: slice) -> Result:
        run = self._learn(self.features, self.family, self.parameters, self.start)
        self.history = run.history
        candidates = list(self._candidates(run.theta))
        self._blend(candidates)
        alphas = candidates[0].alpha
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

    def _learn(
        self, features: Features, family: Family, parameters: Parameters, start: Tensor
    ) -> Run:
        """Minimise the leave-one-out loss. Restarts are compared on the same blocks."""
        device, solver = self.random.device, self.solver
        loss: Any = robust_error
        if self.settings.are_classes:
            level = to_tensor(self.level, device, torch.float64)
            loss = cross_entropy(level, float(self.unit[0]))
        blocks, precision = self._blocks(features), torch.empty(0, dtype=torch.float32)
        share = _LIKELIHOOD_ROWS / (_LIKELIHOOD_ROWS + self.rows.counts.sum())
        share *= not self.data.upper.any()
        batches: Any = ([block] for block in blocks)
        problem: Any = KernelProblem(
            family, parameters, batches, loss, share, self.rows.size, precision
        )
        starts = [start]
        if family is self.family:
            more = range(self.settings.n_init - 1)
            starts += [parameters.project(self._restart(None, start)) for _ in more]
        if isinstance(solver, Adam) and len(starts) == 1:
            return solver.minimise(problem, start)
        count = min(math.ceil(self.sample.size / BLOCK_ROWS), _FIXED_BLOCKS)
        batch = list(itertools.islice(blocks, count * len(self.sample.groups)))
        fixed = replace(problem, batches=itertools.repeat(batch))
        searched = problem if isinstance(solver, Adam) else fixed
        runs = [solver.minimise(searched, first) for first in starts]  # type: ignore[attr-defined]
        return min(runs, key=lambda run: fixed.loss(fixed.evaluate(run.theta))[0])

    def _blocks(self, features: Features) -> Iterator[Block]:
        """Yield random blocks without end: of each group of targets in turn."""
        sample, device = self.sample, self.random.device
        F = features(sample.X)
        seen = [np.flatnonzero(own) for own in (sample.weights + sample.upper).T]
        queues: list[list[np.ndarray]] = [[] for _ in seen]
        for group in itertools.cycle(np.flatnonzero(list(map(len, seen)))):
            if not queues[group]:
                order = self.random.numpy.permutation(seen[group])
                queues[group] = np.array_split(
                    order, math.ceil(len(order) / BLOCK_ROWS)
                )
            rows = queues[group].pop()
            yield Block.of(sample.take(rows), points(F[rows], device), group, device)

    def _candidates(self, theta: Tensor) -> Iterator[Candidate]:
        """Fit the kernel, the linear model, and what else the data's shape suggests."""
        rows, sample, alpha = self.rows, self.sample, self.settings.alpha
        count = count_regions(rows.size, self.features.width)
        count *= not getattr(self.features, "is_sparse", False)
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

    def _blend(self, candidates: list[Candidate]) -> None:
        """Set the members, the importances, and the held-out predictions of the blend."""
        sample, n_targets = self.sample, len(self.unit)
        predicted = np.array([candidate.held_out for candidate in candidates])
        weights = sample.upper_by_target
        rows = np.isfinite(predicted).all(axis=(0, 2))
        predicted, Y, weights = predicted[:, rows], sample.Y[rows], weights[rows]
        errors = (Y - predicted) * [[[candidate.optimism]] for candidate in candidates]
        if self.settings.are_classes:
            predicted = Y - errors
            scores, signs = (self.level + self.unit * a for a in (predicted, Y))
            shares = calibrate(scores, signs, weights[:, 0], True)[0]
            shares = np.tile(shares, (n_targets, 1))
        else:
            shares = blend(errors, weights)
        shares *= shares >= _LEAST_SHARE
        shares /= shares.sum(axis=1, keepdims=True)

        blended, errors = (
            np.einsum("mnt,tm->nt", a, shares) for a in (predicted, errors)
        )
        features = interval_features(self.features, sample.X[np.flatnonzero(rows)])
        self._held_out = HeldOut(blended, blended + errors, weights, features)
        members = [candidate.member for candidate in candidates]
        is_local = np.array([member.centres is not None for member in members])
        self.importances = np.zeros(self.table.width)
        for k in np.flatnonzero(~is_local):  # the main kernel speaks for its regions
            own = shares[:, k] + (k == 0) * shares[:, is_local].sum(axis=1)
            if own.any():
                X = sample.X[:_LANDMARKS]
                self.importances += members[k].times(own).effects(X, self.random.numpy)
        self.members = [
            member.times(self.unit * own)
            for member, own in zip(members, shares.T, strict=True)
            if own.any() or member is members[0]
        ]
        self.members[0].experts[0].intercept[:] += self.level

    def held_out(self, result: Result) -> HeldOut:
        return self._held_out.in_units(self.level, self.unit)
