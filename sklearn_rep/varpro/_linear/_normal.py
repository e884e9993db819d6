"""The normal equations of a curve's few columns.

Its small matrices are arrays on a CPU and tensors on a GPU, under the same operations.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ._algebra import combined, jittered
from ._nonnegative import by_pivoting
from ._small import identity, small_beside, small_products, whitening
from ._solution import Linearisation, Solution


class NormalSolution(Solution):
    """It takes an equality only as a span, or else positive coefficients for k = 1."""

    _residual: Tensor | None = None

    def _solve(self, A: Tensor, Y: Tensor) -> None:
        self.A, self.Y, rules = A, Y, self.rules
        gram, right = small_products(A, A), small_products(Y, A)
        self.sizes = gram.diagonal(0, 1, 2)
        self.ridge = small_beside(rules.ridge(A.shape[1]), A) if rules.alpha else 0.0
        if rules.span is None:
            support = self._support(gram, right) if rules.positive else None
            self.K = K = whitening(gram, self.sizes, self.ridge, support)
            self.values = right @ K @ K.swapaxes(1, 2)
        else:
            origin, rows = (small_beside(part, A) for part in rules.span)
            gram = gram + self.ridge * small_beside(identity(len(rows)), A)
            sizes, is_free = self.sizes @ rows.T**2, rows.diagonal()[None] > 0
            self.K = K = rows.T @ whitening(rows @ gram @ rows.T, sizes, 0.0, is_free)
            right = right - (origin @ gram)[:, None]
            self.values = origin + right @ K @ K.swapaxes(1, 2)
        self.coef = _as_tensor(self.values)

    def _support(self, gram: Any, right: Any) -> Any:
        bounded = small_beside(self.rules.bounded(gram.shape[1]), self.A)
        if self.rules.alpha:
            gram = gram + self.ridge * small_beside(identity(len(bounded)), self.A)
        matrix, right, marks = map(_as_tensor, (gram, right, bounded))
        coef = by_pivoting(jittered(matrix, matrix.diagonal(0, 1, 2)), right.mT, marks)
        return ((coef.numpy() if coef.is_cpu else coef)[:, :, 0] > 0) | ~bounded

    @property
    def residual(self) -> Tensor:  # type: ignore[override]
        if self._residual is None:
            self._residual = combined(self.coef, self.A, self.Y)
        return self._residual

    def linearise(
        self, effects: Tensor, mixing: Tensor | None, n_groups: int
    ) -> Linearisation:
        """Each group must have one design."""
        _, k, p, n = effects.shape
        rows = torch.cat([effects, self.residual.unsqueeze(2)], 2).view(-1, p + 1, n)
        whole = small_products(rows, rows).reshape(n_groups, k, p + 1, p + 1)
        inner = small_products(rows if k == 1 else rows.view(n_groups, -1, n), self.A)
        inner = inner.reshape(n_groups, k, p + 1, self.A.shape[1])
        if self.rules.alpha:
            shrunk = self.ridge * self.values
            inner[:, :, p] -= shrunk
            whole[:, :, p, p] += (shrunk * self.values).sum(2)
        factor = self.K[:, None]
        absorbed = inner @ factor
        across = absorbed.swapaxes(2, 3)
        left = whole - absorbed @ (across.copy() if effects.is_cpu else across)
        whole, left = (
            (whole[:, 0], left[:, 0]) if k == 1 else (whole.sum(1), left.sum(1))
        )
        return Linearisation(
            left[:, :p, :p],
            left[:, p, :p],
            np.maximum(left[:, p, p], 0.0) if effects.is_cpu else left[:, p, p].relu(),
            whole.diagonal(0, 1, 2)[:, :p],
            self.sizes[:, None],
            factor,
            absorbed,
        )


def _as_tensor(values: Any) -> Tensor:
    return values if isinstance(values, Tensor) else torch.from_numpy(values)
