"""The choice of a device."""

import itertools
import os
from collections.abc import Mapping
from typing import Any

import torch
from torch import distributed, nn

from ...exceptions import EfficiencyWarning
from .._team import current_team
from .._tensors import CPU, float64_device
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
        if fault := _fault_of(gpu := _own_gpu()):
            message = f"device='auto' takes the CPU, because the GPU {fault}."
            warn(message, EfficiencyWarning)
        return CPU if fault else gpu
    is_any_gpu = str(name) == "cuda" and torch.cuda.is_available()
    name = _own_gpu() if is_any_gpu else name
    if name != "cpu" and (fault := _fault_of(name)):
        if fall_back:
            return CPU
        raise ValueError(
            f"device={name!r} {fault}. Use 'auto', 'cpu', 'mps', or 'cuda:N' for one "
            f"of the {torch.cuda.device_count()} CUDA device(s) that torch "
            f"{torch.__version__} sees."
        )
    # Ranks add up the statistics of their batches in float64.
    return float64_device(torch.device(name)) if current_team() else torch.device(name)


def _own_gpu() -> torch.device:
    """Return torch's current GPU. A rank that has set none gets its local rank's."""
    if not (distributed.is_available() and distributed.is_initialized()):
        return torch.device("cuda")
    place = int(os.environ.get("LOCAL_RANK", distributed.get_rank()))
    chosen = torch.cuda.current_device() if torch.cuda.is_initialized() else 0
    return torch.device("cuda", chosen or place % torch.cuda.device_count())


def _fault_of(name: str | torch.device) -> str | None:
    """Compute on a device, as a visible GPU may be full, or too old for this torch."""
    try:
        torch.ones(1, dtype=torch.float32, device=name).neg().cpu()
    except (RuntimeError, AssertionError, ImportError, TypeError) as error:
        first_line = str(error).partition("\n")[0]
        return f"is not available ({first_line})"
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
