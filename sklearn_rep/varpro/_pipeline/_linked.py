"""The fit of curves that share some parameters, and have others of their own."""

from abc import abstractmethod

import numpy as np
from torch import Tensor

from .._linear import QRSolution, finite, host, squared
from .._problem._problem import Problem
from .._result._result import Result
from .._tables import beside
from ._base import Pipeline

_PILOT_CURVES = 48  # which tell a start for the shared numbers
# Rounds of reweighting, which take a mean of the curves' own values to their median.
_MEDIAN_ROUNDS = 10
# A fit of each curve costs many times more than one of all, so it is tried as a start
# only if that one leaves this share of the signal's squares.
_SMOOTH_SHARE = 1e-2


class LinkedPipeline(Pipeline):
    """The shared numbers start from a fit of all curves as one, or from one of each."""

    X: Tensor

    @abstractmethod
    def _solved(self, problem: Problem, given: Tensor) -> Result:
        """Fit groups that are not linked, from a start that may have gaps."""

    def _with_ties(self, given: Tensor) -> Tensor:
        """Let a start's tied entries follow, unless they follow a coefficient."""
        if (ties := self.parameters.ties) is None:
            return given
        waits = ties.sources >= self.layout.size - len(self.rules.held)
        return given.where(beside(waits, given), ties.imposed(given))

    def _linked(self, problem: Problem, given: Tensor) -> Result:
        """Choose a start on a few curves. Find the own entries of all, and polish."""
        links, n_groups = problem.parameters.links, len(problem.Y)
        assert links is not None
        if len(given) > 1 and not given.isnan().any():  # Each curve has its start.
            theta = host(problem.started(given))
            numbers = links.numbers(theta, np.ones_like(theta))
            return self._joint(problem, links.imposed(theta, numbers))
        pilot = _pilot(problem)
        start = given if len(given) == 1 else given[pilot]
        typical = start.median(0, keepdim=True).values
        pooled = self._solved(problem.take(pilot).pooled(), typical)
        # A shift that the curves share, and do not ask for, stays at 0.
        is_common = np.bincount(links.entries, minlength=given.shape[1]) == 1
        problem = problem.keeping(pooled.theta, pooled.goodness.is_fixed & is_common)
        some = problem.take(pilot)
        best = self._joint(some, pooled.theta.repeat(len(pilot), 0))
        if self._is_poor(some, best):
            apart = self._solved(some.unlinked(), start)
            other = self._from_own(some, start, self._typical(some, apart))
            best = min(best, other, key=lambda result: finite(result.objective).sum())
        if len(pilot) == n_groups and best.goodness.is_fixed.all():
            return best
        own = links._replace(terms=links.terms[pilot])
        numbers = own.numbers(best.theta, np.ones_like(best.theta))
        return self._from_own(problem, given, numbers, pilot, best)

    def _is_poor(self, problem: Problem, result: Result) -> bool:
        """Tell whether a joint fit has failed, or left a smooth part of the signal.

        The products of neighbouring residuals sum to that part's squares.
        """
        if not self.judge.are_good(result).mean() > 0.5:
            return True
        theta, coef = (beside(a, problem.Y) for a in (result.theta, result.coef))
        fitted = problem.design(theta).fitted(coef)
        signal = squared(problem.weigh(fitted - fitted.mean(2, True)), None)
        residual = host(problem.weigh(problem.Y - fitted))[:, 0]
        residual = residual[:, np.lexsort(host(self.X).T)]
        left = (residual[:, 1:] * residual[:, :-1]).sum()
        return not left < _SMOOTH_SHARE * float(signal)

    def _from_own(
        self,
        problem: Problem,
        given: Tensor,
        numbers: np.ndarray,
        groups: np.ndarray | None = None,
        known: Result | None = None,
    ) -> Result:
        """Fit each curve at these shared numbers, and then all together.

        Some `groups` may have `known` fits at these numbers, which are kept if better.
        """
        parameters, links = problem.parameters, problem.parameters.links
        assert links is not None
        blank = np.full((len(problem.Y), given.shape[1]), np.nan)
        values = parameters.clip(beside(links.imposed(blank, numbers), given))
        given = given.where(values[:1].isnan(), values[:1])
        own = problem._replace(parameters=parameters.apart(values))
        result = self._solved(own, self._with_ties(given))
        theta, is_fixed = result.theta, result.goodness.is_fixed
        if known is not None:
            is_better = known.objective < result.objective[groups]
            is_better &= (known.goodness.is_fixed == is_fixed[groups]).all(1)
            theta[groups] = np.where(is_better[:, None], known.theta, theta[groups])
        is_kept = is_fixed & ~parameters.fixed(theta.shape)  # each curve's own shift
        return self._joint(problem.keeping(theta, is_kept), theta)

    def _joint(self, problem: Problem, theta: np.ndarray) -> Result:
        """Fit all curves together from a start. Hard fits are repeated by QR."""
        start = problem.parameters.project(beside(theta, problem.Y))
        run = self.solver.run(problem, start)
        precise = problem._replace(linear=QRSolution)
        if not run.has_ended.any():
            run = self.solver.run(precise, start)
        return self._result(precise, run._replace(state=None))

    def _typical(self, problem: Problem, apart: Result) -> np.ndarray:
        """Return the shared numbers that come nearest to the curves' own values."""
        links, theta = problem.parameters.links, apart.theta
        assert links is not None
        is_good = self.judge.are_good(apart)
        weights = first = np.where(is_good, 1.0, 1e-3)[:, None] * np.isfinite(theta)
        for _ in range(_MEDIAN_ROUNDS):
            numbers = links.numbers(theta, weights)
            gaps = abs(theta - links.imposed(theta, numbers))
            weights = first / np.fmax(gaps + np.nanmedian(gaps, 0) / 10, 1e-150)
        return numbers


def _pilot(problem: Problem) -> np.ndarray:
    """Return a few curves from all over the map, and no empty ones if it has others."""
    is_seen = (problem.weigh(problem.Y) != 0).any(2) & problem.Y.isfinite().all(2)
    seen = np.flatnonzero(host(is_seen | ~is_seen.any()))
    return seen[np.linspace(0, len(seen) - 1, min(len(seen), _PILOT_CURVES), dtype=int)]
