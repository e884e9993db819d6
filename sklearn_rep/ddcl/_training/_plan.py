"""How many steps, what rate and what weights of the loss training gets."""

import math
from typing import Any

from ... import _core
from ._data import TrainingSet

HIDDEN_LAYER_SIZES = (96, 96, 96)

# A small MLP can take a high rate, and so needs few steps. Deeper networks cannot.
_MLP_RATE = 0.02
_DEEP_RATE = 0.003
# With views a built-in network normalises its batches, and can take a little more.
_NORMALISED_RATE = 0.005
# The network only has to learn a partition, so its steps grow slowly with the rows.
_STEPS_PER_ROOT_OF_ROWS = 5
_MIN_STEPS = 30
_MAX_STEPS = 1500

# Features are learned from many cheap steps: a CNN has half its channels, and a batch
# a quarter of its rows. Stronger views cost accuracy on garments, whose details matter.
VIEW_CHANNEL_DIVISOR = 2
VIEW_STRENGTH = 0.4
VIEW_BATCH_DIVISOR = 4
_FEATURE_SHARE = 2 / 3
_VIEW_STEPS_PER_ROOT_OF_ROWS = 10
# Images of fewer pixels than this have less to learn from, and get fewer steps.
_FULL_IMAGE = 28 * 28
_IMAGE_SIZE_POWER = 0.25

# Few steps are left to learn the partition, so its pull is strong. The encoder can tell
# the anchors from views, and would drive them outward for ever if separation outweighed
# the quadratic term.
_VIEW_WEIGHTS = {"start": 10.0, "separation": 0.003}

# Between full trainings a chunk gets a few passes at a low rate, which take in its rows
# without moving the clusters.
_STREAM_PASSES = 4
STREAM_SLOWDOWN = 10


def default_weights(encoder: Any, data: TrainingSet) -> dict[str, float]:
    """Return the weights of the loss that differ from the usual ones in this mode."""
    if encoder == "linear":  # the layer alone is at its start already
        return {"start": 0.0}
    return {} if data.views is None else _VIEW_WEIGHTS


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
    n_steps = _FEATURE_SHARE * _n_view_steps(data)
    return _schedule(max_epochs, batch_size, data, n_steps)


def full_schedule(
    max_epochs: int | str, batch_size: int, data: TrainingSet
) -> _core.Schedule:
    """Plan the training on a partition. With views it gets what the features left."""
    if data.views is None:
        return _schedule(
            max_epochs, batch_size, data, _n_steps(data, _STEPS_PER_ROOT_OF_ROWS)
        )
    if not isinstance(max_epochs, str):
        max_epochs -= int(_FEATURE_SHARE * max_epochs)
    n_steps = (1 - _FEATURE_SHARE) * _n_view_steps(data)
    return _schedule(max_epochs, batch_size, data, n_steps)


def update_schedule(n_new: int, batch_size: int, data: TrainingSet) -> _core.Schedule:
    """Plan the update with `n_new` rows of a stream."""
    size = _schedule(1, batch_size, data, 0).batch_size
    return _core.Schedule(1, math.ceil(_STREAM_PASSES * n_new / size), size)


def _n_steps(data: TrainingSet, per_root_of_rows: float) -> int:
    n = data.epoch_rows
    return int(min(n, per_root_of_rows * math.sqrt(n), _MAX_STEPS))


def _n_view_steps(data: TrainingSet) -> float:
    size = min(data.rows.width / _FULL_IMAGE, 1) ** _IMAGE_SIZE_POWER
    return size * _n_steps(data, _VIEW_STEPS_PER_ROOT_OF_ROWS)


def _schedule(
    max_epochs: int | str, batch_size: int, data: TrainingSet, n_steps: float
) -> _core.Schedule:
    if data.views is not None:
        batch_size = max(batch_size // VIEW_BATCH_DIVISOR, 2)
    at_least = max(int(n_steps), _MIN_STEPS)
    return _core.Schedule.plan(max_epochs, data.epoch_rows, batch_size, at_least)
