"""AdamW, and its state as arrays."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.optim.adamw import adamw

from .._tensors import to_numpy, to_tensor

Moments = list[dict[str, np.ndarray]]

# The defaults of torch.optim.AdamW.
_BETAS = (0.9, 0.999)
_EPSILON = 1e-8
_STATE = ("exp_avg", "exp_avg_sq", "step")


class AdamW(torch.optim.Optimizer):
    """torch's AdamW update for one group of parameters, optionally from `moments`.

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
        super().__init__(params, defaults)
        fused = self._parameters[0].device.type in ("cpu", "cuda")
        self.param_groups[0]["fused"] = fused
        for position, p in enumerate(self._parameters):
            counter = torch.zeros((), dtype=torch.float32)
            counter = counter.to(p.device) if fused else counter
            fresh = torch.zeros_like(p), torch.zeros_like(p), counter
            self.state[p] = dict(zip(_STATE, fresh, strict=True))
            for name, array in (moments[position] if moments else {}).items():
                self.state[p][name].copy_(to_tensor(array))

    @property
    def _parameters(self) -> list[Tensor]:
        return self.param_groups[0]["params"]

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        params = list(param_group["params"])
        self.param_groups.append({**self.defaults, **param_group, "params": params})

    def zero_grad(self, set_to_none: bool = True) -> None:
        for p in self._parameters:
            p.grad = None

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        group = self.param_groups[0]
        active = [p for p in self._parameters if p.grad is not None]
        tensors: list[tuple[Any, ...]] = [
            (p, p.grad, *(self.state[p][k] for k in _STATE[:2])) for p in active
        ]
        # The fused update would copy a weight that is stored by columns, twice a step.
        tensors = [
            tuple(t.T for t in row) if _by_columns(row[0]) else row for row in tensors
        ]
        values, gradients, means, squares = (
            [row[i] for row in tensors] for i in range(4)
        )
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
            lr=group["lr"],
            weight_decay=group["weight_decay"],
            eps=_EPSILON,
            maximize=False,
        )

    def moments(self) -> Moments:
        """Return the running averages, for a stream to go on from."""
        return [
            {name: to_numpy(value) for name, value in self.state[p].items()}
            for p in self._parameters
        ]


def _by_columns(tensor: Tensor) -> bool:
    return tensor.ndim == 2 and not tensor.is_contiguous()
