"""The neighbour graph of the rows, and diffusion along it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeAlias

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from .._random import Random
from .._tensors import to_numpy, to_tensor
from ._chunks import row_slices
from ._copies import find_piles, first_copies
from ._metric import graph_axes
from ._neighbors import nearest_neighbors
from ._rows import Rows
from ._sparse import multiplier

# Symmetric weights between rows, which sum to 1.
Edges: TypeAlias = sparse.csr_array

# Two rows that each list the other share a cluster more often than a one-sided pair.
_MUTUAL_FACTOR = 3
# The correlation between the repeats of neighbours from which they show a density, and
# the distinct rows that it takes to tell it from chance.
_DENSITY_CORRELATION = 0.25
_MIN_ROWS_TO_TELL = 100
# Where nobody says how many clusters there are. With more, near copies of a few rows
# would pass for clusters.
_USUAL_CLUSTERS = 10
# Distances this close, a little over float32's rounding, are tied. Where this share of
# them are, so many more neighbours are sought, to find the rest of the last tie.
_TIE_TOLERANCE = 1e-4
_TIED_SHARE = 0.2
_TIED_NEIGHBORS = 20
# A pile is trained on like a cluster of at most this share of the rows.
_PILE_VISITS = 0.1


@dataclass(frozen=True)
class NeighborGraph:
    """The nearest rows of each distinct row in a sample. Indices count among those."""

    sample: np.ndarray  # the positions of the distinct rows in X
    points: np.ndarray  # those rows, in the space that was searched
    nearest: np.ndarray  # (n, k), nearest first; k is 0 for one row
    ranked: np.ndarray | None  # the weight of each of those by its rank, if asked for
    counts: np.ndarray  # the rows that each counts as: 1, but for piles and densities
    drawn: np.ndarray  # the positions in X of the sample with its copies
    nodes: np.ndarray  # for each of those, the distinct row that stands for it
    piles: np.ndarray = field(default_factory=lambda: np.empty(0, dtype=np.int64))

    @classmethod
    def build(
        cls,
        rows: Rows,
        n_neighbors: int,
        random: Random,
        *,
        max_rows: int,
        n_axes: int | None = None,
        whitening: float = 0.0,
        **options: Any,
    ) -> Self:
        """Draw at most `max_rows` rows, and link them on their first principal axes.

        `n_axes` replaces the number that suits the rows' metric. `whitening`, from 0 to
        1, evens out the axes, so that a few strong ones such as overall brightness do
        not decide who is near. `options` go to `among`.
        """
        X = rows.source
        n_axes = n_axes or graph_axes(rows.preprocessor.cosine)
        space = rows.preprocessor.by_rarity(X).with_pca(X, n_axes, random)
        space = space.whitened(X, whitening)
        drawn = random.subset(len(rows), max_rows)
        return cls.among(rows.through(space), drawn, n_neighbors, random, **options)

    @classmethod
    def among(
        cls,
        narrow: Rows,
        drawn: np.ndarray,
        n_neighbors: int,
        random: Random,
        *,
        n_clusters: int = _USUAL_CLUSTERS,
        rank_decay: float = 0.0,
    ) -> Self:
        """Link the `drawn` ones of rows that are preprocessed to a few axes.

        Copies are left out, unless no neighbours are asked for. `n_clusters` tells
        near copies from tight clusters, and piles from copies. With a `rank_decay` the
        r-th neighbour weighs 1 / r to that power, and mutual ones count more.
        """
        parts = row_slices(len(drawn), narrow.preprocessor.cells_per_row(narrow.source))
        points = torch.cat([narrow[torch.from_numpy(drawn[part])] for part in parts])
        leaders = np.arange(len(drawn))
        if n_neighbors > 0:
            leaders = first_copies(points, n_clusters, random)
        kept, nodes, repeats = np.unique(
            leaders, return_inverse=True, return_counts=True
        )
        if len(kept) < len(drawn):
            points = points[torch.from_numpy(kept).to(points.device)]
        nearest, ranked = _links(points, n_neighbors, rank_decay, random)
        piles = find_piles(repeats, nearest[:, :n_neighbors], n_clusters)
        counts = _counts(repeats, piles, nearest[:, :n_neighbors])
        values = to_numpy(points)
        return cls(drawn[kept], values, nearest, ranked, counts, drawn, nodes, piles)

    def relinked(
        self, points: Tensor, n_neighbors: int, rank_decay: float, random: Random
    ) -> Self:
        """Return the graph of the same distinct rows, at other centred `points`."""
        nearest, ranked = _links(points, n_neighbors, rank_decay, random)
        return replace(self, points=to_numpy(points), nearest=nearest, ranked=ranked)

    def pooled(self, weights: np.ndarray) -> np.ndarray:
        """From a weight for each row of X, return the mean over each row's copies."""
        return np.bincount(self.nodes, weights[self.drawn]) / np.bincount(self.nodes)

    def visits(self) -> np.ndarray:
        """Return the rows of a pass of training: each once, and piles more often."""
        n = len(self.sample)
        times = np.ones(n, dtype=np.int64)
        times[self.piles] = self.counts[self.piles].clip(max=1 + int(_PILE_VISITS * n))
        return np.repeat(np.arange(n), times)

    def edges(self) -> Edges | None:
        """Return the weights of the links, or None if there are no links.

        The rows of a pile are each other's neighbours, which a loop stands for.
        """
        n, k = self.nearest.shape
        if k == 0:
            return None
        weights = np.ones((n, k)) if self.ranked is None else self.ranked.copy()
        counts = self.counts.copy()
        counts[self.piles] = 1
        if counts.max() > 1:
            # A row's links weigh as much as its repeats, and lean to common neighbours.
            weights *= counts[self.nearest]
            weights *= (counts / weights.sum(axis=1))[:, None]
        cells = weights.ravel(), self.nearest.flatten(), k * np.arange(n + 1)
        directed = Edges(cells, shape=(n, n))
        directed.eliminate_zeros()
        both = directed + directed.T
        if self.ranked is not None:
            is_mutual = directed.multiply(directed.T).sign()
            both = both + (_MUTUAL_FACTOR - 1) * both.multiply(is_mutual)
        if len(self.piles):
            loops = (self.counts - counts) * both.sum() / counts.sum()
            both = both + sparse.diags_array(loops, format="csr")
        return Edges(both / both.sum())


def _links(
    points: Tensor, k: int, rank_decay: float, random: Random
) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the neighbours, and any weights by rank, which tied ones share.

    An arbitrary order among ties would be structure that a partition then follows.
    """
    if k == 0 or len(points) == 1:
        return np.empty((len(points), 0), dtype=np.int64), None
    nearest = nearest_neighbors(points, k, random).numpy()
    if not rank_decay:
        return nearest, None
    values = to_numpy(points)

    def are_tied(nearest: np.ndarray) -> np.ndarray:
        columns = [
            np.linalg.norm(values[other] - values, axis=1) for other in nearest.T
        ]
        distances = np.column_stack(columns)
        return np.diff(distances, prepend=-np.inf) <= _TIE_TOLERANCE * distances

    n, k = nearest.shape
    by_rank = 1 / np.arange(1, k + 1) ** rank_decay
    if are_tied(nearest).mean() < _TIED_SHARE:
        return nearest, np.tile(by_rank, (n, 1))
    nearest = nearest_neighbors(points, k + _TIED_NEIGHBORS, random).numpy()
    weights = np.tile(np.pad(by_rank, (0, nearest.shape[1] - k)), n)
    tie = np.cumsum(~are_tied(nearest)) - 1
    shared = np.bincount(tie, weights) / np.bincount(tie)
    return nearest, shared[tie].reshape(n, -1)


def _counts(repeats: np.ndarray, piles: np.ndarray, nearest: np.ndarray) -> np.ndarray:
    """Return the number of rows that each distinct one counts as."""
    others = np.delete(repeats, piles)
    unit = np.gcd.reduce(others)
    counts = repeats // unit
    counts[piles] = 1
    if not _shows_density(counts, nearest):
        unit, counts = others.mean(), np.ones_like(counts)
    counts[piles] = np.ceil(repeats[piles] / unit)
    return counts


def _shows_density(counts: np.ndarray, nearest: np.ndarray) -> bool:
    """Tell repeats that come from few possible answers from ones that are copies.

    A common answer has common neighbours, while a copied row is like any other.
    """
    if len(counts) < _MIN_ROWS_TO_TELL or counts.max() == 1:
        return True
    own = np.log(counts) - np.log(counts).mean()
    around = own[nearest].mean(axis=1)
    bound = _DENSITY_CORRELATION * np.linalg.norm(own) * np.linalg.norm(around)
    return bool(own @ around > bound)


def transitions(edges: Edges) -> Edges:
    """Return the probabilities of one step of a random walk."""
    return Edges(sparse.diags_array(1 / edges.sum(axis=1)) @ edges).astype(np.float32)


def diffuse(
    steps: Edges, values: np.ndarray, n_steps: int, stay: float = 0.0
) -> np.ndarray:
    """Average columns over random walks, in which staying has the odds `stay`."""
    x = to_tensor(values, dtype=getattr(torch, steps.dtype.name))
    step = multiplier(steps, x)
    for _ in range(n_steps):
        x = step(x).add_(x, alpha=stay)
    return x.numpy()


def diffusion_maps(
    steps: Edges, noise: np.ndarray, lengths: Iterable[int], stay: float = 0.0
) -> Iterator[np.ndarray]:
    """Diffuse random columns further by each of `lengths`; yield rows of unit length.

    Two rows end up close where random walks from them reach the same places.
    """
    for n_steps in lengths:
        noise = diffuse(steps, noise, n_steps, stay)
        noise -= noise.mean(axis=0)
        noise /= np.abs(noise).max() or 1
        yield noise / (np.linalg.norm(noise, axis=1, keepdims=True) + 1e-12)
