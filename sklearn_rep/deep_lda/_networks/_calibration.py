"""The LDA on a network's output, and the rows that are held out to calibrate it."""

import numpy as np
import torch

from ..._core import Preprocessor, to_tensor
from .._lda._calibration import calibrate
from .._lda._discriminant import shrinkage_discriminants
from .._lda._folds import stratified_folds
from .._lda._head import Head, make_head
from .._lda._standardised import Standardised

# A network is calibrated on one fold of this many, of at most so many rows.
N_FOLDS = 8
MAX_HELD_OUT_ROWS = 400
# The head sees only C - 1 trained features, so it needs little.
HEAD_SHRINKAGE = 1e-3


def split_rows(labels: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows to train on, and those held out."""
    rng = np.random.default_rng(seed)
    held_out, *_ = stratified_folds(labels, N_FOLDS, MAX_HELD_OUT_ROWS, rng)
    return np.delete(np.arange(len(labels)), held_out), held_out


def fit_head(
    features: np.ndarray, labels: np.ndarray, held_out: np.ndarray, device: torch.device
) -> Head:
    """Fit LDA on a network's output, and calibrate it on the rows held out."""
    data = Standardised(features, labels, Preprocessor.standardising(features), device)
    X, y = data[held_out]
    scatter = data.scatter().without(to_tensor(held_out, device, torch.int64), X, y)
    (discriminant,) = shrinkage_discriminants(scatter, [HEAD_SHRINKAGE])
    cv = calibrate(discriminant.scores(X)[None], y, scatter.priors)
    return make_head(
        discriminant, data.preprocessor, cv.sharpness[0], cv.prior_weight[0]
    )
