"""Factorisations of many small matrices, in the ways that suit a GPU's libraries."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

# Beyond this many matrices some routines fail, and on ROCm some are silently wrong
# (pytorch issues 79191 and 196745).
MAX_BATCH = 65_535
# CUDA's QR takes one matrix at a time (pytorch issue 143281). From so many matrices for
# each column, a loop over the columns launches fewer kernels.
_MATRICES_PER_COLUMN = 4


def batched(routine: Callable[..., Any], *tensors: Tensor, **options: Any) -> Any:
    """Call a routine of `torch.linalg` on batches that it can take.

    A tensor is a batch of matrices, or one matrix for all.
    """
    if tensors[0].is_cpu or (n := max(map(_count, tensors))) <= MAX_BATCH:
        return routine(*tensors, **options)
    results = [
        routine(
            *(t if _count(t) == 1 else t[i : i + MAX_BATCH] for t in tensors), **options
        )
        for i in range(0, n, MAX_BATCH)
    ]
    if isinstance(results[0], Tensor):
        return torch.cat(results)
    return tuple(map(torch.cat, zip(*results, strict=True)))


def _count(matrices: Tensor) -> int:
    return len(matrices) if matrices.ndim == 3 else 1


def qr(A: Tensor, mode: str = "reduced") -> tuple[Tensor, Tensor]:
    """Return Q and R of each matrix, as `torch.linalg.qr` does."""
    n_matrices, n, m = A.shape
    if A.is_cpu or n_matrices <= _MATRICES_PER_COLUMN * m:
        return torch.linalg.qr(A, mode=mode)
    R, normals, rank = A.clone(), [], min(n, m)
    for j in range(rank):  # Householder's reflections, of all matrices at once
        normals.append(_normal(R[:, j:, j]))
        _reflect(R[:, j:, j:], normals[j])
    if mode == "r":
        return A.new_empty(0), R[:, :rank].triu()
    Q = torch.eye(n, rank, dtype=A.dtype, device=A.device).repeat(n_matrices, 1, 1)
    for j in reversed(range(rank)):
        _reflect(Q[:, j:, j:], normals[j])
    return Q, R[:, :rank].triu()


def _normal(x: Tensor) -> Tensor:
    """Return the unit normal of the mirror that takes x to the first axis, or zeros."""
    tiny = torch.finfo(x.dtype).tiny
    v = x / x.abs().amax(1, keepdim=True).clamp(min=tiny)  # Squares must not overflow.
    v[:, 0] += v.norm(dim=1).copysign(v[:, 0])
    return v / v.norm(dim=1, keepdim=True).clamp(min=tiny)


def _reflect(matrices: Tensor, normal: Tensor) -> None:
    matrices.addcmul_(normal[:, :, None], normal[:, None] @ matrices, value=-2)
