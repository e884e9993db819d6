"""Kernels on batches of points, and the bandwidth that they share."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor

from .._core import in_float64

KernelFunction = Callable[[Tensor, Tensor], Tensor]

# A diagonal is read off blocks of this side: larger ones waste more, in fewer calls.
_BLOCK = 64


def rescale(views: Tensor, bandwidth: float) -> Tensor:
    """Centre a (2, b, m) pair of views and measure it in bandwidths.

    The unit is ``bandwidth`` times the root mean squared distance between points. It
    stays in the graph: were it detached, the gradient would ask for a change of scale
    that the next step's bandwidth undoes, and the weights would grow without bound.
    """
    views = views - views.mean(dim=(0, 1))
    mean_squared_distance = 2 * views.square().sum(dim=-1).mean()
    return views * ((mean_squared_distance + 1e-12).rsqrt() / bandwidth)


class Kernel:
    """A kernel on points of shape (n_views, n_points, n_features)."""

    def matrix(self, a: Tensor, b: Tensor) -> Tensor:
        """Return k(a_i, b_j) for each view."""
        raise NotImplementedError

    def gram(self, a: Tensor) -> Tensor:
        """Return k(a_i, a_j) for each view."""
        return self.matrix(a, a)

    def paired(self, a: Tensor, b: Tensor) -> Tensor:
        """Return k(a_i, b_i) for each view, at a cost linear in the points."""
        parts = (slice(start, start + _BLOCK) for start in range(0, a.shape[1], _BLOCK))
        blocks = (self.matrix(a[:, part], b[:, part]) for part in parts)
        return torch.cat([block.diagonal(0, 1, 2) for block in blocks], dim=1)

    def diagonal(self, a: Tensor) -> Tensor:
        """Return k(a_i, a_i) for each view."""
        return self.paired(a, a)


class Linear(Kernel):
    """k(a, b) = a . b."""

    def matrix(self, a: Tensor, b: Tensor) -> Tensor:
        return a @ b.mT

    def paired(self, a: Tensor, b: Tensor) -> Tensor:
        return (a * b).sum(dim=-1)


class UserKernel(Kernel):
    """A function from two matrices of points to their kernel matrix."""

    def __init__(self, function: KernelFunction) -> None:
        self.function = function

    def matrix(self, a: Tensor, b: Tensor) -> Tensor:
        return torch.stack([self._call(a[view], b[view]) for view in range(len(a))])

    def _call(self, a: Tensor, b: Tensor) -> Tensor:
        needs_torch = (
            "kernel(A, B) must be written in torch, so that it has a gradient."
        )
        try:
            matrix = self.function(a, b)
        except (RuntimeError, TypeError) as error:
            if "numpy" in str(error):  # such as one of scikit-learn's kernels
                raise ValueError(needs_torch) from error
            raise
        if not isinstance(matrix, Tensor) or (
            a.requires_grad and torch.is_grad_enabled() and not matrix.requires_grad
        ):
            raise ValueError(needs_torch)
        if matrix.shape != (len(a), len(b)):
            raise ValueError(
                "kernel(A, B) must return a value for each pair of rows, of shape "
                f"{(len(a), len(b))}; got {tuple(matrix.shape)}."
            )
        return matrix


class Radial(Kernel):
    """A function of the distance with k(a, a) = 1.

    Every such kernel that is positive definite in all dimensions is a mixture of
    Gaussians, E exp(-s^2 |a - b|^2 / 2) over a scale s (Schoenberg, 1938). The
    quantiles of s are all that random Fourier features need.
    """

    def profile(self, squared_distance: Tensor) -> Tensor:
        """Return the kernel's value at a squared distance."""
        raise NotImplementedError

    def frequency_scale(self, quantile: Tensor) -> Tensor:
        """Return the quantiles of the mixture's scale s."""
        raise NotImplementedError

    def matrix(self, a: Tensor, b: Tensor) -> Tensor:
        return self.profile(_squared_distances(a, b))

    def gram(self, a: Tensor) -> Tensor:
        # In float32 equal points come out 1e-7 apart squared. The Laplacian's root
        # makes that 3e-4, and the matrix is no longer positive semi-definite.
        precise = in_float64(a)
        squares = _squared_distances(precise, precise).to(a.dtype)
        return self.profile(squares.to(a.device))

    def paired(self, a: Tensor, b: Tensor) -> Tensor:
        return self.profile((a - b).square().sum(dim=-1))

    def diagonal(self, a: Tensor) -> Tensor:
        return a.new_ones(a.shape[:2])


class RBF(Radial):
    """k(a, b) = exp(-|a - b|^2)."""

    def profile(self, squared_distance: Tensor) -> Tensor:
        return torch.exp(-squared_distance)

    def frequency_scale(self, quantile: Tensor) -> Tensor:
        return torch.full_like(quantile, 2**0.5)


class Laplacian(Radial):
    """k(a, b) = exp(-|a - b|), with the Euclidean norm."""

    def profile(self, squared_distance: Tensor) -> Tensor:
        return torch.exp(-safe_sqrt(squared_distance))

    def frequency_scale(self, quantile: Tensor) -> Tensor:
        # s = 1 / |g| for a standard normal g, which makes the frequencies Cauchy.
        return 1 / (2**0.5 * torch.erfinv(1 - quantile))


class RationalQuadratic(Radial):
    """k(a, b) = 1 / (1 + |a - b|^2)."""

    def profile(self, squared_distance: Tensor) -> Tensor:
        return (1 + squared_distance).reciprocal()

    def frequency_scale(self, quantile: Tensor) -> Tensor:
        # s^2 / 2 is exponential.
        return (-2 * torch.log1p(-quantile)).sqrt()


KERNELS: dict[str, Kernel] = {
    "linear": Linear(),
    "rbf": RBF(),
    "laplacian": Laplacian(),
    "rational_quadratic": RationalQuadratic(),
}


def safe_sqrt(x: Tensor) -> Tensor:
    """Square root of a non-negative x, with a zero gradient at 0."""
    return x.clamp_min(1e-14).sqrt()


def _squared_distances(a: Tensor, b: Tensor) -> Tensor:
    """Return |a_i - b_j|^2, which rounding may leave slightly below 0."""
    norms = a.square().sum(dim=-1)[:, :, None] + b.square().sum(dim=-1)[:, None, :]
    return torch.baddbmm(norms, a, b.mT, alpha=-2)
