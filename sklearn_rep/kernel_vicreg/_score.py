"""A score without labels: a linear probe on groups of the neighbour graph."""

from __future__ import annotations

import numpy as np

from .. import _core
from ._quality import singular_values

# The number of classes is unknown, so the probe meets coarse and fine groups.
_GROUP_COUNTS = (10, 10, 20, 30)
_MIN_GROUP_ROWS = 10
# Longer walks give smoother groups, but blur small ones.
_WALK_STEPS = 8
# About twice the most groups, so that the random columns can tell them all apart.
_SKETCH_COLUMNS = 64
_KMEANS_STEPS = 300  # enough to converge
# The probe stands for the use of the features with few labels.
_LABELLED_ROWS = 100
_DRAWS = 4  # of those rows, to average out their luck
# A share of the total variance: it steadies a probe with more features than rows.
_RIDGE = 0.03


def graph_groups(edges: _core.Edges, rng: np.random.Generator) -> list[np.ndarray]:
    """Return several partitions of the rows: k-means on a diffusion of their graph."""
    n = edges.shape[0]
    noise = rng.normal(size=(n, _SKETCH_COLUMNS))
    (sketch,) = _core.diffusion_maps(_core.transitions(edges), noise, [_WALK_STEPS])
    groups = []
    for seed, wanted in enumerate(_GROUP_COUNTS):
        count = max(2, min(wanted, n // _MIN_GROUP_ROWS))
        centres = _core.kmeans(sketch, count, [seed], _KMEANS_STEPS)
        groups.append(_core.nearest_centre(sketch, centres))
    return groups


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
    hits = np.zeros(n)
    tried = np.zeros(n)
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
