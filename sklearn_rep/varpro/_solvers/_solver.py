"""What every solver takes, and the evidence that it returns."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor

from .._problem._problem import Problem


class Run(NamedTuple):
    """Where each group's search ended."""

    start: Tensor
    theta: Tensor
    loss: Tensor
    n_steps: Tensor
    has_ended: Tensor  # at a minimum
    history: np.ndarray | None  # of one group: the loss, penalty and gap at each step
    # If the weights follow the fit: y - fit, and the noise's level.
    residual: Tensor | None = None
    level: Tensor | None = None
    state: Any = None  # the whole problem linearised at theta, if the solver has that


@dataclass
class Solver(ABC):
    """A local search for theta."""

    name: ClassVar[str]
    max_iter: int
    tol: float
    order: Tensor | None = None  # that of the rows along a curve
    dtype: torch.dtype = torch.float64  # of a search that needs only gradients
    # It gets the loss after each step. A map has none, and keeps no history.
    report: Callable[[Any], object] | None = None

    @abstractmethod
    def run(self, problem: Problem, start: Tensor) -> Run:
        """Minimise the problem's loss from each group's start."""
