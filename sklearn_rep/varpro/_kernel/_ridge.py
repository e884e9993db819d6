"""Ridge regression by chunks, with its penalty chosen by leave-one-out error."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..._core import identity_like, to_arrays, to_numpy, to_tensor
from ._rows import Rows

# Added to the diagonal of a Gram matrix, as a share of its mean.
_JITTER = 1e-9

# From rows of X to their columns, and to any variance that those columns leave out, as
# a multiple of the noise.
Design = Callable[[Any], tuple[Tensor, Tensor | None]]


class Penalties(NamedTuple):
    values: np.ndarray
    costs: np.ndarray  # minus the logarithm of each one's prior

    @classmethod
    def among(cls, values: Any) -> Penalties:
        values = np.atleast_1d(values)
        return cls(values, np.zeros(len(values)))


class Fit(NamedTuple):
    coef: np.ndarray  # (m, n_targets)
    intercept: np.ndarray
    alpha: np.ndarray
    held_out: np.ndarray  # the predictions of the judged rows, each from the others


class Ridge(NamedTuple):
    """The rules of the solve."""

    intercept: bool
    is_apart: bool  # whether each target has a penalty of its own
    device: torch.device

    def fit(
        self, design: Design, judged: Rows, rest: Rows, penalties: Penalties
    ) -> Fit:
        """Fit all rows. Only the `judged` ones are held whole, and left out in turn."""
        first = design(judged.matrix)
        m, n_targets = first[0].shape[1], judged.Y.shape[1]
        shapes = (m, n_targets), n_targets, n_targets, judged.Y.shape
        fit = Fit(*map(np.empty, shapes))
        for group, targets in enumerate(judged.groups):
            others = (
                self._weighted(chunk, group, *design(chunk.matrix))
                for _, chunk in rest.chunks(m)
            )
            own = self._weighted(judged, group, *first)
            found = self._solved(own, others, judged, group, penalties)
            for whole, part in zip(fit, to_arrays(*found), strict=True):
                whole[..., targets] = part
        return fit

    def _tensor(self, values: Any) -> Tensor:
        return to_tensor(values, self.device, torch.float64)

    def _weighted(
        self, rows: Rows, group: int, P: Tensor, missed: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor]:
        w = self._tensor(rows.weights[:, group])
        if missed is not None:
            w = w / (1 + w / self._tensor(rows.counts) * missed)
        return P, self._tensor(rows.Y[:, rows.groups[group]]), w

    def _solved(
        self,
        own: tuple[Tensor, Tensor, Tensor],
        others: Iterable[tuple[Tensor, Tensor, Tensor]],
        judged: Rows,
        group: int,
        penalties: Penalties,
    ) -> tuple[Tensor, ...]:
        P, Y, w = own
        sums = _sums(*own)
        for chunk in others:
            sums = [a.add_(b) for a, b in zip(sums, _sums(*chunk), strict=True)]
        gram, moments, of_p, of_y, total = sums
        share = self.intercept / total.clamp(min=1e-100)
        mean, level = of_p * share, of_y * share
        values, vectors = torch.linalg.eigh(gram - torch.outer(mean, of_p))
        # A smaller eigenvalue is rounding error.
        values = values.clamp(min=1e-14 * gram.diagonal().sum() + 1e-100)
        moments = vectors.T @ (moments - torch.outer(mean, of_y))
        Q, Y = (P - mean) @ vectors, Y - level

        alphas = self._tensor(penalties.values)
        gains = 1 / (values[:, None] + alphas)
        leverage = (Q.square() @ gains + share) * (w / self._tensor(judged.counts))[
            :, None
        ]
        kept = (1 - leverage).clamp(min=1e-10)
        upper = self._tensor(judged.upper[:, group])
        errors = torch.stack(
            [
                upper
                @ ((Y - Q @ (gains[:, k, None] * moments)) / kept[:, k, None]).square()
                for k in range(len(alphas))
            ]
        )
        errors = errors if self.is_apart else errors.sum(1, keepdim=True)
        costs = upper.sum() / 2 * (errors + 1e-100).log()
        # Of equal costs the first is taken, and rounding must not decide which.
        costs = (
            costs
            + self._tensor(penalties.costs + 1e-6 * np.arange(len(alphas)))[:, None]
        )
        best = costs.argmin(0).expand(Y.shape[1]).contiguous()
        rotated = gains.index_select(1, best) * moments
        residuals = (Y - Q @ rotated) / kept.index_select(1, best)
        coef = vectors @ rotated
        chosen = alphas.index_select(0, best)
        return coef, level - mean @ coef, chosen, level + Y - residuals


def _sums(P: Tensor, Y: Tensor, w: Tensor) -> list[Tensor]:
    weighted = P.T * w
    return [weighted @ P, weighted @ Y, weighted.sum(1), w @ Y, w.sum()]


def root_of(gram: Tensor) -> Tensor:
    """Return the Cholesky factor of a Gram matrix that may be singular."""
    jitter = _JITTER * gram.diagonal().mean() + 1e-100
    return torch.linalg.cholesky(torch.addcmul(gram, identity_like(gram), jitter))


def through(root: Tensor, coef: np.ndarray) -> np.ndarray:
    """Turn coefficients of whitened columns into those of the Gram matrix's."""
    right = to_tensor(coef, root.device, torch.float64)
    return to_numpy(torch.linalg.solve_triangular(root.T, right, upper=True))
