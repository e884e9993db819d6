"""The steps that all fits share: from starts, through a solver, to a result."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sized
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor
from tqdm.auto import tqdm

from ..._core import (
    Preprocessor,
    Random,
    Table,
    chunk_size,
    in_parts,
    sent,
    to_numpy,
    to_tensor,
)
from .._bases._models import Model, check_jacobian_size
from .._linear import NormalSolution, QRSolution, Rules, Solution, gram_solution, host
from .._parameters._layout import Layout
from .._parameters._parameters import Parameters
from .._parameters._roles import Roles
from .._problem._data import Data
from .._problem._noise import NOISES
from .._problem._problem import Problem
from .._result._result import Result, result_of
from .._result._verdict import Judge
from .._solvers import LOOSE_TOL, SOLVERS, GaussNewton, Run, Solver
from .._tables import by_field, joined, rows_of, where
from .._uncertainty._held_out import HeldOut, a_fifth, left_out

# Up to here Gauss-Newton is the default and errors are estimated.
MAX_FEW_PARAMETERS = 100
# Up to here QR costs a first-order solver little more than the Gram matrix.
_MAX_FEW_COLUMNS = 32
# Gauss-Newton holds about this many matrices of theta's size squared.
_SQUARE_MATRICES = 10
_LINKED_COPIES = 4  # of y, in a fit of linked curves
# A theta of this share of the cells of y hides a noticeable part of the error.
_MEMORISING_SHARE = 0.05
_CHUNK_CELLS = 2**20  # the values of y in one chunk of a map, on a CPU


@dataclass(frozen=True)
class Settings:
    """The validated parameters of a fit."""

    basis: Any
    theta0: Any
    constraint: Any = None
    alpha: float | None = None
    n_hidden: int | None = None
    solver: str = "auto"
    n_init: int = 1
    max_iter: int | None = None
    tol: float | None = None
    random_state: Any = None
    are_classes: bool = False  # whether the targets are the signs of classes
    table: Table | None = None  # that of a network
    offset: Any = None
    coef_constraint: Any = None
    positive: bool = False
    fit_intercept: bool = True
    noise: str = "constant"
    share_theta: bool | tuple[str, ...] = True
    fixed: Mapping[str, Any] | None = None
    tied: Mapping[str, Any] | None = None
    profiled: str | None = None  # a parameter that must be an entry of theta

    def __post_init__(self) -> None:
        shared = self.share_theta
        shared = tuple(shared) or False if isinstance(shared, Sized) else bool(shared)
        object.__setattr__(self, "share_theta", shared)


class Pipeline(ABC):
    """One fit. A subclass sets up its kind of basis, and proposes the starts."""

    layout: Layout
    parameters: Parameters
    model: Model
    rules: Rules
    n_basis: int
    roles: Roles | None = None  # if the user has named parameters
    # A network is trained for this many steps, and need not converge.
    budget: int | None = None
    is_small = False  # whether the full Jacobian is cheap, and has a meaning
    dtype = torch.float64  # of a first-order search
    order: Tensor | None = None  # that of the rows along a curve
    tol = GaussNewton.tol  # Gauss-Newton's default for a shared theta
    loss_unit = 1.0  # what turns the loss of the search into that of y
    # What prediction needs.
    basis: Any = None
    preprocessor: Preprocessor | None = None
    origin = 0.0
    is_cut = False  # whether autograd misses a part of the derivative

    def __init__(self, settings: Settings, data: Data, device: torch.device) -> None:
        self.settings = settings
        self.data = data
        self.device = device
        self.noise = NOISES[settings.noise]
        self.is_map = settings.share_theta is not True  # whether targets are groups
        self._set_up()
        self.solver = self._solver()
        self._check_size()

    @cached_property
    def random(self) -> Random:
        return Random(self.settings.random_state, self.device)

    @property
    def judge(self) -> Judge:
        return Judge(self.model, self.layout, self.solver, self.noise.is_known)

    @abstractmethod
    def _set_up(self) -> None:
        """Check the basis, and set the attributes above."""

    @abstractmethod
    def _fit_targets(self, targets: slice) -> Result:
        """Fit all the targets that share a theta, or one chunk of a map."""

    @abstractmethod
    def _restart(self, problem: Problem, first: Tensor) -> Tensor:
        """Draw a random start for each group."""

    def _ordered(self, problem: Problem, run: Run) -> Tensor:
        """Return theta with its components in a fixed order."""
        return run.theta

    @property
    def has_one_theta(self) -> bool:
        """Whether the basis has the same theta in all groups, and may say so."""
        if not self.is_map or self.roles is None or self.settings.share_theta is False:
            return not self.is_map
        return bool(self.roles.is_shared[: self.roles.names.n_theta].all())

    @property
    def has_errors(self) -> bool:
        is_curve = self.is_small and self.budget is None
        return is_curve and not self.settings.are_classes

    def run(self, verbose: int) -> Result:
        """Return the result of all groups, as arrays. One theta also sets `history`."""
        n_rows, n_targets = len(self.data.rows), self.data.y.shape[1]
        total, unit = (n_targets, "curve") if self.is_map else (None, "step")
        chunks: Iterable[Result] = map(self._fit_targets, [slice(0, n_targets)])
        if self.is_map and self.parameters.links is None:
            width = max(n_rows, (self.n_basis + self.layout.size + 2) ** 2)
            size = chunk_size(_CHUNK_CELLS // width, self.device)
            chunks = (fit for _, fit in in_parts(self._fit_targets, n_targets, size))
        results = []
        progress = tqdm(total=total, unit=unit) if verbose else nullcontext()
        with progress as bar, torch.no_grad(), np.errstate(all="ignore"):
            self.solver.report = None if self.is_map else partial(_advance, bar)
            for chunk in chunks:
                results.append(chunk)
                if bar is not None and self.is_map:
                    bar.update(len(results[-1].loss))
        result = joined(results)
        if result.history is not None:
            self.history = result.history[0]
        return result

    def held_out(self, result: Result) -> HeldOut:
        """Predict some rows from the others.

        A network can learn its rows by heart, so it is trained again without a fifth of
        them. A theta that is small beside the data is kept.
        """
        data, theta = (
            self.data,
            to_tensor(result.theta, self.device, torch.float64),
        )
        n_cells = len(data.rows) * (1 if self.settings.are_classes else data.y.shape[1])
        is_trained = self.budget and self.solver.max_iter and not data.upper.any()
        if is_trained and self.layout.size > _MEMORISING_SHARE * n_cells:
            is_out = a_fifth(data, self.random.numpy)
            weights = ~is_out[:, None] * (1.0 if data.weights is None else data.weights)
            if is_out.any() and weights.any(axis=0).all():
                problem = self._penalised(
                    self.posed(data._replace(weights=weights), self.model)
                )
                with np.errstate(all="ignore"):
                    run = self.solver.run(problem, theta.new_tensor(result.start))
                coef = theta.new_tensor(result_of(problem, run, False).coef)
                predicted = to_numpy(self.model(run.theta).fitted(coef)[0].T)
                return HeldOut.of(data.take(np.flatnonzero(is_out)), predicted[is_out])
        return left_out(data, self.model(theta), self.rules, self.random.numpy)

    def _penalised(self, problem: Problem) -> Problem:
        """Add any penalty that the fit has chosen."""
        return problem

    def _refuse_offset(self) -> None:
        if self.settings.offset is not None:
            raise ValueError(
                "offset shares its theta with a basis, so you must also give a basis."
            )

    def posed(self, data: Data, model: Model, targets: Any = slice(None)) -> Problem:
        """Return the problem of some targets: as one group, or for a map as many."""
        # A GPU transposes y itself, which would be much of the host's work on a map.
        Y, weights = data.curves(targets, "C" if self.device.type == "cpu" else "K")
        if not (is_finite := np.isfinite(np.einsum("ij,ij->i", Y, Y))).all():
            if not self.is_map:
                raise ValueError(
                    "y contains NaN, infinity or values too large to square in float64."
                )
            Y[~is_finite] = np.nan  # which harms no other curve

        def grouped(values: Any) -> Any:
            if values is None:
                return None
            rows = sent(torch.from_numpy(values), self.device).contiguous()
            return rows.unsqueeze(int(self.is_map))

        curves, root, upper = map(grouped, (Y, *data.roots(weights)))
        linear = self._linear(*curves.shape[1:])
        parameters = self.parameters.take(targets)
        parts = self.rules, linear, parameters, root, upper, self.noise
        return Problem(model, curves, *parts, has_gaps=self.is_map and data.has_gaps)

    def _linear(self, n_targets: int, n_rows: int) -> type[Solution]:
        """Choose the Gram matrix where it is quicker, and can be checked or trusted."""
        m = self.n_basis + self.rules.intercept
        if isinstance(self.solver, GaussNewton):
            is_spanned = not (self.rules.positive or self.settings.coef_constraint)
            is_checked = self.has_errors and (self.rules.equality is None or is_spanned)
            return NormalSolution if is_checked and n_targets == 1 else QRSolution
        is_narrow = self.n_basis <= _MAX_FEW_COLUMNS and self.basis is not None
        if is_narrow or not self.rules.unconstrained:
            return QRSolution
        return gram_solution(m, n_rows)

    def fit_from(
        self, problem: Problem, start: Tensor, n_init: int = 1, solver: Any = None
    ) -> Result:
        """Keep each group's best run, from the start and from restarts.

        Groups whose normal equations prove too coarse are fitted again by QR.
        """
        draws = (self._restart(problem, start) for _ in range(n_init - 1))
        restarts = map(problem.started, draws)
        solver = solver or self.solver
        runs = (solver.run(problem, first) for first in chain([start], restarts))
        run = reduce(lambda a, b: where(host(b.loss < a.loss), b, a), runs)
        result = self._result(problem, run)
        errors = result.errors
        if errors and len(hard := np.flatnonzero(~errors.is_accurate)):
            precise = problem.take(hard)._replace(linear=QRSolution)
            again = self.fit_from(precise, rows_of(run.start, hard))
            replace_groups(result, hard, again)
        elif not (self.is_map or np.isfinite(result.loss[0])):
            raise ValueError(
                "The loss is not finite at the start. Rescale X and y, or change "
                "theta0."
            )
        return result

    def _result(self, problem: Problem, run: Run) -> Result:
        parameters, max_iter = problem.parameters, self.solver.max_iter
        if not max_iter:
            problem = problem._replace(parameters=parameters.fixed_at(run.theta))
            run = run._replace(has_ended=torch.ones_like(run.has_ended))
        elif self.budget is not None:
            # A network's default max_iter is a budget, and rounding may end its search.
            is_on_budget = self.settings.max_iter is None
            has_ended = torch.where(
                run.n_steps < max_iter, run.n_steps > 0, is_on_budget
            )
            run = run._replace(has_ended=run.has_ended | has_ended)
        elif not (problem.rules.equality or problem.model.offset or parameters.links):
            theta = self._ordered(problem, run)  # unless those tell components apart
            run = (
                run if theta.equal(run.theta) else run._replace(theta=theta, state=None)
            )
        if self.is_small and not isinstance(self.solver, GaussNewton):
            problem = problem._replace(linear=QRSolution)
        result = result_of(problem, run, self.has_errors)
        if run.history is None:
            return result
        if self.has_errors and run.history.size:
            run.history[0, -1] = result.loss[0]
        history = np.empty(1, object)
        history[0] = run.history
        return result._replace(history=history)

    def _solver(self) -> Solver:
        """Return the solver for these settings, if it can take this problem."""
        settings, is_box = self.settings, not self.parameters.sets
        name = settings.solver
        if name == "auto":
            name = "gauss-newton" if self.is_small and is_box else "lbfgs"
        solver = SOLVERS[name](order=self.order, dtype=self.dtype)
        if isinstance(solver, GaussNewton):
            if not is_box or self.data.upper.any():
                raise ValueError(
                    "solver='gauss-newton' takes no constraint but Box, and no "
                    "validation_mask. Use 'lbfgs' or 'frank-wolfe'."
                )
            solver.tol = LOOSE_TOL if self.is_map else self.tol
        if self.budget is not None and not self.is_small:
            solver.max_iter = self.budget
        given = {"max_iter": settings.max_iter, "tol": settings.tol}
        return replace(solver, **{k: v for k, v in given.items() if v is not None})

    def _check_size(self) -> None:
        n, n_targets = len(self.data.rows), self.data.y.shape[1]
        p, m = self.layout.size, self.n_basis + 2  # with intercept and offset
        if self.is_map:
            check_jacobian_size(
                (m + p) * max(n, m + p), "Use fewer rows, or share theta."
            )
            if self.parameters.links is not None:
                check_jacobian_size(
                    n * n_targets * _LINKED_COPIES,
                    "Curves that share some parameters are all held in memory. Fit the "
                    "shared ones on a part of the curves, and fix them for the rest.",
                )
            return
        if isinstance(self.solver, GaussNewton):
            check_jacobian_size(
                max(n * m, n_targets * m, _SQUARE_MATRICES * p) * p,
                "Use solver='lbfgs', which needs only gradients.",
            )
        if self.noise.follows_fit or self.data.has_gaps:
            check_jacobian_size(
                n * n_targets * m,
                "With Poisson or robust noise, or weights by cell, each target needs "
                "its own design matrix. Fit the targets in groups.",
            )


def replace_groups(
    result: Result, groups: np.ndarray, other: Result, chosen: Any = slice(None)
) -> None:
    """Put another result of some groups in their place, or only its `chosen` ones."""

    def put(own: np.ndarray, new: np.ndarray) -> None:
        own[groups[chosen]] = new[chosen]

    by_field(put, result, other)


def _advance(bar: tqdm | None, loss: Any) -> None:
    if bar is not None:
        bar.set_postfix(loss=float(loss), refresh=False)
        bar.update()
