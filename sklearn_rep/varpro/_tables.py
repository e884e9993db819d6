"""Named tuples whose fields have a first axis over the groups, or are None.

A field that runs along the rows is a tensor on the device. The others are arrays.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from .._core import sent, to_arrays

Table = TypeVar("Table", bound=tuple[Any, ...])


def by_field(function: Callable[..., Any], *tables: Table) -> Table:
    """Return a table of `function` of the tables' fields, also in nested tables."""

    def apply(first: Any, *others: Any) -> Any:
        if isinstance(first, tuple):
            return by_field(function, first, *others)
        return None if first is None else function(first, *others)

    kind: Any = type(tables[0])
    return tuple.__new__(kind, map(apply, *tables))


def beside(values: np.ndarray, like: Tensor) -> Tensor:
    """Return an array as a tensor on another's device. On a CPU they share memory."""
    tensor = torch.from_numpy(values)
    return tensor if like.is_cpu else sent(tensor, like.device)


def on_host(*values: Any) -> list[Any]:
    """Return these values with the tensors among them as arrays, read together."""
    tensors = [value for value in values if isinstance(value, Tensor)]
    arrays = iter(to_arrays(*tensors))
    return [next(arrays) if isinstance(value, Tensor) else value for value in values]


def rows_of(values: Any, groups: Any) -> Any:
    """Return the groups of a slice or of an array of indices."""
    if isinstance(groups, slice):
        return values[groups]
    if isinstance(values, Tensor):
        return values.index_select(0, beside(groups, values))
    return values.take(groups, 0)


def take(table: Table, groups: Any) -> Table:
    return by_field(lambda values: rows_of(values, groups), table)


def joined(tables: Sequence[Table]) -> Table:
    def join(*parts: Any) -> Any:
        return (torch.cat if isinstance(parts[0], Tensor) else np.concatenate)(parts)

    return tables[0] if len(tables) == 1 else by_field(join, *tables)


def where(mask: np.ndarray, table: Table, other: Table) -> Table:
    """Return the groups in `mask` from the first table, and the rest from the other."""
    if (count := np.count_nonzero(mask)) in (0, len(mask)):
        return table if count else other

    def choose(a: Any, b: Any) -> Any:
        marks = mask.reshape(-1, *[1] * (a.ndim - 1))
        if isinstance(a, Tensor):
            return a.where(beside(marks, a), b)
        return np.where(marks, a, b)

    return by_field(choose, table, other)
