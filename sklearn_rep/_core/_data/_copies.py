"""Rows that repeat another, exactly or nearly, and would crowd out its neighbours."""

import numpy as np
import torch
from torch import Tensor

from .._random import Random
from .._tensors import to_numpy
from ._chunks import by_chunks
from ._neighbors import nearest_neighbors

# Near copies are a tight group, with no other row within a gap of some times its
# radius. They are merged if that removes a share of the rows, which a narrower gap must
# raise: on a line, chance alone removes 0.07, 0.17 and 0.24, and elsewhere less.
_GAPS = np.array([3.0, 1.5, 1.2])
_MIN_REMOVED = np.array([0.12, 0.25, 0.35])
# A group is a cluster, not copies, unless an average cluster could hold several of it.
_GROUPS_PER_CLUSTER = 5
_MAX_GROUP = 500  # bounds the cost of the search for a radius
# The radius is sought from this many rows, which give a share to about 0.02.
_PROBES = 256
_RADII = 200  # from rounding error to the size of the data, in steps of about 8%
_SMALLEST_RADIUS = 1e-6
# Each round of merging shrinks a group about this many times.
_LINKS = 8
# A pile has this many times the copies that its place explains, and at least this share
# of the rows of an average cluster.
_PILE_FACTOR = 10
_PILE_SHARE = 0.1
_PILE_NEIGHBORS = 8  # which show what its place explains


def first_copies(points: Tensor, n_clusters: int, random: Random) -> np.ndarray:
    """Return for each row the one that stands for it: itself, or an earlier copy.

    `n_clusters` is about how many groups of rows are expected to be true clusters.
    """
    values = to_numpy(points) + 0.0  # which turns -0.0 into 0.0
    keys = values.view(f"V{values.itemsize * values.shape[1]}")[:, 0]
    _, first, group = np.unique(keys, return_index=True, return_inverse=True)
    leader = first[group]
    kept = np.sort(first)
    radius = _copy_radius(values[kept], n_clusters)
    while radius and len(kept) > 1:
        index = torch.from_numpy(kept).to(points.device)
        near = kept[nearest_neighbors(points[index], _LINKS, random).numpy()]
        earliest = np.arange(len(values))
        for other in near.T:
            is_copy = np.linalg.norm(values[other] - values[kept], axis=1) <= radius
            earliest[kept] = np.minimum(earliest[kept], np.where(is_copy, other, kept))
        if (earliest[kept] == kept).all():
            break
        while (earliest[earliest] != earliest).any():
            earliest = earliest[earliest]
        leader = earliest[leader]
        kept = np.unique(leader)
    return leader


def find_piles(repeats: np.ndarray, nearest: np.ndarray, n_clusters: int) -> np.ndarray:
    """Return the distinct rows that repeat so often that they could be a cluster.

    Among few possible answers the commonest is no pile: it exceeds its common
    neighbours about as much as those exceed a rare row.
    """
    (large,) = np.nonzero(repeats >= _PILE_SHARE * repeats.sum() / n_clusters)
    if not nearest.size or not len(large):
        return large[:0]
    rare, usual = np.quantile(repeats, [0.25, 0.5])
    around = repeats[nearest[large, :_PILE_NEIGHBORS]]
    common = np.quantile(around, 0.75, axis=1, method="lower").clip(min=usual)
    return large[repeats[large] >= _PILE_FACTOR * common**2 / rare]


def _copy_radius(points: np.ndarray, n_clusters: int) -> float:
    """Return the distance within which distinct points are near copies, or 0."""
    n = len(points)
    largest = min(n // (_GROUPS_PER_CLUSTER * n_clusters), _MAX_GROUP)
    if largest < 2:
        return 0.0
    points = points.astype(np.float64)
    norms = np.square(points).sum(axis=1)
    radii = np.sqrt(norms.mean()) * np.geomspace(_SMALLEST_RADIUS, 1, _RADII)

    def squares(rows: np.ndarray) -> np.ndarray:
        return norms[rows, None] + norms - 2 * points[rows] @ points.T

    def count(distances: np.ndarray, reaches: np.ndarray) -> np.ndarray:
        nearest = np.sort(np.partition(distances, largest, axis=1)[:, : largest + 1])
        return np.array([row.searchsorted(reaches**2) for row in nearest]).clip(min=1)

    def removed(probes: np.ndarray) -> np.ndarray:
        """Return, by probe, gap and radius, the share of its group that would go."""
        own = squares(probes)
        # The group must be its neighbour's too, or each point of a grid would have one.
        other = squares(np.argpartition(own, 1, axis=1)[:, 1])
        size = count(np.maximum(own, other), radii[None])
        is_alone = size == count(np.minimum(own, other), _GAPS[:, None] * radii)
        return (1 - 1 / size) * (is_alone & (size <= largest))

    # Not evenly spaced, as copies may come at a fixed interval.
    probes = Random(0).subset(n, _PROBES)
    shares = by_chunks(removed, probes, n).mean(axis=0)
    surplus = (shares - _MIN_REMOVED[:, None]).max(axis=0)
    return float(radii[surplus.argmax()]) if surplus.max() > 0 else 0.0
