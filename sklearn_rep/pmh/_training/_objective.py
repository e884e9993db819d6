"""The training objective: a task loss, and the penalty along one direction a row."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from ..._core import (
    WIDE,
    Judged,
    Part,
    Random,
    Rows,
    SupervisedObjective,
    Task,
    as_float64,
    flat_layers,
    is_plain,
    lay_out_by_column,
    linear_beside,
    sent,
    shared,
    to_tensor,
)
from ._nuisance import Nuisance
from ._penalty import (
    ascent_signs,
    cap_penalty,
    centred,
    hidden_positions,
    push,
    relative_energy,
)

# With this many, even a Sigma of low rank gives a batch varied directions.
_MIN_POOL = 64
_GUESS_STEPS = 4


def _total(terms: list[Tensor]) -> Tensor:
    return sum(terms[1:], terms[0])


def _mean(terms: list[Tensor]) -> Tensor:
    return _total(terms) / len(terms) if len(terms) > 1 else terms[0]


class Directions:
    """Cheap random directions whose second moment is exactly Sigma.

    The low-rank part is a row of a fixed pool, an orthogonal mix of the factor's
    rows. The white part is a fixed block of signs, with its columns flipped at
    random. Drawing fresh Gaussians would cost as much as the rest of the step.

    With `batch_size` None there is no block, and only `after` can be called.
    """

    def __init__(
        self, nuisance: Nuisance, batch_size: int | None, random: Random
    ) -> None:
        self.random = random
        self.white = nuisance.white
        self.has_white = bool(np.any(nuisance.white))
        self.rank, width = nuisance.factor.shape
        self.block: Tensor | None = None
        if self.rank:
            size = max(self.rank, _MIN_POOL)
            # Apple's GPU has a QR only in the newest versions of torch.
            drawn = random.normal(size, self.rank).cpu()
            self.mix = sent(size**0.5 * torch.linalg.qr(drawn).Q, random.device)
            self.factor = to_tensor(nuisance.factor, random.device)
            self.pool = self.mix @ self.factor
        if self.has_white and batch_size:
            signs = random.normal(batch_size, width).sign()
            self.block = (
                to_tensor(np.atleast_1d(self.white**0.5), random.device) * signs
            )

    def __call__(self, x: Tensor) -> Tensor:
        """Draw a direction for each row of x."""
        parts = [self._rows_of(self.pool, len(x))] if self.rank else []
        if self.block is not None:
            parts.append(self.block[: len(x)] * self.random.normal(x.shape[1]).sign())
        return _total(parts) if parts else torch.zeros_like(x)

    def after(self, layer: nn.Linear, x: Any) -> tuple[Tensor, Tensor]:
        """Return a layer's output, and directions that are drawn behind it."""
        parts = []
        if 0 < self.rank < len(x):  # the layer maps only the factor
            mapped = self.factor @ layer.weight.T
            parts.append(self._rows_of(self.mix, len(x)) @ mapped)
        elif self.rank:
            parts.append(self._rows_of(self.pool, len(x)) @ layer.weight.T)
        if not self.has_white:
            return layer(x), parts[0]
        output, white = linear_beside(layer, x, self._white(len(x), layer.in_features))
        return output, sum(parts, white)

    def _white(self, n_rows: int, width: int) -> sparse.csr_array:
        """Draw the white part with each column in one row alone.

        That costs one pass over a layer's weights, and their gradient is no noisier.
        """
        values = (n_rows * self.white) ** 0.5 * self.random.numpy.choice([-1, 1], width)
        starts = np.arange(n_rows + 1) * width // n_rows
        return sparse.csr_array((values, np.arange(width), starts))

    def _rows_of(self, table: Tensor, n_rows: int) -> Tensor:
        index = self.random.indices(len(table), n_rows)
        return table.index_select(0, sent(index, table.device))


@dataclass(frozen=True)
class Penalty:
    """How the penalty enters the loss."""

    strength: float
    on_layers: bool
    cap: float | None
    # A guess of slight noise only steadies the training. It is applied in one step of
    # a few, so many times as strongly, and is no part of the held-out loss.
    is_guess: bool


class PMHObjective(SupervisedObjective):
    """The task loss and the penalty.

    `nuisance` is in the units of `rows`. If it has changes, each row is joined by a
    changed copy. Both count in the task loss, and the drift between them is penalised.
    """

    # The penalty may be of any size, and rises in the warm-up.
    watched = "task"

    def __init__(
        self,
        encoder: nn.Sequential,
        head: nn.Module,
        rows: Rows,
        task: Task,
        baseline: np.ndarray,
        nuisance: Nuisance,
        penalty: Penalty,
        batch_size: int,
        random: Random,
        is_built_in: bool,
    ) -> None:
        super().__init__(encoder, head, rows, task, baseline)
        self.nuisance = nuisance
        self.penalty = penalty
        self.random = random
        self.seed, self.n_steps = random.seed(), 0
        self.changes = nuisance.changes if penalty.strength > 0 else ()
        self.layers = [*flat_layers(self.features.encoder), head]
        self.hidden = hidden_positions(self.layers)
        if self.n_members > 1:
            self.layers.insert(-1, nn.Unflatten(1, (self.n_members, -1)))
        self.active = penalty.strength > 0 and nuisance.trace > 0
        self.epsilon: Tensor | None = None
        if np.any(nuisance.epsilon):
            self.epsilon = to_tensor(np.atleast_1d(nuisance.epsilon), random.device)
        # Directions enter behind a first linear layer where that is cheaper.
        first = self.layers[0]
        is_wide = rows.width >= WIDE
        self.enters_late = (
            is_plain(first, nn.Linear)
            and self.epsilon is None
            and (is_wide or not np.any(nuisance.white))
        )
        if self.enters_late and is_wide:
            lay_out_by_column(first)
        if self.active:  # A batch may hold one odd row more than batch_size.
            n_rows = (batch_size + 1) * (2 if self.changes else 1)
            self.directions = Directions(
                nuisance, None if self.enters_late else n_rows, random
            )
        # A user's module may do anything with its input, so it gets dense rows.
        if is_built_in and not self.changes and (self.enters_late or not self.active):
            self.features.inputs = rows.feeding(first)
        # The penalty follows its directions through every layer, frozen or not.
        self.features.may_cache = not (self.active or self.changes)
        if nuisance.pairs is not None:
            self.pairs = [rows.convert(side) for side in nuisance.pairs]

    def forward(
        self, batch: Tensor, weights: Tensor | None = None
    ) -> dict[str, Tensor]:
        every = _GUESS_STEPS if self.penalty.is_guess else 1
        is_due = self.n_steps % every == 0
        self.n_steps += 1
        if not (is_due and (self.active or self.changes)):
            task = super().forward(batch, weights)["loss"]
            return {"loss": task, "task": task, "penalty": torch.zeros_like(task)}
        shares = self.shares(batch, weights)
        outputs, energies, of_layers = self._with_energies(batch, shares)
        task = (
            _mean([self.losses(part, batch, self.smoothing) for part in outputs])
            * shares
        ).mean()
        ramp = self.progress / self.warm_up if self.progress < self.warm_up else 1.0
        penalty = (
            self.penalty.strength * ramp * ((energies * shares).mean() + of_layers)
        )
        if self.penalty.cap is not None:
            penalty = cap_penalty(penalty, task, self.penalty.cap)
        penalty = every * penalty
        return {"loss": task + penalty, "task": task, "penalty": penalty}

    def judged(self, batch: Tensor) -> Judged:
        if self.penalty.is_guess or not (self.active or self.changes):
            return super().judged(batch)
        is_own = (self.shares(batch, None) == 0) | (self.n_members == 1)
        # The same directions in every epoch. Some are found by differentiating.
        with self.random.replaying(self.seed + int(batch[0])), torch.enable_grad():
            outputs, energies, of_layers = self._with_energies(batch, is_own.float())
        own = torch.cat([self.of_own_member(o.detach(), batch) for o in outputs], dim=1)
        penalties = self.of_own_member(energies.detach()[..., None], batch).flatten()
        of_layers = of_layers.detach()
        strength: Any = self.penalty.strength
        if self.penalty.cap is not None:
            total = strength * (penalties.mean() + of_layers)
            limit = self.penalty.cap * self.losses(own, batch).mean()
            strength = strength * (limit / total.maximum(limit)).nan_to_num()
        return Judged(own, strength * penalties, strength * of_layers)

    def _with_energies(
        self, batch: Tensor, shares: Tensor
    ) -> tuple[list[Tensor], Tensor, Tensor]:
        """Return the outputs of the rows and of any changed copies, and mean squared
        drifts: of each row's output by member, and of the hidden layers.
        """
        x = self.features.inputs(batch)
        y = self.of_batch(self.targets, batch)
        if self.changes:
            x, y = torch.cat([x, self._changed(batch)]), torch.cat([y, y])
        x, tangent, energies = self._through_layers(x, y, shares)
        shape = -1, len(batch), self.n_members, self.task.n_outputs
        drifts = [drift.reshape(shape) for drift in self._drifts(x, tangent)]
        if self.task.are_classes:
            drifts = [centred(drift) for drift in drifts]
        x = x.reshape(shape)
        return (
            [x[version] for version in range(len(x))],
            _total([drift.square().mean(dim=(0, 3)) for drift in drifts]),
            _mean(energies) if energies else x.new_zeros(()),
        )

    def _predict(self, x: Tensor) -> Tensor:
        return self.head(shared(self.encoder, x)) + self.baseline

    def _through_layers(
        self, x: Any, y: Tensor, shares: Tensor
    ) -> tuple[Tensor, Tensor, list[Tensor]]:
        """Return the output, its drift along Sigma, and any hidden layers' energies."""
        shifts, part, energies = self._hidden_shifts(x), Part(len(y)), []
        first: Any = self.layers[0]
        enters_late = self.active and self.enters_late
        if enters_late:
            x, tangent = self.directions.after(first, x)
        else:
            tangent = self._direction(x, y) if self.active else x
        x, tangent = part.of(x), part.of(tangent)

        def whole() -> tuple[Tensor, Tensor]:
            return part.joined(x), part.joined(tangent) if self.active else tangent

        def weighted(values: Tensor) -> Tensor:
            by_member = values.flatten(1).unflatten(1, (self.n_members, -1))
            return by_member.unflatten(0, (-1, len(shares))) * shares.sqrt()[..., None]

        with part:
            for position, layer in enumerate(self.layers):
                if not self.active:
                    x = layer(x)
                elif position or not enters_late:
                    x, tangent = push(layer, x, tangent)
                if position in shifts:
                    tangent = tangent + part.of(shifts[position])
                if self.penalty.on_layers and position in self.hidden:
                    features, moved = whole()
                    drifts, size = self._drifts(features, moved), weighted(features)
                    energies.append(
                        _total([relative_energy(weighted(d), size) for d in drifts])
                    )
        return *whole(), energies

    def _changed(self, batch: Tensor) -> Tensor:
        """Draw a changed copy of each row of the matrix, and preprocess it."""
        X = as_float64(self.rows.raw(batch))
        for change in self.changes:
            X = change.function(X, self.random.numpy)
        return self.rows.convert(X)

    def _drifts(self, output: Tensor, tangent: Tensor) -> list[Tensor]:
        """Return how a layer's output moves: along Sigma, and to the changed rows."""
        drifts = [tangent] if self.active else []
        if self.changes:
            n_rows = len(output) // 2
            drifts.append(output[n_rows:] - output[:n_rows])
        return drifts

    def _direction(self, x: Tensor, y: Tensor) -> Tensor:
        """Draw a direction for each row."""
        tangent = self.directions(x)
        if self.epsilon is not None:
            attack = ascent_signs(self._predict, x, y)
            tangent = tangent + self.epsilon * self._signs(x) * attack
        return tangent

    def _signs(self, x: Tensor) -> Tensor:
        """Draw a sign a row. It makes the parts of a direction add in second moment."""
        return self.random.normal(len(x), 1).sign()

    @torch.no_grad()
    def _hidden_shifts(self, x: Tensor) -> dict[int, Tensor]:
        """Draw, at each hidden layer, differences of the pairs' activations."""
        if self.nuisance.pairs is None:
            return {}
        index = sent(self.random.indices(len(self.pairs[0]), len(x)), self.rows.device)
        first, second = (side.index_select(0, index) for side in self.pairs)
        shifts = {}
        for position, layer in enumerate(self.layers[:-1]):
            first = layer(first)
            second = layer(second)
            if position in self.hidden:
                shifts[position] = self._signs(x) * (second - first)
        return shifts
