"""Clustering by deep dual competitive learning."""

from ._clusterer import DDCLClusterer
from ._layer import DualCompetitiveLayer
from ._loss import DDCLLoss

__all__ = ["DDCLClusterer", "DDCLLoss", "DualCompetitiveLayer"]
