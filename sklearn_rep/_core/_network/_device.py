"""The choice of a device."""

import torch

from .._tensors import CPU

# With fewer values than this in X, launching kernels costs more than they save.
MIN_CELLS_FOR_GPU = 1_000_000


def choose_device(
    name: str | torch.device, n_cells: int, *, fall_back: bool = False
) -> torch.device:
    """Return the device that `name` stands for, for an input of `n_cells` values.

    An absent device is an error, unless `fall_back` asks for the CPU in its place:
    a saved model must predict on a machine without the GPU that trained it.
    """
    if name == "auto":
        worthwhile = n_cells >= MIN_CELLS_FOR_GPU and torch.cuda.is_available()
        return torch.device("cuda") if worthwhile else CPU
    if name == "cpu":
        return CPU
    try:
        device = torch.device(name)
        torch.zeros(1, device=device).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        if fall_back:
            return CPU
        raise ValueError(
            f"device={name!r} is not available: torch {torch.__version__} sees "
            f"{torch.cuda.device_count()} CUDA device(s). Use 'auto', 'cpu', or "
            "'cuda:N' for a GPU that is present."
        ) from error
    return device
