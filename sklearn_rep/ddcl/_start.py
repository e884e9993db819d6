"""The partition that the dual layer starts from."""

import math
from collections.abc import Iterator

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csgraph

from .. import _core
from .._core import Edges
from ._communities import Reward, communities
from ._data import TrainingSet
from ._graph import conductance, cut, flows, modularity, vote
from ._valleys import joined

# k-means finds its centres on a sample: this many rows, and enough for each centre.
_KMEANS_ROWS = 3000
_KMEANS_ROWS_PER_CENTRE = 5
# On the rows it competes as a partition, so it gets scikit-learn's classic 10 starts
# and time to converge. For pieces, which are merged again, a rough run will do.
_MIN_PLAIN_STARTS = 10
_PLAIN_STEPS = 50
_PIECE_STEPS = 10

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

# A cluster under this share of the average size may be a group of outliers.
_SMALLEST_SHARE = 0.1
# How many times more a plain partition may cut than the best, and still go first. The
# best was chosen on this graph and follows its noise, the more so the fewer rows.
_CUT_TOLERANCE = 1.25
_CUT_NOISE = 9  # over the root of the rows
# A broad graph has little noise to follow, and every partition cuts much of it.
_BROAD_CUT_TOLERANCE = 1.1

# For clusters of like size, a walk should just cross one, and many clusters need more
# diffused columns to stay apart.
_STEPS_PER_ROOT_OF_CLUSTER = 1.2
_EVEN_WIDTH = 128
_EVEN_STEPS = 30
# Clusters of like size are cut up to 1.2 times as much as the least possible. Forced on
# sizes from a handful to hundreds, they are cut 1.5 times as much.
_EVEN_CUT_TOLERANCE = 1.35

# What a partition of unknown size gains by being finer. These agreed best with the
# classes of the benchmarks' data. A broad graph is cut twice as much as a sharp one,
# and data under the cosine twice as much again, as its clusters overlap more.
_ENTROPY_REWARD = 0.0175
_BALANCE_REWARD = 0.1
_STARTS_PER_LADDER = 3  # a ladder costs about as much as this many starts


def kmeans(
    points: np.ndarray,
    counts: np.ndarray,
    k: int,
    n_init: int,
    n_steps: int,
    random: _core.Random,
) -> np.ndarray:
    """Return the labels of the best of `n_init` runs on a weighted sample."""
    size = max(_KMEANS_ROWS, _KMEANS_ROWS_PER_CENTRE * k)
    rows = np.repeat(np.arange(len(points)), counts)
    sample = points[rows[random.subset(len(rows), size)]]
    k = min(k, len(sample))
    seeds = [random.seed() for _ in range(n_init)]
    return _core.nearest_centre(points, _core.kmeans(sample, k, seeds, n_steps))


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


def _graph_partitions(
    graph: Edges, counts: np.ndarray, k: int, n_init: int, random: _core.Random
) -> Iterator[np.ndarray]:
    """Cut the graph into many small pieces by k-means, and merge those into k."""
    steps = _core.transitions(graph)
    n_pieces = min(
        _PIECES_PER_CLUSTER * k + _SPARE_PIECES, graph.shape[0] // _MIN_PIECE_ROWS
    )
    if n_pieces <= k:
        return
    views = _diffusions(steps, random)
    for start in range(n_init):
        view = views[start % len(views)]
        pieces = vote(steps, kmeans(view, counts, n_pieces, 1, _PIECE_STEPS, random), 1)
        used, pieces = np.unique(pieces, return_inverse=True)
        if len(used) >= k:
            between = flows(graph, pieces, len(used))
            merges = (_merge(between, k, random) for _ in range(_MERGES_PER_START))
            labels = max(merges, key=lambda merge: merge[0])[1][pieces]
            tidied = vote(steps, labels)
            yield tidied if len(np.unique(tidied)) == k else labels


def _even_partition(
    graph: Edges, counts: np.ndarray, k: int, n_init: int, random: _core.Random
) -> np.ndarray:
    """Return k-means on a diffusion map, which favours clusters of like size."""
    steps = _core.transitions(graph)
    n = steps.shape[0]
    length = math.ceil(_STEPS_PER_ROOT_OF_CLUSTER * math.sqrt(n / k))
    noise = random.numpy.standard_normal((n, _EVEN_WIDTH), dtype=np.float32)
    (view,) = _core.diffusion_maps(
        steps, noise, [min(length, _MAX_SHORTEST_WALK)], _STAY
    )
    return vote(steps, kmeans(view, counts, k, n_init, _EVEN_STEPS, random), 1)


def _has_no_splinter(labels: np.ndarray, counts: np.ndarray, k: int) -> bool:
    sizes = np.bincount(labels, counts, minlength=k)
    return sizes.min() >= _SMALLEST_SHARE * sizes.mean()


def _cuts_as_little(
    data: TrainingSet, graph: Edges, plain: np.ndarray, best: np.ndarray, k: int
) -> bool:
    """Whether `plain` cuts about as little as `best`, for each cluster or in all."""
    tolerance = _BROAD_CUT_TOLERANCE
    if not data.is_broad:
        tolerance = _CUT_TOLERANCE + _CUT_NOISE / math.sqrt(len(plain))
        if conductance(graph, plain) <= tolerance * conductance(graph, best):
            return True
    is_less = cut(graph, plain) <= tolerance * cut(graph, best)
    return is_less and _has_no_splinter(plain, data.graph.counts, k)


def plain_partition(
    data: TrainingSet, k: int, n_init: int, random: _core.Random
) -> np.ndarray:
    """Return k-means on the rows."""
    n_starts = max(n_init, _MIN_PLAIN_STARTS)
    rows = data.graph
    return kmeans(rows.points, rows.counts, k, n_starts, _PLAIN_STEPS, random)


def rough_partition(data: TrainingSet, k: int, random: _core.Random) -> np.ndarray:
    """Return one short run of k-means, for a layer that will be started again."""
    return kmeans(data.graph.points, data.graph.counts, k, 1, _PIECE_STEPS, random)


def partition_into(
    data: TrainingSet,
    k: int,
    n_init: int,
    random: _core.Random,
    current: np.ndarray | None = None,
) -> np.ndarray:
    """Return the partition of highest modularity, or a plainer one that cuts no more.

    Modularity wants few clusters of equal size, and would halve a large one rather than
    keep a small one. So k connected components, or k-means, go first where the graph
    bears them out. Of many clusters it would rather merge some and split off crumbs,
    which an even partition shows by a lower conductance. `current` labels compete too.
    """
    graph = data.edges
    counts = data.graph.counts
    plain = plain_partition(data, k, n_init, random)
    if graph is None or k == 1:
        return plain
    n_parts, parts = csgraph.connected_components(graph, directed=False)
    if n_parts == k and _has_no_splinter(parts, counts, k):
        return parts.astype(np.int64)
    found = [plain, *_graph_partitions(graph, counts, k, n_init, random)]
    found += [] if current is None else [current]
    best = max(found, key=lambda labels: modularity(graph, labels))
    if data.is_cosine:
        even = _even_partition(graph, counts, k, n_init, random)
        is_whole = len(np.unique(even)) == k
        if is_whole and cut(graph, even) <= _EVEN_CUT_TOLERANCE * cut(graph, best):
            best = min(best, even, key=lambda labels: conductance(graph, labels))
    return plain if _cuts_as_little(data, graph, plain, best, k) else best


def partition_freely(
    data: TrainingSet, resolution: float, n_init: int, random: _core.Random
) -> np.ndarray:
    """Return as many clusters as the graph and the density of the rows bear out."""
    if data.edges is None:
        return np.zeros(len(data), dtype=np.int64)
    reward = Reward(
        _ENTROPY_REWARD * (1 + data.is_broad) * (1 + data.is_cosine),
        _BALANCE_REWARD,
    )
    n_ladders = math.ceil(n_init / _STARTS_PER_LADDER)
    labels = communities(data.edges, reward, resolution, n_ladders, random)
    return joined(data.graph, data.edges, labels, resolution, random)


def numbered_like(labels: np.ndarray, current: np.ndarray, k: int) -> np.ndarray:
    """Renumber k clusters, so that as many rows as possible keep their number."""
    stays = current < k
    overlap = np.bincount(labels[stays] * k + current[stays], minlength=k * k)
    return linear_sum_assignment(overlap.reshape(k, k), maximize=True)[1][labels]


def choose_anchors(
    labels: np.ndarray, n_anchors: int, random: _core.Random
) -> np.ndarray:
    """Draw rows from the clusters in turn, so that small ones have their share."""
    shuffled = random.numpy.permutation(len(labels))
    by_cluster = shuffled[np.argsort(labels[shuffled], kind="stable")]
    turn = np.concatenate([np.arange(size) for size in np.bincount(labels)])
    return by_cluster[np.argsort(turn, kind="stable")[:n_anchors]]
