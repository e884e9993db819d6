"""The bases: built-in curves, the hidden layer, and a user's function or module."""

from ._exponentials import Exponentials
from ._function import Function
from ._kinetics import Kinetics
from ._peaks import GaussianPeaks, LorentzianPeaks, PseudoVoigtPeaks, Steps
from ._polynomial import Polynomial
from ._sinusoids import Sinusoids
from ._voigt import VoigtPeaks

__all__ = [
    "Exponentials",
    "Function",
    "GaussianPeaks",
    "Kinetics",
    "LorentzianPeaks",
    "Polynomial",
    "PseudoVoigtPeaks",
    "Sinusoids",
    "Steps",
    "VoigtPeaks",
]
