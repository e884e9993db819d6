"""A copy of something of the user's that cannot change, and needs no device."""

import copy
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from .._tensors import CPU, to_numpy


class _Slot:
    """The place of a tensor in a frozen object. Saved models name this class."""

    def __init__(self, position: int) -> None:
        self.position = position

    def __deepcopy__(self, memo: dict[Any, Any]) -> Tensor:
        return memo["tensors"][self.position]


class Frozen:
    """An object with arrays in place of its tensors. Saved models name this class.

    Nothing is hidden in a nested pickle: skops can still show every type to its user.
    """

    def __init__(self, skeleton: Any, slots: list[dict[str, Any]] | None) -> None:
        self.skeleton = skeleton
        self.slots = slots  # None: `skeleton` is the object itself

    @classmethod
    def of(cls, value: Any, blank: Iterable[Tensor] = ()) -> Self:
        """Copy a module, a callable, a tensor, or a container of them.

        The tensors in `blank` come back as zeros: their values are saved elsewhere.
        """
        blank_ids = set(map(id, blank))
        tensors = {id(tensor): tensor for tensor in tensors_in(value)}
        marks = {key: _Slot(position) for position, key in enumerate(tensors)}
        slots = [_describe(t, key in blank_ids) for key, t in tensors.items()]
        try:
            skeleton = copy.deepcopy(value, marks)
        except (TypeError, RuntimeError, copy.Error):
            # Such as a method of an object with an open file: it is kept as it is.
            return cls(value, None)
        for module in _parametrized(marks.values()):
            # torch makes its class and these hooks on the fly, so none can be saved.
            module.__class__ = parametrize.type_before_parametrizations(module)
            module._load_state_dict_pre_hooks.clear()
        return cls(skeleton, slots)

    def thaw(self, device: torch.device = CPU) -> Any:
        """Return the object, with new tensors on `device`."""
        if self.slots is None:
            return self.skeleton
        with torch.inference_mode(False):
            tensors = [_rebuild(slot, device) for slot in self.slots]
            memo: dict[Any, Any] = {"tensors": tensors}
            value = copy.deepcopy(self.skeleton, memo)
        for module in _parametrized(memo.values()):
            parametrize._inject_new_class(module)
            for name in module.parametrizations:
                parametrize._inject_property(module, name)
        return value

    def __deepcopy__(self, memo: dict[Any, Any]) -> Self:
        return self


def _parametrized(copies: Iterable[Any]) -> list[Any]:
    modules = (each for each in copies if isinstance(each, nn.Module))
    return list(filter(parametrize.is_parametrized, modules))


def copied_module(module: Any) -> Any:
    """Copy a module, also if a weight is computed from others, as by `weight_norm`."""
    computed = {id(t): t.detach().clone() for t in tensors_in(module) if not t.is_leaf}
    return copy.deepcopy(module, computed)


def tensors_in(value: Any, seen: set[int] | None = None) -> Iterator[Tensor]:
    """Yield the tensors with values in modules and containers, however deep."""
    if isinstance(value, Tensor):
        if not (nn.parameter.is_lazy(value) or value.is_meta or value.is_quantized):
            yield value
        return
    parts = vars(value) if isinstance(value, nn.Module) else value
    seen = set() if seen is None else seen
    if isinstance(parts, Mapping | list | tuple) and id(parts) not in seen:
        seen.add(id(parts))
        for part in parts.values() if isinstance(parts, Mapping) else parts:
            if not isinstance(part, int | float | str):  # a matrix may be a long list
                yield from tensors_in(part, seen)


def _describe(tensor: Tensor, is_blank: bool) -> dict[str, Any]:
    slot: dict[str, Any] = {
        "shape": list(tensor.shape),
        "dtype": str(tensor.dtype).removeprefix("torch."),
        "parameter": isinstance(tensor, nn.Parameter),
        "requires_grad": tensor.requires_grad,
    }
    if is_blank:
        return slot
    if tensor.layout != torch.strided:
        tensor = tensor.detach().to_sparse_coo().coalesce()
        slot["indices"] = to_numpy(tensor.indices())
        tensor = tensor.values()
    is_foreign = tensor.dtype == torch.bfloat16  # numpy has no such dtype
    return slot | {"values": to_numpy(tensor.float() if is_foreign else tensor)}


def _rebuild(slot: dict[str, Any], device: torch.device) -> Tensor:
    values = np.array(slot["values"]) if "values" in slot else np.zeros(slot["shape"])
    tensor = torch.from_numpy(values)
    if "indices" in slot:
        indices = torch.from_numpy(np.array(slot["indices"]))
        tensor = torch.sparse_coo_tensor(
            indices, tensor, slot["shape"], check_invariants=True
        )
    tensor = tensor.to(device, getattr(torch, slot["dtype"]))
    return nn.Parameter(tensor, slot["requires_grad"]) if slot["parameter"] else tensor
