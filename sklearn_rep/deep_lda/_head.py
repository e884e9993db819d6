"""The fitted discriminant as it is saved, and prediction from it."""

from __future__ import annotations

from typing import Any, TypedDict

import numpy as np
from scipy import sparse
from scipy.optimize import brentq
from scipy.special import softmax

from .._core import Preprocessor, as_float64, by_chunks, to_numpy
from ._discriminant import Discriminant

# Guesses no better than chance leave probabilities all but even, and still in order.
_LEAST_FACTOR = 1e-3


class Head(TypedDict):
    """``logits = (X[:, features] - center) @ directions @ slopes + bias``."""

    features: np.ndarray
    center: np.ndarray
    directions: np.ndarray
    slopes: np.ndarray
    bias: np.ndarray


def make_head(
    discriminant: Discriminant,
    preprocessor: Preprocessor,
    sharpness: float = 1.0,
    prior_weight: float = 1.0,
) -> Head:
    """Express a discriminant of standardised columns in the columns' own units."""
    n_features, n_classes = discriminant.weights.shape
    directions = to_numpy(discriminant.directions(min(n_classes - 1, n_features)))
    centroids = directions.T @ to_numpy(discriminant.offsets)
    log_priors = np.log(to_numpy(discriminant.priors))
    features = to_numpy(discriminant.features)
    inverse_scale = preprocessor.factors
    directions = directions * inverse_scale[features, None]
    # Rows that were left out of the scatter move its centre away from the mean.
    scale = 1 / np.where(inverse_scale > 0, inverse_scale, np.inf)[features]
    center = preprocessor.offset[features] + to_numpy(discriminant.center) * scale
    order = np.argsort(features)
    return Head(
        features=features[order],
        center=center[order],
        directions=directions[order],
        slopes=sharpness * centroids,
        bias=prior_weight * log_priors - sharpness * (centroids**2).sum(axis=0) / 2,
    )


def tempered(head: Head, logits: np.ndarray, accuracy: float) -> Head:
    """Flatten the probabilities, until these rows' mean confidence is `accuracy`."""

    def surplus(factor: float) -> float:
        return softmax(factor * logits, axis=1).max(axis=1).mean() - accuracy

    if surplus(1) <= 0:
        return head
    factor = _LEAST_FACTOR
    if surplus(factor) < 0:
        factor = brentq(surplus, factor, 1, rtol=0.01)
    return {**head, "slopes": factor * head["slopes"], "bias": factor * head["bias"]}


def project(head: Head, X: Any) -> np.ndarray:
    """Return the coordinates of dense or CSR rows along all of the directions."""
    features = head["features"]
    directions = head["directions"]
    is_subset = len(features) < X.shape[1]
    width = len(features) if sparse.issparse(X) else X.shape[1]

    def coordinates(rows: Any) -> np.ndarray:
        values = as_float64(rows[:, features] if is_subset else rows)
        values -= head["center"]
        return values @ directions

    return by_chunks(coordinates, X, width)
