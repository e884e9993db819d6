"""What a fitted CRVarProRegressor does: predict, also with errors, and score."""

import copy
from numbers import Real
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from torch import Tensor

from .._core import (
    Interval,
    Labels,
    validate_params,
)
from ._base import of_target
from ._bases._models import Design
from ._kernel._model import KernelModel
from ._pretrained import labels_of
from ._reported import ReportingEstimator
from ._result._errors import prediction_std
from ._result._score import masked_score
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
_RECALIBRATED = 0.9  # the coverage that is made exact after a model has been tuned


class FittedRegressor(RegressorMixin, ReportingEstimator):
    """The part of `CRVarProRegressor` that predicts."""

    # What `predict_interval` needs: a curve's noise, or else the state of `Intervals`.
    _noise_: dict[str, Any] | None = None
    _intervals_: dict[str, Any] | None = None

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
            With `return_std`: the standard error of the fitted curve, from theta and
            the coefficients. It leaves out the noise of a new measurement.
        """
        X = self._predict_rows(X)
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
            The probability that y lies inside. Both tails are equally likely.

        Returns
        -------
        interval : ndarray of shape (n_samples, 2) or (n_samples, n_targets, 2)
            The lower and the upper ends.
        """
        X = self._predict_rows(X)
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

    def _labels(self, n_rows: int, arguments: dict[str, Any]) -> Labels:
        return labels_of(n_rows, arguments, False, self.missing_values)

    def _recalibrate(
        self, judge: Any, X: np.ndarray, held_out: Labels, seen: np.ndarray
    ) -> None:
        """Widen the judge's intervals until they cover, and make these as wide."""
        if (intervals := self._intervals_) is None:
            return

        def radii(model: Any, rows: np.ndarray) -> np.ndarray:
            ends = model.predict_interval(X[rows], _RECALIBRATED)
            return np.diff(ends).reshape(len(rows), -1).clip(min=1e-300) / 2

        rows, y = held_out.rows, held_out.y
        ratios = np.abs(y - judge.predict(X[rows]).reshape(y.shape)) / radii(
            judge, rows
        )
        factors = np.quantile(ratios, _RECALIBRATED, axis=0, method="higher")
        factors *= radii(judge, seen).mean(axis=0) / radii(self, seen).mean(axis=0)
        self._intervals_ = intervals | {"quantiles": factors * intervals["quantiles"]}

    def _std(self, X: Any) -> np.ndarray:
        spread: Any = self._needed_spread("return_std")

        def std(design: Design, targets: slice) -> Tensor:
            coef = torch.cat(self._linear_parts(design, targets), 2)
            own = {
                name: coef.new_tensor(part[targets]) for name, part in spread.items()
            }
            return prediction_std(design, coef, own)

        return self._on_rows(X, std, np.float64, for_errors=True)

    def _of_target(self, target: int) -> Self:
        """Return one target's fit, as that of a y with one axis."""
        model = copy.copy(self)
        model.__dict__ = vars(self) | (self._by_curve_ or {}) | {"_by_curve_": None}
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
