"""One hidden layer on standardised columns, and a linear term."""

import math

import numpy as np
import torch
from torch import Tensor


def hidden_layer(X: Tensor, theta: dict[str, Tensor]) -> Tensor:
    """Return the hidden units, then the columns of the standardised X."""
    units = torch.addmm(theta["bias"], X, theta["weight"])
    return torch.cat([units.tanh(), X], dim=1)


def draw_hidden_layer(
    n_features: int, n_hidden: int, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Return a theta that gives each unit an input of about unit variance."""
    return {
        "weight": rng.normal(size=(n_features, n_hidden)) / math.sqrt(n_features),
        "bias": rng.normal(size=n_hidden),
    }
