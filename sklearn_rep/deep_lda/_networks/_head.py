"""The LDA on a network's output."""

import numpy as np
import torch

from ..._core import Preprocessor
from .._lda._discriminant import shrinkage_discriminants
from .._lda._examples import Examples
from .._lda._head import Head, make_head
from .._lda._standardised import Standardised

# The head sees only C - 1 trained features, so it needs little.
HEAD_SHRINKAGE = 1e-3


def fit_head(
    features: np.ndarray,
    examples: Examples,
    shrinkage: float,
    sharpness: float,
    device: torch.device,
) -> Head:
    """Fit LDA on a network's output, with this factor on its scores."""
    scaling = Preprocessor.standardising(features, examples.weights)
    scatter = Standardised(features, examples, scaling, device).scatter()
    (discriminant,) = shrinkage_discriminants(scatter, [shrinkage])
    return make_head(discriminant, scaling, sharpness)


def with_logits(head: Head, weight: np.ndarray, bias: np.ndarray) -> Head:
    """Keep the directions, and make the logits ``features @ weight + bias``."""
    slopes = np.linalg.pinv(head["directions"]) @ weight
    return {**head, "slopes": slopes, "bias": bias + head["center"] @ weight}
