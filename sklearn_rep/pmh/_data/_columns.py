"""The scaled columns in which Sigma is estimated, and the ways to and from X.

A `Table` turns X into a matrix. Where its columns have scales of their own, they are
divided by them, so that no estimate depends on a column's unit. What the user gives or
reads is in the units of X, and passes through here.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from ..._core import Table, as_float64, check_dense_size

# A size that is the same for all columns, or one for each.
Sizes = Any


class Columns:
    """The map between displacements of X and those of a table's scaled matrix.

    A number moves its own column of the matrix, which is exact unless the cell is far.
    It moves no level, and no mark of a missing cell.
    """

    def __init__(self, table: Table) -> None:
        self.table = table
        self.n_numbers = len(table.valued)
        self.is_scaled = table.units is not None
        # A constant column keeps its unit, so that the map has an inverse.
        self.gains: Sizes = 1.0
        if table.units is not None:
            self.gains = 1 / np.where(np.isinf(table.units), 1, table.units)

    @property
    def is_selection(self) -> bool:
        """Whether the scaled columns are just some or all of those of X."""
        return not self.is_scaled and self.table.width == self.n_numbers

    @cached_property
    def used(self) -> np.ndarray:
        """The columns of X that the matrix stems from."""
        is_whole = self.table.width == self.n_numbers
        return self.table.valued if is_whole else np.unique(self.table.owners)

    def scaled(self, matrix: Any) -> Any:
        """Return the scaled matrix. A dense one is not copied."""
        if not self.is_scaled:
            return matrix
        if sparse.issparse(matrix):
            return sparse.csr_array(matrix @ sparse.diags_array(self.gains))
        if not isinstance(matrix, np.ndarray):  # It is read by blocks.
            return matrix.mapped(lambda x: x * self.gains, matrix.shape[1], np.float64)
        return _Scaled(matrix, self.gains)

    def from_user(self, rows: np.ndarray) -> np.ndarray:
        """Return displacements of X, on the last axis, in the scaled columns."""
        if self.table.keeps_columns:
            return rows * self.gains
        return self.padded(rows[..., self.table.valued]) * self.gains

    def size_from_user(self, size: float) -> Sizes:
        """Return a deviation of every number of X as those of the scaled columns."""
        if self.is_selection:
            return size
        return self.padded(np.full(self.n_numbers, size)) * self.gains

    def padded(self, numbers: np.ndarray) -> np.ndarray:
        """Follow the entries of the numbers with zeros for the other columns."""
        result = np.zeros((*numbers.shape[:-1], self.table.width))
        result[..., : self.n_numbers] = numbers
        return result

    def to_user(self, rows: np.ndarray) -> np.ndarray:
        """Return scaled displacements, on the last axis, in the `used` columns of X.

        A column of text has no unit, and gets the length of its levels' displacement.
        """
        if self.is_selection:
            return rows
        return self.table.within(self.used).weights(rows / self.gains)

    def size_to_user(self, size: Sizes) -> Sizes:
        """Return the deviations of the scaled columns as those of all columns of X."""
        if not self.is_scaled and np.ndim(size) == 0:
            return size
        return self.expanded(self.to_user(np.broadcast_to(size, self.table.width)))

    def expanded(self, rows: np.ndarray) -> np.ndarray:
        """Place entries of the `used` columns, on the last axis, among all of X."""
        if len(self.used) == self.table.n_features:
            return rows
        result = np.zeros((*rows.shape[:-1], self.table.n_features))
        result[..., self.used] = rows
        return result

    def user_rows(self, matrix: Any, who: str) -> np.ndarray:
        """Return the matrix as float64 rows of X, with 0 in the place of text."""
        table, n_rows = self.table, matrix.shape[0]
        if sparse.issparse(matrix) or table.width < table.n_features:
            check_dense_size(sparse.coo_array((n_rows, table.n_features)), n_rows, who)
        rows, numbers = as_float64(matrix), table.numbers
        excess = rows[:, self.n_numbers :][:, : len(numbers.split)]
        rows[:, numbers.split] += excess / numbers.excess_factors
        return table.of_numbers(rows)

    def on_numbers(self, function: Any) -> Any:
        """Make a function of the numbers alone, in their units, take the matrix."""
        n = self.n_numbers
        if self.table.width == n:
            return function
        # The table's own method would pass every column of X, the empty ones too.
        numbers = replace(self.table, n_features=n, valued=np.arange(n))
        return numbers.in_user_units(function)


class _Scaled:
    """A dense matrix whose columns are multiplied as its rows are read."""

    def __init__(self, matrix: Any, gains: np.ndarray) -> None:
        self.matrix = matrix
        self.gains = gains
        self.shape = matrix.shape

    def __getitem__(self, index: Any) -> np.ndarray:
        columns = index[1] if isinstance(index, tuple) else slice(None)
        return as_float64(self.matrix[index]) * self.gains[columns]
