"""A phase whose length follows the data: it goes on for as long as its loss falls."""

import math
from dataclasses import dataclass

import numpy as np
import torch

from .._data._rows import count_batches
from .._team import agreed
from ._phase import Schedule

# A longer pass is cut into epochs, after each of which the gain is judged.
_EPOCH_STEPS = 50
_MAX_STEPS = 10_000
# The rate rises over the first epoch, and over at least this many steps. The gain is
# first judged after a few such spans.
_WARM_UP_STEPS = 6
_LEAST_SPANS = 4
# The gain is read from this many doublings of the steps. With fewer, the hump that the
# peak rate can cause would pass for the end.
_DOUBLINGS = 3
# The rate falls for this share of the steps that were taken before.
_COOL_DOWN = 0.5
# Batches of all the rows may not differ, so noise is at least this share of the loss.
_LEAST_NOISE = 1e-3


@dataclass(frozen=True)
class Budget(Schedule):
    """A schedule that `Pace` ends, so that its own length is only a bound."""

    steps_per_pass: int
    tolerance: float

    @classmethod
    def of(
        cls, max_epochs: int | str, n_rows: int, batch_size: int, tolerance: float
    ) -> Schedule:
        """Plan `max_epochs` passes over the rows; with "auto" the loss decides."""
        batch_size = min(batch_size, n_rows)
        per_pass = count_batches(n_rows, batch_size)
        if not isinstance(max_epochs, str):
            return Schedule(max_epochs, per_pass, batch_size)
        steps = min(per_pass, _EPOCH_STEPS)
        return cls(_MAX_STEPS // steps, steps, batch_size, per_pass, tolerance)


def gain_per_doubling(losses: np.ndarray, sizes: np.ndarray) -> float:
    """Return by how much the latest losses fall as the steps double.

    This is a least-squares slope, in units of the deviation from batch to batch, so
    neither the scale of a loss nor its offset counts. Each of the batches' `sizes` has
    an offset of its own: one row more can add as much as all training takes off.
    """
    steps = np.arange(len(losses) >> _DOUBLINGS, len(losses))
    x, y, sizes = np.log2(steps + 1), losses[steps], sizes[steps]
    least_noise = _LEAST_NOISE * abs(y.mean())
    for size in np.unique(sizes):
        for values in (x, y):
            values[sizes == size] -= values[sizes == size].mean()
    slope = x @ y / (x @ x)
    changes = np.diff(y - slope * x)[len(y) // 2 :]
    noise = max(changes.std() / math.sqrt(2), least_noise)
    return float(-slope / noise) if noise else 0.0


class Pace:
    """The course of a `Budget`: a warm-up, the peak rate while it gains, a cool-down.

    To double the steps takes as many passes over the rows as were made, and each must
    gain the tolerance. So few rows are soon used up, and many are trained on for long.
    An objective anneals only in the cool-down, so the losses before it are comparable.
    """

    def __init__(self, budget: Budget) -> None:
        self.budget = budget
        self.warm_up = max(budget.steps_per_epoch, _WARM_UP_STEPS)
        self.losses: list[float] = []
        self.sizes: list[int] = []
        self._cool_down_after(int(budget.n_epochs / (1 + _COOL_DOWN)))

    def begin_step(self, batch: torch.Tensor) -> tuple[float, float]:
        """Return the objective's progress, and the step's share of the peak rate."""
        self.sizes.append(len(batch))
        step, span = len(self.sizes), self.end - self.turn
        share = min(step / self.warm_up, 1.0, (self.end + 1 - step) / span)
        return max(step - self.turn, 0) / span, share

    def end_epoch(self, losses: list[float]) -> None:
        """Take the loss of each of its steps, and begin the cool-down if it is due."""
        self.losses += losses
        n_steps = len(self.losses)
        if _LEAST_SPANS * self.warm_up <= n_steps < self.turn and not self._gains():
            self._cool_down_after(n_steps // self.budget.steps_per_epoch)

    @property
    def is_over(self) -> bool:
        return len(self.losses) >= self.end

    def _gains(self) -> bool:
        gain = gain_per_doubling(np.array(self.losses), np.array(self.sizes))
        n_passes = len(self.losses) / self.budget.steps_per_pass
        gain = agreed(torch.tensor(gain, dtype=torch.float64))
        return gain > self.budget.tolerance * n_passes

    def _cool_down_after(self, n_epochs: int) -> None:
        steps = self.budget.steps_per_epoch
        self.turn = n_epochs * steps
        self.end = self.turn + math.ceil(_COOL_DOWN * n_epochs) * steps
