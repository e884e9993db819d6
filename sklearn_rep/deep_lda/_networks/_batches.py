"""Batches that hold every class equally often."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from ..._core import CPU, Random, to_tensor
from .._lda._folds import two_halves


def stratified_batches(
    rows: np.ndarray,
    labels: np.ndarray,
    batch_size: int,
    random: Random,
    weights: np.ndarray | None = None,
) -> Iterator[Tensor]:
    """Draw equally many of ``rows`` from each class, and at least two, without end.

    Within its class, a row is drawn in proportion to its weight.
    """
    by_class = rows[np.argsort(labels[rows], kind="stable")]
    counts = np.bincount(labels[rows])[:, None]
    starts = counts.cumsum(axis=0) - counts
    shape = len(counts), max(2, batch_size // len(counts))
    if weights is not None:
        own = labels[by_class], weights[by_class]
        ends = (own[1] / np.bincount(*own)[own[0]]).cumsum()
    while True:
        if weights is None:
            drawn = starts + random.numpy.integers(counts, size=shape)
        else:
            places = np.arange(len(counts))[:, None] + random.numpy.random(shape)
            drawn = ends.searchsorted(places).clip(starts, starts + counts - 1)
        yield to_tensor(by_class[drawn], CPU, torch.int64)


def batch_labels(batch: Tensor, device: torch.device) -> Tensor:
    """Return the class of each row of one of `stratified_batches`, flattened."""
    classes = torch.arange(len(batch), device=device)
    return classes[:, None].expand(batch.shape).flatten()


def batches_of_halves(
    rows: np.ndarray,
    labels: np.ndarray,
    batch_size: int,
    random: Random,
    weights: np.ndarray | None,
    units: np.ndarray,
) -> Iterator[tuple[Tensor, ...]]:
    """Split ``rows`` in two, and draw a pair of `stratified_batches`, one from each."""
    units = np.unique(units[rows], return_inverse=True)[1]
    batches = (
        stratified_batches(rows[half], labels, batch_size // 2, random, weights)
        for half in two_halves(labels[rows], units, random.numpy)
    )
    return zip(*batches, strict=True)
