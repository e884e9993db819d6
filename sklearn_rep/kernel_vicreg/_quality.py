"""An embedding's spectrum, and the warning of collapse."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import _core
from .._core import effective_rank, warn
from ..exceptions import ConvergenceWarning

# Features that use this many directions are more than a line, whatever X is.
_SAFE_RANK = 1.3
# Under it, they have collapsed if they use less than this share of X's further ones.
_COLLAPSED_SHARE = 0.1
# Under this share of its size, a float32 network's output varies by rounding alone.
_ROUNDING = 1e-6


def singular_values(embedding: np.ndarray) -> np.ndarray:
    """Return the deviation along each principal axis, largest first."""
    embedding = embedding.astype(np.float64, copy=False)
    centred = embedding - embedding.mean(axis=0)
    values = np.linalg.svd(centred, compute_uv=False) / np.sqrt(len(centred))
    return np.where(values > _ROUNDING * np.abs(embedding).max(), values, 0.0)


def warn_of_collapse(
    values: np.ndarray, n_outputs: int, sample: Any, preprocessor: _core.Preprocessor
) -> None:
    """Warn if features with these singular values lie near a point or a line.

    Directions are counted by their variances, since many faint ones lift the effective
    rank: with 99% of the variance on one axis it can be near 5.
    """
    used = effective_rank(values**2)
    if used >= _SAFE_RANK:
        return
    inputs = singular_values(preprocessor(sample))
    possible = min(n_outputs, effective_rank(inputs**2))
    if possible == 0:
        message = "The embedding has collapsed, because the rows of X are all the same."
    elif used < 1 + _COLLAPSED_SHARE * (possible - 1) - _ROUNDING:
        message = (
            f"The embedding has collapsed to {'about a line' if used else 'a point'}. "
            "Lower learning_rate or augmentation_strength, or raise the variance's "
            "share of loss_weights."
        )
    else:
        return
    warn(message, ConvergenceWarning)
