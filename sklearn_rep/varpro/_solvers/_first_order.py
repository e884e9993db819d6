"""Solvers that need only the gradient: block Frank-Wolfe and projected L-BFGS."""

import math
from collections import deque

import torch
from torch import Tensor

from .._problem._parameters import Region
from .._problem._reduced import Point, Problem
from ._result import Observer, Result, Status

# With no curvature known yet, L-BFGS first moves by this share of theta's length.
_FIRST_MOVE = 0.1
_MEMORY = 10  # the usual number of pairs, as in scipy
# A step must gain this share of what its slope promises. A stricter share than the
# usual 1e-4 turns down steps that have jumped across the minimum.
_SUFFICIENT_SHARE = 0.1
_LEAST_SHRINK = 0.1  # a parabola through a far trial is not trusted further
_MAX_TRIALS = 60  # more halvings than float64 has digits
# Where rounding ends the search, a gap under this share of the first is a minimum.
_NEAR_ENOUGH = 1e-3
# A step and its change of gradient at a smaller cosine say nothing of the curvature.
_MIN_COSINE = 1e-8


def frank_wolfe(
    problem: Problem,
    region: Region,
    theta: Tensor,
    max_iter: int,
    tol: float,
    observer: Observer | None = None,
) -> Result:
    """Step towards the vertex until the gap is `tol` times its first value."""
    point = problem.evaluate(theta)
    step = 0.5
    result = Result(point, observer)
    while True:
        gradient = problem.gradient(point)
        direction = region.direction(point.theta, gradient)
        gap = max(-float(gradient @ direction), 0.0)
        result.record(point, gap)
        if status := _finished(result, max_iter, tol):
            return result.stop(status)
        found = _line_search(
            problem, region, point, direction, -gap, min(2 * step, 1.0)
        )
        if found is None:
            return result.stop(_at_rounding(result))
        point, step = found


def projected_lbfgs(
    problem: Problem,
    region: Region,
    theta: Tensor,
    max_iter: int,
    tol: float,
    observer: Observer | None = None,
) -> Result:
    """Run L-BFGS on the part of the gradient that the constraints let through.

    Each step is projected onto the region. One that then fails to descend gives way to
    a projected gradient step. With no constraint this is plain L-BFGS.
    """
    point = problem.evaluate(theta)
    result = Result(point, observer)
    gradient = problem.gradient(point)
    memory = _Curvature(
        _FIRST_MOVE * (float(theta.norm()) or 1.0) / (float(gradient.norm()) or 1.0)
    )
    while True:
        x = point.theta
        result.record(point, region.gap(x, gradient))
        if status := _finished(result, max_iter, tol):
            return result.stop(status)
        plain = -memory.scale * gradient
        if region.parts:
            plain = region.project(x + plain) - x
        passed = -plain / memory.scale if region.parts else gradient
        direction = -memory.update(x, passed).inverse(passed)
        if region.parts:
            direction = region.project(x + direction * (passed != 0)) - x
        found = _line_search(
            problem, region, point, direction, float(gradient @ direction), 1.0
        )
        if found is None:
            memory.pairs.clear()
            found = _line_search(
                problem, region, point, plain, float(gradient @ plain), 1.0
            )
        if found is None:
            return result.stop(_at_rounding(result))
        point = found[0]
        gradient = problem.gradient(point)


class _Curvature:
    """The limited-memory estimate of the inverse Hessian."""

    def __init__(self, scale: float) -> None:
        self.scale = scale
        self.pairs: deque[tuple[Tensor, Tensor, float]] = deque(maxlen=_MEMORY)
        self.last: tuple[Tensor, Tensor] | None = None

    def update(self, x: Tensor, gradient: Tensor) -> "_Curvature":
        if self.last is not None:
            s = x - self.last[0]
            y = gradient - self.last[1]
            sy = float(s @ y)
            yy = float(y @ y)
            if sy > _MIN_COSINE * math.sqrt(yy * float(s @ s)) and yy > 0:
                self.pairs.append((s, y, 1 / sy))
                self.scale = sy / yy
            else:  # The loss is concave along the last step, so it was too short.
                self.pairs.clear()
                self.scale *= 2
        self.last = x, gradient
        return self

    def inverse(self, q: Tensor) -> Tensor:
        weights = []
        for s, y, rho in reversed(self.pairs):
            weights.append(s @ q)
            q = torch.addcmul(q, y, weights[-1], value=-rho)
        q = self.scale * q
        for (s, y, rho), weight in zip(self.pairs, reversed(weights), strict=True):
            q = torch.addcmul(q, s, weight - y @ q, value=rho)
        return q


def _line_search(
    problem: Problem,
    region: Region,
    point: Point,
    direction: Tensor,
    slope: float,
    step: float,
) -> tuple[Point, float] | None:
    """Backtrack by parabolas to a sufficient decrease; None if rounding hides any."""
    noise = torch.finfo(problem.Y.dtype).eps * point.loss
    for _ in range(_MAX_TRIALS):
        if not -slope * step > noise:
            break
        theta = point.theta + step * direction
        # Rounding can carry a step to a bound just past it, where the basis may not
        # exist.
        trial = problem.evaluate(
            region.project(theta) if region.parts and region.is_box else theta
        )
        if trial.loss < point.loss + _SUFFICIENT_SHARE * step * slope:
            return trial, step
        step *= max(
            -slope * step / (2 * (trial.loss - point.loss - slope * step)),
            _LEAST_SHRINK,
        )
    return None


def _finished(result: Result, max_iter: int, tol: float) -> Status | None:
    gaps = result.history["gap"]
    if gaps[-1] <= tol * gaps[0]:
        return "converged"
    return "max_iter" if result.n_iter >= max_iter else None


def _at_rounding(result: Result) -> Status:
    """Tell a minimum that is found to rounding from a search that is stuck."""
    gaps = result.history["gap"]
    return (
        "converged"
        if gaps[-1] <= _NEAR_ENOUGH * max(gaps[0], result.point.loss)
        else "stalled"
    )
