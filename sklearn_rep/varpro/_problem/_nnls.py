"""Many small non-negative least-squares problems."""

from itertools import product

import numpy as np
from scipy.optimize import nnls

# Up to this many columns, trying every support on all targets at once beats a call a
# target.
_MAX_ENUMERATED = 6
_CALLS_PER_SUPPORT = 10  # what one such try costs
# scipy's default of 3 is too few for nearly dependent columns.
_STEPS_PER_COLUMN = 100


def solve_nonnegative(R: np.ndarray, c: np.ndarray, intercept: bool) -> np.ndarray:
    """Minimise ``|R[t] w - c[t]|`` over w >= 0 for each target t.

    R has shape (1 or n_targets, k, m) and c (n_targets, k). With `intercept`, the last
    coefficient may take either sign.
    """
    n_signed = R.shape[2] - intercept
    if (
        len(R) == 1
        and n_signed <= _MAX_ENUMERATED
        and len(c) > _CALLS_PER_SUPPORT * 2**n_signed
    ):
        return _best_support(R[0], c, n_signed)
    if intercept:
        R = np.concatenate([R, -R[:, :, -1:]], axis=2)
    R = np.broadcast_to(R, (len(c), *R.shape[1:]))
    limit = _STEPS_PER_COLUMN * R.shape[2]
    coef = np.array([nnls(A, b, maxiter=limit)[0] for A, b in zip(R, c, strict=True)])
    return (
        np.column_stack([coef[:, :-2], coef[:, -2] - coef[:, -1]])
        if intercept
        else coef
    )


def _best_support(R: np.ndarray, c: np.ndarray, n_signed: int) -> np.ndarray:
    """Solve on every support, and keep each target's best feasible answer."""
    targets = np.ascontiguousarray(c.T)
    best = np.zeros((R.shape[1], len(c)))
    least = np.full(len(c), np.inf)
    for pattern in product([0.0, 1.0], repeat=n_signed):
        support = np.append(pattern, np.ones(R.shape[1] - n_signed))
        coef = (np.linalg.pinv(R * support) * support[:, None]) @ targets
        loss = np.square(R @ coef - targets).sum(axis=0)
        better = (coef[:n_signed] >= 0).all(axis=0) & (loss < least)
        best = np.where(better, coef, best)
        least = np.where(better, loss, least)
    return np.ascontiguousarray(best.T)
