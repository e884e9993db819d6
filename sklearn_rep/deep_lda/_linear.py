"""The recipes of the linear modes, with their inner cross-validation."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from tqdm.auto import tqdm

from .._core import (
    History,
    Random,
    keep_at_hand,
    to_numpy,
    to_tensor,
)
from ._calibration import Calibration, calibrate, stratified_folds
from ._columns import Columns, column_trust
from ._data import Standardised
from ._diagonal import descend, network_discriminant, starting_network
from ._discriminant import Discriminant, shrinkage_discriminants
from ._gated import gate_path, path_sizes
from ._head import Head, make_head, refined
from ._scatter import Scatter

N_FOLDS = 5  # scikit-learn's default
# More held-out rows would hardly change a choice, and every candidate scores each.
MAX_HELD_OUT_ROWS = 3_000
MAX_HELD_OUT_SCORES = 200_000

# Inner cross-validation on few rows is noisy, so each choice has a favoured value, and
# leaving it costs so many nats of held-out likelihood for each factor of e.
RIDGES = (1.0, 0.1, 0.01, 0.001, 10.0)
RIDGE_EVIDENCE = 1.5
FEATURES_PER_ROW = 10
SIZE_EVIDENCE = 4.0
# What it costs to prefer a gate that trained on among fewer features than rows.
TRAINING_EVIDENCE = 4.0
# What a list shorter by a factor of e is worth, as a share of the log loss, or of its
# gain on the priors if that is less: a weak signal would all be traded away.
PARSIMONY = 0.01
# The gate needs more shrinkage than a classifier does: this many times the odds, and at
# least these. Under less it keeps pairs of near copies for their weights, which cancel.
FIRMNESS = 2
FIRM_ODDS = 1.0


@dataclass(frozen=True)
class LinearFit:
    """The result of a linear mode."""

    head: Head
    importances: np.ndarray  # of all features
    shrinkage: float
    history: History
    path: dict[str, Any] = field(default_factory=dict)


class LinearProblem:
    """Labelled rows, their scatter, and the inner folds that every choice shares."""

    def __init__(
        self, X: Any, labels: np.ndarray, random: Random, verbose: int = 0
    ) -> None:
        self.data = Standardised(X, labels, random.device)
        self.scatter = self.data.scatter()
        max_rows = min(MAX_HELD_OUT_ROWS, MAX_HELD_OUT_SCORES // self.data.n_classes)
        self.folds = stratified_folds(labels, N_FOLDS, max_rows, random.numpy)
        keep_at_hand(X, np.concatenate(self.folds))
        self.verbose = verbose

    def cross_validate(
        self, candidates: Callable[[Scatter], Iterable[Discriminant]]
    ) -> Calibration:
        """Fit the candidates without each fold in turn, and calibrate them on all."""
        scores = []
        labels = []
        for rows in tqdm(self.folds, unit="fold", disable=not self.verbose):
            X, y = self.data[rows]
            rest = self.scatter.without(to_tensor(rows, X.device, torch.int64), X, y)
            scores.append(torch.stack([c.scores(X) for c in candidates(rest)]))
            labels.append(y)
        return calibrate(torch.cat(scores, 1), torch.cat(labels), self.scatter.priors)

    def columns(self, groups: np.ndarray) -> Columns:
        """Describe the columns for a selection."""
        trust = column_trust(self.data.X, self.data.preprocessor)
        return Columns.of(groups, trust, self.data.device)

    def best_ridge(self) -> float:
        """Return the one of `RIDGES` that suits the discriminant of all features."""
        n_rows, n_features = self.data.X.shape
        grid = [from_odds(ridge * n_features / n_rows) for ridge in RIDGES]
        cv = self.cross_validate(partial(shrinkage_discriminants, shrinkages=grid))
        cost = cv.log_loss * cv.n_rows + RIDGE_EVIDENCE * np.abs(np.log(RIDGES))
        return RIDGES[cost.argmin()]

    def dense_shrinkage(self, shrinkage: float | None) -> float:
        """Return the shrinkage given, or else the best for all features."""
        if shrinkage is not None:
            return shrinkage
        n_rows, n_features = self.data.X.shape
        return from_odds(self.best_ridge() * n_features / n_rows)

    def fit_shrinkage(self, shrinkage: float | None) -> LinearFit:
        """Fit shrinkage LDA."""
        best = self.dense_shrinkage(shrinkage)
        solve = partial(shrinkage_discriminants, shrinkages=[best])
        (discriminant,) = solve(self.scatter)
        history = {"loss": to_numpy(discriminant.loss()[None])}
        n_rows, n_features = self.data.X.shape
        is_textbook = best == 0 and n_rows - self.data.n_classes >= n_features
        cv = None if is_textbook else self.cross_validate(solve)
        return LinearFit(*self._finish(discriminant, cv), best, history)

    def fit_gated(
        self,
        shrinkage: float | None,
        *,
        depth: int,
        groups: np.ndarray,
        n_selected: int | None,
        min_selected: int,
        n_steps: int | None,
        learning_rate: float,
    ) -> LinearFit:
        """Trace the paths, and take the point on them that the folds prefer."""
        n_rows = len(self.data.labels)
        columns = self.columns(groups)
        sizes = np.array(path_sizes(columns.n_groups, n_selected))
        is_wide = columns.n_groups > n_rows
        trace = partial(
            gate_path,
            columns=columns,
            sizes=sizes.tolist(),
            depth=depth,
            learning_rate=learning_rate,
            n_steps=math.ceil((n_steps or 1) / len(sizes)),
            freeze_at=n_rows if is_wide else None,
        )
        routes: list[Callable[[int], list[float]]]
        if shrinkage is None:
            # What suits all features can be too little for few, so both compete.
            ridges = dict.fromkeys([RIDGES[0], self.best_ridge()])
            routes = [partial(firm_and_light, ridge, n_rows) for ridge in ridges]
        else:
            routes = [lambda _: [shrinkage]]
        cv = self.cross_validate(
            lambda rest: (
                classifier
                for route in routes
                for point in trace(rest, shrinkages=route)
                for classifier in point.classifiers
            )
        )
        shape = len(routes), len(sizes), -1
        enough = min(min_selected, columns.n_groups)
        allowed = sizes >= enough if n_selected is None else sizes == n_selected
        losses = cv.log_loss.reshape(shape)
        nats = losses * cv.n_rows
        if is_wide:  # the second half of the classifiers are the frozen gate's
            nats[..., : nats.shape[2] // 2] += TRAINING_EVIDENCE
        guessing = float(torch.special.entr(self.scatter.priors).sum()) * cv.n_rows
        index = choose_point(sizes, allowed, nats, guessing, n_rows)
        route, chosen, level = np.unravel_index(index, losses.shape)
        points = trace(self.scatter, shrinkages=routes[route])
        path: dict[str, Any] = {
            "n_features": sizes,
            "log_loss": losses[route, :, level].copy(),
            "accuracy": cv.accuracy.reshape(shape)[route, :, level].copy(),
        }
        steps = []
        kept = []
        for position, point in enumerate(points):
            classifier = point.classifiers[level]
            steps.append((point.loss, point.quasi_norm))
            kept.append((classifier.features, classifier.importances()))
            if position == chosen:
                best = classifier
        path["features"] = [to_numpy(features) for features, _ in kept]
        path["importances"] = [to_numpy(importances) for _, importances in kept]
        levels = routes[route](len(best.features))
        used = levels[level % len(levels)]
        head, importances = self._finish(best, cv, index)
        held_out = (to_numpy(a) for a in (cv.scores[index].T, cv.labels, best.priors))
        head = refined(head, *held_out)
        return LinearFit(head, importances, used, _history(steps), path)

    def fit_diagonal(
        self,
        shrinkage: float | None,
        *,
        depth: int,
        groups: np.ndarray,
        n_selected: int | None,
        n_steps: int,
        step_size: float | None,
    ) -> LinearFit:
        """Train the published network, on all rows and again in each fold."""
        best = self.dense_shrinkage(shrinkage)
        columns = self.columns(groups)

        def train(scatter: Scatter) -> tuple[Discriminant, History]:
            network = starting_network(scatter, best, depth)
            history = _history(descend(network, scatter, n_steps, step_size))
            weights = network.weights.detach()
            finite = np.isfinite(history["loss"])
            if not (finite.all() and weights.square().sum().isfinite()):
                raise ValueError(
                    f"Training reached NaN or infinity in epoch {finite.sum()}. Lower "
                    f"learning_rate (now {step_size}), or leave it at 'auto'."
                )
            model = network_discriminant(weights, scatter, best, columns, n_selected)
            return model, history

        discriminant, history = train(self.scatter)
        cv = self.cross_validate(lambda rest: train(rest)[:1])
        return LinearFit(*self._finish(discriminant, cv), best, history)

    def _finish(
        self, discriminant: Discriminant, cv: Calibration | None = None, index: int = 0
    ) -> tuple[Head, np.ndarray]:
        factors = () if cv is None else (cv.sharpness[index], cv.prior_weight[index])
        head = make_head(discriminant, self.data.preprocessor, *factors)
        importances = np.zeros(self.scatter.n_features)
        importances[to_numpy(discriminant.features)] = to_numpy(
            discriminant.importances()
        )
        return head, importances


def from_odds(odds: float) -> float:
    """Return the shrinkage at which the ridge is so many times S_w's share."""
    return odds / (1 + odds)


def firm_and_light(ridge: float, n_rows: int, n_features: int) -> list[float]:
    """Return the gate's shrinkage for so many features, and the usual one."""
    ratio = n_features / n_rows
    return [from_odds(ridge * r) for r in (max(FIRMNESS * ratio, FIRM_ODDS), ratio)]


def choose_point(
    sizes: np.ndarray,
    allowed: np.ndarray,
    nats: np.ndarray,
    guessing: float,
    n_rows: int,
) -> int:
    """Return the flat position of the least penalised held-out loss.

    ``nats`` runs over the routes, of which the first is favoured, then the sizes,
    then the classifiers. ``guessing`` is the loss of the priors alone.
    """
    logs = np.log(sizes)[:, None]
    favoured = min(math.log(FEATURES_PER_ROW * n_rows), logs.max())
    stake = np.minimum(nats, max(guessing - nats.min(), 0))
    cost = nats + PARSIMONY * stake * logs + SIZE_EVIDENCE * np.abs(logs - favoured)
    cost[1:] += RIDGE_EVIDENCE * math.log(RIDGES[0] / RIDGES[1])
    return int(np.where(allowed[:, None], cost, np.inf).argmin())


def _history(steps: Iterable[tuple[Tensor, Tensor]]) -> History:
    loss, quasi_norm = (to_numpy(torch.stack(c)) for c in zip(*steps, strict=True))
    return {"loss": loss, "quasi_norm": quasi_norm}
