"""Trying a user's basis or offset before the fit."""

from typing import Any

import torch
from torch import Tensor

from ..._core import warn
from ...exceptions import BasisWarning
from ._components import BuiltInBasis
from ._module import Function

# A few rows show whether they depend on the others, and cost next to nothing.
_TRIAL_ROWS = 16
# Sums in another order differ by rounding, so this share of the digits must agree.
_SHARE_OF_DIGITS = 0.4


def tried(function: Function, X: Tensor, theta: Any, name: str, seen: Any) -> Tensor:
    """Return the basis or the offset at the start, once it is known to be usable.

    It must be finite in the rows that are `seen`, or in all if that is None.
    """
    try:
        values = function(X, theta)
    except Exception as error:
        if "numpy()" in str(error) or "tensor to numpy" in str(error):  # CPU, GPU
            raise ValueError(
                f"{name} must compute with torch functions, such as torch.exp, and not "
                "with numpy's: its derivatives come from autograd."
            ) from error
        error.add_note(f"Raised by {name}, on a tensor X of shape {tuple(X.shape)}.")
        raise
    wanted = f"({len(X)}, n_basis)" if name == "basis" else f"({len(X)},)"
    if not isinstance(values, Tensor) or values.is_complex():
        found = values.dtype if isinstance(values, Tensor) else type(values).__name__
        raise ValueError(
            f"{name} must return a real torch tensor of shape {wanted}, got {found}."
        )
    fits = values.ndim == 2 if name == "basis" else values.shape[1:] in ((), (1,))
    if not fits or values.shape[:1] != X.shape[:1]:
        raise ValueError(
            f"{name} must return the shape {wanted}, got {tuple(values.shape)}."
        )
    bad = ~values.detach().isfinite().reshape(len(X), -1)
    bad = bad if seen is None else bad & seen[:, None]
    if bad.any():
        row, column = bad.nonzero()[0].tolist()
        raise ValueError(
            f"{name} is not finite at the start: column {column} has NaN or infinity "
            f"where X is {X[row, :5].tolist()}. Choose another theta0, or rescale X."
        )
    if not isinstance(function, BuiltInBasis):
        check_rows_apart(function, X, theta, values.detach().nan_to_num(0, 0, 0), name)
    return values.detach()


def check_rows_apart(
    function: Function, X: Tensor, theta: Any, values: Tensor, name: str
) -> None:
    """Warn if some rows alone give other values than they do among all rows."""
    rows = slice(len(X) // 3, min(len(X) // 3 + _TRIAL_ROWS, 2 * len(X) // 3 + 1))
    if not values.numel():
        return
    try:
        alone = function(X[rows], theta).detach().nan_to_num(0, 0, 0)
        allowed = torch.finfo(values.dtype).eps ** _SHARE_OF_DIGITS * values.abs().amax(
            dim=0
        )
        if (
            alone.shape == values[rows].shape
            and ((alone - values[rows]).abs() <= allowed).all()
        ):
            return
    except (RuntimeError, IndexError, ValueError):
        pass  # It cannot take a subset at all, which is the same fault.
    warn(
        f"{name} gives other values on a subset of the rows. Each row must come from "
        "that row of X alone, or predictions and cross-validation will be wrong.",
        BasisWarning,
    )
