"""Setting up a given basis: a function, a module, or a built-in basis."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from sklearn.utils.extmath import randomized_svd
from torch import Tensor

from ..._core import Random, to_numpy, warn
from ...exceptions import BasisWarning
from .._bases._module import ModuleBasis
from .._batch._solver import Curves
from .._problem._data import Data, checked_equality
from .._problem._linear import Rules
from .._problem._noise import NOISES, order_of
from .._problem._parameters import Layout, Region, as_theta
from .._problem._reduced import MAX_JACOBIAN_ENTRIES, Problem
from ._base import Settings, Setup, Solution, check_inside, matching
from ._form import Form, dense_rows, random_start, tried
from ._symmetry import separated, uncrossed

# Up to here Gauss-Newton is the default and errors are estimated.
MAX_FEW_PARAMETERS = 100
# Up to here QR costs little more than Cholesky.
_MAX_FEW_COLUMNS = 32
# The QR of a wide basis is counted as one more parameter for this many columns.
_COLUMNS_PER_PARAMETER = 10


class GivenSetup(Setup):
    """The problem of a basis that gets all of X at once."""

    dtype = torch.float64
    start: Tensor
    random: Random

    def prepare(self) -> tuple[Problem, Tensor]:
        moves = self.settings.max_iter != 0
        if moves and self.is_small and self.problem.precise:
            return self.problem, separated(self.problem, self.region, self.start)
        return self.problem, self.start

    def restarts(self) -> Iterator[Tensor]:
        while True:
            yield self.region.project(self._restart())

    def finish(self, problem: Problem, theta: Tensor) -> Solution:
        """Components get a fixed order, unless something tells them apart."""
        if not (problem.rules.equality or problem.offset):
            ordered = self._ordered(theta)
            theta = ordered if self.region.contains(ordered) else theta
        precise = problem.precise or self.is_small
        return Solution.at(replace(problem, precise=precise), theta)

    def _restart(self) -> Tensor:
        return random_start(self.start, self.region, self.random.numpy)

    def _ordered(self, theta: Tensor) -> Tensor:
        return theta

    def _pose(self, X: Tensor, inputs: Tensor, rules: Rules) -> None:
        """Try the basis and the offset at the start, and set their problem."""
        settings = self.settings
        offset = settings.offset
        unflatten = self.layout.unflatten
        named = unflatten(self.start.clone().requires_grad_())
        self.n_basis = tried(self.function, inputs, X, named, settings)
        equality = checked_equality(
            settings.coef_constraint, self.n_basis, settings.positive, X.device
        )
        if NOISES[settings.noise].follows_fit:
            self.order = order_of(X)
        self.problem = Problem(
            lambda flat: self.function(inputs, unflatten(flat)),
            torch.from_numpy(self.data.Y).to(X.device),
            replace(rules, equality=equality),
            None if offset is None else lambda flat: offset(X, unflatten(flat)),
            self.data.root(X),
            self.data.n_lower,
            precise=self.n_basis <= _MAX_FEW_COLUMNS,
        )
        n, n_targets = self.data.Y.shape
        m = self.n_basis + 2  # with the intercept's and the offset's columns
        p = self.layout.size
        size = max(n * m * max(p, m // _COLUMNS_PER_PARAMETER), n_targets * m * (m + p))
        single = self.data.n_lower is None and self.dtype == torch.float64
        self.is_small = (
            single and p <= MAX_FEW_PARAMETERS and size <= MAX_JACOBIAN_ENTRIES
        )


class ModuleSetup(GivenSetup):
    """The problem of a user's module, whose trainable parameters are theta."""

    is_network = True
    budget = 200  # the steps that a large module gets: as many as the default basis

    def __init__(self, settings: Settings, data: Data, random: Random) -> None:
        self.settings = settings
        self.data = data
        self.random = random
        X = dense_rows(data.X, random.device)
        theta0 = None if settings.theta0 is None else as_theta(settings.theta0)
        self.function = module = ModuleBasis(settings.basis, X.device)
        self.dtype = module.dtype
        theta = matching(theta0, module.start())
        self.layout = Layout(theta)
        self.region = Region(self.layout, settings.constraint)
        start = X.new_tensor(self.layout.flatten(theta))
        if theta0 is not None:
            check_inside(self.region, start)
        elif not self.region.contains(start):
            warn(
                "The parameters of basis start outside their constraint, and were "
                "projected onto it.",
                BasisWarning,
            )
        self.start = self.region.project(start)
        self._pose(X, X, settings.rules)


class FunctionSetup(GivenSetup):
    """The problem of a function, or of a built-in basis, which finds its own start."""

    is_network = False
    form: Form

    def __init__(self, settings: Settings, data: Data, random: Random) -> None:
        self.settings = settings
        self.data = data
        self.random = random
        self.form = form = Form(settings, data.X, random)
        self.function = form.function
        self.origin = form.origin
        self.layout = form.layout
        self.region = form.region
        given = form.X.new_tensor(form.given)
        if given.isnan().any():
            given = form.completed(given, self._searched)
        self.start = self.region.project(given[0])
        self._pose(form.X, form.inputs, form.rules)

    def _restart(self) -> Tensor:
        if self.form.mixture is None:
            return super()._restart()
        return self.form.search.draw(self._searched, self.random.numpy)[0]

    def _ordered(self, theta: Tensor) -> Tensor:
        if self.form.mixture is None:
            return uncrossed(self.problem, self.region, self.start, theta)
        return self.form.mixture.ordered(theta)

    @cached_property
    def _searched(self) -> Curves:
        """The targets as one curve to search in; of many, their leading directions."""
        form = self.form
        assert form.mixture is not None
        Y = self.data.bridged()
        weights = form.X.new_tensor(self.data.weights)[None]
        if (noise := NOISES[self.settings.noise]).follows_fit:
            first = noise.first_weights(
                form.X.new_tensor(Y.T), weights, order_of(form.X)
            )
            weights = weights * first.mean(0)
        rank = form.mixture.n_columns + 1
        if Y.shape[1] > rank:
            root = to_numpy(weights.sqrt().T)
            centred = (
                Y - np.average(Y, 0, root[:, 0] ** 2) if form.rules.intercept else Y
            )
            left, values, _ = randomized_svd(
                centred * root, rank, n_iter=1, random_state=0
            )
            Y = left * values / root
        return Curves(form.X.new_tensor(Y.T)[None], weights[None], *form.bounds())
