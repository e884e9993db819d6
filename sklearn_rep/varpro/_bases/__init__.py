"""The bases: built-in curves, the hidden layer, and a user's function or module."""

from ._exponentials import Exponentials
from ._peaks import GaussianPeaks, LorentzianPeaks
from ._polynomial import Polynomial
from ._sinusoids import Sinusoids
from ._voigt import VoigtPeaks

__all__ = [
    "Exponentials",
    "GaussianPeaks",
    "LorentzianPeaks",
    "Polynomial",
    "Sinusoids",
    "VoigtPeaks",
]
