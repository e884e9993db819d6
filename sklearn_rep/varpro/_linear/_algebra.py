"""Products and factors of batches of matrices."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..._core import identity_like
from ._batched import batched

EPS = float(np.finfo(np.float64).eps)
# The rounding error of a short chain of operations, in units of its precision.
ROUNDINGS = 4
_ROWS_PER_COLUMN = 16  # of a large batch


def squared(values: Tensor, dim: Any = -1) -> Tensor:
    """Sum squares in float64. `sum` adds pairwise, which float32 needs."""
    if values.dtype == torch.float64:
        return torch.linalg.vector_norm(values, dim=dim).square()
    return values.square().sum(dim).double()


def combined(coef: Tensor, columns: Tensor, Y: Tensor | None = None) -> Tensor:
    """Return ``coef @ columns``, or what that leaves of Y.

    For a large batch of single rows, BLAS is slower than a loop over the columns.
    """
    n_batches, k, m = coef.shape
    if k > 1 or n_batches <= _ROWS_PER_COLUMN * m or not m:
        return coef.bmm(columns) if Y is None else Y.baddbmm(coef, columns, alpha=-1)
    (c, column), *others = zip(coef.split(1, 2), columns.split(1, 1), strict=True)
    total = c * column if Y is None else Y.addcmul(c, column, value=-1)
    for c, column in others:
        total.addcmul_(c, column, value=1 if Y is None else -1)
    return total


def apply(matrices: Tensor, rows: Tensor) -> Tensor:
    """Multiply each row by its own matrix, or by the only one."""
    if len(matrices) == 1:
        return rows @ matrices[0].T
    return torch.einsum("tij,tj->ti", matrices, rows)


def jittered(
    gram: Tensor, sizes: Tensor, added: Any = None, dtype: torch.dtype = torch.float64
) -> Tensor:
    """Add to the diagonal the rounding of these `sizes`, and any other ridge.

    That keeps dependent columns solvable.
    """
    share = ROUNDINGS * max(torch.finfo(dtype).eps, EPS * sizes.shape[-1])
    diagonal = (gram := gram.clone()).diagonal(0, 1, 2).add_(sizes, alpha=share)
    (diagonal if added is None else diagonal.add_(added)).clamp_(min=1e-300)
    return gram


def cholesky(gram: Tensor, free: Tensor | None = None) -> Tensor:
    """Factor each matrix. Unknowns that are not `free` are set apart.

    What a GPU leaves of a factor that fails is not defined, so there it is NaN.
    """
    if free is not None:
        gram = gram.where(free[:, None] & free[:, :, None], identity_like(gram))
    L, failed = batched(torch.linalg.cholesky_ex, gram)
    return L if L.is_cpu else L.where(failed[..., None, None] == 0, torch.nan)


def cholesky_solve(right: Tensor, L: Tensor) -> Tensor:
    """Solve ``L L^T x = right``. On a GPU, torch's routine may loop over a batch."""
    if L.is_cpu:
        return torch.cholesky_solve(right, L)
    half = batched(torch.linalg.solve_triangular, L, right, upper=False)
    return batched(torch.linalg.solve_triangular, L.mT, half, upper=True)


def inverse_factor(L: Tensor) -> Tensor:
    """Return K, for which K K^T inverts L L^T."""
    return batched(torch.linalg.solve_triangular, L.mT, identity_like(L), upper=True)
