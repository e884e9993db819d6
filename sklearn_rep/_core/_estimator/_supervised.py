"""The base of the estimators that train a network on targets."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from .._data._blocks import read_ahead
from .._data._chunks import as_float64, by_chunks, most_rows, stored_width
from .._data._rows import in_batches, shuffled_among
from .._network._building import linear_with
from .._network._design import Layers
from .._network._members import BesideLinear
from .._network._ramps import Blur
from .._random import Random
from .._sklearn import Interval, RealNotInt, StrOptions
from .._supervised._blend import (
    Blend,
    plain_blend,
    refitted,
    size_of_logits,
    tempered_on_training_rows,
    weighed,
)
from .._supervised._from_probe import FrozenModule
from .._supervised._objective import SupervisedObjective
from .._supervised._plan import Plan, auto_rate
from .._supervised._ridge import LinearPenalty, RidgePath
from .._supervised._task import Split, Task
from .._training._callbacks import check_callbacks
from .._training._phase import HeldOut, Phase, Schedule
from ._neural import NeuralEstimator

VALIDATION_FRACTION = 0.125
_MAX_MEMBERS = 8
# A smaller share of the held-out loss is no gain to wait for.
_TOLERANCE = 0.005
# Over the number of held-out rows, this share of their loss is a factor of about e in
# likelihood, which chance gives easily.
_SLACK = 2
# It keeps a network from chasing ever larger margins. Calibration undoes the doubt.
_LABEL_SMOOTHING = 0.1
# A trained module moves so many times more slowly than a new one.
_TUNING_SLOWDOWN = 10
# So many held-out rows tell two losses apart well enough, and are quick to read.
_MAX_HELD_OUT_ROWS = 10_000


class SupervisedEstimator(NeuralEstimator):
    """An estimator whose network stops early, and is blended with a linear model.

    An "mlp" is an ensemble as far as that is cheap, and each member is judged on other
    rows, so no row is lost. A single network trains on its held-out rows at the end.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **NeuralEstimator._parameter_constraints,
        "early_stopping": [StrOptions({"auto"}), "boolean"],
        "validation_fraction": [
            Interval(RealNotInt, 0, 1, closed="neither"),
            Interval(Integral, 1, None, closed="left"),
        ],
    }
    early_stopping: bool | str
    validation_fraction: float
    # A model that was saved without these has a plain network.
    _blend_: Blend | None = None
    _split_seed_ = 0

    @property
    def _stops_early(self) -> bool:
        """Whether held-out rows end the training. A warm start is meant to go on."""
        if isinstance(self.early_stopping, str):
            return not self.warm_start and self.max_epochs != 1
        return bool(self.early_stopping)

    @property
    def _stays_frozen(self) -> bool:
        return False

    def _unused(self) -> Iterator[tuple[str, Iterable[str]]]:
        yield from super()._unused()
        if not self.early_stopping:
            yield "with early_stopping=False", ["validation_fraction"]

    def _check_callbacks(self) -> None:
        check_callbacks(self.callbacks, self._stops_early)

    def _fraction(self, task: Task) -> float:
        """Return `validation_fraction` as a share of the rows."""
        fraction = self.validation_fraction
        if isinstance(fraction, Integral) and fraction >= len(task):
            raise ValueError(
                f"validation_fraction={fraction} leaves none of the {len(task)} "
                "distinct rows to train on."
            )
        return fraction / len(task) if isinstance(fraction, Integral) else fraction

    def _layers(
        self,
        task: Task,
        auto_hidden: tuple[int, ...],
        n_outputs: int | None = None,
        blur: Blur | None = None,
    ) -> Layers:
        """Describe the encoder. The columns of a table get ramps."""
        is_smooth = self.encoder == "mlp" and not task.are_classes
        return Layers(
            n_outputs,
            auto_hidden,
            activation="silu" if is_smooth else "relu",
            max_members=min(_MAX_MEMBERS, int(1 / self._fraction(task) + 1e-9)),
            embeds_numbers=not self._table.is_of_one_kind,
            blur=blur,
        )

    def _baseline(self, task: Task) -> np.ndarray:
        """Return what the network's outputs are added to."""
        if not self._continuing:
            return task.baseline
        return self._blend_["baseline"] if self._blend_ else np.zeros(task.n_outputs)

    def _split(self, task: Task, X: Any, n_members: int, random: Random) -> Split:
        """Return the rows that are held out, which are the same in a warm start."""
        if not self._continuing:
            self._split_seed_ = random.seed()
        has_seen_all = self._blend_ is not None and self._blend_["has_seen_all"]
        if not self.early_stopping or (has_seen_all and not self._stops_early):
            return Split.none(len(task), n_members)
        most = min(_MAX_HELD_OUT_ROWS, most_rows(max(stored_width(X), 1)))
        fraction = min(self._fraction(task), most / n_members / len(task))
        split = Split.of(task, n_members, fraction, Random(self._split_seed_).numpy)
        if not (len(split.held_out) or isinstance(self.early_stopping, str)):
            raise ValueError(
                "early_stopping=True needs rows to hold out, but no class has a "
                "second row once duplicates and groups are counted as one. Use "
                "early_stopping='auto'."
            )
        return split

    def _phases(
        self,
        objective: SupervisedObjective,
        split: Split,
        random: Random,
        *,
        batches: Callable[[np.ndarray, int], Iterator[Tensor]] | None = None,
        effort: float = 1,
        warm_up: float = 0,
        has_linear: bool = True,
        penalty: LinearPenalty | None = None,
    ) -> Iterator[Phase]:
        """Yield the phases of a fit, and set `_blend_` from what they have learned.

        `batches(rows, size)` replaces the shuffled ones. `warm_up` is a share of the
        fit, and `penalty` is what the linear model must obey, as the network does.
        """
        rows, index = objective.rows, split.held_out
        stops = self._stops_early and len(index) > 0
        check_callbacks(self.callbacks, has_held_out_rows=stops)
        plan = Plan.of(self.max_epochs, len(rows), self.batch_size, stops, effort)
        slowdown = _TUNING_SLOWDOWN if self._is_trained_ else 1
        rate = self._rate(auto_rate(rows.width, self._kind) / slowdown)

        def phase(among: np.ndarray, schedule: Schedule, **options: Any) -> Phase:
            size = schedule.batch_size
            drawn = (batches or partial(shuffled_among, random=random))(among, size)
            drawn = read_ahead(rows.source, drawn, schedule.n_steps)
            decay = plan.decay(rate, self._kind)
            return Phase(objective, drawn, schedule, rate, decay, **options)

        has_last = stops and split.n_members == 1 and not self.warm_start
        schedule = plan.before_last() if has_last else plan.schedule
        rows.keep(index)
        held_out = None
        if stops:
            n_units = len(np.unique(objective.task.units[index]))
            margins = _margins(n_units, is_penalised=penalty is not None)
            parts = in_batches(index, schedule.batch_size)
            held_out = HeldOut(parts, plan.patience, *margins, averages=True)
        objective.hold_out(split)
        if self.early_stopping and self._kind != "identity":
            objective.smoothing = _LABEL_SMOOTHING
        objective.warm_up = plan.warm_up(warm_up)
        # Held-out rows cannot show the gain of a penalty, which is meant for others.
        may_return = self.early_stopping and not self.warm_start and penalty is None
        frozen = None
        if self._is_trained_ and not self._continuing:
            frozen = FrozenModule(objective, split)
            frozen.start()
            if may_return and not frozen.can_be_beaten:  # One step gives a history.
                schedule = Schedule(1, 1, schedule.batch_size)
        yield phase(split.training, schedule, held_out=held_out)
        if frozen and may_return and not frozen.is_beaten():
            frozen.restore()
            self._blend_ = plain_blend(objective.task.baseline) | {"is_probe": True}
            return

        path = None
        if has_linear and self._kind == "mlp" and RidgePath.takes(rows):
            seed = self._split_seed_
            path = partial(RidgePath, rows, objective.task, penalty, Random(seed))
        blend = self._blend_ or plain_blend(self._baseline(objective.task))
        if len(index):
            blend = weighed(
                blend["baseline"], objective, split, schedule.batch_size, path
            )
        elif self._blend_ is not None:
            blend = refitted(blend, path)
        elif self.early_stopping and objective.task.are_classes:
            blend = tempered_on_training_rows(blend, objective, schedule.batch_size)
        if has_last and (last := plan.last(objective.n_kept_epochs)).n_epochs:
            sample = split.training[Random(0).subset(len(split.training), len(index))]
            size = size_of_logits(objective, sample, schedule.batch_size)
            objective.hold_out(Split.none(len(rows), 1))
            objective.warm_up = 0
            yield phase(np.arange(len(rows)), last, is_epilogue=True)
            # No row is left to calibrate on, so the logits keep the size that they had.
            size /= size_of_logits(objective, sample, schedule.batch_size)
            blend = blend | {"gain": blend["gain"] * size}
        self._blend_ = blend | {
            "has_seen_all": has_last or not len(index),
            "is_probe": False,
        }

    def _linear_part(self, X: Any, weight: np.ndarray) -> np.ndarray:
        """Apply weights on the preprocessed columns to rows of the matrix."""
        weight, bias = self._preprocessor.folded(weight, np.zeros(len(weight)))

        def part(rows: Any) -> np.ndarray:
            is_dense = isinstance(rows, np.ndarray)
            return (as_float64(rows) if is_dense else rows) @ weight.T + bias

        return by_chunks(part, X, max(stored_width(X), len(weight)))


def beside_linear(
    network: nn.Sequential,
    weight: np.ndarray | None,
    dtype: torch.dtype = torch.float32,
) -> nn.Sequential:
    """Add a linear model of the first layer's output to the output of a network."""
    if weight is None:
        return network
    layer = linear_with(weight, dtype=dtype)
    first, *others = network
    return nn.Sequential(first, BesideLinear(nn.Sequential(*others), layer)).eval()


def _margins(n_units: int, is_penalised: bool) -> tuple[float, float]:
    """Return the gain to wait for, and the lead that an earlier state needs to be kept.

    A model with a penalty is meant for other rows, on which it gains for longer.
    """
    if is_penalised:
        return _TOLERANCE, _SLACK / n_units**0.5
    return max(_TOLERANCE, 2 * _SLACK / n_units), _SLACK / n_units
