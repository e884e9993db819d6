"""The recipes of the linear modes, with their inner cross-validation."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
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
    to_numpy,
    to_tensor,
)
from ._calibration import Calibration, calibrate, stratified_folds
from ._data import Standardised
from ._diagonal import descend, network_discriminant, starting_network
from ._discriminant import Discriminant, shrinkage_discriminants
from ._gated import gate_paths, path_sizes
from ._head import Head, make_head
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
# The share of the log loss that a list shorter by a factor of e is worth.
PARSIMONY = 0.01
# Where the second path stops training: among fewer features, steps can fit noise.
STOP_FEATURES_PER_ROW = 4
# With many rows the gate needs a path at this shrinkage too: under little, it keeps
# pairs of near copies for their large weights, which cancel.
FIRM_SHRINKAGE = 0.5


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

    def shortlist(self, shrinkage: float | None) -> list[float]:
        """Return the shrinkage given; or the favoured one, then any that beats it.

        They are compared on the discriminant of all features.
        """
        if shrinkage is not None:
            return [shrinkage]
        n_rows, n_features = self.data.X.shape
        odds = np.array(RIDGES) * n_features / n_rows
        grid = (odds / (1 + odds)).tolist()
        cv = self.cross_validate(partial(shrinkage_discriminants, shrinkages=grid))
        cost = cv.log_loss * cv.n_rows + RIDGE_EVIDENCE * np.abs(np.log(RIDGES))
        return grid[:1] if cost.argmin() == 0 else [grid[0], grid[cost.argmin()]]

    def fit_identity(self, shrinkage: float | None) -> LinearFit:
        """Fit shrinkage LDA."""
        best = self.shortlist(shrinkage)[-1]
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
        n_selected: int | None,
        min_selected: int,
        n_steps: int | None,
        learning_rate: float,
    ) -> LinearFit:
        """Trace the paths, and take the point on them that the folds prefer."""
        n_rows, n_features = self.data.X.shape
        sizes = np.array(path_sizes(n_features, n_selected))
        paths = partial(
            gate_paths,
            sizes=sizes.tolist(),
            stop_at=max(1, int(np.sum(sizes > STOP_FEATURES_PER_ROW * n_rows))),
            depth=depth,
            learning_rate=learning_rate,
            n_steps=math.ceil((n_steps or 1) / len(sizes)),
        )
        # What suits all features can be too little shrinkage for few, so both compete.
        shrinkages = self.shortlist(shrinkage)
        handicaps = [0.0, RIDGE_EVIDENCE * math.log(RIDGES[0] / RIDGES[1])][
            : len(shrinkages)
        ]
        if shrinkage is None and shrinkages[0] < FIRM_SHRINKAGE:
            shrinkages = [*shrinkages, FIRM_SHRINKAGE]
            handicaps = [*handicaps, 0.0]
        cv = self.cross_validate(
            lambda rest: (
                point.discriminant
                for value in shrinkages
                for path in paths(rest, shrinkage=value)
                for point in path
            )
        )
        allowed = sizes >= min_selected if n_selected is None else sizes == n_selected
        index = choose_point(sizes, allowed, handicaps, cv, n_rows)
        row, chosen = divmod(index, len(sizes))
        best = shrinkages[row // 2]
        is_stopped = row % 2
        points = paths(self.scatter, shrinkage=best)[is_stopped]
        path = {
            "n_features": sizes,
            "log_loss": cv.log_loss.reshape(-1, len(sizes))[row].copy(),
            "accuracy": cv.accuracy.reshape(-1, len(sizes))[row].copy(),
            "features": [to_numpy(p.discriminant.features) for p in points],
            "importances": [to_numpy(p.discriminant.importances()) for p in points],
        }
        history = _history((p.discriminant.loss(), p.quasi_norm) for p in points)
        fit = self._finish(points[chosen].discriminant, cv, index)
        return LinearFit(*fit, best, history, path)

    def fit_diagonal(
        self,
        shrinkage: float | None,
        *,
        depth: int,
        n_selected: int | None,
        n_steps: int,
        step_size: float | None,
    ) -> LinearFit:
        """Train the published network, on all rows and again in each fold."""
        best = self.shortlist(shrinkage)[-1]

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
            return network_discriminant(weights, scatter, best, n_selected), history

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


def choose_point(
    sizes: np.ndarray,
    allowed: np.ndarray,
    handicaps: list[float],
    cv: Calibration,
    n_rows: int,
) -> int:
    """Return the candidate with the least penalised held-out loss.

    The candidates run over shrinkages, then the two paths, then the sizes. Each
    shrinkage has a handicap, in nats.
    """
    logs = np.log(sizes)
    favoured = min(math.log(FEATURES_PER_ROW * n_rows), logs[0])
    cost = cv.log_loss.reshape(-1, 2, len(sizes)) * cv.n_rows * (1 + PARSIMONY * logs)
    cost += SIZE_EVIDENCE * np.abs(logs - favoured)
    cost += np.reshape(handicaps, (-1, 1, 1))
    return int(np.where(allowed, cost, np.inf).argmin())


def _history(steps: Iterator[tuple[Tensor, Tensor]]) -> History:
    loss, quasi_norm = (to_numpy(torch.stack(c)) for c in zip(*steps, strict=True))
    return {"loss": loss, "quasi_norm": quasi_norm}
