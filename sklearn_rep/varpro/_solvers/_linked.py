"""Gauss-Newton for groups that share some numbers, at a cost linear in the groups.

The joint normal matrix has the shape of an arrow. Each group's own entries are
eliminated as the coefficients are: they are fitted at each value of the shared numbers,
whose steps come from the Schur complement.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.optimize import nnls

from .._linear import Linearisation, finite, whitening
from .._parameters._parameters import Parameters
from .._problem._problem import Problem
from ._trust_region import (
    State,
    Stop,
    Working,
    evaluate,
    has_arrived,
    minimise,
    squared_rounding,
)

# The groups' own fits leave at most this share, squared, of a shared step's gain.
_INNER_SHARE = 0.1
_INNER_STEPS = 12  # between two shared steps. A group that needs more goes on later.
# Marquardt's damping: its first value, and its factor after a poor or a good step.
_FIRST_DAMPING = 1e-2
_DAMPING_FACTOR = 10
_POOR = 0.25
_ON_BOUND = 1e-12  # of the size of a step
# Steps under this share of the residual tell the curvature at the minimum. So many are
# kept, if they show at least this share of the curvature that was expected.
_NEAR = 0.2
_MEMORY = 4
_LEAST_BEND = 0.05

Secant = tuple[np.ndarray, np.ndarray]  # a step, and the change of the gradient


class Reduced(NamedTuple):
    """The model of the shared numbers, with every group's own entries eliminated."""

    model: Linearisation  # as of one group
    free: np.ndarray  # marks the numbers that are not fixed, (1, q)
    slopes: np.ndarray  # of each group's theta by the numbers, (n_groups, p, q)

    @classmethod
    def of(cls, parameters: Parameters, state: State) -> Reduced:
        links, theta, model = parameters.links, state.theta, state.model
        assert links is not None
        is_sound = np.isfinite(state.loss + model.normal.sum((1, 2)))
        slopes = links.slopes(theta.shape[1]) * is_sound[:, None, None]
        F = finite(
            model.inverted(parameters.free(theta) & ~parameters.fixed(theta.shape))[0]
        )
        normal, pull, effects = map(finite, (model.normal, model.pull, model.effects))
        effects = np.einsum("gp,gpq->q", effects, slopes**2)
        slopes = slopes - F @ (F.swapaxes(1, 2) @ normal @ slopes)
        rows = None
        if model.root is not None:
            rows = (finite(model.root) @ slopes).reshape(1, -1, len(effects))
        whole = (
            (slopes.swapaxes(1, 2) @ normal @ slopes).sum(0),
            np.einsum("gp,gpq->q", pull, slopes),
            model.squares[is_sound].sum(),
            effects,
        )
        sums: Any = (*(part[None] for part in whole), None, None, None)
        is_fixed: Any = parameters._replace(links=None).fixed(theta.shape).all(0)
        return cls(
            Linearisation(*sums)._replace(root=rows),
            ~is_fixed[None, links.entries],
            slopes,
        )


class Step(NamedTuple):
    theta: np.ndarray
    numbers: np.ndarray  # their change
    gain: float  # twice the fall of the loss


def minimise_linked(
    problem: Problem, state: State, budget: np.ndarray, tol: float
) -> tuple[State, Stop]:
    """Step until the shared numbers' next step is under `tol` of the whole residual.

    A group has ended if both they and its own entries have.
    """
    parameters, most = problem.parameters, int(budget.min())

    def settled(state: State, tol: float, most: int) -> tuple[State, Stop]:
        apart = parameters.apart(torch.from_numpy(state.theta))
        own = problem._replace(parameters=apart)
        return minimise(own, state, np.full(len(budget), most), tol)

    inner, damping, n_steps = max(tol, _INNER_SHARE**2), 0.0, 0
    state = settled(state, inner, _INNER_STEPS)[0]
    reduced, is_sound = Reduced.of(parameters, state), np.isfinite(state.loss)
    secants: deque[Secant] = deque(maxlen=_MEMORY)
    while True:
        squares = reduced.model.squares[0]
        rounding = finite(squared_rounding(state)).sum()
        step = _proposed(parameters, state.theta, reduced, damping, secants)
        if not (step.gain > rounding + tol**2 * squares and n_steps < most):
            if inner <= tol:
                break
            state, inner = settled(state, tol, _INNER_STEPS)[0], tol
            reduced = Reduced.of(parameters, state)
            continue
        share = np.sqrt(step.gain / squares)
        inner, n_steps = max(tol, _INNER_SHARE * min(share, _INNER_SHARE)), n_steps + 1
        working = state.working and Working(*state.working[:2])
        trial = settled(evaluate(problem, step.theta, working), inner, _INNER_STEPS)[0]
        fall = (state.loss - trial.loss)[is_sound].sum() + np.sqrt(rounding * squares)
        if fall > 0:
            before, state, reduced = reduced, trial, Reduced.of(parameters, trial)
            if share < _NEAR:
                secants.append(
                    (step.numbers, (before.model.pull - reduced.model.pull)[0])
                )
        else:
            secants.clear()
        if 2 * fall > _POOR * step.gain:
            damping /= _DAMPING_FACTOR
        else:
            damping = max(damping * _DAMPING_FACTOR, _FIRST_DAMPING)
    offset = _proposed(parameters, state.theta, reduced, 0.0, ()).gain
    state, stop = settled(state, tol, most - n_steps)
    has_ended = stop.has_ended & has_arrived(offset, squares, rounding, tol)
    return state, Stop(stop.groups, stop.n_steps + n_steps, has_ended)


def _proposed(
    parameters: Parameters,
    theta: np.ndarray,
    reduced: Reduced,
    damping: float,
    secants: Iterable[Secant],
) -> Step:
    """Return the best shared step within the bounds."""
    links, moves = parameters.links, parameters.moves()
    assert links is not None
    F = _inverse_factor(reduced, damping, secants)
    slopes = links.slopes(theta.shape[1]) @ F
    best = step = reduced.model.pull[0] @ F
    moved = theta + slopes @ step
    if (moves.clip(moved) != moved).any():
        rooms = np.stack([moved - moves.lower, moves.upper - moved])
        step = best + _least_move(np.stack([slopes, -slopes]), rooms)
        rounding = _ON_BOUND * (abs(moved) + abs(theta)) * slopes.any(2)
        moved = theta + slopes @ step
        for bound in moves.lower, moves.upper:
            moved = np.where(abs(moved - bound) < rounding, bound, moved)
    return Step(moves.tied(moves.clip(moved)), F @ step, step @ (2 * best - step))


def _inverse_factor(
    reduced: Reduced, damping: float, secants: Iterable[Secant]
) -> np.ndarray:
    """Return F, for which F F^T inverts the damped curvature.

    Gauss-Newton's misses what a large residual adds, and then converges slowly. BFGS
    updates bring that in from the last steps.
    """
    normal = reduced.model.normal[0]
    added = damping * abs(normal.diagonal())
    F = finite(reduced.model.inverted(reduced.free, added[None])[0][0])
    curvature = np.eye(F.shape[1])
    for step, change in secants:
        s, y = (step @ normal + added * step) @ F, (change + added * step) @ F
        bent = curvature @ s
        if s @ y > _LEAST_BEND * (s @ bent) > 0:
            curvature += np.outer(y, y) / (s @ y) - np.outer(bent, bent) / (s @ bent)
    return F @ finite(
        whitening(curvature[None], np.ones((1, len(curvature))), 0, None)[0]
    )


def _least_move(rows: np.ndarray, rooms: np.ndarray) -> np.ndarray:
    """Return the shortest d with ``rows @ d + rooms >= 0`` (Lawson and Hanson)."""
    matters = np.isfinite(rooms) & rows.any(-1)
    rows, rooms = rows[matters], rooms[matters]
    lengths = np.linalg.norm(rows, axis=1)
    unit = (-rooms / lengths).max(initial=1e-300)
    table = np.c_[rows, -rooms / unit] / lengths[:, None]
    last = np.eye(table.shape[1])[-1]
    residual = table.T @ nnls(table.T, last)[0] - last
    return -unit * residual[:-1] / residual[-1]
