"""Small groups of near rows, whose means a model keeps in place of the rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .. import _core
from ._partition._measures import cluster_means

# The fewest distinct rows of a group. Larger groups blur thin and small clusters.
_GROUP_ROWS = 3
_CANDIDATES = 8  # the neighbours among which a row seeks the others


@dataclass(frozen=True)
class Groups:
    """Each distinct point is in one group, so no two means give away a row.

    A pile of many equal rows is a group of its own.
    """

    members: np.ndarray  # the positions of the distinct points
    labels: np.ndarray  # the group of each
    means: np.ndarray
    distances: np.ndarray  # from each member to its mean

    @classmethod
    def of(cls, points: np.ndarray, n_clusters: int, random: _core.Random) -> Self:
        """Group centred, narrow points."""
        rows = _core.Rows(points, _core.Preprocessor(np.zeros(points.shape[1])))
        graph = _core.NeighborGraph.among(
            rows, np.arange(len(points)), _CANDIDATES, random, n_clusters=n_clusters
        )
        labels = _grouped(graph)
        means = cluster_means(graph.points, labels, labels.max() + 1)
        distances = np.linalg.norm(graph.points - means[labels], axis=1)
        return cls(graph.sample, labels, means.astype(np.float32), distances)


def _grouped(graph: _core.NeighborGraph) -> np.ndarray:
    """Let each free row take its nearest free ones, the closest rows first."""
    points, nearest, n_piles = graph.points, graph.nearest, len(graph.piles)
    labels = np.full(len(points), -1)
    labels[graph.piles] = np.arange(n_piles)
    n_groups, n_others = n_piles, _GROUP_ROWS - 1
    if nearest.shape[1] >= n_others:
        radii = np.linalg.norm(points[nearest[:, n_others - 1]] - points, axis=1)
        for row in radii.argsort(kind="stable"):
            if labels[row] < 0:
                free = nearest[row][labels[nearest[row]] < 0][:n_others]
                if len(free) == n_others:
                    labels[row] = labels[free] = n_groups
                    n_groups += 1
    is_left = labels < 0
    if n_groups == n_piles:  # With so few others, the piles must hide them.
        return np.where(is_left, 0, labels)
    if is_left.any():
        means = cluster_means(points[~is_left], labels[~is_left], n_groups)[n_piles:]
        labels[is_left] = n_piles + _core.nearest_centre(points[is_left], means)
    return labels
