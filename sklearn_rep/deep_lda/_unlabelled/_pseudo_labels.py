"""The choice of pseudo-labels for the unlabelled rows, by folds of the labels."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._core import (
    NeighborGraph,
    Preprocessor,
    Random,
    Rows,
    calls_for_cosine,
    graph_axes,
)
from .._lda._examples import Examples
from .._lda._folds import held_out_folds
from ._spreading import candidate_labels

# More rows hardly improve the pseudo-labels, and each costs a share for every class.
_MAX_ROWS = 30_000
_MAX_SHARES = 2**23
_MIN_ROWS_PER_CLASS = 10
_NEIGHBORS = 10
# Partial whitening: at 0 the strongest axes decide who is near, and at 1 noise counts
# as much as they do.
_WHITENING = 0.4
# Each fold repeats the spreading, and a fit on the labels alone. So many held-out rows
# tell two accuracies apart to about 0.02.
_FOLDS = 4
_HELD_OUT_ROWS = 400
# With fewer labels a class, a fold would leave a discriminant no scatter to learn from.
_LABELS_FOR_OWN_FIT = 4
# A few labels pick a winner by chance, so another candidate must beat the one that
# suits the kind of X by this many standard errors.
_EVIDENCE = 1.5


@dataclass(frozen=True)
class TrainingLabels:
    """The rows of X to train on, with their labels or pseudo-labels."""

    rows: np.ndarray
    labels: np.ndarray
    # With pseudo-labels: an upper estimate of their accuracy, if labels were held out.
    accuracy: float | None = None
    # With pseudo-labels: the distance between neighbours, over the spread of all rows.
    spacing: float = 0.0

    def of(self, X: Any, known: Examples) -> tuple[Any, Examples]:
        """Return its part of X and of what is known of those rows, in their order."""
        order = np.argsort(self.rows)
        rows = self.rows[order]
        examples = known.take(rows)._replace(labels=self.labels[order])
        return X if len(rows) == X.shape[0] else X[rows], examples


def add_pseudo_labels(
    X: Any,
    units: np.ndarray | None,
    examples: Examples,
    fit_predict: Callable[[TrainingLabels, np.ndarray], np.ndarray],
    random: Random,
) -> TrainingLabels:
    """Add the unlabelled rows with pseudo-labels, unless the labels alone do better.

    `fit_predict(labelled, rows)` fits the model to some labels, and predicts `rows`.
    `units` are the scales of the columns, if they do not share one.
    """
    labelled = np.flatnonzero(examples.labels >= 0)
    given = TrainingLabels(labelled, examples.labels[labelled])
    n_classes = given.labels.max() + 1
    size = min(
        _MAX_ROWS, max(_MAX_SHARES // n_classes, _MIN_ROWS_PER_CLASS * n_classes)
    )
    others = np.delete(np.arange(X.shape[0]), given.rows)
    others = others[random.subset(len(others), size)]
    # Of very many labels, the graph takes a sample that holds every class.
    firsts = np.unique(given.labels, return_index=True)[1]
    seeds = np.union1d(firsts, random.subset(len(given.rows), size))
    known = TrainingLabels(given.rows[seeds], given.labels[seeds])

    cosine = units is None and calls_for_cosine(X)
    space = Preprocessor.fit(X, cosine, units).with_pca(X, graph_axes(cosine), random)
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

    def propose(kept: np.ndarray) -> list[np.ndarray]:
        return candidate_labels(
            points, edges, nodes[kept], known.labels[kept], n_classes
        )

    hits = []
    copies = examples.take(known.rows).units
    for fold in held_out_folds(
        known.labels, copies, _FOLDS, _HELD_OUT_ROWS, random.numpy
    ):
        kept = np.delete(np.arange(len(nodes)), fold)
        answers = [classes[nodes[fold]] for classes in propose(kept)]
        if len(nodes) >= _LABELS_FOR_OWN_FIT * n_classes:
            rest = TrainingLabels(known.rows[kept], known.labels[kept])
            answers.append(fit_predict(rest, known.rows[fold]))
        hits.append(np.array(answers) == known.labels[fold])

    candidates = propose(np.arange(len(nodes)))
    chosen = int(cosine)  # the default: noisy neighbours are trusted by half
    accuracy = None
    if hits:
        table = np.hstack(hits)
        chosen = _choose(table, chosen)
        n_held_out = table.shape[1]
        share = (table[chosen].sum() + 1) / (n_held_out + 2)
        accuracy = share + math.sqrt(share * (1 - share) / n_held_out)
    if chosen == len(candidates):
        return given
    return TrainingLabels(
        np.concatenate([given.rows, others]),
        np.concatenate([given.labels, candidates[chosen][other_nodes]]),
        accuracy,
        _spacing(points, graph.nearest),
    )


def _spacing(points: np.ndarray, nearest: np.ndarray) -> float:
    squares = [np.square(points[other] - points).mean() for other in nearest.T]
    return math.sqrt(np.median(squares) / points.var(axis=0).mean())


def _choose(hits: np.ndarray, default: int) -> int:
    """Return the row with the most hits among those clearly ahead of `default`."""
    lead = hits.sum(axis=1) - hits[default].sum()
    is_ahead = lead > _EVIDENCE * np.sqrt((hits != hits[default]).sum(axis=1))
    return int((lead * is_ahead).argmax()) if is_ahead.any() else default
