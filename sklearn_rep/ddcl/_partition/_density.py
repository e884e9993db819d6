"""Joining clusters between which the density of the rows does not dip.

In few dimensions any cut through a graph is short beside the rows that it parts, so the
graph alone would split even plain noise into clusters.
"""

import math

import numpy as np

from ... import _core
from ._measures import flows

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


def _dimensions(residuals: np.ndarray) -> float:
    """Return the number of equal axes that would spread the variance as evenly."""
    scatter = residuals.T @ residuals
    return np.trace(scatter) ** 2 / (np.square(scatter).sum() or 1.0)


def _width(
    graph: _core.NeighborGraph, labels: np.ndarray, a: int, b: int, way: np.ndarray
) -> float:
    """Return the share of two clusters' links that cross their border.

    It is divided by what makes any border wide: long links, and even sizes.
    """
    own = np.flatnonzero((labels == a) | (labels == b))
    nearest = graph.nearest[own]
    along = graph.points @ way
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


def merge_unseparated(
    graph: _core.NeighborGraph,
    edges: _core.Edges,
    labels: np.ndarray,
    resolution: float,
    random: _core.Random,
) -> np.ndarray:
    """Return the labels, once touching clusters with no valley between them are one."""
    k = labels.max() + 1
    border = flows(edges.sign(), labels, k)
    chosen = random.subset(len(labels), _MAX_ROWS)
    points = graph.points[chosen].astype(np.float64)
    members = [np.flatnonzero(labels[chosen] == label) for label in range(k)]
    centres = [graph.points[labels == label].mean(axis=0) for label in range(k)]
    few = max(_DIMENSIONS_PER_LOG_ROWS * math.log(len(labels)), _MIN_DIMENSIONS)

    def is_unseparated(a: int, b: int) -> bool:
        residuals = np.vstack([points[members[c]] - centres[c] for c in (a, b)])
        dimensions = _dimensions(residuals)
        if not 0 < dimensions <= few:
            return False
        width = _width(graph, labels, a, b, centres[b] - centres[a])
        if width < resolution * _WIDTH_PER_DIMENSION * dimensions:
            return False
        counts = graph.counts[chosen]
        return not _has_valley(points, counts, centres[a], centres[b], len(residuals))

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
    return np.unique(groups, return_inverse=True)[1][labels]
