"""The boundary between arrays and tensors."""

from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

CPU = torch.device("cpu")


def to_tensor(
    array: Any, device: torch.device = CPU, dtype: torch.dtype = torch.float32
) -> Tensor:
    """Copy a dense array of any layout to a contiguous tensor."""
    return torch.from_numpy(np.array(array, order="C")).to(device, dtype)


def to_numpy(tensor: Tensor) -> np.ndarray:
    """Copy a tensor on any device to an array that shares no memory with it."""
    return tensor.numpy(force=True).copy()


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
