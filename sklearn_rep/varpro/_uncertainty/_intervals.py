"""Prediction intervals: from held-out errors, or from the noise of a curve."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.special import nbdtrik, ndtri, stdtrit

from ..._core import CPU
from .._kernel._features import LINE, ColumnFeatures, Features
from .._kernel._ridge import Penalties, Ridge
from .._kernel._rows import Rows
from ._held_out import HeldOut

# The quantiles are kept at these normal scores.
_SCORES = np.linspace(-4, 4, 81)
# The size of an error is modelled by the predictions of at most so many targets.
_MAX_PREDICTORS = 8
_MAX_FEATURES = 600
# Before its logarithm is taken, each error grows by this share of its expected size,
# which each round estimates better.
_PADDING = 0.3
_ROUNDS = 2
_ALPHAS = np.logspace(5, -1, 13)
# What uneven noise must gain in log-likelihood, or chance alone would narrow the ends.
_UNEVEN_COST = 2.0


class Intervals(NamedTuple):
    """Normalised conformal intervals, with a quantile for each side.

    A ridge regression gives the logarithm of each error's size, so that they follow
    uneven noise. Each error is divided by the size that the other rows predict for it.
    """

    views: dict[str, Any]  # the `ColumnFeatures` of the predictions
    coef: np.ndarray
    intercept: np.ndarray
    limits: np.ndarray  # (2, n_targets), of the logarithm
    quantiles: np.ndarray  # (len(_SCORES), n_targets)

    @classmethod
    def fit(cls, held_out: HeldOut) -> Intervals:
        predicted, observed, weights, features = held_out
        errors, n = observed - predicted, len(weights)
        totals = weights.sum(axis=0).clip(min=1e-300)
        typical = (weights * np.abs(errors)).sum(axis=0) / totals + 1e-300
        views = ColumnFeatures.fit(predicted[:, :_MAX_PREDICTORS])
        # A leave-one-out prediction falls a little as its own y rises. If it hardly
        # varies otherwise, that must not be magnified until it tells the error.
        spread = predicted.var(axis=0)[views.columns]
        explained = spread / (spread + np.square(typical[views.columns]) + 1e-300)
        views = replace(views, gains=views.gains * explained)
        design = _design(views, predicted, features)
        # A merged row has one error, however many observations it stands for.
        w, everyone = weights.max(axis=1, keepdims=True).clip(max=1), np.arange(n)
        rows = Rows(
            design, everyone, errors, w, w, np.ones(n), [np.arange(len(totals))]
        )
        sizes, expected = np.where(weights > 0, np.abs(errors) / typical, 1), 1.0
        for _ in range(_ROUNDS):
            fit = Ridge(True, True, CPU).fit(
                lambda X: (torch.from_numpy(X), None),
                rows._replace(Y=np.log(sizes + _PADDING * expected)),
                rows.take(slice(0)),
                Penalties(_ALPHAS, _UNEVEN_COST * (_ALPHAS[0] > _ALPHAS)),
            )
            expected = np.exp(fit.held_out)
        limits = np.quantile(fit.held_out, [0, 1], axis=0, method="nearest")
        scaled = errors / typical / expected
        quantiles = np.transpose(list(map(_quantiles, scaled.T, weights.T)))
        return cls(vars(views), fit.coef, fit.intercept, limits, typical * quantiles)

    def __call__(
        self, predicted: np.ndarray, features: np.ndarray | None, coverage: float
    ) -> np.ndarray:
        """Return the ends, of shape (n, n_targets, 2)."""
        design = _design(ColumnFeatures(**self.views), predicted, features)
        sizes = np.exp((design @ self.coef + self.intercept).clip(*self.limits))
        z = ndtri((1 + coverage) / 2) * np.array([-1, 1])
        ends = np.array([np.interp(z, _SCORES, own) for own in self.quantiles.T])
        return predicted[..., None] + sizes[..., None] * ends


def interval_features(features: Features, X: Any) -> np.ndarray | None:
    """Return those on which the width of an interval may depend, if they are few."""
    if not isinstance(features, ColumnFeatures) or features.width > _MAX_FEATURES:
        return None
    return features(X)[:, features.kinds != LINE] / np.sqrt(3 * len(features.centre))


def _design(
    views: ColumnFeatures, predicted: np.ndarray, features: np.ndarray | None
) -> np.ndarray:
    own = views(predicted[:, :_MAX_PREDICTORS])[:, views.kinds != LINE]
    own /= np.sqrt(3 * len(views.centre))
    return own if features is None else np.hstack([own, features])


def _quantiles(errors: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the quantiles at `_SCORES`, with normal tails beyond the known errors.

    A new error falls below the k-th of n with a chance of k / (n + 1).
    """
    errors, weights = errors[weights > 0], weights[weights > 0]
    if len(errors) < 2:
        return _SCORES * (np.abs(errors).sum() or 1)
    order = errors.argsort()
    errors, weights = errors[order], weights[order]
    n = weights.sum()
    z = ndtri((weights.cumsum() - weights / 2 + 0.5) / (n + 1))
    slope = (errors[-1] - errors[0]) / max(z[-1] - z[0], 1e-3)
    return np.interp(_SCORES, z, errors) + slope * (_SCORES - _SCORES.clip(z[0], z[-1]))


def noise_of(goodness: Any, weights: np.ndarray | None, noise: str) -> dict[str, Any]:
    """Return the noise of a new measurement that is as good as the average one."""
    variance, dof = goodness.variance.ravel(), goodness.dof.ravel()
    if weights is not None:
        inverse = np.divide(1, weights, out=np.zeros(weights.shape), where=weights > 0)
        variance = (
            variance * inverse.sum(axis=0) / (weights > 0).sum(axis=0).clip(min=1)
        )
    dof = np.where(noise == "known", np.inf, dof)
    return {"is_poisson": noise == "poisson", "variance": variance, "dof": dof}


def noise_of_errors(
    errors: np.ndarray, weights: np.ndarray | None, n_rows: int, n_columns: int
) -> dict[str, Any]:
    """Return the noise of new rows from errors of fitted ones, by Akaike's FPE."""
    seen = np.broadcast_to(True if weights is None else weights > 0, errors.shape)
    counts = seen.sum(axis=0).clip(min=1)
    n = counts * n_rows / len(errors)
    dof = (n - n_columns).clip(min=1)
    variance = np.square(np.where(seen, errors, 0)).sum(axis=0) / counts
    return {
        "is_poisson": False,
        "variance": variance * (n + n_columns) / dof,
        "dof": dof,
    }


def curve_interval(
    fitted: np.ndarray, std: np.ndarray, noise: dict[str, Any], coverage: float
) -> np.ndarray:
    """Return the ends for a curve with standard errors, on a new last axis."""
    levels = (1 + coverage * np.array([-1, 1])) / 2
    fitted, std = fitted[..., None], std[..., None]
    if noise["is_poisson"]:
        # A count whose mean has a gamma distribution is negative binomial.
        mean = fitted.clip(min=1e-9)
        odds = (np.square(std) / mean).clip(min=1e-6)
        return np.ceil(nbdtrik(levels, mean / odds, 1 / (1 + odds)))
    deviation = np.sqrt(noise["variance"][:, None] + np.square(std))
    return fitted + stdtrit(noise["dof"][:, None], levels) * deviation
