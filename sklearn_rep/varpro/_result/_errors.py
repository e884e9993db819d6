"""Standard errors of both blocks, from the joint Jacobian by its Schur complement."""

from math import inf, nan
from typing import Any, NamedTuple, TypedDict

import numpy as np
from torch import Tensor

from .._bases._models import Design
from .._linear import dot, finite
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
    problem: Problem,
    state: State,
    free: np.ndarray,
    F: np.ndarray,
    null: np.ndarray | None,
    deviation: np.ndarray,
) -> Errors:
    """Return the errors from theta's factor F, and the deviation of each target."""
    model, moves = state.model, problem.parameters.moves()
    K = model.factor * deviation[:, :, None, None]
    if missing := state.coef.shape[2] - K.shape[3]:  # with fewer rows than columns
        K = np.pad(K, [(0, 0)] * 3 + [(0, missing)])
    coupling = model.factor @ model.absorbed[:, :, :-1].swapaxes(2, 3)
    if (span := problem.rules.span) is not None:
        K, coupling = (span[1].T @ a for a in (K, coupling))  # without any rounding
        for entry, column in enumerate(problem.rules.held, -len(problem.rules.held)):
            coupling[:, :, column] = -moves.from_free(np.eye(F.shape[1]))[:, entry]
    carried = coupling @ F[:, None]
    coef_variance = dot(K, K) + dot(carried, carried)
    F = moves.from_free(F.swapaxes(1, 2)).swapaxes(1, 2)
    variance = dot(F, F)

    theta_error = np.where(moves.from_free(free * 1.0) != 0, np.sqrt(variance), nan)
    size = abs(state.theta).max(1, keepdims=True, initial=1)
    is_lost = theta_error > _ABSURD_ERROR * size
    coef_error = np.sqrt(coef_variance)
    if problem.rules.positive:
        coef_error[(state.coef == 0) & (coef_variance == 0)] = nan
    if span is not None:
        coef_error[(coef_variance == 0) & ~span[1].any(0)] = nan
    if null is None:
        is_dependent = np.zeros(coef_error.shape[::2], bool)
        noise = deviation**2
        is_accurate = _is_moderate(coef_variance[:, 0], model.sizes[:, 0], noise)
        is_accurate &= _is_moderate(variance * free, model.effects, noise)
    else:
        null = null * free[:, :, None]
        is_lost |= (abs(moves.from_free(null.swapaxes(1, 2))) > _THETA_PART).any(1)
        null = null * finite(model.effects**-0.5)[:, :, None]
        drift = abs(coupling @ null[:, None]).sum(3) * np.sqrt(model.sizes)
        coef_error[(drift > _COEF_PART) | model.lost] = inf
        is_dependent, is_accurate = model.lost.any(1), np.ones(len(F), bool)
    theta_error[is_lost] = inf
    return Errors(F, K, coupling, theta_error, coef_error, is_dependent, is_accurate)


def _is_moderate(variance: np.ndarray, squares: np.ndarray, noise: Any) -> np.ndarray:
    """Tell whether the Gram matrix holds the errors of all parameters that have one."""
    is_safe = (variance * squares < _MAX_INFLATION * noise) & (squares > _LEAST_SQUARE)
    return (is_safe | (variance == 0)).all(1)


def prediction_std(design: Design, coef: Tensor, spread: dict[str, Tensor]) -> Tensor:
    """Return the errors of the fitted values, by the delta method."""
    F, K, coupling = (spread[name].mT for name in Spread.__annotations__)
    A = design.columns
    effects = design.effects(design.extended(coef[:, :, : A.shape[1]]))
    moved = effects.flatten(0, 1) - coupling @ A
    return ((K @ A).square().sum(1) + (F @ moved).square().sum(1)).sqrt()
