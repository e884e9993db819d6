"""Measures of a partition of the weighted graph, and a vote that smooths one."""

import numpy as np
from scipy import sparse

from ..._core import Edges

# The weight of a row's own label in a vote: enough to break a near tie.
_OWN_VOTE = 0.1


def reweighted(graph: Edges, weights: np.ndarray) -> Edges:
    """Multiply each edge by the weights of its rows, and restore the sum of 1."""
    factors = sparse.diags_array(weights)
    graph = Edges(factors @ graph @ factors)
    return graph / (graph.sum() or 1.0)


def flows(graph: Edges, labels: np.ndarray, n_labels: int) -> np.ndarray:
    """Return the weight of the edges between each two clusters."""
    cells = np.repeat(labels, np.diff(graph.indptr)) * n_labels + labels[graph.indices]
    return np.bincount(cells, graph.data, n_labels**2).reshape(n_labels, n_labels)


def modularity(graph: Edges, labels: np.ndarray) -> float:
    """The weight inside clusters, less that of random edges with the same degrees."""
    between = flows(graph, labels, labels.max() + 1)
    return float(np.trace(between) - np.square(between.sum(axis=1)).sum())


def cut(graph: Edges, labels: np.ndarray) -> float:
    """The weight of the edges between different clusters."""
    crosses = np.repeat(labels, np.diff(graph.indptr)) != labels[graph.indices]
    return float(graph.data[crosses].sum())


def conductance(graph: Edges, labels: np.ndarray) -> float:
    """The share of a cluster's weight that leaves it, averaged over the clusters."""
    between = flows(graph, labels, labels.max() + 1)
    volumes = between.sum(axis=1)
    return float(1 - np.mean(between.diagonal()[volumes > 0] / volumes[volumes > 0]))


def one_hot(labels: np.ndarray) -> Edges:
    """Return a row for each label, with a 1 in its column."""
    n = len(labels)
    return Edges((np.ones(n, np.float32), labels, np.arange(n + 1)))


def vote(steps: Edges, labels: np.ndarray, n_rounds: int = 2) -> np.ndarray:
    """Give each row the label on which most two-step walks from it end."""
    for _ in range(n_rounds):
        own = one_hot(labels)
        votes = steps @ (steps @ own) + _OWN_VOTE * own
        starts = votes.indptr[:-1]
        most = np.repeat(np.maximum.reduceat(votes.data, starts), np.diff(votes.indptr))
        winners = np.where(votes.data == most, votes.indices, -1)
        labels = np.maximum.reduceat(winners, starts).astype(np.int64)
    return labels
