"""Shifts that add up over the sources of change, such as donor and protocol."""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from .._data._metadata import batch_codes


def indicators(columns: np.ndarray, width: int) -> sparse.csr_array:
    """Return a matrix with a 1 in each of the columns that a row names."""
    starts = np.arange(len(columns) + 1) * columns.shape[1]
    cells = np.ones(columns.size), columns.ravel(), starts
    return sparse.csr_array(cells, shape=(len(columns), width))


def rows_in(membership: sparse.csr_array) -> list[np.ndarray]:
    """Return the rows of each batch or level, given `in_batch` or `in_level`."""
    return np.split(membership.indices, membership.indptr[1:-1])


class Design:
    """The batches of some rows.

    `sources` has a column for each source of change, with the codes 0, 1, 2, ... Each
    code of a column is a level, and each combination of levels that occurs is a batch.
    """

    def __init__(self, sources: np.ndarray) -> None:
        counts = sources.max(axis=0) + 1
        self.source = np.repeat(np.arange(len(counts)), counts)  # of each level
        self.levels = sources + counts.cumsum() - counts  # of each row
        self.batch = batch_codes(sources)
        _, first, self.sizes = np.unique(
            self.batch, return_index=True, return_counts=True
        )
        self.batch_levels = self.levels[first]
        self.in_batch = indicators(self.batch[:, None], len(first)).T.tocsr()
        self.in_level = indicators(self.levels, len(self.source)).T.tocsr()
        self.gram = (self.in_level @ self.in_level.T).tocsc()
        self.level_sizes = self.gram.diagonal()

    def by_row(self, shifts: np.ndarray) -> np.ndarray:
        """Return each row's sum of the shifts of its levels."""
        return shifts[self.batch_levels].sum(axis=1)[self.batch]

    def regress(
        self, covariates: np.ndarray, sums: np.ndarray, ridges: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Fit rows by ``covariates @ slopes + shifts``; return the slopes and shifts.

        `sums` holds ``covariates.T @ rows`` above ``in_level @ rows``. Each level has
        one of the `ridges`, which also keeps a shift that nothing determines at 0.
        """
        cross = self.in_level @ covariates
        own, of_levels = np.split(sums, [covariates.shape[1]])
        both = np.hstack([cross, of_levels])
        if self.levels.shape[1] == 1:
            both /= (self.level_sizes + ridges)[:, None]
        else:
            both = splu((self.gram + sparse.diags_array(ridges)).tocsc()).solve(both)
        leak, raw = np.hsplit(both, [covariates.shape[1]])
        schur = covariates.T @ covariates - cross.T @ leak
        slopes = np.linalg.pinv(schur, 1e-13, True) @ (own - cross.T @ raw)
        return slopes, raw - leak @ slopes


def even_sample(batch: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Return about `size` rows in their order, for which large batches are cut."""
    if len(batch) <= size:
        return np.arange(len(batch))
    order = np.lexsort((rng.random(len(batch)), batch))
    places = np.arange(len(batch)) - np.searchsorted(batch[order], batch[order])
    return np.sort(order[places <= np.partition(places, size)[size]])
