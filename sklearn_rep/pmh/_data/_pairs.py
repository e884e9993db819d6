"""Pairs of rows that measure the same thing."""

import numpy as np
from numpy.typing import NDArray

from ._metadata import Codes


def sort_by_group(group: Codes) -> Codes:
    """Return the rows that are in a group, group by group and in row order."""
    rows = np.flatnonzero(group >= 0)
    return rows[np.argsort(group[rows], kind="stable")]


def consecutive(group: Codes) -> NDArray[np.intp]:
    """Pair each row with the next of its group, as an (m, 2) array."""
    rows = sort_by_group(group)
    pairs = np.column_stack([rows[:-1], rows[1:]])
    return pairs[group[rows[:-1]] == group[rows[1:]]]


def find_pairs(group: Codes, domain: Codes | None = None) -> NDArray[np.intp]:
    """Pair the first row of each group with its other rows, as an (m, 2) array.

    With `domain`, only rows of different domains are paired.
    """
    rows = sort_by_group(group)
    _, start, size = np.unique(group[rows], return_index=True, return_counts=True)
    first = np.repeat(rows[start], size)
    paired = first != rows if domain is None else domain[first] != domain[rows]
    return np.column_stack([first[paired], rows[paired]])


def require_pairs(group: Codes, domain: Codes | None = None) -> NDArray[np.intp]:
    """Return the pairs, of which there must be some."""
    pairs = find_pairs(group, domain)
    if len(pairs) == 0:
        where = "" if domain is None else " in another domain"
        raise ValueError(
            f"No row has a partner{where}: sample_group must give one non-negative "
            "value to the rows that measure the same thing. Leave it out if there "
            "are no such rows."
        )
    return pairs
