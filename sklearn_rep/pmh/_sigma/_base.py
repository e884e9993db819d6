"""The base of the estimators of Sigma, the second moment of the nuisance."""

from __future__ import annotations

from abc import ABCMeta, abstractmethod
from collections.abc import Iterable
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
import torch
from sklearn.base import OneToOneFeatureMixin, clone
from sklearn.utils import check_array, check_scalar
from sklearn.utils.validation import check_is_fitted

from ..._core import (
    Attributes,
    Estimator,
    FloatTransformerMixin,
    Interval,
    Random,
    StrOptions,
    Table,
    Treatment,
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
from .._data._columns import Columns, Sizes
from .._data._matrix import far_cell_weights, ordinary_rows, share_one_scale
from .._data._metadata import METADATA, Metadata
from .._data._moments import second_moment
from .._data._pairs import find_pairs
from .._data._sample import Sample, without_missing_targets
from .._data._targets import Targets
from .._training._nuisance import Nuisance
from . import _spectrum
from ._damping import Learner, chosen_damping
from ._displacements import differences
from ._trials import Unseen

MAX_COVARIANCE_FEATURES = 16_384  # 2 GB in float64
_MAX_DENSE_OUTPUT = MAX_COVARIANCE_FEATURES**2  # cells of a sparse X in `transform`
# "auto" projects a nuisance out if it takes at most one column in this many. A larger
# one would take too much signal with it, and is damped instead.
_COLUMNS_PER_PROJECTED = 10
_AUTO_DAMPING = 10.0
# How much too low a leave-one-out error may look, for the row's part in Sigma.
_LEAKED_SHARE = 0.1
_OPEN = ("auto", None)
# For the estimators that have no rank to choose.
RANKLESS_CONSTRAINTS = {
    **Estimator._parameter_constraints,
    "damping": [StrOptions({"auto"}), Interval(Real, 0, np.inf, closed="both")],
}


def _keep_sigma_apart(attributes: Attributes) -> None:
    """Leave format 2, which had only the columns of X to keep Sigma in."""
    if "components_" not in attributes:
        return
    axes = attributes.pop("components_")
    floor = attributes.pop("isotropic_variance_")
    variances = attributes.pop("explained_variance_")
    del attributes["n_components_"]
    if axes is None:
        axes, variances = np.empty((0, attributes["n_features_in_"])), np.empty(0)
    attributes["_axes_"], attributes["_floor_"] = axes, floor
    attributes["_variances_"] = np.maximum(variances - floor, 0)
    attributes["_user_unit_"] = attributes["_unit_"]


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

    Inside a PMH model, the columns of a table are scaled before Sigma is estimated.
    `spectrum_` and `eigengap_`, by which the rank is chosen, are then those of the
    scaled columns. All else is given in the columns and units of X.

    Parameters
    ----------
    n_components : int or "auto", default="auto"
        The largest rank to keep. "auto" keeps every direction, except that a flat tail
        of eigenvalues below a clear gap is summarised as white noise.
    damping : float or "auto", default="auto"
        How strongly `transform` shrinks X along the nuisance. ``numpy.inf`` projects
        `components_` out. "auto" does that if they are at most a tenth of the columns,
        and else is 10. Where Sigma is estimated from the rows and `fit` has y, held-out
        rows may lower it, as far as 0.
    device : str, default="auto"
        The device on which Sigma is decomposed: "auto", "cpu" or "cuda:N".
    random_state : int, RandomState instance or None, default=None
        Seeds the displacements, and the sample of them taken on large data.

    Attributes
    ----------
    components_ : ndarray of shape (`n_components_`, n_features)
        Orthonormal directions of the nuisance.
    explained_variance_ : ndarray of shape (`n_components_`,)
        Sigma's eigenvalue along each.
    isotropic_variance_ : float
        Sigma's eigenvalue in all other directions: that of white noise, or the mean of
        what the automatic rank has cut. If the columns are scaled separately, this is
        the mean over the columns, and `get_covariance` has each one's.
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
    _migrations: ClassVar = {2: _keep_sigma_apart}
    # Whether `displacements` takes the scaled columns, dense or sparse, and returns
    # them. A user's subclass gets dense rows of X.
    _takes_scaled_rows: ClassVar[bool] = False
    _reads_y: ClassVar[bool] = True
    _reads_pairs: ClassVar[bool] = False
    # The parameters that only a PMH model reads, and `transform` does not.
    _training_parameters: ClassVar[tuple[str, ...]] = ()
    # Set on a copy that is fitted to a part of the rows, and must not warn.
    _is_trial = False
    # Whether neither the user nor the data told anything of the nuisance.
    _is_guess_ = False
    # What `+` makes. It is a subclass, and enters itself here.
    _sum_class: ClassVar[Any]

    # For a subclass whose constructor leaves them out.
    n_components: Any = "auto"
    damping: Any = "auto"
    device = "auto"
    random_state = None

    # In the scaled columns, Sigma = axes.T @ diag(variances) @ axes + diag(floor). To
    # that adds white noise whose variance was given in the units of X.
    _axes_: np.ndarray
    _variances_: np.ndarray
    _floor_: Sizes
    _given_noise_ = 0.0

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
            The rows, in float64. Inside a PMH model, missing cells are filled, and a
            column of text is 0.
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
            The site, instrument or batch of each row, as an integer or a string, or one
            such column for each factor. A negative integer marks an unlabelled row,
            whose y is not read.
        sample_group : array-like of shape (n_samples,), default=None
            Rows with the same value are repeated measurements of one sample. A negative
            value marks a row without repeats.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        self._warn_of_training_parameters()
        X = check_fit_input(self, X)
        if self._moves_empty_columns():  # Refuse before they have all been surveyed.
            n_rows = min(X.shape[0], _spectrum.SKETCH_RANK)
            check_dense_size(X, n_rows, type(self).__name__, _spectrum.MAX_SPARSE_CELLS)
        known = Metadata.checked(sample_domain, sample_group, X.shape[0])
        targets = Targets.read(y, known.labelled) if self._reads_y else None
        if targets is not None and not targets.are_classes:
            values = known.labelled.rows(targets.values)
            X, values, known = without_missing_targets(X, values, known)
            targets = Targets(values, are_classes=False).spread(known.labelled)
        X = self._fit_table(X, weights=far_cell_weights(known.domain))
        share_one_scale(self)
        known = known._replace(is_far=self._columns.table.far_rows(X))
        self._fit_alone(X, targets, known)
        return self

    def _fit_alone(self, X: Any, targets: Targets | None, known: Metadata) -> None:
        """Fit Sigma, and what only `transform` needs."""
        self._fit_validated(X, targets, known)
        if targets is not None:
            self._choose_damping(Sample(X, targets, known), None)

    def _choose_damping(self, data: Sample, learner: Learner | None) -> bool:
        """Let held-out rows set an open damping for a learner.

        Return whether that is to learn from unlabelled copies too.
        """
        if self.damping != "auto" or not self._is_open(data.known):
            return False
        rng = Random(0).numpy
        self.damping_, has_copies = chosen_damping(self, data, learner, rng)
        return has_copies

    def _treatment(self) -> Treatment:
        drops_empty = not self._moves_empty_columns()
        return replace(super()._treatment(), drops_empty=drops_empty)

    def _moves_empty_columns(self) -> bool:
        """Tell whether, used alone, it needs the empty columns of a wide X too."""
        return not self._takes_scaled_rows

    def _is_given(self) -> bool:
        """Tell whether the user has set the nuisance's size in the units of X."""
        return not self._takes_scaled_rows

    @property
    def _columns(self) -> Columns:
        """The columns in which Sigma is estimated and kept."""
        check_is_fitted(self)
        return Columns(super()._table)

    @property
    def _table(self) -> Table:
        """The table of `transform`, which clips no value and leaves no column out."""
        table = super()._table
        for j, encoding in enumerate(table.encodings):
            if not encoding.has_value:
                names = getattr(self, "feature_names_in_", range(table.n_features))
                raise ValueError(
                    f"Column {names[j]!r} of X holds no numbers, so Sigma cannot damp "
                    "it. Use the PMH model's own transform, or encode the column."
                )
        is_whole = table.keeps_columns and not len(table.numbers.far)
        return table if is_whole else table.only_filling()

    def _fit_for(
        self, owner: Any, X: Any, targets: Targets | None, known: Metadata
    ) -> Self:
        """Fit on rows of the matrix of `owner`, and on what it has encoded."""
        self._validate_params()
        self.n_features_in_ = Table.of(owner._table_).n_features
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
        columns = self._columns
        variance = column_moments(X)[1]
        self._unit_ = (
            float(np.mean(np.square(np.sqrt(variance) * columns.gains))) or 1.0
        )
        self._user_unit_ = float(variance[: columns.n_numbers or None].mean()) or 1.0
        self._floor_ = 0.0
        random = Random(self.random_state, self._fit_device(X))
        if self._subtracts_rows(known) and (rows := ordinary_rows(known)) is not None:
            some = targets and targets._replace(values=targets.values[rows])
            self._estimate(X[rows], some, known.of_rows(rows), random)
        else:
            self._estimate(X, targets, known, random)

        rank = len(self._axes_)
        small = 0 < _COLUMNS_PER_PROJECTED * rank <= X.shape[1]
        auto = np.inf if small else _AUTO_DAMPING
        self.damping_ = auto if self.damping == "auto" else float(self.damping)
        if self.eigengap_ < _spectrum.IDENTIFIED_GAP and not self._is_trial:
            warn(
                f"{type(self).__name__}: the nuisance subspace is not identified. The "
                f"eigengap at rank {rank} is {self.eigengap_:.2f}, under "
                f"{_spectrum.IDENTIFIED_GAP}. Choose n_components at a gap in "
                "spectrum_, or use more data.",
                NuisanceWarning,
            )
        return self

    def _subtracts_rows(self, known: Metadata) -> bool:
        """Tell whether Sigma comes from single rows' differences, and not of means."""
        return self._reads_pairs and known.group is not None

    def _ties_rows(self, X: Any, known: Metadata) -> bool:
        """Tell whether Sigma may give away the target of a row that is left out.

        A displacement may be a weighted sum of the rows whose targets sum to zero, as
        a difference of means is. A model that ignores it then reads one row's target
        from the others, unless there are many more rows than columns.
        """
        n_spare = len(known.labelled) - X.shape[1]
        return self._reads_y and len(self._axes_) > max(0, _LEAKED_SHARE * n_spare)

    def _pairs(self, known: Metadata) -> np.ndarray:
        """Return the pairs of rows that Sigma is estimated from, if there are any."""
        if known.group is None or not self._reads_pairs:
            return np.empty((0, 2), np.intp)
        return find_pairs(known.group)

    def _is_from_rows(self, known: Metadata) -> bool:
        """Tell whether Sigma is a sample of changes, each with noise of its own."""
        return len(self._pairs(known)) > 0

    def _noise_share(self, known: Metadata) -> float:
        """Return how much of Sigma may be the noise of the changes that it has seen."""
        return _spectrum.noise_share(self.spectrum_) * self._is_from_rows(known)

    def _is_estimated(self, known: Metadata) -> bool:
        """Tell whether the rows have told the nuisance, and not the user.

        Rows that are changed by a nuisance that was stated could only confirm it.
        """
        return self._is_from_rows(known) and not self._is_given()

    def _is_open(self, known: Metadata) -> bool:
        """Tell whether held-out rows are to choose how Sigma is used."""
        return self._is_estimated(known) and self._fixed().trace > 0

    def _must_gain(self, known: Metadata) -> bool:
        """Tell whether Sigma rests on a doubtful guess, and so must show a gain."""
        return False

    def _leading_rank(self) -> int | None:
        """Return a lower rank that is worth a trial, if there is one."""
        rank = _spectrum.rank_at_widest_gap(self._variances_)
        is_lower = self.n_components == "auto" and rank < len(self._variances_)
        return rank if is_lower else None

    def _unseen(self, train: Sample, held_out: Sample) -> Unseen:
        """Return the changes that held-out rows must stand besides their own.

        A row with a partner shows a change. The others get those of held-out pairs.
        """
        X, pairs = self._columns.scaled(held_out.X), self._pairs(held_out.known)
        is_alone = np.ones(X.shape[0], bool)
        is_alone[pairs] = False
        if not (len(pairs) and is_alone.any()):
            return []
        pairs = pairs[: _spectrum.max_displacements(X.shape[1])]
        return [(Nuisance(differences(X, pairs) / len(pairs) ** 0.5), is_alone)]

    def _estimate(
        self, X: Any, targets: Targets | None, known: Metadata, random: Random
    ) -> None:
        """Set the fitted attributes that describe Sigma, from rows of the matrix."""
        wanted = self.n_components
        if wanted != "auto" and int(wanted) > max(X.shape[1], self.n_features_in_):
            raise ValueError(
                f"n_components={wanted} must not exceed "
                f"n_features={self.n_features_in_}."
            )
        y = None if targets is None else targets.values
        rows = self._scaled_displacements(X, y, known.domain, known.group, random.numpy)
        self._decompose(rows, random, wanted)

    def _scaled_displacements(self, X: Any, *rest: Any) -> np.ndarray:
        """Return `displacements` in the scaled columns, given rows of the matrix."""
        columns = self._columns
        if self._takes_scaled_rows:
            return _checked(self.displacements(columns.scaled(X), *rest), X.shape[1])
        rows = self.displacements(columns.user_rows(X, type(self).__name__), *rest)
        return columns.from_user(_checked(rows, self.n_features_in_))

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
                self._floor_ = float(left) / (rows.shape[1] - rank)
        elif wanted is not None:
            rank = min(rank, int(wanted))
        self.spectrum_ = spectrum
        self.eigengap_ = _spectrum.eigengap(spectrum, rank)
        self._variances_ = np.maximum(spectrum[:rank] - self._floor_, 0)
        self._axes_ = _spectrum.unit_directions(to_numpy(factor[:rank]))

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

    def _fixed(self) -> Nuisance:
        """Return Sigma in the scaled columns."""
        white = self._floor_
        if self._given_noise_:
            white = white + self._columns.size_from_user(self._given_noise_**0.5) ** 2
        return Nuisance(np.sqrt(self._variances_)[:, None] * self._axes_, white)

    def _nuisance(self, X: Any, known: Metadata, rng: Any) -> Nuisance:
        """Return what a network is penalised along, in the scaled columns."""
        return self._fixed()

    def _in_user_units(self) -> Nuisance:
        """Return Sigma in the columns and units of X."""
        columns = self._columns
        factor = columns.expanded(columns.to_user(self._fixed().factor))
        return Nuisance(factor, self._user_white())

    def _user_white(self) -> Sizes:
        """Return the variance of the white part in each column of X."""
        columns, white = self._columns, self._given_noise_
        if encodings := columns.table.encodings:
            white = white * np.array([encoding.has_value for encoding in encodings])
        if np.any(self._floor_):
            white = white + columns.size_to_user(np.sqrt(self._floor_)) ** 2
        return white

    def _user_axes(self) -> tuple[np.ndarray, np.ndarray]:
        """Return `_axes_` and `_variances_` for the used columns of X."""
        columns = self._columns
        if columns.is_selection or not len(self._axes_):
            return columns.to_user(self._axes_), self._variances_
        factor = columns.to_user(self._fixed().factor)
        sizes, axes = np.linalg.svd(factor, full_matrices=False)[1:]
        # The levels of one column of text have but one direction in X.
        rank = np.count_nonzero(factor.any(axis=0))
        return _spectrum.unit_directions(axes[:rank]), sizes[:rank] ** 2

    @property
    def components_(self) -> Any:
        # A wide X may have many more columns than are stored.
        axes = self._user_axes()[0]
        return self._columns.expanded(axes)

    @property
    def explained_variance_(self) -> Any:
        return self._user_axes()[1] + self.isotropic_variance_

    @property
    def isotropic_variance_(self) -> float:
        return float(np.mean(self._user_white()))

    @property
    def n_components_(self) -> int:
        return len(self._user_axes()[0])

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
        return self._damp(self._checked_rows(X))

    def _checked_rows(self, X: Any) -> Any:
        X = check_predict_input(self, X)
        check_dense_size(X, X.shape[0], type(self).__name__, _MAX_DENSE_OUTPUT)
        return X

    def _damp(self, X: Any) -> np.ndarray:
        axes, variances = self._user_axes()
        floor, used = self.isotropic_variance_, self._columns.used
        columns = slice(None) if len(used) == X.shape[1] else used
        if np.isinf(self.damping_):
            along = 0.0
            across = 1.0
        else:
            along, across = (
                (1 + self.damping_ * variance / self._user_unit_) ** -0.5
                for variance in (variances + floor, floor)
            )

        def damped(rows: Any) -> np.ndarray:
            chunk = as_float64(rows)
            result = across * chunk
            if len(axes):
                scores = chunk[:, columns] @ axes.T
                result[:, columns] += (scores * (along - across)) @ axes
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
        sigma = self._in_user_units()
        covariance = sigma.factor.T @ sigma.factor
        covariance[np.diag_indices_from(covariance)] += sigma.white
        return covariance

    def sample(self, n_samples: int = 1, random_state: Any = None) -> np.ndarray:
        """Draw Gaussian displacements with the second moment Sigma.

        Parameters
        ----------
        n_samples : int, default=1
            The number of draws.
        random_state : int, RandomState instance or None, default=None
            Seeds the draw.

        Returns
        -------
        displacements : ndarray of shape (n_samples, n_features)
            In the units of X.
        """
        check_is_fitted(self)
        check_scalar(n_samples, "n_samples", Integral, min_val=1)
        rng, columns = Random(random_state).numpy, self._columns
        low_rank = Nuisance(columns.to_user(self._fixed().factor))
        draws = columns.expanded(low_rank.draw(n_samples, rng))
        if np.any(white := self._user_white()):
            draws += np.sqrt(white) * rng.standard_normal(draws.shape)
        return draws

    def __add__(self, other: SigmaTaskEstimator) -> SigmaTaskEstimator:
        if not isinstance(other, SigmaTaskEstimator):
            return NotImplemented
        return self._sum_class(clone(self), clone(other))


def _checked(rows: Any, width: int) -> np.ndarray:
    rows = check_array(
        rows, dtype=np.float64, ensure_min_samples=0, input_name="displacements"
    )
    if rows.shape[1] != width:
        raise ValueError(
            f"displacements must return rows of {width} columns, as X has; "
            f"got shape {rows.shape}."
        )
    return rows
