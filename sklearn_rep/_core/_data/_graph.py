"""The neighbour graph of the rows, and diffusion along it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np
import torch
from scipy import sparse

from .._random import Random
from .._tensors import to_numpy
from ._chunks import row_slices
from ._neighbors import nearest_neighbors
from ._rows import Rows

# Symmetric weights between rows, which sum to 1.
Edges: TypeAlias = sparse.csr_array

# Neighbours are sought on this many principal axes. Further ones add more noise than
# signal to a distance, and the cost of the search grows with them.
GRAPH_AXES = 50
# Two rows that each list the other share a cluster more often than a one-sided pair.
_MUTUAL_FACTOR = 3


@dataclass(frozen=True)
class NeighborGraph:
    """The nearest rows of each row in a sample. Indices count within that sample."""

    sample: np.ndarray  # the positions of its rows in X
    points: np.ndarray  # those rows, in the space that was searched
    nearest: np.ndarray  # (n, k), nearest first; k is 0 for one row

    @classmethod
    def build(
        cls,
        rows: Rows,
        n_neighbors: int,
        random: Random,
        *,
        max_rows: int,
        whitening: float = 0.0,
    ) -> Self:
        """Draw at most `max_rows` rows, and link them on their first principal axes.

        `whitening`, from 0 to 1, evens out those axes, so that a few strong ones such
        as overall brightness do not decide who is near.
        """
        X = rows.source
        space = rows.preprocessor.with_pca(X, GRAPH_AXES, random).whitened(X, whitening)
        narrow = rows.through(space)
        sample = random.subset(len(rows), max_rows)
        parts = row_slices(len(sample), space.cells_per_row(X))
        points = torch.cat([narrow[torch.from_numpy(sample[part])] for part in parts])
        nearest = np.empty((len(sample), 0), dtype=np.int64)
        if n_neighbors > 0 and len(sample) > 1:
            nearest = nearest_neighbors(points, n_neighbors, random).numpy()
        return cls(sample, to_numpy(points), nearest)

    def edges(self, *, by_rank: bool) -> Edges | None:
        """Return the weights of the links, or None if there are no links.

        With `by_rank` the r-th neighbour weighs 1 / r, and mutual ones count more.
        """
        n, k = self.nearest.shape
        if k == 0:
            return None
        weights = np.tile(1 / np.arange(1, k + 1) if by_rank else np.ones(k), n)
        starts = k * np.arange(n + 1)
        directed = Edges((weights, self.nearest.flatten(), starts), shape=(n, n))
        both = directed + directed.T
        if by_rank:
            is_mutual = directed.multiply(directed.T).sign()
            both = both + (_MUTUAL_FACTOR - 1) * both.multiply(is_mutual)
        return Edges(both / both.sum())


def transitions(edges: Edges) -> Edges:
    """Return the probabilities of one step of a random walk."""
    return Edges(sparse.diags_array(1 / edges.sum(axis=1)) @ edges).astype(np.float32)


def diffuse(
    steps: Edges, values: np.ndarray, n_steps: int, stay: float = 0.0
) -> np.ndarray:
    """Average columns over random walks, in which staying has the odds `stay`."""
    for _ in range(n_steps):
        values = steps @ values + stay * values
    return values


def diffusion_maps(
    steps: Edges, noise: np.ndarray, lengths: Iterable[int], stay: float = 0.0
) -> Iterator[np.ndarray]:
    """Diffuse random columns further by each of `lengths`; yield rows of unit length.

    Two rows end up close where random walks from them reach the same places.
    """
    for n_steps in lengths:
        noise = diffuse(steps, noise, n_steps, stay)
        noise -= noise.mean(axis=0)
        noise /= np.abs(noise).max() or 1
        yield noise / (np.linalg.norm(noise, axis=1, keepdims=True) + 1e-12)
