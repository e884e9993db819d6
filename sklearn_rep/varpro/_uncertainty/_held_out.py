"""Predictions of rows that did not take part in them, and the best blend of several."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import softmax

from ..._core import row_keys, to_numpy, to_tensor
from .._bases._models import Design
from .._kernel._ridge import Penalties, Ridge, root_of
from .._kernel._rows import Rows
from .._linear import Rules
from .._problem._data import Data

_MAX_STEPS = 100
_MAX_LEFT_OUT = 2000
_MIN_FIFTH = 5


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


def a_fifth(data: Data, rng: np.random.Generator) -> np.ndarray:
    """Mark a random fifth of the rows, with their copies, or none if they are few."""
    distinct, same = np.unique(row_keys(data.X), return_inverse=True)
    size = len(distinct) // 5
    return (rng.permutation(len(distinct)) < size * (size >= _MIN_FIFTH))[same]


def left_out(
    data: Data, design: Design, rules: Rules, rng: np.random.Generator
) -> HeldOut:
    """Predict each row from the others, by ridge regression on the design."""
    columns = design.columns[0, : design.columns.shape[1] - rules.intercept].T
    columns = columns.detach().double()
    if columns.shape[1] > columns.shape[0]:
        columns = root_of(columns @ columns.T)
    Y = data.filled().y
    offset = 0 if design.offset is None else to_numpy(design.offset[0].T)
    rows = Rows.of(data.filled()._replace(y=Y - offset), rng)
    rows = rows._replace(X=np.arange(len(Y))[:, None])

    def of_rows(numbers: np.ndarray) -> tuple[torch.Tensor, None]:
        index = to_tensor(numbers[:, 0], columns.device, torch.int64)
        return columns.index_select(0, index), None

    alpha = rules.alpha * rows.counts.sum() / data.row_weights.sum()
    judged, rest = (
        rows.take(slice(_MAX_LEFT_OUT)),
        rows.take(slice(_MAX_LEFT_OUT, None)),
    )
    ridge = Ridge(rules.intercept, False, columns.device)
    errors = (
        judged.Y - ridge.fit(of_rows, judged, rest, Penalties.among(alpha)).held_out
    )
    return HeldOut(
        Y[judged.places] - errors, Y[judged.places], judged.by_target(judged.upper)
    )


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
