"""Whether each component of a fit explains more than it could explain of noise."""

import numpy as np
from scipy.special import fdtrc

from .._linear import dot, finite, whitening
from ._result import Result

# The chance with which a component that only noise supports may pass.
_CHANCE = 0.01
# A variance from fewer degrees of freedom would reject even the clearest signal.
_LEAST_DOF = 5
_KNOWN_DOF = 1e6
_LEAST_SHARE = 1e-10  # of the data; a smaller term only fits rounding errors


def are_noise(
    result: Result, reach: np.ndarray, n_places: np.ndarray, is_known: bool
) -> np.ndarray:
    """Mark the entries of theta whose component is not significant, by an F test.

    An entry's component is the set of columns that it moves, which `reach` marks. It
    could have matched noise in `n_places` ways. A fixed entry has looked for nothing.
    """
    errors, goodness = result.errors, result.goodness
    (n_groups, n_targets, _), m = result.coef.shape, reach.shape[1]
    dof = np.full((n_groups, 1), _KNOWN_DOF)
    if not is_known:
        dof = np.maximum(goodness.dof.sum(1, keepdims=True), _LEAST_DOF)
    # An entry belongs to each component that holds all the columns that it moves.
    is_own = (reach @ ~reach.T == 0).T & reach.any(1)
    k = np.maximum(n_targets * reach.sum(1) + is_own.sum(1), 1)

    def is_by_chance(gains: np.ndarray) -> np.ndarray:
        return fdtrc(k, dof, gains / k) * n_places > _CHANCE

    # The clearest single coefficient bounds the gain from below, and settles most fits.
    scores = finite(result.coef[:, :, :m] / errors.coef_error[:, :, :m]) ** 2
    gains = (scores.max(1)[:, None] * reach).max(2, initial=0)
    is_tested = reach.any(1) & ~goodness.is_fixed & goodness.has_signal[:, None]
    is_tested &= np.isfinite(errors.coef_factor.sum((1, 2, 3)))[:, None]
    is_void = ~((goodness.shares[:, :m] > _LEAST_SHARE) @ reach.T)
    if not np.count_nonzero(is_open := is_tested & is_by_chance(gains)):
        return is_tested & is_void
    for j in np.flatnonzero(is_open.any(0)):
        groups = np.flatnonzero(is_open[:, j])
        gains[groups, j] = _gain(result, groups, np.flatnonzero(reach[j]), is_own[j])
    if n_targets > 1 and not is_known:  # Each target's score has Student's variance.
        gains *= 1 - 2 * n_targets / np.maximum(dof, _LEAST_DOF * n_targets)
    return is_tested & (is_void | (is_open & is_by_chance(gains)))


def _gain(
    result: Result, groups: np.ndarray, columns: np.ndarray, is_own: np.ndarray
) -> np.ndarray:
    """Return the rise of chi2 without these columns, if the rest is fitted again.

    That is Wald's statistic of their coefficients with their own theta held.
    """
    errors = result.errors
    F = errors.theta_factor[groups]
    held = F[:, is_own] / np.sqrt(dot(F, F))[:, is_own, None]
    _, values, right = np.linalg.svd(finite(held), False)
    right = right * (values > 1e-12)[:, :, None]
    F = F - F @ right.swapaxes(1, 2) @ right
    K, coupling, coef = (
        part[groups][:, :, columns].reshape(-1, len(columns), *part.shape[3:])
        for part in (errors.coef_factor, errors.coupling, result.coef)
    )
    variances = dot(K, K)
    unit = whitening(K @ K.swapaxes(1, 2), variances, 0.0, variances > 0).swapaxes(1, 2)
    scores = (unit @ coef[:, :, None]).reshape(len(groups), -1, 1)
    carried = (unit @ coupling).reshape(len(groups), -1, F.shape[1]) @ F
    left, values, _ = np.linalg.svd(finite(carried), False)
    inside = left.swapaxes(1, 2) @ scores
    outside, inside = (scores - left @ inside)[:, :, 0], inside[:, :, 0]
    is_imposed = ((variances == 0) & (coef != 0)).reshape(len(groups), -1).any(1)
    gains = dot(outside, outside) + dot(inside, inside / (1 + values**2))
    return np.where(is_imposed, np.inf, gains)
