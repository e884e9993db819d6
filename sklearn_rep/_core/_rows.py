"""Training rows as float32 tensors."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from ._chunks import row_slices
from ._scaling import Scaling, apply_scaling, scaled_width

# Larger data stays where it is, and each batch is read from there.
MAX_RESIDENT_BYTES = {"cpu": 2**28, "accelerator": 2**31}


class Rows:
    """The preprocessed rows of a validated X, on a device.

    `rows[index]` takes a slice or a one-dimensional index tensor on the host. The
    result may be a view: do not change it in place.
    """

    def __init__(self, X: Any, scaling: Scaling, device: torch.device) -> None:
        self.source = X
        self.scaling = scaling
        self.device = device
        self.width = scaled_width(scaling)
        self._resident: Tensor | None = None
        limit = MAX_RESIDENT_BYTES["cpu" if device.type == "cpu" else "accelerator"]
        stays_sparse = sparse.issparse(X) and scaling["projection"] is None
        if not stays_sparse and 4 * len(self) * self.width <= limit:
            self._resident = self.tensor()

    def __len__(self) -> int:
        return self.source.shape[0]

    def __getitem__(self, index: Tensor | slice) -> Tensor:
        if self._resident is None:
            rows = index if isinstance(index, slice) else index.numpy()
            return self.convert(self.source[rows])
        if isinstance(index, slice):
            return self._resident[index]
        return self._resident.index_select(0, index.to(self.device, non_blocking=True))

    def convert(self, X: Any) -> Tensor:
        """Preprocess a few other rows that are in the user's units."""
        values = apply_scaling(X, self.scaling).astype(np.float32)
        return torch.from_numpy(values).to(self.device, non_blocking=True)

    def chunks(self) -> Iterator[Tensor]:
        """Yield all rows in order, a bounded number at a time."""
        return (self[rows] for rows in row_slices(len(self), self.width))

    def tensor(self) -> Tensor:
        """Return all rows at once. Meant for narrow rows, such as those after PCA."""
        if self._resident is not None:
            return self._resident
        values = np.empty((len(self), self.width), dtype=np.float32)
        width = self.width if sparse.issparse(self.source) else self.source.shape[1]
        for rows in row_slices(len(self), width):
            values[rows] = apply_scaling(self.source[rows], self.scaling)
        return torch.from_numpy(values).to(self.device)
