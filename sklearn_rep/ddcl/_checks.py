"""What is refused before training, and what is warned of after it."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from .._core import checked_loss_weights, warn
from ..exceptions import ConvergenceWarning, IgnoredParameterWarning

_MAX_CLUSTERS = 1000  # the cost of the start grows with their cube
_TERMS = (
    "quantization",
    "balance",
    "entropy",
    "separation",
    "quadratic",
    "neighbors",
    "start",
)


def check_loss_weights(weights: Mapping[str, float] | None) -> dict[str, float]:
    """Return the user's weights, refusing unknown terms and negative values."""
    return checked_loss_weights(weights, _TERMS)


def check_temperature(temperature: Any) -> tuple[float, float]:
    """Return the first and the last temperature."""
    values = list(temperature)
    if len(values) != 2 or not all(
        isinstance(t, Real) and 0 < float(t) < math.inf for t in values
    ):
        raise ValueError(
            "temperature must be two positive numbers, for the first and the last "
            f"step; got {temperature!r}."
        )
    return float(values[0]), float(values[1])


def check_given_clusters(k: int, n_rows: int, fitted: int | None) -> None:
    """Refuse too many clusters, or another number than a `fitted` one to go on from."""
    if k > _MAX_CLUSTERS:
        raise ValueError(
            f"n_clusters={k} is over the limit of {_MAX_CLUSTERS}: the cost "
            "of the start grows with its cube. Use MiniBatchKMeans."
        )
    if n_rows < k:
        raise ValueError(f"n_samples={n_rows} should be >= n_clusters={k}.")
    if fitted not in (None, k):
        raise ValueError(
            "Training cannot continue, because n_clusters has changed since the "
            "last fit. Restore it, or call fit with warm_start=False."
        )


def check_found_clusters(k: int) -> None:
    """Refuse to train on too many clusters of ``n_clusters="auto"``."""
    if k > _MAX_CLUSTERS:
        raise ValueError(
            f"n_clusters='auto' found {k} clusters, over the limit of "
            f"{_MAX_CLUSTERS}. Lower resolution, or raise n_neighbors."
        )


def warn_of_neighbor_weight(weights: Mapping[str, float] | None) -> None:
    """Warn of a weight for the neighbour term, in a mode that has no such term."""
    if weights and weights.get("neighbors"):
        message = "loss_weights['neighbors'] has no effect without a graph or views."
        warn(message, IgnoredParameterWarning)


def warn_of_lost_clusters(labels: np.ndarray, k: int) -> None:
    """Warn if some of the k clusters have no rows."""
    if (n_used := len(np.unique(labels))) < k:
        warn(
            f"Only {n_used} of n_clusters={k} clusters have rows; "
            "the rest were lost. X may hold fewer clusters or distinct rows: lower "
            "n_clusters. Or raise max_epochs, or lower temperature.",
            ConvergenceWarning,
        )
