"""The linear regressor: ridge regression with Sigma added to the covariance."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from ._spectrum import second_moment

Chunks = Callable[[], Iterator[tuple[Tensor, Tensor]]]
Units = Iterator[tuple[Tensor, Tensor, Tensor]]

MAX_SIDE = 8192
MAX_WIDE_CELLS = 2**27


def check_size(n_rows: int, n_features: int) -> None:
    """Refuse a problem whose decomposition would not fit in memory."""
    too_wide = n_rows < n_features and n_rows * n_features > MAX_WIDE_CELLS
    if min(n_rows, n_features) > MAX_SIDE or too_wide:
        raise ValueError(
            f"encoder='linear' is solved in closed form, for up to {MAX_SIDE} columns,"
            f" or as many rows and {MAX_WIDE_CELLS} cells; X has shape ({n_rows}, "
            f"{n_features}). Use encoder='mlp' with hidden_layer_sizes=(), which "
            "trains the same model in batches."
        )


def _eigenbasis(chunks: Chunks, extra: Tensor, n_rows: int) -> tuple[Tensor, Tensor]:
    """Return the positive eigenvalues and vectors of X^T X + extra^T extra."""
    if n_rows < extra.shape[1]:
        rows = torch.cat([*(x for x, _ in chunks()), extra])
        values, factor = second_moment(rows, 1)
        vectors = factor.T / values.sqrt()
    else:
        gram = sum((x.T @ x for x, _ in chunks()), extra.T @ extra)
        values, vectors = torch.linalg.eigh(gram)
        values, vectors = values.flip(0), vectors.flip(1)
    rank = int((values > 1e-14 * values[0]).sum())
    return values[:rank], vectors[:, :rank]


def solve(
    chunks: Chunks, n_rows: int, extra: Tensor, ridges: Tensor, units: Units
) -> tuple[Tensor, Tensor]:
    """Minimise |y - X w|^2 + |extra w|^2 + ridge |w|^2, for centred X and y.

    Each target takes the one of `ridges` with the least error on `units`, each left
    out in turn. A unit is the mean x and y of some rows, and their number. Return
    the weights, a row for each target, and the position of each target's ridge.
    """
    values, vectors = _eigenbasis(chunks, extra, n_rows)
    projected = vectors.T @ torch.stack([x.T @ y for x, y in chunks()]).sum(dim=0)
    inverse = 1 / (values + ridges[:, None])
    errors = projected.new_zeros(len(ridges), projected.shape[1])
    for x, y, size in units if len(ridges) > 1 else ():
        scores = x @ vectors
        leverage = size * (1 / n_rows + inverse @ scores.square().T)
        free = (1 - leverage).clamp(min=1e-12)
        residuals = (
            (y - scores @ (inverse[i, :, None] * projected)) / free[i, :, None]
            for i in range(len(ridges))
        )
        errors = errors + torch.stack([size @ r.square() for r in residuals])
    best = errors.argmin(dim=0)
    return (inverse.index_select(0, best) * projected.T) @ vectors.T, best
