"""A Sigma that is given as a matrix."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np
import torch
from sklearn.utils import check_array

from ..._core import Random, Table, as_float64, plain, to_numpy, to_tensor
from .._data._columns import Columns
from ._base import SigmaTaskEstimator
from ._spectrum import eigengap

# A covariance that was computed in float32 is this far from symmetric and definite.
_TOLERANCE = 1e-5


class GivenSigma(SigmaTaskEstimator):
    """A Sigma that is known. This is what a matrix passed as `sigma` becomes.

    See :class:`~sklearn_rep.SigmaTaskEstimator` for the attributes.

    Parameters
    ----------
    matrix : array-like of shape (n_features, n_features), default=None
        Sigma in the units of X: symmetric and positive semi-definite. None is zero.
    n_components : int or "auto", default="auto"
        The largest rank to keep. "auto" keeps all.
    damping : float or "auto", default="auto"
        How strongly `transform` shrinks X along the nuisance; ``numpy.inf`` projects it
        out.
    device : str, default="auto"
        The device on which Sigma is decomposed: "auto", "cpu" or "cuda:N".
    random_state : int, RandomState instance or None, default=None
        It has no effect, as the fit is deterministic.

    Examples
    --------
    >>> from sklearn_rep.pmh import GivenSigma
    >>> GivenSigma([[4, 0], [0, 0]]).fit([[0, 1], [1, 0]]).explained_variance_
    array([4.])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **SigmaTaskEstimator._parameter_constraints,
        "matrix": ["array-like", "sparse matrix", None],
    }
    _reads_y: ClassVar[bool] = False

    def __init__(
        self,
        matrix: Any = None,
        *,
        n_components: int | str = "auto",
        damping: float | str = "auto",
        device: str = "auto",
        random_state: Any = None,
    ) -> None:
        super().__init__(
            n_components, damping=damping, device=device, random_state=random_state
        )
        self.matrix = matrix

    def displacements(
        self, X: Any, y: Any, sample_domain: Any, sample_group: Any, rng: Any
    ) -> np.ndarray:
        """Return rows whose second moment is the matrix."""
        return self._root(X, Columns(Table.plain(X.shape[1])))

    def _scaled_displacements(self, X: Any, *rest: Any) -> np.ndarray:
        return self._root(X, self._columns)

    def _root(self, X: Any, columns: Columns) -> np.ndarray:
        if self.matrix is None:
            return self._no_nuisance(X, "give it a matrix")
        matrix = plain(self.matrix, "sigma")
        d = columns.table.n_features
        if np.shape(matrix) != (d, d):
            raise ValueError(
                f"sigma as a matrix must have shape ({d}, {d}), as X has {d} columns; "
                f"got {np.shape(matrix)}."
            )
        matrix = as_float64(check_array(matrix, accept_sparse=True, input_name="sigma"))
        if np.abs(matrix - matrix.T).max() > _TOLERANCE * np.abs(matrix).max():
            raise ValueError("sigma must be symmetric and positive semi-definite.")
        # Scaled first, so that a column in small units is not lost to rounding.
        matrix = columns.from_user(columns.from_user(matrix).T).T
        tensor = to_tensor(matrix, self._fit_device(X), torch.float64)
        values, vectors = map(to_numpy, torch.linalg.eigh(tensor))
        if values[0] < -_TOLERANCE * values[-1]:
            raise ValueError(
                "sigma must be positive semi-definite, but it has the eigenvalue "
                f"{values[0]:.3g}{' in the scaled columns' * columns.is_scaled}."
            )
        # A negative eigenvalue shows the size of the rounding error.
        kept = values > max(-2 * values[0], 0)
        return (vectors[:, kept] * np.sqrt(kept.sum() * values[kept])).T

    def _decompose(self, rows: np.ndarray, random: Random, wanted: Any) -> None:
        rank, columns = None if wanted == "auto" else wanted, self._columns
        if not (columns.is_scaled and len(rows)):
            super()._decompose(rows, random, rank)
            return
        # The spectrum, and any cut in it, are those of the matrix as it was given.
        mixes, sizes, _ = np.linalg.svd(columns.to_user(rows), full_matrices=False)
        kept = mixes[:, :rank].T @ rows
        super()._decompose(kept * np.sqrt(len(kept) / len(rows)), random, None)
        self.spectrum_ = sizes**2 / len(rows)
        self.eigengap_ = eigengap(self.spectrum_, len(kept))
