"""From a validated X to standardised tensors and their scatter."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from .._core import as_float64, column_moments, row_slices, to_tensor
from ._scatter import Scatter, TallScatter, WideScatter

MAX_SYSTEM_SIZE = 10_000
MAX_DENSIFIED_CELLS = 250_000_000


class Standardised:
    """The standardised rows of a validated X, with their labels, on a device."""

    def __init__(self, X: Any, labels: np.ndarray, device: torch.device) -> None:
        _check_size(X)
        self.X, self.labels, self.device = X, labels, device
        self.n_classes = int(labels.max()) + 1
        self.mean, variance = column_moments(X)
        self.inverse_scale = np.where(variance > 0, variance, np.inf) ** -0.5

    def __getitem__(self, rows: slice | np.ndarray) -> tuple[Tensor, Tensor]:
        values = as_float64(self.X[rows])
        values -= self.mean
        values *= self.inverse_scale
        labels = to_tensor(self.labels[rows], self.device, torch.int64)
        return torch.from_numpy(values).to(self.device), labels

    def scatter(self) -> Scatter:
        n_rows, n_features = self.X.shape
        if n_features > n_rows:
            return WideScatter.from_rows(*self[:], self.n_classes)
        chunks = row_slices(n_rows, max(n_features, self.n_classes))
        return TallScatter.from_chunks((self[rows] for rows in chunks), self.n_classes)


def _check_size(X: Any) -> None:
    too_dense = sparse.issparse(X) and min(X.shape) * X.shape[1] > MAX_DENSIFIED_CELLS
    if min(X.shape) > MAX_SYSTEM_SIZE or too_dense:
        raise ValueError(
            f"X of shape {X.shape} is too large for the linear encoders, which take at "
            f"most {MAX_SYSTEM_SIZE:,} rows or at most {MAX_SYSTEM_SIZE:,} features, "
            f"and make at most {MAX_DENSIFIED_CELLS:,} cells of a wide sparse X dense. "
            "Use encoder='mlp', or first drop features with SelectKBest."
        )
