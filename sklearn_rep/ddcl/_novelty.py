"""How much a row resembles the training rows, judged from means of small groups."""

from dataclasses import replace
from typing import Any, TypedDict

import numpy as np

from .. import _core
from ._groups import Groups

_SAMPLE_ROWS = 6144  # whose means take at most a megabyte
# Two near means are less noisy than one, and more would blur thin clusters.
_WEIGHTS = (0.7, 0.3)
# The groups that tell how dense a region is.
_AROUND = 10
# The power of the local spacing that a distance is divided by. At 0 all of a sparse
# cluster looks new, and at 1 nothing does that lies beside one.
_LOCALITY = 0.5
# A new row lies about this many of their deviations from the nearest groups.
_SPACING = 1.3
# A member is nearer to the rest of its group than a new row is, as it chose them.
_CHOICE = 1.2
_ROUNDING = 1e-3  # the share of a distance that float32 may have changed
# What lies off the axes is mostly noise, and counts only beyond this quantile.
_USUAL_REMAINDER = 0.9
# Of equally far points the first is taken. numpy's choice differs between processors.
_TIE_BREAK = 1e-9


class Reference(TypedDict):
    """Groups of training rows on their principal axes, as they are saved."""

    axes: np.ndarray | None  # None: the encoder's own preprocessing is narrow enough
    remainder: float  # how far from the axes a training row may lie
    weights: np.ndarray  # of the distances to the nearest means
    n_fixed: int  # the first groups, which are of `fit` and not of a stream's memory
    points: np.ndarray  # the mean of each group
    spacing: np.ndarray  # how far from it a usual row lies; 0 if its rows are equal
    reach: np.ndarray  # the distance of its farthest member
    stretch: np.ndarray  # turns a member's distance into that of a new row


def new_reference(
    rows: _core.Rows, n_clusters: int, anchors: np.ndarray, random: _core.Random
) -> tuple[Reference, np.ndarray]:
    """Describe a sample of the rows, and replace each anchor by a group's mean."""
    X = rows.source[random.subset(len(rows), _SAMPLE_ROWS)]
    own = rows.preprocessor
    space = own.with_pca(X, _core.graph_axes(own.cosine), random)
    remainders = _core.by_chunks(space.remainders, X, space.cells_per_row(X))
    groups = Groups.of(space.as_float32(X), n_clusters, random)
    kept: Any = {
        "axes": None if space is own else space.projection,
        "remainder": float(np.quantile(remainders, _USUAL_REMAINDER)),
        "weights": np.array(_WEIGHTS),
        "n_fixed": len(groups.means),
        **_described(groups),
    }
    nearest = _core.nearest_centre(_on_axes(anchors, kept, own), groups.means)
    used, places = np.unique(nearest, return_inverse=True)
    means = [own(X[groups.members[groups.labels == g]]).mean(axis=0) for g in used]
    return kept, np.array(means, dtype=anchors.dtype)[places]


def with_memory(
    kept: Reference,
    memory: np.ndarray,
    own: _core.Preprocessor,
    n_clusters: int,
    random: _core.Random,
) -> Reference:
    """Return the groups of any `fit`, and those of a stream's preprocessed rows."""
    groups = Groups.of(_on_axes(memory, kept, own), n_clusters, random)
    joined: Any = dict(kept)
    for name, new in _described(groups).items():
        joined[name] = np.concatenate([joined[name][: kept["n_fixed"]], new])
    return joined


def describe_kept_rows(attributes: _core.Attributes) -> None:
    """Leave format 2, which kept rows: each is a group that its own row passes over."""
    if kept := attributes.get("_reference_"):
        n = len(kept["points"])
        attributes["_reference_"] = kept | {
            "weights": np.full(3, 1 / 3),
            "n_fixed": n,
            "reach": np.full(n, _ROUNDING * np.median(kept["spacing"])),
            "stretch": np.full(n, np.inf if n > 1 else 1.0),
        }


def novelty_scores(X: Any, kept: Reference, own: _core.Preprocessor) -> np.ndarray:
    """Return minus the distance to the nearest means, in units of their spacing.

    A row within a group's reach may be a member, and have drawn the mean towards
    itself. That is undone, so that training rows score like new ones.
    """
    space = own if kept["axes"] is None else replace(own, projection=kept["axes"])
    is_spread = kept["spacing"] > 0
    usual = np.median(kept["spacing"][is_spread]) if is_spread.any() else 1.0
    spacing = np.where(is_spread, kept["spacing"], usual)
    n_around = int(np.clip(len(spacing) - 1, 1, _AROUND))
    weights = kept["weights"][:n_around] / kept["weights"][:n_around].sum()

    def of_chunk(part: Any) -> np.ndarray:
        distances, index = _nearest(space(part), kept["points"])
        stretched = distances.clip(min=1e-30) * kept["stretch"][index]
        distances = np.where(distances < kept["reach"][index], stretched, distances)
        order = distances.argsort(axis=1, kind="stable")[:, :n_around]
        near = np.take_along_axis(distances, order[:, : len(weights)], axis=1)
        is_pile = ~is_spread[index[:, 0]]  # which needs no second group beside it
        near[is_pile] = np.minimum(near, usual + distances[:, :1])[is_pile]
        beyond = np.maximum(space.remainders(part) - kept["remainder"], 0)
        local = spacing[np.take_along_axis(index, order, axis=1)].mean(axis=1)
        distance = np.hypot(near @ weights, beyond)
        return -distance / (usual * (local / usual) ** _LOCALITY)

    width = max(len(kept["points"]), space.cells_per_row(X))
    return _core.by_chunks(of_chunk, X, width)


def _on_axes(rows: np.ndarray, kept: Reference, own: _core.Preprocessor) -> np.ndarray:
    """Bring rows from the encoder's input to the space of the means."""
    axes = kept["axes"]
    return rows if axes is None else _core.projected(rows, axes, own.cosine)


def _described(groups: Groups) -> dict[str, np.ndarray]:
    sizes = np.bincount(groups.labels)
    others = (sizes - 1).clip(min=1)
    squares = np.bincount(groups.labels, np.square(groups.distances))
    reach = np.zeros(len(sizes))
    np.maximum.at(reach, groups.labels, groups.distances)
    return {
        "points": groups.means,
        "spacing": _SPACING * np.sqrt(squares / others),
        "reach": (1 + _ROUNDING) * reach,
        "stretch": _CHOICE * sizes / others,
    }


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
