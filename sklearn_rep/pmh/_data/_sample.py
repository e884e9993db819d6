"""Everything that Sigma is estimated from."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ..._core import (
    Labelled,
    Observations,
    Task,
    check_weights,
    joined_units,
    missing_targets,
)
from ._metadata import Metadata
from ._targets import Targets


class Sample(NamedTuple):
    """The validated rows, labelled or not, with their targets and metadata."""

    X: Any
    targets: Targets
    known: Metadata

    def of_rows(self, rows: np.ndarray) -> Sample:
        targets = self.targets._replace(values=self.targets.values[rows])
        return Sample(self.X[rows], targets, self.known.of_rows(rows))

    def task(self, n_outputs: int) -> Task:
        """Return what a network learns from these rows, which all have a label."""
        known = self.known
        weights = (
            None if known.weights is None else known.weights / known.weights.mean()
        )
        units = np.unique(np.asarray(known.units), return_inverse=True)[1]
        return Task(self.targets.values, n_outputs, weights, units, known.domain)

    def with_copies(self) -> Sample:
        """Give each unlabelled row the target of any labelled row of its group."""
        group, domain = self.known.group, self.known.domain
        if group is None or domain is None:
            return self
        donors = np.flatnonzero((group >= 0) & (domain >= 0))[::-1]
        donor = np.full(max(group.max(), 0) + 2, -1)  # The last is for no group.
        donor[group[donors]] = donors
        donor = np.where(domain < 0, donor[group.clip(min=-1)], -1)
        if (donor < 0).all():
            return self
        values = self.targets.values[np.where(donor < 0, np.arange(len(donor)), donor)]
        domain = np.where(donor < 0, domain, ~domain)
        known = self.known._replace(domain=domain, labelled=Labelled(domain >= 0))
        return Sample(self.X, self.targets._replace(values=values), known)

    def labelled(self) -> Sample:
        """Return the labelled rows, with no copy if they are all."""
        index = self.known.labelled.index
        return self if len(index) == self.X.shape[0] else self.of_rows(index)


def without_missing_targets(
    X: Any, y: np.ndarray, known: Metadata, missing_values: Any = "auto"
) -> tuple[Any, np.ndarray, Metadata]:
    """Leave out the rows whose numeric y holds a code. `y` is the labelled rows'."""
    cells = missing_targets(y, missing_values).reshape(len(y), -1)
    is_code = np.count_nonzero(cells, axis=1) > 0
    if not is_code.any():
        return X, y, known
    if is_code.all():
        raise ValueError("Every labelled row has a code for a missing value in y.")
    rows = np.flatnonzero(~known.labelled.spread(is_code, False))
    return X[rows], y[~is_code], known.of_rows(rows)


def with_weights(known: Metadata, sample_weight: Any) -> Metadata:
    """Validate the weights, of which some labelled row must have one above 0."""
    if sample_weight is None:
        return known
    weights = check_weights(sample_weight, np.empty((known.labelled.n_rows, 0)))
    if not known.require_labelled().rows(weights).any():
        raise ValueError("sample_weight is zero for all the labelled rows.")
    return known._replace(weights=weights)


def without_weightless(
    X: Any, y: np.ndarray, known: Metadata
) -> tuple[Any, np.ndarray, Metadata]:
    """Leave out the rows of weight 0. `y` is the labelled rows'."""
    if known.weights is None or known.weights.all():
        return X, y, known
    rows = np.flatnonzero(known.weights)
    return X[rows], y[known.labelled.rows(known.weights) > 0], known.of_rows(rows)


def observed(data: Sample, factors: np.ndarray | None) -> Sample:
    """Find the units of labelled rows, and weigh each class by any `factors`.

    The rows of a group are one unit. Without groups, copies are merged into a weight.
    """
    X, targets, known = data
    keeps_rows = known.group is not None
    factors = None if factors is None else factors[targets.values]
    found = Observations.of(
        X, targets.values, known.weights, factors, keeps_rows=keeps_rows
    )
    weights, units = found.weights, found.units
    # The total stays, as a given alpha is set against it.
    total = known.row_weights.sum()
    if weights is not None or total != len(units):
        weights = np.full(len(units), total / len(units)) * (
            1 if weights is None else weights
        )
    if found.rows is not None:
        targets = targets._replace(values=found.take(targets.values))
        X, known = found.take(X), known.of_rows(found.rows)
    if known.group is not None:
        units = joined_units(units, known.group)
    return Sample(X, targets, known._replace(weights=weights, units=units))
