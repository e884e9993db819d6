"""The weighted neighbour graph: building it, walking on it and scoring partitions."""

from collections.abc import Iterator
from typing import TypeAlias

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from .. import _core

Graph: TypeAlias = sparse.csr_array

_MUTUAL_FACTOR = 3
_WALK_LENGTH = 4
_BATCHES_PER_DRAW = 16


def neighbor_graph(points: Tensor, n_neighbors: int, random: _core.Random) -> Graph:
    """Link each of two or more rows to its nearest ones, by weights that sum to 1.

    The r-th neighbour weighs 1 / r, and mutual neighbours count more. The result is
    symmetric.
    """
    found = _core.nearest_neighbors(points, n_neighbors, random).numpy()
    n, k = found.shape
    by_rank = np.tile(1 / np.arange(1, k + 1), n)
    directed = Graph((by_rank, found.flatten(), k * np.arange(n + 1)), shape=(n, n))
    both = directed + directed.T
    is_mutual = directed.multiply(directed.T).sign()
    graph = Graph(both + (_MUTUAL_FACTOR - 1) * both.multiply(is_mutual))
    return graph / graph.sum()


def reweighted(graph: Graph, weights: np.ndarray) -> Graph:
    """Multiply each edge by the weights of its rows, and restore the sum of 1."""
    factors = sparse.diags_array(weights)
    graph = Graph(factors @ graph @ factors)
    return graph / (graph.sum() or 1.0)


def flows(graph: Graph, labels: np.ndarray, n_labels: int) -> np.ndarray:
    """Return the weight of the edges between each two clusters."""
    cells = np.repeat(labels, np.diff(graph.indptr)) * n_labels + labels[graph.indices]
    return np.bincount(cells, graph.data, n_labels**2).reshape(n_labels, n_labels)


def modularity(graph: Graph, labels: np.ndarray) -> float:
    """The weight inside clusters, less that of random edges with the same degrees."""
    between = flows(graph, labels, labels.max() + 1)
    return float(np.trace(between) - np.square(between.sum(axis=1)).sum())


def cut(graph: Graph, labels: np.ndarray) -> float:
    """The weight of the edges between different clusters."""
    crosses = np.repeat(labels, np.diff(graph.indptr)) != labels[graph.indices]
    return float(graph.data[crosses].sum())


def conductance(graph: Graph, labels: np.ndarray) -> float:
    """The share of a cluster's weight that leaves it, averaged over the clusters."""
    between = flows(graph, labels, labels.max() + 1)
    volumes = between.sum(axis=1)
    return float(1 - np.mean(between.diagonal()[volumes > 0] / volumes[volumes > 0]))


def transitions(graph: Graph) -> Graph:
    """Return the probabilities of one step of a random walk."""
    return Graph(sparse.diags_array(1 / graph.sum(axis=1)) @ graph).astype(np.float32)


def vote(steps: Graph, labels: np.ndarray, n_rounds: int = 2) -> np.ndarray:
    """Give each row the label on which most two-step walks from it end."""
    n = len(labels)
    for _ in range(n_rounds):
        own = Graph((np.ones(n, np.float32), labels, np.arange(n + 1)))
        votes = steps @ (steps @ own) + 0.1 * own
        starts = votes.indptr[:-1]
        most = np.repeat(np.maximum.reduceat(votes.data, starts), np.diff(votes.indptr))
        winners = np.where(votes.data == most, votes.indices, -1)
        labels = np.maximum.reduceat(winners, starts).astype(np.int64)
    return labels


def walks(graph: Graph, batch_size: int, random: _core.Random) -> Iterator[Tensor]:
    """Yield batches without end: the first rows of random walks, then their last rows.

    A few steps, where an edge is one, tell the encoder more about the cluster and
    less about the noise in the graph.
    """
    # One table a row, for drawing a step without a search: equal slices of its weight.
    n_slices = 64
    cumulative = np.concatenate([[0], np.cumsum(graph.data)])
    low, high = cumulative[graph.indptr[:-1], None], cumulative[graph.indptr[1:], None]
    marks = low + (high - low) * (np.arange(n_slices) + 0.5) / n_slices
    next_row = graph.indices[np.searchsorted(cumulative, marks) - 1]
    del marks
    shape = _BATCHES_PER_DRAW, batch_size
    while True:
        first = last = random.numpy.integers(len(next_row), size=shape)
        for _ in range(_WALK_LENGTH):
            last = next_row[last, random.numpy.integers(n_slices, size=shape)]
        yield from torch.from_numpy(np.hstack([first, last]))
