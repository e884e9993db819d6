"""The linear model that competes with a network, on the same held-out rows."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from .._data._chunks import row_slices
from .._data._rows import Rows
from .._random import Random
from ._task import Split, Task

# Wider rows are reduced to so many principal axes, of at most so many cells.
_AXES = 300
_AXES_CELLS = 2**22
# The penalties tried, for columns of mean variance 1. They reach far down, as spectra
# have their signal in very weak directions.
_RIDGES = np.logspace(-9, 2, 23)


class LinearPenalty(NamedTuple):
    """What a method adds to the loss of a linear model with a row of weights an output.

    `value` is exact. The fit minimises ``|w factor^T|^2 + sum(white w^2)`` for it.
    """

    factor: np.ndarray
    white: np.ndarray
    value: Callable[[np.ndarray], float]


class LinearModel(NamedTuple):
    """A map from preprocessed rows to what is added to the baseline."""

    weight: np.ndarray
    bias: np.ndarray


class RidgePath:
    """Ridge regressions of a task, on all rows or without those of a member.

    A class's indicator is divided by its share. The outputs are then the scores of a
    linear discriminant, up to a factor.
    """

    def __init__(
        self, rows: Rows, task: Task, penalty: LinearPenalty | None, random: Random
    ) -> None:
        self.rows, self.task, self.penalty = rows, task, penalty
        n_axes = max(1, min(_AXES, _AXES_CELLS // rows.width))
        self.space = rows.preprocessor.with_pca(rows.source, n_axes, random)
        is_reduced = self.space is not rows.preprocessor
        axes: Any = self.space.projection if is_reduced else np.eye(rows.width)
        self.axes: np.ndarray = axes
        self.extra = np.zeros((self.space.width,) * 2)
        if penalty is not None:  # The loss is half of the squared error.
            factor, white = penalty.factor @ self.axes, penalty.white
            self.extra = 2 * (factor.T @ factor + self.axes.T * white @ self.axes)
        self.moments: Any = sum(
            self._moments(z, part) for part, z in self.space.chunks(rows.source)
        )

    @staticmethod
    def takes(rows: Rows) -> bool:
        """Tell whether these rows are narrow enough."""
        return rows.width <= _AXES_CELLS

    def held_out(self, split: Split) -> tuple[float, np.ndarray]:
        """Return the best penalty, and the outputs of the held-out rows under it."""
        index, width = split.held_out, self.space.cells_per_row(self.rows.source)
        members = split.members[index]

        def parts() -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
            """Yield a member, places among the held-out rows, and those rows."""
            for chunk in row_slices(len(index), width):
                Z = self.space(self.rows.raw(index[chunk]))
                for member in np.unique(members[chunk]):
                    own = np.flatnonzero(members[chunk] == member)
                    yield member, chunk.start + own, Z[own]

        folds: dict[int, Any] = defaultdict(int)
        for member, places, Z in parts():
            folds[member] += self._moments(Z, index[places])
        errors = np.zeros(len(_RIDGES))
        for moments in folds.values():
            weights = map(self._path(self.moments - moments), _RIDGES)
            gram, products = np.hsplit(moments.copy(), [len(moments)])
            gram[:-1, :-1] += gram[-1, -1] * self.extra
            errors += [np.vdot(w, gram @ w - 2 * products) for w in weights]
        ridge = float(_RIDGES[errors.argmin()])
        best = {
            member: self._as_outputs(self._path(self.moments - moments)(ridge))
            for member, moments in folds.items()
        }
        outputs = np.empty((len(index), self.task.n_outputs))
        for member, places, Z in parts():
            outputs[places] = Z @ best[member][:-1] + best[member][-1]
        return ridge, outputs

    def model(self, ridge: float) -> LinearModel:
        """Return the fit on all rows."""
        w = self._as_outputs(self._path(self.moments)(ridge))
        return LinearModel((self.axes @ w[:-1]).T, w[-1])

    def penalty_at(self, ridge: float) -> float:
        """Return the method's penalty on that fit."""
        return self.penalty.value(self.model(ridge).weight) if self.penalty else 0.0

    def _moments(self, Z: np.ndarray, rows: np.ndarray | slice) -> np.ndarray:
        """Return the products of Z and a constant with themselves and the targets."""
        Z = np.column_stack([Z, np.ones(len(Z))])
        weighted = Z.T * self.task.row_weights[rows]
        return np.hstack([weighted @ Z, weighted @ self.task.columns(rows)])

    def _path(self, moments: np.ndarray) -> Callable[[float], np.ndarray]:
        """Return a function from a penalty to the weights, with the intercepts last."""
        width = len(moments) - 1
        moments = moments / max(moments[-1, width], 1e-300)
        centred = moments[:-1] - np.outer(moments[:-1, width], moments[-1])
        values, vectors = np.linalg.eigh(centred[:, :width] + self.extra)
        rotated = vectors.T @ centred[:, width + 1 :]

        def weights(ridge: float) -> np.ndarray:
            w = vectors @ (rotated / (values.clip(min=0)[:, None] + ridge))
            return np.vstack([w, moments[-1, width + 1 :] - moments[-1, :width] @ w])

        return weights

    def _as_outputs(self, w: np.ndarray) -> np.ndarray:
        if not self.task.are_classes:
            return w
        w = w / self.task.priors
        return w - w.mean(axis=1, keepdims=True)
