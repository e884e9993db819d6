"""The anchors, whose features the dual layer mixes into prototypes."""

import numpy as np
import torch
from torch import Tensor

from ... import _core
from .._layer import DualCompetitiveLayer
from ._data import TrainingSet
from ._plan import VIEW_BATCH_DIVISOR

# Anchors are encoded at each step, so they are few, but several for each cluster. A
# stream keeps them between its restarts, and needs spare ones for what comes later.
ANCHORS = 64
STREAM_ANCHORS = 128
_ANCHORS_PER_CLUSTER = 4
# Without a network they cost little, and must span a wider space.
_LINEAR_ANCHORS = 1024
_MAX_ANCHOR_CELLS = 2**21


def _count_anchors(least: int, k: int, data: TrainingSet, is_linear: bool) -> int:
    """Return the number of anchors for k clusters. `least` is for a whole batch."""
    if data.views is not None:
        least //= VIEW_BATCH_DIVISOR
    if is_linear:
        least = max(least, min(_LINEAR_ANCHORS, _MAX_ANCHOR_CELLS // data.rows.width))
    return max(least, _ANCHORS_PER_CLUSTER * k)


def choose_anchors(
    labels: np.ndarray, n_anchors: int, random: _core.Random
) -> np.ndarray:
    """Draw rows from the clusters in turn, so that small ones have their share."""
    shuffled = random.numpy.permutation(len(labels))
    by_cluster = shuffled[np.argsort(labels[shuffled], kind="stable")]
    turn = np.concatenate([np.arange(size) for size in np.bincount(labels)])
    return by_cluster[np.argsort(turn, kind="stable")[:n_anchors]]


def layer_at(labels: np.ndarray, k: int) -> DualCompetitiveLayer:
    """Return a layer with each prototype at the mean of the anchors of its label."""
    layer = DualCompetitiveLayer(len(labels), k).float()
    return layer.start_from(torch.from_numpy(labels))


def new_layer(
    data: TrainingSet,
    labels: np.ndarray,
    k: int,
    random: _core.Random,
    *,
    least: int = 0,
    is_linear: bool = False,
) -> tuple[DualCompetitiveLayer, Tensor]:
    """Return a layer that starts from `labels`, and its `least` or more anchors."""
    chosen = choose_anchors(labels, _count_anchors(least, k, data, is_linear), random)
    return layer_at(labels[chosen], k), data.take(chosen)
