"""The fit of a built-in basis, which finds its own start."""

from functools import cached_property

import numpy as np
import torch
from sklearn.utils.extmath import randomized_svd
from torch import Tensor

from ..._core import to_numpy
from .._bases._mixture import Mixture
from .._linear import host
from .._problem._problem import Problem
from .._result._result import Result
from .._solvers import Run
from .._starts._search import StartSearch
from .._tables import beside
from ._given import FunctionPipeline


class BuiltInPipeline(FunctionPipeline):
    """What theta0 leaves open is searched, and the components end in order."""

    tol = 1e-7

    def _set_parameters(self, floors: np.ndarray | None = None) -> None:
        if self.X.shape[1] != 1:
            raise ValueError(
                f"{self.basis!r} needs X with one column, got {self.X.shape[1]}."
            )
        x, settings = host(self.X)[:, 0], self.settings
        may_add = settings.max_iter != 0 and not settings.are_classes
        self.basis, self.origin = self.basis._framed(x, may_add)
        self.function = self.basis
        self.mixture = mixture = Mixture(self.basis._parts)
        least = {part: part._floors(x) for part in mixture.parts}
        if any(least.values()):
            floors = np.array([least[p].get(n, -np.inf) for p, n in mixture.names])
        super()._set_parameters(floors)
        self.parameters = self.parameters._replace(**mixture.steps())
        self.rules = self.rules._replace(signed=mixture.signed())

    def _tried(self, start: Tensor | None = None) -> int:
        is_plain = not self.is_map and self.settings.offset is None
        # A start that is searched, or a single one, shows its faults in the fit.
        if start is None and (is_plain or _is_open(self.given)):
            return self.mixture.n_columns
        return super()._tried(start)

    def _is_too_large(self, n_free: int) -> bool:
        """Many targets add no information on theta once the columns span the rows."""
        is_alone = self.is_map or self.mixture.n_columns >= len(self.X)
        return n_free > len(self.X) * (1 if is_alone else self.data.y.shape[1])

    def _fit_targets(self, targets: slice) -> Result:
        if self.settings.offset is not None or not self.X.is_cpu:
            return super()._fit_targets(targets)
        # With no derivative from autograd, this saves a part of each operation's cost.
        with torch.inference_mode():
            return super()._fit_targets(targets)

    def _solved(self, problem: Problem, given: Tensor) -> Result:
        """Polish the best combination of candidates. Where that fails, search."""
        if not _is_open(given):
            return super()._solved(problem, given)
        start = None
        if self.model.offset is None:
            start = self._search.by_combinations(self._to_search(problem, given))
        if start is None:
            return self._searched(problem, given, self.settings.n_init)
        result = self._fit(problem, beside(start, self.X), self.settings.n_init)
        self._search_again(problem, given, result, self._has_failed(result))
        return result

    def _search_again(
        self, problem: Problem, given: Tensor, result: Result, marks: np.ndarray
    ) -> None:
        """Search for the marked groups' starts, and keep the fits that are better."""
        if len(again := np.flatnonzero(marks)):
            own = given if len(given) == 1 else given[again]
            self._improve(result, again, self._searched(problem.take(again), own))

    def _searched(self, problem: Problem, given: Tensor, n_init: int = 1) -> Result:
        """Fit from what is given, and from the best start for the rest."""
        theta, rivals = self._search.best(self._to_search(problem, given))
        if (offset := self.model.offset) is not None:
            self._tried(beside(theta[0], self.X))
            known = offset(beside(theta, self.X)).columns.nan_to_num(0.0, 0.0, 0.0)
            rest = self._to_search(problem._replace(Y=problem.Y - known), given)
            theta, rivals = self._search.best(rest)
        start = problem.parameters.project(beside(theta, self.X))
        result = self._fit(problem, start, n_init)
        if result.rivals is None:
            return result
        return result._replace(rivals=rivals, is_good=result.is_good & ~rivals.any(1))

    def _fit(self, problem: Problem, start: Tensor, n_init: int = 1) -> Result:
        result = super()._fit(problem, start, n_init)
        return result._replace(is_good=self.judge.are_good(result))

    def _restart(self, problem: Problem, first: Tensor) -> Tensor:
        curves = self._to_search(problem, first * torch.nan)
        return beside(self._search.draw(curves, self.random.numpy), first)

    def _ordered(self, problem: Problem, run: Run) -> Tensor:
        ordered = beside(self.mixture.ordered(host(run.theta)), run.theta)
        if not problem.parameters.is_constrained:
            return ordered
        return ordered.where(problem.parameters.contains(ordered)[:, None], run.theta)

    @cached_property
    def _search(self) -> StartSearch:
        return StartSearch(self.mixture, self.X[:, 0] - self.origin)

    def _to_search(self, problem: Problem, given: Tensor) -> Problem:
        """Return the curves to search in: of many targets, their leading directions."""
        if not np.isnan(host(given)).all():
            problem = problem._replace(parameters=problem.parameters.fixed_at(given))
        Y, root = problem.Y, problem.root
        if Y.shape[1] == 1 and not self.noise.follows_fit and problem.upper is None:
            return problem
        weights = problem.weights
        if Y.shape[1] > 1 and self.data.has_gaps:
            Y = Y.new_tensor(_bridged(to_numpy(self.X[:, 0]), Y[0], weights[0]))[None]
            weights = weights.amax(1, keepdim=True)
        root = root if root is None else weights.sqrt()
        if self.noise.follows_fit:
            first = self.noise.first_weights(Y, weights, self.order)
            root = (weights := weights * first.mean(1, keepdim=True)).sqrt()
        if Y.shape[1] > (rank := self.mixture.n_columns + 1):
            table, own = Y[0].numpy(force=True), to_numpy(weights[0, 0])
            if problem.rules.intercept:
                table = table - (table @ own / own.sum())[:, None]
            table = table if root is None else table * np.sqrt(own)
            _, values, right = randomized_svd(table, rank, n_iter=1, random_state=0)
            Y = Y.new_tensor(values[:, None] * right / np.sqrt(own))[None]
        return problem._replace(Y=Y, root=root, upper=None)


def _is_open(given: Tensor) -> bool:
    return bool(np.isnan(host(given)).any())


def _bridged(x: np.ndarray, Y: Tensor, weights: Tensor) -> np.ndarray:
    """Return the curves with each gap joined by a line."""
    order, curves = np.argsort(x), to_numpy(Y)
    for y, seen in zip(curves, to_numpy(weights > 0), strict=True):
        known = order[seen[order]]
        y[~seen] = np.interp(x[~seen], x[known], y[known])
    return curves
