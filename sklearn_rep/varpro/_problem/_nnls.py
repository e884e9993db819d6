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


def solve_nonnegative(R: np.ndarray, c: np.ndarray, bounded: np.ndarray) -> np.ndarray:
    """Minimise ``|R[t] w - c[t]|`` for each target t, with w >= 0 where `bounded`.

    R has shape (1 or n_targets, k, m) and c (n_targets, k).
    """
    count = bounded.sum()
    if (
        len(R) == 1
        and count <= _MAX_ENUMERATED
        and len(c) > _CALLS_PER_SUPPORT * 2**count
    ):
        return _best_support(R[0], c, bounded)
    R = np.concatenate([R, -R[:, :, ~bounded]], axis=2)
    R = np.broadcast_to(R, (len(c), *R.shape[1:]))
    limit = _STEPS_PER_COLUMN * R.shape[2]
    both = np.array([nnls(A, b, maxiter=limit)[0] for A, b in zip(R, c, strict=True)])
    coef, negative = np.hsplit(both, [len(bounded)])
    coef[:, ~bounded] -= negative
    return coef


def _best_support(R: np.ndarray, c: np.ndarray, bounded: np.ndarray) -> np.ndarray:
    """Solve on every support, and keep each target's best feasible answer."""
    targets = np.ascontiguousarray(c.T)
    best = np.zeros((R.shape[1], len(c)))
    least = np.full(len(c), np.inf)
    support = np.ones(R.shape[1])
    for pattern in product([0.0, 1.0], repeat=bounded.sum()):
        support[bounded] = pattern
        coef = (np.linalg.pinv(R * support) * support[:, None]) @ targets
        loss = np.square(R @ coef - targets).sum(axis=0)
        better = (coef[bounded] >= 0).all(axis=0) & (loss < least)
        best = np.where(better, coef, best)
        least = np.where(better, loss, least)
    return np.ascontiguousarray(best.T)
