"""The weighted neighbour graph of a sample of the rows, under two metrics."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from scipy import sparse
from sklearn.preprocessing import normalize
from torch import Tensor

from ... import _core

# More rows than this hardly move the clusters, and the graph's cost keeps growing.
MAX_ROWS = 100_000
_MAX_EDGES = 20_000_000  # about a gigabyte, while the graph of one metric is built

# The order of the neighbours is partly noise, which a partition would follow. So more
# rows are linked than were asked for, with weights that fall with the rank.
_MORE_NEIGHBORS = 10  # and at most twice as many
_RANK_DECAY = 0.85

# The differences between neighbours are measured on so many rows.
_WHITENING_ROWS = 2000
# This share of their largest deviation is added to all, or whitening would lift noise.
_WHITENING_FLOOR = 0.05
# The height of the rows above the centre of the sphere, in deviations of one axis.
_HEIGHT = 2.0
# The means of k clusters span k - 1 axes. Twice as many allow for strong nuisances.
_AXES_PER_CLUSTER = 2


def _n_links(n_neighbors: int) -> int:
    return n_neighbors + min(n_neighbors, _MORE_NEIGHBORS)


def without_diffuse_axes(points: np.ndarray, n_axes: int) -> np.ndarray:
    """Keep only the first principal axes, if the others hold most of the variance.

    Variance that is spread so thinly is noise, as in text. Where the first axes hold
    most of it, as in spectra, the weak ones are what whitening should bring out.
    """
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(points.T)))
    if variances[-n_axes:].sum() >= variances[:-n_axes].sum():
        return points
    return points @ axes[:, -n_axes:].astype(np.float32)


def locally_whitened(
    points: np.ndarray, nearest: np.ndarray, random: _core.Random
) -> np.ndarray:
    """Return the points on axes along which neighbours differ about equally.

    Neighbours stand in for rows of one class, as in LDA. A strong direction that varies
    among them, such as the baseline of spectra, then no longer decides who is near.
    """
    chosen = random.subset(len(points), _WHITENING_ROWS)
    steps = (points[other[chosen]] - points[chosen] for other in nearest.T)
    scatter = sum(step.T.astype(np.float64) @ step for step in steps)
    variances, axes = np.linalg.eigh(scatter / len(chosen) / nearest.shape[1])
    spread = np.sqrt(variances.clip(min=0))
    spread += _WHITENING_FLOOR * spread.max() or 1.0
    # Rotating back makes the result independent of the signs and order of the axes.
    return (points - points.mean(axis=0)) @ (axes / spread @ axes.T).astype(np.float32)


def on_sphere(points: np.ndarray) -> np.ndarray:
    """Project centred points on a sphere from a little above, which loses nothing.

    In many dimensions this evens out their lengths, so that short rows are not
    everyone's neighbours. In few, where lengths matter, it only bends the space.
    """
    height = _HEIGHT * np.sqrt(points.var(axis=0).mean())
    return normalize(np.pad(points, ((0, 0), (0, 1)), constant_values=height))


@dataclass(frozen=True)
class Graph:
    """The distinct rows of a sample. Indices, in the edges too, count among those.

    The edges are the mean of two graphs: that of the rows as they are, and that of
    the `whitened` rows on a sphere. A link that both have weighs most. Where the later
    axes are mostly noise under the cosine, `whitened` has only the first. Their graph,
    `denoised`, then replaces that of the rows as they are.
    """

    neighbors: _core.NeighborGraph
    whitened: np.ndarray
    edges: _core.Edges | None
    n_neighbors: int
    denoised: _core.Edges | None = None

    @classmethod
    def build(
        cls, rows: _core.Rows, n_neighbors: int, n_clusters: int, random: _core.Random
    ) -> Self:
        """Draw the sample and link its rows; without neighbours there are no edges."""
        n_rows = min(len(rows), MAX_ROWS)
        n_links = _n_links(n_neighbors)
        if n_rows * min(n_links, n_rows) > _MAX_EDGES:
            most = _MAX_EDGES // n_rows - (n_links - n_neighbors)
            raise ValueError(
                f"n_neighbors={n_neighbors} gives more than {_MAX_EDGES:,} edges. "
                f"Use at most {most} for this X."
            )
        neighbors = _core.NeighborGraph.build(
            rows,
            n_links,
            random,
            max_rows=MAX_ROWS,
            n_clusters=n_clusters,
            rank_decay=_RANK_DECAY,
        )
        _core.keep_at_hand(rows.source, neighbors.sample)
        if (plain := neighbors.edges()) is None:
            return cls(neighbors, neighbors.points, None, n_neighbors)

        def whitened_graph(values: np.ndarray) -> tuple[np.ndarray, Any]:
            nearest = neighbors.nearest[:, :n_neighbors]
            whitened = locally_whitened(values, nearest, random)
            points = torch.from_numpy(on_sphere(whitened)).to(rows.device)
            points = points - points.mean(0)
            other = neighbors.relinked(points, n_links, _RANK_DECAY, random)
            return whitened, other.edges()

        whitened, second = whitened_graph(neighbors.points)
        denoised = None
        if rows.preprocessor.cosine:
            n_axes = _AXES_PER_CLUSTER * n_clusters
            kept = without_diffuse_axes(neighbors.points, n_axes)
            if kept is not neighbors.points:
                whitened, denoised = whitened_graph(kept)
        edges = _core.Edges(((plain if denoised is None else denoised) + second) / 2)
        return cls(neighbors, whitened, edges, n_neighbors, denoised)

    def relinked(self, points: Tensor, random: _core.Random) -> Self:
        """Return the one graph of the same rows at `points`, which come whitened."""
        n_links = _n_links(self.n_neighbors)
        rows = self.neighbors.relinked(points, n_links, _RANK_DECAY, random)
        return type(self)(rows, rows.points, rows.edges(), self.n_neighbors)

    def without_piles(self) -> Self:
        """Return the graph of the other rows, for a partition and nothing else."""
        rows = self.neighbors
        kept = np.delete(np.arange(len(self)), rows.piles)
        number = np.full(len(self), -1)
        number[kept] = np.arange(len(kept))
        nearest = number[rows.nearest[kept]]
        neighbors = replace(
            rows,
            sample=rows.sample[kept],
            points=rows.points[kept],
            nearest=np.where(nearest < 0, number[kept, None], nearest),
            ranked=None if rows.ranked is None else rows.ranked[kept],
            counts=rows.counts[kept],
            piles=rows.piles[:0],
        )

        def among_kept(edges: _core.Edges | None) -> _core.Edges | None:
            if edges is None:
                return None
            # A faint loop serves a row that had links only to piles.
            edges = edges[kept][:, kept] + 1e-12 * sparse.eye_array(len(kept))
            return _core.Edges(edges / edges.sum())

        edges, denoised = among_kept(self.edges), among_kept(self.denoised)
        whitened = self.whitened[kept]
        return type(self)(neighbors, whitened, edges, self.n_neighbors, denoised)

    def sharp_edges(self) -> _core.Edges:
        """Return only the links to the `nearest`, which follow thin clusters best."""
        rows: Any = self.neighbors
        ranked = rows.ranked[:, : self.n_neighbors]
        return replace(rows, nearest=self.nearest, ranked=ranked).edges()

    @property
    def nearest(self) -> np.ndarray:
        """The `n_neighbors` nearest of each row, among the rows as they are."""
        return self.neighbors.nearest[:, : self.n_neighbors]

    def __len__(self) -> int:
        return len(self.neighbors.sample)
