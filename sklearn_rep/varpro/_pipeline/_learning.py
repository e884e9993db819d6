"""The search for a kernel's theta, by any first-order solver."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..._core import Random, most_rows
from .._kernel._blocks import BLOCK_ROWS, Block, Blocks
from .._kernel._features import Features
from .._kernel._problem import Family, KernelProblem, Loss
from .._kernel._rows import Rows
from .._parameters._parameters import Parameters
from .._solvers import Adam, FirstOrder, Run

# On few rows theta overfits the leave-one-out loss more than the marginal likelihood.
# At this many, each is half of the loss.
_LIKELIHOOD_ROWS = 200
_MAX_DENSE_ROWS = 50_000  # among which blocks of neighbours are found
# A solver with a line search needs one loss throughout, and gets so many blocks.
_FIXED_BLOCKS = 4


class Learner(NamedTuple):
    features: Features
    family: Family
    parameters: Parameters
    loss: Loss
    solver: FirstOrder
    n_sampled: int  # the rows that random blocks are drawn from
    is_dense: bool  # whether the rows are so many that blocks of neighbours are drawn
    random: Random

    def run(self, rows: Rows, starts: list[Tensor]) -> Run:
        """Minimise the loss from each start. Their ends are compared on one batch."""
        size = self.n_sampled
        if self.is_dense:
            size = min(most_rows(self.features.width) // 2, _MAX_DENSE_ROWS)
        pool, rng, device = (
            rows.take(slice(size)),
            self.random.numpy,
            self.random.device,
        )
        blocks = Blocks(pool, self.features, self.is_dense, rng, device)

        def draw(theta: Tensor) -> list[Block]:
            return [blocks(lambda: self.family(theta)[0])]

        share = _LIKELIHOOD_ROWS / (_LIKELIHOOD_ROWS + rows.counts.sum())
        problem: Any = KernelProblem(
            self.family,
            self.parameters,
            draw,
            self.loss,
            # The likelihood would be that of both levels' rows.
            share if np.array_equal(rows.upper, rows.weights) else 0.0,
            rows.size,
            torch.empty(0, dtype=torch.float32),
        )
        is_stochastic = isinstance(self.solver, Adam)
        if is_stochastic and len(starts) == 1:
            return self.solver.minimise(problem, starts[0])
        count = min(math.ceil(pool.size / BLOCK_ROWS), _FIXED_BLOCKS) * len(rows.groups)
        batch = [block for _ in range(count) for block in draw(starts[0])]
        fixed = replace(problem, draw=lambda _: batch)
        searched = problem if is_stochastic else fixed
        runs = [self.solver.minimise(searched, start) for start in starts]
        return min(runs, key=lambda run: fixed.loss(fixed.evaluate(run.theta))[0])
