"""The quality of labels, judged from X alone."""

from typing import Any

import numpy as np
from scipy import special

from ... import _core
from ._graph import MAX_ROWS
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
    """Return the modularity on a neighbour graph that depends on X alone.

    Under the cosine there are twice the links, and all weigh the same, as the order of
    the nearest rows is noise that would reward the settings that follow it.
    """
    cosine = units is None and _core.calls_for_cosine(X)
    rows = _core.Rows(X, _core.Preprocessor.fit(X, cosine, units), random.device)
    graph = _core.NeighborGraph.build(
        rows,
        2 * _NEIGHBORS if cosine else _NEIGHBORS,
        random,
        max_rows=MAX_ROWS,
        n_clusters=k,
        rank_decay=0 if cosine else 1,
    )
    if (edges := graph.edges()) is None:
        return 0.0
    edges = reweighted(edges, graph.pooled(weights))
    labels = labels[graph.sample]
    score = modularity(edges, labels)
    if cosine:
        volumes = np.bincount(labels, edges.sum(axis=1))
        score -= _UNEVENNESS_PRICE * special.rel_entr(volumes, 1 / k).sum()
    return float(score)
