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
# Of very few distinct rows, a smaller batch could be all one row, and have no variance.
_MIN_EPOCH_ROWS = 32
_EMBED_ROWS = 1024  # bounds the memory of a network's activations


@dataclass(frozen=True)
class TrainingSet:
    """The distinct rows of a sample. Indices, in the edges too, count among those."""

    rows: _core.Rows
    graph: _core.NeighborGraph
    edges: _core.Edges | None

    @classmethod
    def build(
        cls, rows: _core.Rows, n_neighbors: int, n_clusters: int, random: _core.Random
    ) -> Self:
        """Draw the sample and link its rows; without neighbours there are no edges."""
        n_rows = min(len(rows), _MAX_ROWS)
        if n_rows * min(n_neighbors, n_rows) > _MAX_EDGES:
            raise ValueError(
                f"n_neighbors={n_neighbors} gives more than {_MAX_EDGES:,} edges. "
                f"Use at most {_MAX_EDGES // n_rows} for this X."
            )
        found = _core.NeighborGraph.build(
            rows,
            n_neighbors,
            random,
            max_rows=_MAX_ROWS,
            n_clusters=n_clusters,
            by_rank=True,
        )
        return cls(rows, found, found.edges())

    def __len__(self) -> int:
        return len(self.graph.sample)

    @property
    def epoch_rows(self) -> int:
        """The rows of an epoch, which also bound a batch."""
        return max(len(self), min(len(self.graph.drawn), _MIN_EPOCH_ROWS))

    def take(self, index: Tensor | np.ndarray) -> Tensor:
        """Return some rows as the encoder sees them, on the device."""
        return self.rows[torch.from_numpy(self.graph.sample[np.asarray(index)])]

    def batches(self, batch_size: int, random: _core.Random) -> Iterator[Tensor]:
        """Yield indices. With a graph, a neighbour of each row follows the batch."""
        if self.edges is None:
            return _core.shuffled_batches(len(self), batch_size, random)
        return walks(self.edges, batch_size, random)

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
