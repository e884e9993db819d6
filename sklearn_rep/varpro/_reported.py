"""What a fitted CRVarProRegressor reports: parameters by name, with their errors."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._core import (
    AddedLater,
    on_device,
)
from ._base import SeparableEstimator
from ._bases._components import BuiltInBasis
from ._bases._mixture import Mixture
from ._pipeline._base import MAX_FEW_PARAMETERS
from ._result._errors import Spread
from ._result._propagation import Estimates, batched
from ._result._summary import Maps, by_entry, summary, summary_of_curves


class ReportingEstimator(SeparableEstimator):
    """The part of `CRVarProRegressor` that names, prints and propagates."""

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
    _roles_: Mapping[str, str] = {}  # of the parameters that are fixed or tied
    _common_: Sequence[str] = ()  # the names that have one value for all targets
    # In a joint fit of several groups, each one's `converged_` and `statistics_`.
    _by_curve_: dict[str, Any] | None = None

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
            for name, (value, error) in by_entry(blocks, is_by_target).items():
                if is_by_target and name in self._common_:
                    value = float(value[0])
                    error = None if error is None else float(np.fmax.reduce(error))
                yield name, (value, error)

    def params_frame(self) -> Any:
        """Return `params_` and their errors as a table. This needs pandas.

        Returns
        -------
        table : pandas.DataFrame
            The index holds the names. The columns are "value", "stderr" and "role",
            which is "free", "fixed", "tied" or "trend". If the targets differ in a
            parameter, it has a row for each, and a column "target" numbers them.
        """
        check_is_fitted(self)
        try:
            import pandas as pd
        except ImportError as error:
            raise ImportError(
                "params_frame needs pandas. Install it with `pip install pandas`."
            ) from error
        found = dict(self._parameters())
        values, errors = ([pair[j] for pair in found.values()] for j in (0, 1))
        sizes = list(map(np.size, values))
        errors = [
            np.nan * v if e is None else e for v, e in zip(values, errors, strict=True)
        ]
        columns = {
            "value": np.hstack(values),
            "stderr": np.hstack(errors),
            "role": np.repeat(
                [self._roles_.get(name, "free") for name in found], sizes
            ),
        }
        table = pd.DataFrame(
            columns, pd.Index(np.repeat(list(found), sizes), name="name")
        )
        if any(map(np.ndim, values)):
            targets = [np.arange(len(v)) if np.ndim(v) else np.nan for v in values]
            table.insert(0, "target", pd.array(np.hstack(targets), "Int64"))
        return table

    def _theta_blocks(self) -> Maps:
        """Return theta and what may be fitted beside it, with their errors."""
        theta, stderr, layout = self.theta_, self.theta_stderr_, self._layout
        if not isinstance(theta, dict):
            blocks = {layout.unnamed: (theta, stderr)}
        else:
            blocks = {name: (theta[name], stderr and stderr[name]) for name in theta}
        shape = () if self._is_shared_ else (len(self.coef_),)
        for name, default in self._defaults().items():
            value: Any = np.full(shape, default)
            error: Any = np.full(shape, np.nan)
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

    @on_device
    def summary(self) -> str:
        """Return a table of the parameters with their standard errors, to print.

        Returns
        -------
        table : str
            ``statistics_``, and a line for each of the first 40 values of theta,
            ``coef_`` and ``intercept_``. A built-in basis adds areas and full widths,
            mean lifetimes, or amplitudes. With a theta for each target, a line gives
            the range over the curves that converged, unless they share the value. The
            last lines name the causes of any fit that did not.
        """
        check_is_fitted(self)
        if self._is_shared_:
            others = self._linear_blocks() | self._derived()
            return summary(self, self._theta_blocks(), others)
        shared = {n: pair for n, pair in self._parameters() if n in self._common_}
        return summary_of_curves(self, shared, self._maps())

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
            linearised, from the joint covariance of theta and the coefficients. It
            takes values on a bound as known, and is NaN if f depends on one that is not
            identified.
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
            is_lost = np.isnan(self.intercept_stderr_) & (
                "intercept" not in self._roles_
            )
            unknown = np.insert(unknown, k, is_lost, 1)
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

    def _of_curves(self, name: str) -> Any:
        """Return `converged_` or `statistics_` for each curve, also of a joint fit."""
        return (self._by_curve_ or vars(self))[name]

    def _maps(self) -> Maps:
        """Return every value that each curve has of its own, with any errors."""
        blocks = self._theta_blocks() | self._linear_blocks() | self._derived()
        statistics = {n: (a, None) for n, a in self._of_curves("statistics_").items()}
        return by_entry(blocks | statistics, True)

    def _species(self) -> list[tuple[int, str]]:
        """Return the columns that are amounts of a scheme, with their names."""
        if not isinstance(basis := self._fitted_basis, BuiltInBasis):
            return []
        mixture = Mixture(basis._parts)
        return [
            pair
            for part, columns in zip(mixture.parts, mixture.columns, strict=True)
            for pair in enumerate(getattr(part, "species", ()), columns.start)
        ]

    def _derived(self) -> Maps:
        """Return what users read from a built-in basis, with its errors."""
        basis, p = self._fitted_basis, self._layout.size
        if self._spread_ is None or not isinstance(basis, BuiltInBasis):
            return {}

        def quantities(rows: np.ndarray) -> dict[str, np.ndarray]:
            return basis._quantities(rows[:, rows.shape[1] - p :], rows, self.origin_)

        def one(name: str, rows: np.ndarray) -> np.ndarray:
            return quantities(rows)[name]

        with np.errstate(all="ignore"):
            names = quantities(np.ones((1, self.coef_.shape[-1] + p)))
        return {name: self._propagated(partial(one, name)) for name in names}
