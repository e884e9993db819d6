"""The solver of the learned kernel, whose loss is estimated anew at every step."""

from dataclasses import dataclass
from typing import Any

import torch

from ._descent import Iterate, Steps
from ._first_order import FirstOrder

# The length of a step in each logarithm. It falls to zero in the second half.
_RATE = 0.3
_MOMENTUM = 0.7
_MEMORY = 0.9


@dataclass
class Adam(FirstOrder):
    """Adam with an exact step on the Gaussian prior, and a projection onto the bounds.

    An entry that is a factor moves in its logarithm.
    """

    name = "adam"
    max_iter: int = 30
    tol: float = 0.0

    def steps(self, problem: Any, here: Iterate) -> Steps:
        family, parameters = problem.family, problem.parameters
        mean = square = torch.zeros_like(here.point.theta)
        for done in range(self.max_iter + 1):
            point: Any = here.point
            theta, is_factor = point.theta, family.is_factor
            yield here, float(parameters.gap(theta[0], problem.gradient(point)[0]))
            gradient = (point.gradient * theta).where(is_factor, point.gradient)
            mean = torch.lerp(gradient, mean, _MOMENTUM)
            square = torch.lerp(gradient.square(), square, _MEMORY)
            rate = _RATE * min(1, 2 * (1 - done / self.max_iter))
            size = (square / (1 - _MEMORY ** (done + 1))).sqrt() + 1e-6
            pull = family.precisions * family.logarithms(theta)
            pull = pull + mean / (1 - _MOMENTUM ** (done + 1))
            step = -pull / (size / rate + family.precisions)
            moved = (theta * step.exp()).where(is_factor, theta + step)
            here = Iterate.at(problem, parameters.project(moved))
