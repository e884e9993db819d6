"""Partitions by k-means."""

import numpy as np

from ... import _core
from ._graph import Graph

# k-means finds its centres on a sample: this many rows, and enough for each centre.
_KMEANS_ROWS = 3000
_KMEANS_ROWS_PER_CENTRE = 5
# On the rows it competes as a partition, so it gets scikit-learn's classic 10 starts
# and time to converge. For pieces, which are merged again, a rough run will do.
MIN_STARTS = 10
_STEPS = 50
ROUGH_STEPS = 10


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


def kmeans_partition(
    graph: Graph, k: int, n_init: int, random: _core.Random
) -> np.ndarray:
    """Return k-means on the rows."""
    rows = graph.neighbors
    return kmeans(rows.points, rows.counts, k, max(n_init, MIN_STARTS), _STEPS, random)


def rough_partition(graph: Graph, k: int, random: _core.Random) -> np.ndarray:
    """Return one short run of k-means, for a layer that will be started again."""
    rows = graph.neighbors
    return kmeans(rows.points, rows.counts, k, 1, ROUGH_STEPS, random)
