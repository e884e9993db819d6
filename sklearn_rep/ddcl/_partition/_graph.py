"""The weighted neighbour graph of a sample of the rows."""

from dataclasses import dataclass, replace
from typing import Self

from torch import Tensor

from ... import _core

# More rows than this hardly move the clusters, and the graph's cost keeps growing.
_MAX_ROWS = 100_000
_MAX_EDGES = 20_000_000  # about a gigabyte, while the graph is built

# Where the order of the neighbours is mostly noise, a partition of a sharp graph would
# follow that noise. A broad graph links more rows, with weights that fall more slowly.
_MORE_NEIGHBORS = 10  # and at most twice as many
_SHARP_DECAY = 1.0
_BROAD_DECAY = 0.5


def _n_links(n_neighbors: int, is_broad: bool) -> int:
    return n_neighbors + (min(n_neighbors, _MORE_NEIGHBORS) if is_broad else 0)


@dataclass(frozen=True)
class Graph:
    """The distinct rows of a sample. Indices, in the edges too, count among those."""

    neighbors: _core.NeighborGraph
    edges: _core.Edges | None
    n_neighbors: int
    is_cosine: bool
    is_broad: bool

    @classmethod
    def build(
        cls,
        rows: _core.Rows,
        n_neighbors: int,
        n_clusters: int,
        is_cosine: bool,
        random: _core.Random,
    ) -> Self:
        """Draw the sample and link its rows; without neighbours there are no edges."""
        n_rows = min(len(rows), _MAX_ROWS)
        n_links = _n_links(n_neighbors, is_cosine)
        if n_rows * min(n_links, n_rows) > _MAX_EDGES:
            most = _MAX_EDGES // n_rows - (n_links - n_neighbors)
            raise ValueError(
                f"n_neighbors={n_neighbors} gives more than {_MAX_EDGES:,} edges. "
                f"Use at most {most} for this X."
            )
        neighbors = _core.NeighborGraph.build(
            rows,
            n_links,
            random,
            max_rows=_MAX_ROWS,
            n_clusters=n_clusters,
            rank_decay=_BROAD_DECAY if is_cosine else _SHARP_DECAY,
            n_axes=_core.graph_axes(is_cosine),
        )
        _core.keep_at_hand(rows.source, neighbors.sample)
        return cls(neighbors, neighbors.edges(), n_neighbors, is_cosine, is_cosine)

    def relinked(self, points: Tensor, random: _core.Random) -> Self:
        """Return the broad graph of the same rows at other `points`."""
        n_links = _n_links(self.n_neighbors, True)
        neighbors = self.neighbors.relinked(points, n_links, _BROAD_DECAY, random)
        return replace(
            self, neighbors=neighbors, edges=neighbors.edges(), is_broad=True
        )

    def __len__(self) -> int:
        return len(self.neighbors.sample)
