"""Scoring candidate components by the residual that each would leave."""

from functools import cache
from itertools import combinations
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..._core import chunk_size
from .._bases._mixture import Part, Piece
from .._linear import (
    finite,
    host,
    products,
    small,
    small_beside,
    small_products,
    squared,
    whitening,
)
from .._problem._problem import Problem
from .._tables import beside, on_host

# A candidate that adds less than this share of itself to the span gains only noise.
_LEAST_NOVELTY = 1e-9
# The candidates' columns are made so many values at a time.
_CANDIDATE_CELLS = 2**19
# Residuals below this share of the data are all as good as zero.
EXACT_SHARE = 1e-14


class Remainder:
    """What is left of some curves outside the span of rows, (n_curves or 1, m, n)."""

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

    def scores(self, part: Part, x: Tensor, pool: Piece) -> np.ndarray:
        """Return the logarithm of the squares that each candidate would leave.

        They are stacked on the sign that its coefficient would have.
        """
        own, shared = pool
        n_values = self.residual.shape[0] * len(x) * part._n_columns(1)
        size = chunk_size(_CANDIDATE_CELLS // n_values, x.device)
        parts = [
            self._gains(part._columns(x, own[:, :, i : i + size], shared), part)
            for i in range(0, own.shape[2], size)
        ]
        gains, signs = map(np.hstack, zip(*parts, strict=True))
        left = np.maximum(self.squares - gains, 0.0)
        return np.stack([np.log(left + EXACT_SHARE * self.squares + 1e-300), signs])

    def _gains(self, columns: Tensor, part: Part) -> tuple[np.ndarray, np.ndarray]:
        """Return the fall of the squares for each candidate's group of columns."""
        width, weights = part._n_columns(1), self.curves.weights
        across = columns.mT if len(columns) > 1 else columns[0].T
        inside, overlap = on_host(self.unit @ across, self.residual @ across)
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
        return finite(gains), np.sign(pull[:, 0]) * (width == 1)


def best_combination(
    curves: Problem, columns: Tensor, known: int, n: int
) -> np.ndarray:
    """Return for each curve the `n` candidates that together leave the least.

    `columns` is (1, m, n_samples), with the candidates before the `known` last ones.
    """
    xp: Any = np if columns.is_cpu else torch  # as the small matrices are
    rows, weights = columns.squeeze(0), curves.weights
    if len(weights) == 1:
        gram = small_products(columns * weights, columns)
    else:
        pairs = (rows[:, None] * rows).flatten(0, 1)
        gram = small(weights[:, 0] @ pairs.T).reshape(-1, len(rows), len(rows))
    right = small(curves.weigh(curves.weigh(curves.Y)) @ rows.T)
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
    chosen = _combinations(count, n)
    sets = small_beside(chosen, columns)
    sizes = sizes[:, sets].reshape(-1, n)
    blocks = gram[:, sets[:, :, None], sets[:, None]].reshape(-1, n, n)
    K = whitening(blocks, sizes, _LEAST_NOVELTY * sizes, None)
    K = finite(K).reshape(len(gram), -1, n, n)
    if len(gram) == 1:  # One product then whitens all combinations of all curves.
        whole = small_beside(np.zeros((count, n, len(sets))), columns)
        whole[sets.T, :, small_beside(np.arange(len(sets)), columns)] = K[0].swapaxes(
            0, 1
        )
        parts = right.reshape(-1, count) @ whole.reshape(count, -1)
        parts = parts.reshape(len(right), -1, n, len(sets))
    else:
        parts = xp.einsum("ctsi,csij->ctjs", right[:, :, sets], K)
    gains = xp.einsum("ctjs,ctjs->cs", parts, parts)
    if curves.rules.positive and right.shape[1] == 1:
        is_allowed = xp.amin(xp.einsum("csij,cjs->cis", K, parts[:, 0]), 1) >= 0
        gains = xp.where(is_allowed, gains, -1 / gains)
    return chosen[on_host(gains.argmax(1))[0]]


@cache
def _combinations(count: int, n: int) -> np.ndarray:
    return np.array(list(combinations(range(count), n)))
