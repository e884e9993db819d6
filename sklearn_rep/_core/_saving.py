"""The saved form of an estimator: its attributes as arrays, with a format number."""

import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ._device import to_numpy

FORMAT = 1


def pack(attributes: dict[str, Any]) -> dict[str, Any]:
    """Return the state to save. A user's modules are saved with arrays for tensors."""
    modules = {
        name: _pack_module(value)
        for name, value in attributes.items()
        if isinstance(value, nn.Module)
    }
    plain = {name: value for name, value in attributes.items() if name not in modules}
    return {**plain, "_format": FORMAT, "_modules": modules}


def unpack(state: dict[str, Any], owner: str) -> dict[str, Any]:
    """Return the attributes of a saved state. A new format adds its migration here."""
    attributes = dict(state)
    found = attributes.pop("_format", None)
    if found != FORMAT:
        raise ValueError(
            f"This {owner} was saved in format {found!r}, but this version of "
            f"sklearn-rep reads only format {FORMAT}. Upgrade sklearn-rep to load it."
        )
    modules = attributes.pop("_modules")
    return attributes | {name: _unpack_module(**m) for name, m in modules.items()}


def _pack_module(module: nn.Module) -> dict[str, Any]:
    """Copy a module with each tensor replaced, so that loading needs no device.

    Nothing is hidden in a nested pickle: skops can still show every type to its user.
    """
    tensors: dict[int, Tensor] = {}
    for layer in module.modules():
        held = [*layer.parameters(False), *layer.buffers(False), *vars(layer).values()]
        tensors |= {id(t): t for t in held if isinstance(t, Tensor)}
    slots = {
        key: {
            "values": to_numpy(t.float() if t.dtype == torch.bfloat16 else t),
            "dtype": str(t.dtype).removeprefix("torch."),
            "parameter": isinstance(t, nn.Parameter),
            "requires_grad": t.requires_grad,
        }
        for key, t in tensors.items()
        if not nn.parameter.is_lazy(t)
    }
    marks = {key: _Slot(position) for position, key in enumerate(slots)}
    return {"skeleton": copy.deepcopy(module, marks), "slots": list(slots.values())}


class _Slot:
    """The place of a tensor in a saved module. Saved models name this class."""

    def __init__(self, position: int) -> None:
        self.position = position

    def __deepcopy__(self, memo: dict[Any, Any]) -> Tensor:
        return memo["tensors"][self.position]


def _unpack_module(skeleton: nn.Module, slots: list[dict[str, Any]]) -> nn.Module:
    tensors = []
    for slot in slots:
        tensor = torch.from_numpy(np.array(slot["values"]))
        tensor = tensor.to(getattr(torch, slot["dtype"]))
        if slot["parameter"]:
            tensor = nn.Parameter(tensor, slot["requires_grad"])
        tensors.append(tensor)
    memo: dict[Any, Any] = {"tensors": tensors}
    return copy.deepcopy(skeleton, memo)
