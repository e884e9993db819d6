"""The pairs of the neighbour term, drawn from the links of the graph."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from ... import _core
from ..._core import Edges

# A link is drawn from a table of this many equal slices of a row's weight, which needs
# no search and resolves an edge to under 2% of that weight.
_SLICES = 64
_BATCHES_PER_DRAW = 16  # spreads the overhead of numpy's calls


def linked_pairs(
    graph: Edges, starts: np.ndarray, batch_size: int, random: _core.Random
) -> Iterator[Tensor]:
    """Yield batches without end: some of `starts`, then a neighbour of each."""
    cumulative = np.concatenate([[0], np.cumsum(graph.data)])
    low = cumulative[graph.indptr[:-1], None]
    high = cumulative[graph.indptr[1:], None]
    marks = low + (high - low) * (np.arange(_SLICES) + 0.5) / _SLICES
    next_row = graph.indices[np.searchsorted(cumulative, marks) - 1]
    del marks
    shape = _BATCHES_PER_DRAW, batch_size
    while True:
        first = starts[random.numpy.integers(len(starts), size=shape)]
        last = next_row[first, random.numpy.integers(_SLICES, size=shape)]
        yield from torch.from_numpy(np.hstack([first, last]))
