"""What a fitted CRVarProRegressor does: predict, score, and report its errors."""

import copy
from collections.abc import Callable, Iterator
from numbers import Real
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from .._core import (
    AddedLater,
    Interval,
    check_predict_input,
    on_device,
    validate_params,
)
from ._base import SeparableEstimator, of_target
from ._bases._components import BuiltInBasis
from ._bases._models import Design
from ._kernel._model import KernelModel
from ._pipeline._base import MAX_FEW_PARAMETERS
from ._result._errors import Spread, prediction_std
from ._result._propagation import Estimates, batched
from ._result._score import masked_score
from ._result._summary import Maps, by_entry, summary, summary_of_curves
from ._uncertainty._intervals import Intervals, curve_interval, interval_features

# The attributes with a first axis over the targets: always, and with a theta for each.
_BY_TARGET = ("coef_", "coef_stderr_", "intercept_", "intercept_stderr_")
_BY_GROUP = (
    "theta_",
    "theta_stderr_",
    "theta_covariance_",
    "statistics_",
    "converged_",
)


class FittedRegressor(RegressorMixin, SeparableEstimator):
    """The half of `CRVarProRegressor` that reads a fit."""

    theta_stderr_: Any
    coef_stderr_: Any
    intercept_stderr_: Any
    theta_covariance_: np.ndarray | None
    statistics_: Any = AddedLater()
    converged_: Any = AddedLater()
    _spread_: Spread | None
    # For each target, the coefficients and entries of theta that are not determined.
    _unknown_: np.ndarray | None = None
    _hidden_stderr_: np.ndarray | None = None
    # What `predict_interval` needs: a curve's noise, or else the state of `Intervals`.
    _noise_: dict[str, Any] | None = None
    _intervals_: dict[str, Any] | None = None

    @property
    def params_(self) -> dict[str, Any]:
        """Every parameter, by the name that `summary` prints."""
        return {name: value for name, (value, _) in self._parameters()}

    @property
    def params_stderr_(self) -> dict[str, Any] | None:
        """The standard error of each entry of `params_`, if there are errors."""
        if self.theta_stderr_ is None:
            return None
        return {name: error for name, (_, error) in self._parameters()}

    def _parameters(self) -> Iterator[tuple[str, tuple[Any, Any]]]:
        """Yield each name with its value and error: floats, or arrays by target."""
        for blocks, is_by_target in (
            (self._theta_blocks(), not self._is_shared_),
            (self._linear_blocks(), np.ndim(self.intercept_) > 0),
        ):
            yield from by_entry(blocks, is_by_target).items()

    def _theta_blocks(self) -> Maps:
        """Return theta and what may be fitted beside it, with their errors."""
        theta, stderr, layout = self.theta_, self.theta_stderr_, self._layout
        if not isinstance(theta, dict):
            blocks = {layout.unnamed: (theta, stderr)}
        else:
            blocks = {name: (theta[name], stderr and stderr[name]) for name in theta}
        shape = () if self._is_shared_ else (len(self.coef_),)
        for name, default in self._defaults().items():
            value, error = np.full(shape, default), np.full(shape, np.nan)
            if name in layout.hidden:
                value, error = (
                    a if a is None else a[:, layout.hidden.index(name)].reshape(shape)
                    for a in (self._hidden_, self._hidden_stderr_)
                )
            blocks[name] = value, None if stderr is None else error
        return blocks

    def _linear_blocks(self) -> Maps:
        blocks = {}
        if self._members_ is None:
            blocks["coef"] = self.coef_, self.coef_stderr_
        if self._basis_["has_intercept"]:
            blocks["intercept"] = self.intercept_, self.intercept_stderr_
        return blocks

    def _defaults(self) -> dict[str, float]:
        basis = self._fitted_basis
        optional = basis._optional() if isinstance(basis, BuiltInBasis) else ()
        return {name: default for name, default, _ in optional}

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Return the fitted values.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.
        return_std : bool, default=False
            Whether to return their standard errors too.

        Returns
        -------
        y : ndarray of shape (n_samples,) or (n_samples, n_targets)
            The fitted values.
        std : ndarray of the same shape
            With `return_std`: the error of the fitted curve, from both blocks of
            parameters. It leaves out the noise of a new measurement.
        """
        X = check_predict_input(self, X)
        shape = X.shape[0], *np.shape(self.intercept_)
        y = self._scores(X, np.float64).reshape(shape)
        return (y, self._std(X).reshape(shape)) if return_std else y

    @validate_params(
        {"coverage": [Interval(Real, 0, 1, closed="neither")]},
        prefer_skip_nested_validation=True,
    )
    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """Return the range in which a new y falls.

        For a curve it comes from the noise, at the average weight, and the error of the
        fit. Otherwise it comes from held-out errors, and follows skewed and uneven
        noise. It holds for rows like the training rows.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.
        coverage : float, default=0.9
            The chance that y lies inside. It is as likely below as above.

        Returns
        -------
        interval : ndarray of shape (n_samples, 2) or (n_samples, n_targets, 2)
            The lower and the upper ends.
        """
        X = check_predict_input(self, X)
        if self._noise_ is not None:
            fitted = self._scores(X, np.float64)
            std = 0 * fitted if self._spread_ is None else self._std(X)
            ends = curve_interval(fitted, std, self._noise_, coverage)
        elif self._intervals_ is None:
            raise ValueError(
                "This model was saved by a release that had no intervals. Fit it again."
            )
        elif self._members_ is None:
            intervals = Intervals(**self._intervals_)
            ends = intervals(self._scores(X, np.float64), None, coverage)
        else:
            intervals = Intervals(**self._intervals_)

            def read(model: KernelModel, rows: Any) -> np.ndarray:
                features = interval_features(model.main.features, rows)
                return intervals(model(rows), features, coverage)

            ends = self._with_kernel(X, read, np.float64)
        return ends.reshape(X.shape[0], *np.shape(self.intercept_), 2)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R^2, without the masked cells of y.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            Their targets.
        sample_weight : array-like of shape (n_samples,) or that of y, default=None
            The weight of each row, or of each cell.

        Returns
        -------
        score : float
            The mean over the targets; 1 is a perfect fit.
        """
        return masked_score(r2_score, y, self.predict(X), sample_weight)

    def _std(self, X: Any) -> np.ndarray:
        spread: Any = self._needed_spread("return_std")

        def std(design: Design, targets: slice) -> Tensor:
            coef = torch.cat(self._linear_parts(design, targets), 2)
            own = {
                name: coef.new_tensor(part[targets]) for name, part in spread.items()
            }
            return prediction_std(design, coef, own)

        return self._on_rows(X, std, np.float64, for_errors=True)

    @on_device
    def summary(self) -> str:
        """Return a table of the parameters with their standard errors, to print.

        Returns
        -------
        table : str
            ``statistics_``, and a line for each of the first 40 values of theta,
            ``coef_`` and ``intercept_``. A built-in basis adds areas and full widths,
            mean lifetimes, or amplitudes. With a theta for each target, a line gives
            the range over the curves that converged. The last lines name the causes of
            any fit that did not.
        """
        check_is_fitted(self)
        if self._is_shared_:
            others = self._linear_blocks() | self._derived()
            return summary(self, self._theta_blocks(), others)
        return summary_of_curves(self, self._maps())

    @on_device
    def propagate(self, f: Callable[..., Any]) -> tuple[Any, Any]:
        """Return a function of the parameters, with its standard error.

        Parameters
        ----------
        f : callable
            ``f(theta, coef)`` gets one target's theta and row of ``coef_``, and returns
            a number or an array. Write it with numpy, `math` or torch. If it names an
            argument ``intercept`` or ``shift``, it gets that too.

        Returns
        -------
        value, stderr : float or ndarray
            With a first axis over the targets if y had two axes. The error is
            linearised, from the joint covariance of both blocks. It takes values on a
            bound as known, and is NaN if f depends on one that is not identified.
        """
        check_is_fitted(self)
        self._needed_spread("propagate")
        n_basis = self.coef_.shape[-1]
        return self._propagated(batched(f, self._layout, n_basis, self._defaults()))

    def _propagated(self, f: Callable[[np.ndarray], np.ndarray]) -> tuple[Any, Any]:
        """Return a function of rows of coefficients and theta, with its errors."""
        coef, unknown = np.atleast_2d(self.coef_), self._unknown_
        if unknown is None:  # the first release kept only which errors are NaN
            by_theta = np.tile(self._flat(self.theta_stderr_, None), (len(coef), 1))
            unknown = np.isnan(np.hstack([np.atleast_2d(self.coef_stderr_), by_theta]))
        theta = self._flat(self.theta_, self._hidden_)
        values = np.hstack([coef, np.broadcast_to(theta, (len(coef), theta.shape[1]))])
        if self._basis_["has_intercept"]:
            k = coef.shape[1]
            values = np.insert(values, k, self.intercept_, 1)
            unknown = np.insert(unknown, k, np.isnan(self.intercept_stderr_), 1)
        estimates = Estimates(values, unknown, self._needed_spread("propagate"))
        value, stderr = estimates.propagate(f)
        return (value, stderr) if self.coef_.ndim == 2 else (value[0], stderr[0])

    def _needed_spread(self, who: str) -> Spread:
        if self._spread_ is None:
            raise ValueError(
                f"{who} needs standard errors, which are not offered for a network "
                f"or the default basis, more than {MAX_FEW_PARAMETERS} parameters, a "
                "very large Jacobian, or validation_mask. See also predict_interval."
            )
        return self._spread_

    def _maps(self) -> Maps:
        """Return every value that each curve has of its own, with any errors."""
        blocks = self._theta_blocks() | self._linear_blocks() | self._derived()
        statistics = {name: (a, None) for name, a in self.statistics_.items()}
        return by_entry(blocks | statistics, True)

    def _derived(self) -> Maps:
        """Return what users read from a built-in basis, with its errors."""
        basis, p = self._fitted_basis, self._layout.size
        if self._spread_ is None or not isinstance(basis, BuiltInBasis):
            return {}

        def quantities(rows: np.ndarray) -> dict[str, np.ndarray]:
            return basis._quantities(rows[:, rows.shape[1] - p :], rows, self.origin_)

        return {
            name: self._propagated(lambda rows, name=name: quantities(rows)[name])  # type: ignore[misc]
            for name in quantities(np.ones((1, self.coef_.shape[-1] + p)))
        }

    def _of_target(self, target: int) -> Self:
        """Return one target's fit, as that of a y with one axis."""
        model = copy.copy(self)
        model._keep_target(target)
        return model

    def _keep_target(self, target: int) -> None:
        """Drop the axis over the targets. A shared theta must have only this one."""
        for name in _BY_TARGET if self._is_shared_ else _BY_TARGET + _BY_GROUP:
            if (values := getattr(self, name, None)) is not None:
                setattr(self, name, of_target(values, target, name.startswith("theta")))
        if self._is_shared_:
            return
        spread: Any = self._spread_
        spread = {name: part[target][None] for name, part in spread.items()}
        self._spread_ = spread | {"theta_factor": spread["theta_factor"][0]}
        assert self._unknown_ is not None
        self._unknown_ = self._unknown_[target][None]
        for name in ("_hidden_", "_hidden_stderr_"):
            if (values := getattr(self, name)) is not None:
                setattr(self, name, values[[target]])
        if (noise := self._noise_) is not None:
            self._noise_ = noise | {k: noise[k][[target]] for k in ("variance", "dof")}
        self._is_shared_ = True
