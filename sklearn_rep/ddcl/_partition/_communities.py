"""A partition of the graph into as many clusters as it shows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse
from scipy.special import xlogy

from ... import _core
from ..._core import Edges
from ._measures import one_hot

# Groups grow while modularity's resolution falls through these levels. Merging at the
# final reward at once would stop among small pieces, which have too many neighbours.
_FINEST = 32
_COARSEST = 1 / 32
_LEVELS_PER_OCTAVE = 2
# The best levels are refined row by row, which costs more than the whole scan.
_REFINED_LEVELS = 3
_ROW_SWEEPS = 8
_PIECE_SWEEPS = 20
# All nodes choose at once, and only some move, or pairs would swap places for ever.
_MOVING_SHARE = 0.6
_SETTLED_SHARE = 0.001


@dataclass(frozen=True)
class Reward:
    """What a partition gains by being fine, from the volumes v of its clusters.

    `entropy` weighs -sum v log v, which rewards the split of a small cluster as much
    for its size as that of a large one. `balance` weighs -sum v^2, as modularity does,
    and keeps a noisy graph from ending as one cluster and some fragments.
    """

    entropy: float
    balance: float

    def __call__(self, volumes: np.ndarray) -> np.ndarray:
        return -self.entropy * xlogy(volumes, volumes) - self.balance * volumes**2


# These agreed best with the classes of the benchmarks' data.
REWARD = Reward(entropy=0.05, balance=0.1)


@dataclass(frozen=True)
class _Nodes:
    """Rows or groups of them: the links between them, and the volume of each."""

    links: Edges
    volumes: np.ndarray

    def grouped(self, labels: np.ndarray) -> Self:
        member = one_hot(labels)
        links = Edges(member.T @ self.links @ member)
        links = Edges(links - sparse.diags_array(links.diagonal()))
        return replace(self, links=links, volumes=np.bincount(labels, self.volumes))

    def quality(self, labels: np.ndarray, reward: Reward) -> float:
        groups = self.grouped(labels)
        return float(reward(groups.volumes).sum() - groups.links.sum())

    def moved(
        self, labels: np.ndarray, reward: Reward, n_sweeps: int, random: _core.Random
    ) -> np.ndarray:
        """Move nodes to the neighbouring group that raises the quality most."""
        n = len(labels)
        labels = labels.copy()
        # A faint loop lists each node's own group among its choices.
        links = self.links + 1e-30 * sparse.eye_array(n, format="csr")
        for _ in range(n_sweeps):
            pull = links @ one_hot(labels)
            node = np.repeat(np.arange(n), np.diff(pull.indptr))
            own = self.volumes[node]
            is_home = pull.indices == labels[node]
            others = np.bincount(labels, self.volumes)[pull.indices] - is_home * own
            others = np.maximum(others, 0)
            gains = 2 * pull.data + reward(others + own) - reward(others)
            gains += 1e-12 * is_home
            is_best = gains == np.maximum.reduceat(gains, pull.indptr[:-1])[node]
            wanted = labels.copy()
            wanted[node[is_best]] = pull.indices[is_best]
            if (wanted != labels).sum() <= _SETTLED_SHARE * n:
                break
            moves = random.numpy.random(n) < _MOVING_SHARE
            labels[moves] = wanted[moves]
        return np.unique(labels, return_inverse=True)[1]

    def merged(
        self, labels: np.ndarray, reward: Reward, random: _core.Random
    ) -> np.ndarray:
        """Move whole groups into others."""
        alone = np.arange(labels.max() + 1)
        return self.grouped(labels).moved(alone, reward, _PIECE_SWEEPS, random)[labels]


def _scan_resolutions(
    rows: _Nodes, reward: Reward, resolution: float, random: _core.Random
) -> Iterator[np.ndarray]:
    """Merge the rows ever more coarsely, and yield the best partitions on the way."""
    top = _FINEST * max(resolution, 1)
    n_levels = round(_LEVELS_PER_OCTAVE * np.log2(top / _COARSEST))
    finest, *coarser = (Reward(0, b) for b in np.geomspace(top, _COARSEST, n_levels))
    piece = rows.moved(np.arange(len(rows.volumes)), finest, _ROW_SWEEPS, random)
    piece = rows.merged(piece, finest, random)
    pieces = rows.grouped(piece)
    levels = [np.arange(len(pieces.volumes))]
    for level in coarser:
        labels = pieces.merged(levels[-1], level, random)
        levels.append(pieces.moved(labels, level, _PIECE_SWEEPS, random))
    levels.sort(key=lambda labels: pieces.quality(labels, reward))
    for labels in levels[-_REFINED_LEVELS:]:
        yield rows.moved(labels[piece], reward, _ROW_SWEEPS, random)


def communities(
    graph: Edges, reward: Reward, resolution: float, n_init: int, random: _core.Random
) -> np.ndarray:
    """Return the partition found to have the highest `resolution` * reward - cut."""
    rows = _Nodes(graph, graph.sum(axis=1))
    reward = Reward(resolution * reward.entropy, resolution * reward.balance)
    found = [np.zeros(graph.shape[0], dtype=np.int64)]
    for _ in range(n_init):
        found += _scan_resolutions(rows, reward, resolution, random)
    best = max(found, key=lambda labels: rows.quality(labels, reward))
    return rows.moved(rows.merged(best, reward, random), reward, _ROW_SWEEPS, random)
