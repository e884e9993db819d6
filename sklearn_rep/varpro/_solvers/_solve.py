"""Running a solver: its precision, restarts, and reweighting."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from .._problem._noise import Noise
from .._problem._parameters import Region
from .._problem._reduced import Problem
from ._first_order import frank_wolfe, projected_lbfgs
from ._gauss_newton import gauss_newton
from ._result import Observer, Result

# Each solver with its default max_iter and tol.
SOLVERS = {
    "gauss-newton": (gauss_newton, 300, 1e-10),
    "lbfgs": (projected_lbfgs, 1000, 1e-8),
    "frank-wolfe": (frank_wolfe, 1000, 1e-6),
}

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
        self,
        problem: Problem,
        starts: Iterable[Tensor],
        noise: Noise,
        order: Tensor | None,
    ) -> tuple[Problem, Result]:
        """Return the problem with its last weights, and the best run."""
        searched = replace(
            problem, precise=problem.precise or self.name == "gauss-newton"
        )
        if noise.follows_fit:
            return self.reweighted(searched, starts, noise, order)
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

    def reweighted(
        self,
        problem: Problem,
        starts: Iterable[Tensor],
        noise: Noise,
        order: Tensor | None,
    ) -> tuple[Problem, Result]:
        """Weigh each cell as the fit suggests and refit, until the weights settle.

        For counts, the fixed point solves the likelihood equations. Returns the
        problem with its last weights.
        """
        root = problem.weigh(torch.ones_like(problem.Y[:, :1]))
        Y, weights = problem.Y.T, root.square().T
        variance = 1 / noise.first_weights(Y, weights, order).T
        problem = replace(problem, root=root / variance.sqrt())
        half = None if self.max_iter is None else self.max_iter // 2
        result = replace(self, max_iter=half, tol=_FIRST_TOL).best_of(problem, starts)
        point = problem.evaluate(result.point.theta)
        share = 1.0
        change = math.inf
        for _ in range(_MAX_ROUNDS):
            residual = Y - problem.fitted(point).T
            expected = (
                1 / noise.weigh(Y, residual, noise.level(Y, residual, weights))[1].T
            )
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
