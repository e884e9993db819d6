"""The blocks of rows on which the leave-one-out loss is estimated."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..._core import to_numpy, to_tensor
from ._features import Features
from ._kernel import Kernel, Points, points
from ._rows import Rows

# A block of this many rows is solved exactly. Smaller ones learn a worse kernel, and
# larger ones no better.
BLOCK_ROWS = 500
# A row of the upper level has this weight in the solve.
_NO_WEIGHT = 1e-9


class Block(NamedTuple):
    """Rows that are solved together, with the targets of one group."""

    points: Points
    Y: Tensor
    weights: Tensor
    upper: Tensor
    counts: Tensor


class Blocks:
    """Draws blocks without end, of each group of targets in turn.

    Random rows lie far apart, and hide the detail that many rows resolve. So if
    `is_dense`, most blocks are a random row's neighbours under the present kernel.
    """

    def __init__(
        self,
        rows: Rows,
        features: Features,
        is_dense: bool,
        rng: np.random.Generator,
        device: torch.device,
    ) -> None:
        self.rows, self.rng, self.device = rows, rng, device
        self.F = features(rows.matrix)
        self.seen = [np.flatnonzero(own) for own in (rows.weights + rows.upper).T]
        self.groups = itertools.cycle(np.flatnonzero(list(map(len, self.seen))))
        self.queues: list[list[np.ndarray]] = [[] for _ in self.seen]
        self.are_local = itertools.cycle([False, is_dense, is_dense])
        if is_dense:
            self.single = self.F.astype(np.float32)
            self.squares = np.square(self.single)

    def __call__(self, kernel: Callable[[], Kernel]) -> Block:
        group = int(next(self.groups))
        is_local = next(self.are_local)
        chosen = self._near(group, kernel()) if is_local else self._random(group)
        rows = self.rows.take(chosen)
        Y, weights = rows.Y[:, rows.groups[group]], rows.weights[:, group]
        parts = Y, weights.clip(min=_NO_WEIGHT), rows.upper[:, group], rows.counts
        tensors = (to_tensor(part, self.device, torch.float64) for part in parts)
        return Block(points(self.F[chosen], self.device), *tensors)

    def _random(self, group: int) -> np.ndarray:
        if not self.queues[group]:
            order = self.rng.permutation(self.seen[group])
            count = math.ceil(len(order) / BLOCK_ROWS)
            self.queues[group] = np.array_split(order, count)
        return self.queues[group].pop()

    def _near(self, group: int, kernel: Kernel) -> np.ndarray:
        seen, F = self.seen[group], self.single
        scales = np.broadcast_to(to_numpy(kernel.scales), F.shape[1]).astype(F.dtype)
        squares = self.squares @ scales - 2 * (F @ (scales * F[self.rng.choice(seen)]))
        last = min(BLOCK_ROWS, len(seen)) - 1
        return np.sort(seen[squares[seen].argpartition(last)[: last + 1]])
