"""The rows that are trained on, with their neighbour graph."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from sklearn.preprocessing import normalize
from sklearn.utils import gen_batches
from torch import Tensor, nn

from ... import _core
from .._partition._graph import Graph
from ._pairs import linked_pairs

# Of very few distinct rows, a smaller batch could be all one row, and have no variance.
_MIN_EPOCH_ROWS = 32
_EMBED_ROWS = 1024  # at most, for the memory of a network's activations

# Learned features are whitened on this many axes, or a few strong ones, such as the
# outline of a garment, would decide who is near.
_FEATURE_AXES = 100
_FEATURE_ROWS = 4096  # from which the axes are found


@dataclass(frozen=True)
class TrainingSet:
    """The rows that a graph links, with any views. Indices count as in the graph."""

    rows: _core.Rows
    graph: Graph
    views: _core.Views | None = None

    def relinked(self, trunk: nn.Module, random: _core.Random) -> Self:
        """Return the same rows, with the graph of what a network makes of them."""
        sample = self.embed(trunk, random.subset(len(self), _FEATURE_ROWS))
        space = _core.Preprocessor.fit(sample).with_pca(sample, _FEATURE_AXES, random)
        if self.graph.n_neighbors:  # k-means alone needs the strong axes to stand out
            space = space.whitened(sample, 1.0)
        points = self.embed(trunk, np.arange(len(self)), space.as_float32)
        if space.projection is not None:
            points = normalize(points)
        on_device = torch.from_numpy(points).to(self.rows.device)
        return replace(self, graph=self.graph.relinked(on_device, random))

    def unlinked(self) -> Self:
        """Return the same rows without edges, for training with no neighbour term."""
        return replace(self, graph=replace(self.graph, edges=None))

    def __len__(self) -> int:
        return len(self.graph)

    @property
    def epoch_rows(self) -> int:
        """The rows of an epoch, which also bound a batch."""
        return max(len(self), 0 if self.graph.edges is None else _MIN_EPOCH_ROWS)

    @property
    def has_pairs(self) -> bool:
        """Whether a batch's second half holds a partner of each row in the first."""
        return self.graph.edges is not None or self.views is not None

    def take(self, index: Tensor | np.ndarray) -> Tensor:
        """Return some rows as the encoder sees them, on the device."""
        return self.rows[self._positions(index)]

    def viewed(self, index: Tensor) -> Tensor:
        """Return a batch's rows, each changed at random if there are views."""
        if self.views is None:
            return self.take(index)
        return self.views(self._positions(index))

    def _positions(self, index: Tensor | np.ndarray) -> Tensor:
        return torch.from_numpy(self.graph.neighbors.sample[np.asarray(index)])

    def batches(
        self, schedule: _core.Schedule, random: _core.Random
    ) -> Iterator[Tensor]:
        """Yield indices. A partner is a neighbour, or the row itself."""
        batches = self._batches(schedule.batch_size, random)
        source = self.rows.source
        return _core.read_ahead(source, batches, schedule.n_steps, self._positions)

    def _batches(self, batch_size: int, random: _core.Random) -> Iterator[Tensor]:
        if self.graph.edges is not None:
            starts = self.graph.neighbors.visits()
            return linked_pairs(self.graph.edges, starts, batch_size, random)
        if self.views is not None:
            return _core.same_row_pairs(len(self), batch_size, random)
        return _core.shuffled_batches(len(self), batch_size, random)

    def embed(
        self,
        encoder: nn.Module,
        index: np.ndarray,
        head: Callable[[np.ndarray], np.ndarray] = np.asarray,
    ) -> np.ndarray:
        """Return the features of some rows, each chunk put through `head`."""
        encoder = encoder.to(self.rows.device).eval()
        size = min(_EMBED_ROWS, _core.batch_rows(self.rows.width))
        parts = (index[part] for part in gen_batches(len(index), size))
        with torch.no_grad():
            chunks = [head(_core.to_numpy(encoder(self.take(p)))) for p in parts]
        return np.concatenate(chunks)
