"""The loss as a module."""

from __future__ import annotations

import math
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .._core import Interval, StrOptions, checked_loss_weights, validate_params
from ._approximations import fourier_features, nystroem_features
from ._kernels import (
    KERNELS,
    Kernel,
    KernelFunction,
    Linear,
    Radial,
    UserKernel,
    rescale,
)
from ._terms import euclidean_terms, feature_terms, gram_terms, invariance

# An eigensolver takes seconds a step on a larger matrix.
MAX_MATRIX_SIDE = 4096
# Up to this batch, the variance of a non-linear kernel is weighted by the batch's size,
# and beyond it by the root.
_LINEAR_UP_TO = 64

_TERMS = ("invariance", "variance", "covariance")
# The terms' sizes differ by kernel, so each has its own balance, chosen on the data
# sets of the benchmarks.
_WEIGHTS = {
    None: (1.0, 0.5, 0.3),
    "linear": (1.0, 0.15, 0.25),
    "rbf": (1.0, 0.05, 0.25),
    "laplacian": (1.0, 0.1, 0.05),
    "rational_quadratic": (1.0, 0.05, 0.1),
}

LOSS_CONSTRAINTS: dict[str, Any] = {
    "kernel": [StrOptions(set(KERNELS)), callable, None],
    "bandwidth": [Interval(Real, 0, None, closed="neither")],
    "loss_weights": "no_validation",  # its own check shows the form to use
    "approximation": [StrOptions({"nystroem", "rff"}), None],
    "n_kernel_features": [Interval(Integral, 1, None, closed="left")],
}


class KernelVICRegLoss(nn.Module):
    """The Kernel VICReg loss between two views of a batch.

    For b rows, with K a view's kernel matrix, Kc its double centring and l the
    eigenvalues of Kc::

        invariance = tr(K_xx + K_x'x' - 2 K_xx') / b
        variance   = mean_i max(0, 1 - sqrt(l_i / b + 1e-4))^2
        covariance = sqrt(|Kc|_F^2 - sum_i Kc_ii^2) / b
        loss       = w_0 invariance + w_1 f variance + w_2 covariance

    The last two terms are summed over the views. The factor f keeps the terms in
    balance as the batch grows: it is b for the linear kernel, and min(b, 8 sqrt(b)) for
    the others.

    Parameters
    ----------
    kernel : str, callable or None, default="laplacian"
        With r the distance in bandwidths, ``"laplacian"`` is exp(-r), ``"rbf"`` is
        exp(-r^2) and ``"rational_quadratic"`` is 1 / (1 + r^2). ``"linear"`` is the
        dot product of the points as they are. A callable ``kernel(A, B)`` takes two
        tensors of centred points, measured in bandwidths, and returns their positive
        semi-definite kernel matrix. None is Euclidean VICReg, whose terms are the mean
        squared difference, the mean of max(0, 1 - std) and the squared off-diagonal
        covariances over the number of columns; its variance has no factor f.
    bandwidth : float, default=1.0
        The kernel's length scale, as a multiple of the root mean squared distance
        between the points of the batch.
    loss_weights : dict of str to float, default=None
        Weights for "invariance", "variance" or "covariance", in place of the kernel's
        own. In this order those are (1, 0.1, 0.05) for ``"laplacian"``, (1, 0.05, 0.1)
        for ``"rational_quadratic"``, (1, 0.05, 0.25) for ``"rbf"`` or a callable, (1,
        0.15, 0.25) for ``"linear"``, and (1, 0.5, 0.3) for Euclidean VICReg.
    approximation : {"nystroem", "rff"} or None, default=None
        Take the variance and covariance from Nystroem or random Fourier features, at a
        cost linear in b. The exact loss is cubic in b, and takes at most 4,096 rows.
        Nystroem's landmarks are the first rows, so shuffle the batch. ``"rff"`` needs
        one of the three named kernels of the distance.
    n_kernel_features : int, default=128
        The number of features of an approximation.
    generator : torch.Generator, default=None
        A generator on the CPU for the random frequencies; torch's own by default.

    Examples
    --------
    >>> import torch
    >>> from sklearn_rep.kernel_vicreg import KernelVICRegLoss
    >>> z = torch.linspace(0, 50, 64).reshape(16, 4).sin()
    >>> loss = KernelVICRegLoss(kernel="rbf")
    >>> bool(loss(z, z + 0.01) < loss(z, z.flip(0)))
    True
    >>> list(loss.terms(z, z))
    ['loss', 'invariance', 'variance', 'covariance']
    """

    @validate_params(
        {**LOSS_CONSTRAINTS, "generator": [torch.Generator, None]},
        prefer_skip_nested_validation=True,
    )
    def __init__(
        self,
        kernel: str | KernelFunction | None = "laplacian",
        *,
        bandwidth: float = 1.0,
        loss_weights: Mapping[str, float] | None = None,
        approximation: str | None = None,
        n_kernel_features: int = 128,
        generator: torch.Generator | None = None,
    ) -> None:
        super().__init__()
        self.kernel = kernel
        self.bandwidth = float(bandwidth)
        self.approximation = approximation
        self.n_kernel_features = int(n_kernel_features)
        self.generator = generator
        self._kernel: Kernel | None = None
        if kernel is not None:
            self._kernel = UserKernel(kernel) if callable(kernel) else KERNELS[kernel]
        own = _WEIGHTS["rbf" if callable(kernel) else kernel]
        self.loss_weights = dict(zip(_TERMS, own, strict=True))
        self.loss_weights |= checked_loss_weights(loss_weights, _TERMS)
        if not any(self.loss_weights.values()):
            raise ValueError(f"loss_weights must not all be 0; got {loss_weights!r}.")
        if approximation is not None and kernel is None:
            raise ValueError(
                f"approximation={approximation!r} needs a kernel. Euclidean VICReg "
                "(kernel=None) is already linear in the batch: use approximation=None."
            )
        if approximation == "rff" and not isinstance(self._kernel, Radial):
            raise ValueError(
                f"kernel={kernel!r} has no random Fourier features: "
                "approximation='rff' needs 'rbf', 'laplacian' or 'rational_quadratic'. "
                "approximation='nystroem' takes any kernel."
            )

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        name_loss_weights(vars(self))

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        """Return the loss.

        Parameters
        ----------
        first, second : torch.Tensor of shape (batch_size, n_features)
            The projections of two views of the same rows.

        Returns
        -------
        loss : torch.Tensor
            A scalar.
        """
        return self.terms(first, second)["loss"]

    def terms(self, first: Tensor, second: Tensor) -> dict[str, Tensor]:
        """Return the loss together with its terms.

        Parameters
        ----------
        first, second : torch.Tensor of shape (batch_size, n_features)
            The projections of two views of the same rows.

        Returns
        -------
        terms : dict of str to torch.Tensor
            "loss", and the unweighted "invariance", "variance" and "covariance".
        """
        if first.ndim != 2 or first.shape != second.shape or len(first) < 2:
            raise ValueError(
                "The views must have one shape (batch_size, n_features), with at least "
                f"2 rows; got {tuple(first.shape)} and {tuple(second.shape)}."
            )
        self._check_batch_size(len(first))
        views = torch.stack([first, second])
        # A spectrum needs full precision, also in a user's mixed-precision loop.
        views = views.to(torch.promote_types(views.dtype, torch.float32))
        with torch.autocast("cuda" if views.is_cuda else "cpu", enabled=False):
            pull, spread, overlap = self._unweighted(views)
        a, b, c = (self.loss_weights[name] for name in _TERMS)
        b *= self._variance_factor(len(first))
        return {
            "loss": a * pull + b * spread + c * overlap,
            "invariance": pull,
            "variance": spread,
            "covariance": overlap,
        }

    def _variance_factor(self, b: int) -> float:
        if self.kernel is None:
            return 1
        # A larger batch shows more of a non-linear kernel's endless spectrum, and under
        # the factor b its variance term would drown the invariance.
        return b if self.kernel == "linear" else min(b, math.sqrt(_LINEAR_UP_TO * b))

    def _unweighted(self, views: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        kernel = self._kernel
        n_features = self.n_kernel_features
        if kernel is None:
            return euclidean_terms(views)
        nothing_missing = views.new_zeros(2)
        if isinstance(kernel, Linear):  # the points are their own exact features
            return invariance(views, kernel), *feature_terms(views, nothing_missing)

        views = rescale(views, self.bandwidth)
        iterate = isinstance(kernel, Radial) and not views.is_cpu
        if self.approximation == "rff" and isinstance(kernel, Radial):
            features = fourier_features(views, kernel, n_features, self.generator)
            spread = feature_terms(features, nothing_missing, iterate=iterate)
        elif self.approximation == "nystroem" and n_features < views.shape[1]:
            features = nystroem_features(views, kernel, n_features)
            missing = kernel.diagonal(views) - features.square().sum(dim=2)
            spread = feature_terms(features, missing.mean(dim=1), iterate=iterate)
        else:
            spread = gram_terms(kernel.gram(views), iterate=iterate)
        return invariance(views, kernel), *spread

    def _check_batch_size(self, batch_size: int) -> None:
        if self.kernel in (None, "linear") or batch_size <= MAX_MATRIX_SIDE:
            return
        if self.approximation is None:
            raise ValueError(
                "The exact kernel loss is cubic in batch_size and takes at most "
                f"{MAX_MATRIX_SIDE} rows; got {batch_size}. Lower batch_size, or use "
                "approximation='nystroem' or 'rff'."
            )
        if self.n_kernel_features > MAX_MATRIX_SIDE:
            raise ValueError(
                "An approximation is cubic in n_kernel_features and takes at most "
                f"{MAX_MATRIX_SIDE} on such a batch; got {self.n_kernel_features}."
            )


def name_loss_weights(attributes: dict[str, Any]) -> None:
    """Leave format 2, in which `loss_weights` was three numbers in a row."""
    weights = attributes["loss_weights"]
    if np.shape(weights) == (len(_TERMS),):
        attributes["loss_weights"] = dict(zip(_TERMS, weights, strict=True))
