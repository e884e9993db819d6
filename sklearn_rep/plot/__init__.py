"""Pictures of fitted estimators. Drawing one needs matplotlib."""

from ._history import HistoryDisplay

__all__ = ["HistoryDisplay"]
