"""What a network is to learn, and which rows each of its members is judged on."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from .._data._folds import deal_folds

# The share of a class that has no weight, and so is never predicted.
_LEAST_PRIOR = 1e-30


@dataclass(frozen=True)
class Task:
    """A class number or a row of standardised targets for each training row."""

    values: np.ndarray
    n_outputs: int
    weights: np.ndarray | None  # with a mean of 1
    units: np.ndarray  # the rows of one are held out together
    domains: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.values)

    @property
    def are_classes(self) -> bool:
        return self.values.ndim == 1

    @cached_property
    def row_weights(self) -> np.ndarray:
        return np.ones(len(self)) if self.weights is None else self.weights

    @cached_property
    def priors(self) -> np.ndarray:
        """Each class's share of the weight."""
        totals = np.bincount(self.values, self.row_weights, self.n_outputs)
        return (totals / totals.sum()).clip(min=_LEAST_PRIOR)

    @property
    def baseline(self) -> np.ndarray:
        """The outputs of the best constant model, to which a network adds."""
        return np.log(self.priors) if self.are_classes else np.zeros(self.n_outputs)

    def of_rows(self, rows: np.ndarray) -> Self:
        """Return the task of some rows, which may repeat."""
        weights = None if self.weights is None else self.weights[rows]
        return type(self)(
            self.values[rows],
            self.n_outputs,
            None if weights is None else weights / weights.mean(),
            np.unique(self.units[rows], return_inverse=True)[1],
            None if self.domains is None else self.domains[rows],
        )

    def columns(self, rows: np.ndarray | slice) -> np.ndarray:
        """Return some rows' targets, with a column of 0 and 1 for each class."""
        if not self.are_classes:
            return self.values[rows]
        return 1.0 * (self.values[rows, None] == np.arange(self.n_outputs))


class Split(NamedTuple):
    """For each row, the member that does not train on it, or -1."""

    members: np.ndarray
    n_members: int

    @classmethod
    def of(
        cls, task: Task, n_members: int, fraction: float, rng: np.random.Generator
    ) -> Self:
        """Give each member its own `fraction` of the units, as far as they go round.

        Each gets its share of every domain, and of every class or range of y.
        """
        classes = task.values if task.are_classes else np.zeros(len(task), np.intp)
        keys = [task.values if task.are_classes else task.values[:, 0]]
        keys += [] if task.domains is None else [task.domains]
        places = deal_folds(task.units, classes, len(task), rng, keys)
        members = (places * fraction + 1e-9) % 1 // fraction
        is_held_out = (places >= 0) & (members < n_members) & (task.row_weights > 0)
        if n_members == 1 and not task.row_weights[~is_held_out].any():
            is_held_out[:] = False
        return cls(np.where(is_held_out, members, -1).astype(np.intp), n_members)

    @classmethod
    def none(cls, n_rows: int, n_members: int) -> Self:
        """Return the split that holds out no row."""
        return cls(np.full(n_rows, -1), n_members)

    @property
    def held_out(self) -> np.ndarray:
        return np.flatnonzero(self.members >= 0)

    @property
    def training(self) -> np.ndarray:
        """The rows that some member trains on."""
        return np.flatnonzero((self.members < 0) | (self.n_members > 1))
