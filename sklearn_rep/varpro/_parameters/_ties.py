"""Entries that follow others in their group, and those that the groups share."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from .._tables import beside


class Ties(NamedTuple):
    """Each entry is ``factor * source + offset``. One that is not tied is its source.

    No source follows another entry. Methods take arrays or tensors.
    """

    sources: np.ndarray
    factors: np.ndarray
    offsets: np.ndarray

    @property
    def follows(self) -> np.ndarray:
        return self.sources != np.arange(len(self.sources))

    def like(self, values: Any) -> Any:
        if isinstance(values, Tensor):
            return tuple(beside(part, values) for part in self)
        return self

    def imposed(self, values: Any) -> Any:
        """Set the tied entries on the last axis from their sources."""
        sources, factors, offsets = self.like(values)
        return values[..., sources] * factors + offsets

    def reversed(self, values: np.ndarray) -> np.ndarray:
        """Meet the ties by setting each source from an entry that follows it."""
        values, follows = values.copy(), self.follows
        implied = (values - self.offsets) / self.factors
        values[..., self.sources[follows]] = implied[..., follows]
        return self.imposed(values)

    def gathered(self, rows: Tensor) -> Tensor:
        """Add each row of derivatives, on the axis before the last, to its source's."""
        sources, factors, _ = self.like(rows)
        return rows.new_zeros(rows.shape).index_add_(
            -2, sources, rows * factors[:, None].to(rows.dtype)
        )

    def among(self, entries: np.ndarray) -> Ties | None:
        """Return any ties of some sorted entries, which hold their own sources."""
        sources, factors, offsets = (part[entries] for part in self)
        own = Ties(entries.searchsorted(sources), factors, offsets)
        return own if own.follows.any() else None


class Links(NamedTuple):
    """The numbers that all groups share. Each is the coefficient of a term in an entry.

    A shared entry has one term, which is 1 in every group. A trend has several.
    """

    entries: np.ndarray  # of theta, (q,)
    terms: np.ndarray  # (n_groups, q)

    def marks(self, size: int) -> np.ndarray:
        """Mark the linked entries of theta."""
        return np.bincount(self.entries, minlength=size) > 0

    def slopes(self, size: int) -> np.ndarray:
        """Return each group's derivative of theta by the numbers, (n_groups, p, q)."""
        return self.terms[:, None] * (np.arange(size)[:, None] == self.entries)

    def numbers(self, theta: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the numbers that come nearest to each group's theta."""
        numbers = np.zeros(len(self.entries))
        for entry in np.unique(self.entries):
            own, root = self.entries == entry, np.sqrt(weights[:, entry])
            rows = self.terms[:, own] * root[:, None]
            values = np.where(root > 0, theta[:, entry] * root, 0.0)
            numbers[own] = np.linalg.lstsq(rows, values, rcond=None)[0]
        return numbers

    def imposed(self, theta: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        """Set the linked entries of each group from the numbers."""
        size = theta.shape[1]
        return np.where(self.marks(size), self.slopes(size) @ numbers, theta)
