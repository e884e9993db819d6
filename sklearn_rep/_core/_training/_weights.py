"""The weights of the rows, as the batches get them."""

import numpy as np
import torch
from torch import Tensor

from .._tensors import to_tensor


class RowWeights:
    """Weights with a mean of 1, on the device."""

    def __init__(self, weights: np.ndarray | None, device: torch.device) -> None:
        self.values = None
        if weights is not None:
            self.values = to_tensor(weights / weights.mean(), device, torch.float64)

    def of(self, batch: Tensor) -> tuple[Tensor, ...]:
        """Return what an objective gets after a batch: its weights, or nothing."""
        if self.values is None:
            return ()
        index = batch.flatten().to(self.values.device, non_blocking=True)
        return (self.values.index_select(0, index).view(batch.shape),)
