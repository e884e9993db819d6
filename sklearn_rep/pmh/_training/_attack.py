"""Worst-case perturbations of a plain network, which is trained for the purpose."""

from typing import Any

import numpy as np
import torch
from torch import nn

from ..._core import (
    Phase,
    Plan,
    Preprocessor,
    Random,
    Rows,
    ScalingLayer,
    SupervisedObjective,
    Task,
    Trainer,
    auto_rate,
    encode_classes,
    float64_device,
    linear,
    mlp,
    shuffled_batches,
    to_numpy,
    to_tensor,
)
from .._data._columns import Sizes
from .._data._targets import Targets
from ._penalty import projected_gradient

_HIDDEN_LAYER_SIZES = (128, 128)
_BATCH_SIZE = 128


def worst_cases(
    X: np.ndarray, targets: Targets, epsilon: Sizes, n_steps: int, random: Random
) -> np.ndarray:
    """Return each labelled row's most harmful change of at most `epsilon` a column."""
    values: Any = targets.values
    if targets.are_classes:
        classes, values = encode_classes(values)
        n_outputs = len(classes)
    else:
        values = Preprocessor.standardising(values)(values)
        n_outputs = values.shape[1]
    targets = targets._replace(values=values)
    network = _plain_network(Rows(X, device=random.device), targets, n_outputs, random)
    # In float32 the loss of a confident row has no gradient.
    device = float64_device(random.device)
    delta = projected_gradient(
        network.to(device).double(),
        to_tensor(X, device, torch.float64),
        targets.tensor(device, torch.float64),
        to_tensor(np.atleast_1d(epsilon), device, torch.float64),
        n_steps,
    )
    return to_numpy(delta)


def _plain_network(
    rows: Rows, targets: Targets, n_outputs: int, random: Random
) -> nn.Sequential:
    """Train a small network for a fixed number of steps."""
    encoder = mlp(rows.width, _HIDDEN_LAYER_SIZES, None, random)
    head = linear(_HIDDEN_LAYER_SIZES[-1], n_outputs, random)
    plan = Plan.of("auto", len(rows), _BATCH_SIZE, stops_early=False)
    rate = auto_rate(rows.width, "mlp")
    task = Task(targets.values, n_outputs, None, np.arange(len(rows)))
    objective = SupervisedObjective(encoder, head, rows, task, np.zeros(n_outputs))
    batches = shuffled_batches(len(rows), plan.schedule.batch_size, random)
    phase = Phase(objective, batches, plan.schedule, rate, plan.decay(rate, "mlp"))
    Trainer(random.device).train([phase])
    return nn.Sequential(ScalingLayer(rows.preprocessor), encoder, head)
