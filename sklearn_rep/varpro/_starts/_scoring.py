"""Scoring candidate components by the residual that each would leave."""

from functools import cache
from itertools import combinations
from typing import Any

import numpy as np
from torch import Tensor

from .._bases._mixture import Part, Piece
from .._linear import dot, finite, host, products, squared, whitening
from .._problem._problem import Problem
from .._tables import beside

# A candidate that adds less than this share of itself to the span gains only noise.
_LEAST_NOVELTY = 1e-9
# The candidates' columns are made so many values at a time.
_CANDIDATE_CELLS = 2**19
# Residuals below this share of the data are all as good as zero.
EXACT_SHARE = 1e-14


class Remainder:
    """What some curves keep once the span of some rows, (n_curves or 1, m, n), is out."""

    def __init__(self, curves: Problem, rows: Tensor, Y: Tensor) -> None:
        self.curves = curves
        rows, Y = curves.weigh(rows).nan_to_num(0.0, 0.0, 0.0), curves.weigh(Y)
        gram = products(rows, rows)
        K = finite(whitening(gram, gram.diagonal(0, 1, 2), 0.0, None))
        unit = beside(K.swapaxes(1, 2), rows) @ rows
        residual = (Y - Y @ unit.mT @ unit).nan_to_num(0.0, 0.0, 0.0)
        self.squares = host(squared(residual, (1, 2)))[:, None]
        # Both carry the weights, so that the candidates' columns need none.
        self.unit, self.residual = curves.weigh(unit), curves.weigh(residual)

    def costs(self, part: Part, x: Tensor, pool: Piece) -> np.ndarray:
        """Return the logarithm of the squares that each candidate would leave."""
        own, shared = pool
        n_values = self.residual.shape[0] * len(x) * part._n_columns(1)
        size = max(1, _CANDIDATE_CELLS // n_values)
        gains = [
            self._gains(part._columns(x, own[:, :, i : i + size], shared), part)
            for i in range(0, own.shape[2], size)
        ]
        left = np.maximum(self.squares - np.hstack(gains), 0.0)
        return np.log(left + EXACT_SHARE * self.squares + 1e-300)

    def _gains(self, columns: Tensor, part: Part) -> np.ndarray:
        """Return the fall of the squares for each candidate's group of columns."""
        width, weights = part._n_columns(1), self.curves.weights
        inside, overlap = (
            host(rows @ columns.mT if len(columns) > 1 else rows @ columns[0].T)
            for rows in (self.unit, self.residual)
        )
        if self.curves.rules.positive and overlap.shape[1] == 1:
            overlap = np.maximum(overlap, 0.0)
        # Gram and Schmidt's steps within each group, on the inner products.
        gains: Any = 0.0
        steps: list[tuple[Any, ...]] = []
        for j in range(width):
            own, rest = columns[:, j::width], inside[:, :, j::width]
            sizes = host(weights @ own.square().mT)[:, 0]
            novelty = sizes - np.einsum("cmk,cmk->ck", rest, rest)
            pull = overlap[:, :, j::width]
            for other, within, scale, before in steps:
                cross = host(weights @ (own * other).mT)[:, 0]
                cross = (cross - np.einsum("cmk,cmk->ck", rest, within)) * scale
                novelty, pull = novelty - cross**2, pull - cross[:, None] * before
            scale = (abs(novelty) + _LEAST_NOVELTY * sizes) ** -0.5
            pull = pull * scale[:, None]
            steps.append((own, rest, scale, pull))
            gains = gains + np.einsum("ctk,ctk->ck", pull, pull)
        return finite(gains)


def best_combination(curves: Problem, columns: Tensor, known: int, n: int) -> np.ndarray:
    """Return for each curve the `n` candidates that together leave the least.

    `columns` is (1, m, n_samples), with the candidates before the `known` last ones.
    """
    weighted = columns if curves.root is None else columns * curves.weights
    gram = products(weighted, columns)
    right = host(curves.Y @ weighted.squeeze(0).mT)
    count = columns.shape[1] - known
    if known:
        inner = gram[:, count:, count:]
        K = whitening(inner, inner.diagonal(0, 1, 2), 0.0, None)
        inside = gram[:, :count, count:] @ K
        across = inside.swapaxes(1, 2)
        carried = right[:, :, count:] @ (K @ across)
        right = right[:, :, :count] - carried
        sizes, gram = gram.diagonal(0, 1, 2), gram[:, :count, :count] - inside @ across
    else:
        sizes = gram.diagonal(0, 1, 2)
    sets = _combinations(count, n)
    sizes = sizes[:, sets].reshape(-1, n)
    blocks = gram[:, sets[:, :, None], sets[:, None]].reshape(-1, n, n)
    K = whitening(blocks, sizes, _LEAST_NOVELTY * sizes, None)
    K = finite(K).reshape(len(gram), -1, n, n)
    if len(gram) == 1:  # the combinations' axis goes first, and the curves in one matrix
        flat = right.reshape(-1, count).T[sets]
        parts = K[0].swapaxes(1, 2) @ flat
        gains = np.einsum("sic,sic->cs", parts, parts)
        coef = (K[0] @ parts).min(1).T if curves.rules.positive else None
    else:
        parts = np.einsum("csi,csij->csj", right[:, 0, sets], K)
        gains = dot(parts, parts)
        coef = dot(K, parts[:, :, None]).min(2) if curves.rules.positive else None
    if coef is not None and right.shape[1] == 1:
        gains = np.where(coef >= 0, gains, -1 / gains)
    return sets[gains.reshape(len(right), -1, len(sets)).sum(1).argmax(1)]


@cache
def _combinations(count: int, n: int) -> np.ndarray:
    return np.array(list(combinations(range(count), n)))
