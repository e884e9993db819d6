"""Parameters that can change places: parting them at the start, ordering them after."""

from itertools import combinations

import numpy as np
import torch
from torch import Tensor

from ..._core import to_numpy
from .._problem._linear import QRSolution, Rules
from .._problem._parameters import Region
from .._problem._reduced import Problem

# Equal parameters are parted by the first of these shares of their size that helps. A
# large one can leave the data, as for a narrow peak far from 0.
PARTING_SHARES = (0.1, 1e-4, 1e-7)
# Each pair of parameters may cost an evaluation of the basis.
_MAX_UNCROSSED = 12


def separated(problem: Problem, region: Region, theta: Tensor) -> Tensor:
    """Part components that start equal, which equal gradients would keep so."""
    rules = Rules(intercept=problem.rules.intercept)
    plain = Problem(problem.basis, problem.Y[:, :1], rules)

    def n_lost(theta: Tensor) -> float:
        solution = plain.evaluate(theta).solution
        if not isinstance(solution, QRSolution):
            return np.inf
        return int(solution.subspace.lost.sum())

    if before := n_lost(theta):
        sizes = torch.where(theta == 0, 1.0, theta)
        ramp = theta.new_tensor(np.linspace(-1, 1, len(theta))) * sizes
        for share in PARTING_SHARES:
            moved = region.project(theta + share * ramp)
            if n_lost(moved) < before:
                return moved
    return theta


def uncrossed(problem: Problem, region: Region, start: Tensor, theta: Tensor) -> Tensor:
    """Swap back parameters that crossed, if that only permutes the columns."""
    if len(theta) > _MAX_UNCROSSED:
        return theta
    first = to_numpy(start)
    values = to_numpy(theta)

    def columns(values: np.ndarray) -> Tensor:
        return problem.basis(theta.new_tensor(values)).sort(dim=1).values

    for i, j in combinations(np.argsort(first), 2):
        if first[i] < first[j] and values[i] > values[j]:
            swapped = values.copy()
            swapped[[i, j]] = values[[j, i]]
            if region.contains(theta.new_tensor(swapped)) and torch.allclose(
                columns(swapped), columns(values), rtol=1e-12, atol=0
            ):
                values = swapped
    return theta.new_tensor(values)
