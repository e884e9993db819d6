"""The recipes of the linear modes, with their inner cross-validation."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from tqdm.auto import tqdm

from .._core import (
    History,
    Random,
    as_float64,
    column_moments,
    row_slices,
    to_numpy,
    to_tensor,
)
from ._calibration import Calibration, calibrate, stratified_folds
from ._diagonal import descend, network_discriminant, starting_network
from ._discriminant import Discriminant, shrinkage_discriminants
from ._gated import gate_path, path_sizes
from ._head import Head, make_head
from ._scatter import Scatter, TallScatter, WideScatter

MAX_SYSTEM_SIZE = 10_000
MAX_DENSIFIED_CELLS = 250_000_000

N_FOLDS = 5
MAX_HELD_OUT_ROWS = 3_000
MAX_HELD_OUT_SCORES = 200_000

# Inner cross-validation on few rows is noisy, so each choice has a favoured value, and
# leaving it costs so many nats of held-out likelihood for each factor of e.
RIDGES = (1.0, 0.1, 0.01, 0.001, 10.0)
RIDGE_EVIDENCE = 1.5
FEATURES_PER_ROW = 8
SIZE_EVIDENCE = 4.0
# The share of the log loss that a list shorter by a factor of e is worth.
PARSIMONY = 0.01


class Standardised:
    """The standardised rows of a validated X, with their labels, on a device."""

    def __init__(self, X: Any, labels: np.ndarray, device: torch.device) -> None:
        _check_size(X)
        self.X, self.labels, self.device = X, labels, device
        self.n_classes = int(labels.max()) + 1
        self.mean, variance = column_moments(X)
        self.inverse_scale = np.where(variance > 0, variance, np.inf) ** -0.5

    def __getitem__(self, rows: slice | np.ndarray) -> tuple[Tensor, Tensor]:
        values = as_float64(self.X[rows])
        values -= self.mean
        values *= self.inverse_scale
        labels = to_tensor(self.labels[rows], self.device, torch.int64)
        return torch.from_numpy(values).to(self.device), labels

    def scatter(self) -> Scatter:
        n_rows, n_features = self.X.shape
        if n_features > n_rows:
            return WideScatter.from_rows(*self[:], self.n_classes)
        chunks = row_slices(n_rows, max(n_features, self.n_classes))
        return TallScatter.from_chunks((self[rows] for rows in chunks), self.n_classes)


def _check_size(X: Any) -> None:
    too_dense = sparse.issparse(X) and min(X.shape) * X.shape[1] > MAX_DENSIFIED_CELLS
    if min(X.shape) > MAX_SYSTEM_SIZE or too_dense:
        raise ValueError(
            f"X of shape {X.shape} is too large for the linear encoders, which take at "
            f"most {MAX_SYSTEM_SIZE:,} rows or at most {MAX_SYSTEM_SIZE:,} features, "
            f"and make at most {MAX_DENSIFIED_CELLS:,} cells of a wide sparse X dense. "
            "Use encoder='mlp', or first drop features with SelectKBest."
        )


@dataclass(frozen=True)
class LinearFit:
    """The result of a linear mode."""

    head: Head
    importances: np.ndarray  # of all features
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
        scores, labels = [], []
        for rows in tqdm(self.folds, unit="fold", disable=not self.verbose):
            X, y = self.data[rows]
            rest = self.scatter.without(to_tensor(rows, X.device, torch.int64), X, y)
            scores.append(torch.stack([c.scores(X) for c in candidates(rest)]))
            labels.append(y)
        return calibrate(torch.cat(scores, 1), torch.cat(labels), self.scatter.priors)

    def choose_shrinkage(self) -> float:
        """Return the shrinkage that suits the discriminant on all features."""
        n_rows, n_features = self.data.X.shape
        odds = np.array(RIDGES) * n_features / n_rows
        shrinkages = (odds / (1 + odds)).tolist()
        cv = self.cross_validate(lambda rest: shrinkage_discriminants(rest, shrinkages))
        cost = cv.log_loss * cv.n_rows + RIDGE_EVIDENCE * np.abs(np.log(RIDGES))
        return shrinkages[cost.argmin()]

    def fit_identity(self, shrinkage: float) -> LinearFit:
        """Fit shrinkage LDA."""
        (discriminant,) = shrinkage_discriminants(self.scatter, [shrinkage])
        history = {"loss": to_numpy(discriminant.loss()[None])}
        n_rows, n_features = self.data.X.shape
        if shrinkage == 0 and n_rows - self.data.n_classes >= n_features:
            return LinearFit(*self._finish(discriminant), history)  # textbook LDA
        cv = self.cross_validate(
            partial(shrinkage_discriminants, shrinkages=[shrinkage])
        )
        return LinearFit(*self._finish(discriminant, cv), history)

    def fit_gated(
        self,
        shrinkage: float,
        *,
        depth: int,
        n_selected: int | None,
        min_selected: int,
        n_steps: int | None,
        learning_rate: float,
    ) -> LinearFit:
        """Trace the path, and stop at ``n_selected`` or where the folds say."""
        sizes = path_sizes(self.scatter.n_features, n_selected)
        options: dict[str, Any] = {
            "shrinkage": shrinkage,
            "depth": depth,
            "learning_rate": learning_rate,
            "n_steps": math.ceil((n_steps or 1) / len(sizes)),
        }
        cv = self.cross_validate(
            lambda rest: (p.discriminant for p in gate_path(rest, sizes, **options))
        )
        if n_selected is None:
            n_selected = choose_size(sizes, cv, len(self.data.labels), min_selected)
        chosen = sizes.index(n_selected)
        points = list(gate_path(self.scatter, sizes, **options))
        path = {
            "n_features": np.array(sizes),
            "log_loss": cv.log_loss,
            "accuracy": cv.accuracy,
            "features": [to_numpy(p.discriminant.features) for p in points],
            "importances": [to_numpy(p.discriminant.importances()) for p in points],
        }
        history = _history((p.discriminant.loss(), p.quasi_norm) for p in points)
        head, importances = self._finish(points[chosen].discriminant, cv, chosen)
        return LinearFit(head, importances, history, path)

    def fit_diagonal(
        self,
        shrinkage: float,
        *,
        depth: int,
        n_selected: int | None,
        n_steps: int,
        step_size: float | None,
    ) -> LinearFit:
        """Train the published network, on all rows and again in each fold."""

        def train(scatter: Scatter) -> tuple[Discriminant, History]:
            network = starting_network(scatter, shrinkage, depth)
            history = _history(descend(network, scatter, n_steps, step_size))
            weights = network.weights.detach()
            finite = np.isfinite(history["loss"])
            if not (finite.all() and weights.square().sum().isfinite()):
                raise ValueError(
                    f"Training reached NaN or infinity in epoch {finite.sum()}. Lower "
                    f"learning_rate (now {step_size}), or leave it at 'auto'."
                )
            return network_discriminant(
                weights, scatter, shrinkage, n_selected
            ), history

        discriminant, history = train(self.scatter)
        cv = self.cross_validate(lambda rest: train(rest)[:1])
        return LinearFit(*self._finish(discriminant, cv), history)

    def _finish(
        self, discriminant: Discriminant, cv: Calibration | None = None, index: int = 0
    ) -> tuple[Head, np.ndarray]:
        factors = () if cv is None else (cv.sharpness[index], cv.prior_weight[index])
        head = make_head(
            discriminant, self.data.mean, self.data.inverse_scale, *factors
        )
        importances = np.zeros(self.scatter.n_features)
        importances[to_numpy(discriminant.features)] = to_numpy(
            discriminant.importances()
        )
        return head, importances


def choose_size(sizes: list[int], cv: Calibration, n_rows: int, smallest: int) -> int:
    """Return the number of features with the least penalised held-out log loss."""
    logs = np.log(sizes)
    favoured = min(math.log(FEATURES_PER_ROW * n_rows), logs[0])
    cost = cv.log_loss * cv.n_rows * (1 + PARSIMONY * logs)
    cost += SIZE_EVIDENCE * np.abs(logs - favoured)
    return sizes[np.where(np.array(sizes) >= smallest, cost, np.inf).argmin()]


def _history(steps: Iterator[tuple[Tensor, Tensor]]) -> History:
    loss, quasi_norm = (to_numpy(torch.stack(c)) for c in zip(*steps, strict=True))
    return {"loss": loss, "quasi_norm": quasi_norm}
