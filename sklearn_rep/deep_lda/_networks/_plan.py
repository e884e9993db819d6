"""The sizes of a network, and the steps of a gate in front of it."""

import math
from dataclasses import replace

import numpy as np

from ..._core import Schedule

HIDDEN_LAYER_SIZES = (128, 128)
# Without it, a batch's classes can be told apart by shrinking them to points.
SHRINKAGE = 0.1
# Pseudo-labels come from fewer axes than these, so an "mlp" needs no more.
PSEUDO_LABEL_AXES = 200

GATE_HIDDEN_LAYER_SIZES = (256, 256)
GATE_RATE = 5e-3
# A gate's steps grow with its rows, within a range. Under the last number it would
# prune before the network knows anything, so max_epochs cannot go below that.
_GATE_STEPS_PER_ROW = 0.6
_AUTO_GATE_STEPS = (500, 2_000)
MIN_GATE_STEPS = 100


def gate_schedule(max_epochs: int | str, batch_size: int, n_rows: int) -> Schedule:
    """Plan the training behind a gate."""
    steps = int(np.clip(_GATE_STEPS_PER_ROW * n_rows, *_AUTO_GATE_STEPS))
    schedule = Schedule.plan(max_epochs, n_rows, batch_size, steps)
    n_epochs = math.ceil(MIN_GATE_STEPS / schedule.steps_per_epoch)
    return replace(schedule, n_epochs=max(schedule.n_epochs, n_epochs))
