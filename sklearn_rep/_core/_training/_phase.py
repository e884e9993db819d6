"""What a method tells the loop: an objective, and how to train it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from .._data._rows import count_batches
from ._cache import CachingEncoder

# Enough points for a curve in the history, and for a callback's patience.
_MIN_AUTO_EPOCHS = 10


class Objective(nn.Module):
    """What a method trains: `forward(batch)` gives named scalars, "loss" among them.

    A batch holds row indices. If the rows have weights, `forward` also gets those of
    the batch, for `weighted_mean`. Every step of a phase must give the same names; each
    becomes a column of the history.

    `progress` goes from 0 to 1 over a phase, for annealing. Until it reaches `warm_up`
    the loss still changes its meaning, so nothing stops the phase. `watched` names the
    term that shows whether training has exploded. An objective that encodes its rows
    through `features` does not run frozen layers again in every epoch.
    """

    encoder: nn.Module
    features: CachingEncoder | None = None
    progress: float = 0.0
    warm_up: float = 0.0
    watched = "loss"
    n_kept_epochs = 0  # of the last phase that had held-out rows

    def validation_loss(self, batch: Tensor, *weights: Tensor) -> Tensor:
        """Return the loss on held-out rows. Override it if `forward` draws or anneals.

        It is called in evaluation mode, and without gradients. It may return several
        variants of the loss, of which the best over all batches counts.
        """
        return self(batch, *weights)["loss"]


def weighted_mean(losses: Tensor, weights: Tensor | None = None) -> Tensor:
    """Return the mean of a batch's losses, which are one for each row.

    The loop scales the weights to a mean of 1 over all rows. To divide by a batch's own
    sum would bias the gradient, and fail where that sum is 0.
    """
    return (losses if weights is None else losses * weights.to(losses.dtype)).mean()


@dataclass(frozen=True)
class Schedule:
    """The length of a phase."""

    n_epochs: int
    steps_per_epoch: int
    batch_size: int

    @property
    def n_steps(self) -> int:
        return self.n_epochs * self.steps_per_epoch

    @classmethod
    def plan(
        cls, max_epochs: int | str, n_rows: int, batch_size: int, auto_steps: int
    ) -> "Schedule":
        """Plan `max_epochs` passes over the rows; "auto" is about `auto_steps`.

        An automatic epoch is cut short on large data, so that the history and the
        callbacks still see several.
        """
        batch_size = min(batch_size, n_rows)
        steps = count_batches(n_rows, batch_size)
        if not isinstance(max_epochs, str):
            return cls(max_epochs, steps, batch_size)
        steps = min(steps, math.ceil(auto_steps / _MIN_AUTO_EPOCHS))
        return cls(round(auto_steps / steps), steps, batch_size)


@dataclass(frozen=True)
class HeldOut:
    """Batches of row indices that judge a phase.

    It ends once `patience` epochs in a row have not lowered their loss by the share
    `tolerance`. The best state is the last whose loss is within the share `slack` of
    the least. With `averages` they judge a running average of the weights, and the
    rate does not fall.
    """

    batches: Sequence[Tensor]
    patience: int | None = None
    tolerance: float = 0.0
    slack: float = 0.0
    averages: bool = False

    @property
    def n_rows(self) -> int:
        return sum(batch.numel() for batch in self.batches)


@dataclass(frozen=True)
class Phase:
    """A stage of training, with an optimiser and a schedule of its own.

    `trained` maps the parts of the objective that train to a factor on `learning_rate`.
    A parameter in two of them goes with the first, and one in none is frozen for this
    phase. None trains all at one rate. What the user has frozen stays so.

    With `held_out` rows, the history has a "validation_loss", and the phase ends in its
    best state, which may be the one that it started from. An epilogue follows such a
    phase, and runs without the callbacks that monitor a loss or set the rate.
    """

    objective: Objective
    batches: Iterator[Any]
    schedule: Schedule
    learning_rate: float
    weight_decay: float = 0.0
    trained: Mapping[nn.Module, float] | None = None
    runs_callbacks: bool = True
    is_weighted: bool = True  # False if the batches are drawn by the rows' weights
    held_out: HeldOut | None = None
    is_epilogue: bool = False
