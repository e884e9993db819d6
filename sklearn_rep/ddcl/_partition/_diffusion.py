"""Partitions into k clusters from diffusion maps: noise smoothed along the graph."""

import math
from collections.abc import Iterator

import numpy as np

from ... import _core
from ..._core import Edges
from ._kmeans import ROUGH_STEPS, kmeans
from ._measures import flows, vote

# The random columns that are diffused: more are less noisy, and slower.
_DIFFUSION_WIDTH = 32
# A walk crosses a cluster in steps that grow with the root of its rows. The bound
# keeps the cost linear on large data.
_STEPS_PER_ROOT_OF_ROWS = 0.25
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


def _diffusions(steps: Edges, random: _core.Random) -> list[np.ndarray]:
    """Return diffusion maps for walks of three lengths, the longest first."""
    n = steps.shape[0]
    shortest = min(
        math.ceil(_STEPS_PER_ROOT_OF_ROWS * math.sqrt(n)), _MAX_SHORTEST_WALK
    )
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
) -> Iterator[np.ndarray]:
    """Cut the graph into many small pieces by k-means, and merge those into k."""
    steps = _core.transitions(graph)
    n_pieces = min(
        _PIECES_PER_CLUSTER * k + _SPARE_PIECES, graph.shape[0] // _MIN_PIECE_ROWS
    )
    if n_pieces <= k:
        return
    maps = _diffusions(steps, random)
    for start in range(n_init):
        points = maps[start % len(maps)]
        pieces = vote(
            steps, kmeans(points, counts, n_pieces, 1, ROUGH_STEPS, random), 1
        )
        used, pieces = np.unique(pieces, return_inverse=True)
        if len(used) >= k:
            between = flows(graph, pieces, len(used))
            merges = (_merge(between, k, random) for _ in range(_MERGES_PER_START))
            labels = max(merges, key=lambda merge: merge[0])[1][pieces]
            smoothed = vote(steps, labels)
            yield smoothed if len(np.unique(smoothed)) == k else labels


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
