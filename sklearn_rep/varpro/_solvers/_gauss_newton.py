"""Trust-region Gauss-Newton on the projected residual, free or in a box."""

import math

import numpy as np
from scipy.optimize import lsq_linear
from torch import Tensor

from .._problem._jacobian import Linearisation, linearise
from .._problem._linear import EPS, ROUNDINGS, QRSolution
from .._problem._parameters import Region
from .._problem._reduced import Point, Problem
from ._result import Observer, Result

# The textbook trust region (Nocedal and Wright, chapter 4). By the share of its
# predicted gain that a step achieves, it is taken, and the radius shrinks or doubles.
_ACCEPTED = 1e-4
_POOR = 0.25
_GOOD = 0.75
_SHRINK_AFTER_GAIN = 0.5
_SHRINK_AFTER_LOSS = 0.25
# A share of the residual: the least first radius, and Bates and Watts's offset at which
# a fit that cannot go on counts as converged.
_SMALL_OFFSET = 1e-3
# Steps below the loss's noise go on while each shrinks to at least this share.
_POLISHING_RATE = 0.95
# A step need not have the radius exactly, and Newton gets near it in a few steps.
_RADIUS_SLACK = 1.05
_MAX_NEWTON_STEPS = 50
# A size under this share of what it is compared with is rounding error.
_NEGLIGIBLE = 1e-12


def gauss_newton(
    problem: Problem,
    region: Region,
    theta: Tensor,
    max_iter: int,
    tol: float,
    observer: Observer | None = None,
) -> Result:
    """Iterate until a full step would move the fit by under `tol` of the residual.

    That test, Bates and Watts's relative offset, does not depend on the units or the
    origin of theta. Steps are measured in the Jacobian's largest column norms so far
    (More 1978).
    """
    point = problem.evaluate(theta)
    result = Result(point, observer)
    lower, upper = region.bounds()
    scale = np.zeros(region.size)
    radius = 0.0
    last_offset = math.inf
    while True:
        model = linearise(problem, point)
        x = point.theta.cpu().numpy()
        g = model.gradient
        norms = np.linalg.norm(model.factor, axis=0)
        result.record(point, region.gap(point.theta, theta.new_tensor(g)))
        if not (np.isfinite(norms).all() and np.isfinite(g).all()):
            return result.stop("stalled")
        scale = np.maximum(scale, norms)
        blocked = ((x <= lower) & (g >= 0)) | ((x >= upper) & (g <= 0))
        # An effect that the coefficients absorb leaves only rounding in its column.
        free = ~blocked & (norms > _NEGLIGIBLE * model.sensitivity)
        if not free.any():
            return result.stop("converged")
        steps = _Steps(model, free, scale, lower - x, upper - x)
        length = math.sqrt(2 * point.loss)
        rounding = _rounding(problem, point, model)
        noise = rounding * (length + rounding)
        # Below the loss's noise, steps are taken on trust for as long as they shrink.
        polishing = steps.offset**2 / 2 <= noise
        if steps.offset <= tol * length or (
            polishing and steps.offset >= _POLISHING_RATE * last_offset
        ):
            return result.stop("converged")
        if result.n_iter >= max_iter:
            return result.stop("converged" if polishing else "max_iter")
        last_offset = steps.offset
        radius = radius or max(float(np.linalg.norm(scale * x)), _SMALL_OFFSET * length)
        while True:
            step = steps.within(radius)
            size = float(np.linalg.norm(scale * step))
            predicted = -g @ step - np.square(model.factor @ step).sum() / 2
            trial = problem.evaluate(theta.new_tensor(_land(x, step, lower, upper)))
            gain = point.loss - trial.loss
            if polishing and gain >= -noise:
                break
            if gain < _POOR * predicted:
                radius = min(radius, size) * (
                    _SHRINK_AFTER_GAIN if gain > 0 else _SHRINK_AFTER_LOSS
                )
            elif gain > _GOOD * predicted:
                radius = max(radius, 2 * size)
            if gain > _ACCEPTED * max(predicted, 0):
                break
            if not predicted > noise:
                close = polishing or steps.offset <= _SMALL_OFFSET * length
                return result.stop("converged" if close else "stalled")
        point = trial


class _Steps:
    """The minimisers of one Gauss-Newton model, in the box, for any radius."""

    def __init__(
        self,
        model: Linearisation,
        free: np.ndarray,
        scale: np.ndarray,
        lower: np.ndarray,
        upper: np.ndarray,
    ) -> None:
        self.free = free
        self.scale = scale[free]
        self.lower = lower[free] * self.scale
        self.upper = upper[free] * self.scale
        _, values, right = np.linalg.svd(
            model.factor[:, free] / self.scale, full_matrices=False
        )
        kept = values > _NEGLIGIBLE * values[0]
        self.values = values[kept]
        self.right = right[kept]
        self.residual = self.right @ (model.gradient[free] / self.scale) / self.values
        self.offset = float(np.linalg.norm(self.residual))

    def within(self, radius: float) -> np.ndarray:
        damping = self._damping(radius)
        scaled = -self.right.T @ (
            self.values * self.residual / (self.values**2 + damping)
        )
        if np.any((scaled < self.lower) | (scaled > self.upper)):
            ridge = math.sqrt(damping) * np.eye(len(scaled))
            matrix = np.vstack([self.values[:, None] * self.right, ridge])
            # bvls has absolute tolerances, so it gets a right-hand side of length 1.
            target = np.append(-self.residual / self.offset, np.zeros(len(scaled)))
            bounds = self.lower / self.offset, self.upper / self.offset
            scaled = (
                self.offset * lsq_linear(matrix, target, bounds, "bvls", tol=1e-14).x
            )
            scaled *= radius / max(float(np.linalg.norm(scaled)) / 2, radius)
        step = np.zeros(len(self.free))
        step[self.free] = scaled / self.scale
        return step

    def _damping(self, radius: float) -> float:
        """Find the damping whose step has this length, by Newton on 1 / length."""
        damping = 0.0
        for _ in range(_MAX_NEWTON_STEPS):
            shifted = self.values**2 + damping
            step = self.values * self.residual / shifted / radius
            length = float(np.linalg.norm(step))
            if length <= _RADIUS_SLACK:
                break
            damping += (length - 1) / float(np.sum((step / length) ** 2 / shifted))
        return damping


def _land(
    x: np.ndarray, step: np.ndarray, lower: np.ndarray, upper: np.ndarray
) -> np.ndarray:
    """Return x + step, exactly on any bound that it reaches to rounding."""
    reach = _NEGLIGIBLE * np.abs(step)
    return np.where(
        x + step - reach <= lower,
        lower,
        np.where(x + step + reach >= upper, upper, x + step),
    )


def _rounding(problem: Problem, point: Point, model: Linearisation) -> float:
    """Estimate the norm of the rounding error in the residual."""
    solution = point.solution
    assert isinstance(solution, QRSolution)
    terms = float((solution.coef * solution.scale * solution.R.norm(dim=1)).norm())
    moved = float(np.linalg.norm(model.sensitivity * point.theta.cpu().numpy()))
    return ROUNDINGS * EPS * (problem.target_norm + terms + moved)
