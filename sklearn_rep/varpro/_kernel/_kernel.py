"""The kernel: a radial part of learned scales and smoothness, and a linear part."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from ..._core import sent, to_numpy, to_tensor

# Added to a squared distance, this rounds the kernel's tip and hides rounding errors.
_TIP = 1e-3
# Farther points would give denormal numbers, which are slow.
_FARTHEST = 20

Points = Any  # features: a tensor, or a CSR matrix, which stays on the host


def points(features: Any, device: torch.device) -> Points:
    if sparse.issparse(features):
        return features
    return sent(torch.from_numpy(np.require(features, np.float64, ["C", "W"])), device)


def inner(A: Points, B: Points, device: torch.device) -> Tensor:
    """Return the inner products of the rows of A with those of B."""
    if sparse.issparse(A):
        return sent(torch.from_numpy((A @ B.T).toarray()), device)
    return A @ B.T


def squared_lengths(A: Points, weights: Tensor) -> Tensor:
    """Return each row's sum of squares, with one weight or one for each feature."""
    if sparse.issparse(A):
        return weights * weights.new_tensor(A.multiply(A).sum(axis=1))
    return (A.square() * weights).sum(1)


def distances(products: Tensor, of_a: Tensor, of_b: Tensor) -> Tensor:
    """Turn inner products and both sides' squared lengths into distances."""
    squares = (of_a[:, None] + of_b).sub_(products, alpha=2)
    return squares.clamp_(0, _FARTHEST**2).add_(_TIP).sqrt_()


def descent(r: Tensor, decay: Tensor, smoothness: Tensor) -> Tensor:
    """Return minus the radial part's derivative by r^2, given `decay` = exp(-r)."""
    return r.reciprocal().mul_((1 - smoothness) / 2).add_(smoothness / 2).mul_(decay)


class Kernel(NamedTuple):
    """``amplitude (1 + smoothness r) exp(-r) + sum(slopes a b)``.

    Here ``r^2 = sum(scales (a - b)^2)``. A smoothness of 0 gives the Laplace kernel,
    and 1 the Matern kernel of order 3/2. The scales and the slopes have an entry for
    each feature, or one for all.
    """

    scales: Tensor
    slopes: Tensor
    amplitude: Tensor
    smoothness: Tensor
    noise: Tensor  # the ridge penalty

    @classmethod
    def of(cls, state: dict[str, np.ndarray], device: torch.device) -> Kernel:
        return cls(**{k: to_tensor(v, device, torch.float64) for k, v in state.items()})

    @property
    def state(self) -> dict[str, np.ndarray]:
        return {name: to_numpy(value) for name, value in self._asdict().items()}

    def products(self, A: Points, B: Points) -> tuple[Tensor, Tensor]:
        """Return the inner products under the scales, and under the slopes."""
        if len(self.scales) > 1:
            return (A * self.scales) @ B.T, (A * self.slopes) @ B.T
        plain = inner(A, B, self.scales.device).to(self.scales.dtype)
        return plain * self.scales, plain * self.slopes

    def distances(self, A: Points, B: Points) -> tuple[Tensor, Tensor]:
        """Return r, and the linear part."""
        scaled, linear = self.products(A, B)
        lengths = squared_lengths(A, self.scales), squared_lengths(B, self.scales)
        return distances(scaled, *lengths), linear

    def __call__(self, A: Points, B: Points) -> Tensor:
        r, linear = self.distances(A, B)
        decay = r.neg().exp_().mul_(self.amplitude)
        return linear.addcmul_(r.mul_(self.smoothness).add_(1), decay)

    def diagonal(self, A: Points) -> Tensor:
        """Return the kernel of each row with itself."""
        tip = _TIP**0.5
        radial = self.amplitude * (1 + self.smoothness * tip) * float(np.exp(-tip))
        return radial + squared_lengths(A, self.slopes)

    def gradients(self, A: Points, B: Points, weights: Tensor) -> np.ndarray:
        """Return the gradient of ``sum(weights * self(A, B))`` by each row of A."""
        r = self.distances(A, B)[0]
        slope = descent(r, r.neg().exp(), self.smoothness)
        pulls, sums = to_numpy(2 * self.amplitude * slope * weights), to_numpy(weights)
        A, B = (P if sparse.issparse(P) else to_numpy(P) for P in (A, B))
        radial = pulls @ B - np.diag(pulls.sum(axis=1)) @ A
        return to_numpy(self.scales) * radial + to_numpy(self.slopes) * (sums @ B)
