"""How many steps, what rate and what shrinkage a network's training gets."""

import math
from dataclasses import replace

import numpy as np

from ..._core import Schedule

HIDDEN_LAYER_SIZES = (256, 256)
# The rate and the lengths were chosen on the data sets of the benchmarks.
RATE = 5e-3
# A network's steps grow with its rows, up to a bound on the time of a fit.
STEPS_PER_ROW = 0.6
STEP_RANGE = (50, 2_000)
# Without it, a batch's classes can be told apart by shrinking them to points.
SHRINKAGE = 0.1
# Pseudo-labels come from fewer axes than these, so an "mlp" needs no more.
PSEUDO_LABEL_AXES = 200
# A gate needs so many steps however few the rows are. Under the second number it would
# prune before the network knows anything, so max_epochs cannot go below that.
AUTO_GATE_STEPS = 500
MIN_GATE_STEPS = 100


def network_schedule(
    max_epochs: int | str, batch_size: int, n_rows: int, min_auto_steps: int = 0
) -> Schedule:
    """Plan the training on the eigenvalue loss."""
    steps = int(np.clip(STEPS_PER_ROW * n_rows, *STEP_RANGE))
    return Schedule.plan(max_epochs, n_rows, batch_size, max(steps, min_auto_steps))


def gate_schedule(max_epochs: int | str, batch_size: int, n_rows: int) -> Schedule:
    """Plan the training behind a gate."""
    schedule = network_schedule(max_epochs, batch_size, n_rows, AUTO_GATE_STEPS)
    n_epochs = math.ceil(MIN_GATE_STEPS / schedule.steps_per_epoch)
    return replace(schedule, n_epochs=max(schedule.n_epochs, n_epochs))
