"""The fit of a built-in basis, which finds its own start."""

from functools import cached_property
from itertools import compress

import numpy as np
import torch
from sklearn.utils.extmath import randomized_svd
from torch import Tensor

from ..._core import to_numpy
from .._bases._components import mixture_of
from .._bases._mixture import Mixture
from .._linear import QRSolution, host
from .._parameters._roles import mentioned
from .._problem._problem import Problem
from .._result._result import Result
from .._solvers import GaussNewton, Run
from .._starts._arranged import Arrangements, best_way
from .._starts._given import check_inside
from .._starts._search import StartSearch
from .._tables import beside
from ._given import FunctionPipeline
from ._named import LEAST_POSITIVE


class BuiltInPipeline(FunctionPipeline):
    """What theta0 leaves open is searched, and the components end in order."""

    tol = 1e-7
    limits: np.ndarray | None = None  # the bounds without any floors

    def _set_parameters(self) -> None:
        settings, x = self.settings, self.basis._x(self.X)
        if x.ndim == 1 and self.X.shape[1] != 1:
            raise ValueError(
                f"{self.basis!r} needs X with one column, got {self.X.shape[1]}."
            )
        may_add = settings.max_iter != 0 and not settings.are_classes
        named = mentioned(settings.fixed, settings.tied, settings.share_theta)
        self.basis, self.origin = self.basis._framed(x, may_add, named)
        self.function = self.basis
        self.mixture = mixture = Mixture(self.basis._parts)
        super()._set_parameters()
        self.parameters = self.parameters._replace(**mixture.steps())
        self.rules = self.rules._replace(signed=mixture.signed())
        self._narrow(host(x))

    def _narrow(self, x: np.ndarray) -> None:
        """Add the basis's own bounds and starts, and its floors where there is room."""
        mixture, size = self.mixture, self.layout.size
        if not any(p._bounds() or p._starts() or p._floors(x) for p in mixture.parts):
            return
        box = self.parameters.box(size)
        own = mixture.by_entry(lambda part: part._bounds(), (-np.inf, np.inf)).T
        self.limits = box = np.stack([np.fmax(box[0], own[0]), np.fmin(box[1], own[1])])
        if (is_empty := box[0] > box[1]).any():
            name = next(compress(self.layout.labels(), is_empty))
            raise ValueError(f"constraint leaves {name} no value within its own range.")
        check_inside(self.parameters.within(box), self.given)
        starts = mixture.by_entry(lambda part: part._starts(), np.nan)
        self.given = self.given.where(~self.given.isnan(), beside(starts, self.X))
        floors = mixture.by_entry(lambda part: part._floors(x), -np.inf)
        self.parameters = self.parameters.within(np.stack([floors.clip(*box), box[1]]))

    def _limits(self) -> np.ndarray:
        least = np.where(self.mixture.marks("_positive"), LEAST_POSITIVE, -np.inf)
        lower, upper = super()._limits() if self.limits is None else self.limits
        return np.stack([np.fmax(lower, least), upper])

    def _set_roles(self) -> None:
        super()._set_roles()
        if self.rules.held:
            self.mixture = mixture_of(self.basis, self.layout)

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
        if self.model.offset is None and not self._is_arranged:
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
        theta, rivals = self._found(problem, given)
        if (offset := self.model.offset) is not None:
            self._tried(beside(theta[0], self.X))
            known = offset(beside(theta, self.X)).columns.nan_to_num(0.0, 0.0, 0.0)
            theta, rivals = self._found(problem, given, known)
        start = problem.started(beside(theta, self.X))
        result = self._fit(problem, start, n_init)
        if result.rivals is None:
            return result
        return result._replace(rivals=rivals, is_good=result.is_good & ~rivals.any(1))

    def _found(
        self, problem: Problem, given: Tensor, offset: Tensor | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the best start beside any offset, and the entries in doubt."""
        rest = problem if offset is None else problem._replace(Y=problem.Y - offset)
        theta, rivals = self._search.best(self._to_search(rest, given))
        if not self._is_arranged and (
            self.roles is None or np.array_equal(self.mixture.ordered(theta), theta)
        ):
            return theta, rivals
        ways = self._arrangements.ways(theta, np.random.default_rng(0))
        if self.noise.follows_fit:
            problem = problem.steady(self.order)
        if not isinstance(self.solver, GaussNewton):
            problem = problem._replace(linear=QRSolution)
        theta = best_way(self._held(problem, given), self.mixture, ways)
        return theta, np.zeros(theta.shape, bool)

    def _fit(self, problem: Problem, start: Tensor, n_init: int = 1) -> Result:
        result = super()._fit(problem, start, n_init)
        return result._replace(is_good=self.judge.are_good(result))

    def _restart(self, problem: Problem, first: Tensor) -> Tensor:
        curves = self._to_search(problem, first * torch.nan)
        theta = self._search.draw(curves, rng := self.random.numpy)
        if self._is_arranged:
            theta = rng.choice(self._arrangements.ways(theta, rng))
        return beside(theta, first)

    def _ordered(self, problem: Problem, run: Run) -> Tensor:
        ordered = beside(self.mixture.ordered(host(run.theta)), run.theta)
        if not problem.parameters.is_constrained:
            return ordered
        return ordered.where(problem.parameters.contains(ordered)[:, None], run.theta)

    @cached_property
    def _search(self) -> StartSearch:
        mixture = self._arrangements.plain if self._is_arranged else self.mixture
        return StartSearch(mixture, self.basis._x(self.X) - self.origin)

    @cached_property
    def _arrangements(self) -> Arrangements:
        return Arrangements(self.mixture)

    @cached_property
    def _is_arranged(self) -> bool:
        """Whether the model tells its components apart by more than their bounds."""
        is_named = self.parameters.ties is not None or self.rules.span is not None
        return is_named or any(p._stand_in() is not p for p in self.mixture.parts)

    def _held(self, problem: Problem, given: Tensor) -> Problem:
        """Fix what is given. Coefficients that are a part of theta need no start."""
        values = host(given)
        marks = ~np.isnan(values)
        marks[:, marks.shape[1] - len(self.rules.held) :] = False
        return problem.keeping(values, marks) if marks.any() else problem

    def _to_search(self, problem: Problem, given: Tensor) -> Problem:
        """Return the curves to search in: of many targets, their leading directions."""
        problem = self._held(problem, given)
        if self._is_arranged:
            parameters = self._arrangements.bounds(problem.parameters)
            problem = problem._replace(parameters=parameters)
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
