"""The weights of the rows, as the batches get them."""

import numpy as np
import torch
from torch import Tensor

from .._tensors import to_tensor


class RowWeights:
    """Weights with a mean of 1 over the training rows, and over those held out."""

    def __init__(
        self,
        weights: np.ndarray | None,
        held_out: np.ndarray | None,
        device: torch.device,
    ) -> None:
        self.values = None
        if weights is None:
            return
        is_held_out = np.zeros(len(weights), dtype=bool)
        parts = {"training": ~is_held_out}
        if held_out is not None:
            is_held_out[held_out] = True
            parts = {"training": ~is_held_out, "held-out": is_held_out}
        scaled = np.array(weights, dtype=np.float64)
        for name, rows in parts.items():
            if not scaled[rows].any():
                raise ValueError(f"sample_weight is zero for all the {name} rows.")
            scaled[rows] /= scaled[rows].mean()
        self.values = to_tensor(scaled, device, torch.float64)

    def of(self, batch: Tensor) -> tuple[Tensor, ...]:
        """Return what an objective gets after a batch: its weights, or nothing."""
        if self.values is None:
            return ()
        index = batch.flatten().to(self.values.device, non_blocking=True)
        return (self.values.index_select(0, index).view(batch.shape),)
