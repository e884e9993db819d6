"""Scoring predictions against a y that may have masked cells, or a weight for each."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.utils import check_array

from ..._core import from_tensor, row_slices
from .._problem._data import cell_weights, split_mask


def masked_score(
    metric: Callable[..., Any], y: Any, predicted: np.ndarray, sample_weight: Any
) -> float:
    """Return a metric on the rows that are seen, or R^2 on each target's own cells."""
    y, seen = split_mask(from_tensor(y))
    if seen is None and sample_weight is None:
        return float(metric(y, predicted))
    Y = check_array(y, ensure_2d=False, dtype=None, input_name="y")
    if len(Y) != len(predicted) or Y.size != predicted.size:
        raise ValueError(f"y must have the shape {predicted.shape}, got {Y.shape}.")
    cells = cell_weights(Y.reshape(len(Y), -1), seen, sample_weight)
    assert cells is not None
    if cells.shape[1] == 1:
        rows, weights = cells[:, 0] > 0, cells[:, 0].astype(np.float64)
        return float(metric(Y[rows], predicted[rows], sample_weight=weights[rows]))
    chunks = row_slices(*Y.shape[::-1])
    scores = [_r2(Y[:, c], cells[:, c], predicted[:, c]) for c in chunks]
    return float(np.concatenate(scores).mean())


def _r2(Y: np.ndarray, weights: Any, predicted: np.ndarray) -> np.ndarray:
    """Return R^2 for each column that has weight; for a constant one, 1 or else 0."""
    kept = weights.any(axis=0)
    Y, weights, predicted = Y[:, kept], weights[:, kept], predicted[:, kept]
    Y = np.where(weights > 0, Y, 0).astype(np.float64)
    misfit = (weights * np.where(weights > 0, Y - predicted, 0) ** 2).sum(axis=0)
    centred = Y - Y[weights.argmax(axis=0), np.arange(Y.shape[1])]
    spread = (weights * (centred - np.average(centred, 0, weights)) ** 2).sum(axis=0)
    return 1 - np.divide(misfit, spread, out=1.0 * (misfit > 0), where=spread > 0)
