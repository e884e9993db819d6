"""A selection among the columns of the matrix, in terms of the columns of X."""

from typing import Any

import numpy as np

from .._core import Table
from ._lda._columns import number_groups


class Selection:
    """The groups that are kept or dropped as one: a user's, or else X's columns.

    A column of X may own several of the matrix, as text does, or none, as an id does.
    """

    def __init__(self, table: Table, feature_groups: Any, n_wanted: int | None) -> None:
        self.table = table
        self.n_wanted = n_wanted
        self.of_x = number_groups(feature_groups, table.n_features)
        self.n_groups = int(self.of_x.max()) + 1
        present, self.groups = np.unique(self.of_x[table.owners], return_inverse=True)
        self.n_selected = n_wanted and min(int(n_wanted), len(present))

    def support(self, kept: np.ndarray) -> np.ndarray:
        """Return the columns of X in the groups of some columns of the matrix.

        If fewer groups hold anything than were asked for, empty ones make up the rest.
        """
        is_kept = np.zeros(self.n_groups, bool)
        is_kept[self.of_x[self.table.owners[kept]]] = True
        if (n_lacking := (self.n_wanted or 0) - is_kept.sum()) > 0:
            is_kept[np.flatnonzero(~is_kept)[:n_lacking]] = True
        return np.flatnonzero(is_kept[self.of_x])

    def shares(self, kept: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return the owners of some columns, in their order, and each one's share."""
        owners, first, own = np.unique(
            self.table.owners[kept], return_index=True, return_inverse=True
        )
        order, sizes = first.argsort(), np.sqrt(np.bincount(own, np.square(sizes)))
        return owners[order], sizes[order] / (sizes.sum() or 1)

    def importances(self, sizes: np.ndarray) -> np.ndarray:
        """Return the share of each column of X, from a size for each of the matrix."""
        sizes = np.sqrt(self.table.totals(np.square(sizes)))
        return sizes / (sizes.sum() or 1)

    def path(self, path: dict[str, Any], deviations: np.ndarray) -> dict[str, Any]:
        """Return a gate's path, given each column's deviation where it was traced."""
        points = [
            self.shares(kept, sizes * deviations[kept])
            for kept, sizes in zip(path["features"], path["importances"], strict=True)
        ]
        features, importances = map(list, zip(*points, strict=True))
        return path | {"features": features, "importances": importances}
