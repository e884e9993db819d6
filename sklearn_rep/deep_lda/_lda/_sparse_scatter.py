"""The scatter of sparse rows, which is solved by products with them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from ._scatter import TINY, Sample, Scatter, Solver, TallScatter, WideScatter

# The relative residual at which the result is that of a direct solve, for any use.
_TOLERANCE = 1e-10
# A step's time for each class, and each stored value, row or column, and its fixed
# time, in operations of a dense product.
_STEP_COST = 100
_STEP_OVERHEAD = 2e6
# A solve takes about so many steps under the usual shrinkage.
_USUAL_STEPS = 40


def affordable_steps(shape: tuple[int, int], n_stored: int, n_classes: int) -> int:
    """Return how many steps of conjugate gradients cost as much as a direct solve."""
    n_rows, n_features = shape
    direct = min(shape) ** 3 + (n_features > n_rows) * n_features * n_rows**2
    step = _STEP_COST * n_classes * (n_stored + n_rows + n_features) + _STEP_OVERHEAD
    return int(direct / step)


def is_sparse_enough(X: sparse.sparray, n_classes: int) -> bool:
    """Tell whether conjugate gradients are the faster way."""
    return affordable_steps(X.shape, X.nnz, n_classes) >= _USUAL_STEPS


@dataclass(frozen=True)
class SparseScatter(Scatter):
    """S_w of scaled rows that are left uncentred, on the host."""

    columns: sparse.csr_array  # (d, n)
    shift: np.ndarray  # what centring takes from each feature
    labels: np.ndarray
    weights: np.ndarray

    @classmethod
    def from_columns(
        cls,
        columns: sparse.csr_array,
        shift: np.ndarray,
        labels: np.ndarray,
        weights: np.ndarray,
    ) -> SparseScatter:
        counts = np.bincount(labels, weights)
        cells = weights / counts[labels], (np.arange(len(labels)), labels)
        means = (columns @ sparse.csr_array(cells)).toarray() - shift[:, None]
        sums = torch.from_numpy(counts), torch.from_numpy(means)
        return cls(*sums, columns, shift, labels, weights)

    @cached_property
    def _shares(self) -> np.ndarray:
        return self.weights / self.weights.sum()

    @cached_property
    def _raw_means(self) -> np.ndarray:
        return self.means.numpy() + self.shift[:, None]

    @cached_property
    def _rows(self) -> sparse.csr_array:
        return self.columns.T.tocsr()

    @cached_property
    def _variances(self) -> np.ndarray:
        between = np.square(self._raw_means) @ self.priors.numpy()
        return (self.columns.power(2) @ self._shares - between).clip(min=0)

    @cached_property
    def _dense(self) -> Scatter:
        if self.n_features > len(self.labels):
            arrays = self._rows.toarray() - self.shift, self.labels, self.weights
            sample = Sample(*map(torch.tensor, arrays))
            return WideScatter.from_rows(sample, len(self.counts))
        gram = (self.columns * self._shares @ self._rows).toarray()
        gram -= self._raw_means * self.priors.numpy() @ self._raw_means.T
        return TallScatter(self.counts, self.means, torch.from_numpy(gram))

    def _times(self, directions: np.ndarray) -> np.ndarray:
        residuals = self._rows @ directions
        residuals -= (self._raw_means.T @ directions).take(self.labels, axis=0)
        return self.columns @ (residuals * self._shares[:, None])

    def variances(self) -> Tensor:
        return torch.from_numpy(self._variances)

    def __matmul__(self, directions: Tensor) -> Tensor:
        return torch.from_numpy(self._times(directions.numpy()))

    def solver(self, gate: Tensor) -> Solver:
        direct = cache(lambda: self._dense.solver(gate))

        def solve(ridge: Tensor, targets: Tensor) -> Tensor:
            found = self._iterate(gate.numpy(), float(ridge), targets.numpy())
            return direct()(ridge, targets) if found is None else torch.tensor(found)

        return solve

    def _iterate(
        self, gate: np.ndarray, ridge: float, targets: np.ndarray
    ) -> np.ndarray | None:
        """Run conjugate gradients at a diagonal of 1; give up if a solve is cheaper."""
        scales = (np.square(gate) * self._variances + ridge) ** -0.5
        residual = targets * scales[:, None]
        # Full arrays: numpy is slow to broadcast along so short an axis.
        outer, lift = (
            values[:, None].repeat(targets.shape[1], axis=1)
            for values in (gate * scales, ridge * scales**2)
        )
        solution, direction = np.zeros_like(residual), residual.copy()
        squares = np.einsum("ij,ij->j", residual, residual)
        enough = _TOLERANCE**2 * squares
        for _ in range(affordable_steps(self._rows.shape, self._rows.nnz, len(enough))):
            if (squares <= enough).all():
                return solution * scales[:, None]
            image = outer * self._times(outer * direction) + lift * direction
            step = squares / (np.einsum("ij,ij->j", direction, image) + TINY**2)
            solution += step * direction
            residual -= step * image
            before, squares = squares, np.einsum("ij,ij->j", residual, residual)
            direction = residual + squares / (before + TINY**2) * direction
        return None

    def select(self, features: Tensor) -> Scatter:
        kept = features.numpy()
        columns, means = self.columns[kept], self.means[features]
        chosen = replace(self, means=means, columns=columns, shift=self.shift[kept])
        is_sparse = is_sparse_enough(columns.T, len(self.counts))
        return chosen if is_sparse else chosen._dense

    def without(self, rows: Tensor, sample: Sample) -> Scatter:
        left = np.delete(np.arange(len(self.labels)), rows.numpy())
        known = self.labels[left], self.weights[left]
        return self.from_columns(self.columns[:, left], self.shift, *known)
