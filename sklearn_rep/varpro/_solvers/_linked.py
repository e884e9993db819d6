"""Gauss-Newton for groups that share some numbers, at a cost linear in the groups.

The joint normal matrix has the shape of an arrow. Each group's own entries are
eliminated as the coefficients are: they are fitted at each value of the shared numbers,
whose steps come from the Schur complement.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import nnls

from .._linear import Linearisation, finite
from .._parameters._parameters import Parameters
from .._problem._problem import Problem
from .._tables import beside
from ._trust_region import State, Stop, Working, evaluate, has_arrived, minimise, squared_rounding

# The groups' own fits leave at most this share, squared, of a shared step's gain.
_INNER_SHARE = 0.1
_INNER_STEPS = 12  # between two shared steps. A group that needs more goes on later.
# Marquardt's damping: its first value, and its factor after a poor or a good step.
_FIRST_DAMPING = 1e-2
_DAMPING_FACTOR = 10
_POOR = 0.25
_ON_BOUND = 1e-12  # of the size of a step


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
        F = finite(model.inverted(parameters.free(theta) & ~parameters.fixed(theta.shape))[0])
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
        is_fixed = parameters._replace(links=None).fixed(theta.shape).all(0)
        return cls(Linearisation(*sums)._replace(root=rows), ~is_fixed[None, links.entries], slopes)


def minimise_linked(
    problem: Problem,
    state: State,
    budget: np.ndarray,
    tol: float,
) -> tuple[State, Stop]:
    """Step until the shared numbers' next step is under `tol` of the whole residual.

    A group has ended if both they and its own entries have.
    """
    parameters, n_groups = problem.parameters, len(budget)

    def settled(state: State, tol: float, most: int) -> tuple[State, Stop]:
        apart = parameters.apart(beside(state.theta, problem.Y))
        own = problem._replace(parameters=apart)
        return minimise(own, state, np.full(n_groups, most), tol)

    state, _ = settled(state, max(tol, _INNER_SHARE**2), _INNER_STEPS)
    is_sound, damping, n_steps, inner = np.isfinite(state.loss), 0.0, 0, _INNER_SHARE**2
    while True:
        reduced = Reduced.of(parameters, state)
        squares = reduced.model.squares[0]
        rounding = finite(squared_rounding(state)).sum()
        offset = _proposed(parameters, state.theta, reduced, 0.0)[1]
        theta, gain = _proposed(parameters, state.theta, reduced, damping)
        if not (gain > rounding + tol**2 * squares and n_steps < budget.min()):
            if inner <= tol:
                break
            state, inner = settled(state, tol, _INNER_STEPS)[0], tol
            continue
        inner = max(tol, _INNER_SHARE * np.sqrt(min(gain / squares, _INNER_SHARE**2)))
        working = state.working and Working(*state.working[:2])
        trial = settled(evaluate(problem, theta, working), inner, _INNER_STEPS)[0]
        fall = (state.loss - trial.loss)[is_sound].sum() + np.sqrt(rounding * squares)
        n_steps += 1
        if fall > 0:
            state = trial
        if 2 * fall > _POOR * gain:
            damping /= _DAMPING_FACTOR
        else:
            damping = max(damping * _DAMPING_FACTOR, _FIRST_DAMPING)
    state, stop = settled(state, tol, int(budget.min()) - n_steps)
    has_ended = stop.has_ended & has_arrived(offset, squares, rounding, tol)
    return state, Stop(stop.groups, stop.n_steps + n_steps, has_ended)


def _proposed(
    parameters: Parameters, theta: np.ndarray, reduced: Reduced, damping: float
) -> tuple[np.ndarray, float]:
    """Return theta after the best shared step within the bounds, and twice its gain."""
    links, moves, model = parameters.links, parameters.moves(), reduced.model
    assert links is not None
    added = damping * abs(model.normal.diagonal(0, 1, 2))
    F = finite(model.inverted(reduced.free, added)[0][0])
    slopes, step = links.slopes(theta.shape[1]), model.pull[0] @ F
    change = slopes @ (F @ step)
    if (moves.clip(theta + change) != theta + change).any():
        # Lawson and Hanson's least distance problem, on the linked entries' bounds.
        is_linked = slopes.any(2)
        rows = (slopes @ F)[is_linked]
        rooms = (theta + change - moves.lower, moves.upper - theta - change)
        table = np.vstack(
            [np.c_[sign * rows, -room[is_linked]] for sign, room in zip((1, -1), rooms, strict=True)]
        )
        table = table[np.isfinite(table[:, -1]) & table[:, :-1].any(1)]
        unit = np.linalg.norm(step)
        table[:, -1] /= unit
        table /= np.linalg.norm(table, axis=1, keepdims=True)
        last = np.eye(table.shape[1])[-1]
        residual = table.T @ nnls(table.T, last)[0] - last
        step = step - unit * residual[:-1] / residual[-1]
        reach = abs(change)
        change = slopes @ (F @ step)
        for bound in moves.lower, moves.upper:
            is_on = abs(theta + change - bound) < _ON_BOUND * (reach + abs(theta))
            change, theta = np.where(is_on, 0, change), np.where(is_on, bound, theta)
    step = F @ step
    gain = step @ (2 * model.pull[0] - model.normal[0] @ step)
    return moves.tied(moves.clip(theta + change)), gain
