"""Which rows are paired as two views of one thing."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .. import _core

_GRAPH_AXES = 50
_GRAPH_WHITENING = 0.4
_RECENT_ROWS = 1000
_RECENT_CELLS = 2**20


def graph_points(X: Any, scaling: _core.Scaling, random: _core.Random) -> _core.Rows:
    """Return the rows of X in the space in which neighbours are sought.

    Wide data goes to its leading principal axes, partly whitened, so that a few
    strong directions such as overall brightness do not decide who is near.
    """
    if scaling["projection"] is None:
        scaling = _core.add_pca(X, scaling, _GRAPH_AXES, random)
    if (axes := scaling["projection"]) is not None:
        scaling = {**scaling, "projection": axes[:, :_GRAPH_AXES]}
        sample = X[np.linspace(0, X.shape[0] - 1, min(X.shape[0], 2000), dtype=int)]
        spread = _core.apply_scaling(sample, scaling).std(axis=0)
        weights = (spread + 1e-3 * spread.max() + 1e-12) ** -_GRAPH_WHITENING
        scaling = {**scaling, "projection": axes[:, :_GRAPH_AXES] * weights}
    return _core.Rows(X, scaling, random.device)


def neighbor_pairs(
    rows: _core.Rows,
    n_neighbors: int,
    schedule: _core.Schedule,
    random: _core.Random,
) -> Iterator[Tensor]:
    """Yield batches of row indices, each followed by a near neighbour of each row."""
    points = graph_points(rows.source, rows.scaling, random).tensor()
    # Rows that a short run on large data will never visit need no neighbours.
    n_visits = schedule.n_epochs * schedule.steps_per_epoch * schedule.batch_size
    pool = torch.from_numpy(random.subset(len(rows), max(n_visits, 20_000)))
    points = points[pool.to(points.device)]
    graph = _core.nearest_neighbors(points, n_neighbors, random)
    del points
    for batch in _core.shuffled_batches(len(pool), schedule.batch_size, random):
        partners = graph[batch, random.indices(graph.shape[1], len(batch))]
        yield pool[torch.cat([batch, partners])]


def same_row_pairs(
    n_rows: int, batch_size: int, random: _core.Random
) -> Iterator[Tensor]:
    """Yield batches of row indices, each followed by itself."""
    batches = _core.shuffled_batches(n_rows, batch_size, random)
    return (batch.repeat(2) for batch in batches)


def with_recent_rows(X: Any, recent: np.ndarray | None) -> tuple[Any, np.ndarray]:
    """Fill up a part of a stream from the rows before it; also return what to keep."""
    size = max(2, min(_RECENT_ROWS, _RECENT_CELLS // X.shape[1]))
    if recent is not None and X.shape[0] < size:
        X = np.concatenate([recent[X.shape[0] - size :], _core.as_float64(X)])
    return X, _core.as_float64(X[-size:])
