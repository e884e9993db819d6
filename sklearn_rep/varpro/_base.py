"""What the regressor and the classifier share: the fit, and the basis at prediction."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, ClassVar
from weakref import WeakKeyDictionary

import numpy as np
import torch
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from torch import Tensor, nn
from tqdm.auto import tqdm

from .._core import (
    Estimator,
    Interval,
    Random,
    StrOptions,
    as_float64,
    check_predict_input,
    output_dtype,
    row_slices,
    to_numpy,
    to_tensor,
)
from ._constraints import ConstraintSet
from ._data import Data
from ._given import GivenBasis
from ._hidden import HiddenBasis, hidden_layer
from ._models import Function, ModuleBasis
from ._parameters import Theta
from ._problem import Point, Problem, check_jacobian_size
from ._result import Result
from ._solve import SOLVERS, Solver

# Fitted modules, kept beside the estimators so that predicting changes no attribute.
_BUILT: WeakKeyDictionary[Any, tuple[Theta, torch.device, Function]] = (
    WeakKeyDictionary()
)


class SeparableEstimator(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """A model ``basis(X, theta) @ coef``, fitted by variable projection."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **Estimator._parameter_constraints,
        "basis": [callable, None],
        "theta0": ["array-like", Mapping, Real, None],
        "constraint": [ConstraintSet, Mapping, None],
        "alpha": [Interval(Real, 0, None, closed="left"), None],
        "n_hidden": [Interval(Integral, 1, None, closed="left"), None],
        "solver": [StrOptions({"auto", *SOLVERS})],
        "n_init": [Interval(Integral, 1, None, closed="left")],
        "max_iter": [Interval(Integral, 0, None, closed="left"), None],
        "tol": [Interval(Real, 0, None, closed="left"), None],
        "verbose": ["verbose"],
    }
    basis: Any
    alpha: float | None
    solver: str
    max_iter: int | None
    tol: float | None
    verbose: int
    # Only the regressor has these as parameters.
    offset: Any = None
    coef_constraint: Any = None
    positive: bool = False
    fit_intercept: bool = True
    noise: str = "constant"

    theta_: Any
    coef_: np.ndarray
    intercept_: Any

    def _fit(self, data: Data) -> tuple[GivenBasis | HiddenBasis, Problem, Point]:
        """Fit both blocks; return the set-up, the last problem and its solution."""
        random = Random(self.random_state, self._fit_device(data.X))
        setup = (HiddenBasis if self.basis is None else GivenBasis)(self, data, random)
        solver = self._solver(setup)
        with tqdm(unit="step", disable=not self.verbose) as bar:
            if self.verbose:
                solver.observer = lambda at: (
                    bar.set_postfix(loss=at.loss, refresh=False),
                    bar.update(),
                )
            problem, result = self._search(solver, setup)
        theta = result.point.theta
        if isinstance(setup, HiddenBasis):
            problem, unit = setup.final(problem, theta), setup.unit
            self._mean_, self._scale_ = setup.mean, setup.scale
        else:
            problem, unit = (
                replace(problem, precise=problem.precise or setup.is_small),
                1.0,
            )
            theta, self.origin_ = setup.ordered(theta), setup.origin
        point = problem.evaluate(theta)
        if point.solution is None:
            raise ValueError("The loss is not finite at the solution. Rescale X and y.")

        coef = to_numpy(point.solution.coef)
        self.theta_ = setup.layout.unflatten(to_numpy(theta))
        self.coef_ = coef[:, : setup.n_basis].copy()
        self.intercept_ = coef[:, setup.n_basis :].sum(axis=1)
        self.alpha_, self.solver_, self.n_iter_ = (
            float(problem.rules.alpha),
            solver.name,
            result.n_iter,
        )
        self.history_ = {
            name: unit**2 * np.array(values) for name, values in result.history.items()
        }
        self._warn_unless_converged(result)
        return setup, problem, point

    @property
    def _is_network(self) -> bool:
        return self.basis is None or isinstance(self.basis, nn.Module)

    def _solver(self, setup: GivenBasis | HiddenBasis) -> Solver:
        name, max_iter, region = self.solver, self.max_iter, setup.region
        (n, n_targets), m = setup.problem.Y.shape, setup.n_basis + 2
        if name == "auto":
            name = "gauss-newton" if setup.is_small and region.is_box else "lbfgs"
        if name == "gauss-newton":
            if not region.is_box or setup.problem.n_lower is not None:
                raise ValueError(
                    "solver='gauss-newton' takes no constraint but Box, and no "
                    "validation_mask. Use 'lbfgs' or 'frank-wolfe'."
                )
            check_jacobian_size(
                max(max(n, n_targets) * m, 10 * region.size) * region.size
            )
        if self.noise == "poisson":
            check_jacobian_size(
                n * n_targets * m, "Fit the targets in groups, or use noise='constant'."
            )
        if max_iter is None and self._is_network and not setup.is_small:
            max_iter = setup.budget
        return Solver(name, region, max_iter, self.tol)

    def _search(
        self, solver: Solver, setup: GivenBasis | HiddenBasis
    ) -> tuple[Problem, Result]:
        starts, problem = setup.starts(), setup.problem
        if solver.name == "gauss-newton":
            problem = replace(problem, precise=True)
        if self.noise == "poisson":
            return solver.poisson(problem, starts)
        dtype = torch.float64 if problem.needs_qr else setup.dtype
        return setup.problem, solver.best_of(problem.lowered(dtype), starts)

    def _warn_unless_converged(self, result: Result) -> None:
        # For a network the default max_iter is a budget, and rounding ends the search.
        if self.max_iter == 0 or result.status == "converged":
            return
        if result.status == "max_iter" and not (
            self._is_network and self.max_iter is None
        ):
            message = (
                f"solver={self.solver_!r} did not converge in max_iter={self.n_iter_} "
                "steps. Raise max_iter or tol, or give a better start."
            )
        elif result.status == "stalled" and not (self._is_network and self.n_iter_):
            message = (
                f"The fit stalled after {self.n_iter_} steps: no step lowers the loss, "
                "but it did not converge. The basis may not be smooth or finite "
                "nearby, or components may have merged. Try another theta0, n_init, a "
                "constraint or fewer components."
            )
        else:
            return
        warnings.warn(message, ConvergenceWarning, stacklevel=2)

    def _named_theta(self, device: torch.device) -> Any:
        if isinstance(self.theta_, dict):
            return {
                name: to_tensor(b, device, torch.float64)
                for name, b in self.theta_.items()
            }
        return to_tensor(self.theta_, device, torch.float64)

    def _fitted_basis(self, device: torch.device) -> Function:
        """Return the basis as a function of float64 rows in the user's units."""
        if self.basis is None:
            mean, scale = (
                to_tensor(a, device, torch.float64) for a in (self._mean_, self._scale_)
            )
            return lambda X, theta: hidden_layer((X - mean) * scale, theta)
        if not isinstance(self.basis, nn.Module):
            return lambda X, theta: self.basis(X - self.origin_, theta)
        built = _BUILT.get(self)
        if built is None or built[0] is not self.theta_ or built[1] != device:
            function = ModuleBasis(self.basis, device).fixed_at(self.theta_)
            built = _BUILT[self] = self.theta_, device, function
        return built[2]

    def _by_chunks(
        self, X: Any, function: Callable[[Tensor], Tensor], width: int, dtype: Any
    ) -> np.ndarray:
        """Apply a function of float64 rows, which needs about `width` values a row."""
        device = self._predict_device(X)
        for rows in row_slices(X.shape[0], X.shape[1] + width):
            part = function(torch.from_numpy(as_float64(X[rows])).to(device)).numpy(
                force=True
            )
            if rows.start == 0:
                output = np.empty((X.shape[0], part.shape[1]), dtype=dtype)
            output[rows] = part
        return output

    def _scores(self, X: Any, dtype: Any) -> np.ndarray:
        """Return the (n_samples, n_targets) fitted values for a validated X."""
        device = self._predict_device(X)
        basis, theta = self._fitted_basis(device), self._named_theta(device)
        coef = to_tensor(np.atleast_2d(self.coef_), device, torch.float64)
        intercept = to_tensor(self.intercept_, device, torch.float64)

        def score(rows: Tensor) -> Tensor:
            values = torch.addmm(intercept, basis(rows, theta).double(), coef.T)
            return (
                values
                if self.offset is None
                else values + self.offset(rows, theta).reshape(-1, 1)
            )

        return self._by_chunks(X, score, sum(coef.shape), dtype)

    def transform(self, X: Any) -> np.ndarray:
        """Return the fitted basis.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        basis : ndarray of shape (n_samples, n_basis)
            The columns that ``coef_`` multiplies.
        """
        X = check_predict_input(self, X)
        device = self._predict_device(X)
        basis, theta = self._fitted_basis(device), self._named_theta(device)
        return self._by_chunks(
            X, lambda rows: basis(rows, theta), self._n_features_out, output_dtype(X)
        )

    @property
    def _n_features_out(self) -> int:
        return self.coef_.shape[-1]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
