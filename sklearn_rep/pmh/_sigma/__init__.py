"""The estimators of Sigma, the second moment of the nuisance."""

from ._adversarial import D7Adversarial
from ._augmentation import D3Augmentation
from ._base import SigmaTaskEstimator
from ._choice import SigmaSum
from ._given import GivenSigma
from ._shift import D4DomainShift
from ._structure import D2Isotropic, D5Compositional
from ._subspace import D1Subspace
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
    "SigmaSum",
    "SigmaTaskEstimator",
]
