"""Standard errors of both blocks, from the joint Jacobian by its Schur complement."""

from math import inf, nan
from typing import Any, NamedTuple, TypedDict

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from .._bases._models import Design
from .._linear import squared
from .._problem._problem import Problem
from .._solvers._trust_region import State

# A parameter, or a coefficient, takes part in a combination that is not identified from
# these sizes on, which lie well above rounding.
_THETA_PART = 1e-4
_COEF_PART = 1e-6
# An error this many times the size of theta says only that theta is not known.
_ABSURD_ERROR = 1e6
# The Gram matrix leaves six digits of an error, up to this variance inflation factor.
_MAX_INFLATION = 1e8
_LEAST_SQUARE = 1e-250  # and while no column is near underflow


class Spread(TypedDict):
    """What the error of a prediction needs. It is saved with the model.

    Each has a first axis over the targets, or of length 1. A shared theta's has none.
    """

    theta_factor: np.ndarray  # F: theta has the covariance F F^T
    coef_factor: np.ndarray  # K: at a fixed theta, the coefficients have K K^T
    coupling: np.ndarray  # the coefficients' derivative by theta, negated


class Errors(NamedTuple):
    """Each group's errors."""

    theta_factor: Any
    coef_factor: Any
    coupling: Any
    theta_error: Any  # NaN on a bound, and infinite if it is not identified
    coef_error: Any  # likewise, (n_groups, n_targets, m)
    is_dependent: Any  # marks the columns that are a mix of the others
    is_accurate: Any  # or else the fit needs QR


def estimate_errors(
    problem: Problem, state: State, F: Tensor, null: Tensor | None, deviation: Tensor
) -> Errors:
    """Return the errors for this deviation of the noise, from the inverted model."""
    model, parameters = state.model, problem.parameters
    free = parameters.free(state.theta)
    K = pad(model.factor, (0, state.coef.shape[2] - model.factor.shape[3]))
    coupling = model.factor @ model.absorbed[:, :, :-1].mT
    coef_variance = squared(K) + squared(coupling @ F[:, None])
    F = parameters.from_free(F.mT).mT
    variance = squared(F)
    is_accurate = _is_moderate(coef_variance, model.sizes).flatten(1).all(1)
    is_accurate &= _is_moderate(variance * free, model.effects).all(1)

    scale = deviation[:, None]
    moves = parameters.from_free(free.double()) != 0
    theta_error = (scale * variance.sqrt()).where(moves, nan)
    is_bound = (state.coef == 0) & (coef_variance == 0) & problem.rules.positive
    coef_error = (scale[:, None] * coef_variance.sqrt()).masked_fill(is_bound, nan)
    size = pad(state.theta.abs(), (0, 1), value=1).amax(1, keepdim=True)
    is_lost = theta_error > _ABSURD_ERROR * size
    lost = torch.zeros_like(is_bound) if model.lost is None else model.lost
    if null is not None:
        null = null * free[:, :, None]
        is_lost |= (parameters.from_free(null.mT).abs() > _THETA_PART).any(1)
        null = null * model.effects.rsqrt().nan_to_num(0.0, 0.0)[:, :, None]
        drift = (coupling @ null[:, None]).abs().sum(3) * model.sizes.sqrt()
        coef_error = coef_error.masked_fill((drift > _COEF_PART) | lost, inf)
        is_accurate = torch.ones_like(is_accurate)
    factors = scale[:, None] * F, scale[:, None, None] * K, coupling
    theta_error = theta_error.masked_fill(is_lost, inf)
    return Errors(*factors, theta_error, coef_error, lost.any(1), is_accurate)


def _is_moderate(variance: Tensor, squares: Tensor) -> Tensor:
    """Mark the parameters whose errors the Gram matrix holds, and those with none."""
    is_safe = (variance * squares < _MAX_INFLATION) & (squares > _LEAST_SQUARE)
    return is_safe | (variance == 0)


def prediction_std(design: Design, coef: Tensor, spread: dict[str, Tensor]) -> Tensor:
    """Return the errors of the fitted values, by the delta method."""
    F, K, coupling = (spread[name].mT for name in Spread.__annotations__)
    A = design.columns
    effects = design.effects(design.extended(coef[:, :, : A.shape[1]]))
    moved = effects.flatten(0, 1) - coupling @ A
    return ((K @ A).square().sum(1) + (F @ moved).square().sum(1)).sqrt()
