"""The steps and epochs of a list of phases."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import astuple, dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from tqdm.auto import tqdm

from .._network._layers import set_training_mode
from .._network._precision import mixing
from .._network._sharing import average_gradients, take_first_ranks_weights
from .._team import Team, current_team
from ._budget import Budget, Pace
from ._callbacks import Callbacks, SchedulerState
from ._held_out import BestState
from ._history import History, diverged, joined_histories, warn_if_exploded
from ._optimizer import AdamW, Moments, parameter_groups
from ._phase import Objective, Phase
from ._weights import RowWeights

# Adam's first steps rest on few gradients, so the rate rises over this share of all,
# or over so many where their number is open.
_WARM_UP_SHARE = 0.05
_WARM_UP_STEPS = 20
# The ranks of a team compute one loss, but perhaps on different hardware.
_LOSS_TOLERANCE = 1e-3


class Run(NamedTuple):
    """Each term's mean by epoch, the last objective, and what a stream needs next."""

    history: History
    objective: Objective
    moments: Moments | None
    schedulers: list[SchedulerState] | None


@dataclass
class Trainer:
    """The training loop, with the settings that hold for all phases of a fit.

    `weights` has a value for each row that a batch may index. Each phase runs inside a
    new `context`. `is_mixed` asks for mixed precision in the encoder.

    The rate warms up and then falls along a cosine, unless a callback schedules it. A
    `stream` has one phase at a constant rate, and Adam goes on from any `moments`. If
    `schedulers` is a list, the callbacks go on from it, and from phase to phase. If a
    phase's schedule is a `Budget`, a `Pace` sets its rate and ends it.
    """

    device: torch.device
    weights: np.ndarray | None = None
    callbacks: Sequence[Any] | None = None
    verbose: int = 0
    context: Callable[[], AbstractContextManager[None]] = nullcontext
    is_mixed: bool = False
    stream: bool = False
    moments: Moments | None = None
    schedulers: list[SchedulerState] | None = None
    _row_weights: RowWeights = field(init=False)

    def __post_init__(self) -> None:
        self._row_weights = RowWeights(self.weights, self.device)

    def train(self, phases: Iterable[Phase]) -> Run:
        """Minimise each phase's objective with AdamW, and leave it in evaluation mode.

        A generator can build each phase from what the ones before have learned.
        """
        histories = []
        with ExitStack() as caches:
            for phase in phases:
                phase.objective.to(self.device)
                precision = mixing(self.device, self.is_mixed)
                with self.context(), precision, _only_trained_parts(phase):
                    histories.append(self._run_phase(phase, caches))
        history = joined_histories(*histories)
        return Run(history, phase.objective, self.moments, self.schedulers)

    def _run_phase(self, phase: Phase, caches: ExitStack) -> History:
        objective, rate = phase.objective, phase.learning_rate
        groups = parameter_groups(phase.trained or {objective: 1.0})
        optimizer = AdamW(groups, rate, phase.weight_decay, self.moments)
        chosen = self.callbacks if phase.runs_callbacks else None
        callbacks = Callbacks(chosen, phase, optimizer, self.device, self.verbose)
        if team := current_team():
            self._require_same_plan(phase, team)
            team.connect(self.device)
            take_first_ranks_weights(objective, team)

        set_training_mode(objective)
        callbacks.begin_phase(self.schedulers or ())
        if objective.features:
            caches.enter_context(objective.features.caching(self.device))
        history, first = self._run_epochs(phase, optimizer, callbacks)
        if not torch.stack([p.isfinite().all() for p in objective.parameters()]).all():
            raise diverged(len(history["loss"]), rate)
        if team:  # Instance normalisation has seen only this rank's rows.
            take_first_ranks_weights(objective, team)
        objective.eval()
        warn_if_exploded(history[objective.watched], first, rate)

        self.moments = optimizer.moments() if self.stream else None
        if self.schedulers is not None and phase.runs_callbacks:
            self.schedulers = callbacks.scheduler_states()
        return history

    def _run_epochs(
        self, phase: Phase, optimizer: AdamW, callbacks: Callbacks
    ) -> tuple[History, float]:
        """Train to the end of a phase; return its history and its first step's loss."""
        objective, team = phase.objective, current_team()
        best = None
        if phase.held_out is not None:
            best = BestState(objective, phase.held_out, self._row_weights)
        is_shown = self.verbose and (team is None or team.rank == 0)
        pace = Pace(phase.schedule) if isinstance(phase.schedule, Budget) else None
        epochs, openings = [], []
        numbers = range(phase.schedule.n_epochs)
        with tqdm(numbers, unit="epoch", disable=not is_shown) as bar:
            for epoch in bar:
                callbacks.begin_epoch()
                opening, means = self._run_steps(
                    phase, epoch, optimizer, callbacks, best, pace
                )
                if team:
                    team.require_equal("their loss", [means["loss"]], _LOSS_TOLERANCE)
                if best:
                    means["validation_loss"] = best.update()
                openings.append(opening[objective.watched])
                epochs.append(means)
                bar.set_postfix(loss=means["loss"], refresh=False)
                if callbacks.end_epoch(means) or (best and best.is_out_of_patience):
                    break
                if pace and pace.is_over:
                    break
        callbacks.end_phase()
        if best:
            best.restore()
        history = {name: np.array([e[name] for e in epochs]) for name in epochs[0]}
        return history, openings[0]

    def _run_steps(
        self,
        phase: Phase,
        epoch: int,
        optimizer: AdamW,
        callbacks: Callbacks,
        best: BestState | None,
        pace: Pace | None,
    ) -> tuple[dict[str, float], dict[str, float]]:
        """Take an epoch's steps; return the terms of the first, and their means.

        Without callbacks, only the end of the epoch waits for the device.
        """
        objective, schedule, team = phase.objective, phase.schedule, current_team()
        n_steps = schedule.n_steps
        decays = not (self.stream or callbacks.set_the_rate)
        batches = itertools.islice(phase.batches, schedule.steps_per_epoch)
        values = []
        for step, batch in enumerate(batches, epoch * schedule.steps_per_epoch):
            objective.progress = step / max(n_steps - 1, 1)
            share = _cosine(step, n_steps)
            if best and best.held_out.averages:
                share = min(1.0, (step + 1) / min(_WARM_UP_STEPS, n_steps / 5))
            if pace:
                objective.progress, share = pace.begin_step(batch)
            if decays:
                optimizer.set_rate(callbacks.peak_rate * share)
            callbacks.begin_step(batch)
            optimizer.zero_grad()
            weights = self._row_weights.of(batch) if phase.is_weighted else ()
            try:
                terms = objective(batch, *weights)
            except torch.linalg.LinAlgError as error:
                raise diverged(epoch + 1, callbacks.peak_rate) from error
            terms["loss"].backward()
            if team:
                average_gradients(objective, team)
            callbacks.after_backward(batch)
            optimizer.step()
            if best:
                best.end_step()
            with torch.no_grad():
                values.append(torch.stack(list(terms.values())))
            if len(values) == 1:  # A light batch must not pass for a low loss.
                first = values[0] / weights[0].mean() if weights else values[0]
            callbacks.end_step(batch, terms["loss"])
        steps = torch.stack(values)
        steps = steps.to(torch.promote_types(steps.dtype, torch.float32))
        table = torch.cat([torch.stack([first, steps.mean(dim=0)]), steps]).cpu()
        opening, means = (dict(zip(terms, r, strict=True)) for r in table[:2].tolist())
        if not math.isfinite(means["loss"]):
            raise diverged(epoch + 1, callbacks.peak_rate)
        if pace:
            pace.end_epoch(table[2:, list(terms).index("loss")].tolist())
        return opening, means

    def _require_same_plan(self, phase: Phase, team: Team) -> None:
        n_weights = sum(p.numel() for p in phase.objective.parameters())
        plan = [*astuple(phase.schedule), phase.learning_rate, n_weights]
        if phase.held_out is not None:
            plan += [phase.held_out.n_rows, phase.held_out.patience or 0]
        team.require_equal("their plans of training", plan, rtol=0)


@contextmanager
def _only_trained_parts(phase: Phase) -> Iterator[None]:
    """Freeze the parameters that a phase leaves out, for as long as it lasts."""
    objective = phase.objective
    trained = {p for part in phase.trained or [objective] for p in part.parameters()}
    if not any(p.requires_grad for p in trained):
        raise ValueError("encoder has no trainable parameter: unfreeze a layer of it.")
    others = [p for p in objective.parameters() if p.requires_grad and p not in trained]
    for p in others:
        p.requires_grad_(False).grad = None
    try:
        yield
    finally:
        for p in others:
            p.requires_grad_(True)


def _cosine(step: int, n_steps: int) -> float:
    """Return the share of the peak rate that a step gets."""
    warm_up = min(1.0, (step + 1) / (_WARM_UP_SHARE * n_steps))
    return warm_up * (1 + math.cos(math.pi * step / n_steps)) / 2
