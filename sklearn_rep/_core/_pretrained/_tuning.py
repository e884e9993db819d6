"""Tuning a pretrained model: from a linear probe, and only if held-out rows gain."""

import copy
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from .._data._rows import count_batches, in_batches, shuffled_batches
from .._network._building import linear_with
from .._random import Random
from .._supervised._probe import calibrated_losses, has_gained, probe
from .._supervised._task import Split, Task
from .._tensors import CPU, to_tensor
from .._training._loop import Trainer
from .._training._phase import HeldOut, Objective, Phase, Schedule, weighted_mean
from ._backbone import Backbone
from ._files import Files
from ._loading import quietly
from ._networks import Network

# Changes inputs, such as texts, in a way that keeps their labels.
Change = Callable[[Any, np.random.Generator], Any]

BATCH_SIZE = 16
_PASSES = 4
_MIN_STEPS = 100
# The held-out rows are read so often, and may show no gain so many times in a row.
_N_CHECKS, _PATIENCE = 6, 2
_HELD_OUT_SHARE = 0.1
# Fewer held-out rows than the first cannot show a gain, and the second are enough.
_HELD_OUT_ROWS = 20, 1000
# "auto" takes about so many arithmetic operations at most, on any device. That is some
# minutes on a laptop's CPU.
_MAX_WORK = 4e13
# Adam's rate, times the number of features: 1e-4 for MiniLM, and 5e-5 for BERT.
_RATE = 0.04
_SMOOTHING = 0.1
_GAINS = 2 ** np.linspace(-2, 2, 9)


class Examples(NamedTuple):
    """Labelled inputs and their frozen features.

    A model is to give a row and its `change` the same output, with this `strength`.
    """

    inputs: Any
    features: np.ndarray
    task: Task
    change: Change | None = None
    strength: float = 0.0


class Tuned(NamedTuple):
    """Tuned weights, and the examples that they have not seen."""

    files: Files
    held_out: np.ndarray


def trainable(network: Network, part: nn.Module | None = None) -> Network:
    """Copy a shared network, so that a part of it can train: by default the encoder.

    Tables of embeddings stay frozen, as few of their rows would ever get a gradient.
    """
    modules = (part or network.encoder).modules()
    trained = {
        id(p): nn.Parameter(p.detach().clone())
        for module in modules
        if not isinstance(module, nn.Embedding)
        for p in module.parameters(recurse=False)
    }
    shared = {id(each): each for each in (*network.parameters(), network.processor)}
    return copy.deepcopy(network, shared | trained)


def tuning_rate(features: np.ndarray) -> float:
    """Return Adam's peak rate for a model with these features."""
    return _RATE / features.shape[1]


def train(
    backbone: Backbone, phase: Phase, weights: np.ndarray | None = None
) -> Objective:
    """Run a phase with a progress bar."""
    title = f"Tuning {backbone.files.name}"
    with backbone.progress(title, phase.schedule.n_steps, "step") as bar:

        def counted() -> Iterator[Any]:
            for batch in phase.batches:
                bar.update()
                yield batch

        shown = Phase(**vars(phase) | {"batches": counted()})
        return Trainer(backbone.device, weights).train([shown]).objective


def files_of(network: Network, backbone: Backbone) -> Files:
    """Return the files of a tuned network."""
    with quietly():
        return backbone.files.with_weights_of(network.model)


class _Objective(Objective):
    """The loss of a linear head on the network, for rows and their changed copies."""

    def __init__(
        self, backbone: Backbone, examples: Examples, head: nn.Linear, random: Random
    ) -> None:
        super().__init__()
        self.encoder: Network = trainable(backbone.network)
        self.head = head
        self.layout, self.examples, self.random = backbone.layout, examples, random
        self.task, self.device = examples.task, backbone.device
        self.baseline = to_tensor(self.task.baseline, self.device)

    def _outputs(self, rows: np.ndarray, rng: np.random.Generator) -> Tensor:
        """Return them in the shape (n_versions, n_rows, n_outputs)."""
        versions = [self.examples.inputs[rows]]
        if change := self.examples.change:
            versions.append(change(versions[0], rng))
        return torch.stack([self.head(self.encoder(v, self.layout)) for v in versions])

    def _losses(self, outputs: Tensor, rows: np.ndarray, smoothing: float) -> Tensor:
        targets = to_tensor(self.task.columns(rows), self.device)
        if not self.task.are_classes:
            return (outputs - targets).square().mean(dim=(0, 2)) / 2
        targets = targets.lerp(self.baseline.softmax(dim=0), smoothing)
        logs = (outputs + self.baseline).log_softmax(dim=2)
        return -(targets * logs).sum(dim=2).mean(dim=0)

    def forward(
        self, batch: Tensor, weights: Tensor | None = None
    ) -> dict[str, Tensor]:
        outputs = self._outputs(batch.numpy(), self.random.numpy)
        losses = self._losses(outputs, batch.numpy(), _SMOOTHING)
        drift = outputs[-1] - outputs[0]
        if self.task.are_classes:
            drift = drift - drift.mean(dim=1, keepdim=True)
        penalty = self.examples.strength * self.progress * drift.square().mean(dim=1)
        task = weighted_mean(losses, weights)
        return {"loss": task + weighted_mean(penalty, weights), "task": task}

    def validation_loss(self, batch: Tensor, *weights: Tensor) -> Tensor:
        rows = batch.numpy()
        outputs = self._outputs(rows, np.random.default_rng(rows[0]))
        gains = _GAINS if self.task.are_classes else [1.0]
        losses = (self._losses(float(g) * outputs, rows, 0.0) for g in gains)
        return torch.stack([weighted_mean(each, *weights) for each in losses])


@dataclass(frozen=True)
class _Trial:
    """The rows of one attempt, and how a linear probe does on a model's features."""

    examples: Examples
    training: np.ndarray
    held_out: np.ndarray
    changed: Any  # a copy of each input, or None

    def versions(self, backbone: Backbone) -> np.ndarray:
        """Return features of the shape (n_versions, n_rows, n_features)."""
        inputs = self.examples.inputs, self.changed
        return np.stack([backbone.features(X) for X in inputs if X is not None])

    def judge(self, versions: np.ndarray) -> tuple[nn.Linear, np.ndarray, bool]:
        """Return the probe, each held-out row's loss, and whether any is wrong."""
        task, n_versions = self.examples.task, len(versions)
        training, held_out = (
            np.tile(rows, n_versions) for rows in (self.training, self.held_out)
        )
        weight, bias = probe(
            np.vstack(versions[:, self.training]), task.of_rows(training)
        )
        outputs = np.vstack(versions[:, self.held_out]) @ weight.T + bias
        losses = calibrated_losses(outputs, task, held_out).reshape(n_versions, -1)
        is_right = task.are_classes and np.array_equal(
            (outputs + task.baseline).argmax(axis=1), task.values[held_out]
        )
        return linear_with(weight, bias), losses.mean(axis=0), not is_right


def tune(
    backbone: Backbone, examples: Examples, is_bounded: bool, random: Random
) -> Tuned | None:
    """Tune the model. Return None unless its features beat the frozen ones.

    Both are judged alike: by a linear probe, on rows that neither has seen.
    """
    task, (fewest, most) = examples.task, _HELD_OUT_ROWS
    share = min(_HELD_OUT_SHARE, most / len(task))
    split = Split.of(task, 1, share, random.numpy)
    training, held_out = split.training, split.held_out
    if len(np.unique(task.units[held_out])) < fewest:
        return None
    n_steps = max(_PASSES * count_batches(len(training), BATCH_SIZE), _MIN_STEPS)
    if is_bounded:
        n_steps = min(n_steps, int(_MAX_WORK / _work_of_step(backbone, examples)))
    if n_steps < _MIN_STEPS:
        return None
    changed = examples.change and examples.change(examples.inputs, random.numpy)
    trial = _Trial(examples, training, held_out, changed)
    frozen = [examples.features]
    frozen += [] if changed is None else [backbone.features(changed)]
    head, before, has_errors = trial.judge(np.stack(frozen))
    if not has_errors:
        return None

    objective = _Objective(backbone, examples, head, random)
    objective.watched = "task"
    index = to_tensor(training, CPU, torch.int64)
    phase = Phase(
        objective,
        (index[b] for b in shuffled_batches(len(training), BATCH_SIZE, random)),
        Schedule(_N_CHECKS, math.ceil(n_steps / _N_CHECKS), BATCH_SIZE),
        tuning_rate(examples.features),
        held_out=HeldOut(in_batches(held_out, 4 * BATCH_SIZE), _PATIENCE),
    )
    if not train(backbone, phase, task.weights).n_kept_epochs:
        return None
    files = files_of(objective.encoder, backbone)
    tuned = Backbone(files, backbone.layout, backbone.device, backbone.verbose)
    after = trial.judge(trial.versions(tuned))[1]
    weights, units = task.row_weights[held_out], task.units[held_out]
    return Tuned(files, held_out) if has_gained(before, after, weights, units) else None


@torch.no_grad()
def _work_of_step(backbone: Backbone, examples: Examples) -> float:
    """Count the operations on a few rows. A backward pass has twice as many."""
    n_rows = len(examples.task)
    rows = Random(0).subset(n_rows, BATCH_SIZE if examples.inputs.ndim == 1 else 2)
    with FlopCounterMode(display=False) as counter:
        backbone.network(examples.inputs[rows], backbone.layout)
    n_versions = 2 if examples.change else 1
    return 3 * n_versions * BATCH_SIZE * max(counter.get_total_flops(), 1) / len(rows)
