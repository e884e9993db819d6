"""Constrained variable projection: estimators, constraint sets, bases and the loss."""

from ._bases import (
    Exponentials,
    GaussianPeaks,
    LorentzianPeaks,
    Polynomial,
    Sinusoids,
    VoigtPeaks,
)
from ._classifier import CRVarProClassifier
from ._constraints import Box, ConstraintSet, L1Ball, L2Ball, NuclearBall, Simplex
from ._loss import reduced_loss
from ._regressor import CRVarProRegressor

__all__ = [
    "Box",
    "CRVarProClassifier",
    "CRVarProRegressor",
    "ConstraintSet",
    "Exponentials",
    "GaussianPeaks",
    "L1Ball",
    "L2Ball",
    "LorentzianPeaks",
    "NuclearBall",
    "Polynomial",
    "Simplex",
    "Sinusoids",
    "VoigtPeaks",
    "reduced_loss",
]
