"""The tree in which the clusters merge, by the criteria that find their number."""

import numpy as np

from ... import _core
from ._communities import REWARD
from ._density import unseparated_groups
from ._graph import Graph
from ._measures import cluster_means, flows

# Each merge lies this much above the last, so that every number of groups has a cut.
_RISE = 1e-9


def linkage(
    graph: Graph,
    labels: np.ndarray,
    k: int,
    resolution: float,
    random: _core.Random,
    *,
    were_found: bool,
) -> np.ndarray:
    """Return the merges of k clusters in scipy's format.

    Two groups merge at the height log2(1 + gain / cut). `gain` is the reward that
    `detect_clusters` gives for keeping them apart, and `cut` is the weight of their
    links, so it would join them below 1. Groups with no valley between them merge below
    1 too, and groups without links merge last, by the distance between their means.

    Clusters that `were_found` by that search have passed both tests already. They stay
    above 1, even if training has since moved a few rows.
    """
    between, groups = np.zeros((k, k)), np.arange(k)
    if (edges := graph.edges) is not None and k > 1:
        between = flows(edges, labels, k)
        if not were_found:
            groups = unseparated_groups(graph, edges, labels, k, resolution, random)
    sizes = np.bincount(labels, minlength=k).astype(np.float64)
    centres = cluster_means(graph.neighbors.points, labels, k)
    volumes = between.sum(axis=1)
    names, n_leaves = np.arange(k), np.ones(k)

    def heights_from(a: int) -> np.ndarray:
        gain = REWARD(volumes[a]) + REWARD(volumes) - REWARD(volumes[a] + volumes)
        gain, cut = resolution * gain.clip(min=0), 2 * between[a]
        ratio = gain / np.where(cut > 0, cut, 1)
        row = np.where(groups == groups[a], ratio / (1 + ratio), np.log2(1 + ratio))
        row[cut == 0] = np.inf
        row[sizes * sizes[a] == 0] = 0  # a cluster without rows
        row[n_leaves == 0] = row[a] = np.inf
        return row

    tree: list[list[float]] = []
    top = float(were_found)
    heights = np.array([heights_from(a) for a in range(k)])
    while np.isfinite(heights.min()):
        a, b = divmod(int(heights.argmin()), k)
        a, b = (a, b) if sizes[a] >= sizes[b] else (b, a)
        top = max(heights[a, b], top + _RISE)
        tree.append([*sorted(names[[a, b]]), top, n_leaves[a] + n_leaves[b]])
        centres[a] += (centres[b] - centres[a]) * sizes[b] / (sizes[a] + sizes[b] or 1)
        groups[groups == groups[b]] = groups[a]
        for totals in (sizes, volumes, n_leaves, between, between.T):
            totals[a] += totals[b]
            totals[b] = 0
        names[a] = k + len(tree) - 1
        heights[b] = heights[:, b] = np.inf
        heights[a] = heights[:, a] = heights_from(a)
    left = n_leaves > 0
    _merge_by_distance(tree, centres[left], names[left], n_leaves[left], max(top, 1))
    return np.array(tree, dtype=np.float64).reshape(k - 1, 4)


def _merge_by_distance(
    tree: list[list[float]],
    centres: np.ndarray,
    names: np.ndarray,
    n_leaves: np.ndarray,
    base: float,
) -> None:
    """Complete the tree by average linkage, at heights from `base` to twice that."""
    from scipy.cluster import hierarchy  # slow to import

    if len(centres) < 2:
        return
    k = int(n_leaves.sum())
    merges = hierarchy.linkage(centres, "average")
    heights = base * (1 + merges[:, 2] / (merges[-1, 2] or 1))
    heights += _RISE * np.arange(1, len(centres))
    for pair, height in zip(merges[:, :2].astype(int), heights, strict=True):
        names = np.append(names, k + len(tree))
        n_leaves = np.append(n_leaves, n_leaves[pair].sum())
        tree.append([*sorted(names[pair]), height, n_leaves[-1]])
