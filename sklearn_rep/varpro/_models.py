"""Each kind of basis as a function of a batch of rows and the named parameters."""

import copy
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from ._parameters import Theta, as_theta

Function = Callable[[Tensor, Any], Tensor]

# A module up to this size runs in float64. A larger one keeps its precision, for speed.
_MAX_PROMOTED = 10_000


class ModuleBasis:
    """A copy of the user's module, in evaluation mode so that rows stay apart."""

    def __init__(self, module: nn.Module, device: torch.device) -> None:
        if any(map(nn.parameter.is_lazy, module.parameters())):
            raise ValueError(
                "basis has lazy layers. Call it once, so that they get their size."
            )
        self.dtype = torch.float64
        if sum(parameter.numel() for parameter in module.parameters()) > _MAX_PROMOTED:
            self.dtype = torch.promote_types(
                next(module.parameters()).dtype, torch.float32
            )
        with torch.inference_mode(False):
            self.module = copy.deepcopy(module).to(device, self.dtype).eval()

    def start(self) -> Theta:
        trained = self.module.named_parameters()
        return as_theta({name: value for name, value in trained if value.requires_grad})

    def __call__(self, X: Tensor, theta: dict[str, Tensor]) -> Tensor:
        values = {name: block.to(self.dtype) for name, block in theta.items()}
        return torch.func.functional_call(self.module, values, X.to(self.dtype))

    def fixed_at(self, theta: dict[str, Any]) -> Function:
        """Load theta for good. Unlike a call, the result is safe under threads."""
        with torch.no_grad():
            for name, block in theta.items():
                parameter = self.module.get_parameter(name)
                parameter.copy_(parameter.new_tensor(block))
        self.module.requires_grad_(False)
        return lambda X, _: self.module(X.to(self.dtype))


def check_at_start(function: Function, X: Tensor, theta: Any, name: str) -> Tensor:
    """Return the basis or the offset at the start, once it is known to be usable."""
    try:
        values = function(X, theta)
    except Exception as error:
        if "numpy()" in str(error):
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
    if bad.any():
        row, column = bad.nonzero()[0].tolist()
        raise ValueError(
            f"{name} is not finite at the start: column {column} has NaN or infinity "
            f"where X is {X[row, :5].tolist()}. Choose another theta0, or rescale X."
        )
    return values.detach()


def check_rows_apart(
    function: Function, X: Tensor, theta: Any, values: Tensor, name: str
) -> None:
    """Warn if some rows alone give other values than they do among all rows."""
    rows = slice(len(X) // 3, min(len(X) // 3 + 16, 2 * len(X) // 3 + 1))
    if not values.numel():
        return
    try:
        alone = function(X[rows], theta).detach()
        allowed = torch.finfo(values.dtype).eps ** 0.4 * values.abs().amax(dim=0)
        if (
            alone.shape == values[rows].shape
            and ((alone - values[rows]).abs() <= allowed).all()
        ):
            return
    except (RuntimeError, IndexError, ValueError):
        pass  # It cannot take a subset at all, which is the same fault.
    warnings.warn(
        f"{name} gives other values on a subset of the rows. Each row must come from "
        "that row of X alone, or predictions and cross-validation will be wrong.",
        UserWarning,
        stacklevel=2,
    )
