"""A trained module starts from a linear probe, and returns to it unless it gains."""

import copy

import numpy as np
from scipy.linalg import helmert
from torch import nn

from .._data._chunks import most_rows
from .._network._building import set_weights
from .._network._inference import outputs_of
from .._network._layers import trunk_of
from .._random import Random
from ._blend import Blend, plain_blend, weighed
from ._objective import SupervisedObjective
from ._probe import calibrated_losses, has_gained, probe
from ._task import Split


class FrozenModule:
    """The features that an objective's module gives before any training."""

    def __init__(self, objective: SupervisedObjective, split: Split) -> None:
        self.objective, self.split = objective.to(objective.rows.device), split
        self.trunk = trunk_of(objective.encoder)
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

    def restored(self, batch_size: int) -> Blend:
        """Put the module's weights back, under the probe of all rows."""
        objective, split = self.objective, self.split
        blend = plain_blend(objective.task.baseline)
        objective.load_state_dict(self.state)
        # An LDA behind the probe does not keep its temperature.
        if isinstance(objective.head, nn.Identity) and len(split.held_out):
            self.start()
            blend = weighed(blend["baseline"], objective, split, batch_size, None)
        self._set_probe(len(self.rows))
        return blend

    def _set_probe(self, n_rows: int) -> None:
        objective = self.objective
        new = [*list(objective.encoder)[len(self.trunk) :], objective.head]
        layer = next((each for each in new if isinstance(each, nn.Linear)), None)
        if layer is None:  # The module has the very width that the method needs.
            return
        task = objective.task.of_rows(self.rows[:n_rows])
        weight, bias = probe(self.features[:n_rows], task)
        if layer.out_features < len(bias):  # a discriminant, whose means are a simplex
            weight, bias = helmert(len(bias)) @ weight, helmert(len(bias)) @ bias
        set_weights(layer, {"weight": weight, "bias": bias})

    def is_beaten(self) -> bool:
        """Tell whether the module's present features do better on held-out rows."""
        task, held_out = self.objective.task, self.split.held_out
        if not (len(held_out) and self.objective.n_kept_epochs):
            return False
        losses = []
        for features in (self.features, self._features(self.rows)):
            seen, unseen = np.split(features, [len(self.training)])
            weight, bias = probe(seen, task.of_rows(self.training))
            losses.append(calibrated_losses(unseen @ weight.T + bias, task, held_out))
        return has_gained(*losses, task.row_weights[held_out], task.units[held_out])
