"""The LDA on a network's output, and the rows that are held out to calibrate it."""

import numpy as np
import torch

from ..._core import Preprocessor, to_tensor
from .._lda._calibration import calibrate
from .._lda._discriminant import shrinkage_discriminants
from .._lda._examples import Examples
from .._lda._folds import held_out_folds
from .._lda._head import Head, make_head
from .._lda._standardised import Standardised

# A network is calibrated on one fold of this many, of at most so many rows.
N_FOLDS = 8
MAX_HELD_OUT_ROWS = 400
# The head sees only C - 1 trained features, so it needs little.
HEAD_SHRINKAGE = 1e-3


def split_rows(
    labels: np.ndarray, units: np.ndarray, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows to train on, and those held out."""
    rng = np.random.default_rng(seed)
    folds = held_out_folds(labels, units, N_FOLDS, MAX_HELD_OUT_ROWS, rng)
    held_out = folds[0] if folds else np.arange(0)
    return np.delete(np.arange(len(labels)), held_out), held_out


def fit_head(
    features: np.ndarray, examples: Examples, held_out: np.ndarray, device: torch.device
) -> Head:
    """Fit LDA on a network's output, and calibrate it on the rows held out."""
    scaling = Preprocessor.standardising(features, examples.weights)
    data = Standardised(features, examples, scaling, device)
    scatter, sample = data.scatter(), data[held_out if len(held_out) else slice(None)]
    if len(held_out):
        scatter = scatter.without(to_tensor(held_out, device, torch.int64), sample)
    (discriminant,) = shrinkage_discriminants(scatter, [HEAD_SHRINKAGE])
    X, labels, weights = sample
    cv = calibrate(discriminant.scores(X)[None], labels, weights, scatter.priors)
    return make_head(
        discriminant, data.preprocessor, cv.sharpness[0], cv.prior_weight[0]
    )
