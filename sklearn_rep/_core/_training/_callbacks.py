"""skorch's callbacks in our loop: which can work, their copies, and their events."""

import copy
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypedDict

import numpy as np
import torch
from skorch import NeuralNet
from skorch.callbacks import EarlyStopping, LRScheduler
from skorch.callbacks.scoring import ScoringBase
from torch import Tensor, nn

from ._optimizer import AdamW
from ._phase import Phase


class SchedulerState(TypedDict):
    """Where an `LRScheduler` stands, between two calls of `partial_fit`."""

    policy: str
    progress: dict[str, Any]
    factor: float  # the rate, over the one that the schedule started from


def check_callbacks(callbacks: Sequence[Any] | None, has_held_out_rows: bool) -> None:
    """Refuse the callbacks that need what our loop does not have."""
    for item in callbacks or ():
        callback = item[1] if isinstance(item, tuple) else item
        name = type(callback).__name__
        if isinstance(callback, ScoringBase):
            raise ValueError(
                f"callbacks: {name} needs a network that predicts y while it trains, "
                "which these estimators do not have. Monitor 'train_loss' or another "
                "key of history_, or call score between fits with warm_start=True."
            )
        monitor = str(getattr(callback, "monitor", ""))
        is_recorded = has_held_out_rows and monitor.startswith("valid_loss")
        if monitor.startswith("valid_") and not is_recorded:
            remedy = "valid_loss" if has_held_out_rows else "train_loss"
            raise ValueError(
                f"callbacks: {name} monitors {monitor!r}, which this fit does not "
                f"record. Set its monitor to {remedy!r}."
            )


def copied(callback: Any) -> Any:
    """Copy a callback. What cannot be copied, such as an open log, is shared."""
    if isinstance(callback, tuple):
        return callback[0], copied(callback[1])
    if isinstance(callback, type):
        return callback
    twin = copy.copy(callback)
    for name, value in vars(callback).items():
        with suppress(TypeError, RuntimeError, copy.Error):
            vars(twin)[name] = copy.deepcopy(value)
    return twin


class Callbacks:
    """Copies of the user's callbacks for one phase, and the `NeuralNet` that they see.

    That net never trains. skorch's own loop reads the loss back at each step, trains on
    through NaN and swallows Ctrl-C.
    """

    def __init__(
        self,
        callbacks: Sequence[Any] | None,
        phase: Phase,
        optimizer: AdamW,
        device: torch.device,
        verbose: int,
    ) -> None:
        self.schedule = schedule = phase.schedule
        self.optimizer = optimizer
        self.least_loss = np.inf
        self.objective = phase.objective
        if phase.is_epilogue:
            callbacks = [item for item in callbacks or () if not _monitors(item)]
        self.are_any = bool(callbacks)
        options: dict[str, Any] = {"callbacks": "disable"}
        if callbacks:
            copies = list(map(copied, callbacks))
            options = {"callbacks": copies, "callbacks__print_log": None}
        self.net = NeuralNet(
            phase.objective,
            criterion=nn.Identity,
            optimizer=partial(_existing, optimizer),
            lr=phase.learning_rate,
            max_epochs=schedule.n_epochs,
            batch_size=schedule.batch_size,
            train_split=None,
            device=device,
            verbose=verbose,
            **options,
        ).initialize()
        # Callbacks ask only for the length of the data.
        rows = np.empty((schedule.steps_per_epoch * schedule.batch_size, 0))
        self.data = {"dataset_train": rows, "dataset_valid": None}

    @property
    def peak_rate(self) -> float:
        """The phase's rate, unless a callback has set another on the net."""
        return self.net.lr

    @property
    def set_the_rate(self) -> bool:
        return bool(self._of_kind(LRScheduler))

    def begin_phase(self, states: Sequence[SchedulerState]) -> None:
        """Start them. A scheduler goes on from its state, if its policy is the same."""
        self.net.notify("on_train_begin")
        for callback, state in zip(self._of_kind(LRScheduler), states, strict=False):
            if callback.policy_.__name__ == state["policy"]:
                vars(callback.lr_scheduler_).update(state["progress"])
                self.optimizer.set_rate(state["factor"] * self.peak_rate)

    def begin_epoch(self) -> None:
        self.net.notify("on_epoch_begin", **self.data)

    def begin_step(self, batch: Any) -> None:
        if self.are_any:
            self.net.notify("on_batch_begin", batch=batch, training=True)

    def after_backward(self, batch: Any) -> None:
        if self.are_any:
            named = list(self.net.module_.named_parameters())
            self.net.notify(
                "on_grad_computed", named_parameters=named, batch=batch, training=True
            )

    def end_step(self, batch: Any, loss: Tensor) -> None:
        if self.are_any:
            self.net.history.record_batch("train_loss", loss.item())
            self.net.history.record_batch("train_batch_size", self.schedule.batch_size)
            self.net.notify("on_batch_end", batch=batch, training=True, loss=loss)

    def end_epoch(self, terms: dict[str, float]) -> bool:
        """Record an epoch's terms; return whether a callback ends the phase."""
        n_steps = self.schedule.steps_per_epoch
        history = self.net.history
        history[-1].update(terms, train_batch_count=n_steps)
        if "validation_loss" in terms:  # under skorch's name too
            loss = terms["validation_loss"]
            is_best = loss < self.least_loss
            self.least_loss = min(loss, self.least_loss)
            history[-1].update(valid_loss=loss, valid_loss_best=is_best)
        try:
            self.net.notify("on_epoch_end", **self.data)
        except KeyboardInterrupt:
            # EarlyStopping raises this too. Any other is Ctrl-C, and stops a search.
            if not any(c.misses_ == c.patience for c in self._of_kind(EarlyStopping)):
                raise
            return True
        if self.objective.progress < self.objective.warm_up:
            for callback in self._of_kind(EarlyStopping):  # It forgets its best loss.
                callback.on_train_begin(self.net)
        return False

    def end_phase(self) -> None:
        self.net.notify("on_train_end")

    def scheduler_states(self) -> list[SchedulerState]:
        """Return how far the schedules have come, in plain numbers."""
        factor = float(self.optimizer.param_groups[0]["lr"] / self.peak_rate)
        return [
            {"policy": c.policy_.__name__, "progress": _progress(c), "factor": factor}
            for c in self._of_kind(LRScheduler)
        ]

    def _of_kind(self, kind: type) -> list[Any]:
        return [c for _, c in self.net.callbacks_ if isinstance(c, kind)]


def _monitors(item: Any) -> bool:
    """Tell whether a callback watches a loss, which an `LRScheduler` may do too."""
    return hasattr(item[1] if isinstance(item, tuple) else item, "monitor")


def _existing(optimizer: AdamW, *_: Any, **__: Any) -> AdamW:
    """Stand in for an optimiser's class. A lambda could not be pickled."""
    return optimizer


def _progress(callback: LRScheduler) -> dict[str, Any]:
    """Return a scheduler's counters: the numbers that are not its settings."""
    return {
        name: value
        for name, value in vars(callback.lr_scheduler_).items()
        if isinstance(value, int | float) and name not in callback.kwargs
    }
