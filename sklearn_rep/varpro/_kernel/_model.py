"""The fitted default basis, as it is saved and as a function of new rows."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse

from ..._core import as_float64, column_moments, to_numpy, to_tensor
from ._features import Features, features_of
from ._kernel import Kernel, points
from ._landmarks import Expert
from ._local import margins

# Importances come from at most so many rows, and so many cells of their gradients.
_IMPORTANCE_ROWS = 400
_IMPORTANCE_CELLS = 2**23


class Member(NamedTuple):
    """One term of the model.

    Without a kernel it is linear in its features. With centres, the expert of the
    nearest one predicts a row.
    """

    features: Features
    kernel: Kernel | None
    experts: list[Expert]
    centres: np.ndarray | None = None

    @classmethod
    def of(cls, state: dict[str, Any], device: torch.device) -> Member:
        """Return the member whose `state` this is, ready to predict on a device."""
        experts = [
            Expert(
                _restored(each["landmarks"], device), each["coef"], each["intercept"]
            )
            for each in state["experts"]
        ]
        kernel = state["kernel"] and Kernel.of(state["kernel"], device)
        return cls(features_of(state["features"]), kernel, experts, state["centres"])

    @property
    def state(self) -> dict[str, Any]:
        experts = [
            e._asdict() | {"landmarks": _saved(e.landmarks)} for e in self.experts
        ]
        return {
            "features": vars(self.features),
            "kernel": self.kernel and self.kernel.state,
            "experts": experts,
            "centres": self.centres,
        }

    def times(self, factors: np.ndarray) -> Member:
        """Multiply each target's prediction by a factor."""
        experts = [
            Expert(at, factors * coef, factors * b) for at, coef, b in self.experts
        ]
        return self._replace(experts=experts)

    def cells_per_row(self, X: Any) -> int:
        n_landmarks = 0 if self.kernel is None else len(self.experts[0].coef)
        return self.features.cells_per_row(X) + n_landmarks

    def columns(self, F: Any, expert: Expert) -> Any:
        """Return what an expert's coefficients multiply, given some rows' features."""
        if self.kernel is None:
            return F
        A = points(F, self.kernel.scales.device)
        return self.kernel(A, expert.landmarks).numpy(force=True)

    def __call__(self, X: Any) -> np.ndarray:
        F, first = self.features(X), self.experts[0]
        if self.centres is None or self.kernel is None:
            return self.columns(F, first) @ first.coef + first.intercept
        region = margins(F, self.centres, to_numpy(self.kernel.scales)).argmin(axis=1)
        values = np.empty((len(F), len(first.intercept)))
        for k in np.unique(region):
            rows, expert = region == k, self.experts[k]
            values[rows] = (
                self.columns(F[rows], expert) @ expert.coef + expert.intercept
            )
        return values

    def effects(self, X: Any, rng: np.random.Generator) -> np.ndarray:
        """Return how far the first expert's prediction moves with each column.

        That is the root mean square change when the column takes its value from
        another row, to first order in the features.
        """
        features, (landmarks, coef, _) = self.features, self.experts[0]
        F = features(X)
        if self.kernel is None:
            return np.sqrt(2 * column_moments(F)[1] * np.square(coef).sum(axis=1))
        n = min(F.shape[0], _IMPORTANCE_ROWS, max(_IMPORTANCE_CELLS // F.shape[1], 1))
        device = self.kernel.scales.device
        # The squares of random sums of the targets' changes add up to theirs.
        mixed = rng.choice([-1.0, 1.0], (n, coef.shape[1])) @ coef.T
        A, at = points(F[:n], device), points(landmarks, device)
        gradients = self.kernel.gradients(
            A, at, to_tensor(mixed, device, torch.float64)
        )
        if features.width == len(features.centre):
            return np.sqrt(2 * column_moments(F)[1] * np.square(gradients).mean(axis=0))
        changes = gradients * (F[:n] - as_float64(F[np.arange(1, n + 1) % len(F)]))
        by_column = (
            changes
            @ sparse.eye_array(len(features.centre), format="csr")[features.columns]
        )
        return np.sqrt(np.square(by_column).mean(axis=0))


class KernelModel:
    """The sum of some members. The first is the learned kernel on all rows."""

    def __init__(self, states: list[dict[str, Any]], device: torch.device) -> None:
        self.main, *self.others = (Member.of(state, device) for state in states)
        self.n_targets = len(self.main.experts[0].intercept)

    def cells_per_row(self, X: Any) -> int:
        members = self.main, *self.others
        return max(member.cells_per_row(X) for member in members) + self.n_targets

    def __call__(self, X: Any) -> np.ndarray:
        _, coef, intercept = self.main.experts[0]
        return (self.main(X) if coef.any() else intercept) + self._rest(X)

    def columns(self, X: Any) -> np.ndarray:
        """Return the kernel at the landmarks, then the other members' sum by target."""
        main = self.main
        return np.hstack(
            [main.columns(main.features(X), main.experts[0]), self._rest(X)]
        )

    def _rest(self, X: Any) -> np.ndarray:
        zeros = np.zeros((X.shape[0], self.n_targets))
        return sum((member(X) for member in self.others), zeros)


def dual_coef(states: list[dict[str, Any]]) -> np.ndarray:
    """Return each target's coefficients of `KernelModel.columns`."""
    coef = states[0]["experts"][0]["coef"]
    return np.hstack([coef.T, np.eye(coef.shape[1])])


def _saved(landmarks: Any) -> Any:
    if not sparse.issparse(landmarks):
        return landmarks
    cells = landmarks.data, landmarks.indices, landmarks.indptr
    return {"cells": cells, "shape": landmarks.shape}


def _restored(landmarks: Any, device: torch.device) -> Any:
    if isinstance(landmarks, dict):
        return sparse.csr_array(landmarks["cells"], landmarks["shape"], copy=True)
    return None if landmarks is None else points(landmarks, device)
