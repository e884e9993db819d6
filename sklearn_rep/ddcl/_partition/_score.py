"""The quality of labels, judged from X alone."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from ... import _core
from ._graph import Graph
from ._measures import modularity, reweighted

# The default of `n_neighbors`, fixed here so that all settings meet one graph.
_NEIGHBORS = 10
# Among noisy neighbours, modularity gains by merging two true clusters and spending the
# freed label on a fragment. This price of uneven sizes undoes that gain, and is too low
# to pay for cutting up a cluster that is truly large.
_UNEVENNESS_PRICE = 0.12


def partition_score(
    X: Any,
    units: np.ndarray | None,
    labels: np.ndarray,
    k: int,
    weights: np.ndarray,
    random: _core.Random,
) -> float:
    """Return the modularity on the graph that a default fit would build from X.

    Under the cosine all links weigh the same, as the order of the nearest rows is noise
    that would reward the settings that follow it.
    """
    cosine = units is None and _core.calls_for_cosine(X)
    rows = _core.Rows(X, _core.Preprocessor.fit(X, cosine, units), random.device)
    graph = Graph.build(rows, _NEIGHBORS, k, cosine, random)
    edges = replace(graph.neighbors, ranked=None).edges() if cosine else graph.edges
    if edges is None:
        return 0.0
    edges = reweighted(edges, graph.neighbors.pooled(weights))
    labels = labels[graph.neighbors.sample]
    score = modularity(edges, labels)
    if cosine:
        volumes = np.bincount(labels, edges.sum(axis=1))
        score -= _UNEVENNESS_PRICE * special.rel_entr(volumes, 1 / k).sum()
    return float(score)
