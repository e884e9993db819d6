"""Kernel VICReg: features from unlabelled rows."""

from ._embedder import KernelVICRegEmbedder
from ._loss import KernelVICRegLoss

__all__ = ["KernelVICRegEmbedder", "KernelVICRegLoss"]
