"""Held-out rows: their loss, the best state, and when to stop."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from .._network._layers import evaluating
from .._team import current_team
from ._phase import Objective
from ._weights import RowWeights


@dataclass(frozen=True)
class HeldOut:
    """Batches of row indices that no phase trains on.

    A phase ends once `patience` epochs in a row have not lowered their loss.
    """

    batches: Sequence[Tensor]
    patience: int | None = None

    @property
    def rows(self) -> np.ndarray:
        return np.concatenate([batch.numpy().ravel() for batch in self.batches])


class BestState:
    """The state of an objective with the least held-out loss, its start included."""

    def __init__(
        self, objective: Objective, held_out: HeldOut, weights: RowWeights
    ) -> None:
        self.objective = objective
        self.held_out = held_out
        self.weights = weights
        loss = self._validation_loss()
        self._keep(math.inf if math.isnan(loss) else loss)

    def update(self) -> float:
        """Return the held-out loss, and keep the present state if that is the least."""
        loss = self._validation_loss()
        if loss < self.loss:
            self._keep(loss)
        else:
            self.n_misses += 1
        return loss

    @property
    def is_out_of_patience(self) -> bool:
        patience = self.held_out.patience
        return patience is not None and self.n_misses >= patience

    def restore(self) -> None:
        """Put the objective back to its best state."""
        self.objective.load_state_dict(self.state)

    def _keep(self, loss: float) -> None:
        self.loss = loss
        self.state = copy.deepcopy(self.objective.state_dict())
        self.n_misses = 0

    def _validation_loss(self) -> float:
        batches = self.held_out.batches
        with torch.no_grad(), evaluating(self.objective):
            sums = [
                self.objective.validation_loss(batch, *self.weights.of(batch)).double()
                * batch.numel()
                for batch in batches
            ]
        loss = torch.stack(sums).sum().cpu() / sum(map(torch.numel, batches))
        if team := current_team():  # Rounding must not let the ranks decide apart.
            loss = team.sum(loss if team.rank == 0 else torch.zeros_like(loss))
        return float(loss)
