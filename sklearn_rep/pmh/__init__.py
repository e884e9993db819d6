"""PMH: models that stay accurate under a known nuisance."""

from ._adapter import NuisanceAdapter
from ._adversarial import D7Adversarial
from ._allocation import water_filling
from ._arms import compare_arms
from ._augmentation import D3Augmentation
from ._choice import SigmaSum
from ._classifier import PMHRobustClassifier
from ._diagnostics import directional_drift, drift, tdi
from ._domains import D1Subspace, D4DomainShift
from ._given import GivenSigma
from ._penalty import cap_penalty, jacobian_penalty
from ._regressor import PMHRobustRegressor
from ._sigma import SigmaTaskEstimator
from ._splits import domain_splits
from ._structure import D2Isotropic, D5Compositional
from ._temporal import D6Temporal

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
    "cap_penalty",
    "compare_arms",
    "directional_drift",
    "domain_splits",
    "drift",
    "jacobian_penalty",
    "tdi",
    "water_filling",
]
