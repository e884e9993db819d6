"""AdamW, its groups of parameters, and its state as arrays."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from .._tensors import to_numpy, to_tensor

Moments = list[dict[str, np.ndarray]]

# The defaults of torch.optim.AdamW.
_BETAS = (0.9, 0.999)
_EPSILON = 1e-8
_HALF = (torch.float16, torch.bfloat16)


def parameter_groups(factors: Mapping[nn.Module, float]) -> list[dict[str, Any]]:
    """Return a group for each module. A shared parameter goes with the first."""
    groups = []
    seen: set[Tensor] = set()
    for module, factor in factors.items():
        if params := [p for p in module.parameters() if p not in seen]:
            seen.update(params)
            groups.append({"params": params, "rate_factor": factor})
    return groups


class AdamW(torch.optim.Optimizer):
    """torch's AdamW update, optionally from `moments`.

    A group's rate is its "lr" times its "rate_factor". Schedules set only the first, so
    the groups keep their proportions even under one that names its own rates.

    A weight of half precision is updated through a float32 copy, as its own dtype would
    round small steps and squared gradients to 0.

    The methods of `torch.optim.AdamW` import torch's compiler, which would add about
    two seconds to the first fit of each process, every worker of a search included.
    """

    def __init__(
        self,
        params: Iterable[Any],
        lr: float,
        weight_decay: float = 0.0,
        moments: Moments | None = None,
    ) -> None:
        defaults = {"lr": lr, "betas": _BETAS, "weight_decay": weight_decay}
        super().__init__(params, defaults | {"rate_factor": 1.0})
        parameters = self._parameters
        fused = parameters[0].device.type in ("cpu", "cuda")
        for group in self.param_groups:
            group["fused"] = fused
        for position, p in enumerate(parameters):
            state = self.state[p]
            if p.dtype in _HALF:
                state["master"] = p.detach().float()
            counter = torch.zeros((), dtype=torch.float32)
            state["exp_avg"] = torch.zeros_like(state.get("master", p))
            state["exp_avg_sq"] = torch.zeros_like(state["exp_avg"])
            state["step"] = counter.to(p.device) if fused else counter
            for name, array in (moments[position] if moments else {}).items():
                state[name].copy_(to_tensor(array, dtype=state[name].dtype))

    @property
    def _parameters(self) -> list[Tensor]:
        return [p for group in self.param_groups for p in group["params"]]

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        params = list(param_group["params"])
        self.param_groups.append({**self.defaults, **param_group, "params": params})

    def set_rate(self, rate: float) -> None:
        """Set the rate that each group multiplies by its own factor."""
        for group in self.param_groups:
            group["lr"] = rate

    def zero_grad(self, set_to_none: bool = True) -> None:
        for p in self._parameters:
            p.grad = None

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            active = [p for p in group["params"] if p.grad is not None]
            rows = list(map(self._operands, active))
            values, gradients, means, squares = ([r[i] for r in rows] for i in range(4))
            adamw(
                values,
                gradients,
                means,
                squares,
                [],
                [self.state[p]["step"] for p in active],
                fused=group["fused"],
                amsgrad=False,
                beta1=group["betas"][0],
                beta2=group["betas"][1],
                lr=group["lr"] * group["rate_factor"],
                weight_decay=group["weight_decay"],
                eps=_EPSILON,
                maximize=False,
            )
            for p in active:
                if p.dtype in _HALF:
                    p.copy_(self.state[p]["master"])

    def _operands(self, p: Any) -> tuple[Tensor, ...]:
        """Return a weight, its gradient and its two running averages."""
        state = self.state[p]
        pair = (state["master"], p.grad.float()) if "master" in state else (p, p.grad)
        tensors = *pair, state["exp_avg"], state["exp_avg_sq"]
        # The fused update would copy a weight that is stored by columns, twice a step.
        is_by_columns = p.ndim == 2 and not p.is_contiguous()
        return tuple(t.T for t in tensors) if is_by_columns else tensors

    def moments(self) -> Moments:
        """Return the running averages, for a stream to go on from."""
        names = "exp_avg", "exp_avg_sq", "step"
        return [
            {name: to_numpy(self.state[p][name]) for name in names}
            for p in self._parameters
        ]
