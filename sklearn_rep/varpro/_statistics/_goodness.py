"""How well a model fits, in the numbers by which models are compared."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._problem._noise import Noise
from .._problem._reduced import Point, Problem


def misfit(
    problem: Problem, point: Point, root: Tensor | None, noise: Noise
) -> tuple[float, float, int]:
    """Return chi-square, the deviance and the number of cells.

    `root` holds the roots of the user's weights, without the noise's.
    """
    assert point.solution is not None
    chi2 = float(point.solution.residual.norm()) ** 2
    Y = problem.Y.T
    weights = torch.ones_like(Y[:1]) if root is None else root.square().T
    if not noise.follows_fit:
        return chi2, chi2, int((weights > 0).sum()) * len(Y) // len(weights)
    residual = Y - problem.fitted(point).T
    level = noise.level(Y, residual, weights)
    counted = noise.counted(
        (weights > 0).expand_as(Y), noise.weigh(Y, residual, level)[1]
    )
    return (
        chi2,
        float((weights * noise.deviance(Y, residual, level)).sum()),
        int(counted.sum()),
    )


def statistics(
    chi2: Any, deviance: Any, n_cells: Any, dof: Any, noise: str
) -> dict[str, Any]:
    """Return `statistics_`, for one fit or for an array of them."""
    with np.errstate(divide="ignore", invalid="ignore"):
        misfit = (
            deviance if noise == "poisson" else n_cells * np.log(deviance / n_cells)
        )
        n_fitted = n_cells - dof
        return {
            "chi2": chi2,
            "reduced_chi2": chi2 / np.where(dof > 0, dof, np.nan),
            "deviance": deviance,
            "aic": misfit + 2 * n_fitted,
            "bic": misfit + np.log(n_cells) * n_fitted,
            "dof": dof,
        }
