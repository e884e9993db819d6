"""The fitted discriminant as it is saved, and prediction from it."""

from __future__ import annotations

from typing import Any, TypedDict

import numpy as np
from scipy.optimize import brentq, minimize
from scipy.special import log_softmax, softmax

from ..._core import Preprocessor, as_float64, by_chunks, stored_width, to_numpy
from ._discriminant import Discriminant

# Pseudo-labels at chance level leave probabilities all but even, and still in order.
_LEAST_FACTOR = 1e-3
# The ridge penalty on a change of LDA's slopes, per deviation within the classes.
_STIFFNESS = 30.0
# On fewer held-out rows the change is noise, and costs accuracy.
_MIN_REFINING_ROWS = 200
# Class means that differ less than this along a direction say nothing of a row there.
_RANK_TOLERANCE = 1e-6
_SEARCH = {"ftol": 1e-13, "maxiter": 200}


class Head(TypedDict):
    """``logits = (X[:, features] - center) @ directions @ slopes + bias``."""

    features: np.ndarray
    center: np.ndarray
    directions: np.ndarray
    slopes: np.ndarray
    bias: np.ndarray
    centroids: np.ndarray  # of the classes along the directions; only `fit` reads it


def make_head(
    discriminant: Discriminant,
    preprocessor: Preprocessor,
    sharpness: float = 1.0,
    prior_weight: float = 1.0,
) -> Head:
    """Express a discriminant of standardised columns in the columns' own units."""
    n_features, n_classes = discriminant.weights.shape
    axes = discriminant.directions(min(n_classes - 1, n_features))
    centroids = axes.T @ discriminant.offsets
    slopes = to_numpy(discriminant.mixed(centroids))
    intercepts = to_numpy(discriminant.intercepts())
    log_priors = np.log(to_numpy(discriminant.priors))
    features = to_numpy(discriminant.features)
    inverse_scale = preprocessor.factors
    directions = to_numpy(axes) * inverse_scale[features, None]
    # Rows that were left out of the scatter move its centre away from the mean.
    scale = 1 / np.where(inverse_scale > 0, inverse_scale, np.inf)[features]
    center = preprocessor.offset[features] + to_numpy(discriminant.center) * scale
    order = np.argsort(features)
    return Head(
        features=features[order],
        center=center[order],
        directions=directions[order],
        slopes=sharpness * slopes,
        bias=prior_weight * log_priors + sharpness * intercepts,
        centroids=to_numpy(centroids),
    )


def refined(
    head: Head,
    scorer: Head,
    scores: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    priors: np.ndarray,
) -> Head:
    """Move the boundaries by a logistic regression on held-out rows' class scores.

    LDA's are best for Gaussian classes of one covariance. The directions stay.
    `scorer` is the head whose logits are such scores.
    """
    if weights.sum() < _MIN_REFINING_ROWS:
        return head
    products = scores - scorer["bias"]
    products -= (products @ priors)[:, None]
    points = products @ np.linalg.pinv(scorer["slopes"], rcond=_RANK_TOLERANCE)
    start = points @ head["slopes"] + head["bias"]
    # New rows can spread far wider than those that the directions were fitted to.
    residuals = points - head["centroids"].T[labels]
    spread = np.sqrt(np.average(np.square(residuals), 0, weights)).clip(min=1)
    design = np.column_stack([points / spread, np.ones(len(points))])
    rows = np.arange(len(labels))

    def cost(flat: np.ndarray) -> tuple[float, np.ndarray]:
        logs = log_softmax(start + design @ flat.reshape(-1, len(priors)), axis=1)
        errors = np.exp(logs)
        errors[rows, labels] -= 1
        errors *= weights[:, None]
        value = _STIFFNESS * flat @ flat / 2 - logs[rows, labels] @ weights
        return value, (design.T @ errors).ravel() + _STIFFNESS * flat

    zero = np.zeros(design.shape[1] * len(priors))
    best = minimize(cost, zero, jac=True, method="L-BFGS-B", options=_SEARCH)
    change = best.x.reshape(-1, len(priors))
    change -= (change @ priors)[:, None]
    return {
        **head,
        "slopes": head["slopes"] + change[:-1] / spread[:, None],
        "bias": head["bias"] + change[-1],
    }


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


def with_priors(head: Head, priors: np.ndarray, shares: np.ndarray) -> Head:
    """Move a head from the classes' shares in training to other priors.

    Its directions turn within their span, to lead with what separates these.
    """
    turn = np.linalg.eigh(_between(head["centroids"], priors))[1][:, ::-1]
    last = head["centroids"][:, -1] - head["centroids"] @ priors
    turn = turn * np.where(last @ turn < 0, -1, 1)
    with np.errstate(divide="ignore"):  # a class of prior 0 is never predicted
        bias = head["bias"] + np.log(priors / shares)
    directions = head["directions"] @ turn
    return {
        **head,
        "directions": directions,
        "slopes": turn.T @ head["slopes"],
        "bias": bias,
        "centroids": turn.T @ head["centroids"],
    }


def among_classes(values: np.ndarray, is_learnt: np.ndarray, fill: float) -> np.ndarray:
    """Widen the last axis, from the classes that were learnt to all of them."""
    wide = np.full((*values.shape[:-1], len(is_learnt)), fill, values.dtype)
    wide[..., is_learnt] = values
    return wide


def with_all_classes(head: Head, is_learnt: np.ndarray) -> Head:
    """Add the classes that had no weight, at a probability of 0."""
    return {
        **head,
        "slopes": among_classes(head["slopes"], is_learnt, 0),
        "bias": among_classes(head["bias"], is_learnt, -np.inf),
        "centroids": among_classes(head["centroids"], is_learnt, 0),
    }


def explained_variance_ratio(head: Head, priors: np.ndarray) -> np.ndarray:
    """Return each direction's share of the variance between the classes."""
    variances = _between(head["centroids"], priors).diagonal()
    return variances / (variances.sum() or 1)


def column_weights(head: Head, gains: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the directions over all columns, and each class's standardised weights.

    `gains` standardise the columns. Those that the head leaves out get zeros.
    """
    kept, directions = head["features"], head["directions"]
    scalings = np.zeros((len(gains), directions.shape[1]))
    scalings[kept] = directions
    markers = np.zeros((len(head["bias"]), len(gains)))
    markers[:, kept] = (directions @ head["slopes"]).T
    return scalings, markers / np.where(gains > 0, gains, 1)


def _between(centroids: np.ndarray, priors: np.ndarray) -> np.ndarray:
    offsets = centroids - (centroids @ priors)[:, None]
    return offsets * priors @ offsets.T


def project(head: Head, X: Any) -> np.ndarray:
    """Return the coordinates of dense or CSR rows along all of the directions."""
    features = head["features"]
    directions = head["directions"]
    is_subset = len(features) < X.shape[1]

    def coordinates(rows: Any) -> np.ndarray:
        values = as_float64(rows[:, features] if is_subset else rows)
        values -= head["center"]
        return values @ directions

    return by_chunks(coordinates, X, max(len(features), stored_width(X)))
