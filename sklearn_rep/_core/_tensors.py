"""The boundary between arrays and tensors."""

from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

CPU = torch.device("cpu")


def sent(
    tensor: Tensor, device: torch.device, dtype: torch.dtype | None = None
) -> Tensor:
    """Move a tensor of the host to a device, without waiting for its earlier work.

    Apple's GPU is waited for, or it could read the memory after that has been freed
    (pytorch issue 189690).
    """
    if device.type == "cpu":
        return tensor.to(device, dtype)
    return tensor.to(dtype=dtype).to(device, non_blocking=device.type != "mps")


def to_tensor(
    array: Any, device: torch.device = CPU, dtype: torch.dtype = torch.float32
) -> Tensor:
    """Copy a dense array of any layout to a contiguous tensor."""
    return sent(torch.from_numpy(np.array(array, order="C")), device, dtype)


def to_numpy(tensor: Tensor) -> np.ndarray:
    """Copy a tensor on any device to an array that shares no memory with it."""
    return tensor.numpy(force=True).copy()


def to_arrays(*tensors: Tensor) -> list[np.ndarray]:
    """Read some tensors of one device, with one wait for each dtype among them.

    Marks travel with the first tensor. On a CPU the arrays share their memory.
    """
    if all(tensor.is_cpu for tensor in tensors):
        return [tensor.numpy(force=tensor.requires_grad) for tensor in tensors]
    carried = [t.to(tensors[0].dtype) if t.dtype == torch.bool else t for t in tensors]
    parts = {}
    for dtype in {tensor.dtype for tensor in carried}:
        alike = [t.detach().flatten() for t in carried if t.dtype == dtype]
        ends = np.cumsum([len(values) for values in alike])
        parts[dtype] = iter(np.split(torch.cat(alike).numpy(force=True), ends[:-1]))
    arrays = (next(parts[tensor.dtype]).reshape(tensor.shape) for tensor in carried)
    return [
        array.astype(bool) if tensor.dtype == torch.bool else array
        for array, tensor in zip(arrays, tensors, strict=True)
    ]


def to_floats(*values: Any) -> list[float]:
    """Read some numbers, of which those on a device are waited for together."""
    remote = [v for v in values if isinstance(v, Tensor) and not v.is_cpu]
    if not remote:
        return list(map(float, values))
    read = dict(zip(map(id, remote), to_arrays(*remote), strict=True))
    return [read[id(v)].item() if id(v) in read else float(v) for v in values]


def float64_device(device: torch.device) -> torch.device:
    """Return the device, or the CPU if it has no float64, as Apple's GPU has not."""
    if device.type not in ("cpu", "cuda"):
        try:
            torch.empty(0, dtype=torch.float64, device=device)
        except TypeError:
            return CPU
    return device


def in_float64(tensor: Tensor) -> Tensor:
    """Return a tensor in float64, on the CPU if its device cannot hold that."""
    return tensor.to(float64_device(tensor.device)).double()


def from_tensor(data: Any) -> Any:
    """Return a torch tensor as numpy or scipy data, and anything else as it is."""
    if not isinstance(data, Tensor):
        return data
    data = data.detach().cpu()
    if data.dtype == torch.bfloat16:
        data = data.float()
    if data.layout == torch.strided:
        return data.numpy()
    data = data.to_sparse_coo().coalesce()
    cells = data.values().numpy(), tuple(data.indices().numpy())
    return sparse.coo_array(cells, shape=tuple(data.shape))


def identity_like(matrix: Tensor) -> Tensor:
    """Return the identity with the size, dtype and device of square matrices."""
    return torch.eye(matrix.shape[-1], dtype=matrix.dtype, device=matrix.device)
