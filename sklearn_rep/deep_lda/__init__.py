"""Deep linear discriminant analysis: feature selection and deep discriminants."""

from ._diagonal import DiagonalNetwork, rayleigh_quotient
from ._estimator import DeepLDATransformer
from ._frequency import selection_frequency
from ._network import eigenvalue_loss

__all__ = [
    "DeepLDATransformer",
    "DiagonalNetwork",
    "eigenvalue_loss",
    "rayleigh_quotient",
    "selection_frequency",
]
