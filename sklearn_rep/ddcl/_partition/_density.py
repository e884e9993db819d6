"""Joining clusters between which the density of the rows does not dip.

In few dimensions any cut through a graph is short beside the rows that it parts, so the
graph alone would split even plain noise into clusters.
"""

import math

import numpy as np

from ... import _core
from ._graph import Graph
from ._measures import cluster_means, flows

# Noise is split in up to about this many dimensions for each factor e of rows.
_DIMENSIONS_PER_LOG_ROWS = 0.75
_MIN_DIMENSIONS = 4.5
# A border is too thin to be an arbitrary cut under this width for each dimension, in
# the units of `_width`. In noise it is 0.03 to 0.15, and rises with the dimensions.
_WIDTH_PER_DIMENSION = 0.012
# Rows are counted in a window that slides from one centre to the other.
_WINDOW = 1 / 3  # of the way
_STOPS = np.linspace(0, 1, 13)
# A dip is a valley if it is this many standard errors deep, or almost empty.
_SIGNIFICANT = 3.0
_EMPTY_SHARE = 0.2
# Groups are joined if this share of their border is wide and has no valley, so that one
# bridge between them does not decide.
_UNSEPARATED_SHARE = 0.75
_MAX_ROWS = 20_000  # each pair of clusters is measured against all of them


def _dimensions(residuals: list[np.ndarray]) -> np.ndarray:
    """Return for each two clusters how many equal axes would spread them as evenly."""
    scatters = np.array([(part.T @ part).ravel() for part in residuals])
    traces = np.array([np.square(part).sum() for part in residuals])
    products = scatters @ scatters.T
    squares = products.diagonal() + products.diagonal()[:, None] + 2 * products
    return np.square(traces + traces[:, None]) / np.where(squares > 0, squares, 1)


def _width(graph: Graph, labels: np.ndarray, a: int, b: int, way: np.ndarray) -> float:
    """Return the share of two clusters' links that cross their border.

    It is divided by what makes any border wide: long links, and even sizes.
    """
    own = np.flatnonzero((labels == a) | (labels == b))
    nearest = graph.nearest[own]
    along = graph.whitened @ way
    step = np.sqrt(np.square(along[nearest] - along[own, None]).mean())
    crossing = (labels[nearest] == a + b - labels[own, None]).mean()
    evenness = 2 * (labels[own] == a).std()
    return crossing * along[own].std() / (evenness * step or 1.0)


def _has_valley(
    points: np.ndarray, counts: np.ndarray, start: np.ndarray, end: np.ndarray, n: int
) -> bool:
    """Look along a line segment, at the `n` rows nearest to it, whatever their labels.

    Those fill a convex region, within which one bell or box projects to one mode.
    """
    way = end - start
    offsets = points - start
    along = offsets @ way / (way @ way or 1.0)
    across = offsets - along.clip(0, 1)[:, None] * way
    near = np.argpartition(np.square(across).sum(axis=1), n - 1)[:n]
    seen = (np.abs(along[near] - _STOPS[:, None]) < _WINDOW / 2) @ counts[near]
    ridge = np.minimum(
        np.maximum.accumulate(seen), np.maximum.accumulate(seen[::-1])[::-1]
    )
    depths = (ridge - seen) / np.sqrt(ridge + seen + 1)
    at = depths.argmax()
    return depths[at] >= _SIGNIFICANT or seen[at] <= _EMPTY_SHARE * ridge[at]


def unseparated_groups(
    graph: Graph,
    edges: _core.Edges,
    labels: np.ndarray,
    k: int,
    resolution: float,
    random: _core.Random,
) -> np.ndarray:
    """Return a group for each cluster. Those that touch with no valley share one.

    A cluster that is mostly a pile stays alone, wherever it lies.
    """
    counts, piles = graph.neighbors.counts, graph.neighbors.piles
    sizes = np.bincount(labels, counts, k)
    is_spread = 2 * np.bincount(labels[piles], counts[piles], k) < sizes
    border = flows(edges.sign(), labels, k) * np.outer(is_spread, is_spread)
    centres = cluster_means(graph.whitened, labels, k)
    chosen = random.subset(len(labels), _MAX_ROWS)
    points, counts = graph.whitened[chosen].astype(np.float64), counts[chosen]
    residuals = [points[labels[chosen] == c] - centres[c] for c in range(k)]
    dimensions = _dimensions(residuals)
    few = max(_DIMENSIONS_PER_LOG_ROWS * math.log(len(labels)), _MIN_DIMENSIONS)

    def is_unseparated(a: int, b: int) -> bool:
        if not 0 < dimensions[a, b] <= few:
            return False
        width = _width(graph, labels, a, b, centres[b] - centres[a])
        if width < resolution * _WIDTH_PER_DIMENSION * dimensions[a, b]:
            return False
        n_rows = len(residuals[a]) + len(residuals[b])
        return not _has_valley(points, counts, centres[a], centres[b], n_rows)

    evidence = np.zeros((k, k))
    for a, b in zip(*np.nonzero(np.triu(border, 1)), strict=True):
        surplus = is_unseparated(a, b) - _UNSEPARATED_SHARE
        evidence[a, b] = evidence[b, a] = border[a, b] * surplus
    groups = np.arange(k)
    while evidence.max() > 0:
        a, b = divmod(evidence.argmax(), k)
        evidence[a] += evidence[b]
        evidence[:, a] += evidence[:, b]
        evidence[b] = evidence[:, b] = evidence[a, a] = 0
        groups[groups == b] = a
    return np.unique(groups, return_inverse=True)[1]
