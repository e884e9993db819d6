"""The choice of the partition that the dual layer starts from."""

import math
from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csgraph

from ... import _core
from ..._core import Edges
from ._communities import REWARD, communities
from ._density import unseparated_groups
from ._diffusion import even_partition, merged_partitions, smoothed_partition
from ._graph import Graph
from ._kmeans import kmeans_partition
from ._measures import conductance, modularity, vote

_STARTS_PER_SCAN = 3  # a scan of the resolutions costs about as much as so many starts
# Where k-means is right, a search of the graph still finds this much less conductance.
_FIRST_MARGIN = 1.1


def _candidates(
    graph: Graph, edges: Edges, k: int, n_init: int, random: _core.Random
) -> Iterator[np.ndarray]:
    """Yield partitions of the graph into k. Of equally good ones the first is taken."""
    sharp, counts = graph.sharp_edges(), graph.neighbors.counts
    n_parts, parts = csgraph.connected_components(sharp, directed=False)
    if n_parts == k:
        yield parts.astype(np.int64)
    for links in (sharp, edges):
        if merged := merged_partitions(links, counts, k, n_init, random):
            yield max(merged, key=partial(modularity, links))
    if graph.denoised is None:
        yield smoothed_partition(edges, graph.whitened, counts, k, n_init, random)
    yield even_partition(edges, counts, k, n_init, random)


def first_of_the_best(
    edges: Edges, piles: np.ndarray, candidates: Iterable[np.ndarray], k: int
) -> np.ndarray:
    """Return the first whose conductance is within a standard error of the lowest.

    Some were fitted to the noise of this graph. So that all have that advantage, each
    is judged after a vote among neighbours, where that helps it. The very first is the
    plain one, and has a margin too.
    """
    steps = _core.transitions(edges)

    def judged(labels: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        both = (conductance(edges, a, k) for a in (labels, vote(steps, labels, 1)))
        value, parts = min(both, key=lambda result: result[0])
        return value, np.delete(parts, piles), labels  # a pile is not one chance row

    results = [judged(labels) for labels in candidates]
    lowest, its_parts, _ = min(results, key=lambda result: result[0])
    for place, (value, parts, _) in enumerate(results):
        # The parts are not independent: each link that is cut counts in two of them.
        error = math.sqrt(2 * len(parts)) * (parts - its_parts).std()
        if value <= lowest * (_FIRST_MARGIN if place == 0 else 1) + error:
            break
    return results[place][2]


def partition_into(
    graph: Graph,
    k: int,
    n_init: int,
    random: _core.Random,
    current: np.ndarray | None = None,
) -> np.ndarray:
    """Return k-means, unless another partition is clearly better on the graph.

    Where the rows are mostly noise, k-means on smoothed rows has that place. Any
    `current` labels compete too, and so does a partition in which each pile is a
    cluster of its own.
    """
    found = [kmeans_partition(graph, k, n_init, random)]
    edges, piles = graph.edges, graph.neighbors.piles
    if edges is None or k == 1:
        return found[0]
    if (links := graph.denoised) is not None:
        points, counts = graph.whitened, graph.neighbors.counts
        found.insert(0, smoothed_partition(links, points, counts, k, n_init, random))
    if 0 < len(piles) < k <= len(graph):
        rest = partition_into(graph.without_piles(), k - len(piles), n_init, random)
        own = np.arange(k - len(piles), k)
        found.insert(0, np.insert(rest, piles - np.arange(len(piles)), own))
    found += [] if current is None else [current]
    found += _candidates(graph, edges, k, n_init, random)
    return first_of_the_best(edges, piles, found, k)


def detect_clusters(
    graph: Graph, resolution: float, n_init: int, random: _core.Random
) -> np.ndarray:
    """Return as many clusters as the graph and the density of the rows bear out."""
    if (edges := graph.edges) is None:
        return np.zeros(len(graph), dtype=np.int64)
    n_scans = math.ceil(n_init / _STARTS_PER_SCAN)
    labels = communities(edges, REWARD, resolution, n_scans, random)
    k = labels.max() + 1
    return unseparated_groups(graph, edges, labels, k, resolution, random)[labels]


def numbered_like(labels: np.ndarray, current: np.ndarray, k: int) -> np.ndarray:
    """Renumber k clusters, so that as many rows as possible keep their number."""
    stays = current < k
    overlap = np.bincount(labels[stays] * k + current[stays], minlength=k * k)
    return linear_sum_assignment(overlap.reshape(k, k), maximize=True)[1][labels]
