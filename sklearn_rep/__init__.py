"""Representation learning for scikit-learn, on a torch backend."""

from . import _old_paths
from ._core import Pretrained, data_parallel
from .ddcl import DDCLClusterer
from .deep_lda import DeepLDATransformer
from .kernel_vicreg import KernelVICRegEmbedder
from .pmh import (
    D1Subspace,
    D2Isotropic,
    D3Augmentation,
    D4DomainShift,
    D5Compositional,
    D6Temporal,
    D7Adversarial,
    PMHRobustClassifier,
    PMHRobustRegressor,
    SigmaTaskEstimator,
)
from .varpro import CRVarProClassifier, CRVarProRegressor

_old_paths.keep_old_paths()

__version__ = "0.3.0"

__all__ = [
    "CRVarProClassifier",
    "CRVarProRegressor",
    "D1Subspace",
    "D2Isotropic",
    "D3Augmentation",
    "D4DomainShift",
    "D5Compositional",
    "D6Temporal",
    "D7Adversarial",
    "DDCLClusterer",
    "DeepLDATransformer",
    "KernelVICRegEmbedder",
    "PMHRobustClassifier",
    "PMHRobustRegressor",
    "Pretrained",
    "SigmaTaskEstimator",
    "data_parallel",
]
