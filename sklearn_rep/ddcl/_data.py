"""The rows that are trained on, with their neighbour graph."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from .. import _core
from ._graph import Graph, neighbor_graph, walks

N_PRINCIPAL = 50

_MAX_ROWS = 100_000
_MAX_EDGES = 20_000_000
_EMBED_ROWS = 1024


@dataclass(frozen=True)
class TrainingSet:
    """A sample of `rows`. Indices, in the graph too, count within that sample.

    `points` holds the sample's first principal components, on the host.
    """

    rows: _core.Rows
    sample: np.ndarray
    points: np.ndarray
    graph: Graph | None

    @classmethod
    def build(cls, rows: _core.Rows, n_neighbors: int, random: _core.Random) -> Self:
        """Draw the sample and link its rows; without neighbours there is no graph."""
        sample = random.subset(len(rows), _MAX_ROWS)
        if len(sample) * min(n_neighbors, len(sample)) > _MAX_EDGES:
            raise ValueError(
                f"n_neighbors={n_neighbors} gives more than {_MAX_EDGES:,} edges. "
                f"Use at most {_MAX_EDGES // len(sample)} for this X."
            )
        narrow = rows
        if rows.width > N_PRINCIPAL:
            scaling = _core.add_pca(rows.source, rows.scaling, N_PRINCIPAL, random)
            narrow = _core.Rows(rows.source, scaling, rows.device)
        parts = _core.row_slices(len(sample), rows.source.shape[1])
        points = torch.cat([narrow[torch.from_numpy(sample[part])] for part in parts])
        graph = None
        if n_neighbors > 0 and len(sample) > 1:
            graph = neighbor_graph(points, n_neighbors, random)
        return cls(rows, sample, _core.to_numpy(points), graph)

    def take(self, index: Tensor | np.ndarray) -> Tensor:
        """Return some rows as the encoder sees them, on the device."""
        return self.rows[torch.from_numpy(self.sample[np.asarray(index)])]

    def batches(self, batch_size: int, random: _core.Random) -> Iterator[Tensor]:
        """Yield indices. With a graph, a neighbour of each row follows the batch."""
        if self.graph is None:
            return _core.shuffled_batches(len(self.sample), batch_size, random)
        return walks(self.graph, batch_size, random)

    def embed(self, encoder: nn.Module, index: np.ndarray) -> Iterator[np.ndarray]:
        """Yield the features of some rows, by chunks."""
        encoder = encoder.to(self.rows.device).eval()
        for start in range(0, len(index), _EMBED_ROWS):
            with torch.no_grad():
                features = encoder(self.take(index[start : start + _EMBED_ROWS]))
            yield _core.to_numpy(features)
