"""The best way to spend a fixed trace of penalty, for a linear model."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..._core import plain


def water_filling(
    eigenvalues: ArrayLike, weights: ArrayLike, *, strength: float, budget: float = 1.0
) -> NDArray[np.float64]:
    r"""Allocate the penalty's trace over the nuisance directions for least drift.

    For a linear model on white inputs, minimise the drift

    .. math:: \sum_i \frac{l_i v_i^2}{(1 + 2 s \mu_i)^2}

    over :math:`\mu_i \ge 0` with :math:`\sum_i \mu_i = c`. As the strength grows the
    result tends to the cube-root rule, :math:`\mu_i \propto (l_i v_i^2)^{1/3}`.

    Parameters
    ----------
    eigenvalues : array-like of shape (n_directions,)
        The nuisance's variance :math:`l_i` along each direction.
    weights : array-like of shape (n_directions,)
        The true weights :math:`v_i` along the same directions.
    strength : float
        The strength :math:`s` of the penalty, above zero.
    budget : float, default=1.0
        The trace :math:`c` to spend.

    Returns
    -------
    allocation : ndarray of shape (n_directions,)
        The eigenvalues :math:`\mu_i` of the matrix to penalise with.

    Examples
    --------
    >>> from sklearn_rep.pmh import water_filling
    >>> water_filling([4, 1, 0.25], [1, 2, 0.5], strength=1)
    array([0.5, 0.5, 0. ])
    """
    variance = np.asarray(plain(eigenvalues, "eigenvalues"), dtype=np.float64)
    v = np.asarray(plain(weights, "weights"), dtype=np.float64)
    if variance.ndim != 1 or variance.shape != v.shape or not len(v):
        raise ValueError(
            "eigenvalues and weights must be vectors of one length, got shapes "
            f"{variance.shape} and {v.shape}."
        )
    if not (np.isfinite(variance + v).all() and (variance >= 0).all()):
        raise ValueError("eigenvalues and weights must be finite, eigenvalues >= 0.")
    if not (strength > 0 and 0 < budget < np.inf):
        raise ValueError(
            f"strength and budget must be above zero, got {strength} and {budget}."
        )
    a = np.cbrt(variance * v**2)
    if not a.any():  # Nothing drifts, so every allocation is as good.
        return np.full(len(a), budget / len(a))
    level = 1 / (2 * strength)
    active = a > 0
    while True:
        share = a * active / a[active].sum()
        allocation = share * (budget + active.sum() * level) - level * active
        if (allocation >= 0).all():
            return allocation
        active &= allocation > 0
