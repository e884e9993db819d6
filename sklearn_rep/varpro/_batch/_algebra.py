"""Many small systems of normal equations."""

import torch
from torch import Tensor

# At the level of rounding: it keeps dependent columns solvable.
JITTER = 1e-14
# Exchanging all violators at once is quick but can cycle; one at a time cannot.
_BLOCK_EXCHANGES = 4
_EXCHANGES_PER_COLUMN = 4
_GRADIENT_ROUNDING = 1e-12


def equilibrated(
    gram: Tensor, free: Tensor | None, damping: Tensor | float
) -> tuple[Tensor, Tensor]:
    """Return matrices with 1 + damping on the diagonal, and the factors for that.

    An unknown that is not `free`, or whose column is 0, has a factor of 0.
    """
    factors = gram.diagonal(0, 1, 2).rsqrt().nan_to_num(0.0, 0.0)
    factors = (factors if free is None else factors * free)[:, :, None]
    scaled = gram * factors * factors.mT
    scaled.diagonal(0, 1, 2).fill_(1).add_(damping)
    return scaled, factors


def solve(
    gram: Tensor,
    right: Tensor,
    free: Tensor | None = None,
    damping: Tensor | float = JITTER,
) -> Tensor:
    """Solve (n_curves, k, k) against (n_curves, k, any), with 0 where not `free`."""
    scaled, factors = equilibrated(gram, free, damping)
    return torch.linalg.solve_ex(scaled, right * factors).result * factors


def solve_bounded(gram: Tensor, right: Tensor, bounded: Tensor) -> Tensor:
    """Solve for one right side, with no negative value among the `bounded` unknowns.

    This is block principal pivoting (Judice and Pires, 1994).
    """
    free = bounded.new_ones(gram.shape[:2])
    rounding = _GRADIENT_ROUNDING * right.abs()
    for exchange in range(_BLOCK_EXCHANGES + _EXCHANGES_PER_COLUMN * len(bounded)):
        coef = solve(gram, right, free)
        would_rise = (right - gram @ coef > rounding)[:, :, 0]
        wrong = bounded & torch.where(free, coef[:, :, 0] < 0, would_rise)
        if not wrong.any():
            break
        if exchange >= _BLOCK_EXCHANGES:
            wrong = wrong & (wrong.cumsum(1) == 1)
        free = free ^ wrong
    return torch.where(bounded[:, None], coef.clamp(min=0), coef)
