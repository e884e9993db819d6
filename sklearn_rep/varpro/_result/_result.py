"""Each group's parameters, errors and statistics, whichever solver found them."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..._core import to_numpy
from .._linear import EPS, squared
from .._problem._noise import Poisson
from .._problem._problem import Problem
from .._solvers import Run
from .._solvers._trust_region import evaluate
from .._tables import by_field
from ._errors import estimate_errors

# A gain under this multiple of the rounding of the data is none.
_ROUNDINGS = 1e4


class Goodness(NamedTuple):
    """How well each group is fitted."""

    chi2: Any
    deviance: Any
    n_cells: Any
    n_fitted: Any  # the rank of the joint Jacobian
    has_signal: Any  # whether the fit gains more on a constant than noise would
    shares: Any  # the size of each column's term, beside that of the data
    is_zero: Any  # marks the columns that are zero on every row


class Result(NamedTuple):
    """Arrays with a first axis over the groups. Coefficients end with any intercept."""

    start: Any
    objective: Any  # what the solver minimised
    n_steps: Any
    has_ended: Any
    theta: Any
    coef: Any  # (n_groups, n_targets, m)
    loss: Any  # half the squares under the last weights, and any penalty
    errors: Any = None
    goodness: Any = None


def result_of(problem: Problem, run: Run, with_errors: bool) -> Result:
    """Solve for the coefficients at the end of a run, under the last weights."""
    noise, Y, theta, final = problem.noise, problem.Y, run.theta, problem
    counted = problem.weights > 0
    if run.residual is not None:
        factors = noise.weigh(Y, run.residual, run.level)[1]
        final, counted = problem.reweighted(factors), noise.counted(counted, factors)
    from_run = run.start, run.loss, run.n_steps, run.has_ended, theta
    if not with_errors:
        point = final.evaluate(theta)
        loss = theta.new_tensor(final.loss(point)[:1])
        return by_field(to_numpy, Result(*from_run, point.coef, loss))

    state = run.state or evaluate(final, theta)
    model = state.model
    coef = state.coef + (model.absorbed[:, :, -1:] @ model.factor.mT)[:, :, 0]
    chi2 = (model.squares - 2 * final.penalty(theta, coef)).clamp(min=0)
    deviance = (
        chi2 if run.residual is None else _deviance(problem, run.residual, run.level)
    )
    n_cells = counted.sum((1, 2)).expand(len(Y)) * (Y.shape[1] // counted.shape[1])
    F, null = model.inverted(problem.parameters.free(theta))
    n_linear = model.factor.any(2).sum((1, 2)) * Y.shape[1] // model.factor.shape[1]
    n_fitted = n_linear + F.any(1).sum(1)
    variance = chi2 / (n_cells - n_fitted).where(n_cells > n_fitted, torch.nan)
    variance = torch.ones_like(chi2) if noise.is_known else variance

    # For counts, a fit near 0 would give one cell all the weight.
    is_count = isinstance(noise, Poisson)
    weights = (problem if is_count else final).weights
    centred = Y - (Y[:, :, None] @ weights[..., None])[..., 0] / weights.sum(2, True)
    if is_count:
        gain = _deviance(problem, centred, run.level) - deviance
    else:
        gain = squared(final.weigh(centred), (1, 2)) - chi2
    size = squared(final.weigh(Y), (1, 2))
    # Laurent and Massart's (2000) bound on a chi-square, at a chance of 1 / n_cells.
    k = n_fitted - (Y.shape[1] - 1) * problem.rules.intercept
    by_chance = k + 2 * (k * n_cells.log()).sqrt() + 2 * n_cells.log()
    is_noise = gain <= by_chance * variance + (_ROUNDINGS * EPS) ** 2 * size
    is_linear = torch.eq(*problem.parameters.bounds(theta)).all(1)
    has_signal = (is_linear | ~is_noise) & (n_cells > 0)

    deviation = variance.sqrt().where(has_signal & state.loss.isfinite(), torch.nan)
    errors = estimate_errors(problem, state, F, null, deviation)
    columns = (state.terms / size[:, None]).sqrt(), (model.sizes == 0).all(1)
    goodness = Goodness(chi2, deviance, n_cells, n_fitted, has_signal, *columns)
    return by_field(to_numpy, Result(*from_run, coef, state.loss, errors, goodness))


def _deviance(problem: Problem, residual: Tensor, level: Tensor | None) -> Tensor:
    cells = problem.noise.deviance(problem.Y, residual, level)
    return (problem.weights * cells).sum((1, 2))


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
