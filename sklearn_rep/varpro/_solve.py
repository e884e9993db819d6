"""Running a solver: its choice, restarts, and reweighting for counts."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ._first_order import frank_wolfe, projected_lbfgs
from ._gauss_newton import gauss_newton
from ._parameters import Region
from ._problem import Point, Problem
from ._result import Observer, Result

# Each solver with its default max_iter and tol.
SOLVERS = {
    "gauss-newton": (gauss_newton, 300, 1e-10),
    "lbfgs": (projected_lbfgs, 1000, 1e-8),
    "frank-wolfe": (frank_wolfe, 1000, 1e-6),
}


@dataclass
class Solver:
    name: str
    region: Region
    max_iter: int | None = None
    tol: float | None = None
    observer: Observer | None = None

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
        # A floor on the variance keeps a fitted count at or below zero from ruling the
        # fit.
        floor = 0.01 * problem.Y.mean(dim=0).clamp(1e-3, 1.0)
        variance = problem.Y.mean(dim=1, keepdim=True) + 1
        problem = replace(problem, root=root / variance.sqrt())
        half = None if self.max_iter is None else self.max_iter // 2
        result = replace(self, max_iter=half, tol=1e-3).best_of(problem, starts)
        point, share, change = problem.evaluate(result.point.theta), 1.0, math.inf
        for _ in range(40):
            expected = torch.maximum(_fitted(problem, point), floor)
            last, change = (
                change,
                float((1 - variance / expected).square().mean().sqrt()),
            )
            # Small counts can make the weights swing, which shorter moves damp.
            share = share if change < 0.8 * last else max(share / 2, 0.25)
            variance = variance + share * (expected - variance)
            problem = replace(problem, root=root / variance.sqrt())
            # Digits beyond those that the next weights will change are wasted.
            rough = replace(self, tol=max(1e-2 * min(change, 0.1), self.tol or 0.0))
            result = rough.run(problem, point.theta, result.n_iter).after(result)
            point = result.point
            if change < (1e-5 if result.status == "converged" else 1e-2):
                break
        return problem, result if change < 1e-2 else result.stop("stalled")


def _fitted(problem: Problem, point: Point) -> Tensor:
    assert point.solution is not None
    return point.design.detach() @ problem.extend(point.solution.coef).T
