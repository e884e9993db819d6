"""Tuning a pretrained model, which is kept only if held-out rows gain."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from sklearn.preprocessing import normalize
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from .._data._rows import count_batches, shuffled_among
from .._network._building import linear_with
from .._random import Random
from .._supervised._probe import FEWEST_UNITS, has_gained, probe_losses
from .._supervised._task import Split, Task
from .._tensors import to_tensor
from .._training._loop import Trainer
from .._training._phase import Objective, Phase, Schedule, weighted_mean
from ._backbone import Backbone
from ._files import Files
from ._loading import quietly
from ._networks import Network

# Changes inputs, such as texts, in a way that keeps their labels.
Change = Callable[[Any, np.random.Generator], Any]

_BATCH_SIZE = 16
_PASSES = 3
_MIN_STEPS = 60
# This share of the rows is held out, or up to the second if those would be too few.
_HELD_OUT_SHARES = 0.1, 0.15
_MAX_HELD_OUT = 1000
# "auto" takes about so many arithmetic operations at most, on any device. That is some
# minutes on a laptop's CPU.
_MAX_WORK = 2.5e13
# Adam's rate, times the number of features: 1e-4 for MiniLM, and 5e-5 for BERT.
_RATE = 0.04
_SMOOTHING = 0.1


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


def train(
    backbone: Backbone,
    objective: Objective,
    batches: Iterator[Tensor],
    n_steps: int,
    examples: Examples,
    weights: np.ndarray | None = None,
) -> Files:
    """Train an objective whose encoder is `trainable`, and return its files."""
    rate = _RATE / examples.features.shape[1]
    with backbone.progress(f"Tuning {backbone.files.name}", n_steps, "step") as bar:

        def counted() -> Iterator[Tensor]:
            for batch in batches:
                yield batch
                bar.update()

        phase = Phase(objective, counted(), Schedule(1, n_steps, _BATCH_SIZE), rate)
        Trainer(backbone.device, weights, is_mixed=backbone.is_mixed).train([phase])
        bar.update()
    with quietly():
        return backbone.files.with_weights_of(objective.encoder.model)


def _first_head(features: np.ndarray, task: Task) -> nn.Linear:
    """Return a head that points from the mean to each class, or along each target.

    It fits the rows loosely. Under one that fits them well, such as the probe, the
    model gets little gradient: with 50 labels a class, TREC had 0.84 against 0.90.
    """
    mean, spread = features.mean(axis=0), features.var(axis=0).sum() ** 0.5
    targets = task.columns(slice(None))
    weight = normalize((targets - targets.mean(axis=0)).T @ (features - mean))
    # A usual row that turns to its class gets the margin that smoothed labels ask for.
    odds = max(task.n_outputs - 1, 1) * (1 - _SMOOTHING) / _SMOOTHING
    weight *= np.log(odds) / (spread or 1)
    if not task.are_classes:  # No output starts out larger than its target.
        weight /= (features @ weight.T).std(axis=0).clip(min=1)[:, None]
    return linear_with(weight, -weight @ mean)


class _Objective(Objective):
    """The loss of a linear head on the network, for rows and their changed copies."""

    watched = "task"

    def __init__(
        self, backbone: Backbone, examples: Examples, head: nn.Linear, random: Random
    ) -> None:
        super().__init__()
        self.encoder: Network = trainable(backbone.network)
        self.head = head
        self.layout, self.examples, self.random = backbone.layout, examples, random
        self.baseline = to_tensor(examples.task.baseline, backbone.device)

    def forward(
        self, batch: Tensor, weights: Tensor | None = None
    ) -> dict[str, Tensor]:
        inputs, _, task, change, strength = self.examples
        versions = [inputs[batch.numpy()]]
        versions += [change(versions[0], self.random.numpy)] if change else []
        outputs = torch.stack(
            [self.head(self.encoder(v, self.layout)) for v in versions]
        )
        targets = to_tensor(task.columns(batch.numpy()), outputs.device)
        drift = outputs[-1] - outputs[0]
        if task.are_classes:
            targets = targets.lerp(self.baseline.softmax(dim=0), _SMOOTHING)
            logs = (outputs + self.baseline).log_softmax(dim=2)
            losses = -(targets * logs).sum(dim=2).mean(dim=0)
            drift = drift - drift.mean(dim=1, keepdim=True)
        else:
            losses = (outputs - targets).square().mean(dim=(0, 2)) / 2
        loss = weighted_mean(losses, weights)
        penalty = weighted_mean(drift.square().mean(dim=1), weights)
        return {"loss": loss + strength * self.progress * penalty, "task": loss}


def tune(
    backbone: Backbone, examples: Examples, is_bounded: bool, random: Random
) -> Tuned | None:
    """Tune the model. Return None unless its features beat the frozen ones.

    Both are judged alike: by a linear probe, on rows that neither has seen.
    """
    inputs, features, task, change, _ = examples
    share = np.clip(1.1 * FEWEST_UNITS / len(task), *_HELD_OUT_SHARES)
    split = Split.of(task, 1, min(share, _MAX_HELD_OUT / len(task)), random.numpy)
    training, held_out = split.training, split.held_out
    if len(np.unique(task.units[held_out])) < FEWEST_UNITS:
        return None
    n_steps = max(_PASSES * count_batches(len(training), _BATCH_SIZE), _MIN_STEPS)
    if is_bounded:
        n_steps = min(n_steps, int(_MAX_WORK / _work_of_step(backbone, examples)))
    if n_steps < _MIN_STEPS:
        return None

    copies = [change(inputs, random.numpy)] if change else []

    def losses(files: Files) -> np.ndarray:
        model = replace(backbone, files=files)
        versions = [model.features(X) for X in (inputs, *copies)]
        return probe_losses(versions, task, training, held_out)

    before = losses(backbone.files)
    if task.are_classes and before.max() < np.log(2):  # Every row is right already.
        return None
    head = _first_head(features[training], task.of_rows(training))
    objective = _Objective(backbone, examples, head, random)
    batches = shuffled_among(training, _BATCH_SIZE, random)
    files = train(backbone, objective, batches, n_steps, examples, task.weights)
    if has_gained(
        before, losses(files), task.row_weights[held_out], task.units[held_out]
    ):
        return Tuned(files, held_out)
    return None


@torch.no_grad()
def _work_of_step(backbone: Backbone, examples: Examples) -> float:
    """Count the operations on a few rows. A backward pass has twice as many."""
    n_rows = len(examples.task)
    rows = Random(0).subset(n_rows, _BATCH_SIZE if examples.inputs.ndim == 1 else 2)
    with FlopCounterMode(display=False) as counter:
        backbone.network(examples.inputs[rows], backbone.layout)
    n_versions = 2 if examples.change else 1
    return 3 * n_versions * _BATCH_SIZE * max(counter.get_total_flops(), 1) / len(rows)
