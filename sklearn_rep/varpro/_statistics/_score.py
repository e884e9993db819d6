"""Scoring predictions against a y that may have masked cells."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..._core import from_tensor
from .._problem._data import row_weights, split_mask


def masked_score(
    metric: Callable[..., Any], y: Any, predicted: np.ndarray, sample_weight: Any
) -> float:
    """Return the mean over the targets of a metric on each one's own rows."""
    y, seen = split_mask(from_tensor(y))
    weights = None if sample_weight is None else row_weights(sample_weight, predicted)
    if seen is None:
        return float(metric(y, predicted, sample_weight=weights))
    if len(y) != len(predicted) or y.size != predicted.size:
        raise ValueError(f"y must have the shape {predicted.shape}, got {y.shape}.")
    columns = (part.reshape(len(y), -1).T for part in (y, predicted, seen))
    scores = [
        metric(
            true[rows],
            own[rows],
            sample_weight=None if weights is None else weights[rows],
        )
        for true, own, rows in zip(*columns, strict=True)
        if rows.any()
    ]
    return float(np.mean(scores))
