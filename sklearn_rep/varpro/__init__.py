"""Constrained variable projection: estimators, constraint sets, bases and the loss."""

from ._bases import (
    Exponentials,
    Function,
    GaussianPeaks,
    Kinetics,
    LorentzianPeaks,
    Polynomial,
    PseudoVoigtPeaks,
    Sinusoids,
    Steps,
    VoigtPeaks,
)
from ._classifier import CRVarProClassifier
from ._constraints import Box, ConstraintSet, L1Ball, L2Ball, NuclearBall, Simplex
from ._loss import reduced_loss
from ._parameters._relations import Tie, Trend
from ._regressor import CRVarProRegressor

__all__ = [
    "Box",
    "CRVarProClassifier",
    "CRVarProRegressor",
    "ConstraintSet",
    "Exponentials",
    "Function",
    "GaussianPeaks",
    "Kinetics",
    "L1Ball",
    "L2Ball",
    "LorentzianPeaks",
    "NuclearBall",
    "Polynomial",
    "PseudoVoigtPeaks",
    "Simplex",
    "Sinusoids",
    "Steps",
    "Tie",
    "Trend",
    "VoigtPeaks",
    "reduced_loss",
]
