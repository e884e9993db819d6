"""The normal equations of a network's many columns, on the device."""

import torch
from torch import Tensor

from .._tables import beside
from ._algebra import (
    ROUNDINGS,
    cholesky,
    cholesky_solve,
    combined,
    inverse_factor,
    jittered,
)
from ._solution import Solution

# From this many rows a Gram matrix is summed in float32 blocks, for speed.
_MIN_BLOCKED_ROWS = 4096
_BLOCKS = 16
# The dual form divides by its ridge, which must be at least this share of the diagonal.
_DUAL_JITTER = 1e-10


class GramSolution(Solution):
    """It takes no constraint on the coefficients.

    The factor is float64; the products with Y keep the precision of A.
    """

    def _solve(self, A: Tensor, Y: Tensor) -> None:
        gram, right = _products(A, Y)
        ridge = beside(self.rules.ridge(A.shape[1]), gram)
        self.cholesky = cholesky(jittered(gram, gram.diagonal(0, 1, 2), ridge, A.dtype))
        self.coef = cholesky_solve(right, self.cholesky).mT.to(A.dtype)
        self.residual = combined(-self.coef, A).add_(Y)

    @property
    def factor(self) -> Tensor:  # type: ignore[override]
        return inverse_factor(self.cholesky)


class DualSolution(Solution):
    """Ridge regression by the Gram matrix of the rows, for more columns than rows."""

    def _solve(self, A: Tensor, Y: Tensor) -> None:
        centred, targets = A.double(), Y.double()
        if self.rules.intercept:
            ones = centred[:, -1:]
            self.total = ones @ ones.mT
            self.means = centred[:, :-1] @ ones.mT / self.total
            level = targets @ ones.mT / self.total
            centred, targets = (
                centred[:, :-1] - self.means * ones,
                targets - level * ones,
            )
        self.centred = centred
        gram = centred.mT @ centred
        share = max(ROUNDINGS * torch.finfo(A.dtype).eps, _DUAL_JITTER)
        least = share * gram.diagonal(0, 1, 2).mean(1, keepdim=True)
        self.ridge = least.clamp(min=max(self.rules.alpha, 1e-100))
        self.cholesky = cholesky(gram + self.ridge.expand(gram.shape[:2]).diag_embed())
        coef = self._through_rows(targets)
        if self.rules.intercept:
            coef = torch.cat([coef, level - coef @ self.means], 2)
        self.coef = coef.to(A.dtype)
        self.residual = torch.baddbmm(Y, self.coef, A, alpha=-1)

    def _through_rows(self, targets: Tensor) -> Tensor:
        return (self.centred @ cholesky_solve(targets.mT, self.cholesky)).mT

    def inverse(self, rows: Tensor) -> Tensor:
        g = rows.double()
        if self.rules.intercept:
            last = g[:, :, -1:]
            g = g[:, :, :-1] - last * self.means.mT
        # Woodbury's identity.
        v = (g - self._through_rows(g @ self.centred)) / self.ridge[:, None]
        if self.rules.intercept:
            v = torch.cat([v, last / self.total - v @ self.means], 2)
        return v.to(rows.dtype)


def gram_solution(n_columns: int, n_rows: int) -> type[Solution]:
    """Return the one with the smaller matrix."""
    return DualSolution if n_columns > n_rows + 1 else GramSolution


def _products(A: Tensor, Y: Tensor) -> tuple[Tensor, Tensor]:
    """Return A A^T and A Y^T in float64."""
    n_designs, m, n = A.shape
    if n_designs > 1 == Y.shape[1]:  # BLAS is slow on a batch of single rows
        both = torch.bmm(A, torch.cat([A, Y], 1).mT).double()
        return both[:, :, :m], both[:, :, m:]
    right = torch.bmm(Y, A.mT).mT.double()
    if A.dtype == torch.float64 or n < _MIN_BLOCKED_ROWS:
        A = A.double()
        return torch.bmm(A, A.mT), right
    # Over many blocks, float32's rounding averages out.
    blocks = [torch.bmm(block, block.mT) for block in A.chunk(_BLOCKS, 2)]
    return torch.stack(blocks).sum(dim=0, dtype=torch.float64), right
