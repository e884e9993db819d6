"""Named tuples whose fields have a first axis over the groups, or are None."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor

Table = TypeVar("Table", bound=tuple[Any, ...])


def by_field(function: Callable[..., Any], *tables: Table) -> Table:
    """Return a table of `function` of the tables' fields, also in nested tables."""

    def apply(first: Any, *others: Any) -> Any:
        if isinstance(first, tuple):
            return by_field(function, first, *others)
        return None if first is None else function(first, *others)

    kind: Any = type(tables[0])
    return tuple.__new__(kind, map(apply, *tables))


def take(table: Table, groups: Any) -> Table:
    if isinstance(groups, slice):
        return by_field(lambda values: values[groups], table)
    return by_field(lambda values: values.index_select(0, groups), table)


def joined(tables: Sequence[Table], cat: Callable[..., Any] = torch.cat) -> Table:
    return tables[0] if len(tables) == 1 else by_field(lambda *a: cat(a), *tables)


def where(mask: Tensor, table: Table, other: Table) -> Table:
    """Return the groups in `mask` from the first table, and the rest from the other."""
    if (count := int(mask.sum())) in (0, len(mask)):
        return table if count else other
    return by_field(
        lambda a, b: a.where(mask.view(-1, *[1] * (a.ndim - 1)), b), table, other
    )
