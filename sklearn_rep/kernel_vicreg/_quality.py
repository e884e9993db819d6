"""Measures of an embedding that need no labels."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from scipy import special
from sklearn.exceptions import ConvergenceWarning

from .. import _core

_SAFE_RANK = 1.3
_RIDGE = 0.03  # of the total variance


def singular_values(embedding: np.ndarray) -> np.ndarray:
    """Return the deviation along each principal axis, largest first."""
    embedding = embedding.astype(np.float64, copy=False)
    centred = embedding - embedding.mean(axis=0)
    values = np.linalg.svd(centred, compute_uv=False) / np.sqrt(len(centred))
    # Below this, a float32 network's output varies by its rounding alone.
    return np.where(values > 1e-6 * np.abs(embedding).max(), values, 0.0)


def effective_rank(values: np.ndarray) -> float:
    """Return exp(entropy) of singular values (Roy and Vetterli, 2007); 0 for none."""
    if not values.any():
        return 0.0
    return float(np.exp(special.entr(values / values.sum()).sum()))


def warn_of_collapse(
    values: np.ndarray, n_outputs: int, sample: Any, scaling: _core.Scaling
) -> None:
    """Warn if features with these singular values lie near a point or a line.

    Directions are counted by their variances, since many faint ones lift the effective
    rank: with 99% of the variance on one axis it can be near 5.
    """
    used = effective_rank(values**2)
    if used >= _SAFE_RANK:
        return
    inputs = singular_values(_core.apply_scaling(sample, scaling))
    possible = min(n_outputs, effective_rank(inputs**2))
    if possible == 0:
        message = "The embedding has collapsed, because the rows of X are all the same."
    elif used < 1 + 0.1 * (possible - 1) - 1e-6:
        message = (
            f"The embedding has collapsed to {'about a line' if used else 'a point'}. "
            "Lower learning_rate or augmentation_strength, or raise the variance's "
            "share of loss_weights."
        )
    else:
        return
    warnings.warn(message, ConvergenceWarning, stacklevel=2)


def neighbor_agreement(
    embedding: np.ndarray, graph: np.ndarray, weights: np.ndarray
) -> float:
    """Return the sum of squared canonical correlations between neighbours' features.

    `graph` holds each row's neighbours. A ridge discounts directions with little of the
    variance, as a probe with few labels does. Counting the neighbours that are
    retrieved would not do: an untrained encoder keeps the most, as it changes least.
    """
    if not singular_values(embedding[weights > 0]).any():
        return 0.0
    weights = weights[:, None] / weights.sum(dtype=np.float64)
    centred = embedding - (weights * embedding).sum(axis=0)
    _, values, axes = np.linalg.svd(np.sqrt(weights) * centred, full_matrices=False)
    whitened = centred @ axes.T / np.sqrt(values**2 + _RIDGE * np.sum(values**2))
    cross = (weights * whitened).T @ whitened[graph].mean(axis=1)
    correlations = np.linalg.eigvalsh((cross + cross.T) / 2)
    return float(np.sum(correlations.clip(min=0) ** 2))
