"""Trust-region Gauss-Newton in a box. Each group has its own radius and stop."""

from __future__ import annotations

from collections.abc import Callable
from itertools import count
from math import inf
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._linear import EPS, ROUNDINGS, Linearisation, combined, squared
from .._problem._problem import Problem
from .._tables import joined, take, where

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
_CACHED_CELLS = 2**18


class Working(NamedTuple):
    """The least squares that stand in for a loss whose weights follow the fit."""

    Y: Tensor
    root: Tensor | None
    fitted: Any = None
    change: Any = None  # of the fit, to its solution at a fixed theta
    gain: Any = None


class State(NamedTuple):
    """Each group's parameters, and the quadratic model of its loss there."""

    theta: Tensor
    coef: Tensor
    loss: Tensor  # infinite where the model is not finite
    model: Linearisation
    working: Any = None

    @property
    def terms(self) -> Tensor:
        """The squared size of each column's term in the fit."""
        return (self.coef.square() * self.model.sizes).sum(1)


class Step(NamedTuple):
    """Where each group would go next. Gains are twice the fall of the loss."""

    theta: Tensor
    working: Working | None
    size: Tensor
    gain: Tensor
    offset: Tensor  # the gain of a step that no radius holds back


class Stop(NamedTuple):
    groups: Tensor
    n_steps: Tensor
    has_ended: Tensor  # at a minimum, whatever stopped the search


def evaluate(problem: Problem, theta: Tensor, working: Working | None = None) -> State:
    """Return the state at theta, with the coefficients eliminated.

    Where the weights follow the fit, they solve the `working` problem of an earlier
    fit, which is a Newton step. The state then holds the next such problem.
    """
    n_groups, p = theta.shape
    size = max(1, _CACHED_CELLS // (2 * (p + 1) * problem.Y.shape[2]))
    if n_groups > size and theta.is_cpu:
        blocks = (slice(i, i + size) for i in range(0, n_groups, size))
        return joined(
            [evaluate(problem.take(b), *take((theta, working), b)) for b in blocks]
        )
    design = problem.model(theta)
    if working is None:
        point = problem.evaluate(theta, design)
        model = problem.linearise(point)
        return State(theta, point.coef, model.squares.nan_to_num(inf, inf) / 2, model)
    coef = problem._replace(Y=working.Y, root=working.root).evaluate(theta, design).coef
    fitted = design.fitted(coef)
    cost, factors, residual = problem.noise.newton(
        problem.Y, problem.Y - fitted, problem.level
    )
    loss = problem.weigh(problem.weigh(cost)).sum((1, 2)) + problem.penalty(theta, coef)
    newton = problem.reweighted(factors)._replace(Y=fitted + residual)
    point = newton.evaluate(theta, design)
    change = combined(point.coef - coef, design.columns)
    gain = squared(newton.weigh(change), (1, 2))
    working = Working(newton.Y, newton.root, fitted, change, gain)
    model = newton.linearise(point)
    return State(theta, coef, loss.nan_to_num(inf, inf), model, working)


def minimise(
    problem: Problem,
    state: State,
    budget: Tensor,
    tol: float,
    observer: Callable[[State], object] | None = None,
) -> tuple[State, Stop]:
    """Step until each group's next step is under `tol` of its residual.

    That test, Bates and Watts's relative offset, does not depend on the units or the
    origin of theta. Steps are measured in the Jacobian's largest column norms so far
    (More 1978). A group takes at most its `budget` of steps.
    """
    groups = torch.arange(len(budget), device=budget.device)
    metric, small = state.model.normal.diagonal(0, 1, 2).abs(), max(tol, _SMALL_OFFSET)
    length = (metric * state.theta.square()).sum(1)
    radius = length.maximum(small**2 * state.model.squares)
    radius = radius if state.working is None else radius.maximum(state.working.gain)
    radius, last = radius.sqrt(), torch.full_like(radius, torch.inf)
    done: list[tuple[State, Stop]] = []
    for n_steps in count():
        metric = metric.maximum(state.model.normal.diagonal(0, 1, 2))
        step = propose(problem, state, metric, radius)
        squares = state.model.squares
        if not n_steps or problem.linear.is_precise:  # where the last digits count
            rounding = _squared_rounding(state)
        noise = (rounding * squares).sqrt()
        least = rounding.add(squares, alpha=tol**2).maximum(
            noise * (step.offset > last)
        )
        goes_on = (step.gain > least) & (budget > n_steps)
        if (n_left := int(goes_on.sum())) < len(groups):
            is_near = step.offset <= small**2 * squares + _SMALL_ROUNDINGS**2 * rounding
            end = state, Stop(groups, torch.full_like(groups, n_steps), is_near)
            done.append(take(end, (~goes_on).nonzero()[:, 0]) if n_left else end)
            if not n_left:
                break
            left = goes_on.nonzero()[:, 0]
            problem = problem.take(left)
            state, step, noise, rounding = take((state, step, noise, rounding), left)
            groups, metric, radius, last, budget = take(
                (groups, metric, radius, last, budget), left
            )
        trial = evaluate(problem, step.theta, step.working)
        share = 2 * (state.loss - trial.loss + noise) / step.gain
        last = last.minimum(_SHRINKING * step.offset)
        grown = radius.maximum(2 * step.size)
        if float(share.min()) > _GOOD:
            state, radius = trial, grown
        else:
            state = where(share > 0, trial, state)
            shrink = torch.where(share > 0, _SHRINK_AFTER_GAIN, _SHRINK_AFTER_LOSS)
            radius = grown.where(
                share > _GOOD, radius.where(share > _POOR, shrink * step.size)
            )
        if observer is not None:
            observer(state)
    end = joined(done)
    return end if len(done) == 1 else take(end, end[1].groups.argsort())


def propose(problem: Problem, state: State, metric: Tensor, radius: Tensor) -> Step:
    """Minimise each group's quadratic model within its radius and its bounds."""
    parameters, theta, model = problem.parameters, state.theta, state.model
    free, added = None, None
    lower, upper = parameters.lower, parameters.upper
    if lower is not None and upper is not None:
        is_blocked = (theta <= lower) & (model.pull <= 0)
        free = ~(is_blocked | ((theta >= upper) & (model.pull >= 0)))

    def solved(pull: Tensor, free: Tensor | None) -> tuple[Tensor, Tensor]:
        factor = model.inverted(free, added)[0]
        whitened = torch.bmm(pull.unsqueeze(1), factor)
        return torch.bmm(whitened, factor.mT).squeeze(1), factor

    change, factor = solved(model.pull, free)
    offset = gain = torch.linalg.vecdot(change, model.pull)
    damping: Any = 0.0
    slack = _PRECISE_SLACK if problem.linear.is_precise else _RADIUS_SLACK
    for _ in range(_MAX_NEWTON_STEPS):  # Newton's method on 1 / size
        size = torch.linalg.vecdot(metric * change, change).sqrt()
        if not (is_long := size > slack * radius).any():
            break
        slope = squared(torch.bmm((metric * change / size[:, None])[:, None], factor))
        damping = damping + ((size / radius - 1) / slope[:, 0]).where(is_long, 0.0)
        added = damping[:, None] * metric
        change, factor = solved(model.pull, free)
        gain = (change * (model.pull + added * change)).sum(1)
    moved = parameters.moved(theta, change)
    if free is not None:
        # What crosses a bound stops there, and the others answer to that.
        landed = parameters.clip(moved)
        if (crosses := landed != moved).any():
            stopped = parameters.step_to(theta, landed).where(crosses, 0.0)
            pull = model.pull - torch.bmm(stopped[:, None], model.normal)[:, 0]
            change = stopped + solved(pull, free & ~crosses)[0]
            moved = landed.where(
                crosses, parameters.clip(parameters.moved(theta, change))
            )
    moved = parameters.tied(theta, moved)
    if state.working is None:
        return Step(moved, None, size, gain, offset)
    # The radius holds back the coefficients' own step too.
    Y, root, _, by_coef, most = state.working
    share = (radius / most.sqrt()).clamp(max=1).nan_to_num(1.0)
    working = Working(Y.addcmul(by_coef, share[:, None, None] - 1), root)
    size, gain = size.maximum(share * most.sqrt()), gain + share * (2 - share) * most
    return Step(moved, working, size, gain, offset + most)


def _squared_rounding(state: State) -> Tensor:
    """Estimate the squared rounding error of each group's residual."""
    moved = (state.model.effects * state.theta.square()).sum(1)
    return (state.terms.sum(1) + moved + state.model.squares) * (ROUNDINGS * EPS) ** 2
