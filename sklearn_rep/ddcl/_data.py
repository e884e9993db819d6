"""The rows that are trained on, with their neighbour graph."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from sklearn.utils import gen_batches
from torch import Tensor, nn

from .. import _core
from ._graph import walks

# More rows than this hardly move the clusters, and the graph's cost keeps growing.
_MAX_ROWS = 100_000
_MAX_EDGES = 20_000_000  # about a gigabyte, while the graph is built
_EMBED_ROWS = 1024  # bounds the memory of a network's activations


@dataclass(frozen=True)
class TrainingSet:
    """A sample of `rows`. Indices, in the graph too, count within that sample.

    `points` holds the sample's first principal components, on the host.
    """

    rows: _core.Rows
    sample: np.ndarray
    points: np.ndarray
    graph: _core.Edges | None

    @classmethod
    def build(cls, rows: _core.Rows, n_neighbors: int, random: _core.Random) -> Self:
        """Draw the sample and link its rows; without neighbours there is no graph."""
        n_rows = min(len(rows), _MAX_ROWS)
        if n_rows * min(n_neighbors, n_rows) > _MAX_EDGES:
            raise ValueError(
                f"n_neighbors={n_neighbors} gives more than {_MAX_EDGES:,} edges. "
                f"Use at most {_MAX_EDGES // n_rows} for this X."
            )
        found = _core.NeighborGraph.build(rows, n_neighbors, random, max_rows=_MAX_ROWS)
        return cls(rows, found.sample, found.points, found.edges(by_rank=True))

    def take(self, index: Tensor | np.ndarray) -> Tensor:
        """Return some rows as the encoder sees them, on the device."""
        return self.rows[torch.from_numpy(self.sample[np.asarray(index)])]

    def batches(self, batch_size: int, random: _core.Random) -> Iterator[Tensor]:
        """Yield indices. With a graph, a neighbour of each row follows the batch."""
        if self.graph is None:
            return _core.shuffled_batches(len(self.sample), batch_size, random)
        return walks(self.graph, batch_size, random)

    def embed(
        self,
        encoder: nn.Module,
        index: np.ndarray,
        head: Callable[[np.ndarray], np.ndarray] = np.asarray,
    ) -> np.ndarray:
        """Return the features of some rows, each chunk put through `head`."""
        encoder = encoder.to(self.rows.device).eval()
        parts = (index[part] for part in gen_batches(len(index), _EMBED_ROWS))
        with torch.no_grad():
            chunks = [head(_core.to_numpy(encoder(self.take(p)))) for p in parts]
        return np.concatenate(chunks)
