"""Pictures of fitted estimators. Drawing one needs matplotlib."""

from ._batches import BatchDisplay
from ._ddcl import ClusterDisplay
from ._deep_lda import SelectionPathDisplay
from ._dendrogram import DendrogramDisplay
from ._history import HistoryDisplay
from ._kernel_vicreg import EmbeddingSpectrumDisplay
from ._kinetics import KineticsDisplay
from ._map import ParameterMapDisplay
from ._markers import MarkerDisplay
from ._pmh import ArmsDisplay, SigmaSpectrumDisplay
from ._varpro import SeparableFitDisplay

__all__ = [
    "ArmsDisplay",
    "BatchDisplay",
    "ClusterDisplay",
    "DendrogramDisplay",
    "EmbeddingSpectrumDisplay",
    "HistoryDisplay",
    "KineticsDisplay",
    "MarkerDisplay",
    "ParameterMapDisplay",
    "SelectionPathDisplay",
    "SeparableFitDisplay",
    "SigmaSpectrumDisplay",
]
