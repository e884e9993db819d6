"""Pseudo-labels for every row, from a few labels and the rows' neighbours."""

import math

import numpy as np
from scipy import sparse

from ..._core import Edges, diffuse, transitions

# The probability that a walk stops at a step. It must cross a whole cluster from a
# single label, and may be shorter from several.
_STOP_PER_LABEL = 0.004
_MAX_STOP = 0.01
# Conjugate gradients need about this many steps over the root of 1 - reach.
_SOLVER_STEPS = 4
# Rounds of a majority vote over short walks move a border to where few links cross it.
# Dividing by a power of a class's share keeps a large class from eating small ones.
_VOTE_ROUNDS = 4
_VOTE_STEPS = 12
_SHARE_POWER = 0.75
_STAY = 0.25  # the odds that a walk stays in place, without which it can swing for ever
# A linear model's probabilities are averaged over walks that stay among near rows.
_SMOOTHING_STEPS = 3
_INVERSE_PENALTY = 30  # for rows of total variance 1: weak, as labels are few
_MAX_ITERATIONS = 2000  # so that the weak penalty brings no warning
_STABILITY_DRAWS = 8


def spread(edges: Edges, seeds: np.ndarray) -> np.ndarray:
    """Return how much of each class's seeds reaches each row, in rows that sum to 1.

    This solves (I - reach S) F = seeds, with S the normalised graph, as scikit-learn's
    LabelSpreading does. Each class then gets the same total, wherever its seeds lie.
    """
    roots = np.sqrt(edges.sum(axis=1)).astype(np.float32)[:, None]
    scaling = sparse.diags_array(1 / roots[:, 0])
    links = (scaling @ edges @ scaling).astype(np.float32)
    reach = 1 - min(_STOP_PER_LABEL * float(seeds.sum(axis=0).mean()), _MAX_STOP)
    # scipy's solver takes one column at a time, and there may be hundreds.
    flow = np.zeros_like(seeds)
    residual = direction = seeds
    squares = np.square(residual).sum(axis=0)
    for _ in range(math.ceil(_SOLVER_STEPS / math.sqrt(1 - reach))):
        image = direction - reach * (links @ direction)
        step = squares / ((direction * image).sum(axis=0) + 1e-30)
        flow += step * direction
        residual = residual - step * image
        before = squares
        squares = np.square(residual).sum(axis=0)
        direction = residual + squares / (before + 1e-30) * direction
    flow = np.maximum(flow, 0)
    flow /= (roots * flow).sum(axis=0) + 1e-30
    return flow / (flow.sum(axis=1, keepdims=True) + 1e-30)


def majority_vote(steps: Edges, shares: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """Return each row's class after some votes among its neighbours."""
    classes = np.eye(seeds.shape[1], dtype=np.float32)
    is_seed = seeds.any(axis=1)
    for _ in range(_VOTE_ROUNDS):
        shares[is_seed] = seeds[is_seed]
        shares = diffuse(steps, classes[shares.argmax(axis=1)], _VOTE_STEPS, _STAY)
        shares /= shares.mean(axis=0) ** _SHARE_POWER + 1e-30
    return shares.argmax(axis=1)


def candidate_labels(
    points: np.ndarray,
    edges: Edges,
    rows: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
) -> list[np.ndarray]:
    """Return a class for each point from the `labels` of some `rows`, in three ways.

    These trust the neighbours wholly, by half, and not at all. Every class has a label.
    """
    from sklearn.linear_model import LogisticRegression  # slow to import

    n_classes = labels.max() + 1
    seeds = np.zeros((len(points), n_classes), dtype=np.float32)
    usual = np.bincount(labels, weights) / np.bincount(labels)
    np.add.at(seeds, (rows, labels), weights / usual[labels])
    # scikit-learn warns where most labels differ, so few rows are given several times.
    copies = 1 + 2 * n_classes // len(rows)
    # Weights set the penalty, whose parameter scikit-learn 1.10 has renamed.
    weights = weights.repeat(copies) * _INVERSE_PENALTY / copies
    model = LogisticRegression(max_iter=_MAX_ITERATIONS)
    model.fit(points[rows.repeat(copies)], labels.repeat(copies), weights)
    linear = model.predict_proba(points).astype(np.float32)
    steps = transitions(edges)
    shares = spread(edges, seeds)
    # A part of the graph that holds no label is left to the linear model.
    is_cut_off = ~shares.any(axis=1)
    shares[is_cut_off] = linear[is_cut_off]
    return [
        majority_vote(steps, shares.copy(), seeds),
        (shares * diffuse(steps, linear, _SMOOTHING_STEPS, _STAY)).argmax(axis=1),
        linear.argmax(axis=1),
    ]


def stability(
    edges: Edges,
    candidates: list[np.ndarray],
    rows: np.ndarray,
    labels: np.ndarray,
    rng: np.random.Generator,
) -> float:
    """Return how far other labels would give the first candidate again, from 0 to 1.

    Each draw labels one row of each class, among `rows` and those on which the
    candidates agree. Classes that are clusters come back from any of their rows. The
    agreement above chance is lessened by its standard error.
    """
    n_classes = labels.max() + 1
    agreed = np.where(
        np.equal(candidates, candidates[0]).all(axis=0), candidates[0], -1
    )
    pools = [
        np.union1d(np.flatnonzero(agreed == label), rows[labels == label])
        for label in range(n_classes)
    ]
    steps, agreements = transitions(edges), []
    for _ in range(_STABILITY_DRAWS):
        seeds = np.zeros((len(agreed), n_classes), dtype=np.float32)
        seeds[[rng.choice(pool) for pool in pools], np.arange(n_classes)] = 1
        shares = spread(edges, seeds)
        cut_off = np.flatnonzero(~shares.any(axis=1))  # No seed reaches these.
        is_same = majority_vote(steps, shares, seeds) == candidates[0]
        agreements.append(np.delete(is_same, cut_off).mean())
    least = np.mean(agreements) - np.std(agreements) / math.sqrt(_STABILITY_DRAWS)
    return max(float(least * n_classes - 1) / (n_classes - 1), 0.0)
