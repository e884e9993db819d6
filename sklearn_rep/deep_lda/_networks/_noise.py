"""Noise on the inputs, which keeps a network from learning its rows by heart."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from ..._core import Random, Rows
from ._batches import stratified_batches

# The typical distance to a neighbour is that of so many rows, within so many cells.
SPACING_ROWS = 200
SPACING_CELLS = 200_000


def smoothing_noise(rows: Rows, labels: np.ndarray, random: Random) -> float:
    """Return how much noise keeps a network from learning standardised rows by heart.

    It takes a row half way to its neighbour. Where classes overlap it must reach
    further, and is the share of a class's rows whose neighbour is of another.
    """
    index = random.subset(len(rows), max(SPACING_CELLS // rows.width, SPACING_ROWS))
    points = torch.from_numpy(rows.preprocessor.as_float32(rows.source[index]))
    labels = np.unique(labels[index], return_inverse=True)[1]
    some = next(
        stratified_batches(np.arange(len(index)), labels, SPACING_ROWS, random)
    ).flatten()
    distances = torch.cdist(points[some], points).scatter(1, some[:, None], torch.inf)
    nearest, neighbours = distances.min(dim=1)
    overlap = np.mean(labels[neighbours.numpy()] != labels[some.numpy()])
    return max(float(nearest.median()) / rows.width**0.5 / 2, float(overlap))


def jittered(
    rows: Rows, size: float, random: Random, network: nn.Module
) -> Callable[[Tensor], Tensor]:
    """Return a function from row indices to rows, noisy while `network` trains."""

    def inputs(index: Tensor) -> Tensor:
        if not network.training:
            return rows[index]
        return rows[index] + size * random.normal(len(index), rows.width)

    return inputs
