"""How long, how fast and how firmly a network trains on targets."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._data._rows import count_batches
from .._training._phase import Schedule

# "auto" takes at most the more of these numbers of steps. The root gives a small table
# many passes, and the share gives a large one about 30.
_STEPS_PER_ROOT_OF_ROWS = 40
_STEPS_PER_ROW = 1 / 4
# The held-out rows are read after each epoch, so an automatic one has so many steps.
_EPOCH_STEPS = (16, 250)
# Training stops after this share of the automatic steps without a gain, but not before
# so many steps and so many epochs.
_PATIENCE = 0.1
_MIN_PATIENCE = (100, 3)
# A single network then trains on all rows for this share of the epochs that it kept.
_LAST_SHARE = 0.25
# Adam moves each weight by about the rate, so these are over the root of the columns.
# A linear model is convex, and can take a higher rate.
_LINEAR_RATE = 0.3
_NETWORK_RATE = 0.06
_MAX_NETWORK_RATE = 0.005
# A built-in network decays by this much over a run, in rate times decay times steps.
# That fades the random start in directions that no training row corrects.
_TOTAL_DECAY = 3
_MAX_DECAY = 1.0
# AdamW's own default, for weights that may be pretrained or have no start to fade.
_LIGHT_DECAY = 0.01


def auto_rate(width: int, kind: str) -> float:
    """Return the peak rate that "auto" stands for, with this kind of encoder."""
    if kind == "identity":
        return _LINEAR_RATE / width**0.5
    return min(_NETWORK_RATE / width**0.5, _MAX_NETWORK_RATE)


@dataclass(frozen=True)
class Plan:
    """The longest that a fit may take, and when it ends sooner."""

    schedule: Schedule
    patience: int  # in epochs
    is_automatic: bool

    @classmethod
    def of(
        cls,
        max_epochs: int | str,
        n_rows: int,
        batch_size: int,
        stops_early: bool,
        effort: float = 1,
    ) -> Self:
        """Plan a fit. Without early stopping, "auto" is half as long as it may be.

        `effort` is a factor on the automatic steps.
        """
        most = max(_STEPS_PER_ROOT_OF_ROWS * n_rows**0.5, _STEPS_PER_ROW * n_rows)
        most *= effort if stops_early else effort / 2
        batch_size = min(batch_size, n_rows)
        steps, n_epochs = count_batches(n_rows, batch_size), max_epochs
        if isinstance(n_epochs, str):
            steps = int(np.clip(steps, *_EPOCH_STEPS))
            n_epochs = math.ceil(most / steps)
        patience = math.ceil(max(_PATIENCE * most, _MIN_PATIENCE[0]) / steps)
        return cls(
            Schedule(n_epochs, steps, batch_size),
            max(patience, _MIN_PATIENCE[1]),
            stops_early and isinstance(max_epochs, str),
        )

    def warm_up(self, share: float) -> float:
        """Turn a share of the fit into one of the schedule, which may be a bound."""
        if not self.is_automatic:
            return share
        return share * min(1, 2 * self.patience / self.schedule.n_epochs)

    def decay(self, rate: float, kind: str) -> float:
        """Return the weight decay of this kind of encoder."""
        if kind not in ("mlp", "cnn"):
            return _LIGHT_DECAY
        return min(_MAX_DECAY, _TOTAL_DECAY / (rate * self.schedule.n_steps))

    def before_last(self) -> Schedule:
        """Return the schedule that leaves room for a last phase."""
        n_epochs = int(self.schedule.n_epochs / (1 + _LAST_SHARE))
        return replace(self.schedule, n_epochs=max(n_epochs, 1))

    def last(self, n_kept: int) -> Schedule:
        """Return the phase on all rows, after one that has kept so many epochs."""
        room = self.schedule.n_epochs - self.before_last().n_epochs
        n_epochs = min(room, math.ceil(_LAST_SHARE * n_kept))
        return replace(self.schedule, n_epochs=n_epochs)
