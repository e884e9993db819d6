"""The partition that the dual layer starts from."""

import math
from collections.abc import Iterator

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csgraph, csr_array

from .. import _core
from ._graph import Graph, conductance, cut, flows, modularity, transitions, vote

_KMEANS_ROWS = 3000
_DIFFUSION_WIDTH = 32
_MERGES_PER_START = 8
# A cluster under this share of the average size may be a group of outliers.
_SMALLEST_SHARE = 0.1


def nearest(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Return the index of the centre nearest to each point."""
    halves = np.square(centres).sum(axis=1) / 2
    chunks = _core.row_slices(len(points), len(centres))
    return np.concatenate([(halves - points[c] @ centres.T).argmin(1) for c in chunks])


def _lloyd(points: np.ndarray, centres: np.ndarray, n_steps: int) -> np.ndarray:
    """Improve k-means centres. Unlike KMeans, this accepts too few distinct points."""
    n, labels = len(points), None
    for _ in range(n_steps):
        labels, before = nearest(points, centres), labels
        if before is not None and np.array_equal(labels, before):
            break
        cells = np.ones(n, points.dtype), labels, np.arange(n + 1)
        sums = csr_array(cells, shape=(n, len(centres))).T @ points
        counts = np.bincount(labels, minlength=len(centres))[:, None].astype(sums.dtype)
        centres = np.where(counts > 0, sums / np.maximum(counts, 1), centres)
    return centres


def kmeans(
    points: np.ndarray, k: int, n_init: int, n_steps: int, random: _core.Random
) -> np.ndarray:
    """Return the labels of the best of `n_init` runs of k-means++ on a sample."""
    from sklearn.cluster import kmeans_plusplus  # slow to import

    sample = points[random.subset(len(points), max(_KMEANS_ROWS, 5 * k))]
    runs = [
        _lloyd(
            sample, kmeans_plusplus(sample, k, random_state=random.seed())[0], n_steps
        )
        for _ in range(n_init)
    ]
    best = min(runs, key=lambda c: np.square(sample - c[nearest(sample, c)]).sum())
    return nearest(points, best)


def _diffusions(steps: Graph, random: _core.Random) -> Iterator[np.ndarray]:
    """Yield noise smoothed along the graph for three times, as rows of unit length.

    Two rows end up close where random walks from them reach the same places.
    """
    n = steps.shape[0]
    shortest = min(math.ceil(math.sqrt(n) / 4), 32)
    noise = random.numpy.standard_normal((n, _DIFFUSION_WIDTH), dtype=np.float32)
    for n_steps in (shortest, shortest, 2 * shortest):
        for _ in range(n_steps):
            noise = steps @ noise + 0.25 * noise
        noise -= noise.mean(axis=0)
        noise /= np.abs(noise).max() or 1
        yield noise / (np.linalg.norm(noise, axis=1, keepdims=True) + 1e-12)


def _merge(
    between: np.ndarray, k: int, random: _core.Random
) -> tuple[float, np.ndarray]:
    """Group pieces with these flows into k; return the modularity and the groups.

    Average linkage, made random by noise, is followed by the best single moves.
    """
    from scipy.cluster import hierarchy  # slow to import

    m, volumes = len(between), between.sum(axis=1)
    expected = np.outer(volumes, volumes)
    affinity = ((between + 1e-6 / m**2) / expected)[np.triu_indices(m, 1)]
    affinity *= random.numpy.lognormal(0, 0.5, len(affinity))
    tree = hierarchy.linkage(affinity.max() - affinity, "average")
    groups = np.arange(2 * m - 1)
    for step in reversed(range(m - k)):
        groups[tree[step, :2].astype(int)] = groups[m + step]
    groups = np.unique(groups[:m], return_inverse=True)[1]

    surplus = between - expected
    inside = np.trace(surplus)
    np.fill_diagonal(surplus, 0)
    pull, pieces = surplus @ np.eye(k)[groups], np.arange(m)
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
    graph: Graph, k: int, n_init: int, random: _core.Random
) -> Iterator[np.ndarray]:
    """Cut the graph into many small pieces by k-means, and merge those into k."""
    steps = transitions(graph)
    n_pieces = min(3 * k + 10, graph.shape[0] // 3)
    if n_pieces <= k:
        return
    views = list(_diffusions(steps, random))[::-1]
    for start in range(n_init):
        pieces = vote(steps, kmeans(views[start % 3], n_pieces, 1, 10, random), 1)
        used, pieces = np.unique(pieces, return_inverse=True)
        if len(used) >= k:
            between = flows(graph, pieces, len(used))
            merges = (_merge(between, k, random) for _ in range(_MERGES_PER_START))
            labels = max(merges, key=lambda merge: merge[0])[1][pieces]
            tidied = vote(steps, labels)
            yield tidied if len(np.unique(tidied)) == k else labels


def _has_no_splinter(labels: np.ndarray, k: int) -> bool:
    return np.bincount(labels, minlength=k).min() >= _SMALLEST_SHARE * len(labels) / k


def _cuts_as_little(graph: Graph, plain: np.ndarray, best: np.ndarray, k: int) -> bool:
    """Whether `plain` cuts about as little as `best`, for each cluster or in all.

    `best` was chosen on this graph and follows its noise, the more so the fewer rows.
    """
    tolerance = 1.25 + 9 / math.sqrt(len(plain))
    if conductance(graph, plain) <= tolerance * conductance(graph, best):
        return True
    is_less = cut(graph, plain) <= tolerance * cut(graph, best)
    return is_less and _has_no_splinter(plain, k)


def starting_partition(
    points: np.ndarray,
    graph: Graph | None,
    k: int,
    n_init: int,
    random: _core.Random,
    current: np.ndarray | None = None,
) -> np.ndarray:
    """Return the partition of highest modularity, or a plain one that cuts no more.

    Modularity wants clusters of equal size, and would halve a large one rather than
    keep a small one. So k connected components, or k-means, go first where the graph
    bears them out. `current` labels compete too, and give the clusters their numbers.
    """
    best = plain = kmeans(points, k, max(n_init, 10), 50, random)
    if graph is not None and k > 1:
        n_parts, parts = csgraph.connected_components(graph, directed=False)
        if n_parts == k and _has_no_splinter(parts, k):
            best = parts.astype(np.int64)
        else:
            found = [plain, *_graph_partitions(graph, k, n_init, random)]
            found += [] if current is None else [current]
            best = max(found, key=lambda labels: modularity(graph, labels))
            if _cuts_as_little(graph, plain, best, k):
                best = plain
    if current is None:
        return best
    overlap = np.bincount(best * k + current, minlength=k * k).reshape(k, k)
    return linear_sum_assignment(overlap, maximize=True)[1][best]


def choose_anchors(
    labels: np.ndarray, n_anchors: int, random: _core.Random
) -> np.ndarray:
    """Draw rows from the clusters in turn, so that small ones have their share."""
    shuffled = random.numpy.permutation(len(labels))
    by_cluster = shuffled[np.argsort(labels[shuffled], kind="stable")]
    turn = np.concatenate([np.arange(size) for size in np.bincount(labels)])
    return by_cluster[np.argsort(turn, kind="stable")[:n_anchors]]
