"""What the regressor and the classifier share: the fit, and the basis at prediction."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields
from functools import partial
from itertools import chain, islice
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
import torch
from sklearn.base import ClassNamePrefixFeaturesOutMixin, is_classifier
from torch import nn
from tqdm.auto import tqdm

from .._core import (
    Estimator,
    FloatTransformerMixin,
    Interval,
    Random,
    StrOptions,
    built_once,
    by_chunks,
    check_predict_input,
    describe_wild_cells,
    find_fences,
    on_device,
    output_dtype,
    to_numpy,
    to_tensor,
    warn,
)
from ..exceptions import ConvergenceWarning, DataWarning
from ._bases._fitted import (
    BasisState,
    FittedBasis,
    basis_state,
    copy_basis_from_parameters,
)
from ._constraints import ConstraintSet
from ._problem._data import Data
from ._problem._noise import NOISES
from ._problem._reduced import Point
from ._setup._base import Settings, Setup, Solution
from ._setup._given import FunctionSetup, ModuleSetup
from ._setup._hidden import HiddenLayerSetup
from ._solvers._result import Result
from ._solvers._solve import SOLVERS

# A wild value leaves a far wider gap than this share of the range.
_WIDEST_GAP = 0.1


def set_up(settings: Settings, data: Data, random: Random) -> Setup:
    """Return the set-up for the kind of basis in `settings`."""
    if settings.basis is None:
        return HiddenLayerSetup(settings, data, random)
    if isinstance(settings.basis, nn.Module):
        return ModuleSetup(settings, data, random)
    return FunctionSetup(settings, data, random)


def _is_gapless(X: Any) -> bool:
    """Tell quickly that X is one column in which no value lies apart."""
    if not (isinstance(X, np.ndarray) and X.shape[1] == 1):
        return False
    gaps = np.diff(np.sort(X[:, 0].astype(np.float64)))
    return bool(gaps.max(initial=0) <= _WIDEST_GAP * gaps.sum())


def _advance(bar: tqdm, point: Point) -> None:
    bar.set_postfix(loss=point.loss, refresh=False)
    bar.update()


class SeparableEstimator(
    ClassNamePrefixFeaturesOutMixin, FloatTransformerMixin, Estimator
):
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
    _migrations: ClassVar = {1: copy_basis_from_parameters}
    basis: Any
    constraint: Any
    verbose: int

    theta_: Any
    coef_: np.ndarray
    intercept_: Any
    _basis_: BasisState

    @property
    def _is_network(self) -> bool:
        return self.basis is None or isinstance(self.basis, nn.Module)

    @property
    def _scales_each_column(self) -> bool:
        return self.basis is None

    def _unused(self) -> Iterator[tuple[str, Iterable[str]]]:
        if self.basis is not None:
            yield "with a given basis", ["n_hidden"]

    def _code(self) -> list[Any]:
        return [self.basis, getattr(self, "offset", None), self.constraint]

    def _fitted_code(self) -> list[Any]:
        frozen = self._basis_["function"], self._basis_["offset"]
        return [each.skeleton for each in frozen if each is not None]

    def _screened(self, X: Any) -> Any:
        """A function gets its x as it is: a far one may be a point of the curve."""
        if self._is_network:
            return super()._screened(X)
        if _is_gapless(X):
            return X
        if fences := find_fences(X, across_columns=False):
            warn(
                f"{describe_wild_cells(X, fences, self._column_names)} The basis gets "
                "them as they are. If they stand for missing values, drop their rows.",
                DataWarning,
            )
        return X

    def _settings(self) -> Settings:
        names = (field.name for field in fields(Settings))
        given = {name: getattr(self, name) for name in names if hasattr(self, name)}
        return Settings(**given, are_classes=is_classifier(self))

    def _fit(self, data: Data) -> tuple[Setup, Solution, bool]:
        """Fit both blocks; return the set-up, the solution, and if it converged."""
        settings = self._settings()
        setup = set_up(
            settings, data, Random(self.random_state, self._fit_device(data.X))
        )
        solver = setup.solver()
        problem, start = setup.prepare()
        starts = chain([start], islice(setup.restarts(), settings.n_init - 1))
        with tqdm(unit="step", disable=not self.verbose) as bar:
            if self.verbose:
                solver.observer = partial(_advance, bar)
            problem, result = solver.minimise(
                problem, starts, NOISES[settings.noise], setup.order
            )
        solution = setup.finish(problem, result.point.theta)

        coef = solution.coef
        self.theta_ = setup.layout.unflatten(to_numpy(solution.point.theta))
        self.coef_ = coef[:, : setup.n_basis].copy()
        self.intercept_ = coef[:, setup.n_basis :].sum(axis=1)
        self.origin_ = setup.origin
        self.alpha_ = float(problem.rules.alpha)
        self.solver_ = solver.name
        self.n_iter_ = result.n_iter
        self.history_ = {
            name: setup.loss_unit * np.array(values)
            for name, values in result.history.items()
        }
        self._basis_ = basis_state(
            settings.basis if setup.is_network else setup.function,
            self.theta_,
            settings.offset,
            settings.fit_intercept,
            setup.preprocessor,
        )
        if message := self._failure(result, setup):
            warn(message, ConvergenceWarning)
        return setup, solution, not message

    def _failure(self, result: Result, setup: Setup) -> str | None:
        max_iter = setup.settings.max_iter
        # For a network the default max_iter is a budget, and rounding ends the search.
        on_budget = setup.is_network and max_iter is None
        at_rounding = setup.is_network and result.n_iter > 0
        if max_iter == 0:
            return None
        if result.status == "max_iter" and not on_budget:
            return (
                f"solver={self.solver_!r} did not converge in max_iter={self.n_iter_} "
                "steps. Raise max_iter or tol, or give a better start."
            )
        if result.status == "stalled" and not at_rounding:
            return (
                f"The fit stalled after {self.n_iter_} steps: no step lowers the loss, "
                "but it did not converge. The basis may not be smooth or finite "
                "nearby, or components may have merged. Try another theta0, n_init, a "
                "constraint or fewer components."
            )
        return None

    def _fitted_basis(self, X: Any) -> FittedBasis:
        """Return the basis on the device for a validated X."""
        device = self._predict_device(X)
        return built_once(
            self,
            self.theta_,
            device,
            lambda: FittedBasis(self._basis_, self.theta_, self.origin_, device),
        )

    def _named_theta(self, device: torch.device) -> Any:
        if isinstance(self.theta_, dict):
            blocks = self.theta_.items()
            return {name: to_tensor(b, device, torch.float64) for name, b in blocks}
        return to_tensor(self.theta_, device, torch.float64)

    @on_device
    def _scores(self, X: Any, dtype: Any) -> np.ndarray:
        """Return the (n_samples, n_targets) fitted values for a validated X."""
        basis = self._fitted_basis(X)
        theta = self._named_theta(basis.device)
        coef = to_tensor(np.atleast_2d(self.coef_), basis.device, torch.float64)
        intercept = to_tensor(self.intercept_, basis.device, torch.float64)

        def score(rows: Any) -> np.ndarray:
            inputs = basis.inputs(rows)
            values = torch.addmm(intercept, basis(inputs, theta).double(), coef.T)
            if basis.offset is not None:
                values = values + basis.offset(inputs, theta).reshape(-1, 1)
            return values.numpy(force=True)

        return by_chunks(score, X, X.shape[1] + sum(coef.shape), dtype)

    @on_device
    def transform(self, X: Any) -> np.ndarray:
        """Return the fitted basis.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        basis : ndarray of shape (n_samples, n_basis)
            The columns that ``coef_`` multiplies. If each target has a theta of its
            own, their columns stand side by side.
        """
        return self._columns(check_predict_input(self, X))

    def _columns(self, X: Any) -> np.ndarray:
        basis = self._fitted_basis(X)
        theta = self._named_theta(basis.device)
        return by_chunks(
            lambda rows: basis(basis.inputs(rows), theta).numpy(force=True),
            X,
            X.shape[1] + self._n_features_out,
            output_dtype(X),
        )

    @property
    def _n_features_out(self) -> int:
        return self.coef_.shape[-1]
