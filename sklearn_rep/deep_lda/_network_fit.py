"""How a DeepLDATransformer with a network is trained."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from torch import nn

from .. import _core
from .._core import Random
from . import _checks
from ._fitted import FittedDiscriminant
from ._lda._examples import Examples
from ._lda._head import (
    Head,
)
from ._networks import _plan
from ._networks._batches import batches_of_halves, stratified_batches
from ._networks._calibration import fit_head, split_rows
from ._networks._gate import GatedObjective, screened_columns, trusted_scales
from ._networks._loss import EigenvalueObjective
from ._networks._noise import jittered, smoothing_noise
from ._selection import Selection


class NetworkDiscriminant(FittedDiscriminant):
    """The part of `DeepLDATransformer` that trains a network."""

    depth: int
    shrinkage: Any

    def _fit_network(
        self,
        X: Any,
        labels: np.ndarray,
        selection: Selection,
        noise: float,
        weights: np.ndarray | None,
        units: np.ndarray,
    ) -> Head:
        """Select any columns, train on the eigenvalue loss, and fit LDA on top."""
        random = self._random(X)
        if not self._continuing:  # a warm start must hold out the same rows
            self._split_seed_ = random.seed()
        training, held_out = split_rows(labels, units, self._split_seed_)
        self.shrinkage_ = float(_checks.or_auto(self.shrinkage, _plan.SHRINKAGE) or 0)

        if self._continuing:
            _checks.check_same_selection(
                self._columns_, selection.groups, selection.n_selected
            )

        def phases() -> Iterator[_core.Phase]:
            if self.n_features_to_select is not None and not self._continuing:
                yield from self._select_columns(
                    X, labels, training, selection, random, weights, units
                )
            yield self._eigenvalue_phase(X, labels, training, noise, random, weights)

        self._train(phases(), random)
        examples = Examples.of(labels, weights, units)
        head = fit_head(self._encode(X), examples, held_out, random.device)
        _checks.warn_if_collapsed(head)
        return head

    def _select_columns(
        self,
        X: Any,
        labels: np.ndarray,
        training: np.ndarray,
        selection: Selection,
        random: Random,
        weights: np.ndarray | None,
        units: np.ndarray,
    ) -> Iterator[_core.Phase]:
        """Yield the phase of a network behind a gate, then keep what it has chosen."""
        groups, n_selected = selection.groups, int(selection.n_selected or 0)
        tried = np.arange(X.shape[1])
        if self.encoder == "mlp":
            tried = screened_columns(X, labels, training, groups, n_selected)
        rows, encoder = self._start_on(X, tried, len(self.classes_), random)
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
            training, labels, schedule.batch_size, random, weights, units
        )
        halves = _core.read_ahead(rows.source, halves, schedule.n_steps, np.concatenate)
        rate = self._rate(_plan.RATE)
        yield _core.Phase(gate, halves, schedule, rate, runs_callbacks=False)
        is_open, shares = gate.selection()
        self._columns_ = tried[is_open]
        self.feature_importances_ = selection.importances(
            np.bincount(tried, shares, X.shape[1])
        )

    def _eigenvalue_phase(
        self,
        X: Any,
        labels: np.ndarray,
        training: np.ndarray,
        noise: float,
        random: Random,
        weights: np.ndarray | None,
    ) -> _core.Phase:
        """Return the phase of the encoder itself, on any selected columns."""
        n_outputs = len(self.classes_) - 1
        n_axes = _plan.PSEUDO_LABEL_AXES if noise else None
        rows, encoder = self._start_on(X, self._columns_, n_outputs, random, n_axes)
        if self._columns_ is not None:
            noise = max(noise, smoothing_noise(rows, labels, random))
        if noise:  # or it would learn few columns, or wrong pseudo-labels, by heart
            inputs = jittered(rows, noise, random)
        else:
            inputs = rows.feeding(encoder[0] if self._kind == "mlp" else None)
        features = _core.CachingEncoder(encoder, inputs, len(rows), may_cache=not noise)
        objective = EigenvalueObjective(features, self.shrinkage_)
        schedule = _plan.network_schedule(
            self.max_epochs, self.batch_size, len(training)
        )
        batches = stratified_batches(
            training, labels, schedule.batch_size, random, weights
        )
        batches = _core.read_ahead(rows.source, batches, schedule.n_steps)
        return _core.Phase(objective, batches, schedule, self._rate(_plan.RATE))

    def _start_on(
        self,
        X: Any,
        columns: np.ndarray | None,
        n_outputs: int,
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
        layers = _core.Layers(n_outputs, _plan.HIDDEN_LAYER_SIZES)
        return self._start_encoder(X, layers, preprocessing, random)
