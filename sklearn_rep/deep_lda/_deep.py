"""How DeepLDATransformer fits a network, and the gate that chooses its columns."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np
from torch import nn

from .._core import (
    History,
    Preprocessor,
    Random,
    Rows,
    Schedule,
    joined_histories,
    read_ahead,
    to_numpy,
    train,
)
from ._calibration import stratified_folds, two_halves
from ._checks import warn_if_collapsed
from ._columns import column_trust
from ._fitted import FittedDiscriminant
from ._head import Head
from ._network import (
    EigenvalueObjective,
    fit_head,
    jittered,
    smoothing_noise,
    stratified_batches,
)
from ._network_gate import MAX_GATES, GatedObjective, shortlist

# The rate and the lengths were chosen on the data sets of the benchmarks.
NETWORK_RATE = 5e-3
# A network's steps grow with its rows, up to a bound on the time of a fit.
NETWORK_STEPS_PER_ROW = 0.6
NETWORK_STEP_RANGE = (50, 2_000)
# Without it, a batch's classes can be told apart by shrinking them to points.
NETWORK_SHRINKAGE = 0.1
# A network is calibrated on one fold of this many, of at most so many rows.
NETWORK_FOLDS = 8
NETWORK_HELD_OUT_ROWS = 400
# Guessed classes come from fewer axes than these, so an "mlp" needs no more.
GUESSED_AXES = 200
# A gate needs so many steps however few the rows are. Under the second number it would
# prune before the network knows anything, so max_epochs cannot go below that.
AUTO_GATE_STEPS = 500
MIN_GATE_STEPS = 100


def or_auto(value: Any, automatic: Any) -> Any:
    """Return a parameter's value, or what stands for "auto"."""
    return automatic if isinstance(value, str) else value


class DeepDiscriminant(FittedDiscriminant):
    """The part of `DeepLDATransformer` that trains networks."""

    depth: int
    shrinkage: float | str | None

    def _fit_network(
        self, X: Any, labels: np.ndarray, groups: np.ndarray, jitter: float
    ) -> Head:
        random = self._random(X)
        if not self._continuing:  # a warm start must hold out the same rows
            self._split_seed_ = random.seed()
        split = np.random.default_rng(self._split_seed_)
        held_out, *_ = stratified_folds(
            labels, NETWORK_FOLDS, NETWORK_HELD_OUT_ROWS, split
        )
        training = np.delete(np.arange(len(labels)), held_out)
        self.shrinkage_ = float(or_auto(self.shrinkage, NETWORK_SHRINKAGE) or 0)
        gate_history = None
        if self._continuing:
            self._check_same_selection(groups)
        elif self.n_features_to_select is not None:
            gate_history = self._choose_columns(X, labels, training, groups, random)
        rows, encoder = self._start_on(
            X,
            self._columns_,
            len(self.classes_) - 1,
            random,
            n_principal=GUESSED_AXES if jitter else None,
        )
        schedule = self._schedule(len(training))
        if self._columns_ is not None:
            jitter = max(jitter, smoothing_noise(rows, labels, random))
        if jitter:  # or the network would learn few columns, or wrong guesses, by heart
            batch = jittered(rows, jitter, random)
        else:
            batch = rows.feeding(encoder[0] if self._kind == "mlp" else None)
        batches = stratified_batches(training, labels, schedule.batch_size, random)
        self._train(
            EigenvalueObjective(encoder, batch, self.shrinkage_),
            read_ahead(rows.source, batches, schedule.n_steps),
            schedule,
            random,
            learning_rate=or_auto(self.learning_rate, NETWORK_RATE),
        )
        if gate_history is not None:
            self.history_ = joined_histories(gate_history, self.history_)
        head = fit_head(self._encode(X), labels, held_out, random.device)
        warn_if_collapsed(head)
        return head

    def _schedule(self, n_rows: int, least: int = 0) -> Schedule:
        steps = int(np.clip(NETWORK_STEPS_PER_ROW * n_rows, *NETWORK_STEP_RANGE))
        return Schedule.plan(
            self.max_epochs, n_rows, self.batch_size, max(steps, least)
        )

    def _start_on(
        self,
        X: Any,
        columns: np.ndarray | None,
        n_outputs: int,
        random: Random,
        n_principal: int | None = None,
    ) -> tuple[Rows, nn.Sequential]:
        """Start a network on all columns as they are, or on some at equal scales."""
        if columns is None:
            return self._start(X, n_outputs, random, n_principal=n_principal)
        placement = {"columns": columns.tolist(), "width": X.shape[1]}
        X = X if len(columns) == X.shape[1] else X[:, columns]
        scaling = Preprocessor.standardising(X)
        gains = scaling.factors * column_trust(X, scaling)
        return self._start(
            X,
            n_outputs,
            random,
            n_principal=n_principal,
            preprocessor=Preprocessor(scaling.offset, gains=gains),
            placement=placement,
        )

    def _choose_columns(
        self,
        X: Any,
        labels: np.ndarray,
        training: np.ndarray,
        groups: np.ndarray,
        random: Random,
    ) -> History:
        """Train a network behind a gate, and keep only what the gate has chosen."""
        n_selected = int(self.n_features_to_select or 0)
        tried = np.arange(X.shape[1])
        most = max(MAX_GATES, 2 * n_selected)
        if self.encoder == "mlp" and groups.max() >= most:
            tried = shortlist(X[training], labels[training], groups, most)
        numbers = np.unique(groups[tried], return_inverse=True)[1]
        rows, encoder = self._start_on(X, tried, len(self.classes_), random)
        objective = GatedObjective(
            encoder, rows.__getitem__, numbers, n_selected, int(self.depth), random
        )
        schedule = self._schedule(len(training), AUTO_GATE_STEPS)
        n_epochs = math.ceil(MIN_GATE_STEPS / schedule.steps_per_epoch)
        schedule = replace(schedule, n_epochs=max(schedule.n_epochs, n_epochs))
        batches = (
            stratified_batches(training[half], labels, schedule.batch_size // 2, random)
            for half in two_halves(labels[training], random.numpy)
        )
        halves = zip(*batches, strict=True)
        with self._seeded(random):
            run = train(
                objective,
                read_ahead(rows.source, halves, schedule.n_steps, np.concatenate),
                schedule,
                learning_rate=or_auto(self.learning_rate, NETWORK_RATE),
                device=random.device,
                verbose=self.verbose,
            )
        objective.close_to(n_selected)
        self._columns_ = tried[to_numpy(objective.is_open)[numbers] > 0]
        gates = to_numpy(objective.gates(objective.u)).astype(np.float64)
        self.feature_importances_ = np.zeros(X.shape[1])
        self.feature_importances_[tried] = gates / gates.sum()
        return run.history

    def _check_same_selection(self, groups: np.ndarray) -> None:
        kept = self._columns_
        n_kept = None if kept is None else len(np.unique(groups[kept]))
        if n_kept != self.n_features_to_select:
            raise ValueError(
                "warm_start keeps the features of the first fit, so it needs "
                f"n_features_to_select={n_kept}; got {self.n_features_to_select}."
            )
