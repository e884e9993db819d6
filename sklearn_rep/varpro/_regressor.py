"""The regressor."""

from typing import Any, ClassVar, Self

import numpy as np
import torch
from sklearn.utils import Tags

from .._core import (
    Random,
    StrOptions,
    as_float64,
    check_fit_input,
    fitting,
    to_numpy,
    without_wild_targets,
)
from ._base import SeparableEstimator
from ._bases._components import BuiltInBasis
from ._bases._fitted import basis_state
from ._batch._outcome import Outcome
from ._fitted import FittedRegressor
from ._problem._data import Data, Targets, split_mask
from ._problem._noise import NOISES
from ._setup._base import Solution
from ._setup._doubts import is_beyond_doubt, is_determined, judge_curves, judge_fit
from ._setup._each import EachSetup, check_unshared
from ._setup._form import Form
from ._setup._given import MAX_FEW_PARAMETERS, FunctionSetup
from ._statistics._errors import Spread, estimate_errors
from ._statistics._goodness import misfit, statistics
from ._statistics._identification import warn_unless_identified

# Beyond this, a fit's overhead no longer shows.
_MAX_QUICK_ROWS = 100_000


class CRVarProRegressor(FittedRegressor):
    """Separable least squares by constrained variable projection.

    Minimises, over theta in its constraint and over the coefficients w::

        |basis(X, theta) w + intercept + offset(X, theta) - y|^2 / 2 + alpha |w|^2 / 2

    w is solved exactly at every theta, so only theta needs a start and a search.
    Several targets share one theta, or have one each. Read more in
    :doc:`/methods/varpro`.

    Parameters
    ----------
    basis : callable, torch.nn.Module or None, default=None
        A function ``basis(X, theta)`` of float64 tensors that returns a matrix with a
        row for each row of X; a built-in one, such as
        :class:`~sklearn_rep.varpro.Exponentials`, or a sum of such; or a module, whose
        trainable parameters are theta. None is a hidden layer on the standardised
        columns, with a linear term.
    theta0 : array-like, dict of array-like or None, default=None
        The start, which only a function needs. For a built-in basis a dict may give
        only some blocks. With ``share_theta=False``, a block of shape
        (n_targets, n_parameters) has a start for each target.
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
    noise : {"constant", "known", "poisson", "robust"}, default="constant"
        "constant" estimates one variance from the residual. With "known", the weights
        are 1 / variance, and errors are not rescaled. "poisson" is for counts: it
        weighs each cell by 1 / its fitted value. "robust" ignores spikes.
    share_theta : bool, default=True
        If False, each column of y has a theta of its own. ``theta_``, its errors,
        ``statistics_`` and ``converged_`` then have a first axis over the targets. It
        needs a function or a built-in basis, and takes no constraint but a ``Box``.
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
        and 1000 otherwise, or a smaller budget for a network. With
        ``share_theta=False`` it is 200.
    tol : float, default=None
        "gauss-newton" stops when a step would move the fit by less than `tol` times
        the residual: 1e-10, or 1e-7 for one curve of a built-in basis, or 1e-5 with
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
        The nonlinear parameters, in the form of `theta0`.
    coef_ : ndarray of shape (n_basis,) or (n_targets, n_basis)
        The coefficients of the columns that `transform` returns. With the default
        basis the first are hidden units, so do not read them as importances of X.
    intercept_ : float or ndarray of shape (n_targets,)
        The constant term.
    theta_stderr_, coef_stderr_, intercept_stderr_ : like the values, or None
        Standard errors; NaN for a value on a bound or not identified. They are None for
        a network, for more than 100 parameters, and with `validation_mask`.
    theta_covariance_ : ndarray of shape (n_parameters, n_parameters) or None
        The covariance of theta, with its blocks flattened in order.
    statistics_ : dict or None
        ``"chi2"``, ``"reduced_chi2"``, ``"deviance"``, ``"aic"``, ``"bic"`` and
        ``"dof"``, where there are standard errors.
    converged_ : bool or ndarray of shape (n_targets,)
        Whether the fit ended well: at a minimum that the data determine.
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
        The number of steps from the best start; of several thetas, the most.
    history_ : dict of ndarray of shape (`n_iter_` + 1,)
        At the start and after each step: the "loss", the "penalty" in it, and the
        Frank-Wolfe "gap", which for free parameters is the norm of the gradient. With
        ``share_theta=False``, only the last "loss", summed over the converged curves.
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
        "share_theta": ["boolean"],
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
        share_theta: bool = True,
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
        self.share_theta = share_theta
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
            array are left out, and so are those with a masked weight.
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
        targets = Targets.checked(y.reshape(len(y), -1), seen, sample_weight)
        if not self.share_theta:
            check_unshared(self._settings(), validation_mask)
            self._fit_each(X, targets)
        elif not (validation_mask is None and self._fit_quickly(X, targets)):
            self._fit_shared(Data.checked(X, targets, validation_mask))
        if y.ndim == 1:
            if not self._is_shared_:
                self._keep_target(0)
            self._reshape_targets(())
        elif self._is_shared_:
            self._reshape_targets(y.shape[1:])
        return self

    def _reshape_targets(self, shape: tuple[int, ...]) -> None:
        """Give the linear parameters of a shared theta the leading axes of y."""
        for name in ("coef_", "coef_stderr_"):
            if (values := getattr(self, name)) is not None:
                setattr(self, name, values.reshape(*shape, values.shape[-1]))
        for name in ("intercept_", "intercept_stderr_"):
            if (values := getattr(self, name)) is not None:
                values = np.reshape(values, shape)
                setattr(self, name, values if shape else float(values))

    def _form(self, X: Any, targets: Targets, n_targets: int | None) -> Form:
        random = Random(self.random_state, self._fit_device(targets.Y))
        return Form(self._settings(), X, random, n_targets)

    def _fit_each(self, X: Any, targets: Targets) -> None:
        setup = EachSetup(self._form(X, targets, targets.Y.shape[1]), targets)
        outcome = setup.run(self.verbose)
        self._store(setup, outcome, judge_curves(setup.form, outcome))
        self.history_ = {"loss": outcome.loss[self.converged_].sum(keepdims=True)}

    def _fit_quickly(self, X: Any, targets: Targets) -> bool:
        """Try one curve and a built-in basis as a batch of one, for less overhead.

        Its normal equations lose digits, so anything in doubt is left to QR.
        """
        n_rows, n_targets = targets.Y.shape
        is_plain = (
            self.offset is None and self.coef_constraint is None and self.n_init == 1
        )
        is_usual = self.solver in ("auto", "gauss-newton") and self.max_iter is None
        is_small = n_targets == 1 and n_rows <= _MAX_QUICK_ROWS and not self.verbose
        if not (
            isinstance(self.basis, BuiltInBasis) and is_plain and is_usual and is_small
        ):
            return False
        form = self._form(X, targets, None)
        if not form.region.is_box or form.layout.size > MAX_FEW_PARAMETERS:
            return False
        setup = EachSetup(form, targets)
        outcome, history = setup.run_one()
        if not is_beyond_doubt(form, outcome):
            return False
        self._store(setup, outcome, np.ones(1, bool))
        self._keep_target(0)
        self.history_ = history
        self.n_iter_ = len(history["loss"]) - 1
        return True

    def _store(self, setup: EachSetup, outcome: Outcome, converged: np.ndarray) -> None:
        """Set the attributes of a theta for each target."""
        form, k, m = setup.form, setup.n_basis, outcome.coef.shape[1]
        factor = outcome.factor
        factor[~is_determined(outcome)] = np.nan
        stderr = np.where(outcome.free, np.hypot.reduce(factor, axis=2), np.nan)
        covariance = factor[:, m:, m:] @ factor[:, m:, m:].transpose(0, 2, 1)
        gaps = 0 * stderr[:, m:]
        coef = np.nan_to_num(outcome.coef, posinf=0, neginf=0)
        self.theta_ = form.layout.unflatten(outcome.theta)
        self.theta_stderr_ = form.layout.unflatten(stderr[:, m:].copy())
        self.theta_covariance_ = covariance + gaps[:, None] + gaps[:, :, None]
        self.coef_ = coef[:, :k].copy()
        self.coef_stderr_ = stderr[:, :k].copy()
        self.intercept_ = coef[:, k:].sum(axis=1)
        self.intercept_stderr_ = stderr[:, k:m].sum(axis=1)
        dof = outcome.n_cells - outcome.free.sum(axis=1)
        self.statistics_ = statistics(
            outcome.chi2, outcome.deviance, outcome.n_cells, dof, self.noise
        )
        self.converged_ = converged
        self.origin_ = form.origin
        self.alpha_ = float(form.rules.alpha)
        self.solver_ = "gauss-newton"
        self.n_iter_ = int(outcome.n_steps.max())
        self._spread_ = Spread(
            theta_factor=factor[:, m:, m:].copy(),
            coef_factor=factor[:, :m, :m].copy(),
            coupling=outcome.coupling,
        )
        self._unknown_ = np.zeros((len(coef), k + form.layout.size), bool)
        self._basis_ = basis_state(
            form.function, self.theta_, self.offset, self.fit_intercept, None
        )
        self._is_shared_ = False

    def _fit_shared(self, data: Data) -> None:
        if self._is_network:  # in a curve, a spike may be a narrow peak
            data = data._replace(Y=without_wild_targets(data.Y))
        setup, solution, self.converged_ = self._fit(data)
        self.theta_stderr_ = self.coef_stderr_ = self.intercept_stderr_ = None
        self.theta_covariance_ = self.statistics_ = self._spread_ = None
        if isinstance(setup, FunctionSetup) and setup.is_small:
            self._set_errors(setup, solution)

    def _set_errors(self, setup: FunctionSetup, solution: Solution) -> None:
        problem, point, _ = solution
        k, noise = setup.n_basis, NOISES[self.noise]
        held = setup.region.on_boundary(point.theta) | (self.max_iter == 0)
        chi2, deviance, n_cells = misfit(
            problem, point, setup.data.root(point.theta), noise
        )
        errors = estimate_errors(problem, point, held, n_cells, noise.is_known)
        self.theta_covariance_ = errors.covariance
        self._spread_ = errors.spread
        stderr = np.sqrt(errors.covariance.diagonal())
        self.theta_stderr_ = setup.layout.unflatten(stderr)
        self.coef_stderr_ = errors.coef_stderr[:, :k].copy()
        self.intercept_stderr_ = errors.coef_stderr[:, k:].sum(axis=1)
        by_theta = np.tile(errors.unidentified, (len(self.coef_), 1))
        self._unknown_ = np.hstack([errors.undetermined[:, :k], by_theta])
        numbers = statistics(
            np.float64(chi2), np.float64(deviance), n_cells, errors.n_spare, self.noise
        )
        self.statistics_ = {name: float(v) for name, v in numbers.items()} | {
            "dof": errors.n_spare
        }
        warn_unless_identified(point, errors, setup.form.labels(), k, noise.is_known)
        is_trusted = judge_fit(setup.form, solution, errors, to_numpy(setup.start), k)
        self.converged_ = self.converged_ and is_trusted

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        tags.target_tags.positive_only = self.noise == "poisson"
        return tags
