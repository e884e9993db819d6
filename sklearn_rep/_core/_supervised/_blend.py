"""The predictor that a trained network and the linear model make together."""

from collections.abc import Callable
from typing import NotRequired, TypedDict

import numpy as np
import torch

from .._data._rows import in_batches
from .._tensors import to_numpy
from ._gains import Candidate, Evidence, best_gains
from ._objective import SupervisedObjective, doubt
from ._ridge import RidgePath
from ._task import Split

# Training rows are fitted on purpose, so they count as so many times their number: the
# doubt of their labels decides the temperature, and not its prior.
_TRAINING_EVIDENCE = 100

# It builds the linear model when that is needed, and is None if there is none.
Linear = Callable[[], RidgePath] | None


class Blend(TypedDict):
    """``outputs = baseline + gain * network(x) + x @ weight.T + bias``.

    x is a preprocessed row. The last two terms are a ridge regression with this
    `ridge` penalty, times its `share`; `weight` is None if there is none.
    """

    baseline: np.ndarray
    gain: float
    share: float
    ridge: float
    weight: np.ndarray | None
    bias: np.ndarray | float
    has_seen_all: bool  # whether no row is left that a warm start could hold out
    is_probe: NotRequired[bool]  # whether the network is a linear probe of a module


def plain_blend(baseline: np.ndarray) -> Blend:
    """Return that of a network alone."""
    return Blend(
        baseline=baseline,
        gain=1.0,
        share=0.0,
        ridge=0.0,
        weight=None,
        bias=0.0,
        has_seen_all=True,
    )


def weighed(
    baseline: np.ndarray,
    objective: SupervisedObjective,
    split: Split,
    batch_size: int,
    linear: Linear,
) -> Blend:
    """Give the two models the factors that suit the held-out rows."""
    task, rows, blend = objective.task, split.held_out, plain_blend(baseline)
    evidence = Evidence.held_out(task, rows, baseline)
    network = _judged(objective, rows, batch_size)
    if linear is None:
        return blend | {"gain": best_gains(network, None, evidence)[0]}
    path = linear()
    ridge, outputs = path.held_out(split)
    rival = Candidate(outputs, path.penalty_at(ridge))
    gain, share = best_gains(network, rival, evidence)
    blend = blend | {"gain": gain, "share": share, "ridge": ridge}
    return refitted(blend, lambda: path)


def refitted(blend: Blend, linear: Linear) -> Blend:
    """Fit any linear model to all rows, and keep the factors."""
    if linear is None or not (share := blend["share"]):
        return blend
    model = linear().model(blend["ridge"])
    return blend | {"weight": share * model.weight, "bias": share * model.bias}


def tempered_on_training_rows(
    blend: Blend, objective: SupervisedObjective, batch_size: int
) -> Blend:
    """Give the one row of each class a probability of 2/3, by Laplace's rule."""
    task = objective.task
    rows = np.flatnonzero(task.row_weights)
    spread = doubt(1) / (1 - 1 / task.n_outputs)
    n_units = _TRAINING_EVIDENCE * len(rows)
    evidence = Evidence(task, rows, blend["baseline"], n_units, spread)
    gain, _ = best_gains(_judged(objective, rows, batch_size), None, evidence)
    return blend | {"gain": gain}


@torch.no_grad()
def size_of_logits(
    objective: SupervisedObjective, rows: np.ndarray, batch_size: int
) -> float:
    """Return their mean spread over the classes, or 1 if the targets are numbers."""
    if not objective.task.are_classes:
        return 1.0
    objective.rows.keep(rows)
    logits = torch.cat([objective.outputs(b) for b in in_batches(rows, batch_size)])
    return float(logits.std(dim=2).mean()) or 1.0


@torch.no_grad()
def _judged(
    objective: SupervisedObjective, rows: np.ndarray, batch_size: int
) -> Candidate:
    """Return the outputs of a trained network for some rows, and its mean penalty."""
    parts = [objective.judged(batch) for batch in in_batches(rows, batch_size)]
    outputs = to_numpy(torch.cat([part.outputs[:, 0] for part in parts]))
    penalty = torch.cat([part.penalties for part in parts]).mean()
    return Candidate(outputs.astype(np.float64), float(penalty))
