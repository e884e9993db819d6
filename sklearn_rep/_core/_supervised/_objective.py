"""The loss of a network whose members each leave out rows of their own."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from .._data._rows import Rows
from .._network._members import without_mean
from .._tensors import sent, to_tensor
from .._training._cache import CachingEncoder
from .._training._phase import Objective
from ._task import Split, Task

# Probabilities are calibrated in the end, so a state is judged at its best of these
# factors on the logits. Otherwise training would stop once it grew overconfident.
_GAINS = 2 ** np.linspace(-6, 1, 22)


class Judged(NamedTuple):
    """What held-out rows get from the members that have not seen them."""

    outputs: Tensor  # (n_rows, n_versions, n_outputs); version 0 is the row as it is
    penalties: Tensor  # (n_rows,); they grow with the square of a gain on the outputs
    fixed: Tensor | float = 0.0  # a penalty that does not


class SupervisedObjective(Objective):
    """The cross-entropy, or half the squared error, of each member of an encoder.

    The logits or predictions are ``baseline + head(encoder(x))``.
    """

    features: CachingEncoder
    smoothing = 0.0  # of the labels in training

    def __init__(
        self,
        encoder: nn.Sequential,
        head: nn.Module,
        rows: Rows,
        task: Task,
        baseline: np.ndarray,
    ) -> None:
        super().__init__()
        self.encoder = encoder
        self.head = head
        self.rows = rows
        self.task = task
        members, self.n_members = without_mean(encoder)
        self.features = CachingEncoder(members, rows.__getitem__, len(rows))
        dtype = torch.int64 if task.are_classes else torch.float32
        self.targets = to_tensor(task.values, rows.device, dtype)
        self.baseline = to_tensor(baseline, rows.device)
        self.gains = to_tensor(_GAINS if task.are_classes else np.ones(1), rows.device)
        self.hold_out(Split.none(len(task), self.n_members))

    def hold_out(self, split: Split) -> None:
        """Keep each member from learning the rows that `split` gives it."""
        device = self.rows.device
        self.left_out_by = to_tensor(split.members, device, torch.int64)
        table = np.vstack([1 - np.eye(self.n_members), np.ones(self.n_members)])
        mean = table.mean(axis=1)[split.members[split.training]].mean()
        self.shares_by_member = to_tensor(table / mean, device)
        self.doubt = doubt(len(split.held_out))

    def of_batch(self, values: Tensor, batch: Tensor) -> Tensor:
        """Return a batch's rows of a tensor on the device."""
        return values.index_select(0, sent(batch, values.device))

    def shares(self, batch: Tensor, weights: Tensor | None) -> Tensor:
        """Return how much each row counts for each member, about 1 on average."""
        members = self.of_batch(self.left_out_by, batch) % (self.n_members + 1)
        shares = self.shares_by_member.index_select(0, members)
        return shares if weights is None else shares * weights.float()[:, None]

    def outputs(self, batch: Tensor) -> Tensor:
        """Return the head's output, of shape (n_rows, n_members, n_outputs)."""
        features = self.features(batch)
        if self.n_members == 1:  # They may be sparse rows, which have no other shape.
            return self.head(features)[:, None]
        return self.head(features.unflatten(1, (self.n_members, -1)))

    def losses(self, outputs: Tensor, batch: Tensor, doubt: float = 0.0) -> Tensor:
        """Return the loss of each of the outputs, of which a row has several.

        With `doubt`, that share of each label is spread over the classes.
        """
        targets = self.of_batch(self.targets, batch)
        outputs = outputs + self.baseline
        if not self.task.are_classes:
            return (outputs - targets[:, None]).square().mean(dim=2) / 2
        logs = outputs.log_softmax(dim=2)
        own = logs.gather(2, targets[:, None, None].expand(*logs.shape[:2], 1))[..., 0]
        if doubt:
            own = own.lerp(logs @ self.baseline.softmax(dim=0), doubt)
        return -own

    def forward(
        self, batch: Tensor, weights: Tensor | None = None
    ) -> dict[str, Tensor]:
        losses = self.losses(self.outputs(batch), batch, self.smoothing)
        return {"loss": (losses * self.shares(batch, weights)).mean()}

    def of_own_member(self, values: Tensor, batch: Tensor) -> Tensor:
        """From (n_rows, n_members, n), take those of the member that left a row out."""
        members = self.of_batch(self.left_out_by, batch).clamp(min=0)
        index = members[:, None, None].expand(-1, 1, values.shape[2])
        return values.gather(1, index)

    def judged(self, batch: Tensor) -> Judged:
        """Return what some held-out rows get."""
        outputs = self.of_own_member(self.outputs(batch), batch)
        return Judged(outputs, outputs.new_zeros(len(outputs)))

    def validation_loss(self, batch: Tensor, *weights: Tensor) -> Tensor:
        outputs, penalties, fixed = self.judged(batch)
        scaled = outputs[:, :, None] * self.gains[:, None]
        losses = self.losses(scaled.flatten(1, 2), batch, self.doubt)
        losses = losses.view(scaled.shape[:3]).mean(dim=1)
        losses = losses + penalties[:, None] * self.gains.square() + fixed
        return (losses * weights[0][:, None] if weights else losses).mean(dim=0)


def doubt(n_rows: int) -> float:
    """Return the share of a label that so many rows cannot vouch for.

    It keeps the logits finite where every row is classified correctly.
    """
    return 1 / (n_rows + 2)
