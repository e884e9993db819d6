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
    """Yield batches of row indices, each followed by a near neighbour of each row.

    A pile is paired only with itself, so that it is not drawn into another group.
    """
    sample = torch.from_numpy(graph.sample)
    nearest = torch.from_numpy(graph.nearest)
    visits = torch.from_numpy(graph.visits())
    is_pile = torch.zeros(len(sample), dtype=torch.bool)
    is_pile[graph.piles] = True
    odds = torch.from_numpy(graph.counts).float().masked_fill(is_pile, 1)
    are_even = odds.max() == 1
    for places in shuffled_batches(len(visits), batch_size, random):
        batch = visits[places]
        if are_even:
            ranks = random.indices(nearest.shape[1], len(batch))
        else:  # a rare answer is drawn to the common ones around it
            ranks = odds[nearest[batch]].multinomial(1, generator=random.torch)[:, 0]
        partners = nearest[batch, ranks]
        partners = torch.where(is_pile[batch] | is_pile[partners], batch, partners)
        yield sample[torch.cat([batch, partners])]


def same_row_pairs(n_rows: int, batch_size: int, random: Random) -> Iterator[Tensor]:
    """Yield batches of row indices, each followed by itself."""
    return (batch.repeat(2) for batch in shuffled_batches(n_rows, batch_size, random))
