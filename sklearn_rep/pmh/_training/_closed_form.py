"""The linear regressor: ridge regression with Sigma added to the covariance."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..._core import History, Rows, float64_device, to_numpy, to_tensor
from .._data._columns import Sizes
from .._data._moments import second_moment, unit_means
from ._nuisance import Nuisance

Chunks = Callable[[], Iterator[tuple[Tensor, Tensor]]]

# In float64, a matrix of this side takes half a gigabyte, and so many cells one.
MAX_SIDE = 8192
MAX_WIDE_CELLS = 2**27
# The ridge penalties tried, over the number of rows, for columns of mean variance 1.
# They reach far down, as spectra have their signal in very weak directions.
_RIDGES = np.logspace(-10, 3, 53)
# In the same terms, this silences a column. More would round the other columns away.
_MAX_RIDGE = 1e8


class LinearFit(NamedTuple):
    coef: np.ndarray  # a row for each target, on the preprocessed columns
    alpha: np.ndarray  # each target's ridge penalty
    history: History


@dataclass(frozen=True)
class Problem:
    """Centred rows and targets, and a nuisance in the units of those rows."""

    rows: Rows
    y: np.ndarray
    nuisance: Nuisance
    strength: float
    weights: np.ndarray  # of the rows, in which they are centred

    @property
    def total(self) -> float:
        return float(self.weights.sum())

    def tensor(self, array: np.ndarray) -> Tensor:
        return to_tensor(array, float64_device(self.rows.device), torch.float64)

    def chunks(self) -> Iterator[tuple[Tensor, Tensor]]:
        for part, x in self.rows.preprocessor.chunks(self.rows.source):
            root = np.sqrt(self.weights[part, None])
            yield self.tensor(root * x), self.tensor(root * self.y[part])


# A problem that lacks some rows; those rows of the matrix; their targets and weights.
Fold = tuple[Problem, Any, np.ndarray, np.ndarray]


class _Path:
    """The minima of |y - X w|^2 + 2 s n w^T Sigma w + alpha |w|^2, for many alphas.

    A `fixed` ridge on the preprocessed columns is added to each.
    """

    def __init__(
        self, problem: Problem, alphas: np.ndarray, fixed: Sizes = 0.0
    ) -> None:
        self.problem = problem
        rows, nuisance = problem.rows, problem.nuisance
        weight = 2 * problem.strength * problem.total
        extra = problem.tensor(np.sqrt(weight) * nuisance.factor)
        common, uneven = _split_ridge(fixed + weight * nuisance.white, problem)
        ridges = alphas / rows.preprocessor.scale**2 + common
        diagonal = None if uneven is None else problem.tensor(uneven)
        values, self.vectors = _eigenbasis(problem.chunks, extra, diagonal, len(rows))
        products = torch.stack([x.T @ y for x, y in problem.chunks()]).sum(dim=0)
        self.projected = self.vectors.T @ products
        self.inverse = 1 / (values + problem.tensor(ridges)[:, None])

    def errors(
        self, X: Any, y: np.ndarray, size: np.ndarray, is_trained: bool = False
    ) -> Tensor:
        """Return the squared error on some rows, for each alpha and target.

        `size` is their weight. If it `is_trained`, each is the mean of some training
        rows, which are left out. A row whose y is NaN does not count.
        """
        rows, tensor = self.problem.rows, self.problem.tensor
        scores, targets = tensor(rows.preprocessor(X)) @ self.vectors, tensor(y)
        weights = tensor(size).expand(len(self.inverse), -1)
        if is_trained:
            reach = 1 / self.problem.total + self.inverse @ scores.square().T
            weights = weights / (1 - weights * reach).clamp(min=1e-12).square()
        weights = weights * ~targets.isnan().any(dim=1)
        targets = targets.nan_to_num()
        residuals = (
            targets - scores @ (self.inverse[i, :, None] * self.projected)
            for i in range(len(self.inverse))
        )
        return torch.stack([weights[i] @ r.square() for i, r in enumerate(residuals)])

    def weights(self, choice: Tensor) -> Tensor:
        """Return a row of weights for each target, given the position of its alpha."""
        return (
            self.inverse.index_select(0, choice) * self.projected.T
        ) @ self.vectors.T


def fit_linear(
    problem: Problem,
    alpha: float | None,
    judged: np.ndarray,
    units: np.ndarray,
    folds: Iterable[Fold],
) -> LinearFit:
    """Fit in float64. An `alpha` of None is chosen for each target.

    It has the least error over `folds`, or if there are none, with each of the
    `units` left out in turn, and acts on the scaled columns. One that is given acts on
    the columns in their own units. `judged` is y, with NaN where an error is not to
    count.
    """
    rows, nuisance = problem.rows, problem.nuisance
    n = problem.total
    if alpha is None:
        alphas = n * rows.preprocessor.scale**2 * _RIDGES
        errors = [_Path(part, alphas).errors(X, y, w) for part, X, y, w in folds]
        path = _Path(problem, alphas)
        means = unit_means(rows.source, judged, units, problem.weights)
        errors = errors or [path.errors(X, y, size, True) for X, y, size in means]
        best = torch.stack(errors).sum(dim=0).argmin(dim=0)
    else:
        alphas = np.array([alpha], np.float64)
        scaling = rows.preprocessor
        factors = 1 / scaling.scale if scaling.gains is None else scaling.factors
        path = _Path(problem, np.zeros(1), alpha * factors**2)
        best = torch.zeros(
            problem.y.shape[1], dtype=torch.int64, device=path.inverse.device
        )
    w = path.weights(best)

    coef = to_numpy(w)
    task = float(sum((t - x @ w.T).square().sum() for x, t in problem.chunks()))
    drift = np.square(nuisance.factor @ coef.T).sum()
    drift += (nuisance.white * np.square(coef)).sum()
    terms = np.array([task / (2 * n), problem.strength * drift]) / len(coef)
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


def _split_ridge(ridge: Sizes, problem: Problem) -> tuple[float, np.ndarray | None]:
    """Return the ridge of all columns, or else 0 and that of each."""
    rows = problem.rows
    (n_rows, width), gains = rows.source.shape, rows.preprocessor.gains
    sizes = np.broadcast_to(ridge, width)
    sizes = sizes if gains is None else sizes[gains > 0]
    largest = float(sizes.max(initial=0))
    # Wide rows are quick only under one ridge. Where they have one scale, the few
    # columns that the table has added take that of the numbers.
    if (n_rows < width and gains is None) or np.allclose(sizes, largest, 1e-12, 0):
        return largest, None
    if width > MAX_SIDE:
        raise ValueError(
            f"With over {MAX_SIDE} columns that each have a scale of their own, the "
            "closed form takes no alpha and no white noise. Pass "
            "input_scaling='shared'."
        )
    return 0.0, np.minimum(ridge, _MAX_RIDGE * problem.total)


def _eigenbasis(
    chunks: Chunks, extra: Tensor, diagonal: Tensor | None, n_rows: int
) -> tuple[Tensor, Tensor]:
    """Return the positive eigenpairs of X^T X + extra^T extra + diag(diagonal)."""
    if n_rows < extra.shape[1] and diagonal is None:
        rows = torch.cat([*(x for x, _ in chunks()), extra])
        values, factor = second_moment(rows, 1)
        vectors = factor.T / values.sqrt()
    else:
        gram = sum((x.T @ x for x, _ in chunks()), extra.T @ extra)
        if diagonal is not None:
            gram.diagonal().add_(diagonal)
        values, vectors = torch.linalg.eigh(gram)
        values = values.flip(0)
        vectors = vectors.flip(1)
    rank = int((values > 1e-14 * values[0]).sum())
    return values[:rank], vectors[:, :rank]
