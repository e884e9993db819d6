"""Least squares by a rank-revealing factorisation: all digits, and every rule."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, einsum
from torch.nn.functional import pad

from ..._core import to_arrays
from .._tables import beside
from ._algebra import EPS, ROUNDINGS, apply, squared
from ._batched import batched, qr
from ._nonnegative import by_lawson_hanson, by_pivoting
from ._solution import Linearisation, Solution

# In the search for the support, an equality outweighs the data by this factor: enough
# to hold nearly, and little enough to leave the data most of their digits.
_EQUALITY_WEIGHT = 1e5
# A coefficient with more of its direction in the null space than this is not known.
_LOST_SHARE = 1e-8
# Up to this condition of R, pivoting on R^T R finds all targets' supports at once.
_MAX_CONDITION = 1e6


class Subspace(NamedTuple):
    """The directions in which coefficients may move, for one target or for each."""

    U: Tensor  # their image under R, orthonormal, with zero columns for lost rank
    K: Tensor  # the pseudo-inverse is K U^T Q^T, and the inverse Hessian K K^T
    origin: Tensor  # coefficients that meet the equality
    lost: Tensor  # marks coefficients that the data do not determine


class QRSolution(Solution):
    """There must be one design, or one target for each."""

    is_precise = True

    def _solve(self, A: Tensor, Y: Tensor) -> None:
        rules, n, self.A = self.rules, A.shape[2], A
        if rules.alpha:
            ridge = beside(rules.ridge(A.shape[1]), A).to(A.dtype)
            A = torch.cat([A, ridge.sqrt().diag().expand(len(A), -1, -1)], 2)
            Y = pad(Y, (0, A.shape[1]))
        # The SVD refuses what is not finite. That shows in the residual all the same.
        finite = A.nan_to_num(0.0, 0.0, 0.0)
        largest = finite.abs().amax(dim=2)
        self.scale = torch.where(largest < 1e-250, 1.0, largest)
        self.Q, self.R = qr(finite.mT / self.scale[:, None])
        rotated = torch.bmm(Y, self.Q).flatten(0, 1)
        if rules.positive:
            bounded = beside(rules.bounded(A.shape[1]), A)
            support = self._support(rotated.nan_to_num(0.0, 0.0, 0.0), bounded)
            self.subspace = self._on_supports(support | ~bounded)
        else:
            self.subspace = self._on(torch.ones_like(self.scale))
        U, self.factor, origin, _ = self.subspace
        if rules.equality is not None:
            rotated = rotated - apply(self.R, origin * self.scale)
        coef = origin + apply(self.factor, apply(U.mT, rotated))
        coef = coef.clamp(min=0).where(bounded, coef) if rules.positive else coef
        self.coef = coef.reshape(*Y.shape[:2], -1)
        self.full_residual = torch.baddbmm(Y, self.coef, A, alpha=-1)
        self.residual = self.full_residual[:, :, :n]

    def linearise(
        self, effects: Tensor, mixing: Tensor | None, n_groups: int
    ) -> Linearisation:
        def by_group(values: Tensor) -> Tensor:
            return values.unflatten(0, (n_groups, len(values) // n_groups))

        Q, U, residual = self.Q, self.subspace.U, self.full_residual
        # theta does not move the ridge's rows.
        effects = pad(effects, (0, Q.shape[1] - effects.shape[3])).flatten(0, 1)
        inside = effects @ Q
        outside = effects - inside @ Q.mT
        mixed = residual if mixing is None else mixing.mT @ residual
        pull = by_group(effects @ mixed.flatten(0, 1)[:, :, None]).sum((1, 3))
        if mixing is not None and len(U) > 1:  # each target has its own active set
            inside, mixing = einsum("tj,jpm->tpm", mixing[0], inside), None
        absorbed = inside @ U
        parts = outside, inside - absorbed @ U.mT
        if mixing is not None:
            absorbed = einsum("tj,jpm->tpm", mixing[0], absorbed)
        J = torch.cat([by_group(part.mT).flatten(1, 2) for part in parts], 1)
        root = qr(J, mode="r")[1]
        # The residual is orthogonal to the basis only to rounding. Taking that rounding
        # out of the gradient gives the last digits when the fit is nearly exact.
        stray = apply(U.mT, torch.bmm(residual, Q).flatten(0, 1))[:, None]
        fields: Any = (
            root.mT @ root,
            pull - by_group(absorbed @ stray.mT).sum((1, 3)),
            squared(by_group(residual.flatten(0, 1)), (1, 2)),
            by_group(squared(effects)).sum(1),
            by_group(squared(self.A)),
            by_group(self.factor),
            by_group(torch.cat([absorbed, stray], 1)),
            root,
            by_group(self.subspace.lost),
        )
        return Linearisation(*fields)

    def _on_supports(self, marks: Tensor) -> Subspace:
        if len(self.R) > 1:
            return self._on(marks.to(self.R.dtype))
        # Targets that share the design and the support share the factors.
        support = marks.cpu().numpy()
        packed = np.ascontiguousarray(np.packbits(support, axis=1))
        keys = packed.view(f"V{packed.shape[1]}").ravel()
        _, first, group = np.unique(keys, return_index=True, return_inverse=True)
        index = beside(group, self.R)
        distinct = beside(support[first], self.R).to(self.R.dtype)
        return Subspace(*(part[index] for part in self._on(distinct)))

    def _on(self, support: Tensor) -> Subspace:
        projector = torch.diag_embed(support)
        R, origin = self.R.expand(len(support), -1, -1), torch.zeros_like(support)
        if self.rules.equality is not None:
            C, b = self._scaled_equality()
            C = C * support[:, None]
            inverse = batched(torch.linalg.pinv, C) * support[:, :, None]
            projector = projector - inverse @ C
            origin = apply(inverse, b) / self.scale
        U, values, Vh = batched(
            torch.linalg.svd, torch.bmm(R, projector), full_matrices=False
        )
        # Columns have a largest entry of 1, so the rounding of R is about EPS |R|.
        noise = ROUNDINGS * EPS * R.shape[2] * torch.linalg.matrix_norm(R)
        kept = (values > noise[:, None])[:, None]
        V = torch.bmm(projector, Vh.mT) * kept
        K = V / torch.where(kept, values[:, None], 1.0) / self.scale[:, :, None]
        lost = projector.diagonal(dim1=1, dim2=2) - V.square().sum(dim=2) > _LOST_SHARE
        return Subspace(U * kept, K, origin, lost)

    def _scaled_equality(self) -> tuple[Tensor, Tensor]:
        """Return the equality on the scaled coefficients, with rows of length 1."""
        assert self.rules.equality is not None
        C, b = self.rules.equality
        C = pad(C, (0, self.scale.shape[1] - C.shape[1])) / self.scale[:, None]
        length = C.norm(dim=2).clamp(min=1e-300)
        return C / length[:, :, None], b / length

    def _support(self, rotated: Tensor, bounded: Tensor) -> Tensor:
        """Mark the coefficients that are positive at the solution."""
        R = self.R
        if self.rules.equality is not None:
            # NNLS takes no equality, so it enters as heavily weighted rows. That shows
            # which coefficients are positive, and it is then met exactly on those.
            C, b = self._scaled_equality()
            heavy = _EQUALITY_WEIGHT * (R.abs().max() + 1)
            R = torch.cat([heavy * C, R], dim=1)
            rotated = torch.cat([heavy * b.expand(len(rotated), -1), rotated], dim=1)
        if (
            R.shape[1] >= R.shape[2]
            and (batched(torch.linalg.cond, R) < _MAX_CONDITION).all()
        ):
            right = apply(R.mT, rotated)[:, :, None]
            return by_pivoting(R.mT @ R, right, bounded)[:, :, 0] > 0
        # This takes hundreds of tiny steps in turn, for which the host is the quicker.
        arrays = *to_arrays(R, rotated), self.rules.bounded(R.shape[2])
        return beside(by_lawson_hanson(*arrays) > 0, R)
