"""A user's module as a function of a batch of rows and the named parameters."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from ..._core import ExactDerivatives, copied_module
from .._parameters._layout import Theta, as_theta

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
        self.dtype = working_dtype(module)
        with torch.inference_mode(False):
            self.module = copied_module(module).to(device, self.dtype).eval()

    def start(self) -> Theta:
        trained = self.module.named_parameters()
        return as_theta({name: value for name, value in trained if value.requires_grad})

    def __call__(self, X: Tensor, theta: dict[str, Tensor]) -> Tensor:
        values = {name: block.to(self.dtype) for name, block in theta.items()}
        with ExactDerivatives():
            return torch.func.functional_call(self.module, values, X.to(self.dtype))


def working_dtype(module: nn.Module) -> torch.dtype:
    """Return the precision in which a module is fitted."""
    if sum(parameter.numel() for parameter in module.parameters()) <= _MAX_PROMOTED:
        return torch.float64
    return torch.promote_types(next(module.parameters()).dtype, torch.float32)


def fixed_at(module: nn.Module, theta: Any, dtype: torch.dtype) -> Function:
    """Load theta into a module for good. Unlike a call, that is safe under threads."""
    module.to(dtype).eval().requires_grad_(False)
    for name, block in theta.items():
        parameter = module.get_parameter(name)
        parameter.copy_(parameter.new_tensor(block))
    return lambda X, _: module(X.to(dtype))
