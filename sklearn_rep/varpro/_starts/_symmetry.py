"""Parameters that can change places: parting them at the start, ordering them after."""

from itertools import combinations
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._linear import NormalSolution, Rules, dot, host, squared
from .._problem._problem import Problem
from .._tables import beside, on_host

# Equal parameters are parted by the first of these shares of their size that helps. A
# large one can leave the data, as for a narrow peak far from 0.
_PARTING_SHARES = (1.0, 0.1, 1e-4, 1e-7)
# At this factor on its variance, a coefficient's column is a mix of the others.
_DEPENDENT = 1e13
# Each pair of parameters may cost an evaluation of the basis.
_MAX_UNCROSSED = 12


def parted(problem: Problem, start: Tensor) -> Tensor:
    """Part components that start equal, which equal gradients would keep so.

    At a parameter of 0, a component may be equal to the intercept.
    """
    values = host(start)
    is_equal = values[:, :, None] == values[:, None]
    if np.count_nonzero(is_equal) == np.count_nonzero(values):  # each only to itself
        return start
    repeats = beside(np.tril(is_equal, -1).sum(2) + (values == 0), start)
    plain = problem._replace(rules=Rules(), linear=NormalSolution)

    def tried(theta: Tensor) -> tuple[Tensor, Tensor]:
        point = plain.evaluate(theta)
        solution: Any = point.solution
        K, sizes = on_host(solution.K, solution.sizes)
        inflation = dot(K, K) * sizes
        is_dependent = ~(inflation < _DEPENDENT).reshape(len(theta), -1)
        return beside(is_dependent.sum(1), theta), squared(point.residual, (1, 2))

    n_dependent, loss = tried(start)
    moves = repeats * start.where(start != 0, 1.0)
    for share in _PARTING_SHARES:
        if not n_dependent.any():
            break
        moved = problem.parameters.project(start + share * moves)
        n_left, new_loss = tried(moved)
        helps = (n_left < n_dependent) & (new_loss < loss)
        start, n_dependent = moved.where(helps[:, None], start), n_dependent * ~helps
    return start


def uncrossed(problem: Problem, start: Tensor, theta: Tensor) -> Tensor:
    """Swap back parameters that crossed, if that only permutes the columns."""
    if theta.shape[1] > _MAX_UNCROSSED:
        return theta
    if (order := host(start).argsort()).tobytes() == host(theta).argsort().tobytes():
        return theta
    for i, j in combinations(order[0].tolist(), 2):
        has_crossed = (start[:, i] - start[:, j]) * (theta[:, i] - theta[:, j]) < 0
        if not has_crossed.any():
            continue
        swapped = theta.clone()
        swapped[:, i], swapped[:, j] = theta[:, j], theta[:, i]
        groups = (has_crossed & problem.parameters.contains(swapped)).nonzero()[:, 0]
        if len(groups):
            a, b = (
                problem.model(t[groups]).columns.sort(1).values
                for t in (theta, swapped)
            )
            groups = groups[torch.isclose(a, b, rtol=1e-12, atol=0).flatten(1).all(1)]
            theta = theta.index_copy(0, groups, swapped[groups])
    return theta
