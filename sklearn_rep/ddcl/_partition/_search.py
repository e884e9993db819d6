"""The choice of the partition that the dual layer starts from."""

import math

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csgraph

from ... import _core
from ..._core import Edges
from ._communities import Reward, communities
from ._density import merge_unseparated
from ._diffusion import even_partition, merged_partitions
from ._graph import Graph
from ._kmeans import kmeans_partition
from ._measures import conductance, cut, modularity

# A cluster under this share of the average size may be a group of outliers.
_SMALLEST_SHARE = 0.1
# How many times more a plain partition may cut than the best, and still go first. The
# best was chosen on this graph and follows its noise, the more so the fewer rows.
_CUT_TOLERANCE = 1.25
_CUT_NOISE = 9  # over the root of the rows
# A broad graph has little noise to follow, and every partition cuts much of it.
_BROAD_CUT_TOLERANCE = 1.1

# Clusters of like size are cut up to 1.2 times as much as the least possible. Forced on
# sizes from a handful to hundreds, they are cut 1.5 times as much.
_EVEN_CUT_TOLERANCE = 1.35

# What a partition of unknown size gains by being finer. These agreed best with the
# classes of the benchmarks' data. A broad graph is cut twice as much as a sharp one,
# and data under the cosine twice as much again, as its clusters overlap more.
_ENTROPY_REWARD = 0.0175
_BALANCE_REWARD = 0.1
_STARTS_PER_SCAN = 3  # a scan of the resolutions costs about as much as so many starts


def _has_no_fragment(labels: np.ndarray, counts: np.ndarray, k: int) -> bool:
    sizes = np.bincount(labels, counts, minlength=k)
    return sizes.min() >= _SMALLEST_SHARE * sizes.mean()


def _cuts_as_little(
    graph: Graph, edges: Edges, plain: np.ndarray, best: np.ndarray, k: int
) -> bool:
    """Whether `plain` cuts about as little as `best`, for each cluster or in all."""
    tolerance = _BROAD_CUT_TOLERANCE
    if not graph.is_broad:
        tolerance = _CUT_TOLERANCE + _CUT_NOISE / math.sqrt(len(plain))
        if conductance(edges, plain) <= tolerance * conductance(edges, best):
            return True
    is_less = cut(edges, plain) <= tolerance * cut(edges, best)
    return is_less and _has_no_fragment(plain, graph.neighbors.counts, k)


def partition_into(
    graph: Graph,
    k: int,
    n_init: int,
    random: _core.Random,
    current: np.ndarray | None = None,
) -> np.ndarray:
    """Return the partition of highest modularity, or a plainer one that cuts no more.

    Modularity wants few clusters of equal size, and would halve a large one rather than
    keep a small one. So k connected components, or k-means, go first where the graph
    bears them out. Of many clusters it would rather merge some and split off fragments,
    which an even partition shows by a lower conductance. `current` labels compete too.
    """
    edges = graph.edges
    counts = graph.neighbors.counts
    plain = kmeans_partition(graph, k, n_init, random)
    if edges is None or k == 1:
        return plain
    n_parts, parts = csgraph.connected_components(edges, directed=False)
    if n_parts == k and _has_no_fragment(parts, counts, k):
        return parts.astype(np.int64)
    found = [plain, *merged_partitions(edges, counts, k, n_init, random)]
    found += [] if current is None else [current]
    best = max(found, key=lambda labels: modularity(edges, labels))
    if graph.is_cosine:
        even = even_partition(edges, counts, k, n_init, random)
        is_whole = len(np.unique(even)) == k
        if is_whole and cut(edges, even) <= _EVEN_CUT_TOLERANCE * cut(edges, best):
            best = min(best, even, key=lambda labels: conductance(edges, labels))
    return plain if _cuts_as_little(graph, edges, plain, best, k) else best


def detect_clusters(
    graph: Graph, resolution: float, n_init: int, random: _core.Random
) -> np.ndarray:
    """Return as many clusters as the graph and the density of the rows bear out."""
    if graph.edges is None:
        return np.zeros(len(graph), dtype=np.int64)
    reward = Reward(
        _ENTROPY_REWARD * (1 + graph.is_broad) * (1 + graph.is_cosine),
        _BALANCE_REWARD,
    )
    n_scans = math.ceil(n_init / _STARTS_PER_SCAN)
    labels = communities(graph.edges, reward, resolution, n_scans, random)
    return merge_unseparated(graph.neighbors, graph.edges, labels, resolution, random)


def numbered_like(labels: np.ndarray, current: np.ndarray, k: int) -> np.ndarray:
    """Renumber k clusters, so that as many rows as possible keep their number."""
    stays = current < k
    overlap = np.bincount(labels[stays] * k + current[stays], minlength=k * k)
    return linear_sum_assignment(overlap.reshape(k, k), maximize=True)[1][labels]
