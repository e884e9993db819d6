"""Setting up a given basis: a function, a module, or a built-in basis."""

import warnings
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from ..._core import Random, as_float64, check_dense_size, to_numpy
from .._bases._checks import check_at_start, check_rows_apart
from .._bases._module import Function, ModuleBasis
from .._problem._data import Data, checked_equality
from .._problem._linear import Rules
from .._problem._parameters import Layout, Region, Theta, as_theta
from .._problem._reduced import MAX_JACOBIAN_ENTRIES, Problem
from ._base import Settings, Setup, Solution, check_inside, matching
from ._start import StartSearch
from ._symmetry import separated, uncrossed

MAX_DENSE_CELLS = 500_000_000  # 4 GB in float64
# Up to here Gauss-Newton is the default and errors are estimated.
MAX_FEW_PARAMETERS = 100
# Up to here QR costs little more than Cholesky.
_MAX_FEW_COLUMNS = 32
# The QR of a wide basis is counted as one more parameter for this many columns.
_COLUMNS_PER_PARAMETER = 10


class FunctionSetup(Setup):
    """The problem of a function ``basis(X, theta)``, which gets all of X at once."""

    is_network = False
    dtype = torch.float64
    function: Function

    def __init__(self, settings: Settings, data: Data, random: Random) -> None:
        if data.X.shape[0] * data.X.shape[1] > MAX_DENSE_CELLS:
            raise ValueError(
                "A given basis gets X as one float64 tensor, of at most "
                f"{MAX_DENSE_CELLS:,} cells. Pass only the columns that it reads, or a "
                "sample of the rows."
            )
        check_dense_size(data.X, len(data.Y), "A given basis")
        self.settings = settings
        self.data = data
        self.random = random
        self.X = torch.from_numpy(as_float64(data.X)).to(random.device)
        self.rules = Rules(
            settings.alpha or 0.0, settings.fit_intercept, settings.positive
        )
        self.function = settings.basis
        theta0 = None if settings.theta0 is None else as_theta(settings.theta0)
        theta = self._first_theta(theta0)
        self.layout = Layout(theta)
        self.region = Region(self.layout, settings.constraint)
        self.start = self._feasible(self.X.new_tensor(self.layout.flatten(theta)))
        self.problem = self._checked_problem()
        self.is_small = self._is_small()

    def prepare(self) -> tuple[Problem, Tensor]:
        moves = self.settings.max_iter != 0
        if moves and self.is_small and self.problem.precise:
            return self.problem, separated(self.problem, self.region, self.start)
        return self.problem, self.start

    def restarts(self) -> Iterator[Tensor]:
        while True:
            noise = self.random.numpy.normal(size=self.layout.size)
            yield self.region.project(self.X.new_tensor(self._restart(noise)))

    def finish(self, problem: Problem, theta: Tensor) -> Solution:
        """Components get a fixed order, unless something tells them apart."""
        if not (problem.rules.equality or problem.offset):
            ordered = self._ordered(theta)
            theta = ordered if self.region.contains(ordered) else theta
        precise = problem.precise or self.is_small
        return Solution.at(replace(problem, precise=precise), theta)

    def _first_theta(self, theta0: Theta | None) -> Theta:
        if theta0 is None:
            raise ValueError(
                "A basis function needs theta0, the start of its parameters. Pass [] "
                "if it has none."
            )
        return theta0

    def _feasible(self, theta: Tensor) -> Tensor:
        if self.settings.theta0 is not None:
            check_inside(self.region, theta)
        return self.region.project(theta)

    def _restart(self, noise: np.ndarray) -> np.ndarray:
        """Draw within any bounds, and elsewhere at about the size of the start."""
        rng = self.random.numpy
        first = to_numpy(self.start)
        lower, upper = self.region.bounds()
        bounded = np.isfinite(lower) & np.isfinite(upper)
        theta = np.where(first == 0, noise, first * np.exp(noise))
        theta[bounded] = rng.uniform(lower[bounded], upper[bounded])
        return theta

    def _ordered(self, theta: Tensor) -> Tensor:
        return uncrossed(self.problem, self.region, self.start, theta)

    def _checked_problem(self) -> Problem:
        """Try the basis and the offset at the start, and return their problem."""
        settings = self.settings
        X = self.X
        offset = settings.offset
        unflatten = self.layout.unflatten
        inputs = X - self.origin if self.origin else X
        named = unflatten(self.start.clone().requires_grad_())
        values = check_at_start(self.function, inputs, named, "basis")
        check_rows_apart(self.function, inputs, named, values, "basis")
        if offset is not None:
            known = check_at_start(offset, X, named, "offset")
            check_rows_apart(offset, X, named, known, "offset")
        self.n_basis = values.shape[1]
        if self.n_basis + self.rules.intercept == 0:
            raise ValueError(
                "basis has no columns and fit_intercept is False: nothing is linear."
            )
        equality = checked_equality(
            settings.coef_constraint, self.n_basis, settings.positive, X.device
        )
        return Problem(
            lambda flat: self.function(inputs, unflatten(flat)),
            torch.from_numpy(self.data.Y).to(X.device),
            replace(self.rules, equality=equality),
            None if offset is None else lambda flat: offset(X, unflatten(flat)),
            self.data.root(X),
            self.data.n_lower,
            precise=self.n_basis <= _MAX_FEW_COLUMNS,
        )

    def _is_small(self) -> bool:
        n, n_targets = self.data.Y.shape
        m = self.n_basis + 2  # with the intercept's and the offset's columns
        p = self.layout.size
        size = max(n * m * max(p, m // _COLUMNS_PER_PARAMETER), n_targets * m * (m + p))
        single = self.data.n_lower is None and self.dtype == torch.float64
        return single and p <= MAX_FEW_PARAMETERS and size <= MAX_JACOBIAN_ENTRIES


class ModuleSetup(FunctionSetup):
    """The problem of a user's module, whose trainable parameters are theta."""

    is_network = True
    budget = 200  # the steps that a large module gets: as many as the default basis

    def _first_theta(self, theta0: Theta | None) -> Theta:
        self.function = module = ModuleBasis(self.settings.basis, self.X.device)
        self.dtype = module.dtype
        return matching(theta0, module.start())

    def _feasible(self, theta: Tensor) -> Tensor:
        if self.settings.theta0 is None and not self.region.contains(theta):
            warnings.warn(
                "The parameters of basis start outside their constraint, and were "
                "projected onto it.",
                UserWarning,
                stacklevel=2,
            )
        return super()._feasible(theta)

    def _ordered(self, theta: Tensor) -> Tensor:
        return theta


class ComponentSetup(FunctionSetup):
    """The problem of a built-in basis, which can find its own start."""

    search: StartSearch | None = None

    def _first_theta(self, theta0: Theta | None) -> Theta:
        basis = self.settings.basis
        basis._check()
        if self.X.shape[1] != 1:
            raise ValueError(
                f"{basis!r} needs X with one column, got {self.X.shape[1]}."
            )
        self.origin = basis._origin(to_numpy(self.X[:, 0]))
        if theta0 is not None:
            return basis._checked(theta0)
        self.search = self._search(self.data.bridged())
        flat = self.search.best()
        if self.settings.offset is not None:
            named = Layout(basis._theta(flat)).unflatten(self.X.new_tensor(flat))
            known = check_at_start(self.settings.offset, self.X, named, "offset")
            flat = self._search(
                self.data.bridged() - to_numpy(known).reshape(-1, 1)
            ).best()
        return basis._theta(to_numpy(self._ordered(torch.from_numpy(flat))))

    def _restart(self, noise: np.ndarray) -> np.ndarray:
        self.search = self.search or self._search(self.data.bridged())
        return self.search.draw(self.random.numpy)

    def _ordered(self, theta: Tensor) -> Tensor:
        components, shared = self.settings.basis._split(theta)
        return torch.cat([components[components[:, 0].argsort()].T.flatten(), shared])

    def _search(self, Y: np.ndarray) -> StartSearch:
        weights = self.data.weights
        if self.settings.noise == "poisson":
            weights = weights / (self.data.bridged().mean(axis=1) + 1)
        x = to_numpy(self.X[:, 0]) - self.origin
        return StartSearch(
            self.settings.basis, x, Y, np.sqrt(weights), self.rules, self.random
        )
