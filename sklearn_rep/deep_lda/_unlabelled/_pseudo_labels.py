"""Pseudo-labels for the unlabelled rows, if they are better than none."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._core import (
    Edges,
    NeighborGraph,
    Preprocessor,
    Random,
    Rows,
    Table,
    calls_for_cosine,
    graph_axes,
)
from .._lda._examples import Examples
from .._lda._folds import held_out_folds
from .._lda._standardised import is_too_large
from ._choice import Evidence
from ._spreading import candidate_labels, stability
from ._stand_ins import kernel_classes, linear_classes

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
# So many rows with pseudo-labels show what a linear encoder makes of them.
_STUDENT_ROWS = 3000
# These rows give the mean confidence of a model to about 0.01.
_CONFIDENCE_ROWS = 1000

# Fits the estimator to a matrix and its examples, and gives the classes of other rows.
FitPredict = Callable[[Any, Examples, Any], np.ndarray]


@dataclass(frozen=True)
class PseudoLabels:
    """The class to train each row on, and what is known of their quality."""

    labels: np.ndarray | None = None  # -1 leaves a row out; None: the labels alone
    accuracy: float | None = None  # to expect, if the fit itself cannot tell
    sample: Any = None  # of the rows, on which to match the confidence to that
    spacing: float = 0.0  # the distance between neighbours, over the spread of all rows


@dataclass(frozen=True)
class _Graph:
    """Some rows of X, of which the first have labels, and the links between them."""

    rows: np.ndarray
    nodes: np.ndarray  # for each of those rows
    points: np.ndarray  # for each node
    edges: Edges
    spacing: float
    is_cosine: bool

    @classmethod
    def of(
        cls, X: Any, table: Table, rows: np.ndarray, n_classes: int, random: Random
    ) -> _Graph:
        cosine = table.units is None and calls_for_cosine(X)
        space = Preprocessor.fit(X, cosine, table.units).by_rarity(X)
        space = space.with_pca(X, graph_axes(cosine), random)
        graph = NeighborGraph.among(
            Rows(X, space.whitened(X, _WHITENING), random.device),
            rows,
            _NEIGHBORS,
            random,
            n_clusters=n_classes,
            rank_decay=1,
        )
        if (edges := graph.edges()) is None:
            raise ValueError(
                "The rows of X are all the same, so no label can be spread."
            )
        points = space.as_float32(X[graph.sample]) / np.float32(space.width**0.5)
        squares = [np.square(points[near] - points).mean() for near in graph.nearest.T]
        spacing = math.sqrt(np.median(squares) / points.var(axis=0).mean())
        return cls(rows, graph.nodes, points, edges, spacing, cosine)

    def candidates(self, known: Examples, kept: np.ndarray) -> list[np.ndarray]:
        """Return each way's class for each node, from some of the labels."""
        labels, weights, _ = known.take(kept)
        nodes = self.nodes[kept]
        return candidate_labels(self.points, self.edges, nodes, labels, weights)


def find_pseudo_labels(
    X: Any,
    examples: Examples,
    table: Table,
    random: Random,
    *,
    fit_predict: FitPredict,
    is_linear: bool,
    is_perceptron: bool,
) -> PseudoLabels:
    """Label the rows whose label is -1, unless the labels alone are as good."""
    n_classes = int(examples.labels.max()) + 1
    size = min(
        _MAX_ROWS, max(_MAX_SHARES // n_classes, _MIN_ROWS_PER_CLASS * n_classes)
    )
    others = np.flatnonzero(examples.labels < 0)
    others = others[random.subset(len(others), size)]
    given = np.flatnonzero(examples.labels >= 0)
    given = given[examples.take(given).sample(size, random)]
    known, everyone = examples.take(given), np.arange(len(given))
    graph = _Graph.of(X, table, np.concatenate([given, others]), n_classes, random)
    nodes, other_nodes = np.split(graph.nodes, [len(given)])

    def alone(kept: np.ndarray, fold: np.ndarray) -> list[np.ndarray]:
        """Predict a fold from the other labels alone, in one way or in two."""
        rows, rest, new = X[given[kept]], known.take(kept), X[given[fold]]
        if not is_perceptron or is_too_large(rows):
            return [fit_predict(rows, rest, new)]
        points = graph.points[nodes]
        return [
            linear_classes(rows, rest, new, table, random),
            kernel_classes(points[kept], rest, points[fold], random),
        ]

    def taught(classes: np.ndarray, kept: np.ndarray, fold: np.ndarray) -> np.ndarray:
        """Predict a fold as the model would after training on some pseudo-labels.

        A network can follow them. A linear encoder may not, however right they are.
        """
        if not is_linear:
            return classes[nodes[fold]]
        rows = np.concatenate([given[kept], others])
        labels = np.concatenate([known.labels[kept], classes[other_nodes]])
        drawn = (
            examples.take(rows)._replace(labels=labels).sample(_STUDENT_ROWS, random)
        )
        drawn = drawn[rows[drawn].argsort()]
        student = examples.take(rows[drawn])._replace(labels=labels[drawn])
        return linear_classes(X[rows[drawn]], student, X[given[fold]], table, random)

    folds = held_out_folds(
        known.labels, known.units, _FOLDS, _HELD_OUT_ROWS, random.numpy
    )
    splits = [(np.delete(everyone, fold), fold) for fold in folds]
    held_out = np.concatenate([everyone[:0], *folds])

    def hits(answers: list[Any]) -> np.ndarray:
        """From each fold's answers by some models, tell which each model got right."""
        if not answers:
            return np.zeros((len(candidates), 0), bool)
        return np.hstack(answers) == known.labels[held_out]

    candidates = graph.candidates(known, everyone)
    evidence = Evidence(
        stability(graph.edges, candidates, nodes, known.labels, random.numpy),
        known.evidence[held_out],
        n_classes,
    )
    trials = [(graph.candidates(known, kept), kept, fold) for kept, fold in splits]
    by_way = hits([np.array(ways)[:, nodes[fold]] for ways, _, fold in trials])
    way = evidence.best_way(by_way, graph.is_cosine)
    ours = hits([[taught(ways[way], kept, fold)] for ways, kept, fold in trials])[0]
    expected = evidence.accuracy(ours), X[random.subset(X.shape[0], _CONFIDENCE_ROWS)]
    if not evidence.shows_gain(ours, hits([alone(*split) for split in splits])):
        return PseudoLabels() if folds else PseudoLabels(None, *expected)
    labels = examples.labels.copy()
    labels[others] = candidates[way][other_nodes]
    return PseudoLabels(labels, *expected, graph.spacing)
