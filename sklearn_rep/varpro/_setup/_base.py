"""What a fit needs of each kind of basis, and the settings that it is made from."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..._core import Preprocessor, to_numpy
from .._problem._data import Data
from .._problem._linear import Rules
from .._problem._noise import NOISES
from .._problem._parameters import Layout, Region, Theta
from .._problem._reduced import Point, Problem, check_jacobian_size
from .._solvers._solve import Solver

# Gauss-Newton holds about this many matrices of theta's size squared.
_SQUARE_MATRICES = 10


@dataclass(frozen=True)
class Settings:
    """The validated parameters of a fit. Only the regressor sets the optional ones."""

    basis: Any
    theta0: Any
    constraint: Any
    alpha: float | None
    n_hidden: int | None
    solver: str
    n_init: int
    max_iter: int | None
    tol: float | None
    are_classes: bool  # whether the targets are the signs of classes
    offset: Any = None
    coef_constraint: Any = None
    positive: bool = False
    fit_intercept: bool = True
    noise: str = "constant"

    @property
    def rules(self) -> Rules:
        """What the coefficients of a given basis pay and obey."""
        return Rules(self.alpha or 0.0, self.fit_intercept, self.positive)


class Solution(NamedTuple):
    """The last problem at its minimum, and the coefficients in the units of y."""

    problem: Problem
    point: Point
    coef: np.ndarray  # (n_targets, n_basis), and then any intercept

    @classmethod
    def at(cls, problem: Problem, theta: Tensor) -> "Solution":
        point = problem.evaluate(theta)
        if point.solution is None:
            raise ValueError("The loss is not finite at the solution. Rescale X and y.")
        return cls(problem, point, to_numpy(point.solution.coef))


class Setup(ABC):
    """The reduced problem of one kind of basis, with its region and its starts."""

    settings: Settings
    data: Data
    layout: Layout
    region: Region
    problem: Problem
    n_basis: int
    dtype: torch.dtype  # the precision of the search, where Cholesky will do
    # A network is trained for a `budget` of steps, and need not converge.
    is_network: bool
    budget: int
    # Whether the full Jacobian is cheap, and has a meaning.
    is_small: bool = False
    preprocessor: Preprocessor | None = None
    function: Any = None  # a given basis, as the fit calls it
    order: Tensor | None = None  # that of the rows along a curve
    origin: float = 0.0  # what is subtracted from x
    loss_unit: float = 1.0  # what turns the loss of the search into that of y

    @abstractmethod
    def prepare(self) -> tuple[Problem, Tensor]:
        """Return the problem to search, with its penalty chosen, and a start."""

    @abstractmethod
    def restarts(self) -> Iterator[Tensor]:
        """Yield random starts without end."""

    @abstractmethod
    def finish(self, problem: Problem, theta: Tensor) -> Solution:
        """Solve for the coefficients at the theta that the search has found."""

    def solver(self) -> Solver:
        """Return the solver for these settings, if it can take this problem."""
        settings = self.settings
        n_rows, n_targets = self.problem.Y.shape
        n_columns = self.n_basis + 2  # with the intercept's and the offset's
        name = settings.solver
        if name == "auto":
            name = "gauss-newton" if self.is_small and self.region.is_box else "lbfgs"
        if name == "gauss-newton":
            if not self.region.is_box or self.problem.n_lower is not None:
                raise ValueError(
                    "solver='gauss-newton' takes no constraint but Box, and no "
                    "validation_mask. Use 'lbfgs' or 'frank-wolfe'."
                )
            size = self.region.size
            check_jacobian_size(
                max(max(n_rows, n_targets) * n_columns, _SQUARE_MATRICES * size) * size
            )
        if NOISES[settings.noise].follows_fit or self.data.has_gaps:
            check_jacobian_size(
                n_rows * n_targets * n_columns,
                "With Poisson or robust noise, or weights by cell, each target has a "
                "design of its own. Fit the targets in groups.",
            )
        max_iter = settings.max_iter
        if max_iter is None and self.is_network and not self.is_small:
            max_iter = self.budget
        return Solver(name, self.region, max_iter, settings.tol, self.dtype)


def matching(theta: Theta | None, own: Theta) -> Theta:
    """Return the user's start for a network if it fits, or else the network's own."""
    if theta is None:
        return own
    shapes = Layout(own).shapes
    if not isinstance(theta, dict) or Layout(theta).shapes != shapes:
        raise ValueError(
            f"theta0 for this basis must be a dict with the shapes {shapes}."
        )
    return {name: theta[name] for name in shapes}


def check_inside(region: Region, theta: Tensor) -> None:
    if not region.contains(theta):
        raise ValueError(
            "theta0 is outside its constraint. Move it inside; the set's `project` "
            "method gives the nearest point."
        )
