"""Rows without a label: finding them in y, and deciding what they are trained as."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._core import (
    Labelled,
    NeighborGraph,
    Preprocessor,
    Random,
    Rows,
    as_array,
    calls_for_cosine,
    graph_axes,
    warn,
)
from ..exceptions import DataWarning
from ._calibration import stratified_folds
from ._spreading import guesses

# More rows hardly improve the guesses, and each costs a share for every class.
_MAX_ROWS = 30_000
_MAX_SHARES = 2**23
_MIN_ROWS_PER_CLASS = 10
_NEIGHBORS = 10
# Partial whitening: at 0 the strongest axes decide who is near, and at 1 noise counts
# as much as they do.
_WHITENING = 0.4
# Each fold repeats the guesses, and a fit on the labels alone. So many held-out rows
# tell two accuracies apart to about 0.02.
_FOLDS = 4
_HELD_OUT_ROWS = 400
# With fewer labels a class, a fold would leave a discriminant no scatter to learn from.
_LABELS_FOR_OWN_FIT = 4
# A few labels pick a winner by chance, so another way must beat the one that suits the
# kind of X by this many standard errors.
_EVIDENCE = 1.5


def _spellings(marker: float | str) -> list[str]:
    if isinstance(marker, str):
        return [marker]
    number = float(marker)
    if math.isnan(number):
        return ["nan", "<NA>"]
    return [str(number), str(number).removesuffix(".0")]


def find_labelled(y: Any, marker: Any) -> Labelled:
    """Return the rows whose entry in the user's y is not `marker`."""
    values = as_array(y, "y")
    if values.ndim == 0 or values.size != len(values):
        raise ValueError(f"y should be a 1d array of labels; got shape {values.shape}.")
    # By their text: numpy turns -1 among strings into "-1", and NaN equals nothing.
    texts = values.ravel().astype(str)
    is_marked = np.isin(texts, _spellings(marker))
    if str(marker) == "nan" and values.dtype == object:
        is_marked |= [value is None for value in values.flat]
    if is_marked.all():
        raise ValueError(f"y has no label: each of its rows is unlabeled={marker!r}.")
    return Labelled(~is_marked)


def warn_of_minus_one(classes: np.ndarray, labels: np.ndarray) -> None:
    """Warn if -1 looks like scikit-learn's mark of a row without a label."""
    is_mark = np.isin(classes.astype(str), _spellings(-1))
    if len(classes) > 2 and (share := is_mark[labels].mean()) > 0.5:
        warn(
            f"{share:.0%} of y is -1, which is learned and predicted as a class. If it "
            "marks rows without a label, set unlabeled=-1.",
            DataWarning,
        )


@dataclass(frozen=True)
class Lesson:
    """The rows of X to train on, with their given or guessed classes."""

    rows: np.ndarray
    labels: np.ndarray
    # Of any guesses: the most that held-out labels make likely, if there were some.
    accuracy: float | None = None
    # With guesses: how far apart neighbours are, as a share of the spread of all rows.
    spacing: float = 0.0

    def of(self, X: Any) -> tuple[Any, np.ndarray]:
        """Return its rows and their classes in the order of X, with no idle copy."""
        order = np.argsort(self.rows)
        is_whole = len(order) == X.shape[0]
        return X if is_whole else X[self.rows[order]], self.labels[order]


def teach(
    X: Any,
    given: Lesson,
    predict_alone: Callable[[Lesson, np.ndarray], np.ndarray],
    random: Random,
) -> Lesson:
    """Add the unlabelled rows with guessed classes, unless the labels alone do better.

    `predict_alone(lesson, rows)` fits the estimator on a lesson, and predicts `rows`.
    """
    n_classes = given.labels.max() + 1
    size = min(
        _MAX_ROWS, max(_MAX_SHARES // n_classes, _MIN_ROWS_PER_CLASS * n_classes)
    )
    others = np.delete(np.arange(X.shape[0]), given.rows)
    others = others[random.subset(len(others), size)]
    # Of very many labels, the graph takes a sample that holds every class.
    firsts = np.unique(given.labels, return_index=True)[1]
    seeds = np.union1d(firsts, random.subset(len(given.rows), size))
    known = Lesson(given.rows[seeds], given.labels[seeds])

    cosine = calls_for_cosine(X)
    space = Preprocessor.fit(X, cosine).with_pca(X, graph_axes(cosine), random)
    graph = NeighborGraph.among(
        Rows(X, space.whitened(X, _WHITENING), random.device),
        np.concatenate([known.rows, others]),
        _NEIGHBORS,
        random,
        n_clusters=n_classes,
        rank_decay=1,
    )
    if (edges := graph.edges()) is None:
        raise ValueError("The rows of X are all the same, so no label can be spread.")
    points = space.as_float32(X[graph.sample]) / np.float32(space.width**0.5)
    nodes, other_nodes = np.split(graph.nodes, [len(known.rows)])

    def guess(kept: np.ndarray) -> list[np.ndarray]:
        return guesses(points, edges, nodes[kept], known.labels[kept], n_classes)

    hits = []
    for fold in stratified_folds(known.labels, _FOLDS, _HELD_OUT_ROWS, random.numpy):
        kept = np.delete(np.arange(len(nodes)), fold)
        answers = [classes[nodes[fold]] for classes in guess(kept)]
        if len(nodes) >= _LABELS_FOR_OWN_FIT * n_classes:
            lesson = Lesson(known.rows[kept], known.labels[kept])
            answers.append(predict_alone(lesson, known.rows[fold]))
        hits.append(np.array(answers) == known.labels[fold])

    ways = guess(np.arange(len(nodes)))
    way = int(cosine)  # noisy neighbours are trusted by half
    accuracy = None
    if hits:
        table = np.hstack(hits)
        way = _choose(table, way)
        n_held_out = table.shape[1]
        share = (table[way].sum() + 1) / (n_held_out + 2)
        accuracy = share + math.sqrt(share * (1 - share) / n_held_out)
    if way == len(ways):
        return given
    return Lesson(
        np.concatenate([given.rows, others]),
        np.concatenate([given.labels, ways[way][other_nodes]]),
        accuracy,
        _spacing(points, graph.nearest),
    )


def _spacing(points: np.ndarray, nearest: np.ndarray) -> float:
    squares = [np.square(points[other] - points).mean() for other in nearest.T]
    return math.sqrt(np.median(squares) / points.var(axis=0).mean())


def _choose(hits: np.ndarray, favourite: int) -> int:
    """Return the row with the most hits among those clearly ahead of `favourite`."""
    lead = hits.sum(axis=1) - hits[favourite].sum()
    is_ahead = lead > _EVIDENCE * np.sqrt((hits != hits[favourite]).sum(axis=1))
    return int((lead * is_ahead).argmax()) if is_ahead.any() else favourite
