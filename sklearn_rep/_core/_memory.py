"""Work in parts whose size follows the free memory of a device."""

import math
from collections.abc import Callable, Iterator
from typing import TypeVar

import torch

Value = TypeVar("Value")

# A chunk that is sized for a CPU needs well under this, with all that is made from it.
_CHUNK_BYTES = 2**30
# Larger chunks would gain little speed, and the host has to prepare each of them.
_MAX_GROWTH = 32
# What one store of rows may take. The rest is for other stores and for the training.
_RESIDENT_SHARE = 0.25
# Apple's GPU, cuBLAS and cuDNN raise a plain RuntimeError.
_OUT_OF_MEMORY = "out of memory", "_ALLOC_FAILED", "_ALLOCATION_FAILED"


def free_bytes(device: torch.device) -> int:
    """Return how much more an accelerator can hold, counting torch's own spare room."""
    if device.type == "mps":
        return torch.mps.recommended_max_memory() - torch.mps.current_allocated_memory()
    backend = getattr(torch, device.type, None)
    if backend is None or not hasattr(backend, "mem_get_info"):
        return _CHUNK_BYTES
    spare = backend.memory_reserved(device) - backend.memory_allocated(device)
    return backend.mem_get_info(device)[0] + spare


def chunk_size(on_cpu: int, device: torch.device) -> int:
    """Scale the size of a chunk on a CPU to a device.

    The factor is a power of two, so that it seldom changes between two calls.
    """
    if device.type == "cpu":
        return max(on_cpu, 1)
    growth = 2 ** math.floor(math.log2(max(free_bytes(device), 1) / _CHUNK_BYTES))
    return max(int(on_cpu * min(growth, _MAX_GROWTH)), 1)


def resident_bytes(on_cpu: int, device: torch.device) -> int:
    """Return how much may be kept on a device for a whole fit."""
    return on_cpu if device.type == "cpu" else int(_RESIDENT_SHARE * free_bytes(device))


def is_out_of_memory(error: BaseException) -> bool:
    """Tell whether a device has refused to allocate."""
    return isinstance(error, torch.OutOfMemoryError) or (
        isinstance(error, RuntimeError) and any(s in str(error) for s in _OUT_OF_MEMORY)
    )


def in_parts(
    function: Callable[[slice], Value], n: int, size: int
) -> Iterator[tuple[slice, Value]]:
    """Yield slices that cover `n` items, each with its ``function(slice)``.

    Whenever memory runs out, the size is halved and the slice is tried again.
    """
    start = 0
    while True:
        part = slice(start, min(start + size, n))
        try:
            value = function(part)
        except RuntimeError as error:
            size = (part.stop - start) // 2
            if not (size and is_out_of_memory(error)):
                raise
            continue
        yield part, value
        if (start := part.stop) == n:
            return
