"""The plain linear model, which is a candidate beside every kernel."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from ..._core import as_float64
from ._features import PlainFeatures
from ._kernel import inner, points
from ._ridge import Fit, Penalties, Ridge, root_of, through
from ._rows import Rows

# For features with a total variance of 1: from next to no slope to next to no penalty.
ALPHAS = np.logspace(5, -10, 31)
# The side of the largest matrix that is factored.
_MAX_SIDE = 2000
# Past that, conjugate gradients run until the gradient falls to this share.
_TOL = 1e-3
_MAX_STEPS = 100
_ROWS_PER_HELD_OUT = 5


def fit_linear(
    features: PlainFeatures, ridge: Ridge, rows: Rows, sample: Rows, alphas: Any
) -> Fit:
    """Fit all rows, of which the sample holds the first.

    Predictions that cannot be held out cheaply are NaN.
    """
    penalties = Penalties.among(alphas)
    if features.width <= min(rows.size, _MAX_SIDE):

        def design(X: Any) -> tuple[torch.Tensor, None]:
            return points(as_float64(features(X)), ridge.device), None

        return ridge.fit(design, sample, rows.take(slice(sample.size, None)), penalties)
    fit = _by_rows(features, ridge, sample.take(slice(_MAX_SIDE)), penalties)
    if rows.size == len(fit.held_out):
        return fit
    # The best penalty is the noise over the slopes' variance, whatever the rows.
    n_out = min(sample.size, rows.size // _ROWS_PER_HELD_OUT)
    start = np.vstack([fit.coef, fit.intercept])
    start = _iterated(features, ridge, rows.take(slice(n_out, None)), fit.alpha, start)
    held_out = np.full(sample.Y.shape, np.nan)
    held_out[:n_out] = features(sample.X[:n_out]) @ start[:-1] + start[-1]
    coef = _iterated(features, ridge, rows, fit.alpha, start)
    return Fit(coef[:-1], coef[-1], fit.alpha, held_out)


def _by_rows(
    features: PlainFeatures, ridge: Ridge, rows: Rows, penalties: Penalties
) -> Fit:
    """Solve in the span of the rows, which are fewer than the columns."""
    F = features(rows.matrix)
    A = points(F, ridge.device)
    root = root_of(inner(A, A, ridge.device))
    fit = ridge.fit(lambda _: (root, None), rows, rows.take(slice(0)), penalties)
    return fit._replace(coef=F.T @ through(root, fit.coef))


def _iterated(
    features: PlainFeatures,
    ridge: Ridge,
    rows: Rows,
    alpha: np.ndarray,
    coef: np.ndarray,
) -> np.ndarray:
    """Run conjugate gradients by target. The last row of `coef` is the intercept."""

    def gradient(coef: np.ndarray, with_y: bool) -> np.ndarray:
        total = alpha * coef
        total[-1] = 0
        for _, chunk in rows.chunks(features.cells_per_row(rows.X)):
            F = features(chunk.matrix)
            residual = F @ coef[:-1] + coef[-1] - with_y * chunk.Y
            residual *= chunk.by_target(chunk.weights)
            total[:-1] += F.T @ residual
            total[-1] += ridge.intercept * residual.sum(axis=0)
        return total

    def squares(values: np.ndarray) -> np.ndarray:
        return np.square(values).sum(axis=0) + 1e-300

    least = _TOL**2 * squares(gradient(0 * coef, True))
    direction = residual = -gradient(coef, True)
    for _ in range(_MAX_STEPS):
        if ((before := squares(residual)) <= least).all():
            break
        image = gradient(direction, False)
        step = (before > least) * before / ((direction * image).sum(axis=0) + 1e-300)
        coef, residual = coef + step * direction, residual - step * image
        direction = residual + squares(residual) / before * direction
    return coef
