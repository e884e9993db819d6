"""The regressor."""

from typing import Any, ClassVar, Self

import numpy as np
import torch
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._core import (
    StrOptions,
    as_float64,
    by_chunks,
    check_fit_input,
    check_predict_input,
    fitting,
    to_numpy,
    without_wild_targets,
)
from ._base import SeparableEstimator
from ._problem._data import Data, split_mask
from ._problem._parameters import Layout
from ._setup._base import Setup, Solution
from ._setup._given import MAX_FEW_PARAMETERS
from ._statistics._errors import Spread, estimate_errors, prediction_std
from ._statistics._identification import warn_unless_identified
from ._statistics._score import masked_score
from ._statistics._summary import summary


class CRVarProRegressor(RegressorMixin, SeparableEstimator):
    """Separable least squares by constrained variable projection.

    Minimises, over theta in its constraint and over the coefficients w::

        |basis(X, theta) w + intercept + offset(X, theta) - y|^2 / 2 + alpha |w|^2 / 2

    w is solved exactly at every theta, so only theta needs a start and a search.
    Several targets share one theta. Read more in :doc:`/methods/varpro`.

    Parameters
    ----------
    basis : callable, torch.nn.Module or None, default=None
        A function ``basis(X, theta)`` of float64 tensors that returns a matrix with a
        row for each row of X; a built-in one, such as
        :class:`~sklearn_rep.varpro.Exponentials`; or a module, whose trainable
        parameters are theta. None is a hidden layer on the standardised columns, with a
        linear term.
    theta0 : array-like, dict of array-like or None, default=None
        The start, which only a function needs.
    offset : callable, default=None
        A term ``offset(X, theta)`` of shape (n_samples,), which has no coefficient.
    constraint : ConstraintSet, dict of ConstraintSet or None, default=None
        One set for all of theta, or a set for each named block. Other blocks are free.
    coef_constraint : (A, b), default=None
        Imposes ``A w = b`` on each target's coefficients.
    positive : bool, default=False
        Keeps the coefficients, but not the intercept, non-negative.
    alpha : float, default=None
        The ridge penalty. None is 0 for a given basis. The default basis chooses it on
        a fifth of the rows, standardises each target, and adds ``alpha |theta|^2 / 8``
        to their loss.
    fit_intercept : bool, default=True
        Whether to add a constant to each target.
    noise : {"constant", "poisson"}, default="constant"
        "poisson" is for counts: it weighs each cell by 1 / its fitted value.
    n_hidden : int, default=None
        The hidden units of the default basis. None grows with the rows.
    solver : {"auto", "gauss-newton", "lbfgs", "frank-wolfe"}, default="auto"
        "auto" is "gauss-newton" for up to 100 parameters that are free or in a box,
        with no `validation_mask`, and otherwise "lbfgs", which projects onto the
        constraint.
    n_init : int, default=1
        The number of starts. Those after the first are random; the least loss wins.
    max_iter : int, default=None
        The most steps from a start; 0 keeps theta fixed. None is 300 for "gauss-newton"
        and 1000 otherwise, or a smaller budget for a network.
    tol : float, default=None
        "gauss-newton" stops when a step would move the fit by less than `tol` (1e-10)
        times the residual. "lbfgs" (1e-8) and "frank-wolfe" (1e-6) stop when the gap
        has fallen to `tol` times its first value.
    device : str or torch.device, default="auto"
        "cpu", "cuda:N", or "auto", which takes a GPU for large data.
    random_state : int, RandomState or None, default=None
        Seeds the default basis and the restarts.
    verbose : int, default=0
        Shows a progress bar if not 0.

    Attributes
    ----------
    theta_ : ndarray or dict of ndarray
        The nonlinear parameters, in the form of `theta0`.
    coef_ : ndarray of shape (n_basis,) or (n_targets, n_basis)
        The coefficients of the columns that `transform` returns.
    intercept_ : float or ndarray of shape (n_targets,)
        The constant term.
    theta_stderr_, coef_stderr_, intercept_stderr_ : like the values, or None
        Standard errors; NaN for a value on a bound or not identified. They are None for
        a network, for more than 100 parameters, and with `validation_mask`.
    theta_covariance_ : ndarray of shape (n_parameters, n_parameters) or None
        The covariance of theta, with its blocks flattened in order.
    origin_ : float
        What is subtracted from X first. Only
        :class:`~sklearn_rep.varpro.Exponentials` and
        :class:`~sklearn_rep.varpro.Sinusoids` can make it other than 0.
    alpha_ : float
        The penalty used. Of several targets, those for which the default basis has
        fallen back on ridge regression have their own.
    solver_ : str
        The solver used.
    n_iter_ : int
        The number of steps from the best start.
    history_ : dict of ndarray of shape (`n_iter_` + 1,)
        At the start and after each step: the "loss", the "penalty" in it, and the
        Frank-Wolfe "gap", which for free parameters is the norm of the gradient.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of str
        Their names, if X had any.

    Examples
    --------
    >>> import numpy as np
    >>> import torch
    >>> from sklearn_rep import CRVarProRegressor
    >>> X = np.linspace(0, 5, 30)[:, None]
    >>> y = 2 * np.exp(-1.5 * X[:, 0]) + 0.5
    >>> def decay(X, theta):
    ...     return torch.exp(-X * theta)
    >>> model = CRVarProRegressor(decay, theta0=[1.0]).fit(X, y)
    >>> model.theta_.round(6), model.coef_.round(6)
    (array([1.5]), array([2.]))
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **SeparableEstimator._parameter_constraints,
        "offset": [callable, None],
        "coef_constraint": [tuple, list, None],
        "positive": ["boolean"],
        "fit_intercept": ["boolean"],
        "noise": [StrOptions({"constant", "poisson"})],
    }

    def __init__(
        self,
        basis: Any = None,
        theta0: Any = None,
        *,
        offset: Any = None,
        constraint: Any = None,
        coef_constraint: Any = None,
        positive: bool = False,
        alpha: float | None = None,
        fit_intercept: bool = True,
        noise: str = "constant",
        n_hidden: int | None = None,
        solver: str = "auto",
        n_init: int = 1,
        max_iter: int | None = None,
        tol: float | None = None,
        device: str | torch.device = "auto",
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.basis = basis
        self.theta0 = theta0
        self.offset = offset
        self.constraint = constraint
        self.coef_constraint = coef_constraint
        self.positive = positive
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.noise = noise
        self.n_hidden = n_hidden
        self.solver = solver
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    @fitting
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, validation_mask: Any = None
    ) -> Self:
        """Fit theta and the coefficients.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows; for curves, the column of x values.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            The targets; for curves, one curve a column. The masked cells of a masked
            array are left out, and so are rows with a masked weight.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row's squared error, such as 1 / its variance. With
            constant noise, the errors do not depend on the scale of the weights.
        validation_mask : array-like of bool of shape (n_samples,), default=None
            Makes the fit bilevel: the coefficients come from the unmarked rows, and
            theta minimises the error on the marked ones.

        Returns
        -------
        self : CRVarProRegressor
            The fitted estimator.
        """
        y, seen = split_mask(y)
        X, y = check_fit_input(self, X, y, multi_output=True, y_numeric=True)
        if y.dtype.kind not in "biuf":
            raise ValueError(
                "y must hold numbers. For classes, use CRVarProClassifier."
            )
        if not isinstance(y, np.ndarray):
            y = as_float64(y)
        if self.noise == "poisson" and y.min() < 0:
            raise ValueError("noise='poisson' needs counts, but y has negative values.")
        data = Data.checked(
            X, y.reshape(len(y), -1), seen, sample_weight, validation_mask
        )
        if self._is_network:  # in a curve, a spike may be a narrow peak
            data = data._replace(Y=without_wild_targets(data.Y))
        setup, solution = self._fit(data)

        self.theta_stderr_: Any = None
        self.coef_stderr_: Any = None
        self.intercept_stderr_: Any = None
        self.theta_covariance_: np.ndarray | None = None
        self._spread_: Spread | None = None
        if setup.is_small and not setup.is_network:
            self._set_errors(setup, solution)
        if y.ndim == 1:
            self.coef_ = self.coef_[0]
            self.intercept_ = float(self.intercept_[0])
            if self.coef_stderr_ is not None:
                self.coef_stderr_ = self.coef_stderr_[0]
                self.intercept_stderr_ = float(self.intercept_stderr_[0])
        return self

    def _set_errors(self, setup: Setup, solution: Solution) -> None:
        problem, point, _ = solution
        held = setup.region.on_boundary(point.theta) | (self.max_iter == 0)
        poisson = self.noise == "poisson"
        errors = estimate_errors(problem, point, held, poisson)
        self.theta_covariance_ = errors.covariance
        self._spread_ = errors.spread
        self.theta_stderr_ = setup.layout.unflatten(
            np.sqrt(errors.covariance.diagonal())
        )
        self.coef_stderr_ = errors.coef_stderr[:, : setup.n_basis].copy()
        self.intercept_stderr_ = errors.coef_stderr[:, setup.n_basis :].sum(axis=1)
        warn_unless_identified(point, errors, setup.layout, setup.n_basis, poisson)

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
        sample_weight : array-like of shape (n_samples,), default=None
            Their weights.

        Returns
        -------
        score : float
            The mean over the targets; 1 is a perfect fit.
        """
        return masked_score(r2_score, y, self.predict(X), sample_weight)

    def _std(self, X: Any) -> np.ndarray:
        if (spread := self._spread_) is None:
            raise ValueError(
                "return_std needs standard errors, which are not offered for a "
                f"network basis, more than {MAX_FEW_PARAMETERS} parameters, a very "
                "large Jacobian, or validation_mask."
            )
        basis = self._fitted_basis(X)
        coef = np.atleast_2d(self.coef_)
        if basis.has_intercept:
            coef = np.column_stack([coef, np.atleast_1d(self.intercept_)])

        def std(rows: Any) -> np.ndarray:
            inputs = basis.inputs(rows)
            return to_numpy(prediction_std(basis, inputs, self.theta_, coef, spread))

        derivatives = sum(coef.shape) * (Layout(self.theta_).size + coef.shape[1])
        with torch.inference_mode(False):
            return by_chunks(std, X, X.shape[1] + derivatives, np.float64)

    def summary(self) -> str:
        """Return a table of the parameters with their standard errors, to print.

        Returns
        -------
        table : str
            A line for each of the first 40 values of theta, ``coef_`` and
            ``intercept_``.
        """
        check_is_fitted(self)
        return summary(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        tags.target_tags.positive_only = self.noise == "poisson"
        return tags
