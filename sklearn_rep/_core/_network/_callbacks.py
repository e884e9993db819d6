"""skorch's callbacks in our loop: which can work, their copies, and their schedules."""

import copy
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, TypedDict

from skorch import NeuralNet
from skorch.callbacks import LRScheduler
from skorch.callbacks.scoring import ScoringBase


class SchedulerState(TypedDict):
    """Where an `LRScheduler` stands, between two calls of `partial_fit`."""

    policy: str
    progress: dict[str, Any]
    factor: float  # the rate, over the one that the schedule started from


def check_callbacks(callbacks: Sequence[Any] | None) -> None:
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
        if str(getattr(callback, "monitor", "")).startswith("valid_"):
            raise ValueError(
                f"callbacks: {name} monitors {callback.monitor!r}, "
                "but there is no validation split. Set its monitor to "
                f"{callback.monitor.replace('valid_', 'train_')!r}."
            )


def callback_options(callbacks: Sequence[Any] | None) -> dict[str, Any]:
    """Return the arguments of a `NeuralNet`, which changes the callbacks it gets."""
    if not callbacks:
        return {"callbacks": "disable"}
    return {"callbacks": list(map(copied, callbacks)), "callbacks__print_log": None}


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


def schedulers(net: NeuralNet) -> list[LRScheduler]:
    """Return the callbacks that set the rate."""
    return [c for _, c in net.callbacks_ if isinstance(c, LRScheduler)]


def scheduler_states(net: NeuralNet) -> list[SchedulerState]:
    """Return how far the schedules have come, in plain numbers."""
    factor = float(net.optimizer_.param_groups[0]["lr"] / net.lr)
    return [
        SchedulerState(policy=c.policy_.__name__, progress=_progress(c), factor=factor)
        for c in schedulers(net)
    ]


def resume_schedulers(net: NeuralNet, states: Sequence[SchedulerState]) -> None:
    """Go on from `scheduler_states`, for the callbacks whose policy is the same."""
    for callback, state in zip(schedulers(net), states, strict=False):
        if callback.policy_.__name__ == state["policy"]:
            vars(callback.lr_scheduler_).update(state["progress"])
            net.optimizer_.param_groups[0]["lr"] = state["factor"] * net.lr


def _progress(callback: LRScheduler) -> dict[str, Any]:
    """Return a scheduler's counters: the numbers that are not its settings."""
    return {
        name: value
        for name, value in vars(callback.lr_scheduler_).items()
        if isinstance(value, int | float) and name not in callback.kwargs
    }
