"""The weights of the rows, as the batches get them."""

import numpy as np
import torch
from torch import Tensor

from .._tensors import float64_device, sent, to_tensor


class RowWeights:
    """Weights with a mean of 1, on the device."""

    def __init__(self, weights: np.ndarray | None, device: torch.device) -> None:
        self.values = None
        if weights is not None:
            dtype = torch.float64 if float64_device(device) == device else torch.float32
            self.values = to_tensor(weights / weights.mean(), device, dtype)

    def of(self, batch: Tensor) -> tuple[Tensor, ...]:
        """Return what an objective gets after a batch: its weights, or nothing."""
        if self.values is None:
            return ()
        index = sent(batch.flatten(), self.values.device)
        return (self.values.index_select(0, index).view(batch.shape),)
