"""Predictions of rows that did not take part in them, and the best blend of several."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from .._problem._data import Data

_MAX_STEPS = 100


class HeldOut(NamedTuple):
    """Arrays of shape (n, n_targets), in the units of y. Classes are signs."""

    predicted: np.ndarray
    observed: np.ndarray
    weights: np.ndarray  # in observations
    # Features of the rows, on which the size of the errors may depend.
    features: np.ndarray | None = None

    @classmethod
    def of(cls, data: Data, predicted: np.ndarray) -> "HeldOut":
        """Take the predictions of some data, whose rows count as one on average."""
        weights = np.ones(1) if data.weights is None else data.weights
        weights = np.broadcast_to(weights / data.row_weights.mean(), predicted.shape)
        return cls(predicted, data.y[data.rows], weights)

    def in_units(self, level: np.ndarray, unit: np.ndarray) -> "HeldOut":
        """Undo a standardisation of the targets."""
        predicted, observed = (level + unit * a for a in self[:2])
        return self._replace(predicted=predicted, observed=observed)


def minimum(
    function: Callable[[np.ndarray], tuple[float, np.ndarray]], size: int
) -> np.ndarray:
    """Minimise a function that also returns its gradient, from zero."""
    options = {"maxiter": _MAX_STEPS, "ftol": 1e-10}
    return minimize(
        function, np.zeros(size), jac=True, method="L-BFGS-B", options=options
    ).x


def through_softmax(shares: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    """Turn a gradient by some shares, on the last axis, into one by their logits."""
    return shares * (gradient - (shares * gradient).sum(axis=-1, keepdims=True))


def best_shares(residuals: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return each target's shares of several models, of shape (n_targets, n_models).

    They maximise the Gaussian likelihood of the blended `residuals`, which have a first
    axis over the models. The logit of each share has a standard normal prior.
    """
    n = weights.sum(axis=0)
    moments = np.einsum("ant,bnt,nt->tab", residuals, residuals, weights)

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        shares = softmax(flat.reshape(len(n), -1), axis=1)
        image = np.einsum("tab,tb->ta", moments, shares)
        errors = (image * shares).sum(axis=1).clip(min=0) + 1e-20
        gradient = through_softmax(shares, image * (n / errors)[:, None])
        value = n @ np.log(errors) / 2 + flat @ flat / 2
        return value, gradient.ravel() + flat

    return softmax(minimum(loss, moments[:, 0].size).reshape(len(n), -1), axis=1)
