"""Deep linear discriminant analysis: feature selection and deep discriminants."""

from ._estimator import DeepLDATransformer
from ._frequency import selection_frequency
from ._linear._diagonal import DiagonalNetwork, rayleigh_quotient
from ._networks._loss import eigenvalue_loss

__all__ = [
    "DeepLDATransformer",
    "DiagonalNetwork",
    "eigenvalue_loss",
    "rayleigh_quotient",
    "selection_frequency",
]
