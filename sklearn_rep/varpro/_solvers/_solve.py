"""Running a solver: its precision, restarts, and reweighting for counts."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from .._problem._parameters import Region
from .._problem._reduced import Point, Problem
from ._first_order import frank_wolfe, projected_lbfgs
from ._gauss_newton import gauss_newton
from ._result import Observer, Result

# Each solver with its default max_iter and tol.
SOLVERS = {
    "gauss-newton": (gauss_newton, 300, 1e-10),
    "lbfgs": (projected_lbfgs, 1000, 1e-8),
    "frank-wolfe": (frank_wolfe, 1000, 1e-6),
}

# A floor on the variance keeps a fitted count at or below zero from ruling the fit. It
# is a share of the mean count, which is first brought into this range.
_FLOOR_SHARE = 0.01
_FLOOR_COUNTS = (1e-3, 1.0)
# Digits beyond those that the next weights will change are wasted. So a round's
# tolerance is a share of the last change of the weights, and at most the first round's.
_FIRST_TOL = 1e-3
_TOL_PER_CHANGE = 1e-2
_MAX_ROUNDS = 40
# Small counts can make the weights swing. If their change does not fall to this share,
# they move half as far, down to the least share.
_SETTLING_RATE = 0.8
_LEAST_MOVE = 0.25
# Relative changes of the weights: one that no longer shows in the fit, and one that is
# small beside the fit's errors.
_SETTLED = 1e-5
_NEARLY_SETTLED = 1e-2


@dataclass
class Solver:
    name: str
    region: Region
    max_iter: int | None = None
    tol: float | None = None
    dtype: torch.dtype = torch.float64  # where the problem does not need QR
    observer: Observer | None = None

    def minimise(
        self, problem: Problem, starts: Iterable[Tensor], noise: str
    ) -> tuple[Problem, Result]:
        """Return the problem with its last weights, and the best run."""
        searched = replace(
            problem, precise=problem.precise or self.name == "gauss-newton"
        )
        if noise == "poisson":
            return self.poisson(searched, starts)
        dtype = torch.float64 if searched.needs_qr else self.dtype
        return problem, self.best_of(searched.lowered(dtype), starts)

    def run(self, problem: Problem, theta: Tensor, done: int = 0) -> Result:
        """Run from theta, for what is left of `max_iter` after `done` steps."""
        method, max_iter, tol = SOLVERS[self.name]
        max_iter = max_iter if self.max_iter is None else self.max_iter
        tol = tol if self.tol is None else self.tol
        return method(problem, self.region, theta, max_iter - done, tol, self.observer)

    def best_of(self, problem: Problem, starts: Iterable[Tensor]) -> Result:
        """Return the run with the least loss, among starts that are finite."""
        small = problem.compressed() if self.max_iter != 0 else problem
        usable = (start for start in starts if small.evaluate(start).solution)
        runs = (self.run(small, start) for start in usable)
        if best := min(runs, key=lambda run: run.point.loss, default=None):
            return best
        raise ValueError(
            "The loss is not finite at the start. Rescale X and y, or change theta0."
        )

    def poisson(
        self, problem: Problem, starts: Iterable[Tensor]
    ) -> tuple[Problem, Result]:
        """Weigh each cell by 1 / fitted count and refit, until the weights settle.

        The fixed point solves the Poisson likelihood equations. Returns the problem
        with its last weights.
        """
        root = problem.weigh(torch.ones_like(problem.Y[:, :1]))
        floor = _FLOOR_SHARE * problem.Y.mean(dim=0).clamp(*_FLOOR_COUNTS)
        variance = problem.Y.mean(dim=1, keepdim=True) + 1
        problem = replace(problem, root=root / variance.sqrt())
        half = None if self.max_iter is None else self.max_iter // 2
        result = replace(self, max_iter=half, tol=_FIRST_TOL).best_of(problem, starts)
        point = problem.evaluate(result.point.theta)
        share = 1.0
        change = math.inf
        for _ in range(_MAX_ROUNDS):
            expected = torch.maximum(_fitted(problem, point), floor)
            last = change
            change = float((1 - variance / expected).square().mean().sqrt())
            if not change < _SETTLING_RATE * last:
                share = max(share / 2, _LEAST_MOVE)
            variance = variance + share * (expected - variance)
            problem = replace(problem, root=root / variance.sqrt())
            tol = min(_TOL_PER_CHANGE * change, _FIRST_TOL)
            rough = replace(self, tol=max(tol, self.tol or 0.0))
            result = rough.run(problem, point.theta, result.n_iter).after(result)
            point = result.point
            if change < (_SETTLED if result.status == "converged" else _NEARLY_SETTLED):
                break
        return problem, result if change < _NEARLY_SETTLED else result.stop("stalled")


def _fitted(problem: Problem, point: Point) -> Tensor:
    assert point.solution is not None
    return point.design.detach() @ problem.extend(point.solution.coef).T
