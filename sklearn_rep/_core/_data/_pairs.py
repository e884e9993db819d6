"""Which rows are paired as two views of one thing."""

from collections.abc import Iterator

import torch
from torch import Tensor

from .._random import Random
from ._graph import NeighborGraph
from ._rows import shuffled_batches


def neighbor_pairs(
    graph: NeighborGraph, batch_size: int, random: Random
) -> Iterator[Tensor]:
    """Yield batches of row indices, each followed by a near neighbour of each row."""
    sample = torch.from_numpy(graph.sample)
    nearest = torch.from_numpy(graph.nearest)
    odds = torch.from_numpy(graph.counts).float()
    are_even = graph.counts.max() == 1
    for batch in shuffled_batches(len(sample), batch_size, random):
        if are_even:
            ranks = random.indices(nearest.shape[1], len(batch))
        else:  # a rare answer is drawn to the common ones around it
            ranks = odds[nearest[batch]].multinomial(1, generator=random.torch)[:, 0]
        yield sample[torch.cat([batch, nearest[batch, ranks]])]


def same_row_pairs(n_rows: int, batch_size: int, random: Random) -> Iterator[Tensor]:
    """Yield batches of row indices, each followed by itself."""
    return (batch.repeat(2) for batch in shuffled_batches(n_rows, batch_size, random))
