"""The terms of Kernel VICReg and of Euclidean VICReg.

Each takes both views at once, stacked on the first axis, and adds them up.
"""

from __future__ import annotations

import torch
from torch import Tensor

from .._core import float64_device, identity_like
from ._kernels import Kernel, safe_sqrt

# VICReg's value. It keeps the root's gradient finite at an eigenvalue of 0.
EPSILON = 1e-4

# An eigenvalue of EPSILON grows 2.25 times a step, and so reaches 1 in 12 of them.
_NEWTON_SCHULZ_STEPS = 16


def invariance(views: Tensor, kernel: Kernel) -> Tensor:
    """Return tr(K_xx + K_x'x' - 2 K_xx') / b, from the diagonals alone."""
    across = kernel.paired(views[:1], views[1:])
    return 2 * (kernel.diagonal(views).mean() - across.mean())


def double_centre(gram: Tensor) -> Tensor:
    """Return H K H with H = I - 1 / b, without a matrix product."""
    gram = gram - gram.mean(dim=1, keepdim=True)
    return gram - gram.mean(dim=2, keepdim=True)


def shortfall(eigenvalues: Tensor) -> Tensor:
    """Return max(0, 1 - sqrt(l + eps))^2 for each eigenvalue l."""
    return (1 - (eigenvalues.clamp_min(0) + EPSILON).sqrt()).relu().square()


def total_shortfall(matrix: Tensor, *, iterate: bool = False) -> Tensor:
    """Return the sum of `shortfall` over the eigenvalues of symmetric matrices.

    Only eigenvalues are used, whose gradient is finite when they repeat. `iterate`
    avoids the eigensolver, for which a GPU waits. It needs eigenvalues in [0, 1),
    where the hinge is always on and the sum is tr(I - 2 sqrt(A) + A).
    """
    shifted = matrix + EPSILON * identity_like(matrix)
    if not iterate:
        # Apple's GPU, which lacks float64, has no eigensolver either.
        values = torch.linalg.eigvalsh(shifted.to(float64_device(matrix.device)))
        return shortfall(values.to(matrix.device) - EPSILON).sum()
    diagonal = shifted.diagonal(0, 1, 2)
    return (1 + diagonal).sum() - 2 * trace_of_root(shifted)


def trace_of_root(matrix: Tensor) -> Tensor:
    """Return the sum of tr sqrt(A) over matrices with eigenvalues in [EPSILON, 1].

    The coupled Newton-Schulz iteration finds sqrt(A) and its inverse. The gradient of
    the trace is half of that inverse, so nothing is differentiated through the steps.
    """
    with torch.no_grad():
        identity = identity_like(matrix).expand_as(matrix)
        root = matrix.detach()
        inverse_root = identity
        for _ in range(_NEWTON_SCHULZ_STEPS):
            step = 1.5 * identity - 0.5 * inverse_root @ root
            root = root @ step
            inverse_root = step @ inverse_root
    change = matrix - matrix.detach()
    return root.diagonal(0, 1, 2).sum() + (change * inverse_root).sum() / 2


def off_diagonal_norm(matrix: Tensor, diagonal: Tensor) -> Tensor:
    """Return sqrt(|M|_F^2 - sum_i d_i^2), summed over the views."""
    squares = matrix.square().sum(dim=(1, 2)) - diagonal.square().sum(dim=1)
    return safe_sqrt(squares).sum()


def gram_terms(gram: Tensor, *, iterate: bool = False) -> tuple[Tensor, Tensor]:
    """Return the variance and covariance terms of kernel matrices."""
    b = gram.shape[1]
    matrix = double_centre(gram) / b
    variance = total_shortfall(matrix, iterate=iterate) / b
    return variance, off_diagonal_norm(matrix, matrix.diagonal(0, 1, 2))


def feature_terms(
    features: Tensor, missing: Tensor, *, iterate: bool = False
) -> tuple[Tensor, Tensor]:
    """Return the variance and covariance terms of K = F F^T, for F of shape (b, m).

    The m x m covariance of F has the same non-zero eigenvalues as Kc / b. `missing` is
    the mean of what F leaves out of the kernel's diagonal, for each view. It is shared
    among the other b - m eigenvalues, so that the spectrum keeps its true sum.
    """
    _, b, m = features.shape
    if m >= b:
        return gram_terms(features @ features.mT, iterate=iterate)
    features = features - features.mean(dim=1, keepdim=True)
    matrix = features.mT @ features / b
    tail = (b - m) * shortfall(missing / (b - m)).sum()
    variance = (total_shortfall(matrix, iterate=iterate) + tail) / b
    return variance, off_diagonal_norm(matrix, features.square().sum(dim=2) / b)


def euclidean_terms(views: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the invariance, variance and covariance terms of VICReg."""
    _, b, m = views.shape
    centred = views - views.mean(dim=1, keepdim=True)
    covariance = centred.mT @ centred / (b - 1)
    variances = covariance.diagonal(0, 1, 2)
    return (
        (views[0] - views[1]).square().mean(),
        (1 - (variances + EPSILON).sqrt()).relu().sum() / m,
        (covariance.square().sum() - variances.square().sum()) / m,
    )
