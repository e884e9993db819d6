"""How a DeepLDATransformer with a network is trained."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from torch import nn

from .. import _core
from .._core import Random, Split, Task
from . import _checks
from ._fitted import FittedDiscriminant
from ._lda._examples import Examples
from ._lda._head import Head
from ._networks import _plan
from ._networks._batches import batches_of_halves, stratified_batches
from ._networks._gate import GatedObjective, screened_columns, trusted_scales
from ._networks._head import HEAD_SHRINKAGE, fit_head, with_logits
from ._networks._noise import jittered, smoothing_noise
from ._networks._objectives import EigenvalueObjective, LikelihoodObjective, simplex
from ._selection import Selection


class NetworkDiscriminant(FittedDiscriminant):
    """The part of `DeepLDATransformer` that trains a network."""

    objective: str
    depth: int
    shrinkage: Any

    def _fit_network(
        self, X: Any, examples: Examples, selection: Selection, noise: float
    ) -> Head:
        """Select any columns, train the network, and fit LDA on top."""
        random = self._random(X)
        weights = examples.weights if np.ptp(examples.weights) else None
        task = Task(examples.labels, len(self.classes_), weights, examples.units)
        is_published = self.objective == "eigenvalue"
        automatic = _plan.SHRINKAGE if is_published else HEAD_SHRINKAGE
        self.shrinkage_ = float(_checks.or_auto(self.shrinkage, automatic) or 0)
        if self._continuing:
            _checks.check_same_selection(
                self._columns_, selection.groups, selection.n_selected
            )

        def phases() -> Iterator[_core.Phase]:
            # A gate must not see the rows that will judge the network behind it, and
            # the eigenvalues of a batch are those of one network.
            split = None
            if self.n_features_to_select is not None or is_published:
                split = self._split(task, X, 1, random)
                if self.n_features_to_select is not None and not self._continuing:
                    yield from self._select_columns(X, task, split, selection, random)
            yield from self._network_phases(X, task, split, noise, random)

        self._train(phases(), random, weights=weights)
        blend = self._blend_
        assert blend is not None
        features = self._features(X)
        shrinkage = HEAD_SHRINKAGE if is_published else self.shrinkage_
        head = fit_head(features, examples, shrinkage, blend["gain"], random.device)
        _checks.warn_if_collapsed(head)
        if is_published and not blend.get("is_probe"):
            return head
        weight = blend["gain"] * simplex(task.n_outputs)
        return with_logits(head, weight, blend["baseline"] + blend["bias"])

    def _select_columns(
        self, X: Any, task: Task, split: Split, selection: Selection, random: Random
    ) -> Iterator[_core.Phase]:
        """Yield the phase of a network behind a gate, then keep what it has chosen."""
        groups, n_selected = selection.groups, int(selection.n_selected or 0)
        labels, training = task.values, split.training
        tried = np.arange(X.shape[1])
        if self.encoder == "mlp":
            tried = screened_columns(X, labels, training, groups, n_selected)
        layers = _core.Layers(task.n_outputs, _plan.GATE_HIDDEN_LAYER_SIZES)
        rows, encoder = self._start_on(X, tried, layers, random)
        gate = GatedObjective(
            encoder,
            rows.__getitem__,
            groups[tried],
            n_selected,
            int(self.depth),
            random,
        )
        schedule = _plan.gate_schedule(self.max_epochs, self.batch_size, len(training))
        halves = batches_of_halves(
            training, labels, schedule.batch_size, random, task.weights, task.units
        )
        halves = _core.read_ahead(rows.source, halves, schedule.n_steps, np.concatenate)
        rate = self._rate(_plan.GATE_RATE)
        yield _core.Phase(
            gate, halves, schedule, rate, runs_callbacks=False, is_weighted=False
        )
        is_open, shares = gate.selection()
        self._columns_ = tried[is_open]
        self.feature_importances_ = selection.importances(
            np.bincount(tried, shares, X.shape[1])
        )

    def _network_phases(
        self, X: Any, task: Task, split: Split | None, noise: float, random: Random
    ) -> Iterator[_core.Phase]:
        """Return the phases of the encoder itself, on any selected columns.

        If the `split` is given, the encoder is a single network.
        """
        layers = self._layers(task, _plan.HIDDEN_LAYER_SIZES, task.n_outputs - 1)
        layers = layers if split is None else replace(layers, max_members=1)
        n_axes = _plan.PSEUDO_LABEL_AXES if noise else None
        rows, encoder = self._start_on(X, self._columns_, layers, random, n_axes)
        n_members = self._encoder_["architecture"].get("members", 1)
        if split is None:
            split = self._split(task, X, n_members, random)
        parts = encoder, rows, task, self._baseline(task)

        def batches(among: np.ndarray, size: int) -> Iterator[Any]:
            return stratified_batches(among, task.values, size, random, task.weights)

        objective: _core.SupervisedObjective
        options: dict[str, Any] = {}
        if self.objective == "eigenvalue":
            if split.n_members != n_members:
                raise _core.changed_network()
            reference = next(batches(split.training, self.batch_size))
            objective = EigenvalueObjective(*parts, self.shrinkage_, reference)
            options = {"batches": batches, "has_linear": False}
        else:
            objective = LikelihoodObjective(*parts)
        if self._columns_ is not None:
            noise = max(noise, smoothing_noise(rows, task.values, random))
        features = objective.features
        if noise:  # or it would learn few columns, or wrong pseudo-labels, by heart
            features.inputs = jittered(rows, noise, random, objective)
            features.may_cache = False
        elif self._kind == "mlp":
            features.inputs = rows.feeding(encoder[0])
        return self._phases(objective, split, random, **options)

    def _start_on(
        self,
        X: Any,
        columns: np.ndarray | None,
        layers: _core.Layers,
        random: Random,
        n_principal: int | None = None,
    ) -> tuple[_core.Rows, nn.Sequential]:
        """Start a network on all columns, or on some as far as they are trusted."""
        units = self._table.units
        scaler = partial(
            trusted_scales, units=None if units is None else units[columns]
        )
        preprocessing = _core.Preprocessing(
            n_principal=n_principal,
            columns=columns,
            scaler=None if columns is None else scaler,
        )
        return self._start_encoder(X, layers, preprocessing, random)
