"""How well a model fits, in the numbers by which models are compared."""

from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from .._linear import EPS, host, squared
from .._problem._noise import Poisson
from .._problem._problem import Problem
from .._solvers._trust_region import State

# A residual under this multiple of the rounding of the data is rounding too.
_ROUNDINGS = 1e4


class Goodness(NamedTuple):
    """Each field has a first axis over the groups."""

    chi2: Any
    deviance: Any
    misfit: Any  # -2 log likelihood, less what depends only on the data
    n_seen: Any  # the cells with weight
    n_cells: Any  # and those that are no spikes
    n_fitted: Any  # the rank of the joint Jacobian
    variance: Any  # of each target's noise, at a weight of 1
    dof: Any  # the degrees of freedom of that variance
    has_signal: Any  # whether the fit gains more on a constant than noise would
    shares: Any  # the size of each column's term, beside that of the data
    is_zero: Any  # marks the columns that are zero on every row
    is_fixed: Any  # marks the entries of theta that were not fitted


def goodness_of(
    problem: Problem,
    final: Problem,
    state: State,
    chi2: np.ndarray,
    residual: Tensor | None,
    theta_rank: np.ndarray,
) -> Goodness:
    """Measure a fit that leaves each target this `chi2` under the `final` weights.

    If those follow the fit, it has this `residual`.
    """
    noise, model, (_, n_targets, n) = problem.noise, state.model, problem.Y.shape
    deviance, cells = chi2, np.full(chi2.shape, n)
    if problem.root is not None:
        cells[:] = host(problem.root.count_nonzero(2))
    seen = cells
    if residual is not None:
        deviance = _deviance(problem, residual)
        if (is_spike := noise.spikes(residual, problem.level)) is not None:
            cells = seen - host((is_spike & (problem.weights > 0)).sum(2))
    ranks = model.factor.any(2).sum(2) + 0 * cells
    n_seen, n_cells = seen.sum(1), cells.sum(1)
    n_fitted = ranks.sum(1) + theta_rank
    dof = cells - ranks - theta_rank[:, None] / n_targets
    size = host(squared(final.weigh(problem.Y)))
    rounding = (_ROUNDINGS * EPS) ** 2 * size
    if noise.is_known:
        variance, misfit = np.ones(chi2.shape), deviance.sum(1)
    else:
        variance = chi2 / np.where(dof > 0, dof, np.nan)
        if n_targets > 1 or problem.parameters.links is not None:
            # A target with too few cells to show its noise gets that of all.
            is_sound = np.isfinite(chi2.sum(1))
            left = (n_cells - n_fitted)[is_sound].sum()
            pooled = chi2[is_sound].sum() / (left if left > 0 else np.nan)
            variance, dof = (
                np.where(dof >= 1, *pair) for pair in ((variance, pooled), (dof, left))
            )
        # Models of the same cells count the same cells, so the unit of y cancels.
        terms = seen * np.log(np.maximum(deviance, rounding) / cells)
        terms = np.where(size > 0, terms, 0.0) + noise.spike_cost * (seen - cells)
        misfit = terms.sum(1)

    if isinstance(noise, Poisson):  # a fit near 0 would give one cell all the weight
        gain = _deviance(problem, _centred(problem)) - deviance
    else:
        gain = host(squared(final.weigh(_centred(final)))) - chi2
    # Laurent and Massart's (2000) bound on a chi-square, at a chance of 1 / n_cells.
    k, rarity = n_fitted - (n_targets - 1) * problem.rules.intercept, np.log(n_cells)
    by_chance = k + 2 * np.sqrt(k * rarity) + 2 * rarity
    gain = np.where(gain <= rounding, 0.0, gain / variance).sum(1)
    is_fixed = problem.parameters.fixed(state.theta.shape)
    return Goodness(
        chi2.sum(1),
        deviance.sum(1),
        misfit,
        n_seen,
        n_cells,
        n_fitted,
        variance,
        dof,
        (is_fixed.all(1) | ~(gain <= by_chance)) & (n_cells > 0),
        np.sqrt(state.terms / size.sum(1, keepdims=True)),
        (model.sizes == 0).all(1),
        is_fixed,
    )


def _deviance(problem: Problem, residual: Tensor) -> np.ndarray:
    cells = problem.noise.deviance(problem.Y, residual, problem.level)
    return host(problem.weigh(problem.weigh(cells)).sum(2))


def _centred(problem: Problem) -> Tensor:
    """Return the residual of each target's best constant."""
    Y = problem.Y
    if problem.root is None:
        return Y - Y.mean(2, True)
    weights = problem.weights
    return Y - (Y * weights).sum(2, True) / weights.sum(2, True)


def total(goodness: Goodness) -> Goodness:
    """Return the sums that `statistics` reads, for all groups as one fit."""
    is_sound = np.isfinite(goodness.chi2)
    sums = {
        name: getattr(goodness, name)[is_sound].sum(keepdims=True)
        for name in ("chi2", "deviance", "misfit", "n_seen", "n_cells", "n_fitted")
    }
    sums["n_fitted"] = sums["n_fitted"].round().astype(int)
    return goodness._replace(**sums)


def statistics(goodness: Goodness) -> dict[str, np.ndarray]:
    """Return `statistics_` for each group."""
    dof = goodness.n_cells - goodness.n_fitted
    return {
        "chi2": goodness.chi2,
        "reduced_chi2": goodness.chi2 / np.where(dof > 0, dof, np.nan),
        "deviance": goodness.deviance,
        "aic": goodness.misfit + 2 * goodness.n_fitted,
        "bic": goodness.misfit
        + np.log(goodness.n_seen.clip(min=1)) * goodness.n_fitted,
        "dof": dof,
    }
