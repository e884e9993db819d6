"""A matrix that is read by blocks of rows, and never held whole: a Dask array."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from sklearn.utils import assert_all_finite

# The most that is held of rows from all over the matrix, which cost a pass to collect.
HELD_BYTES = 2**28
# Smaller blocks are read several at a time, or Dask's scheduling would take the time.
_MIN_BLOCK_BYTES = 2**25


def is_dask_array(data: Any) -> bool:
    """Tell whether `data` is one, without importing Dask."""
    module = sys.modules.get("dask.array")
    return module is not None and isinstance(data, module.Array)


class Blocks:
    """What a validated X needs of an array: a shape, a dtype, and rows by index.

    `read(i)` gives the rows from ``starts[i]`` to ``starts[i + 1]``. The last block is
    kept, so reading in order reads each once. Indexing gives an array, or `Blocks`
    again if that would be too large to hold.
    """

    ndim = 2
    _held_index: np.ndarray

    def __init__(
        self, read: Callable[[int], np.ndarray], starts: Any, width: int, dtype: Any
    ) -> None:
        self._read = read
        self._starts = np.asarray(starts)
        self.shape = int(self._starts[-1]), width
        self.dtype = np.dtype(dtype)
        self._last: dict[int, np.ndarray] = {}
        self._drop_held()

    @classmethod
    def of_dask(cls, array: Any, allow_nan: bool) -> Blocks:
        """Wrap a matrix of known shape. A block is checked when it is first read."""
        row_bytes = array.shape[1] * array.dtype.itemsize
        starts = [0]
        for end in itertools.accumulate(array.chunks[0]):
            is_enough = (end - starts[-1]) * row_bytes >= _MIN_BLOCK_BYTES
            if end > starts[-1] and (is_enough or end == len(array)):
                starts.append(end)
        checked = set()

        def read(i: int) -> np.ndarray:
            block = array[starts[i] : starts[i + 1]].compute()
            if np.ma.is_masked(block) and array.dtype.kind != "f":
                raise ValueError("A Dask array with masked cells must hold floats.")
            if np.ma.is_masked(block):
                block = block.filled(np.nan)
            block = np.asarray(block, array.dtype)
            if i not in checked:
                assert_all_finite(block, allow_nan=allow_nan, input_name="X")
                checked.add(i)
            return block

        return cls(read, starts, array.shape[1], array.dtype)

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.asarray(self._gather(np.arange(len(self))), dtype)

    @property
    def most_held(self) -> int:
        """The number of rows that may be held."""
        return max(1, HELD_BYTES // (self.shape[1] * self.dtype.itemsize))

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, tuple):  # X[:, columns]
            rows, columns = key
            narrow = self.mapped(lambda x: x[:, columns], len(columns), self.dtype)
            return narrow[rows]
        if isinstance(key, slice):
            index = np.arange(*key.indices(len(self)))
        else:
            index = np.flatnonzero(key) if key.dtype == bool else key
        if len(index) <= self.most_held:
            return self._gather(index)
        size = max(1, self.most_held * _MIN_BLOCK_BYTES // HELD_BYTES)
        return Blocks(
            lambda i: self._gather(index[i * size : (i + 1) * size]),
            [*range(0, len(index), size), len(index)],
            self.shape[1],
            self.dtype,
        )

    def mapped(self, function: Callable[..., Any], width: int, dtype: Any) -> Blocks:
        """Return the matrix whose blocks are a function of these."""
        return Blocks(lambda i: function(self._read(i)), self._starts, width, dtype)

    def hold(self, index: np.ndarray) -> None:
        """Collect these rows in one pass, for many small reads among them."""
        index = np.unique(index)[: self.most_held]
        if places_among(self._held_index, index) is None:
            self._drop_held()
            self._held, self._held_index = self._gather(index), index

    def _drop_held(self) -> None:
        self._held = np.empty((0, self.shape[1]), self.dtype)
        self._held_index = np.empty(0, np.intp)

    def _gather(self, index: np.ndarray) -> np.ndarray:
        if (places := places_among(self._held_index, index)) is not None:
            return self._held[places]
        numbers = self._starts.searchsorted(index, side="right") - 1
        if len(index) and numbers.min() == numbers.max():
            return self._rows_of(numbers[0], index)
        rows = np.empty((len(index), self.shape[1]), self.dtype)
        order = np.argsort(numbers, kind="stable")
        for part in np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1):
            if len(part):
                rows[part] = self._rows_of(numbers[part[0]], index[part])
        return rows

    def _rows_of(self, number: int, index: np.ndarray) -> np.ndarray:
        if number not in self._last:
            self._last = {}  # Its memory is free before the next block is read.
            self._last = {number: self._read(number)}
        return self._last[number].take(index - self._starts[number], axis=0)


def places_among(known: np.ndarray, index: np.ndarray) -> np.ndarray | None:
    """Return where some rows are in the rising `known`, or None if one is not there."""
    if not len(known):
        return None
    places = known.searchsorted(index).clip(max=len(known) - 1)
    return places if (known[places] == index).all() else None


def keep_at_hand(X: Any, index: np.ndarray) -> None:
    """Say that these rows of a validated X will be read often, in any order."""
    if isinstance(X, Blocks):
        X.hold(index)


def read_ahead(
    X: Any,
    batches: Iterator[Any],
    n_steps: int,
    rows_of: Callable[[Any], Any] = np.asarray,
) -> Iterator[Any]:
    """Return `batches`. Of `Blocks`, one pass collects the rows of as many as fit."""
    if not isinstance(X, Blocks):
        return batches
    if len(X) > X.most_held:
        return _by_passes(X, itertools.islice(batches, n_steps), rows_of)
    X.hold(np.arange(len(X)))
    return batches


def _by_passes(
    X: Blocks, batches: Iterator[Any], rows_of: Callable[[Any], Any]
) -> Iterator[Any]:
    queue: list[Any] = []
    wanted, n_wanted = np.zeros(len(X), bool), 0
    for batch in batches:
        rows = np.unique(rows_of(batch))
        if n_wanted + len(rows) > X.most_held:
            X.hold(np.flatnonzero(wanted))
            yield from queue
            queue, wanted[:], n_wanted = [], False, 0
        n_wanted += int((~wanted[rows]).sum())
        wanted[rows] = True
        queue.append(batch)
    X.hold(np.flatnonzero(wanted))
    yield from queue
