"""How much a row resembles the training rows, judged from a bounded sample of them."""

from dataclasses import replace
from typing import Any, TypedDict

import numpy as np

from .. import _core
from ._stream import merged_samples

_KEPT_ROWS = 2048  # at most a megabyte
# A few near rows are less noisy than one, and more would blur thin clusters.
_NEAR = 3
# The rows that tell how dense a region is.
_AROUND = 10
# The power of the local spacing that a distance is divided by. At 0 all of a sparse
# cluster looks new, and at 1 nothing does that lies beside one.
_LOCALITY = 0.5
# A kept row this close, in shares of the usual spacing, is the row itself.
_SAME = 1e-3
# What lies off the axes is mostly noise, and counts only beyond this quantile.
_USUAL_REMAINDER = 0.9
# Of equally far points the first is taken. numpy's choice differs between processors.
_TIE_BREAK = 1e-9


class Reference(TypedDict):
    """Some training rows on their principal axes, as they are saved."""

    axes: np.ndarray | None  # None: the encoder's own preprocessing is narrow enough
    remainder: float  # how far from the axes a training row may lie
    points: np.ndarray
    spacing: np.ndarray  # the mean distance from each point to those around it


def new_reference(rows: _core.Rows, random: _core.Random) -> Reference:
    """Keep a sample of the rows."""
    X = rows.source[random.subset(len(rows), _KEPT_ROWS)]
    own = rows.preprocessor
    space = own.with_pca(X, _core.graph_axes(own.cosine), random)
    remainders = _core.by_chunks(space.remainders, X, space.cells_per_row(X))
    points, spacing = _spaced(space.as_float32(X))
    return Reference(
        axes=None if space is own else space.projection,
        remainder=float(np.quantile(remainders, _USUAL_REMAINDER)),
        points=points,
        spacing=spacing,
    )


def extended_reference(
    kept: Reference, n_seen: int, rows: _core.Rows, random: _core.Random
) -> Reference:
    """Return a sample of the `n_seen` rows that `kept` stands for, and of new ones."""
    X = rows.source[random.subset(len(rows), _KEPT_ROWS)]
    new = _space(kept, rows.preprocessor).as_float32(X)
    both = merged_samples(kept["points"], n_seen, new, len(rows), _KEPT_ROWS, random)
    points, spacing = _spaced(both)
    return {**kept, "points": points, "spacing": spacing}


def novelty_scores(X: Any, kept: Reference, own: _core.Preprocessor) -> np.ndarray:
    """Return minus the distance to the nearest kept rows, in units of their spacing.

    A kept row is not its own neighbour, so training rows score like new ones.
    """
    space = _space(kept, own)
    usual = np.median(kept["spacing"])

    def of_chunk(part: Any) -> np.ndarray:
        distances, index = _nearest(space(part), kept["points"])
        if distances.shape[1] > 1:
            is_self = distances[:, :1] < _SAME * usual
            distances = np.where(is_self, distances[:, 1:], distances[:, :-1])
            index = np.where(is_self, index[:, 1:], index[:, :-1])
        beyond = np.maximum(space.remainders(part) - kept["remainder"], 0)
        distance = np.hypot(distances[:, :_NEAR].mean(axis=1), beyond)
        local = kept["spacing"][index].mean(axis=1)
        return -distance / (usual * (local / usual) ** _LOCALITY)

    width = max(len(kept["points"]), space.cells_per_row(X))
    return _core.by_chunks(of_chunk, X, width)


def _space(kept: Reference, own: _core.Preprocessor) -> _core.Preprocessor:
    return own if kept["axes"] is None else replace(own, projection=kept["axes"])


def _spaced(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct points, and the spacing around each."""
    points = np.unique(points, axis=0)
    if len(points) == 1:
        return points, np.ones(1)
    around = _core.by_chunks(lambda x: _nearest(x, points)[0], points, len(points))
    return points, around[:, 1:].mean(axis=1)


def _nearest(queries: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distances to the nearest points, in order, and their indices."""
    points = points.astype(np.float64)
    k = min(_AROUND + 1, len(points))
    squares = np.square(points).sum(axis=1) - 2 * queries @ points.T
    squares += np.linspace(0, _TIE_BREAK, len(points))
    index = np.argpartition(squares, k - 1, axis=1)[:, :k]
    distances = np.linalg.norm(points[index] - queries[:, None], axis=2)
    order = np.take_along_axis(squares, index, axis=1).argsort(axis=1)
    return np.sort(distances, axis=1), np.take_along_axis(index, order, axis=1)
