"""A trained module starts from a linear probe, and returns to it unless it gains."""

import copy
from typing import cast

import numpy as np
from scipy.linalg import helmert
from torch import nn

from .._data._chunks import most_rows
from .._network._building import set_weights
from .._network._inference import outputs_of
from .._network._layers import trunk_of
from .._random import Random
from ._objective import SupervisedObjective
from ._probe import FEWEST_UNITS, has_gained, probe, probe_losses
from ._task import Split


class FrozenModule:
    """The features that an objective's module gives before any training."""

    def __init__(self, objective: SupervisedObjective, split: Split) -> None:
        self.objective, self.split = objective.to(objective.rows.device), split
        self.encoder = cast(nn.Sequential, objective.encoder)
        self.trunk = trunk_of(self.encoder)
        self.state = copy.deepcopy(objective.state_dict())
        width = self._features(np.zeros(1, np.intp)).shape[1]
        room = Random(0).subset(len(split.training), most_rows(width))
        self.training = split.training[room]
        self.rows = np.concatenate([self.training, split.held_out])
        self.features = self._features(self.rows)

    def _features(self, rows: np.ndarray) -> np.ndarray:
        return outputs_of(self.trunk, self.objective.rows, rows)

    def start(self) -> None:
        """Make the last linear layer the probe of the training rows."""
        self._set_probe(len(self.training))

    def restore(self) -> None:
        """Put the module's weights back, under the probe of all rows."""
        self.objective.load_state_dict(self.state)
        self._set_probe(len(self.rows))

    def _set_probe(self, n_rows: int) -> None:
        new = [*list(self.encoder)[len(self.trunk) :], self.objective.head]
        layer = next(each for each in new if isinstance(each, nn.Linear))
        task = self.objective.task.of_rows(self.rows[:n_rows])
        weight, bias = probe(self.features[:n_rows], task)
        bias = bias + task.baseline - self.objective.task.baseline
        if layer.out_features < len(bias):  # a discriminant, whose means are a simplex
            weight, bias = helmert(len(bias)) @ weight, helmert(len(bias)) @ bias
        set_weights(layer, {"weight": weight, "bias": bias})

    @property
    def can_be_beaten(self) -> bool:
        """Whether the module can train, and enough rows are held out to show a gain."""
        units = self.objective.task.units[self.split.held_out]
        can_train = any(p.requires_grad for p in self.trunk.parameters())
        return can_train and len(np.unique(units)) >= FEWEST_UNITS

    def is_beaten(self) -> bool:
        """Tell whether the module's present features do better on held-out rows."""
        if not self.can_be_beaten:
            return False
        task = self.objective.task.of_rows(self.rows)
        training, held_out = np.split(np.arange(len(task)), [len(self.training)])
        before, after = (
            probe_losses([features], task, training, held_out)
            for features in (self.features, self._features(self.rows))
        )
        return has_gained(
            before, after, task.row_weights[held_out], task.units[held_out]
        )
