"""The base of the estimators of Sigma, the second moment of the nuisance."""

from __future__ import annotations

from abc import ABCMeta, abstractmethod
from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
import torch
from sklearn.base import OneToOneFeatureMixin, clone
from sklearn.utils import check_array, check_scalar
from sklearn.utils.validation import check_is_fitted

from ..._core import (
    Estimator,
    FloatTransformerMixin,
    Interval,
    Random,
    StrOptions,
    as_float64,
    by_chunks,
    check_dense_size,
    check_fit_input,
    check_predict_input,
    column_moments,
    fitting,
    output_dtype,
    to_numpy,
    to_tensor,
    warn,
)
from ...exceptions import NuisanceWarning
from .._data._metadata import METADATA, Metadata
from .._data._moments import second_moment
from .._data._targets import Targets
from .._training._nuisance import Nuisance
from . import _spectrum

MAX_COVARIANCE_FEATURES = 16_384  # 2 GB in float64
_MAX_DENSE_OUTPUT = MAX_COVARIANCE_FEATURES**2  # cells of a sparse X in `transform`
# "auto" projects a nuisance out if it takes at most one column in this many. A larger
# one would take too much signal with it, and is damped instead.
_COLUMNS_PER_PROJECTED = 10
_AUTO_DAMPING = 10.0
# How much too low a leave-one-out error may look, for the row's part in Sigma.
LEAKED_SHARE = 0.1
_OPEN = ("auto", None)
# For the estimators that have no rank to choose.
RANKLESS_CONSTRAINTS = {
    **Estimator._parameter_constraints,
    "damping": [StrOptions({"auto"}), Interval(Real, 0, np.inf, closed="both")],
}


class SigmaTaskEstimator(
    OneToOneFeatureMixin, FloatTransformerMixin, Estimator, metaclass=ABCMeta
):
    r"""Base class of the estimators of a nuisance's second moment.

    .. math:: \Sigma = \frac{1}{m} \sum_{i=1}^m n_i n_i^T

    over displacements :math:`n_i` of the input that leave the label unchanged. The
    moment is not centred, so a constant offset counts. It is kept as a low-rank
    factor, in the units of X. A subclass writes one method, `displacements`.

    `transform` damps the nuisance for any model downstream. It returns
    :math:`x (I + \mathrm{damping} \, \Sigma / v)^{-1/2}`, where :math:`v` is the
    mean variance of the columns of X. ``a + b`` estimates the sum of two Sigmas.

    Parameters
    ----------
    n_components : int or "auto", default="auto"
        The largest rank to keep. "auto" keeps every direction, except that a flat
        floor of noise under a clear gap is kept as one number.
    damping : float or "auto", default="auto"
        How hard `transform` damps. ``numpy.inf`` projects `components_` out. "auto"
        does that if they are at most a tenth of the columns, and else is 10. Between
        labelled domains of wide data it may be less: a model behind it that leaves
        out rows to tune itself would read their targets from the others.
    device : str, default="auto"
        Where Sigma is decomposed: "auto", "cpu" or "cuda:N".
    random_state : int, RandomState instance or None, default=None
        Seeds the displacements, and the sample of them taken on large data.

    Attributes
    ----------
    components_ : ndarray of shape (`n_components_`, n_features)
        Orthonormal directions of the nuisance.
    explained_variance_ : ndarray of shape (`n_components_`,)
        Sigma's eigenvalue along each.
    isotropic_variance_ : float
        Sigma's eigenvalue in all other directions: that of white noise, or the mean
        of what the automatic rank has cut.
    n_components_ : int
        The rank kept.
    spectrum_ : ndarray
        The eigenvalues before truncation, in falling order.
    eigengap_ : float
        The last eigenvalue kept over the first one dropped; infinite when none
        follows. Under 1.2 the subspace is not identified, and `fit` warns.
    damping_ : float
        The damping that `transform` applies.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (`n_features_in_`,)
        Their names, if X had names that are all strings.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_rep import SigmaTaskEstimator
    >>> class Tare(SigmaTaskEstimator):
    ...     def displacements(self, X, y, sample_domain, sample_group, rng):
    ...         return np.ones((1, X.shape[1]))
    >>> Tare().fit(np.eye(2)).get_covariance()
    array([[1., 1.],
           [1., 1.]])
    """

    __metadata_request__fit: ClassVar[dict[str, bool]] = METADATA
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **RANKLESS_CONSTRAINTS,
        "n_components": [
            StrOptions({"auto"}),
            Interval(Integral, 1, None, closed="left"),
        ],
    }
    # The built-in estimators read the rows that they need from X as it was validated.
    _takes_raw_rows: ClassVar[bool] = False
    _reads_y: ClassVar[bool] = True
    # The parameters that only a PMH model reads, and `transform` does not.
    _training_parameters: ClassVar[tuple[str, ...]] = ()
    # Set on a copy that is fitted to a part of the rows, and must not warn.
    _is_trial = False
    # Whether Sigma holds the shift of the mean to rows whose numeric y is unknown.
    _is_shift_of_mean_ = False
    # Whether neither the user nor the data told anything of the nuisance.
    _is_guess_ = False
    # What `+` makes. It is a subclass, and enters itself here.
    _sum_class: ClassVar[Any]

    # For a subclass whose constructor leaves them out.
    n_components: Any = "auto"
    damping: Any = "auto"
    device = "auto"
    random_state = None

    components_: Any
    explained_variance_: Any

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        damping: float | str = "auto",
        device: str = "auto",
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.damping = damping
        self.device = device
        self.random_state = random_state

    @abstractmethod
    def displacements(
        self, X: Any, y: Any, sample_domain: Any, sample_group: Any, rng: Any
    ) -> np.ndarray:
        """Return changes of the input that leave the label as it is.

        `fit` calls this with validated input.

        Parameters
        ----------
        X : ndarray of shape (n_samples, n_features)
            The rows, in float64.
        y : ndarray or None
            Classes as integers of shape (n_samples,), -1 where unlabelled, or
            continuous targets of shape (n_samples, n_targets), NaN where unlabelled.
        sample_domain : ndarray of shape (n_samples,) or None
            An integer code for each domain, negative for an unlabelled one.
        sample_group : ndarray of shape (n_samples,) or None
            An integer code for each group, negative for a row with no partner.
        rng : numpy.random.Generator
            The source of any random draws.

        Returns
        -------
        displacements : ndarray of shape (n_displacements, n_features)
            One displacement a row, in the units of X.
        """

    @fitting
    def fit(
        self, X: Any, y: Any = None, sample_domain: Any = None, sample_group: Any = None
    ) -> Self:
        """Estimate Sigma.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows, labelled or not.
        y : array-like of shape (n_samples,) or (n_samples, n_targets), default=None
            Classes or continuous targets. A two-dimensional array of floats is always
            read as continuous.
        sample_domain : array-like of shape (n_samples,), default=None
            An integer or a string for each row. A negative integer marks an
            unlabelled row, whose y is never read.
        sample_group : array-like of shape (n_samples,), default=None
            Rows with one value are the same thing measured again. A negative value
            means no partner.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        self._warn_of_training_parameters()
        X = self._fit_table(check_fit_input(self, X))
        known = Metadata.checked(sample_domain, sample_group, X.shape[0])
        targets = Targets.read(y, known.labelled) if self._reads_y else None
        return self._fit_validated(X, targets, known)

    def _fit_for(
        self, owner: Any, X: Any, targets: Targets | None, known: Metadata
    ) -> Self:
        """Fit on input that `owner` has validated and encoded."""
        self._validate_params()
        self.n_features_in_ = owner.n_features_in_
        if vars(owner).get("_is_trial"):
            self._is_trial = True
        for reason, names in self._unused():
            self._warn_of_unused(reason, names)
        for name in {"feature_names_in_", "_table_"} & vars(owner).keys():
            setattr(self, name, getattr(owner, name))
        return self._fit_validated(X, targets, known)

    def _with_terms(self) -> list[SigmaTaskEstimator]:
        """Return this estimator and those among its parameters, however deep."""
        values = [self, *self.get_params().values()]
        return [value for value in values if isinstance(value, SigmaTaskEstimator)]

    def _warn_of_unused(self, reason: str, names: Iterable[str]) -> None:
        if not self._is_trial:
            super()._warn_of_unused(f"on {type(self).__name__} {reason}", names)

    def _warn_of_training_parameters(self) -> None:
        """Name what has no effect where Sigma serves only to damp X."""
        for term in self._with_terms():
            term._warn_of_unused("outside a PMH model", term._training_parameters)

    def _fit_validated(self, X: Any, targets: Targets | None, known: Metadata) -> Self:
        n_features = X.shape[1]
        self._unit_ = float(column_moments(X)[1].mean()) or 1.0
        self.isotropic_variance_ = 0.0
        random = Random(self.random_state, self._fit_device(X))
        self._estimate(X, targets, known, random)

        small = 0 < _COLUMNS_PER_PROJECTED * self.n_components_ <= n_features
        auto = np.inf if small else _AUTO_DAMPING
        if self.damping == "auto":
            self.damping_ = min(auto, self._most_damping(X, known))
        else:
            self.damping_ = float(self.damping)
        if self.eigengap_ < _spectrum.IDENTIFIED_GAP and not self._is_trial:
            warn(
                f"{type(self).__name__}: the nuisance subspace is not identified. The "
                f"eigengap at rank {self.n_components_} is {self.eigengap_:.2f}, under "
                f"{_spectrum.IDENTIFIED_GAP}. Choose n_components at a gap in "
                "spectrum_, or bring more data.",
                NuisanceWarning,
            )
        return self

    def _ties_rows(self, X: Any, known: Metadata) -> bool:
        """Tell whether Sigma may give away the target of a row that is left out.

        A displacement may be a weighted sum of the rows whose targets sum to zero, as
        a difference of means is. A model that ignores it then reads one row's target
        from the others, unless there are many more rows than columns.
        """
        n_spare = len(known.labelled) - X.shape[1]
        rank = self.n_components_
        return self._reads_y and rank > max(0, LEAKED_SHARE * n_spare)

    def _most_damping(self, X: Any, known: Metadata) -> float:
        """Return a bound on the damping that "auto" stands for."""
        return np.inf

    def _estimate(
        self, X: Any, targets: Targets | None, known: Metadata, random: Random
    ) -> None:
        """Set the fitted attributes that describe Sigma."""
        wanted = self.n_components
        if wanted != "auto" and int(wanted) > X.shape[1]:
            raise ValueError(
                f"n_components={wanted} must not exceed n_features={X.shape[1]}."
            )
        if not self._takes_raw_rows:
            check_dense_size(X, X.shape[0], type(self).__name__)
            X = as_float64(X)
        y = None if targets is None else targets.values
        rows = self.displacements(X, y, known.domain, known.group, random.numpy)
        rows = check_array(
            rows, dtype=np.float64, ensure_min_samples=0, input_name="displacements"
        )
        if rows.shape[1] != X.shape[1]:
            raise ValueError(
                f"displacements must return rows of {X.shape[1]} columns, as X has; "
                f"got shape {rows.shape}."
            )
        self._decompose(rows, random, wanted)

    def _decompose(self, rows: np.ndarray, random: Random, wanted: Any) -> None:
        """Store the second moment of `rows` at the rank `wanted`, or all if None."""
        size = max(_spectrum.SKETCH_RANK, 2 * wanted if wanted not in _OPEN else 0)
        exact = wanted is None or min(rows.shape) <= max(_spectrum.EXACT_SIZE, size)
        matrix = to_tensor(rows, random.device, torch.float64)
        if not exact:
            start = random.normal(len(rows), size, dtype=torch.float64)
            matrix = _spectrum.leading_subspace(matrix, start).T @ matrix
        values, factor = second_moment(matrix, max(len(rows), 1))
        spectrum = _spectrum.zero_rounding_error(to_numpy(values))

        rank = int(np.count_nonzero(spectrum))
        if wanted == "auto":
            rank = self._auto_rank(spectrum, rows.shape)
            if rank < np.count_nonzero(spectrum) or (not exact and rank == size):
                # What is cut is spread evenly, so that the range stays covered.
                left = max(np.vdot(rows, rows) / len(rows) - spectrum[:rank].sum(), 0)
                self.isotropic_variance_ = float(left) / (rows.shape[1] - rank)
        elif wanted is not None:
            rank = min(rank, int(wanted))
        self.spectrum_ = spectrum
        self.n_components_ = rank
        self.eigengap_ = _spectrum.eigengap(spectrum, rank)
        self.explained_variance_ = spectrum[:rank].copy()
        self.components_ = _spectrum.unit_directions(to_numpy(factor[:rank]))

    def _auto_rank(self, spectrum: np.ndarray, shape: tuple[int, ...]) -> int:
        return _spectrum.rank_above_noise(spectrum, shape)

    def _no_nuisance(self, X: Any, remedy: str) -> np.ndarray:
        """Warn that nothing is known of the nuisance, and return no displacements."""
        if not self._is_trial:
            warn(
                f"{type(self).__name__} sees no nuisance and acts as the identity: "
                f"{remedy}.",
                NuisanceWarning,
            )
        return np.empty((0, X.shape[1]))

    def _factor(self) -> np.ndarray:
        """Return F such that Sigma = F.T @ F + isotropic_variance_ * I."""
        if self.components_ is None:
            return np.empty((0, self.n_features_in_))
        excess = np.maximum(self.explained_variance_ - self.isotropic_variance_, 0)
        return np.sqrt(excess)[:, None] * self.components_

    def _nuisance(self, X: Any, known: Metadata, rng: Any) -> Nuisance:
        """Return what a network that trains on these rows is penalised along."""
        return Nuisance(self._factor(), self.isotropic_variance_)

    def transform(self, X: Any) -> np.ndarray:
        """Damp the nuisance in X.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        X_damped : ndarray of shape (n_samples, n_features)
            The rows, shrunk along the nuisance. They are dense, and not centred.
        """
        X = check_predict_input(self, X)
        check_dense_size(X, X.shape[0], type(self).__name__, _MAX_DENSE_OUTPUT)
        return self._damp(X)

    def _damp(self, X: Any) -> np.ndarray:
        if np.isinf(self.damping_):
            along = 0.0
            across = 1.0
        else:
            along, across = (
                (1 + self.damping_ * variance / self._unit_) ** -0.5
                for variance in (self.explained_variance_, self.isotropic_variance_)
            )

        def damped(rows: Any) -> np.ndarray:
            chunk = as_float64(rows)
            result = across * chunk
            if self.n_components_:
                scores = chunk @ self.components_.T
                result += (scores * (along - across)) @ self.components_
            return result

        return by_chunks(damped, X, X.shape[1], output_dtype(X))

    def get_covariance(self) -> np.ndarray:
        """Return Sigma as a matrix, for at most 16,384 columns.

        Returns
        -------
        covariance : ndarray of shape (n_features, n_features)
            Sigma, in the units of X.
        """
        check_is_fitted(self)
        if self.n_features_in_ > MAX_COVARIANCE_FEATURES:
            raise ValueError(
                f"Sigma as a matrix is limited to {MAX_COVARIANCE_FEATURES} columns, "
                f"and X has {self.n_features_in_}. Use components_ and "
                "explained_variance_, which hold the same."
            )
        factor = self._factor()
        covariance = factor.T @ factor
        covariance[np.diag_indices_from(covariance)] += self.isotropic_variance_
        return covariance

    def sample(self, n_samples: int = 1, random_state: Any = None) -> np.ndarray:
        """Draw Gaussian displacements with the second moment Sigma.

        Parameters
        ----------
        n_samples : int, default=1
            How many.
        random_state : int, RandomState instance or None, default=None
            Seeds the draw.

        Returns
        -------
        displacements : ndarray of shape (n_samples, n_features)
            In the units of X.
        """
        check_is_fitted(self)
        check_scalar(n_samples, "n_samples", Integral, min_val=1)
        normal = Random(random_state).numpy.standard_normal
        factor = self._factor()
        draws = normal((n_samples, len(factor))) @ factor
        if self.isotropic_variance_:
            draws += np.sqrt(self.isotropic_variance_) * normal(draws.shape)
        return draws

    def __add__(self, other: SigmaTaskEstimator) -> SigmaTaskEstimator:
        if not isinstance(other, SigmaTaskEstimator):
            return NotImplemented
        return self._sum_class(clone(self), clone(other))
