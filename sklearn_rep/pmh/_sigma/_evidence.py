"""Whether domains differ by more than sampling noise, and their labels, explain."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import betaincc

from .._data._scores import N_AXES, leading_scores, mixing_shares, one_hot, some_rows
from .._data._targets import Targets

# How often equal domains are taken to differ. A real shift that a test at this level
# misses is no larger than the error of its estimate.
_LEVEL = 0.001
_MAX_DOMAINS = 128  # the largest are tested
_RIDGE = 0.01  # only keeps the class shares' metric finite
_ROUNDING = 1e-6  # of a singular value, over the root of the rows


def domains_differ(X: Any, domain: np.ndarray, targets: Targets | None = None) -> bool:
    """Tell whether the domains that are not negative differ, at equal targets."""
    sizes = np.bincount(domain[domain >= 0])
    largest = np.argsort(-sizes, kind="stable")[:_MAX_DOMAINS]
    # The largest domain has a sample of its own, or it could crowd out the others.
    rows = np.r_[
        some_rows(X, domain == largest[0]), some_rows(X, np.isin(domain, largest[1:]))
    ]
    scores, cells = leading_scores(X[rows]), one_hot(domain[rows])
    ones = np.ones((len(rows), 1))
    if targets is None:
        return _is_significant([_p_value(scores, ones, cells)])
    y = targets.values[rows]
    if not targets.are_classes:
        y = (y - y.mean(axis=0)) / np.where(y.std(axis=0) > 0, y.std(axis=0), 1)
        return _is_significant([_p_value(scores, np.c_[ones, y], cells)])
    members = (y == code for code in np.unique(y))
    each = [_p_value(scores[m], ones[m], cells[m]) for m in members]
    return _is_significant([_p_value(scores, one_hot(y), cells), *each])


def differs_from_any_mix(scores: np.ndarray, classes: np.ndarray) -> bool:
    """Tell whether a target is more than the source's classes in other shares.

    The first rows of `scores` are the source's, and `classes` is one-hot for them.
    """
    n = len(classes)
    is_target = (np.arange(len(scores)) >= n)[:, None].astype(np.float64)
    p_values = []
    # Classes can move and leave the mean, as when each domain is centred by itself.
    for features in (scores, _nearness(scores)):
        shares = mixing_shares(features[:n], classes, features[n:], _RIDGE)
        design = np.vstack([classes, np.tile(shares, (len(scores) - n, 1))])
        p_values.append(_p_value(features, design, is_target))
    return _is_significant(p_values)


def _nearness(scores: np.ndarray) -> np.ndarray:
    """Return a Gaussian kernel between each row and some of the rows."""
    landmarks = scores[:: -(-len(scores) // N_AXES)]
    squares = cdist(scores, landmarks, "sqeuclidean")
    return np.exp(-squares / (squares.mean() or 1.0))


def _is_significant(p_values: Iterable[float | None]) -> bool:
    """Combine tests by Bonferroni's rule. With no noise to compare, a shift stands."""
    known = [p for p in p_values if p is not None]
    return not known or min(known) * len(known) < _LEVEL


def _p_value(scores: np.ndarray, given: np.ndarray, cells: np.ndarray) -> float | None:
    """Test whether `cells` explain more of `scores` than `given` does.

    This is Pillai's trace on the first 1, 2, 4, ... principal axes, each of unit
    variance, so that it sees a shift along strong axes and along weak ones.
    """
    known = _basis(given)
    axes, effects = (_basis(m - known @ (known.T @ m)) for m in (scores, cells))
    free, n_effects = len(scores) - known.shape[1], effects.shape[1]
    if not 0 < n_effects < free:
        return None
    most = min(axes.shape[1], (free - n_effects + 1) // 2)
    if not most:
        return 1.0
    sizes = np.unique(np.minimum(2 ** np.arange(most.bit_length() + 1), most))
    traces = np.square(effects.T @ axes).sum(axis=0).cumsum()[sizes - 1]
    rank, size = np.minimum(sizes, n_effects), sizes * n_effects
    tails = betaincc(size / 2, (rank * free - size) / 2, np.minimum(traces / rank, 1))
    return float(tails.min() * len(sizes))


def _basis(matrix: np.ndarray) -> np.ndarray:
    """Return the left singular vectors, of a matrix whose cells are of size 1."""
    vectors, values, _ = np.linalg.svd(matrix, full_matrices=False)
    return vectors[:, values > _ROUNDING * len(matrix) ** 0.5]
