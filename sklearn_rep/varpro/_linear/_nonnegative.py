"""Many small least-squares problems whose `bounded` unknowns cannot be negative."""

import numpy as np
import torch
from scipy.optimize import nnls
from torch import Tensor

from ._algebra import cholesky, cholesky_solve

# Exchanging all violators at once is quick but can cycle; one at a time cannot.
_BLOCK_EXCHANGES = 4
_EXCHANGES_PER_COLUMN = 4
_GRADIENT_ROUNDING = 1e-12
# scipy's default of 3 is too few for nearly dependent columns.
_STEPS_PER_COLUMN = 100


def by_pivoting(gram: Tensor, right: Tensor, bounded: Tensor) -> Tensor:
    """Solve normal equations by block principal pivoting (Judice and Pires, 1994)."""
    free = bounded.new_ones(right.shape[:2])
    rounding = _GRADIENT_ROUNDING * right.abs()
    for exchange in range(_BLOCK_EXCHANGES + _EXCHANGES_PER_COLUMN * len(bounded)):
        coef = cholesky_solve(right * free[:, :, None], cholesky(gram, free))
        would_rise = (right - gram @ coef > rounding)[:, :, 0]
        wrong = bounded & torch.where(free, coef[:, :, 0] < 0, would_rise)
        # Exchanges leave a solution as it is, so a GPU is asked only after several.
        is_asked = wrong.is_cpu or (exchange + 1) % _BLOCK_EXCHANGES == 0
        if is_asked and not wrong.any():
            break
        if exchange >= _BLOCK_EXCHANGES:
            wrong = wrong & (wrong.cumsum(1) == 1)
        free = free ^ wrong
    return torch.where(bounded[:, None], coef.clamp(min=0), coef)


def by_lawson_hanson(R: np.ndarray, c: np.ndarray, bounded: np.ndarray) -> np.ndarray:
    """Minimise each ``|R w - c|`` in turn. Dependent columns do that no harm."""
    R = np.concatenate([R, -R[:, :, ~bounded]], axis=2)
    R = np.broadcast_to(R, (len(c), *R.shape[1:]))
    limit = _STEPS_PER_COLUMN * R.shape[2]
    both = np.array([nnls(A, b, maxiter=limit)[0] for A, b in zip(R, c, strict=True)])
    coef, negative = np.hsplit(both, [len(bounded)])
    coef[:, ~bounded] -= negative
    return coef
