"""How many steps, what rate and what weights of the loss training gets."""

import math
from dataclasses import replace
from typing import Any

from ... import _core
from ._data import TrainingSet

HIDDEN_LAYER_SIZES = (96, 96, 96)

# A small MLP can take a high rate, and so needs few steps. Deeper networks cannot.
_MLP_RATE = 0.02
_DEEP_RATE = 0.003
# With views a built-in network normalises its batches, and can take a little more.
_NORMALISED_RATE = 0.005
# What a pass over the rows must take off the loss for "auto" to go on; see `Budget`.
# It is high, as the clusters change little once the network has learned a partition.
_TOLERANCE = 0.35

# Features are learned from many cheap steps: a CNN has half its channels, and a batch
# a quarter of its rows. Stronger views cost accuracy on garments, whose details matter.
VIEW_CHANNEL_DIVISOR = 2
VIEW_STRENGTH = 0.4
VIEW_BATCH_DIVISOR = 4
_FEATURE_SHARE = 2 / 3  # of a given `max_epochs`
# Every view is new, so few rows are not soon used up. They count as this many.
_LEAST_VIEWS_PER_PASS = 10_000

# Views make the partition slow to learn, so its pull is strong. The encoder can tell
# the anchors from views, and would drive them outward for ever if separation outweighed
# the quadratic term.
_VIEW_WEIGHTS = {"start": 10.0, "separation": 0.003}
# Links lean to common rows, also across a border, and would drag rare rows over it.
_REPEAT_WEIGHTS = {"start": 3.0}

# Between full trainings a chunk gets a few passes at a low rate, which take in its rows
# without moving the clusters.
_STREAM_PASSES = 4
STREAM_SLOWDOWN = 10


def default_weights(encoder: Any, data: TrainingSet) -> dict[str, float]:
    """Return the weights of the loss that differ from the usual ones in this mode."""
    if encoder == "linear":  # the layer alone is at its start already
        return {"start": 0.0}
    if data.views is not None:
        return _VIEW_WEIGHTS
    return _REPEAT_WEIGHTS if data.graph.neighbors.counts.max() > 1 else {}


def automatic_rate(encoder: Any, data: TrainingSet) -> float:
    """Return the highest rate of Adam that suits an encoder."""
    if isinstance(encoder, str) and data.views is not None:
        return _NORMALISED_RATE
    return _MLP_RATE if encoder in ("mlp", "linear") else _DEEP_RATE


def feature_schedule(
    max_epochs: int | str, batch_size: int, data: TrainingSet
) -> _core.Schedule:
    """Plan the training on views that comes before the partition."""
    if not isinstance(max_epochs, str):
        max_epochs = int(_FEATURE_SHARE * max_epochs)
    schedule = _schedule(max_epochs, batch_size, data)
    if not isinstance(schedule, _core.Budget):
        return schedule
    least = _LEAST_VIEWS_PER_PASS // schedule.batch_size
    return replace(schedule, steps_per_pass=max(schedule.steps_per_pass, least))


def full_schedule(
    max_epochs: int | str, batch_size: int, data: TrainingSet
) -> _core.Schedule:
    """Plan the training on a partition. With views it gets what the features left."""
    if data.views is not None and not isinstance(max_epochs, str):
        max_epochs -= int(_FEATURE_SHARE * max_epochs)
    return _schedule(max_epochs, batch_size, data)


def update_schedule(n_new: int, batch_size: int, data: TrainingSet) -> _core.Schedule:
    """Plan the update with `n_new` rows of a stream."""
    size = _schedule(1, batch_size, data).batch_size
    return _core.Schedule(1, math.ceil(_STREAM_PASSES * n_new / size), size)


def _schedule(
    max_epochs: int | str, batch_size: int, data: TrainingSet
) -> _core.Schedule:
    if data.views is not None:
        batch_size = max(batch_size // VIEW_BATCH_DIVISOR, 2)
    return _core.Budget.of(max_epochs, data.epoch_rows, batch_size, _TOLERANCE)
