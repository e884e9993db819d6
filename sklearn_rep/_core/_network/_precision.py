"""Mixed precision: the products of a network in bfloat16, and all else in float32.

bfloat16 has the range of float32, so no loss has to be scaled.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor

_DEVICE_TYPE: ContextVar[str | None] = ContextVar("mixed_precision", default=None)
_FIRST_WITH_BFLOAT16 = 8  # the compute capability of NVIDIA's Ampere


def has_bfloat16(device: torch.device) -> bool:
    """Tell whether a device computes in bfloat16. To emulate it would be slow."""
    if device.type != "cuda":
        return False
    return torch.cuda.get_device_capability(device)[0] >= _FIRST_WITH_BFLOAT16


@contextmanager
def mixing(device: torch.device, is_asked: bool) -> Iterator[None]:
    """Say whether `autocast` is to lower the precision, if the device gains by it."""
    token = _DEVICE_TYPE.set(device.type if is_asked and has_bfloat16(device) else None)
    try:
        yield
    finally:
        _DEVICE_TYPE.reset(token)


def is_mixing() -> bool:
    """Tell whether `autocast` lowers the precision."""
    return _DEVICE_TYPE.get() is not None


def autocast() -> AbstractContextManager[Any]:
    """Return the context in which a network runs. Its loss is computed outside."""
    kind = _DEVICE_TYPE.get()
    return nullcontext() if kind is None else torch.autocast(kind, torch.bfloat16)


def restored(values: Tensor) -> Tensor:
    """Return what `autocast` has lowered in float32."""
    return values.float() if is_mixing() else values
