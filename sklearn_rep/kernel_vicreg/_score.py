"""A score without labels: a linear probe on groups of the neighbour graph."""

from __future__ import annotations

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from ._quality import singular_values

_GROUP_COUNTS = (10, 10, 20, 30)
_WALK_STEPS = 8
_SKETCH_COLUMNS = 64
_LABELLED_ROWS = 100
_DRAWS = 4
_RIDGE = 0.03  # of the total variance


def graph_groups(graph: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """Return several partitions of the rows, given each row's neighbours.

    Random walks on the graph smooth random columns until rows that are well connected
    have similar values, and k-means groups those.
    """
    from sklearn.cluster import KMeans  # slow to import

    n, k = graph.shape
    starts = np.arange(0, graph.size + 1, k)
    edges = sparse.csr_array((np.ones(graph.size), graph.ravel(), starts), (n, n))
    step = normalize(edges + edges.T, "l1")
    sketch = rng.normal(size=(n, _SKETCH_COLUMNS))
    for _ in range(_WALK_STEPS):
        sketch = step @ sketch
    sketch = normalize(sketch - sketch.mean(axis=0))
    counts = [max(2, min(count, n // 10)) for count in _GROUP_COUNTS]
    return [
        KMeans(count, n_init=1, random_state=seed).fit_predict(sketch)
        for seed, count in enumerate(counts)
    ]


def probe_accuracy(
    features: np.ndarray,
    partitions: list[np.ndarray],
    weights: np.ndarray,
    rng: np.random.Generator,
) -> float:
    """Return the weighted accuracy of ridge classifiers that see a few rows' groups.

    Counting the neighbours that the features retrieve would not do: an untrained
    encoder keeps the most, as it changes least.
    """
    if not singular_values(features).any():
        return 0.0
    n = len(features)
    features = features - features.mean(axis=0)
    features /= np.sqrt(np.square(features).sum() / n)
    hits, tried = np.zeros(n), np.zeros(n)
    for groups in partitions * _DRAWS:
        seen, unseen = np.split(rng.permutation(n), [min(_LABELLED_ROWS, n // 2)])
        centred = features - features[seen].mean(axis=0)
        targets = np.eye(groups.max() + 1)[groups[seen]]
        shares = targets.mean(axis=0)
        gram = centred[seen] @ centred[seen].T + _RIDGE * np.eye(len(seen))
        slopes = centred[seen].T @ np.linalg.solve(gram, targets - shares)
        predicted = (centred[unseen] @ slopes + shares).argmax(axis=1)
        hits[unseen] += predicted == groups[unseen]
        tried[unseen] += 1
    return float(weights @ hits / ((weights @ tried) or 1.0))
