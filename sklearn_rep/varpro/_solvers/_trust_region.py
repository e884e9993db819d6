"""Trust-region Gauss-Newton in a box. Each group has its own radius and stop.

Callers silence numpy's floating-point warnings: a group that is not finite runs along.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from .._linear import EPS, ROUNDINGS, Linearisation, combined, dot, squared
from .._parameters._moves import Moves
from .._problem._problem import Problem
from .._tables import beside, joined, take, where

# The textbook trust region (Nocedal and Wright, chapter 4). By the share of its
# promised gain that a step achieves, the radius shrinks or doubles.
_POOR = 0.25
_GOOD = 0.75
_SHRINK_AFTER_GAIN = 0.5
_SHRINK_AFTER_LOSS = 0.25
# A step need not have the radius exactly, and Newton gets near it in a few steps. In a
# hard fit its path starts from rounding errors, which a loose end would pass on.
_RADIUS_SLACK = 1.5
_PRECISE_SLACK = 1 + 1e-6
_MAX_NEWTON_STEPS = 20
# Steps below the loss's noise go on while each is under this share of all before it.
_SHRINKING = 0.9
# A fit has ended if a full step would move it by less than this share of the residual,
# or by this multiple of the residual's rounding.
_SMALL_OFFSET = 1e-3
_SMALL_ROUNDINGS = 1e3
# The groups of one evaluation hold about so many values, which stay in a CPU's cache.
_CACHED_CELLS = 2**19


class Working(NamedTuple):
    """The least squares that stand in for a loss whose weights follow the fit."""

    Y: Tensor
    root: Tensor | None
    fitted: Any = None
    change: Any = None  # of the fit, to its solution at a fixed theta
    gain: Any = None


class State(NamedTuple):
    """Each group's parameters, and the quadratic model of its loss there."""

    theta: np.ndarray
    coef: np.ndarray
    loss: np.ndarray  # infinite where the model is not finite
    model: Linearisation
    working: Any = None

    @property
    def terms(self) -> np.ndarray:
        """The squared size of each column's term in the fit."""
        return np.einsum("gtm,gtm,gtm->gm", self.coef, self.coef, self.model.sizes)


class Step(NamedTuple):
    """Where each group would go next. Gains are twice the fall of the loss."""

    theta: np.ndarray
    working: Working | None
    size: np.ndarray
    gain: np.ndarray
    offset: np.ndarray  # the gain of a step that no radius holds back


class Stop(NamedTuple):
    groups: np.ndarray
    n_steps: np.ndarray
    has_ended: np.ndarray  # at a minimum, whatever stopped the search


def evaluate(
    problem: Problem, theta: np.ndarray, working: Working | None = None
) -> State:
    """Return the state at theta, with the coefficients eliminated.

    Where the weights follow the fit, they solve the `working` problem of an earlier
    fit, which is a Newton step. The state then holds the next such problem.
    """
    (n_groups, p), Y = theta.shape, problem.Y
    size = max(1, _CACHED_CELLS // (2 * (p + 1) * Y.shape[2]))
    if n_groups > size and Y.is_cpu:
        blocks = (slice(i, i + size) for i in range(0, n_groups, size))
        return joined(
            [evaluate(problem.take(b), *take((theta, working), b)) for b in blocks]
        )
    at = beside(theta, Y)
    design = problem.design(at)
    if working is None:
        point = problem.evaluate(at, design)
        model, coef = problem.read(point, point.coef)
        return State(theta, coef, np.fmin(model.squares / 2, np.inf), model)
    coef = problem._replace(Y=working.Y, root=working.root).evaluate(at, design).coef
    fitted = design.fitted(coef)
    cost, factors, residual = problem.noise.newton(Y, Y - fitted, problem.level)
    loss = problem.weigh(problem.weigh(cost)).sum((1, 2)) + problem.penalty(at, coef)
    newton = problem.reweighted(factors)._replace(Y=fitted + residual)
    point = newton.evaluate(at, design)
    change = combined(point.coef - coef, design.columns)
    gain = squared(newton.weigh(change), (1, 2))
    model, coef, loss, gain = newton.read(point, coef, loss, gain)
    working = Working(newton.Y, newton.root, fitted, change, gain)
    return State(theta, coef, np.fmin(loss, np.inf), model, working)


def minimise(
    problem: Problem,
    state: State,
    budget: np.ndarray,
    tol: float,
    observer: Callable[[State], object] | None = None,
) -> tuple[State, Stop]:
    """Step until each group's next step is under `tol` of its residual.

    That test, Bates and Watts's relative offset, does not depend on the units or the
    origin of theta. Steps are measured in the Jacobian's largest column norms so far
    (More 1978). A group takes at most its `budget` of steps.
    """
    groups, moves = np.arange(len(budget)), problem.parameters.moves()
    metric, small = abs(state.model.normal.diagonal(0, 1, 2)), max(tol, _SMALL_OFFSET)
    radius = np.maximum(dot(metric, state.theta**2), small**2 * state.model.squares)
    radius = radius if state.working is None else np.maximum(radius, state.working.gain)
    radius, last = np.sqrt(radius), np.full(len(radius), np.inf)
    is_precise = problem.linear.is_precise
    done: list[tuple[State, Stop]] = []
    for n_steps in count():
        metric = np.maximum(metric, state.model.normal.diagonal(0, 1, 2))
        step = propose(moves, state, metric, radius, is_precise)
        squares = state.model.squares
        if not n_steps or is_precise:  # where the last digits count
            rounding = squared_rounding(state)
        noise = np.sqrt(rounding) * np.sqrt(squares)
        least = np.maximum(rounding + tol**2 * squares, noise * (step.offset > last))
        goes_on = (step.gain > least) & (budget > n_steps)
        if (n_left := np.count_nonzero(goes_on)) < len(groups):
            is_near = has_arrived(step.offset, squares, rounding, tol)
            end = state, Stop(groups, np.full(len(groups), n_steps), is_near)
            done.append(take(end, np.flatnonzero(~goes_on)) if n_left else end)
            if not n_left:
                break
            left = np.flatnonzero(goes_on)
            problem = problem.take(left)
            moves = problem.parameters.moves()
            state, step, noise, rounding = take((state, step, noise, rounding), left)
            groups, metric, radius, last, budget = take(
                (groups, metric, radius, last, budget), left
            )
        trial = evaluate(problem, step.theta, step.working)
        share = 2 * (state.loss - trial.loss + noise) / step.gain
        last = np.minimum(last, _SHRINKING * step.offset)
        grown = np.maximum(radius, 2 * step.size)
        if np.count_nonzero(share > _GOOD) == len(share):
            state, radius = trial, grown
        else:
            state = where(share > 0, trial, state)
            shrink = np.where(share > 0, _SHRINK_AFTER_GAIN, _SHRINK_AFTER_LOSS)
            radius = np.where(share > _POOR, radius, shrink * step.size)
            radius = np.where(share > _GOOD, grown, radius)
        if observer is not None:
            observer(state)
    end = joined(done)
    return end if len(done) == 1 else take(end, end[1].groups.argsort())


def propose(
    moves: Moves, state: State, metric: np.ndarray, radius: np.ndarray, is_precise: bool
) -> Step:
    """Minimise each group's quadratic model within its radius and its bounds."""
    theta, model = state.theta, state.model
    free, added = moves.unblocked(theta, model.pull), None

    def solved(pull: np.ndarray, free: Any) -> tuple[np.ndarray, np.ndarray]:
        factor = model.inverted(free, added)[0]
        return (pull[:, None] @ factor @ factor.swapaxes(1, 2))[:, 0], factor

    change, factor = solved(model.pull, free)
    offset = gain = dot(change, model.pull)
    damping: Any = 0.0
    reach = radius * (_PRECISE_SLACK if is_precise else _RADIUS_SLACK)
    for _ in range(_MAX_NEWTON_STEPS):  # Newton's method on 1 / size
        size = np.sqrt(dot(metric * change, change))
        if not np.count_nonzero(is_long := size > reach):
            break
        slope = ((metric * change / size[:, None])[:, None] @ factor)[:, 0]
        damping += np.where(is_long, (size / radius - 1) / dot(slope, slope), 0.0)
        added = damping[:, None] * metric
        change, factor = solved(model.pull, free)
        gain = dot(change, model.pull + added * change)
    moved = moves.moved(theta, change)
    if free is not None:
        # What crosses a bound stops there, and the others answer to that.
        landed = moves.clip(moved)
        if np.count_nonzero(crosses := landed != moved):
            stopped = np.where(crosses, moves.step_to(theta, landed), 0.0)
            pull = model.pull - (stopped[:, None] @ model.normal)[:, 0]
            change = stopped + solved(pull, free & ~crosses)[0]
            moved = np.where(crosses, landed, moves.clip(moves.moved(theta, change)))
    moved = moves.tied(moved)
    if state.working is None:
        return Step(moved, None, size, gain, offset)
    # The radius holds back the coefficients' own step too.
    Y, root, _, by_coef, most = state.working
    share = np.fmin(radius / np.sqrt(most), 1.0)
    if np.count_nonzero(share < 1):
        Y = Y.addcmul(by_coef, beside(share[:, None, None] - 1, Y))
    size = np.maximum(size, share * np.sqrt(most))
    gain = gain + share * (2 - share) * most
    return Step(moved, Working(Y, root), size, gain, offset + most)


def has_arrived(offset: Any, squares: Any, rounding: Any, tol: float) -> Any:
    """Tell whether a full step would gain so little that this is a minimum."""
    small = max(tol, _SMALL_OFFSET)
    return offset <= small**2 * squares + _SMALL_ROUNDINGS**2 * rounding


def squared_rounding(state: State) -> np.ndarray:
    """Estimate the squared rounding error of each group's residual."""
    coef, model = state.coef, state.model
    terms = np.einsum("gtm,gtm,gtm->g", coef, coef, model.sizes)
    moved = dot(model.effects, state.theta**2)
    return (terms + moved + model.squares) * (ROUNDINGS * EPS) ** 2
