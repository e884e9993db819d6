"""What a fitted model does under a nuisance, alone and beside its controls."""

from ._arms import compare_arms
from ._drift import directional_drift, drift, tdi
from ._report import batch_report

__all__ = ["batch_report", "compare_arms", "directional_drift", "drift", "tdi"]
