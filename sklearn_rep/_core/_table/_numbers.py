"""Numeric columns with their missing cells filled, and their far cells split in two."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
from scipy import sparse

from .._data._chunks import as_float64, row_slices
from ._cells import of_columns, stored
from ._codes import Codes, missing_cells
from ._imputation import expected, marginal
from ._spread import softly_clipped


def _no_columns() -> np.ndarray:
    return np.empty(0, np.intp)


@dataclass(frozen=True, eq=False)
class Numbers:
    """The map from numeric columns to finite ones. A saved model holds its `state`.

    A `far` column is softly clipped. What that takes off becomes a further column, its
    excess, so that a linear model of the two can still be a line in the whole value. A
    missing cell becomes its column's median or, among the `modelled` columns, its
    expected value. Each `flagged` column adds one that marks its missing cells.
    """

    centre: np.ndarray
    code_values: np.ndarray | None
    code_bounds: np.ndarray
    far: np.ndarray = field(default_factory=_no_columns)
    far_reach: np.ndarray = field(default_factory=lambda: np.empty(0))
    # What each excess is multiplied by, and then limited to. There are none where the
    # width must not change.
    excess_factors: np.ndarray = field(default_factory=lambda: np.empty(0))
    excess_limits: np.ndarray = field(default_factory=lambda: np.empty(0))
    flagged: np.ndarray = field(default_factory=_no_columns)
    flag: float = 1.0
    modelled: np.ndarray = field(default_factory=_no_columns)
    # Their mean, unit, least and greatest value, and the matrix U of `_imputation`.
    moments: np.ndarray = field(default_factory=lambda: np.empty((4, 0)))
    axes: np.ndarray = field(default_factory=lambda: np.empty((0, 0)))

    @property
    def state(self) -> dict[str, Any]:
        return {f.name: getattr(self, f.name) for f in fields(self)}

    @property
    def codes(self) -> Codes:
        return Codes(self.code_values, self.code_bounds)

    @property
    def split(self) -> np.ndarray:
        """The columns that have an excess."""
        return self.far[: len(self.excess_factors)]

    @property
    def owners(self) -> np.ndarray:
        """For each column that comes out, the one that it stems from."""
        return np.concatenate([np.arange(len(self.centre)), self.split, self.flagged])

    def leaves_alone(self, X: Any) -> bool:
        """Tell whether rows in memory would come out as they are."""
        if len(self.far) or len(self.flagged):
            return False
        parts = [X] if sparse.issparse(X) else (X[r] for r in row_slices(*X.shape))
        return not any(
            self.codes.find(part).any() or np.isnan(stored(part)[0]).any()
            for part in parts
        )

    def __call__(self, chunk: Any) -> Any:
        """Return the finite columns of a dense or CSR float64 chunk, using it up."""
        chunk, excess = self.clipped(self.codes.blanked(chunk))
        values, _ = stored(chunk)
        row, column = missing_cells(chunk)
        if len(row):
            values[np.isnan(values)] = self._fills(chunk, row, column)
        if len(self.split) + len(self.flagged) == 0:
            return chunk
        excess = self.scaled_excess(excess)
        is_flagged = np.isin(column, self.flagged)
        cells = row[is_flagged], self.flagged.searchsorted(column[is_flagged])
        shape = chunk.shape[0], len(self.flagged)
        flags = sparse.coo_array((np.full(len(cells[0]), self.flag), cells), shape)
        if sparse.issparse(chunk):
            return sparse.hstack([chunk, sparse.coo_array(excess), flags], "csr")
        return np.hstack([chunk, excess, flags.toarray()])

    def clipped(self, chunk: Any) -> tuple[Any, np.ndarray]:
        """Return a chunk with its far columns clipped, and what was taken off them."""
        if not len(self.far):
            return chunk, np.empty((chunk.shape[0], 0))
        whole = as_float64(of_columns(chunk, self.far))
        near = softly_clipped(whole, self.centre[self.far], self.far_reach)
        if sparse.issparse(chunk):
            chunk.data[np.isin(chunk.indices, self.far)] = 0
            block = sparse.csr_array(near)
            cells = block.data, self.far[block.indices], block.indptr
            chunk = sparse.csr_array(chunk) + sparse.csr_array(cells, chunk.shape)
        else:
            chunk[:, self.far] = near
        return chunk, np.nan_to_num(whole - near)

    def scaled_excess(self, excess: np.ndarray) -> np.ndarray:
        """Return the columns of the matrix for what `clipped` took off."""
        excess = excess[:, : len(self.split)] * self.excess_factors
        return excess.clip(-self.excess_limits, self.excess_limits)

    def _fills(self, chunk: Any, row: np.ndarray, column: np.ndarray) -> np.ndarray:
        fills = self.centre[column]
        is_modelled = np.isin(column, self.modelled)
        if is_modelled.any():
            mean, unit, low, high = self.moments
            rows = as_float64(
                of_columns(chunk[np.unique(row[is_modelled])], self.modelled)
            )
            j = self.modelled.searchsorted(column[is_modelled])
            found = mean[j] + unit[j] * expected((rows - mean) / unit, self.axes)
            fills[is_modelled] = found.clip(low[j], high[j])
        return fills

    def within(self, kept: np.ndarray) -> Numbers:
        """Return the map of the columns in a mask, which reads no other."""
        place = np.cumsum(kept) - 1
        far, modelled = kept[self.far], kept[self.modelled]
        return Numbers(
            self.centre[kept],
            self.code_values,
            self.code_bounds[:, kept],
            place[self.far[far]],
            self.far_reach[far],
            self.excess_factors[kept[self.split]],
            self.excess_limits[kept[self.split]],
            place[self.flagged[kept[self.flagged]]],
            self.flag,
            place[self.modelled[modelled]],
            self.moments[:, modelled],
            marginal(self.axes, modelled),
        )
