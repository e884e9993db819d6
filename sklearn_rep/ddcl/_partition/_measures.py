"""Measures of a partition of the weighted graph, and a vote that smooths one."""

import numpy as np
from scipy import sparse

from ..._core import Edges

# The weight of a row's own label in a vote: enough to break a near tie.
_OWN_VOTE = 0.1
# This share of an average cluster's weight is taken to leave each cluster unseen.
# Without it, a few outliers that link only to each other would be a perfect cluster.
_PRIOR_CUT = 0.003
# In the mean, a cluster weighs this power of its size. At 0 a few tiny ones would
# decide, and very unequal clusters would always lose to even ones.
_SIZE_POWER = 0.75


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


def conductance(graph: Edges, labels: np.ndarray, k: int) -> tuple[float, np.ndarray]:
    """The share of a cluster's weight that leaves it, averaged over the k clusters.

    Such a mean would rather join two clusters that touch and split a thin one. So it is
    multiplied by the root mean square of the clusters' sizes, in units of their mean.
    Each row's part of it is returned too.
    """
    rows = np.repeat(np.arange(len(labels)), np.diff(graph.indptr))
    crossing = graph.data * (labels[rows] != labels[graph.indices])
    volumes = np.bincount(labels[rows], graph.data, k).clip(min=1e-12)
    weights = volumes**_SIZE_POWER / np.sum(volumes**_SIZE_POWER)
    parts = np.bincount(rows, crossing, len(labels)) * (weights / volumes)[labels]
    unevenness = np.sqrt(k * volumes @ volumes)
    value = parts.sum() + np.mean(_PRIOR_CUT / k / volumes)
    return float(unevenness * value), unevenness * parts


def one_hot(labels: np.ndarray) -> Edges:
    """Return a row for each label, with a 1 in its column."""
    n = len(labels)
    return Edges((np.ones(n, np.float32), labels, np.arange(n + 1)))


def cluster_means(points: np.ndarray, labels: np.ndarray, k: int) -> np.ndarray:
    """Return the mean point of each of k clusters, or 0 for an empty one."""
    n = len(labels)
    member = Edges((np.ones(n), labels, np.arange(n + 1)), shape=(n, k))
    return member.T @ points / np.bincount(labels, minlength=k).clip(min=1)[:, None]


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
