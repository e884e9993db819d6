"""The record of a fit by epoch, and the failures that it shows."""

import numpy as np

from ...exceptions import ConvergenceWarning
from .._warnings import warn

History = dict[str, np.ndarray]

# A loss has exploded if an epoch's mean is this many times the first step's, or 1 if
# that is more, and it does not recover to a share of the first.
_EXPLOSION = 10
_RECOVERY = 0.1
# A loss that ignores the scale of the features cannot grow as far. It shows by ending
# this many times above its start.
_WORSE_END = 1.5


def joined_histories(*parts: History) -> History:
    """Put histories end to end; a term that a part does not have is NaN there."""
    names = dict.fromkeys(name for part in parts for name in part)
    return {
        name: np.concatenate(
            [part.get(name, np.full(len(part["loss"]), np.nan)) for part in parts]
        )
        for name in names
    }


def warn_if_exploded(losses: np.ndarray, first: float, learning_rate: float) -> None:
    """Compare each epoch's mean loss with that of the `first` step."""
    size = max(abs(first), 1.0)
    has_exploded = losses.max() > _EXPLOSION * size and losses[-1] > _RECOVERY * first
    if has_exploded or losses[-1] > _WORSE_END * size:
        warn(
            f"The loss exploded from {first:.3g} to {losses.max():.3g} in epoch "
            f"{losses.argmax() + 1}, and ended at {losses[-1]:.3g}. Lower "
            f"learning_rate (now {learning_rate:g}).",
            ConvergenceWarning,
        )


def diverged(epoch: int, learning_rate: float) -> ValueError:
    """Return the error for a loss or a weight that is no longer finite."""
    return ValueError(
        f"Training reached NaN or infinity in epoch {epoch}. Lower learning_rate (now "
        f"{learning_rate:g}), and check that any module or callable of your own gives "
        "finite values."
    )
