"""Pictures of fitted estimators. Drawing one needs matplotlib."""

from ._history import HistoryDisplay
from ._kernel_vicreg import EmbeddingSpectrumDisplay

__all__ = ["EmbeddingSpectrumDisplay", "HistoryDisplay"]
