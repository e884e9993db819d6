"""What the fits of many curves come to: errors, statistics, and grounds for doubt."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..._core import identity_like, to_numpy
from .._problem._linear import EPS
from .._problem._noise import Noise, Poisson
from ._algebra import equilibrated
from ._solver import Curves, Fitter, State

# A fit has ended if a full step would move it by less than this share of the residual,
# or by this multiple of the rounding of the data.
_SMALL_OFFSET = 1e-3
_ROUNDINGS = 1e4
# A curve holds a signal if each parameter gains so many variances on a constant, beyond
# the 2 log(n) that a search finds in n points of noise.
_LEAST_GAIN = 3


class Outcome(NamedTuple):
    """Arrays with a first axis over the curves. Coefficients end with any intercept."""

    coef: np.ndarray
    theta: np.ndarray
    start: np.ndarray
    loss: np.ndarray
    n_steps: np.ndarray
    factor: np.ndarray  # upper triangular: coef and theta have the covariance F F^T
    coupling: np.ndarray  # the coefficients' derivative by theta, negated
    free: np.ndarray  # marks the parameters that are not on a bound
    shares: np.ndarray  # the size of each column's term, beside the curve's
    chi2: np.ndarray
    deviance: np.ndarray
    n_cells: np.ndarray
    pivot: np.ndarray  # the least share of a parameter's squared effect that is its own
    has_ended: np.ndarray
    has_signal: np.ndarray


def assess(
    fitter: Fitter,
    noise: Noise,
    curves: Curves,
    state: State,
    start: Tensor,
    n_steps: Tensor,
    tol: float,
) -> Outcome:
    """Return the outcome of each curve's fit. `fitter` has no noise of its own."""
    m = fitter.n_columns
    Y = curves.Y
    weights = given = curves.cell_weights()
    counted = weights > 0
    gram = state.gram
    deviance = gram[:, -1, -1]
    if noise.follows_fit:
        residual = Y - fitter.model(state.theta).fitted(state.coef)
        deviance = (weights * noise.deviance(Y, residual, curves.level)).sum((1, 2))
        factors = noise.weigh(Y, residual, curves.level)[1]
        weights, counted = weights * factors, noise.counted(counted, factors)
        gram = fitter.evaluate(Curves(Y, weights), state.theta, state.coef).gram
    gram, pull, chi2 = gram[:, :-1, :-1], gram[:, :-1, -1:], gram[:, -1, -1]
    values = torch.cat([state.coef, state.theta], 1)
    lower, upper = fitter.bounds(curves, state)
    free = (values > lower) & (values < upper)
    scaled, factors = equilibrated(gram, free, 0.0)
    root, failed = torch.linalg.cholesky_ex(scaled)
    pivots = root.diagonal(0, 1, 2).square() * ((factors[:, :, 0] > 0) | ~free)
    identity = identity_like(root)
    factor = torch.linalg.solve_triangular(root, identity, upper=False).mT * factors
    offset = (factor.mT @ pull).norm(dim=(1, 2))
    coupling = factor[:, :m, :m] @ (factor[:, :m, :m].mT @ gram[:, :m, m:])

    n_cells = counted.sum((1, 2)).expand(len(Y))
    dof = n_cells - free.sum(1)
    variance = (
        torch.ones_like(chi2)
        if noise.is_known
        else chi2 / dof.where(dof > 0, torch.nan)
    )
    total = weights.sum((1, 2))
    mean = (Y * weights).sum((1, 2)) / total
    spread = ((Y - mean[:, None, None]).square() * weights).sum((1, 2))
    size = (spread + total * mean.square()).sqrt()
    rounding = _ROUNDINGS * EPS * size
    by_chance = _LEAST_GAIN * free.sum(1) + 2 * n_cells.log()
    gain = spread - chi2
    if isinstance(noise, Poisson):  # a fit near 0 would give one cell all the weight
        level = (Y * given).sum(2, keepdim=True) / given.sum(2, keepdim=True)
        gain = (given * noise.deviance(Y, Y - level, curves.level)).sum(
            (1, 2)
        ) - deviance
    gains = gain > by_chance * variance + rounding.square()
    is_linear = (lower[:, m:] == upper[:, m:]).all(1)
    parts = (
        state.coef,
        state.theta,
        start,
        state.loss,
        n_steps,
        factor * variance.sqrt()[:, None, None],
        coupling,
        free,
        state.coef.abs() * gram.diagonal(0, 1, 2)[:, :m].sqrt() / size[:, None],
        chi2,
        deviance,
        n_cells,
        pivots.amin(1).where(failed == 0, 0.0),
        offset <= max(tol, _SMALL_OFFSET) * chi2.sqrt() + rounding,
        gains | (is_linear & variance.isfinite() & (total > 0)),
    )
    return Outcome(*map(to_numpy, parts))
