"""How well a model fits, in the numbers by which models are compared."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from .._linear import EPS, squared
from .._problem._noise import Poisson
from .._problem._problem import Problem
from .._solvers._trust_region import State

# A gain under this multiple of the rounding of the data is none.
_ROUNDINGS = 1e4


class Goodness(NamedTuple):
    """Each field has a first axis over the groups."""

    chi2: Any
    deviance: Any
    n_cells: Any
    n_fitted: Any  # the rank of the joint Jacobian
    variance: Any  # of the noise, at a weight of 1
    has_signal: Any  # whether the fit gains more on a constant than noise would
    shares: Any  # the size of each column's term, beside that of the data
    is_zero: Any  # marks the columns that are zero on every row


def goodness_of(
    problem: Problem, final: Problem, state: State, residual: Any, theta_rank: Tensor
) -> Goodness:
    """`final` has the last weights. If they follow the fit, it has this `residual`."""
    noise, model, Y = problem.noise, state.model, problem.Y
    n_groups, n_targets, _ = Y.shape
    chi2 = deviance = (
        model.squares - 2 * final.penalty(state.theta, state.coef)
    ).relu()
    counted = problem.weights > 0
    if residual is not None:
        deviance = _deviance(problem, residual)
        counted = noise.counted(counted, final.weights / problem.weights)
    n_cells = counted.sum((1, 2)).expand(n_groups) * (n_targets // counted.shape[1])
    ranks = model.factor.any(2).sum((1, 2)) * (n_targets // model.factor.shape[1])
    dof = n_cells - (n_fitted := ranks + theta_rank)
    variance = (
        torch.ones_like(chi2)
        if noise.is_known
        else chi2 / dof.where(dof > 0, torch.nan)
    )

    if isinstance(noise, Poisson):  # a fit near 0 would give one cell all the weight
        gain = _deviance(problem, _centred(problem)) - deviance
    else:
        gain = squared(final.weigh(_centred(final)), (1, 2)) - chi2
    size = squared(final.weigh(Y), (1, 2))
    # Laurent and Massart's (2000) bound on a chi-square, at a chance of 1 / n_cells.
    k, rarity = n_fitted - (n_targets - 1) * problem.rules.intercept, n_cells.log()
    by_chance = k + 2 * (k * rarity).sqrt() + 2 * rarity
    is_noise = gain <= by_chance * variance + (_ROUNDINGS * EPS) ** 2 * size
    is_linear = torch.eq(*problem.parameters.bounds(state.theta)).all(1)
    has_signal = (is_linear | ~is_noise) & (n_cells > 0)
    columns = (state.terms / size[:, None]).sqrt(), (model.sizes == 0).all(1)
    return Goodness(chi2, deviance, n_cells, n_fitted, variance, has_signal, *columns)


def _deviance(problem: Problem, residual: Tensor) -> Tensor:
    cells = problem.noise.deviance(problem.Y, residual, problem.level)
    return (problem.weights * cells).sum((1, 2))


def _centred(problem: Problem) -> Tensor:
    """Return the residual of each target's best constant."""
    Y, weights = problem.Y, problem.weights
    return Y - (Y[:, :, None] @ weights[..., None])[..., 0] / weights.sum(2, True)


def statistics(goodness: Goodness, noise: str) -> dict[str, np.ndarray]:
    """Return `statistics_` for each group."""
    chi2, deviance, n_cells, n_fitted, *_ = goodness
    dof = n_cells - n_fitted
    with np.errstate(divide="ignore", invalid="ignore"):
        misfit = (
            deviance if noise == "poisson" else n_cells * np.log(deviance / n_cells)
        )
        return {
            "chi2": chi2,
            "reduced_chi2": chi2 / np.where(dof > 0, dof, np.nan),
            "deviance": deviance,
            "aic": misfit + 2 * n_fitted,
            "bic": misfit + np.log(n_cells) * n_fitted,
            "dof": dof,
        }
