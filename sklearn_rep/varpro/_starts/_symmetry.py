"""Parameters that can change places: parting them at the start, ordering them after."""

from itertools import combinations
from typing import Any

import torch
from torch import Tensor

from .._linear import GramSolution, Rules, squared
from .._problem._problem import Problem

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
    repeats = (start[:, :, None] == start[:, None]).tril(-1).sum(2) + (start == 0)
    if not repeats.any():
        return start
    plain = problem._replace(rules=Rules(), linear=GramSolution)

    def tried(theta: Tensor) -> tuple[Tensor, Tensor]:
        point = plain.evaluate(theta)
        solution: Any = point.solution
        inflation = squared(solution.factor) * solution.sizes
        is_dependent = ~(inflation < _DEPENDENT).view(len(theta), -1)
        return is_dependent.sum(1), squared(point.residual, (1, 2))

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
    for i, j in combinations(start[0].argsort().tolist(), 2):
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
