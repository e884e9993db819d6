"""Standard errors of both blocks, from the joint Jacobian by its Schur complement."""

from typing import NamedTuple, TypedDict

import numpy as np
import torch
from torch import Tensor, einsum

from ..._core import to_numpy
from .._bases._fitted import FittedBasis
from .._problem._jacobian import linearise
from .._problem._linear import QRSolution, Rules
from .._problem._parameters import Layout, Theta
from .._problem._reduced import Point, Problem

# A combination of parameters with less than this share of its effect left over is not
# identified: its error would rest on the last digits of the Jacobian.
_LEAST_EFFECT = 1e-10
# A parameter, or a coefficient, takes part in such a combination from these sizes on,
# which lie well above rounding.
_THETA_PART = 1e-4
_COEF_PART = 1e-6
# An error this many times the size of theta says only that theta is not known.
_ABSURD_ERROR = 1e6


class Spread(TypedDict):
    """What the error of a prediction needs. It is saved with the model.

    Each has a first axis over the targets, or of length 1. A shared theta's has none.
    """

    theta_factor: np.ndarray  # F: theta has the covariance F F^T
    coef_factor: np.ndarray  # K: at a fixed theta, the coefficients have K K^T
    coupling: np.ndarray  # the coefficients' derivative by theta, negated


class Errors(NamedTuple):
    covariance: np.ndarray
    coef_stderr: np.ndarray
    spread: Spread
    unidentified: np.ndarray  # marks entries of theta
    undetermined: np.ndarray  # marks coefficients
    n_spare: int  # the residual's degrees of freedom


def estimate_errors(
    problem: Problem, point: Point, held: np.ndarray, n_cells: int, is_known: bool
) -> Errors:
    """Return the errors, with the entries of theta marked by `held` taken as known.

    The noise's variance is estimated from the residual, unless it `is_known`.
    """
    solution = point.solution
    assert isinstance(solution, QRSolution)
    model = linearise(problem, point, exact=False)
    theta = to_numpy(point.theta)
    # In units of each parameter's whole effect, a small singular value means that the
    # coefficients or other parameters can undo that effect.
    units = np.where(model.sensitivity > 1e-140, model.sensitivity, np.inf)[~held]
    values, right = _spectrum(model.factor[:, ~held] / units)
    kept = values > _LEAST_EFFECT
    factor = np.zeros((len(theta), kept.sum()))
    null = np.zeros((len(theta), (~kept).sum()))
    factor[~held] = right[kept].T / values[kept] / units[:, None]
    null[~held] = right[~kept].T

    U, K, _, lost = solution.subspace
    n_linear = float(U.square().sum()) * len(solution.coef) / len(U)
    n_spare = round(n_cells - n_linear - kept.sum())
    sigma = float(solution.residual.norm()) / n_spare**0.5 if n_spare > 0 else np.nan
    sigma = 1.0 if is_known else sigma
    spread = Spread(
        theta_factor=sigma * factor,
        coef_factor=sigma * to_numpy(K),
        coupling=to_numpy(model.coupling),
    )

    covariance = spread["theta_factor"] @ spread["theta_factor"].T
    absurd = np.sqrt(covariance.diagonal()) > _ABSURD_ERROR * np.abs(theta).max(
        initial=1.0
    )
    unidentified = (np.abs(null) > _THETA_PART).any(axis=1) | absurd
    covariance[held | unidentified] = covariance[:, held | unidentified] = np.nan

    through_theta = spread["coupling"] @ spread["theta_factor"]
    stderr = np.hypot(
        np.hypot.reduce(spread["coef_factor"], axis=2),
        np.linalg.norm(through_theta, axis=2),
    )
    null[~held] /= units[:, None]
    drifting = (
        np.abs(spread["coupling"] @ null).sum(axis=2) * to_numpy(solution.scale)
        > _COEF_PART
    )
    undetermined = drifting | to_numpy(lost)
    stderr[undetermined] = np.nan
    if solution.support is not None:
        stderr[~to_numpy(solution.support)] = np.nan
    return Errors(covariance, stderr, spread, unidentified, undetermined, n_spare)


def _spectrum(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a singular value and a right vector for every column."""
    _, values, right = np.linalg.svd(np.nan_to_num(matrix))
    return np.pad(values, (0, len(right) - len(values))), right


def prediction_std(
    basis: FittedBasis, inputs: Tensor, theta: Theta, coef: np.ndarray, spread: Spread
) -> Tensor:
    """Return the (n, n_targets) errors of the fitted values, by the delta method.

    `coef` ends with the intercept, if the model has one.
    """
    layout = Layout(theta)
    problem = Problem(
        lambda flat: basis(inputs, layout.unflatten(flat)),
        inputs[:, :0],
        Rules(intercept=basis.has_intercept),
        basis.offset and (lambda flat: basis.offset(inputs, layout.unflatten(flat))),
    )
    point = problem.trace(inputs.new_tensor(layout.flatten(theta)))
    design = point.design.detach()
    w = problem.extend(inputs.new_tensor(coef))
    F = design.new_tensor(spread["theta_factor"])
    K = design.new_tensor(spread["coef_factor"])
    A = design[:, : K.shape[1]]
    coupling = design.new_tensor(spread["coupling"])
    moved = einsum("nmp,tm->tnp", problem.derivatives(point), w) - A @ coupling
    return torch.sqrt((A @ K).square().sum(2) + (moved @ F).square().sum(2)).T
