"""The fitted map from X to the matrix that a method works on, and the way back."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from .._data._blocks import Blocks
from .._data._chunks import as_float64, dense_chunks, row_slices
from .._data._validation import check_dense_size, output_dtype
from .._data._views import augmented
from ._cells import chunks, of_columns
from ._codes import Codes
from ._encoding import Cells, Encoding
from ._frame import Column, Frame
from ._numbers import Numbers
from ._spread import KNEE

RowFunction = Callable[[np.ndarray, np.random.Generator], np.ndarray]


@dataclass(frozen=True, eq=False)
class Table:
    """Turns a validated X into a finite matrix. A saved model holds its `state`.

    The matrix begins with the `valued` columns of X, in their own units. Those that
    `numbers` adds follow, then each column's cycles and levels. A complete numeric X
    without far cells is its own matrix.
    """

    n_features: int
    valued: np.ndarray
    numbers: Numbers
    # One for each column of X, or none if all are plain numbers.
    encodings: list[Encoding] = field(default_factory=list)
    words: list[str] = field(default_factory=list)  # those that mean "missing"
    # What to divide each column of the matrix by, or None for one scale for all. A
    # constant column has infinity.
    units: np.ndarray | None = None
    is_of_one_kind: bool = True  # as pixels are, but for any strays in `units`
    takes_missing: bool = True  # and text
    had_missing: bool = False  # in the training rows

    @classmethod
    def plain(cls, n_features: int) -> Table:
        """Return the table that takes complete numbers, and changes nothing."""
        codes = Codes.everywhere(np.empty(0), n_features)
        numbers = Numbers(np.zeros(n_features), codes.values, codes.bounds)
        return cls(n_features, np.arange(n_features), numbers, takes_missing=False)

    @classmethod
    def of(cls, state: dict[str, Any]) -> Table:
        """Return the table whose `state` this is."""
        numbers = Numbers(**state["numbers"])
        encodings = [Encoding(**each) for each in state["encodings"]]
        parts: dict[str, Any] = {"numbers": numbers, "encodings": encodings}
        return cls(**state | parts)

    @property
    def state(self) -> dict[str, Any]:
        state = {f.name: getattr(self, f.name) for f in fields(self)}
        encodings = [encoding.state for encoding in self.encodings]
        return state | {"numbers": self.numbers.state, "encodings": encodings}

    @cached_property
    def owners(self) -> np.ndarray:
        """For each column of the matrix, the column of X that it stems from."""
        widths = np.array([encoding.width for encoding in self.encodings], np.intp)
        added = np.repeat(np.arange(len(widths)), widths)
        return np.append(self.valued[self.numbers.owners], added)

    @property
    def width(self) -> int:
        """The number of columns of the matrix."""
        return len(self.owners)

    @property
    def keeps_columns(self) -> bool:
        """Whether the matrix has just the columns of X."""
        return self.width == len(self.valued) == self.n_features

    @property
    def is_plain(self) -> bool:
        """Whether the training rows were their own matrix."""
        return self.keeps_columns and not (self.had_missing or len(self.numbers.far))

    def __call__(self, X: Any) -> Any:
        """Return the matrix of a validated X: dense, CSR or `Blocks`, as X is."""
        if self.encodings or isinstance(X, Frame):
            frame = as_frame(X)
            encodings = self.encodings or [Encoding()] * self.n_features
            pairs = zip(encodings, frame.columns, strict=True)
            return self.of_cells([e.read(c, self.words) for e, c in pairs], X.shape[0])
        return self.of_values(of_columns(X, self.valued))

    def of_values(self, X: Any) -> Any:
        """Return the matrix, given the `valued` columns of a numeric X."""
        numbers, dtype = self.numbers, output_dtype(X)
        if isinstance(X, Blocks):
            if X.dtype.itemsize == 1 and numbers.leaves_alone(_every_byte(X)):
                return X
            return X.mapped(
                lambda block: self.of_values(block).astype(dtype, copy=False),
                self.width,
                dtype,
            )
        X = with_zeros_stored(X, numbers.code_values)
        if numbers.leaves_alone(X):
            return X
        if sparse.issparse(X):
            return sparse.vstack([numbers(c) for _, c in chunks(X)], "csr", dtype)
        matrix = np.empty((X.shape[0], self.width), dtype)
        for rows, chunk in chunks(X):
            matrix[rows] = numbers(chunk)
        return matrix

    def of_cells(self, cells: list[Cells], n_rows: int) -> np.ndarray:
        """Return the matrix, given each column's cells."""
        matrix = np.zeros((n_rows, self.width))
        n_numbers = len(self.numbers.owners)
        values = Values([cells[j].values for j in self.valued], n_rows)
        for rows in row_slices(n_rows, self.width):
            part, start = matrix[rows], n_numbers
            part[:, :n_numbers] = self.numbers(values[rows])
            for encoding, own in zip(self.encodings, cells, strict=False):
                encoding.write(own, rows, part[:, start : start + encoding.width])
                start += encoding.width
            if self.numbers.flag != 1:
                part[:, n_numbers:] *= self.numbers.flag
        return matrix

    def far_rows(self, matrix: Any) -> np.ndarray:
        """Return a mask of the rows of the matrix in which a cell was clipped."""
        numbers = self.numbers
        centre, knee = numbers.centre[numbers.far], KNEE * numbers.far_reach
        mask = np.zeros(matrix.shape[0], bool)
        if len(numbers.far):
            for rows, cells in dense_chunks(of_columns(matrix, numbers.far)):
                mask[rows] = (np.abs(cells - centre) > knee).any(axis=1)
        return mask

    def totals(self, values: np.ndarray) -> np.ndarray:
        """Sum the entries of the matrix's columns, on the last axis, by column of X."""
        totals = np.zeros((self.n_features, *values.shape[:-1][::-1]))
        np.add.at(totals, self.owners, values.T)
        return totals.T

    def of_numbers(self, values: np.ndarray) -> np.ndarray:
        """Return the entries, on the last axis, of X's numbers, and 0 for the rest."""
        if self.keeps_columns:
            return values
        result = np.zeros((*values.shape[:-1], self.n_features), values.dtype)
        result[..., self.valued] = values[..., : len(self.valued)]
        return result

    def weights(self, weights: np.ndarray) -> np.ndarray:
        """Return linear weights of the matrix, on the last axis, by column of X.

        A number has its slope among its ordinary cells. A column of levels has no one
        slope, and gets the root sum of the squares of its levels' weights.
        """
        result = self.of_numbers(weights)
        if self.encodings:
            sizes = np.sqrt(self.totals(np.square(weights)))
            has_value = np.isin(np.arange(self.n_features), self.valued)
            result = np.where(has_value, result, sizes)
        return result

    def in_user_units(self, function: RowFunction) -> RowFunction:
        """Turn a function of float64 rows of X into one of rows of the matrix.

        It sees every number whole, a missing cell filled, and 0 in the place of text.
        """
        if self.keeps_columns:
            return function
        numbers, m = self.numbers, len(self.valued)
        excess = slice(m, m + len(numbers.split))

        def changed(matrix: np.ndarray, rng: np.random.Generator) -> np.ndarray:
            if self.width < self.n_features:
                whole = sparse.coo_array((len(matrix), self.n_features))
                check_dense_size(whole, len(matrix), "An augmentation")
            matrix = as_float64(matrix)
            matrix[:, numbers.split] += matrix[:, excess] / numbers.excess_factors
            values = augmented(function, self.of_numbers(matrix), rng)[:, self.valued]
            matrix[:, :m], taken = numbers.clipped(values)
            matrix[:, excess] = numbers.scaled_excess(taken)
            return matrix

        return changed

    def within(self, columns: np.ndarray) -> Table:
        """Return the table of some columns of X, in rising order.

        Its matrix has the columns that those own here, in the same order.
        """
        is_kept = np.isin(self.valued, columns)
        units = self.units
        return replace(
            self,
            n_features=len(columns),
            valued=columns.searchsorted(self.valued[is_kept]),
            numbers=self.numbers.within(is_kept),
            encodings=[self.encodings[j] for j in columns] if self.encodings else [],
            units=None if units is None else units[np.isin(self.owners, columns)],
        )

    def only_filling(self) -> Table:
        """Return one that keeps every column as it is, but for its missing cells.

        Each column of X must have a value.
        """
        numbers, valued = self.numbers, self.valued
        centre = np.zeros(self.n_features)
        bounds = np.repeat([[-np.inf], [np.inf]], self.n_features, axis=1)
        centre[valued], bounds[:, valued] = numbers.centre, numbers.code_bounds
        numbers = Numbers(
            centre,
            numbers.code_values,
            bounds,
            modelled=valued[numbers.modelled],
            moments=numbers.moments,
            axes=numbers.axes,
        )
        return replace(
            self,
            valued=np.arange(self.n_features),
            numbers=numbers,
            encodings=[Encoding(e.kind, e.has_words) for e in self.encodings],
            units=None,
        )

    def filling_from(self, columns: np.ndarray) -> Table:
        """Return one that fills missing cells from these columns of X alone."""
        numbers, is_kept = self.numbers, np.isin(self.valued, columns)
        own = numbers.within(is_kept)
        modelled = np.flatnonzero(is_kept)[own.modelled]
        numbers = replace(
            numbers, modelled=modelled, moments=own.moments, axes=own.axes
        )
        return replace(self, numbers=numbers)


class Values:
    """Some float64 columns as a matrix whose rows are joined when they are read."""

    def __init__(self, columns: Iterable[Any], n_rows: int) -> None:
        self.columns = list(columns)
        self.shape = n_rows, len(self.columns)

    def __getitem__(self, rows: Any) -> np.ndarray:
        if not self.columns:
            return np.empty(self.shape)[rows]
        return np.array([column[rows] for column in self.columns]).T.copy()


def as_frame(X: Any) -> Frame:
    """Return a validated X as a `Frame`."""
    if isinstance(X, Frame):
        return X
    return Frame([Column(j, "number", x) for j, x in enumerate(as_float64(X).T)])


def with_zeros_stored(X: Any, codes: np.ndarray | None) -> Any:
    """Make a sparse X dense if its zeros are missing cells."""
    if codes is None or not sparse.issparse(X) or codes.all():
        return X
    check_dense_size(X, X.shape[0], "missing_values=0")
    return X.toarray()


def _every_byte(X: Any) -> np.ndarray:
    values = np.arange(256, dtype=np.uint8).astype(X.dtype)
    return np.broadcast_to(values[:, None], (256, X.shape[1]))
