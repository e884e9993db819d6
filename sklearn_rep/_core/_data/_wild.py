"""Wild cells, such as -9999 for a missing value: finding them, and filling them."""

from collections.abc import Iterator
from typing import Any, TypedDict

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from .._random import Random
from .._tensors import to_tensor
from ._blocks import Blocks
from ._chunks import as_float64, by_chunks, row_slices, sparse_chunks
from ._moments import column_moments

# A wild cell lies this many times farther from its column's median than any ordinary
# one. A heavy tail has no such gap, and a nearer cell does little harm.
_GAP = 20
# Where most cells are equal, as in counts, the rest say little of what is ordinary.
_QUIET_GAP = 300
# The usual codes for a missing value, 999 and up of either sign, need less evidence.
_CODES = 10.0 ** np.arange(3, 8) - 1
_CODE_GAP = 3
# Few cells are this share of a column, or in a short one this number. More are a part
# of the data.
_FEW_SHARE = 0.05
_FEW_CELLS = 5
_MIN_ROWS_PER_WILD = 8
# Codes repeat. Far cells with more values than `_FEW_CELLS`, or than this share of the
# rows, are a small class or cluster.
_DISTINCT_SHARE = 0.005
# A cell that is far only beside other columns must add this many times their mean
# variance. A rare value in a standardised column adds at most 1.
_HARMFUL_VARIANCE = 2
# So must one among this many columns. There, spoiling its own column costs little, and
# a quiet pixel or gene may light up as the others do.
_MANY_COLUMNS = 50
# Medians come from a sample: of these many rows, by the width of X.
_SAMPLE_CELLS = 2**19
_SAMPLE_ROWS = (200, 1000)
# Whole columns are taken out so many values at a time, as each time is a pass over X.
_COLUMN_CELLS = 2**24


class Fences(TypedDict):
    """In each of `columns`, a cell farther than `reach` from `centre` is wild."""

    columns: np.ndarray
    centre: np.ndarray
    reach: np.ndarray


def find_fences(X: Any, *, across_columns: bool = True) -> Fences | None:
    """Return fences for the columns of a validated X that have wild cells, if any.

    A cell is held against its own column. With `across_columns` it is also held against
    all cells, which finds a wild one in a column that is nearly constant.
    """
    n_rows = X.shape[0]
    few = min(max(_FEW_CELLS, int(_FEW_SHARE * n_rows)), n_rows // _MIN_ROWS_PER_WILD)
    if few == 0 or X.dtype == bool:
        return None
    centre, usual, bulk = _column_scales(X, 2 * few / n_rows)
    low, high = _ranges(X)
    extreme = np.where(high - centre > centre - low, high, low)
    farthest = np.abs(extreme - centre)
    is_code = _are_codes(extreme)
    gaps = np.where(usual > 0, _GAP, _QUIET_GAP)

    own = np.full(X.shape[1], np.inf)
    may_be_wild = (bulk > 0) & (farthest >= gaps * bulk)
    may_be_wild |= is_code & (farthest >= _CODE_GAP * bulk)
    for j, values in _columns(X, may_be_wild):
        needed = np.where(_are_codes(values), _CODE_GAP, gaps[j])
        own[j] = _reach(np.abs(values - centre[j]), few, needed)
    common = np.inf
    if across_columns and farthest.max() >= _GAP * bulk.max():
        common = _reach(_row_deviations(X, centre).clip(min=bulk.max()), few, _GAP)
    reach = np.minimum(own, common)
    if not (suspects := farthest > reach).any():
        return None

    others = column_moments(X)[1][~suspects]
    harmful = _HARMFUL_VARIANCE * others.sum() / max(len(others), 1)
    is_sure = is_code | (np.isfinite(own) & (X.shape[1] < _MANY_COLUMNS))
    columns = []
    for j, values in _columns(X, suspects):
        far = values[np.abs(values - centre[j]) > reach[j]]
        are_few = len(np.unique(far)) <= max(_FEW_CELLS, _DISTINCT_SHARE * n_rows)
        is_indicator = np.isin(values, (0, 1)).all()
        is_harmful = np.square(far - centre[j]).sum() / n_rows > harmful
        if are_few and not is_indicator and (is_sure[j] or is_harmful):
            columns.append(j)
    if not columns:
        return None
    return Fences(
        columns=np.array(columns), centre=centre[columns], reach=reach[columns]
    )


def joined_fences(first: Fences | None, second: Fences | None) -> Fences | None:
    """Return the fences of both. Where they share a column, the first one's stay."""
    if first is None or second is None:
        return first or second
    new = ~np.isin(second["columns"], first["columns"])
    return Fences(
        columns=np.append(first["columns"], second["columns"][new]),
        centre=np.append(first["centre"], second["centre"][new]),
        reach=np.append(first["reach"], second["reach"][new]),
    )


def fences_within(fences: Fences, columns: np.ndarray) -> Fences | None:
    """Return the fences of a table that has only some columns, in rising order."""
    kept = np.isin(fences["columns"], columns)
    if not kept.any():
        return None
    return Fences(
        columns=np.searchsorted(columns, fences["columns"][kept]),
        centre=fences["centre"][kept],
        reach=fences["reach"][kept],
    )


def wild_cells(X: Any, fences: Fences) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the row of each wild cell, the position of its fence, and its value."""
    parts = []
    for rows in row_slices(X.shape[0], _dense_width(X, fences["columns"])):
        values = as_float64(X[rows][:, fences["columns"]])
        row, fence = np.nonzero(np.abs(values - fences["centre"]) > fences["reach"])
        parts.append((row + rows.start, fence, values[row, fence]))
    row, fence, value = map(np.concatenate, zip(*parts, strict=True))
    return row, fence, value


def filled(X: Any, fences: Fences) -> Any:
    """Return a copy of X with each wild cell at its column's median."""
    dtype = np.float32 if X.dtype == np.float32 else np.float64
    if isinstance(X, Blocks):
        return X.mapped(lambda block: filled(block, fences), X.shape[1], dtype)
    row, fence, value = wild_cells(X, fences)
    cells = row, fences["columns"][fence]
    if not sparse.issparse(X):
        X = np.array(X, dtype=dtype)
        X[cells] = fences["centre"][fence]
        return X
    old, new = (
        sparse.csr_array((values.astype(dtype), cells), shape=X.shape)
        for values in (value, fences["centre"][fence])
    )
    return X.astype(dtype) - old + new


class FillingLayer(nn.Module):
    """`filled` as the first layer of an exported network. Saved networks name this."""

    centre: Tensor
    reach: Tensor

    def __init__(self, fences: Fences, n_features: int) -> None:
        super().__init__()
        for name, elsewhere in (("centre", 0.0), ("reach", np.inf)):
            values = np.full(n_features, elsewhere)
            values[fences["columns"]] = fences[name]  # type: ignore[literal-required]
            self.register_buffer(name, to_tensor(values, dtype=torch.float64))

    def forward(self, x: Tensor) -> Tensor:
        return torch.where((x - self.centre).abs() > self.reach, self.centre, x)


def _column_scales(X: Any, share: float) -> np.ndarray:
    """Return each column's median, and the deviations that half and `share` exceed."""
    size = int(np.clip(_SAMPLE_CELLS // X.shape[1], *_SAMPLE_ROWS))
    sample = X[Random(0).subset(X.shape[0], size)]
    n = sample.shape[0]
    top = n - 1 - int(share * n)
    columns = np.arange(X.shape[1])
    if sparse.issparse(X):  # in the others, all three are 0
        stored = np.bincount(sample.indices, minlength=X.shape[1])
        columns = columns[stored >= n - top]
    else:
        sample = np.asarray(sample)

    def scales(part: np.ndarray) -> np.ndarray:
        values = as_float64(sample[:, part].T)
        values.sort()
        median = values[:, n // 2]
        deviations = np.sort(np.abs(values - median[:, None]))
        return np.column_stack([median, deviations[:, [n // 2, top]]])

    result = np.zeros((X.shape[1], 3))
    result[columns] = by_chunks(scales, columns, n)
    return result.T


def _ranges(X: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's least and greatest value."""
    if sparse.issparse(X):
        parts = (chunk.tocsc() for _, chunk in sparse_chunks(X))
    else:
        parts = (np.asarray(X[rows]) for rows in row_slices(*X.shape))
    ends = [as_float64(end).ravel() for p in parts for end in (p.min(0), p.max(0))]
    return np.min(ends, axis=0), np.max(ends, axis=0)


def _are_codes(values: np.ndarray) -> np.ndarray:
    return np.isin(np.abs(values), _CODES)


def _reach(deviations: np.ndarray, few: int, gaps: Any) -> float:
    """Return a bound within the lowest gap among the `few` largest, or infinity.

    Each deviation needs its own one of `gaps` below it.
    """
    order = np.argpartition(deviations, -few - 1)[-few - 1 :]
    order = order[np.argsort(deviations[order])]
    below = deviations[order[:-1]]
    above = deviations[order[1:]]
    needed = np.broadcast_to(gaps, len(deviations))[order[1:]]
    is_gap = (above >= needed * below) & (below > 0)
    # New rows may go well beyond the ordinary cells of these, and be less wild.
    bounds = np.minimum(np.sqrt(below) * np.sqrt(above), _GAP * below)
    return float(bounds[is_gap].min(initial=np.inf))


def _row_deviations(X: Any, centre: np.ndarray) -> np.ndarray:
    """Return how far each row's farthest cell is, among those that are stored."""
    if not sparse.issparse(X):
        return by_chunks(lambda x: np.abs(x - centre).max(axis=1), X, X.shape[1])
    deviations = np.empty(X.shape[0])
    for rows, chunk in sparse_chunks(X):
        chunk.data = np.abs(chunk.data - centre[chunk.indices])
        deviations[rows] = as_float64(chunk.max(axis=1)).ravel()
    return deviations


def _columns(X: Any, mask: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Yield the position and the float64 values of each column in a mask."""
    chosen = np.flatnonzero(mask)
    size = max(1, _COLUMN_CELLS // X.shape[0])
    for start in range(0, len(chosen), size):
        part = chosen[start : start + size]
        values = X[:, part]
        values = values.toarray() if sparse.issparse(values) else np.asarray(values)
        yield from zip(part, map(as_float64, values.T), strict=True)


def _dense_width(X: Any, columns: np.ndarray) -> int:
    return len(columns) if sparse.issparse(X) else X.shape[1]
