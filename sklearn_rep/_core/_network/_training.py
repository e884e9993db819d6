"""The training loop, and skorch under it."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from skorch import NeuralNet
from skorch.callbacks import EarlyStopping
from torch import nn
from tqdm.auto import tqdm

from ...exceptions import ConvergenceWarning
from .._data._rows import count_batches
from .._team import current_team
from .._warnings import warn
from ._callbacks import (
    SchedulerState,
    callback_options,
    resume_schedulers,
    scheduler_states,
    schedulers,
)
from ._optimizer import AdamW, Moments
from ._sharing import average_gradients, take_first_ranks_weights

History = dict[str, np.ndarray]

# Enough points for a curve in the history, and for a callback's patience.
_MIN_AUTO_EPOCHS = 10
# Adam's first steps rest on few gradients, so the rate rises over this share of a run.
_WARM_UP_SHARE = 0.05
# A loss has exploded if an epoch's mean is this many times the first step's, or 1 if
# that is more, and it does not recover to a share of the first.
_EXPLOSION = 10
_RECOVERY = 0.1
# A loss that ignores the scale of the features cannot grow as far. It shows by ending
# this many times above its start.
_WORSE_END = 1.5
# The ranks of a team compute one loss, but perhaps on different hardware.
_LOSS_TOLERANCE = 1e-3


class Objective(nn.Module):
    """What a method trains: `forward(batch)` gives named scalars, "loss" among them.

    Every step of a run must give the same names; each becomes a column of the history.
    `progress` goes from 0 to 1 over a run, for annealing. `watched` names the term
    that shows whether training has exploded.
    """

    encoder: nn.Module
    progress: float = 0.0
    watched = "loss"


@dataclass(frozen=True)
class Schedule:
    """The length of a run."""

    n_epochs: int
    steps_per_epoch: int
    batch_size: int

    @property
    def n_steps(self) -> int:
        return self.n_epochs * self.steps_per_epoch

    @classmethod
    def plan(
        cls, max_epochs: int | str, n_rows: int, batch_size: int, auto_steps: int
    ) -> "Schedule":
        """Plan `max_epochs` passes over the rows; "auto" is about `auto_steps`.

        An automatic epoch is cut short on large data, so that the history and the
        callbacks still see several.
        """
        batch_size = min(batch_size, n_rows)
        steps = count_batches(n_rows, batch_size)
        if not isinstance(max_epochs, str):
            return cls(max_epochs, steps, batch_size)
        steps = min(steps, math.ceil(auto_steps / _MIN_AUTO_EPOCHS))
        return cls(round(auto_steps / steps), steps, batch_size)


class Run(NamedTuple):
    """Each term's mean by epoch, and what a stream needs to go on."""

    history: History
    optimizer: AdamW
    schedulers: list[SchedulerState]


def train(
    objective: Objective,
    batches: Iterator[Any],
    schedule: Schedule,
    *,
    learning_rate: float,
    device: torch.device,
    weight_decay: float = 0.0,
    decay: bool = True,
    moments: Moments | None = None,
    callbacks: Sequence[Any] | None = None,
    scheduled: Sequence[SchedulerState] = (),
    verbose: int = 0,
) -> Run:
    """Minimise `objective` with AdamW, from any `moments` and `scheduled` states.

    With `decay` the rate warms up and then falls along a cosine, unless a callback
    schedules it. skorch owns the optimiser, the callbacks and their history. The steps
    are driven from here, because skorch's own loop reads the loss back at each one,
    trains on through NaN and swallows Ctrl-C.
    """
    if not any(p.requires_grad for p in objective.parameters()):
        raise ValueError("encoder has no trainable parameter: unfreeze a layer of it.")
    net = NeuralNet(
        objective,
        criterion=nn.Identity,
        optimizer=AdamW,
        optimizer__weight_decay=weight_decay,
        optimizer__moments=moments,
        lr=learning_rate,
        max_epochs=schedule.n_epochs,
        batch_size=schedule.batch_size,
        train_split=None,
        device=device,
        verbose=verbose,
        **callback_options(callbacks),
    ).initialize()
    decay = decay and not schedulers(net)
    if team := current_team():
        n_weights = sum(p.numel() for p in objective.parameters())
        plan = [*astuple(schedule), learning_rate, n_weights]
        team.require_equal("their plans of training", plan, rtol=0)
        take_first_ranks_weights(objective, team)
        verbose = verbose and team.rank == 0

    epochs: list[dict[str, float]] = []
    openings = []
    data = {
        "dataset_train": np.empty((schedule.steps_per_epoch * schedule.batch_size, 0)),
        "dataset_valid": None,
    }  # callbacks only ask for its length
    _set_training_mode(objective)
    net.notify("on_train_begin")
    resume_schedulers(net, scheduled)
    with tqdm(range(schedule.n_epochs), unit="epoch", disable=not verbose) as bar:
        for epoch in bar:
            net.notify("on_epoch_begin", **data)
            opening, means = _run_epoch(net, batches, schedule, epoch, decay)
            openings.append(opening[objective.watched])
            epochs.append(means)
            if team:
                team.require_equal("their loss", [means["loss"]], _LOSS_TOLERANCE)
            bar.set_postfix(loss=epochs[-1]["loss"], refresh=False)
            if _end_epoch(net, data):
                break
    net.notify("on_train_end")
    if not all(p.isfinite().all() for p in objective.parameters()):
        raise _diverged(len(epochs), learning_rate)
    if team:  # Instance normalisation has seen only this rank's rows.
        take_first_ranks_weights(objective, team)
    objective.eval()
    history = {name: np.array([e[name] for e in epochs]) for name in epochs[0]}
    _warn_if_exploded(history[objective.watched], openings[0], learning_rate)
    return Run(history, net.optimizer_, scheduler_states(net))


def joined_histories(first: History, second: History) -> History:
    """Append one history to another; a term that a run did not have is NaN there."""
    gaps = [np.full(len(part["loss"]), np.nan) for part in (first, second)]
    return {
        name: np.concatenate([first.get(name, gaps[0]), second.get(name, gaps[1])])
        for name in first | second
    }


def _set_training_mode(objective: Objective) -> None:
    """Leave out a normalisation whose weights are frozen: its statistics are too."""
    objective.train()
    for module in objective.modules():
        is_frozen = {p.requires_grad for p in module.parameters(False)} == {False}
        if is_frozen and getattr(module, "track_running_stats", False):
            module.eval()


def _rate_factor(step: int, n_steps: int) -> float:
    warm_up = min(1.0, (step + 1) / (_WARM_UP_SHARE * n_steps))
    return warm_up * (1 + math.cos(math.pi * step / n_steps)) / 2


def _run_epoch(
    net: NeuralNet, batches: Iterator[Any], schedule: Schedule, epoch: int, decay: bool
) -> tuple[dict[str, float], dict[str, float]]:
    """Take an epoch's steps; return the terms of the first, and their means.

    Without callbacks, only the end of the epoch waits for the device.
    """
    objective = net.module_
    optimizer = net.optimizer_
    watched = bool(net.callbacks_)
    team = current_team()
    n_steps = schedule.n_steps
    this_epoch = itertools.islice(batches, schedule.steps_per_epoch)
    values = []
    for step, batch in enumerate(this_epoch, epoch * schedule.steps_per_epoch):
        objective.progress = step / max(n_steps - 1, 1)
        if decay:
            optimizer.param_groups[0]["lr"] = net.lr * _rate_factor(step, n_steps)
        if watched:
            net.notify("on_batch_begin", batch=batch, training=True)
        optimizer.zero_grad()
        try:
            terms = objective(batch)
        except torch.linalg.LinAlgError as error:
            raise _diverged(epoch + 1, net.lr) from error
        terms["loss"].backward()
        if team:
            average_gradients(objective, team)
        if watched:
            named = list(objective.named_parameters())
            net.notify(
                "on_grad_computed", named_parameters=named, batch=batch, training=True
            )
        optimizer.step()
        with torch.no_grad():
            values.append(torch.stack(list(terms.values())))
        if watched:
            net.history.record_batch("train_loss", terms["loss"].item())
            net.history.record_batch("train_batch_size", schedule.batch_size)
            net.notify("on_batch_end", batch=batch, training=True, loss=terms["loss"])
    table = torch.stack([values[0], torch.stack(values).mean(dim=0)]).tolist()
    opening, means = (dict(zip(terms, row, strict=True)) for row in table)
    if not math.isfinite(means["loss"]):
        raise _diverged(epoch + 1, net.lr)
    net.history[-1].update(means, train_batch_count=len(values))
    return opening, means


def _end_epoch(net: NeuralNet, data: dict[str, Any]) -> bool:
    """Tell the callbacks; return whether one of them stops the run early."""
    try:
        net.notify("on_epoch_end", **data)
    except KeyboardInterrupt:
        # EarlyStopping raises this too. Any other is Ctrl-C, and stops a whole search.
        stoppers = (c for _, c in net.callbacks_ if isinstance(c, EarlyStopping))
        if not any(stopper.misses_ == stopper.patience for stopper in stoppers):
            raise
        return True
    return False


def _warn_if_exploded(losses: np.ndarray, first: float, learning_rate: float) -> None:
    size = max(abs(first), 1.0)
    has_exploded = losses.max() > _EXPLOSION * size and losses[-1] > _RECOVERY * first
    if has_exploded or losses[-1] > _WORSE_END * size:
        warn(
            f"The loss exploded from {first:.3g} to {losses.max():.3g} in epoch "
            f"{losses.argmax() + 1}, and ended at {losses[-1]:.3g}. Lower "
            f"learning_rate (now {learning_rate:g}).",
            ConvergenceWarning,
        )


def _diverged(epoch: int, learning_rate: float) -> ValueError:
    return ValueError(
        f"Training reached NaN or infinity in epoch {epoch}. Lower learning_rate (now "
        f"{learning_rate:g}), and check that any module or callable of your own gives "
        "finite values."
    )
