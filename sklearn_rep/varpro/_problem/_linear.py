"""The lower level: the linear coefficients for a fixed basis.

Both solvers take a weighted design A of shape (1 or n_targets, n, m), whose last column
is the intercept's if there is one, and weighted targets Y of shape (n, n_targets). They
leave ``coef`` (n_targets, m) and ``residual`` = A coef - Y, and apply the inverse
Hessian.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, einsum

from ._nnls import solve_nonnegative

EPS = float(np.finfo(np.float64).eps)
# In the search for the support, an equality outweighs the data by this factor: enough
# to hold nearly, and little enough to leave the data most of their digits.
_EQUALITY_WEIGHT = 1e5
# From this many rows a Gram matrix is summed in float32 blocks, for speed.
_MIN_BLOCKED_ROWS = 4096
_BLOCKS = 16
# The rounding error of a short chain of operations, in units of its precision.
ROUNDINGS = 4
# A ridge at the level of rounding keeps a rank-deficient basis solvable. The dual form
# divides by it, and needs a larger one.
_JITTER = 1e-13
_DUAL_JITTER = 1e-10
# A coefficient with more of its direction in the null space than this is not known.
_LOST_SHARE = 1e-8


@dataclass(frozen=True)
class Rules:
    """What the coefficients pay and obey. The intercept is exempt from all of it."""

    alpha: float = 0.0
    intercept: bool = False
    positive: bool = False
    equality: tuple[Tensor, Tensor] | None = None
    signed: tuple[int, ...] = ()  # further columns that `positive` leaves alone

    def bounded(self, n_columns: int) -> np.ndarray:
        """Mark the coefficients that cannot be negative."""
        marks = (np.arange(n_columns) < n_columns - self.intercept) & self.positive
        marks[list(self.signed)] = False
        return marks

    @property
    def unconstrained(self) -> bool:
        return not self.positive and self.equality is None

    def penalised(self, like: Tensor) -> Tensor:
        """Return 1 for each column of `like` but the intercept's."""
        m = like.shape[-1]
        return (torch.arange(m, device=like.device) < m - self.intercept).to(like.dtype)


class Subspace(NamedTuple):
    """The directions in which coefficients may move, for one target or for each."""

    U: Tensor  # their image under R, orthonormal, with zero columns for lost rank
    K: Tensor  # the pseudo-inverse is K U^T Q^T, and the inverse Hessian K K^T
    origin: Tensor  # coefficients that meet the equality
    lost: Tensor  # marks coefficients that the data do not determine


class QRSolution:
    """Least squares by a rank-revealing factorisation: all digits, every rule."""

    def __init__(self, A: Tensor, Y: Tensor, rules: Rules) -> None:
        self.rules = rules
        n = len(Y)
        if rules.alpha:
            ridge = torch.diag(rules.alpha**0.5 * rules.penalised(A))
            A = torch.cat([A, ridge.expand(len(A), -1, -1)], dim=1)
            Y = torch.cat([Y, Y.new_zeros(len(ridge), Y.shape[1])])
        largest = A.abs().amax(dim=1)
        self.vanished = largest < 1e-250
        self.scale = torch.where(self.vanished, 1.0, largest)
        self.Q, self.R = torch.linalg.qr(A / self.scale[:, None])
        rotated = self.rotate(Y)
        self.support: Tensor | None = None
        if rules.positive:
            bounded = A.new_tensor(rules.bounded(A.shape[2]))
            self.coef = self._nonnegative(rotated)
            self.support = (self.coef > 0) | (bounded == 0)
        if not rules.positive or rules.equality is not None:
            U, K, origin, _ = self.subspace
            rotated = rotated - apply(self.R, origin * self.scale)
            self.coef = origin + apply(K, apply(U.mT, rotated))
        if rules.positive:
            self.coef = self.coef - self.coef.clamp(max=0) * bounded
        if len(A) == 1:
            self.full_residual = torch.addmm(Y, A[0], self.coef.T, beta=-1)
        else:
            self.full_residual = apply(A, self.coef).T - Y
        self.residual = self.full_residual[:n]

    def rotate(self, Y: Tensor) -> Tensor:
        """Return Q^T y for each target, as rows."""
        return (self.Q[0].T @ Y).T if len(self.Q) == 1 else apply(self.Q.mT, Y.T)

    def inverse(self, gradient: Tensor) -> Tensor:
        """Apply the inverse Hessian, on the active set, to each row."""
        K = self.subspace.K
        return apply(K, apply(K.mT, gradient))

    @cached_property
    def subspace(self) -> Subspace:
        if self.support is None:
            return self._factor(torch.ones_like(self.scale))
        if len(self.R) > 1:
            return self._factor(self.support.to(self.R.dtype))
        # Targets that share the design and the support share the factors.
        support = self.support.cpu().numpy()
        packed = np.ascontiguousarray(np.packbits(support, axis=1))
        keys = packed.view(f"V{packed.shape[1]}").ravel()
        _, first, group = np.unique(keys, return_index=True, return_inverse=True)
        index = torch.as_tensor(group, device=self.R.device)
        return Subspace(
            *(part[index] for part in self._factor(self.R.new_tensor(support[first])))
        )

    def _factor(self, support: Tensor) -> Subspace:
        projector = torch.diag_embed(support)
        origin = torch.zeros_like(support)
        if self.rules.equality is not None:
            C, b = self._scaled_equality()
            C = C * support[:, None]
            inverse = torch.linalg.pinv(C) * support[:, :, None]
            projector = projector - inverse @ C
            origin = apply(inverse, b) / self.scale
        U, values, Vh = torch.linalg.svd(self.R @ projector, full_matrices=False)
        # Columns have a largest entry of 1, so the rounding of R is about EPS |R|.
        noise = ROUNDINGS * EPS * self.R.shape[2] * torch.linalg.matrix_norm(self.R)
        kept = (values > noise[:, None])[:, None]
        V = projector @ Vh.mT * kept
        K = V / torch.where(kept, values[:, None], 1.0) / self.scale[:, :, None]
        lost = projector.diagonal(dim1=1, dim2=2) - V.square().sum(dim=2) > _LOST_SHARE
        return Subspace(U * kept, K, origin, lost)

    def _scaled_equality(self) -> tuple[Tensor, Tensor]:
        """Return the equality on the scaled coefficients, with rows of length 1."""
        assert self.rules.equality is not None
        C, b = self.rules.equality
        C = (
            torch.nn.functional.pad(C, (0, int(self.rules.intercept)))
            / self.scale[:, None]
        )
        length = C.norm(dim=2).clamp(min=1e-300)
        return C / length[:, :, None], b / length

    def _nonnegative(self, rotated: Tensor) -> Tensor:
        R = self.R
        if self.rules.equality is not None:
            # NNLS takes no equality, so it enters as heavily weighted rows. That shows
            # which coefficients are positive, and it is then met exactly on those.
            C, b = self._scaled_equality()
            heavy = _EQUALITY_WEIGHT * (R.abs().max() + 1)
            R = torch.cat([heavy * C, R], dim=1)
            rotated = torch.cat([heavy * b.expand(len(rotated), -1), rotated], dim=1)
        coef = solve_nonnegative(
            R.cpu().numpy(), rotated.cpu().numpy(), self.rules.bounded(R.shape[2])
        )
        return R.new_tensor(coef) / self.scale


class CholeskySolution:
    """Ridge regression by the smaller Gram matrix, for speed with many columns.

    The factor is float64; the products with Y keep the precision of A.
    """

    def __init__(self, A: Tensor, Y: Tensor, rules: Rules) -> None:
        A = A[0]
        self.rules = rules
        self.wide = A.shape[1] > A.shape[0] + 1
        jitter = max(ROUNDINGS * torch.finfo(A.dtype).eps, _JITTER)
        if self.wide:
            coef = self._solve_dual(A.double(), Y.double(), max(jitter, _DUAL_JITTER))
        else:
            gram = _gram(A)
            ridge = (
                rules.alpha * rules.penalised(gram) + jitter * gram.diagonal() + 1e-300
            )
            self.factor = torch.linalg.cholesky_ex(gram + torch.diag(ridge)).L
            coef = torch.cholesky_solve((A.T @ Y).double(), self.factor)
        self.coef = coef.T.to(A.dtype)
        self.residual = torch.addmm(Y, A, self.coef.T, beta=-1)

    def _solve_dual(self, A: Tensor, Y: Tensor, jitter: float) -> Tensor:
        if self.rules.intercept:
            ones = A[:, -1:]
            self.total = A[:, -1].square().sum()
            self.means = ones.T @ A[:, :-1] / self.total
            level = ones.T @ Y / self.total
            A = A[:, :-1] - ones * self.means
            Y = Y - ones * level
        gram = A @ A.T
        self.centred = A
        self.ridge = (jitter * gram.diagonal().mean()).clamp(
            min=max(self.rules.alpha, 1e-100)
        )
        self.factor = torch.linalg.cholesky_ex(
            gram + torch.diag(self.ridge.expand(len(A)))
        ).L
        coef = A.T @ torch.cholesky_solve(Y, self.factor)
        return (
            torch.cat([coef, level - self.means @ coef])
            if self.rules.intercept
            else coef
        )

    def inverse(self, gradient: Tensor) -> Tensor:
        """Apply the inverse Hessian to each row."""
        g = gradient.T.double()
        if not self.wide:
            return torch.cholesky_solve(g, self.factor).T.to(gradient.dtype)
        if self.rules.intercept:
            last = g[-1:]
            g = g[:-1] - self.means.T * last
        # Woodbury's identity.
        v = (
            g - self.centred.T @ torch.cholesky_solve(self.centred @ g, self.factor)
        ) / self.ridge
        if self.rules.intercept:
            v = torch.cat([v, last / self.total - self.means @ v])
        return v.T.to(gradient.dtype)


def _gram(A: Tensor) -> Tensor:
    """Return A^T A in float64. Over many blocks, float32's rounding averages out."""
    if A.dtype == torch.float64 or len(A) < _MIN_BLOCKED_ROWS:
        A = A.double()
        return A.T @ A
    blocks = [block.T @ block for block in A.chunk(_BLOCKS)]
    return torch.stack(blocks).sum(dim=0, dtype=torch.float64)


def apply(matrices: Tensor, rows: Tensor) -> Tensor:
    """Multiply each row by its own matrix, or by the only one."""
    if len(matrices) == 1:
        return rows @ matrices[0].T
    return einsum("tij,tj->ti", matrices, rows)
