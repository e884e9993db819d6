"""The fit of a built-in basis, which finds its own start."""

from functools import cached_property

import numpy as np
import torch
from sklearn.utils.extmath import randomized_svd
from torch import Tensor

from ..._core import to_numpy
from .._bases._mixture import Mixture
from .._problem._problem import Problem
from .._result._result import Result
from .._solvers import Run
from .._starts._search import StartSearch
from ._given import N_EXAMPLES, FunctionPipeline


class BuiltInPipeline(FunctionPipeline):
    """What theta0 leaves open is searched, and the components end in order."""

    tol = 1e-7

    def _set_parameters(self, floors: np.ndarray | None = None) -> None:
        if self.X.shape[1] != 1:
            raise ValueError(
                f"{self.basis!r} needs X with one column, got {self.X.shape[1]}."
            )
        x = to_numpy(self.X[:, 0])
        self.basis, self.origin = self.basis._framed(x)
        self.function = self.basis
        self.mixture = mixture = Mixture(self.basis._parts)
        least = {part: part._floors(x) for part in mixture.parts}
        if any(least.values()):
            names = mixture.names()
            floors = np.array([least[part].get(name, -np.inf) for part, name in names])
        super()._set_parameters(floors)
        self.parameters = self.parameters._replace(**mixture.steps(self.X))
        self.rules = self.rules._replace(signed=mixture.signed())
        self.is_searched = bool(self.given.isnan().any())

    def _tried(self, start: Tensor | None = None) -> int:
        is_plain = not self.is_map and self.settings.offset is None
        # A start that is searched, or a single one, shows its faults in the fit.
        if start is None and (self.is_searched or is_plain):
            return self.mixture.n_columns
        return super()._tried(start)

    def _fit_targets(self, targets: slice) -> Result:
        # With no derivative from autograd, this saves a part of each operation's cost.
        with torch.inference_mode(self.settings.offset is None), torch.no_grad():
            return super()._fit_targets(targets)

    def _start(self, problem: Problem, given: Tensor) -> Tensor:
        if not self.is_searched:
            return super()._start(problem, given)
        if self._examples is not None:
            return self._nearest(problem, self._examples)
        return self._searched(problem, given)

    def _second_start(self, problem: Problem, fits: np.ndarray) -> Tensor | None:
        if not self.is_searched:
            return super()._second_start(problem, fits)
        return None if self._examples is None else self._searched(problem, self.given)

    def _restart(self, problem: Problem, first: Tensor) -> Tensor:
        return self._search.draw(self._to_search(problem), self.random.numpy)

    def _ordered(self, problem: Problem, run: Run) -> Tensor:
        ordered = self.mixture.ordered(run.theta)
        if not problem.parameters.is_constrained:
            return ordered
        return ordered.where(problem.parameters.contains(ordered)[:, None], run.theta)

    @cached_property
    def _search(self) -> StartSearch:
        return StartSearch(self.mixture, self.X[:, 0] - self.origin)

    def _searched(self, problem: Problem, given: Tensor) -> Tensor:
        """Return a start for each group: what is given, and the best for the rest."""
        if not given.isnan().all():
            problem = problem._replace(parameters=problem.parameters.fixed_at(given))
        theta = self._search.best(self._to_search(problem))
        if (offset := self.model.offset) is not None:
            self._tried(theta[0])
            problem = problem._replace(Y=problem.Y - offset(theta).columns)
            theta = self._search.best(self._to_search(problem))
        return self.parameters.project(theta)

    def _to_search(self, problem: Problem) -> Problem:
        """Return the curves to search in: of many targets, their leading directions."""
        Y, weights = problem.Y, problem.weights
        if Y.shape[1] > 1 and self.data.has_gaps:
            Y = Y.new_tensor(_bridged(to_numpy(self.X[:, 0]), Y[0], weights[0]))[None]
            weights = weights.amax(1, keepdim=True)
        root = problem.root if problem.root is None else weights.sqrt()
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

    @cached_property
    def _examples(self) -> Tensor | None:
        """Some curves' fitted thetas, if these can save the search for the others."""
        n_targets = self.data.y.shape[1]
        is_large = self.is_map and n_targets > 2 * N_EXAMPLES and self.solver.max_iter
        is_plain = self.model.offset is None and self.given.isnan().all()
        if not (is_large and is_plain and self.mixture.has_one_valley):
            return None
        # They come from all over y. Most vary much, as an image may be dark.
        spaced = np.linspace(0, n_targets - 1, N_EXAMPLES**2).astype(int)
        order = np.argsort(np.ptp(self.data.curves(spaced)[0], axis=1))
        ranks = (len(order) - 1) * np.linspace(0, 1, N_EXAMPLES + 1)[1:] ** 0.25
        chosen = np.unique(spaced[order[ranks.astype(int)]])
        problem = self.posed(self.data, self.model, chosen)
        result = self._fit(problem, self._searched(problem, self.given))
        is_good = self.judge.are_good(result)
        return self.X.new_tensor(result.theta[is_good]) if is_good.any() else None


def _bridged(x: np.ndarray, Y: Tensor, weights: Tensor) -> np.ndarray:
    """Return the curves with each gap joined by a line."""
    order, curves = np.argsort(x), to_numpy(Y)
    for y, seen in zip(curves, to_numpy(weights > 0), strict=True):
        known = order[seen[order]]
        y[~seen] = np.interp(x[~seen], x[known], y[known])
    return curves
