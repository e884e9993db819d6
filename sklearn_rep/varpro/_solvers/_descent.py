"""The steps of block Frank-Wolfe and of projected L-BFGS, for one group."""

import math
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from ..._core import to_floats
from .._problem._problem import Point, Problem

# With no curvature known yet, L-BFGS first moves by this share of theta's length.
_FIRST_MOVE = 0.1
_MEMORY = 10  # the usual number of pairs, as in scipy
# A step must gain this share of what its slope promises. A stricter share than the
# usual 1e-4 turns down steps that have jumped across the minimum.
_SUFFICIENT_SHARE = 0.1
_LEAST_SHRINK = 0.1  # a parabola through a far trial is not trusted further
_MAX_TRIALS = 60  # more halvings than float64 has digits
# A step and its change of gradient at a smaller cosine say nothing of the curvature.
_MIN_COSINE = 1e-8


class Iterate(NamedTuple):
    point: Point
    loss: float
    penalty: float
    step: float = 0.5  # the length of the one that led here

    @classmethod
    def at(cls, problem: Problem, theta: Tensor) -> "Iterate":
        point = problem.evaluate(theta)
        return cls(point, *problem.loss(point))


# Each method yields its iterates with their gaps, while a step lowers the loss.
Steps = Iterator[tuple[Iterate, float]]


def frank_wolfe(problem: Problem, here: Iterate | None) -> Steps:
    """Step towards the vertex."""
    while here is not None:
        gradient = problem.gradient(here.point)[0]
        direction = problem.parameters.direction(here.point.theta[0], gradient)
        yield here, max(-float(gradient @ direction), 0.0)
        here = _line_search(problem, here, direction, gradient, min(2 * here.step, 1.0))


def projected_lbfgs(problem: Problem, here: Iterate | None) -> Steps:
    """Run L-BFGS on the part of the gradient that the constraints let through.

    Each step is projected onto the sets. One that then fails to descend gives way to a
    projected gradient step. With no constraint this is plain L-BFGS.
    """
    parameters, memory = problem.parameters, None
    while here is not None:
        x, gradient = here.point.theta[0], problem.gradient(here.point)[0]
        yield here, float(parameters.gap(x, gradient))
        memory = memory or _Curvature(
            _FIRST_MOVE * (float(x.norm()) or 1.0) / (float(gradient.norm()) or 1.0)
        )
        plain, passed = -memory.scale * gradient, gradient
        if parameters.is_constrained:
            plain = parameters.project(x + plain) - x
            passed = -plain / memory.scale
        direction = -memory.update(x, passed).inverse(passed)
        if parameters.is_constrained:
            direction = parameters.project(x + direction * (passed != 0)) - x
        if (found := _line_search(problem, here, direction, gradient, 1.0)) is None:
            memory.pairs.clear()
        here = found or _line_search(problem, here, plain, gradient, 1.0)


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
            sy, yy, ss = to_floats(s @ y, y @ y, s @ s)
            if sy > _MIN_COSINE * math.sqrt(yy * ss) and yy > 0:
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
    problem: Problem, here: Iterate, direction: Tensor, gradient: Tensor, step: float
) -> Iterate | None:
    """Backtrack by parabolas to a sufficient decrease; None if rounding hides any."""
    slope = float(gradient @ direction)
    noise = torch.finfo(problem.Y.dtype).eps * abs(here.loss)
    for _ in range(_MAX_TRIALS):
        if not -slope * step > noise:
            break
        # Rounding can carry a step just past a bound, where the basis may not exist.
        theta = problem.parameters.clip(here.point.theta.add(direction, alpha=step))
        trial = Iterate.at(problem, problem.parameters.tied(theta))
        if trial.loss < here.loss + _SUFFICIENT_SHARE * step * slope:
            return trial._replace(step=step)
        bend = 2 * (trial.loss - here.loss - slope * step)
        step *= max(-slope * step / bend, _LEAST_SHRINK)
    return None
