"""The regressor."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
import torch
from sklearn.utils import Tags

from .._core import (
    Frozen,
    StrOptions,
    as_float64,
    check_fit_input,
    fitting,
    missing_targets,
)
from ._base import SeparableEstimator, of_target
from ._pipeline._base import Pipeline, Settings
from ._problem._data import Data, are_clean, cell_weights, split_mask
from ._problem._noise import NOISES
from ._profiled import ProfilingRegressor
from ._result._errors import Spread
from ._result._goodness import statistics, total
from ._result._result import Result
from ._uncertainty._intervals import Intervals, noise_of, noise_of_errors

# With more, as in an autoencoder, held-out errors would take longer than the fit. Each
# target's noise is then taken to be Gaussian, and measured on so many rows.
_MAX_CONFORMAL_TARGETS = 32
_NOISE_ROWS = 500
# What `confidence_interval` needs of the parameters, besides the basis and the offset.
_POSING = (
    *("constraint", "coef_constraint", "positive", "noise"),
    *("fixed", "tied", "share_theta", "max_iter"),
)


class CRVarProRegressor(ProfilingRegressor):
    """Separable least squares by constrained variable projection.

    Minimises, over theta in its constraint and over the coefficients w::

        |basis(X, theta) w + intercept + offset(X, theta) - y|^2 / 2 + alpha |w|^2 / 2

    w is solved exactly at every theta, so only theta needs a start and a search.
    Several targets share one theta, or have one each. Read more in
    :doc:`/methods/varpro`.

    Parameters
    ----------
    basis : callable, torch.nn.Module, Pretrained or None, default=None
        A function ``basis(X, theta)`` of float64 tensors that returns a matrix with a
        row for each row of X; a built-in one, such as
        :class:`~sklearn_rep.varpro.Exponentials`, or a sum of such; or a module, whose
        trainable parameters are theta. None is a learned kernel for tables, spectra and
        word counts, blended with the linear model. With `Pretrained`, X holds texts,
        images or sound; see :doc:`/guide/pretrained`.
    theta0 : array-like, dict of array-like or None, default=None
        The starting values of theta, the nonlinear parameters. Only a plain function
        needs them. For a built-in basis a dict may give only some blocks. With
        ``share_theta=False``, a block of shape (n_targets, n_parameters) has a start
        for each target.
    offset : callable, default=None
        A term ``offset(X, theta)`` of shape (n_samples,), which has no coefficient.
    constraint : ConstraintSet, dict of ConstraintSet or None, default=None
        One constraint set for all of theta, or one for each block, which is a named
        array in theta. Other blocks are unconstrained.
    coef_constraint : (A, b), default=None
        Imposes ``A w = b`` on each target's coefficients.
    positive : bool, default=False
        Keeps the coefficients, but not the intercept, non-negative.
    alpha : float, default=None
        The ridge penalty. None is 0 for a given basis. The default basis chooses it by
        held-out error, and standardises each target. Its hidden layer also adds
        ``alpha |theta|^2 / 8`` to their loss.
    fit_intercept : bool, default=True
        Whether to add a constant to each target.
    noise : {"constant", "known", "poisson", "robust"}, default="constant"
        "constant" estimates each target's variance from its residual. With "known", the
        weights are 1 / variance, and errors are not rescaled. "poisson" is for counts:
        it weights each point by 1 / its fitted value. "robust" ignores spikes.
    fixed : dict, default=None
        Values that are not fitted, by the names of ``params_``, such as
        ``{"center[0]": 92.3, "intercept": 0}``. A block's name, such as ``"center"``,
        stands for all of its entries. An array has a known value for each target.
    tied : dict, default=None
        Maps a parameter's name to the name of a parameter that it equals, a
        :class:`~sklearn_rep.varpro.Tie`, or a :class:`~sklearn_rep.varpro.Trend` over
        the targets. See :ref:`varpro-names`.
    share_theta : bool or list of str, default=True
        If False, each column of y has a theta of its own. ``theta_``, its errors,
        ``statistics_`` and ``converged_`` then have a first axis over the targets. A
        list names the parameters that the targets share, and the rest are fitted for
        each target; ``statistics_`` is then that of the joint fit. Both need a function
        or a built-in basis, and take no constraint but a ``Box``.
    n_hidden : int, default=None
        Makes the default basis a hidden layer of this many tanh units, with a linear
        term. `positive`, `coef_constraint`, Poisson noise and "gauss-newton" also
        select that model, with more units for more rows.
    input_scaling : {"auto", "shared", "columns"}, default="auto"
        For the default basis, "columns" divides each column by its own robust scale,
        and "shared" uses one scale for all. "auto" is "shared" for pixels, spectra and
        embeddings, and "columns" for a table.
    missing_values : "auto", number or list, default="auto"
        The codes for a missing value, besides NaN and None. "auto" recognises codes
        such as 999 or -9999 that lie far from the rest of their column. See
        :doc:`/guide/tables`.
    solver : {"auto", "gauss-newton", "lbfgs", "frank-wolfe"}, default="auto"
        "auto" is "gauss-newton" for up to 100 parameters that are free or in a box,
        with no `validation_mask`, and otherwise "lbfgs", which projects onto the
        constraint. A kernel that is free or in a box is learned by Adam.
    n_init : int, default=1
        The number of starts. All but the first are random, and the fit with the lowest
        loss is kept.
    max_iter : int, default=None
        The maximum number of steps from each start; 0 keeps theta fixed. None is 300
        for "gauss-newton", whose rejected steps count too, and 1000 otherwise, or a
        smaller budget for a network or the kernel.
    tol : float, default=None
        "gauss-newton" stops when a step would move the fit by less than `tol` times
        the residual: 1e-10, or 1e-7 with a built-in basis, or 1e-5 with
        ``share_theta=False``. "lbfgs" (1e-8) and "frank-wolfe" (1e-6) stop when the gap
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
        The nonlinear parameters, in the form of `theta0`. If the targets differ in any
        of them, all have a first axis over the targets. The kernel's blocks are listed
        in :ref:`varpro-kernel`.
    coef_ : ndarray of shape (n_basis,) or (n_targets, n_basis)
        The coefficients of the columns that `transform` returns. The learned kernel has
        none. With `n_hidden`, the hidden units come first, so do not read it as the
        importances of X's columns.
    dual_coef_ : ndarray of shape (n_basis,) or (n_targets, n_basis)
        With the learned kernel, the coefficients of those columns.
    feature_importances_ : ndarray of shape (n_features,)
        With the learned kernel, how far the prediction moves with each column of X.
        They sum to 1.
    intercept_ : float or ndarray of shape (n_targets,)
        The constant term.
    theta_stderr_, coef_stderr_, intercept_stderr_ : like the values, or None
        Standard errors; NaN for a value on a bound or not identified. They are None for
        a network, the kernel or more than 100 parameters, and with `validation_mask`.
    params_, params_stderr_ : dict
        Every parameter and its error, by the name that `summary` prints, such as
        ``"center[0]"``, ``"shift"``, ``"coef[1]"`` or ``"intercept"``. A value is a
        float, or an array where each target has its own. The errors are None as above,
        and NaN for a fixed value.
    theta_covariance_ : ndarray of shape (n_parameters, n_parameters) or None
        The covariance of theta, with its blocks flattened in order.
    statistics_ : dict or None
        ``"chi2"``, ``"reduced_chi2"``, ``"deviance"``, ``"aic"``, ``"bic"`` and
        ``"dof"``, where there are standard errors.
    converged_ : bool or ndarray of shape (n_targets,)
        Whether the fit ended at a minimum that the data determine, at which each
        component explains more than noise would. If not, `summary` says why.
    origin_ : float
        The value that is subtracted from X before the basis is evaluated. Only
        :class:`~sklearn_rep.varpro.Exponentials` and
        :class:`~sklearn_rep.varpro.Sinusoids` can make it other than 0.
    alpha_ : float
        The penalty used. With the default basis, each of several targets may have its
        own; the kernel reports their median.
    solver_ : str
        The solver used.
    n_iter_ : int
        The number of steps from the best start; for independent curves, the maximum.
    history_ : dict of ndarray of shape (`n_iter_` + 1,)
        At the start and after each step: the "loss", the "penalty" in it, and the
        Frank-Wolfe "gap", which for free parameters is the norm of the gradient. With
        ``share_theta=False``, only the last "loss", summed over the converged curves.
    pretrained_ : Pretrained
        With a pretrained model, the transformer that gives its features.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of str
        Their names, if X had any.

    References
    ----------
    The bilevel problem and the Frank-Wolfe solver are from [Zangrando2026]_.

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
        "noise": [StrOptions(set(NOISES))],
        "share_theta": ["boolean", list, tuple],
        "fixed": [Mapping, None],
        "tied": [Mapping, None],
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
        fixed: Any = None,
        tied: Any = None,
        share_theta: bool | list[str] = True,
        n_hidden: int | None = None,
        input_scaling: str = "auto",
        missing_values: Any = "auto",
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
        self.fixed = fixed
        self.tied = tied
        self.share_theta = share_theta
        self.n_hidden = n_hidden
        self.input_scaling = input_scaling
        self.missing_values = missing_values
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
            The rows. With a given basis, a vector of x values is one column.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            The targets; for curves, one column for each curve. The masked cells of a
            masked array are left out, and so are those with a masked weight.
        sample_weight : array-like of shape (n_samples,) or that of y, default=None
            The weight of each row's or each cell's squared error, such as 1 / its
            variance. With constant noise, the errors do not depend on their scale.
        validation_mask : array-like of bool of shape (n_samples,), default=None
            Makes the fit bilevel: the coefficients come from the unmarked rows, and
            theta minimises the error on the marked ones.

        Returns
        -------
        self : CRVarProRegressor
            The fitted estimator.
        """
        if self.basis is None:
            self._refuse_names()
        data, is_vector = self._data(X, y, sample_weight, validation_mask)
        pipeline, result, is_good = self._fit(data)
        self._set_verdict(pipeline, result, is_good)
        self._set_errors(pipeline, result)
        self._set_intervals(pipeline, result)
        if is_vector:
            self._keep_target(0)
        return self

    def _data(
        self, X: Any, y: Any, sample_weight: Any, validation_mask: Any = None
    ) -> tuple[Data, bool]:
        y, seen = split_mask(y)
        X, y = self._validated(self._fit_rows(X), y)
        if y.dtype.kind not in "biuf":
            raise ValueError(
                "y must hold numbers. For classes, use CRVarProClassifier."
            )
        if not isinstance(y, np.ndarray):
            y = as_float64(y)
        Y = y.reshape(len(y), -1)
        weights = cell_weights(Y, seen, sample_weight)
        is_counted = self.noise == "poisson"
        if is_counted and Y.min() < 0 and (weights is None or (Y * weights < 0).any()):
            raise ValueError("noise='poisson' needs counts, but y has negative values.")
        if self._is_network:  # in a curve, a spike may be a narrow peak
            known = Y if weights is None else np.where(weights > 0, Y, np.nan)
            if (is_code := missing_targets(known, self.missing_values)).any():
                weights = ~is_code * (1.0 if weights is None else weights)
        data = Data.checked(X, Y, weights, validation_mask, not self._shares_all)
        return data, y.ndim == 1

    @property
    def _shares_all(self) -> bool:
        return self.share_theta is True or self.share_theta is np.True_

    def _validated(self, X: Any, y: Any) -> tuple[Any, Any]:
        is_new = not hasattr(self, "n_features_in_")
        if is_new and not self._is_network and are_clean(X, y):
            # scikit-learn's checks take longer than curve_fit does on a small curve.
            self.n_features_in_ = X.shape[1]
            return X, y
        try:
            return check_fit_input(self, X, y, multi_output=True, y_numeric=True)
        except ValueError as error:
            if "Input y contains NaN" not in str(error):
                raise
            raise ValueError(
                "Input y contains NaN. To leave those cells out, mask them: "
                "np.ma.masked_invalid(y)."
            ) from None

    def _refuse_names(self) -> None:
        """Refuse what needs parameters that have a meaning."""
        given = {
            f"share_theta={self.share_theta}": not self._shares_all,
            "fixed": self.fixed,
            "tied": self.tied,
        }
        for what, is_given in given.items():
            if is_given:
                raise ValueError(
                    f"{what} cannot take the default basis; give it a function."
                )

    def _set_verdict(self, pipeline: Pipeline, result: Result, is_good: Any) -> None:
        """Set the verdict and the statistics: of each curve, or of a joint fit."""
        shared, roles = pipeline.settings.share_theta, pipeline.roles
        is_one = shared is True or self._is_shared_
        self.converged_ = bool(is_good.all()) if is_one else is_good
        self.statistics_ = result.goodness and statistics(result.goodness)
        if roles is not None:
            self._roles_, self._common_ = roles.by_name(), roles.common()
        if result.goodness is None or shared is False:
            return
        if pipeline.is_map:
            self._by_curve_ = {"converged_": is_good, "statistics_": self.statistics_}
            self.statistics_ = statistics(total(result.goodness))
        self.statistics_ = of_target(self.statistics_, 0, as_array=False)

    def _set_intervals(self, pipeline: Pipeline, result: Result) -> None:
        """Keep what `predict_interval` needs."""
        data = pipeline.data
        if result.errors is not None:
            self._noise_ = noise_of(result.goodness, data.weights, self.noise)
        elif self.basis is None or data.y.shape[1] <= _MAX_CONFORMAL_TARGETS:
            self._intervals_ = Intervals.fit(pipeline.held_out(result))._asdict()
        else:
            n = len(data.rows)
            some = data.take(pipeline.random.subset(n, _NOISE_ROWS))
            errors = some.y[some.rows] - self._scores(some.X, np.float64)
            self._noise_ = noise_of_errors(errors, some.weights, n, self.coef_.shape[1])

    def _set_errors(self, pipeline: Pipeline, result: Result) -> None:
        """Set the errors; for a shared theta, without its axis."""
        self.theta_stderr_ = self.coef_stderr_ = self.intercept_stderr_ = None
        self.theta_covariance_ = self._spread_ = None
        if (errors := result.errors) is None:
            return
        given = vars(pipeline.settings)
        posing = {n: given[n] for n in _POSING if given[n] is not getattr(Settings, n)}
        self._settings_ = Frozen.of(posing) if posing else Frozen({}, None)
        F, k, layout = errors.theta_factor, self.coef_.shape[1], pipeline.layout
        K, coupling, coef_error = (
            a.reshape(len(a) * a.shape[1], *a.shape[2:])
            for a in (errors.coef_factor, errors.coupling, errors.coef_error)
        )
        by_theta = np.broadcast_to(errors.theta_error, (len(coef_error), F.shape[1]))
        self._unknown_ = np.isinf(np.hstack([coef_error[:, :k], by_theta]))
        stderr, coef_stderr = (
            np.where(np.isinf(a), np.nan, a) for a in (errors.theta_error, coef_error)
        )
        shown, gaps = F[:, : layout.n_shown], 0 * stderr[:, : layout.n_shown]
        covariance = shown @ shown.swapaxes(1, 2) + gaps[:, None] + gaps[:, :, None]
        if self._is_shared_:  # Of linked curves, one without a signal has no errors.
            best = np.isfinite(stderr).sum(1).argmax()
            stderr, covariance = stderr[best], covariance[best]
        if layout.hidden:
            self._hidden_stderr_ = np.atleast_2d(stderr)[:, layout.n_shown :].copy()
        F = F if pipeline.is_map else F[0]
        self.theta_stderr_ = layout.unflatten(stderr)
        self.theta_covariance_ = covariance
        self.coef_stderr_ = coef_stderr[:, :k].copy()
        self.intercept_stderr_ = coef_stderr[:, k:].sum(axis=1)
        self._spread_ = Spread(theta_factor=F, coef_factor=K, coupling=coupling)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        tags.target_tags.positive_only = self.noise == "poisson"
        return tags
