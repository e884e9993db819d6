"""The loss of held-out rows, the best state, and when to stop."""

import copy
import math
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from .._network._layers import evaluating
from .._team import agreed
from ._phase import HeldOut, Objective
from ._weights import RowWeights

# The average of the weights spans about the last one in so many of the steps taken.
_AVERAGING = 8


class BestState:
    """The state of an objective with the least held-out loss, its start included."""

    def __init__(
        self, objective: Objective, held_out: HeldOut, weights: RowWeights
    ) -> None:
        self.objective = objective
        self.held_out = held_out
        self.weights = weights
        self.live = _changing(objective) if held_out.averages else []
        self.averages = [tensor.detach().clone() for tensor in self.live]
        self.n_steps = self.n_epochs = self.n_misses = 0
        loss = self._validation_loss()
        self.bar = self.loss = math.inf if math.isnan(loss) else loss
        self._keep()

    @torch.no_grad()
    def end_step(self) -> None:
        """Move the average towards the present weights."""
        self.n_steps += 1
        share = _AVERAGING / (self.n_steps + _AVERAGING - 1)
        for average, tensor in zip(self.averages, self.live, strict=True):
            average.lerp_(tensor, share)

    def update(self) -> float:
        """Return the held-out loss, and keep the present state if that is the best."""
        self.n_epochs += 1
        with self._averaged():
            loss = self._validation_loss()
            if loss - self.held_out.slack * abs(loss) < self.loss:
                self.loss = min(loss, self.loss)
                self._keep()
        self.n_misses += 1
        is_warming_up = self.objective.progress < self.objective.warm_up
        if is_warming_up or loss + self.held_out.tolerance * abs(loss) < self.bar:
            self.bar, self.n_misses = self.loss, 0
        return loss

    @property
    def is_out_of_patience(self) -> bool:
        patience = self.held_out.patience
        return patience is not None and self.n_misses >= patience

    def restore(self) -> None:
        """Put the objective back to its best state.

        A weight that has not changed is left alone, so a cache of its layer holds.
        """
        for name, tensor in self.objective.state_dict().items():
            if not torch.equal(tensor, self.state[name]):
                tensor.copy_(self.state[name])

    def _keep(self) -> None:
        self.state = copy.deepcopy(self.objective.state_dict())
        self.objective.n_kept_epochs = self.n_epochs

    @contextmanager
    def _averaged(self) -> Iterator[None]:
        with torch.no_grad():
            own = [tensor.clone() for tensor in self.live]
            _assign(self.live, self.averages)
            yield
            _assign(self.live, own)

    def _validation_loss(self) -> float:
        losses, totals = [], []
        with torch.no_grad(), evaluating(self.objective):
            for batch in self.held_out.batches:
                weights = self.weights.of(batch)
                losses.append(self.objective.validation_loss(batch, *weights))
                totals += [w.sum() for w in weights]
        sizes = torch.tensor([batch.numel() for batch in self.held_out.batches])
        table = torch.stack(losses).cpu().double().view(len(sizes), -1) * sizes[:, None]
        total = torch.stack(totals).cpu().sum() if totals else sizes.sum()
        return agreed(table.sum(dim=0).min() / total)


def _changing(objective: Objective) -> list[Tensor]:
    """Return the weights that train, and the statistics that normalisations gather."""
    tensors: list[Tensor] = [p for p in objective.parameters() if p.requires_grad]
    for module in objective.modules():
        if module.training and getattr(module, "track_running_stats", False):
            tensors += [b for b in module.buffers(False) if b.is_floating_point()]
    return tensors


def _assign(tensors: list[Tensor], values: list[Tensor]) -> None:
    for tensor, value in zip(tensors, values, strict=True):
        tensor.copy_(value)
