"""The linear regressor: ridge regression with Sigma added to the covariance."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..._core import History, Rows, to_numpy, to_tensor
from .._data._moments import group_means, second_moment
from ._nuisance import Nuisance

Chunks = Callable[[], Iterator[tuple[Tensor, Tensor]]]
Units = Iterator[tuple[Tensor, Tensor, Tensor]]

# In float64, a matrix of this side takes half a gigabyte, and so many cells one.
MAX_SIDE = 8192
MAX_WIDE_CELLS = 2**27
# The ridge penalties tried, over the number of rows, for columns of mean variance 1.
# They reach far down, as spectra have their signal in very weak directions.
_RIDGES = np.logspace(-10, 3, 53)


class LinearFit(NamedTuple):
    coef: np.ndarray  # a row for each target, on the preprocessed columns
    alpha: np.ndarray  # each target's ridge penalty, in the units of X
    history: History


def fit_linear(
    rows: Rows,
    y: np.ndarray,
    group: Any,
    nuisance: Nuisance,
    strength: float,
    alpha: float | None,
) -> LinearFit:
    """Fit centred targets in float64. An `alpha` of None is chosen for each target.

    `nuisance` is in the units of `rows`.
    """
    X = rows.source
    n = len(rows)
    unit = rows.preprocessor.scale**2

    def tensor(array: np.ndarray) -> Tensor:
        return to_tensor(array, rows.device, torch.float64)

    def chunks() -> Iterator[tuple[Tensor, Tensor]]:
        for part, x in rows.preprocessor.chunks(X):
            yield tensor(x), tensor(y[part])

    alphas = n * unit * _RIDGES if alpha is None else np.array([alpha], np.float64)
    weight = 2 * strength * n
    extra = tensor(np.sqrt(weight) * nuisance.factor)
    ridges = tensor(alphas / unit + weight * nuisance.isotropic)
    units = (
        (tensor(rows.preprocessor(x)), tensor(mean), tensor(size))
        for x, mean, size in group_means(X, y, group)
    )
    w, best = _solve(chunks, n, extra, ridges, units)

    coef = to_numpy(w)
    task = sum(float((t - x @ w.T).square().sum()) for x, t in chunks()) / (2 * n)
    drift = np.square(nuisance.factor @ coef.T).sum()
    drift += nuisance.isotropic * np.square(coef).sum()
    terms = np.array([task, strength * drift]) / len(coef)
    history = {
        "loss": terms.sum(keepdims=True),
        "task": terms[:1],
        "penalty": terms[1:],
    }
    return LinearFit(coef, alphas[to_numpy(best)], history)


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
        values = values.flip(0)
        vectors = vectors.flip(1)
    rank = int((values > 1e-14 * values[0]).sum())
    return values[:rank], vectors[:, :rank]


def _solve(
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
