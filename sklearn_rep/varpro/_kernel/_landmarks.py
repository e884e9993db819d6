"""Kernel ridge on landmarks, which are local means of rows and never rows."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from ..._core import row_keys, to_numpy
from ._features import Features
from ._kernel import Kernel, points
from ._ridge import Penalties, Ridge, root_of, through
from ._rows import Rows

# A landmark is half a row, and half a random mean of so many of its neighbours.
_NEIGHBOURS = 4
_OWN_SHARE = 0.5
_POOL_ROWS = 3000  # among which the neighbours are found
# The penalty is a multiple of the learned one, under a log-normal prior.
_FACTORS = np.logspace(3, -4, 22)
_LOG_DEVIATION = 1.0


class Expert(NamedTuple):
    """The function ``kernel(features, landmarks) @ coef + intercept``."""

    landmarks: Any  # dense float32, or CSR
    coef: np.ndarray
    intercept: np.ndarray


class Landmarks(NamedTuple):
    """Fits experts with one kernel."""

    features: Features
    kernel: Kernel
    ridge: Ridge
    is_penalty_given: bool
    rng: np.random.Generator

    def fit(
        self, judged: Rows, rest: Rows, size: int, pool: Any
    ) -> tuple[Expert, np.ndarray, np.ndarray]:
        """Return an expert with landmarks from the rows of `pool`, its penalties, and
        its held-out predictions.

        What the landmarks miss of a row counts as its noise (Snelson and Ghahramani
        2006), or the few rows that they reach would be overrated.
        """
        kernel, device = self.kernel, self.ridge.device
        landmarks = self._local_means(pool, size)
        at = points(landmarks, device)
        root = root_of(kernel(at, at))

        def design(X: Any) -> tuple[Tensor, Tensor]:
            A = points(self.features(X), device)
            P = torch.linalg.solve_triangular(root, kernel(A, at).T, upper=False).T
            missed = kernel.diagonal(A) - P.square().sum(1)
            return P, missed.clamp(min=0) / kernel.noise

        factors = np.ones(1) if self.is_penalty_given else _FACTORS
        costs = np.square(np.log(factors) / _LOG_DEVIATION) / 2
        penalties = Penalties(float(kernel.noise) * factors, costs)
        fit = self.ridge.fit(design, judged, rest, penalties)
        expert = Expert(landmarks, through(root, fit.coef), fit.intercept)
        return expert, fit.alpha, fit.held_out

    def _local_means(self, X: Any, size: int) -> Any:
        F = self.features(X[:_POOL_ROWS])
        F = F[np.sort(np.unique(row_keys(F), return_index=True)[1])]
        n = F.shape[0]
        m, k = min(size, n), min(_NEIGHBOURS, n - 1)
        pool = points(F, self.ridge.device)
        r = to_numpy(self.kernel.distances(pool[:m], pool)[0])
        # Rounding must not decide between equally near rows.
        r = r.round(4) + 1e-8 * np.arange(n)
        r[np.arange(m), np.arange(m)] = np.inf
        near = np.sort(r.argpartition(k, axis=1)[:, :k])
        shares = self.rng.gamma(2, size=near.shape)
        shares *= (1 - _OWN_SHARE) / shares.sum(axis=1, keepdims=True).clip(min=1e-300)
        cells = shares.ravel(), near.ravel(), k * np.arange(m + 1)
        means = sparse.csr_array(cells, shape=(m, n)) @ F + _OWN_SHARE * F[:m]
        return means if sparse.issparse(means) else means.astype(np.float32)
