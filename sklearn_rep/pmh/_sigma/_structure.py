"""D2 and D5: the nuisance is white noise, or some of the columns."""

from __future__ import annotations

from dataclasses import replace
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from sklearn.utils.validation import check_is_fitted

from ..._core import Interval, Random, Table, as_float64, column_moments, dense_chunks
from .._data._metadata import Metadata
from .._data._pairs import require_pairs
from .._data._targets import Targets
from .._training._nuisance import FIRM_STRENGTH, Nuisance
from ._base import RANKLESS_CONSTRAINTS, SigmaTaskEstimator
from ._displacements import differences, sample
from ._spectrum import EXACT_SIZE, noise_share, zero_rounding_error

# Of noise whose size nobody gave: its deviation over that of an average column. It
# is slight, so that a default model stays near plain training.
DEFAULT_NOISE = 0.1
_SPECTRUM_ROWS = 256


class D2Isotropic(SigmaTaskEstimator):
    r"""Noise of one size in every column.

    .. math:: \Sigma = \sigma^2 I

    `components_` is None, and `explained_variance_` is the number :math:`\sigma^2`.
    No direction stands out, so `transform` only shrinks X as a whole. See
    :class:`SigmaTaskEstimator` for the other attributes.

    Parameters
    ----------
    noise_std : float, default=None
        The noise's deviation, in the units of X. By default it is estimated from
        the repeats in `sample_group`, and without those it is a tenth of the root
        mean variance of the columns. Where a PMH model gives each column a scale of
        its own, both defaults are taken column by column.
    damping : float or "auto", default="auto"
        How strongly `transform` shrinks X.
    device : str, default="auto"
        "auto", "cpu" or "cuda:N". There is nothing to decompose.
    random_state : int, RandomState instance or None, default=None
        Seeds the sample of repeats taken on large data.

    Examples
    --------
    >>> from sklearn_rep import D2Isotropic
    >>> D2Isotropic(noise_std=0.5).fit([[0, 1], [1, 0]]).get_covariance()
    array([[0.25, 0.  ],
           [0.  , 0.25]])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **RANKLESS_CONSTRAINTS,
        "noise_std": [Interval(Real, 0, None, closed="left"), None],
    }
    _takes_scaled_rows: ClassVar[bool] = True
    _reads_pairs: ClassVar[bool] = True
    _reads_y: ClassVar[bool] = False
    # False if the repeats differ in few directions, which this Sigma cannot describe.
    _is_white_ = True

    def __init__(
        self,
        noise_std: float | None = None,
        *,
        damping: float | str = "auto",
        device: str = "auto",
        random_state: Any = None,
    ) -> None:
        self.noise_std = noise_std
        self.damping = damping
        self.device = device
        self.random_state = random_state

    def displacements(
        self, X: Any, y: Any, sample_domain: Any, sample_group: Any, rng: Any
    ) -> np.ndarray:
        """Return the differences of repeats, scaled to the noise of one measurement."""
        pairs = sample(require_pairs(sample_group), X.shape[1], rng)
        return differences(X, pairs) / np.sqrt(2)

    def _estimate(
        self, X: Any, targets: Targets | None, known: Metadata, random: Random
    ) -> None:
        self._is_guess_ = self.noise_std is None and known.group is None
        self._axes_, self._variances_ = np.empty((0, X.shape[1])), np.empty(0)
        if self.noise_std is not None:
            self._given_noise_ = float(self.noise_std) ** 2
        elif known.group is not None:
            noise = self._scaled_displacements(X, None, *known[:2], random.numpy)
            self._floor_ = np.mean(noise**2, 0 if self._columns.is_scaled else None)
            white = noise[:_SPECTRUM_ROWS] / np.sqrt(self._floor_ + 1e-300)
            spectrum = np.linalg.eigvalsh(white @ white.T)[-min(white.shape) :]
            self._is_white_ = noise_share(zero_rounding_error(spectrum)) > 1 / 2
        else:
            self._floor_ = DEFAULT_NOISE**2 * self._unit_
        self.spectrum_ = -np.sort(-np.broadcast_to(self._fixed().white, X.shape[1]))
        self.eigengap_ = np.inf

    def _is_given(self) -> bool:
        return self.noise_std is not None

    def _must_gain(self, known: Metadata) -> bool:
        return not self._is_white_

    @property
    def components_(self) -> None:
        check_is_fitted(self)

    @property
    def explained_variance_(self) -> float:
        return self.isotropic_variance_


class D5Compositional(SigmaTaskEstimator):
    r"""Columns that are known to be nuisance.

    .. math:: \Sigma = \begin{pmatrix} \mathrm{Cov}(x_N) & 0 \\ 0 & 0 \end{pmatrix}

    where N are the given columns, and the covariance is over all rows, labelled or
    not. See :class:`SigmaTaskEstimator` for the attributes.

    Parameters
    ----------
    columns : array-like of int, str or bool, or slice, default=None
        The nuisance columns: their positions, their names in a DataFrame, or a mask.
        Inside a PMH model they may hold text or dates too.
    n_components : int or "auto", default="auto"
        The largest rank to keep. "auto" keeps all.
    damping : float or "auto", default="auto"
        How strongly `transform` shrinks X along the nuisance; ``numpy.inf`` zeroes the
        columns.
    device : str, default="auto"
        The device on which Sigma is decomposed: "auto", "cpu" or "cuda:N".
    random_state : int, RandomState instance or None, default=None
        Seeds the sample of rows taken when there are over 1,024 such columns.

    Examples
    --------
    >>> from sklearn_rep import D5Compositional
    >>> D5Compositional(columns=[1]).fit([[0, -2], [1, 2]]).get_covariance()
    array([[0., 0.],
           [0., 4.]])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **SigmaTaskEstimator._parameter_constraints,
        "columns": ["array-like", slice, str, Integral, None],
    }
    _takes_scaled_rows: ClassVar[bool] = True
    _reads_y: ClassVar[bool] = False

    def __init__(
        self,
        columns: Any = None,
        *,
        n_components: int | str = "auto",
        damping: float | str = "auto",
        device: str = "auto",
        random_state: Any = None,
    ) -> None:
        super().__init__(
            n_components, damping=damping, device=device, random_state=random_state
        )
        self.columns = columns

    def displacements(
        self, X: Any, y: Any, sample_domain: Any, sample_group: Any, rng: Any
    ) -> np.ndarray:
        """Return rows that are zero outside the columns, and have their covariance."""
        table = Table.plain(X.shape[1]) if self._table_ is None else self._columns.table
        named = self._positions(table.n_features)
        if len(named) == 0:
            return self._no_nuisance(X, "name the nuisance columns in columns")
        columns = np.flatnonzero(np.isin(table.owners, named))
        if len(columns) == 0:  # They are ids or empty, and are left out already.
            return np.empty((0, X.shape[1]))
        block = X[:, columns]
        mean, variance = column_moments(block)
        if len(columns) > EXACT_SIZE:
            rows = sample(np.arange(X.shape[0]), X.shape[1], rng)
            root = as_float64(block[rows]) - mean
        else:  # A triangular root of the covariance of every row, chunk by chunk.
            root = np.empty((0, len(columns)))
            for _, chunk in dense_chunks(block):
                root = np.linalg.qr(np.vstack([root, chunk - mean]), mode="r")
            root *= np.sqrt(len(root) / X.shape[0])
        displacements = np.zeros((len(root), X.shape[1]))
        displacements[:, columns] = root * (variance > 0)
        return displacements

    def _positions(self, n_features: int) -> np.ndarray:
        columns = [] if self.columns is None else self.columns
        if not isinstance(columns, slice):
            columns = np.atleast_1d(columns).tolist()
            if any(isinstance(column, str) for column in columns):
                names = list(getattr(self, "feature_names_in_", []))
                if unknown := [column for column in columns if column not in names]:
                    raise ValueError(
                        f"columns {unknown} are not among the column names of X. Names "
                        "need a DataFrame: in a Pipeline, use set_output."
                    )
                columns = [names.index(column) for column in columns]
        try:
            return np.unique(np.arange(n_features)[columns])
        except (IndexError, TypeError) as error:
            raise ValueError(
                "columns must be names, a mask, or positions among the "
                f"n_features={n_features} columns of X; got {self.columns!r}."
            ) from error

    def _nuisance(self, X: Any, known: Metadata, rng: Any) -> Nuisance:
        return replace(self._fixed(), strength=FIRM_STRENGTH)

    def _decompose(self, rows: np.ndarray, random: Random, wanted: Any) -> None:
        super()._decompose(rows, random, None if wanted == "auto" else wanted)
