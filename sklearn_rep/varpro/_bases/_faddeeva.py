"""The Faddeeva function."""

import math
from functools import cache

import numpy as np
import torch
from torch import Tensor

_N_TERMS = 32  # of Weideman's (1994) rational series: about 13 digits
_POLE = math.sqrt(_N_TERMS / math.sqrt(2))


@cache
def _series() -> list[float]:
    """Return Weideman's coefficients, from the highest power down."""
    angles = np.pi * np.arange(1 - 2 * _N_TERMS, 2 * _N_TERMS) / (2 * _N_TERMS)
    t = _POLE * np.tan(angles / 2)
    waves = np.cos(np.arange(_N_TERMS, 0, -1)[:, None] * angles)
    return (waves @ (np.exp(-(t**2)) * (_POLE**2 + t**2)) / (4 * _N_TERMS)).tolist()


def faddeeva(z: Tensor) -> Tensor:
    """Return ``exp(-z^2) erfc(-iz)`` in the upper half plane."""
    inverse = (_POLE - 1j * z).reciprocal()
    point = 2 * _POLE * inverse - 1
    first, *others = z.new_tensor(_series())
    total = first
    for coefficient in others:
        total = torch.addcmul(coefficient, total, point)
    return (2 * total * inverse + 1 / math.sqrt(math.pi)) * inverse
