"""What a fitted CRVarProRegressor does: predict, score, and report its errors."""

import copy
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from .._core import (
    AddedLater,
    by_chunks,
    check_predict_input,
    on_device,
    output_dtype,
    row_slices,
    to_numpy,
)
from ._base import SeparableEstimator
from ._bases._components import BuiltInBasis
from ._bases._mixture import Mixture
from ._batch._models import BuiltInModel, Design, FunctionModel, Model
from ._problem._parameters import Layout
from ._setup._given import MAX_FEW_PARAMETERS
from ._statistics._errors import Spread, prediction_std
from ._statistics._propagation import propagate
from ._statistics._score import masked_score
from ._statistics._summary import Maps, maps, summary, summary_of_curves

# With a theta for each target, these have a first axis over the targets.
_BY_TARGET = (
    "theta_",
    "theta_stderr_",
    "theta_covariance_",
    "coef_",
    "coef_stderr_",
    "intercept_",
    "intercept_stderr_",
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
    _is_shared_ = True

    @on_device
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
        shape = X.shape[0], *self.coef_.shape[:-1]
        if not self._is_shared_:
            return self._predict_each(X, return_std)
        y = self._scores(X, np.float64).reshape(shape)
        return (y, self._std(X).reshape(shape)) if return_std else y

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
        spread = self._needed_spread("return_std")
        basis = self._fitted_basis(X)
        coef = self._all_coefficients()

        def std(rows: Any) -> np.ndarray:
            inputs = basis.inputs(rows)
            return to_numpy(prediction_std(basis, inputs, self.theta_, coef, spread))

        derivatives = sum(coef.shape) * (Layout(self.theta_).size + coef.shape[1])
        with torch.inference_mode(False):
            return by_chunks(std, X, X.shape[1] + derivatives, np.float64)

    @on_device
    def summary(self) -> str:
        """Return a table of the parameters with their standard errors, to print.

        Returns
        -------
        table : str
            ``statistics_``, and a line for each of the first 40 values of theta,
            ``coef_`` and ``intercept_``. A built-in basis adds areas and full widths,
            mean lifetimes, or amplitudes. With a theta for each target, a line gives
            the range over the curves that converged.
        """
        check_is_fitted(self)
        if self._is_shared_:
            return summary(self, self._derived())
        return summary_of_curves(self, self._maps())

    @on_device
    def propagate(self, f: Callable[[Any, Tensor], Tensor]) -> tuple[Any, Any]:
        """Return a function of the parameters, with its standard error.

        Parameters
        ----------
        f : callable
            ``f(theta, coef)`` gets one target's theta and row of ``coef_`` as float64
            tensors, and computes a tensor of any shape with torch.

        Returns
        -------
        value, stderr : float or ndarray
            With a first axis over the targets if y had two axes. The error is
            linearised, from the joint covariance of both blocks. It takes values on a
            bound as known, and is NaN if f depends on one that is not identified.
        """
        check_is_fitted(self)
        spread = self._needed_spread("propagate")
        layout, theta = self._flat(self.theta_)
        coef = np.atleast_2d(self.coef_)
        unknown = self._unknown_
        if unknown is None:  # the first release kept only which errors are NaN
            by_theta = np.tile(self._flat(self.theta_stderr_)[1], (len(coef), 1))
            unknown = np.isnan(np.hstack([np.atleast_2d(self.coef_stderr_), by_theta]))
        value, stderr = propagate(f, layout, theta, coef, spread, unknown)
        return (value, stderr) if self.coef_.ndim == 2 else (value[0], stderr[0])

    def _needed_spread(self, who: str) -> Spread:
        if self._spread_ is None:
            raise ValueError(
                f"{who} needs standard errors, which are not offered for a "
                f"network basis, more than {MAX_FEW_PARAMETERS} parameters, a very "
                "large Jacobian, or validation_mask."
            )
        return self._spread_

    def _all_coefficients(self) -> np.ndarray:
        """Return a row for each target, which ends with any intercept."""
        coef = np.atleast_2d(self.coef_)
        has_intercept = self._basis_["has_intercept"]
        return (
            np.column_stack([coef, np.atleast_1d(self.intercept_)])
            if has_intercept
            else coef
        )

    def _flat(self, theta: Any) -> tuple[Layout, np.ndarray]:
        """Return the layout of one theta, and `theta_` or its like as rows."""
        layout = Layout(theta if self._is_shared_ else _at(theta, 0))
        return layout, layout.flatten(
            theta, (1 if self._is_shared_ else len(self.coef_),)
        )

    def _maps(self) -> Maps:
        return maps(self, self._derived())

    def _derived(self) -> Maps:
        """Return what users read from a built-in basis, with its errors."""
        frozen = self._basis_["function"]
        basis = frozen and frozen.skeleton
        if self._spread_ is None or not isinstance(basis, BuiltInBasis):
            return {}
        mixture = Mixture(basis._parts)

        def derive(theta: Any, coef: Tensor) -> dict[tuple[int, str], Tensor]:
            pieces = mixture.split(basis._flat(theta, coef))
            parts = zip(mixture.parts, pieces, mixture.columns, strict=True)
            return {
                (position, name): value
                for position, (part, piece, columns) in enumerate(parts)
                for name, value in part._derived(piece, coef[columns]).items()
            }

        def one(key: tuple[int, str], theta: Any, coef: Tensor) -> Tensor:
            return derive(theta, coef)[key]

        keys = derive(torch.ones(sum(mixture.sizes)), torch.ones(mixture.n_columns))
        names = [name for _, name in keys]
        return {
            name if names.count(name) == 1 else f"{name}_{position}": self.propagate(
                partial(one, (position, name))
            )
            for position, name in keys
        }

    def _of_target(self, target: int) -> Self:
        """Return one target's fit, as that of a y with one axis."""
        model = copy.copy(self)
        model._keep_target(target)
        return model

    def _keep_target(self, target: int) -> None:
        for name in _BY_TARGET:
            setattr(
                self, name, _at(getattr(self, name), target, name.startswith("theta"))
            )
        spread: Any = self._spread_
        spread = {name: part[target][None] for name, part in spread.items()}
        self._spread_ = spread | {"theta_factor": spread["theta_factor"][0]}
        assert self._unknown_ is not None
        self._unknown_ = self._unknown_[target][None]
        self._is_shared_ = True

    def _designs(self, X: Any) -> Iterator[tuple[slice, slice, Design]]:
        """Yield each target's own design, by blocks of rows and of targets."""
        basis = self._fitted_basis(X)
        layout, theta = self._flat(self.theta_)
        width = self.coef_.shape[1] + layout.size + 2
        for rows in row_slices(X.shape[0], X.shape[1] + width):
            inputs = basis.inputs(X[rows])
            if isinstance(basis.function, BuiltInBasis) and not basis.offset:
                mixture, x = Mixture(basis.function._parts), inputs[:, 0] - basis.origin
                model: Model = BuiltInModel(mixture, x, basis.has_intercept)
            else:
                offset = basis.offset and partial(basis.offset, inputs)
                model = FunctionModel(
                    partial(basis, inputs), offset, layout, basis.has_intercept
                )
            for targets in row_slices(len(theta), len(inputs) * width):
                yield rows, targets, model(inputs.new_tensor(theta[targets]))

    def _predict_each(self, X: Any, return_std: bool) -> Any:
        spread: Any = self._spread_
        coef = self._all_coefficients()
        y, *std = np.empty((1 + return_std, X.shape[0], len(coef)))
        with torch.inference_mode(False):
            for rows, targets, design in self._designs(X):
                A = design.columns
                own = A.new_tensor(coef[targets])
                y[rows, targets] = to_numpy(design.fitted(own)[:, 0].T)
                if return_std:
                    F, K, coupling = (
                        A.new_tensor(spread[name][targets]).mT
                        for name in ("theta_factor", "coef_factor", "coupling")
                    )
                    moved = (
                        torch.cat([A[:, :0], *design.effects(own)], 1) - coupling @ A
                    )
                    std[0][rows, targets] = to_numpy(
                        torch.cat([K @ A, F @ moved], 1).norm(dim=1).T
                    )
        return (y, *std) if return_std else y

    def _columns(self, X: Any) -> np.ndarray:
        if self._is_shared_:
            return super()._columns(X)
        columns = np.empty((X.shape[0], *self.coef_.shape), output_dtype(X))
        for rows, targets, design in self._designs(X):
            own = design.columns[:, : self.coef_.shape[1]]
            columns[rows, targets] = to_numpy(own.permute(2, 0, 1))
        return columns.reshape(X.shape[0], -1)

    @property
    def _n_features_out(self) -> int:
        return self.coef_.shape[-1] if self._is_shared_ else self.coef_.size


def _at(values: Any, target: int, as_array: bool = True) -> Any:
    """Return one target's entry of an array, or of each in a dict."""
    if isinstance(values, dict):
        return {name: _at(part, target, as_array) for name, part in values.items()}
    own = values[target, ...]
    return own if as_array or own.ndim else own.item()
