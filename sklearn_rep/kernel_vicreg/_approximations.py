"""Features F with F F^T close to a kernel matrix, at a cost linear in the batch."""

from __future__ import annotations

import torch
from torch import Tensor

from .._core import identity_like, sent
from ._kernels import Kernel, Radial

# The scales of n frequencies are capped at factor * n^power. A lower cap biases the
# kernel, and a higher one makes its gradient noisy.
_CAP_FACTOR = 2
_CAP_POWER = 0.25


def nystroem_features(points: Tensor, kernel: Kernel, n_features: int) -> Tensor:
    """Return K_bm K_mm^(-1/2), with the first `n_features` points as landmarks."""
    landmarks = points[:, :n_features]
    gram = kernel.gram(landmarks)
    # Landmarks may coincide, and a smooth kernel's matrix is singular to rounding.
    size = gram.detach().diagonal(0, 1, 2).mean() + 1e-12
    ridge = torch.finfo(gram.dtype).eps ** 0.5 * size
    identity = identity_like(gram)
    factor, _ = torch.linalg.cholesky_ex(gram + ridge * identity)
    # Inverting the small factor is faster than solving for every point.
    inverse = torch.linalg.solve_triangular(factor, identity, upper=False)
    return kernel.matrix(points, landmarks) @ inverse.mT


def fourier_features(
    points: Tensor, kernel: Radial, n_features: int, generator: torch.Generator | None
) -> Tensor:
    """Return the cosines and sines of `n_features` / 2 fresh random frequencies.

    The frequencies' scales are evenly spaced quantiles rather than draws, under a cap
    that rises slowly with their number. The Laplacian's have no finite mean: without
    the cap the largest would swamp the gradient, however many there are.
    """
    n = (n_features + 1) // 2
    quantiles = (torch.arange(n, dtype=points.dtype, device="cpu") + 0.5) / n
    shape = (points.shape[2], n)
    normal = torch.randn(shape, generator=generator, dtype=points.dtype, device="cpu")
    cap = _CAP_FACTOR * n**_CAP_POWER
    frequencies = normal * kernel.frequency_scale(quantiles).clamp_max(cap)
    phases = points @ sent(frequencies, points.device)
    return torch.cat([phases.cos(), phases.sin()], dim=2) * n**-0.5
