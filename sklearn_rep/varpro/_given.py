"""Fitting a given basis: a function, a built-in basis or a module."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .._core import Random, as_float64, to_numpy
from ._components import ComponentBasis
from ._data import Data, checked_equality
from ._linear import QRSolution, Rules
from ._models import ModuleBasis, check_at_start, check_rows_apart
from ._parameters import Layout, Region, Theta, as_theta
from ._problem import MAX_JACOBIAN_ENTRIES, Problem
from ._start import StartSearch

MAX_DENSE_CELLS = 500_000_000
# Up to here Gauss-Newton is the default and errors are estimated.
MAX_FEW_PARAMETERS = 100
# Up to here QR costs little more than Cholesky.
_MAX_FEW_COLUMNS = 32
_MAX_UNCROSSED = 12


class GivenBasis:
    """The reduced problem, region and starts of an estimator's parameters."""

    budget = 200  # the steps that a large module gets

    def __init__(self, estimator: Any, data: Data, random: Random) -> None:
        self.estimator, self.data, self.random = estimator, data, random
        if data.X.shape[0] * data.X.shape[1] > MAX_DENSE_CELLS:
            raise ValueError(
                "A given basis gets X as one float64 tensor, of at most "
                f"{MAX_DENSE_CELLS:,} cells. Pass only the columns that it reads, or a "
                "sample of the rows."
            )
        basis, offset = estimator.basis, estimator.offset
        self.X = torch.from_numpy(as_float64(data.X)).to(random.device)
        self.is_module, self.origin = isinstance(basis, nn.Module), 0.0
        self.function = ModuleBasis(basis, random.device) if self.is_module else basis
        self.rules = Rules(
            estimator.alpha or 0.0, estimator.fit_intercept, estimator.positive
        )
        self.search: StartSearch | None = None

        theta = self._first_theta()
        self.layout = layout = Layout(theta)
        self.region = Region(layout, estimator.constraint)
        self.start = self._feasible(self.X.new_tensor(layout.flatten(theta)))

        inputs, named = (
            self.X - self.origin if self.origin else self.X,
            layout.unflatten(self.start.clone().requires_grad_()),
        )
        values = check_at_start(self.function, inputs, named, "basis")
        check_rows_apart(self.function, inputs, named, values, "basis")
        if offset is not None:
            check_rows_apart(
                offset,
                self.X,
                named,
                check_at_start(offset, self.X, named, "offset"),
                "offset",
            )
        self.n_basis = values.shape[1]
        if self.n_basis + self.rules.intercept == 0:
            raise ValueError(
                "basis has no columns and fit_intercept is False: nothing is linear."
            )

        equality = checked_equality(
            estimator.coef_constraint, self.n_basis, estimator.positive, random.device
        )
        self.dtype = self.function.dtype if self.is_module else torch.float64
        self.problem = Problem(
            lambda flat: self.function(inputs, layout.unflatten(flat)),
            torch.from_numpy(np.require(data.Y, requirements=["C", "W"])).to(
                random.device
            ),
            replace(self.rules, equality=equality),
            None
            if offset is None
            else lambda flat: offset(self.X, layout.unflatten(flat)),
            data.root(self.X),
            data.n_lower,
            precise=self.n_basis <= _MAX_FEW_COLUMNS,
        )

    @property
    def is_small(self) -> bool:
        """Tell whether the full Jacobian is cheap, and has a meaning."""
        (n, n_targets), m, p = self.data.Y.shape, self.n_basis + 2, self.layout.size
        size = max(n * m * max(p, m // 10), n_targets * m * (m + p))
        single = self.data.n_lower is None and self.dtype == torch.float64
        return single and p <= MAX_FEW_PARAMETERS and size <= MAX_JACOBIAN_ENTRIES

    def starts(self) -> Iterator[Tensor]:
        """Yield the start, then the restarts."""
        yield self._separated(self.start)
        first, (lower, upper) = to_numpy(self.start), self.region.bounds()
        rng, bounded = self.random.numpy, np.isfinite(lower) & np.isfinite(upper)
        for _ in range(self.estimator.n_init - 1):
            noise = rng.normal(size=len(first))
            if isinstance(self.estimator.basis, ComponentBasis):
                self.search = self.search or self._search(self.data.Y)
                theta = self.search.draw(rng)
            else:
                theta = np.where(first == 0, noise, first * np.exp(noise))
                theta[bounded] = rng.uniform(lower[bounded], upper[bounded])
            yield self.region.project(self.X.new_tensor(theta))

    def ordered(self, theta: Tensor) -> Tensor:
        """Put components in a fixed order, unless something tells them apart."""
        basis = self.estimator.basis
        if self.problem.rules.equality or self.problem.offset or self.is_module:
            return theta
        if isinstance(basis, ComponentBasis):
            components, shared = basis._split(theta)
            result = torch.cat(
                [components[components[:, 0].argsort()].T.flatten(), shared]
            )
        else:
            result = self._uncrossed(theta) if len(theta) <= _MAX_UNCROSSED else theta
        return result if self.region.contains(result) else theta

    def _uncrossed(self, theta: Tensor) -> Tensor:
        """Swap back parameters that crossed, if that only permutes the columns."""
        start, values = to_numpy(self.start), to_numpy(theta)

        def columns(values: np.ndarray) -> Tensor:
            return self.problem.basis(theta.new_tensor(values)).sort(dim=1).values

        for i, j in combinations(np.argsort(start), 2):
            if start[i] < start[j] and values[i] > values[j]:
                swapped = values.copy()
                swapped[[i, j]] = values[[j, i]]
                if self.region.contains(theta.new_tensor(swapped)) and torch.allclose(
                    columns(swapped), columns(values), rtol=1e-12, atol=0
                ):
                    values = swapped
        return theta.new_tensor(values)

    def _first_theta(self) -> Theta:
        basis, theta0 = self.estimator.basis, self.estimator.theta0
        theta = None if theta0 is None else as_theta(theta0)
        if isinstance(basis, ComponentBasis):
            basis._check()
            if self.X.shape[1] != 1:
                raise ValueError(
                    f"{basis!r} needs X with one column, got {self.X.shape[1]}."
                )
            self.origin = basis._origin(to_numpy(self.X[:, 0]))
            return self._searched(basis) if theta is None else basis._checked(theta)
        if self.is_module:
            return matching(theta, self.function.start())
        if theta is None:
            raise ValueError(
                "A basis function needs theta0, the start of its parameters. Pass [] "
                "if it has none."
            )
        return theta

    def _search(self, Y: np.ndarray) -> StartSearch:
        weights = self.data.weights
        if self.estimator.noise == "poisson":
            weights = weights / (self.data.Y.mean(axis=1) + 1)
        x = to_numpy(self.X[:, 0]) - self.origin
        return StartSearch(
            self.estimator.basis, x, Y, np.sqrt(weights), self.rules, self.random
        )

    def _searched(self, basis: ComponentBasis) -> Theta:
        self.search = self._search(self.data.Y)
        flat = self.search.best()
        if self.estimator.offset is not None:
            named = Layout(basis._theta(flat)).unflatten(self.X.new_tensor(flat))
            known = check_at_start(self.estimator.offset, self.X, named, "offset")
            flat = self._search(self.data.Y - to_numpy(known).reshape(-1, 1)).best()
        components, shared = basis._split(flat)
        return basis._theta(np.append(components[components[:, 0].argsort()].T, shared))

    def _feasible(self, theta: Tensor) -> Tensor:
        if self.estimator.theta0 is not None:
            check_inside(self.region, theta)
        elif self.is_module and not self.region.contains(theta):
            warnings.warn(
                "The parameters of basis start outside their constraint, and were "
                "projected onto it.",
                UserWarning,
                stacklevel=2,
            )
        return self.region.project(theta)

    def _separated(self, theta: Tensor) -> Tensor:
        """Part components that start equal, which equal gradients would keep so."""
        if (
            self.estimator.max_iter == 0
            or not self.is_small
            or not self.problem.precise
        ):
            return theta
        plain = Problem(
            self.problem.basis,
            self.problem.Y[:, :1],
            Rules(intercept=self.rules.intercept),
        )

        def n_lost(theta: Tensor) -> float:
            solution = plain.evaluate(theta).solution
            return (
                int(solution.subspace.lost.sum())
                if isinstance(solution, QRSolution)
                else np.inf
            )

        if before := n_lost(theta):
            ramp = theta.new_tensor(np.linspace(-1, 1, len(theta))) * torch.where(
                theta == 0, 1.0, theta
            )
            for share in (0.1, 1e-4, 1e-7):
                moved = self.region.project(theta + share * ramp)
                if n_lost(moved) < before:
                    return moved
        return theta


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
