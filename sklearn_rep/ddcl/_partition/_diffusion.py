"""Partitions into k clusters from diffusion maps: noise smoothed along the graph."""

import math

import numpy as np
from sklearn.preprocessing import normalize

from ... import _core
from ..._core import Edges
from ._graph import on_sphere
from ._kmeans import ROUGH_STEPS, kmeans
from ._measures import cluster_means, flows, vote

# The random columns that are diffused: more are less noisy, and slower.
_DIFFUSION_WIDTH = 32
# A walk crosses a cluster in about the root of the rows over the links of each. The
# bound keeps the cost linear on large data.
_MAX_SHORTEST_WALK = 32
# The odds that a walk stays in place, without which the noise can swing for ever.
_STAY = 0.25

# Pieces must be small enough not to straddle clusters, and hold a few rows each.
_PIECES_PER_CLUSTER = 3
_SPARE_PIECES = 10
_MIN_PIECE_ROWS = 3
# A merge is cheap beside its pieces, so several are tried, each on affinities with
# this much log-normal noise.
_MERGES_PER_START = 8
_MERGE_NOISE = 0.5

# For clusters of like size, a walk should just cross one, and many clusters need more
# diffused columns to stay apart.
_STEPS_PER_ROOT_OF_CLUSTER = 1.2
_EVEN_WIDTH = 128
_EVEN_STEPS = 30
# Walks of this length average away a row's own noise, and stay within its cluster.
_SMOOTHING_WALK = 12


def _diffusions(steps: Edges, random: _core.Random) -> list[np.ndarray]:
    """Return diffusion maps for walks of three lengths, the longest first."""
    n = steps.shape[0]
    shortest = min(math.ceil(n / math.sqrt(steps.nnz)), _MAX_SHORTEST_WALK)
    noise = random.numpy.standard_normal((n, _DIFFUSION_WIDTH), dtype=np.float32)
    lengths = shortest, shortest, 2 * shortest
    return list(_core.diffusion_maps(steps, noise, lengths, _STAY))[::-1]


def _merge(
    between: np.ndarray, k: int, random: _core.Random
) -> tuple[float, np.ndarray]:
    """Group pieces with these flows into k; return the modularity and the groups.

    Average linkage, made random by noise, is followed by the best single moves.
    """
    from scipy.cluster import hierarchy  # slow to import

    m = len(between)
    volumes = between.sum(axis=1)
    expected = np.outer(volumes, volumes)
    affinity = ((between + 1e-6 / m**2) / expected)[np.triu_indices(m, 1)]
    affinity *= random.numpy.lognormal(0, _MERGE_NOISE, len(affinity))
    tree = hierarchy.linkage(affinity.max() - affinity, "average")
    groups = np.arange(2 * m - 1)
    for step in reversed(range(m - k)):
        groups[tree[step, :2].astype(int)] = groups[m + step]
    groups = np.unique(groups[:m], return_inverse=True)[1]

    surplus = between - expected
    inside = np.trace(surplus)
    np.fill_diagonal(surplus, 0)
    pull = surplus @ np.eye(k)[groups]
    pieces = np.arange(m)
    while True:
        gains = pull - pull[pieces, groups, None]
        gains[np.bincount(groups)[groups] == 1] = 0  # no group may be emptied
        piece, target = divmod(gains.argmax(), k)
        if gains[piece, target] < 1e-9:
            return inside + pull[pieces, groups].sum(), groups
        pull[:, groups[piece]] -= surplus[:, piece]
        pull[:, target] += surplus[:, piece]
        groups[piece] = target


def merged_partitions(
    graph: Edges, counts: np.ndarray, k: int, n_init: int, random: _core.Random
) -> list[np.ndarray]:
    """Cut the graph into many small pieces by k-means, and merge those into k.

    The last pieces are the largest sets of rows that all earlier results keep together,
    so that the best borders of several can be combined.
    """
    steps = _core.transitions(graph)
    n_pieces = min(
        _PIECES_PER_CLUSTER * k + _SPARE_PIECES, graph.shape[0] // _MIN_PIECE_ROWS
    )
    if n_pieces <= k:
        return []
    maps = _diffusions(steps, random)
    found: list[np.ndarray] = []

    def merge(pieces: np.ndarray) -> None:
        used, pieces = np.unique(vote(steps, pieces, 1), return_inverse=True)
        if len(used) >= k:
            between = flows(graph, pieces, len(used))
            merges = (_merge(between, k, random) for _ in range(_MERGES_PER_START))
            labels = max(merges, key=lambda merge: merge[0])[1][pieces]
            smoothed = vote(steps, labels)
            found.append(smoothed if len(np.unique(smoothed)) == k else labels)

    for start in range(n_init):
        merge(kmeans(maps[start % len(maps)], counts, n_pieces, 1, ROUGH_STEPS, random))
    if len(found) > 1:
        merge(_common_pieces(found, maps[-1], n_pieces))
    return found


def _common_pieces(found: list[np.ndarray], points: np.ndarray, n: int) -> np.ndarray:
    """Return the n largest sets that no partition splits, joined by all other rows."""
    sets = np.unique(found, axis=1, return_inverse=True)[1].ravel()
    sets = np.argsort(np.argsort(-np.bincount(sets), kind="stable"))[sets]
    centres = cluster_means(points, sets, sets.max() + 1)[:n]
    return np.where(sets < n, sets, _core.nearest_centre(points, centres))


def even_partition(
    graph: Edges, counts: np.ndarray, k: int, n_init: int, random: _core.Random
) -> np.ndarray:
    """Return k-means on a diffusion map, which favours clusters of like size."""
    steps = _core.transitions(graph)
    n = steps.shape[0]
    length = math.ceil(_STEPS_PER_ROOT_OF_CLUSTER * math.sqrt(n / k))
    noise = random.numpy.standard_normal((n, _EVEN_WIDTH), dtype=np.float32)
    (points,) = _core.diffusion_maps(
        steps, noise, [min(length, _MAX_SHORTEST_WALK)], _STAY
    )
    return vote(steps, kmeans(points, counts, k, n_init, _EVEN_STEPS, random), 1)


def smoothed_partition(
    graph: Edges,
    points: np.ndarray,
    counts: np.ndarray,
    k: int,
    n_init: int,
    random: _core.Random,
) -> np.ndarray:
    """Return k-means on the directions of the rows, once each is a mean of near ones.

    This uses the columns as well as the links, so it suits a noisy or broken graph.
    """
    steps = _core.transitions(graph)
    points = _core.diffuse(steps, on_sphere(points), _SMOOTHING_WALK, _STAY)
    points = normalize(points - points.mean(axis=0))
    return kmeans(points, counts, k, n_init, _EVEN_STEPS, random)
