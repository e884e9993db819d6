"""Holding autograd's derivative of a user's function against finite differences."""

from typing import Any

import numpy as np
from torch import Tensor

from ..._core import warn
from ...exceptions import BasisWarning
from .._linear import finite, host
from .._tables import beside
from ._models import FunctionModel, derivatives, pull_back

# The step, as a share of a parameter or of its effect. Even float32 resolves it.
_STEP = 1e-4
# A derivative is wrong if it misses by this share, beyond what two differences allow.
_TOLERANCE = 0.01
_ROUNDING = 1e-12


def compared(model: FunctionModel, theta: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """Mark the columns that each entry of one theta moves, and the cut entries.

    Autograd does not see a value that went through `torch.tensor`, `math` or `detach`.
    """
    leaf = theta.clone().requires_grad_()
    traced = model.values(leaf)
    values, at = finite(host(traced)[0]), host(theta)[0]
    reach, is_cut = np.zeros((len(at), values.shape[1]), bool), np.zeros(len(at), bool)
    size = np.linalg.norm(values)
    for j, slope in enumerate(host(s)[0] for s in derivatives(traced, leaf)):
        step = _STEP * np.fmin(abs(at[j]) or 1, size / np.linalg.norm(finite(slope)))
        steps, along = (step, -step, 2 * step, -2 * step), np.arange(len(at)) == j
        mean, doubt = _differences(model, theta, values, along, steps)
        reach[j] = (finite(mean) != 0).any(0)
        miss = finite(np.maximum(abs(mean - slope) - doubt, 0))
        length = max(np.linalg.norm(finite(a)) for a in (mean, slope))
        is_cut[j] = np.linalg.norm(miss) > _TOLERANCE * length
    return reach, is_cut


def is_cut_towards(model: FunctionModel, theta: Tensor, target: Tensor) -> bool:
    """Compare along one line, which needs one gradient and stays in any convex set."""
    leaf = theta.clone().requires_grad_()
    traced, direction = model.values(leaf), host(target - theta)[0]
    values, steps = host(traced)[0], (_STEP, 2 * _STEP)
    mean, doubt = _differences(model, theta, values, direction, steps)
    probe = np.where(doubt < _TOLERANCE * abs(mean), mean, 0.0)
    gradient = host(pull_back(traced, leaf, beside(probe, theta).to(traced.dtype)))[0]
    squares = np.vdot(probe, probe)
    return bool(abs(gradient @ direction - squares) > 2 * _TOLERANCE * squares)


def warn_of_cut(function: str, names: str, may_replace: bool) -> bool:
    """Warn if there are names of cut parameters. Tell whether to use differences."""
    if names:
        sequel = (
            "Finite differences are used instead, which are accurate to about seven "
            "digits."
            if may_replace
            else "The fit has followed the wrong derivative."
        )
        warn(
            f"The derivative of {function} by {names} from autograd disagrees with "
            "finite differences. torch.tensor, math, float and detach break autograd: "
            f"use torch.stack and torch's functions. {sequel}",
            BasisWarning,
        )
    return bool(names) and may_replace


def _differences(
    model: FunctionModel, theta: Tensor, values: Any, along: Any, steps: Any
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean of two differences within the bounds, and its uncertainty."""
    slopes: list[np.ndarray] = []
    for step in steps:
        moved = theta + beside(step * along, theta)
        if len(slopes) < 2 and (model.clip is None or model.clip(moved).equal(moved)):
            slopes.append((host(model.values(moved))[0] - values) / step)
    first, second = slopes if len(slopes) == 2 else (np.nan * values,) * 2
    rounding = _ROUNDING * abs(values) / steps[0]
    return (first + second) / 2, 2 * abs(first - second) + rounding
