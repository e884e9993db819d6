"""Training rows as tensors, and their batches."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from .._memory import is_out_of_memory, resident_bytes
from .._random import Random
from .._tensors import CPU, sent, to_tensor
from ._blocks import Blocks, places_among
from ._chunks import by_chunks, row_slices
from ._preprocessor import Preprocessor
from ._sparse import SparseBatch, lay_out_by_column, stays_sparse

# Larger data stays where it is, and each batch is read from there. This is for a copy
# on the host, which saves only the preprocessing. A GPU gives a share of its memory.
MAX_RESIDENT_BYTES = 2**28


class Rows:
    """The preprocessed rows of a validated X, on a device.

    `rows[index]` takes a slice or a one-dimensional index tensor on the host. The
    result may be a view: do not change it in place.

    Token ids and other whole numbers take an integer `dtype`. No preprocessor is then
    fitted, and they stay as they are.
    """

    def __init__(
        self,
        X: Any,
        preprocessor: Preprocessor | None = None,
        device: torch.device = CPU,
        dtype: torch.dtype = torch.float32,
    ) -> None:
        if preprocessor is None and not dtype.is_floating_point:
            preprocessor = Preprocessor(np.zeros(X.shape[1]))
        self.source = X
        self.preprocessor = preprocessor or Preprocessor.fit(X)
        self.device = device
        self.dtype = dtype
        self.width = self.preprocessor.width
        self._kept = np.empty(0, np.intp), X

    def __len__(self) -> int:
        return self.source.shape[0]

    def __getitem__(self, index: Tensor | slice) -> Tensor:
        if self._resident is None:
            is_slice = isinstance(index, slice)
            return self.convert(self.source[index] if is_slice else self.raw(index))
        if isinstance(index, slice):
            return self._resident[index]
        return self._resident.index_select(0, sent(index, self.device))

    def keep(self, index: np.ndarray) -> None:
        """Say that these rows, in rising order, will be read after every epoch."""
        if isinstance(self.source, Blocks) and 0 < len(index) <= self.source.most_held:
            self._kept = index, np.asarray(self.source[index])

    def raw(self, index: Any) -> Any:
        """Return some rows of the matrix as they are."""
        index, (kept, rows) = np.asarray(index), self._kept
        places = places_among(kept, index)
        return self.source[index] if places is None else rows[places]

    @cached_property
    def _resident(self) -> Tensor | None:
        """All rows on the device, if they are dense and fit."""
        size = self.dtype.itemsize * len(self) * self.width
        is_sparse = (
            sparse.issparse(self.source) and self.preprocessor.projection is None
        )
        if is_sparse or size > resident_bytes(MAX_RESIDENT_BYTES, self.device):
            return None
        if self.device.type == "cpu":
            return self.convert(self.source)
        try:
            rows = torch.empty(
                len(self), self.width, dtype=self.dtype, device=self.device
            )
        except RuntimeError as error:  # Another process may have taken the room.
            if is_out_of_memory(error):
                return None
            raise
        # The host may have less memory than the device.
        for part in row_slices(len(self), self.preprocessor.cells_per_row(self.source)):
            rows[part] = self.convert(self.source[part])
        return rows

    def convert(self, X: Any) -> Tensor:
        """Preprocess other rows that are in the user's units."""
        name = str(self.dtype).removeprefix("torch.")
        dtype = "float32" if name == "bfloat16" else name  # which numpy does not have
        width = self.preprocessor.cells_per_row(X)
        values = torch.from_numpy(by_chunks(self.preprocessor, X, width, dtype))
        return sent(values, self.device, self.dtype)

    def feeding(self, layer: nn.Module | None) -> Callable[[Tensor], Any]:
        """Return a function from row indices to the batch for a network.

        `layer` is the network's first, if that is a linear layer of ours. Wide sparse
        rows then stay sparse, and the layer is laid out for them.
        """
        if not (
            isinstance(layer, nn.Linear)
            and stays_sparse(self.source, self.preprocessor)
        ):
            return self.__getitem__
        lay_out_by_column(layer)
        return lambda index: SparseBatch(self.source[index.numpy()], self.preprocessor)

    def through(self, preprocessor: Preprocessor) -> "Rows":
        """Return the same rows under another preprocessor."""
        if preprocessor is self.preprocessor:
            return self
        return Rows(self.source, preprocessor, self.device, self.dtype)


def count_batches(n_rows: int, batch_size: int) -> int:
    """Count the batches of a pass; an odd row joins a batch and never stands alone."""
    return max(1, min(math.ceil(n_rows / batch_size), n_rows // 2))


def shuffled_batches(n_rows: int, batch_size: int, random: Random) -> Iterator[Tensor]:
    """Yield row indices on the host without end, in batches of nearly equal size."""
    n_batches = count_batches(n_rows, batch_size)
    while True:
        yield from random.permutation(n_rows).tensor_split(n_batches)


def shuffled_among(rows: np.ndarray, size: int, random: Random) -> Iterator[Tensor]:
    """Return endless shuffled batches of only these row indices."""
    index = to_tensor(rows, CPU, torch.int64)
    return (index[batch] for batch in shuffled_batches(len(rows), size, random))


def in_batches(rows: np.ndarray, batch_size: int) -> tuple[Tensor, ...]:
    """Return these row indices on the host, in order."""
    return to_tensor(rows, CPU, torch.int64).split(batch_size)
