"""The choice of a device."""

import itertools
from collections.abc import Mapping
from typing import Any

import torch
from torch import nn

from ...exceptions import EfficiencyWarning
from .._tensors import CPU
from .._warnings import warn
from ._frozen import tensors_in

# With fewer values than this in X, launching kernels costs more than they save.
MIN_CELLS_FOR_GPU = 1_000_000


def choose_device(
    name: str | torch.device, n_cells: int, *, fall_back: bool = False
) -> torch.device:
    """Return the device that `name` stands for, for an input of `n_cells` values.

    An unusable device is an error, unless `fall_back` asks for the CPU in its place:
    a saved model must predict on a machine without the GPU that trained it.
    """
    if name == "auto":
        if n_cells < MIN_CELLS_FOR_GPU or not torch.cuda.is_available():
            return CPU
        if fault := _fault_of("cuda"):
            message = f"device='auto' takes the CPU, because the GPU {fault}."
            warn(message, EfficiencyWarning)
        return CPU if fault else torch.device("cuda")
    if name != "cpu" and (fault := _fault_of(name)):
        if fall_back:
            return CPU
        raise ValueError(
            f"device={name!r} {fault}. Use 'auto', 'cpu', or 'cuda:N' for one of the "
            f"{torch.cuda.device_count()} CUDA device(s) that torch "
            f"{torch.__version__} sees."
        )
    return torch.device(name)


def _fault_of(name: str | torch.device) -> str | None:
    """Compute on a device, as a visible GPU may be full, or too old for this torch."""
    faults = {
        torch.float32: "is not available",
        torch.float64: "has no float64, which every estimator here needs",
    }
    for dtype, fault in faults.items():
        try:
            torch.ones(1, dtype=dtype, device=name).neg().cpu()
        except (RuntimeError, AssertionError, ImportError, TypeError) as error:
            first_line = str(error).partition("\n")[0]
            return f"{fault} ({first_line})"
    return None


def is_users_code(value: Any) -> bool:
    """Tell whether a parameter holds a function or an object that we did not write."""
    if isinstance(value, Mapping):
        return any(map(is_users_code, value.values()))
    home = type(value).__module__.partition(".")[0]
    return not (value is None or isinstance(value, str) or home == "sklearn_rep")


def can_move(value: Any) -> bool:
    """Tell whether all tensors that a parameter may use can be put on a device."""
    if isinstance(value, nn.Module):
        known = set(map(id, itertools.chain(value.parameters(), value.buffers())))
        return known.issuperset(map(id, tensors_in(value)))
    return not is_users_code(value)
