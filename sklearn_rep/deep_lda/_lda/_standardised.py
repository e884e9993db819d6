"""From a validated X to standardised tensors and their scatter."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from scipy import sparse

from ..._core import Preprocessor, float64_device, row_slices, sent, to_tensor
from ._examples import Examples
from ._scatter import Sample, Scatter, TallScatter, WideScatter
from ._sparse_scatter import SparseScatter, is_sparse_enough

# In float64, a system of this side takes 0.8 GB, and so many cells 2 GB.
MAX_SYSTEM_SIZE = 10_000
MAX_DENSIFIED_CELLS = 250_000_000
# Sparse rows are not centred, so a larger mean would cost the variances their digits.
_MAX_UNCENTRED_MEAN = 100


class Standardised:
    """The centred and scaled rows of a validated X, with their labels, on a device."""

    def __init__(
        self, X: Any, examples: Examples, scaling: Preprocessor, device: torch.device
    ) -> None:
        _check_size(X)
        self.X = X
        self.labels = examples.labels
        self.weights = examples.evidence
        self.device = float64_device(device)
        self.n_classes = int(self.labels.max()) + 1
        self.preprocessor = scaling

    def __getitem__(self, rows: slice | np.ndarray) -> Sample:
        values = self.preprocessor(self.X[rows])
        labels = to_tensor(self.labels[rows], self.device, torch.int64)
        weights = to_tensor(self.weights[rows], self.device, torch.float64)
        return Sample(sent(torch.from_numpy(values), self.device), labels, weights)

    def scatter(self, may_stay_sparse: bool = False) -> Scatter:
        n_rows, n_features = self.X.shape
        factors = self.preprocessor.factors
        shift = self.preprocessor.offset * factors
        if (
            may_stay_sparse
            and sparse.issparse(self.X)
            and self.device.type == "cpu"
            and is_sparse_enough(self.X, self.n_classes)
            and np.abs(shift).max() < _MAX_UNCENTRED_MEAN
        ):
            columns = sparse.csr_array(sparse.diags_array(factors) @ self.X.T)
            return SparseScatter.from_columns(columns, shift, self.labels, self.weights)
        if n_features > n_rows:
            return WideScatter.from_rows(self[:], self.n_classes)
        chunks = row_slices(n_rows, max(n_features, self.n_classes))
        return TallScatter.from_chunks((self[rows] for rows in chunks), self.n_classes)


def is_too_large(X: Any) -> bool:
    """Tell whether the scatter of X would not fit in memory."""
    too_dense = sparse.issparse(X) and min(X.shape) * X.shape[1] > MAX_DENSIFIED_CELLS
    return min(X.shape) > MAX_SYSTEM_SIZE or too_dense


def _check_size(X: Any) -> None:
    if is_too_large(X):
        raise ValueError(
            f"X of shape {X.shape} is too large for the linear encoders, which take at "
            f"most {MAX_SYSTEM_SIZE:,} rows or at most {MAX_SYSTEM_SIZE:,} features, "
            f"and make at most {MAX_DENSIFIED_CELLS:,} cells of a wide sparse X dense. "
            "Use encoder='mlp', or first drop features with SelectKBest."
        )
