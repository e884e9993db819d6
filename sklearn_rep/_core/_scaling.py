"""The preprocessing in front of every network: (X - offset) / scale @ projection."""

from typing import Any, TypedDict

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from ._chunks import as_float64, column_moments, row_slices
from ._device import to_tensor
from ._random import Random

_PCA_ROWS = 10_000
_PCA_PASSES = 4
_PCA_SPARE_COLUMNS = 14


class Scaling(TypedDict):
    """The fitted preprocessing. `projection` is None where there is no PCA."""

    offset: np.ndarray
    scale: float
    projection: np.ndarray | None


def fit_scaling(X: Any) -> Scaling:
    """Centre X and find the one scale that gives its columns a mean variance of 1."""
    mean, variance = column_moments(X)
    scale = float(np.sqrt(variance.mean())) or 1.0
    return {"offset": mean, "scale": scale, "projection": None}


def add_pca(X: Any, scaling: Scaling, n_principal: int, random: Random) -> Scaling:
    """Add a projection on at most `n_principal` principal axes, if X is wider.

    Distances within those axes keep their proportions, and the new columns have a
    mean variance of 1. This is subspace iteration on a sample of rows. Unlike
    scikit-learn's PCA it runs one algorithm on dense and sparse X, in bounded memory,
    so that both train the same network.
    """
    if X.shape[1] <= n_principal:
        return scaling
    if X.shape[0] > _PCA_ROWS:
        X = X[random.subset(X.shape[0], _PCA_ROWS)]
    width = min(n_principal + _PCA_SPARE_COLUMNS, *X.shape)
    image = random.numpy.standard_normal((X.shape[1], width))
    for _ in range(_PCA_PASSES):
        basis = np.linalg.qr(image)[0]
        image = _covariance_times(X, scaling, basis)
    variances, rotation = np.linalg.eigh(basis.T @ image)
    variances, axes = variances[::-1], basis @ rotation[:, ::-1]
    rank = int(np.clip((variances > 1e-12 * variances[0]).sum(), 1, n_principal))
    axes = axes[:, :rank] * np.sign(random.numpy.random(len(axes)) @ axes[:, :rank])
    spread = np.sqrt(variances[:rank].mean()) if variances[0] > 1e-12 else 1.0
    return {**scaling, "projection": axes / spread}


def _covariance_times(X: Any, scaling: Scaling, basis: np.ndarray) -> np.ndarray:
    if sparse.issparse(X):
        scores = apply_scaling(X, {**scaling, "projection": basis})
        product = X.T @ scores - np.outer(scaling["offset"], scores.sum(axis=0))
        return product / (scaling["scale"] * X.shape[0])
    chunks = (apply_scaling(X[rows], scaling) for rows in row_slices(*X.shape))
    return sum(chunk.T @ (chunk @ basis) for chunk in chunks) / X.shape[0]


def scaled_width(scaling: Scaling) -> int:
    """Return the number of columns that `apply_scaling` gives."""
    projection = scaling["projection"]
    return len(scaling["offset"]) if projection is None else projection.shape[1]


def apply_scaling(X: Any, scaling: Scaling) -> np.ndarray:
    """Preprocess some rows, in float64: float32 cannot hold 1e6 +- 0.01."""
    offset, projection = scaling["offset"], scaling["projection"]
    if projection is not None and sparse.issparse(X):
        return (X @ projection - offset @ projection) / scaling["scale"]
    values = as_float64(X)
    values -= offset
    values /= scaling["scale"]
    return values if projection is None else values @ projection


class ScalingLayer(nn.Module):
    """`apply_scaling` as the first layer of an exported network."""

    offset: Tensor
    projection: Tensor | None
    like: Tensor

    def __init__(self, scaling: Scaling) -> None:
        super().__init__()
        self.scale = scaling["scale"]
        for name in ("offset", "projection"):
            array = scaling[name]
            buffer = None if array is None else to_tensor(array, dtype=torch.float64)
            self.register_buffer(name, buffer)
        # Follows .double() and .half(), so it has the dtype of the layers behind.
        self.register_buffer("like", torch.empty(0, dtype=torch.float32))

    def forward(self, x: Tensor) -> Tensor:
        x = (x.to(self.offset.dtype) - self.offset) / self.scale
        if self.projection is not None:
            x = x @ self.projection
        return x.to(self.like.dtype)
