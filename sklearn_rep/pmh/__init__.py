"""PMH: models that stay accurate under a known nuisance."""

from ._adapter import NuisanceAdapter
from ._classifier import PMHRobustClassifier
from ._data._splits import domain_splits
from ._diagnostics import batch_report, compare_arms, directional_drift, drift, tdi
from ._regressor import PMHRobustRegressor
from ._sigma import (
    D1Subspace,
    D2Isotropic,
    D3Augmentation,
    D4DomainShift,
    D5Compositional,
    D6Temporal,
    D7Adversarial,
    GivenSigma,
    SigmaSum,
    SigmaTaskEstimator,
)
from ._training._allocation import water_filling
from ._training._penalty import cap_penalty, jacobian_penalty

__all__ = [
    "D1Subspace",
    "D2Isotropic",
    "D3Augmentation",
    "D4DomainShift",
    "D5Compositional",
    "D6Temporal",
    "D7Adversarial",
    "GivenSigma",
    "NuisanceAdapter",
    "PMHRobustClassifier",
    "PMHRobustRegressor",
    "SigmaSum",
    "SigmaTaskEstimator",
    "batch_report",
    "cap_penalty",
    "compare_arms",
    "directional_drift",
    "domain_splits",
    "drift",
    "jacobian_penalty",
    "tdi",
    "water_filling",
]
