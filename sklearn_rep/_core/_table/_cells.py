"""Passes over the cells of a dense or CSR matrix that may have missing ones."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from .._data._blocks import Blocks
from .._data._chunks import dense_chunks, row_slices, sparse_chunks


def chunks(X: Any) -> Iterator[tuple[slice, Any]]:
    """Yield each slice of rows with a float64 copy of them, which is sparse if X is."""
    return sparse_chunks(X) if sparse.issparse(X) else dense_chunks(X)


def stored(chunk: Any) -> tuple[np.ndarray, Any]:
    """Return the stored cells, and the index that picks each one's column."""
    return (chunk.data, chunk.indices) if sparse.issparse(chunk) else (chunk, ...)


def places(chunk: Any, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows and the columns of some stored cells, row by row."""
    at = np.flatnonzero(mask)
    if sparse.issparse(chunk):
        return chunk.indptr.searchsorted(at, side="right") - 1, chunk.indices[at]
    return np.divmod(at, chunk.shape[1])


def of_columns(X: Any, columns: np.ndarray) -> Any:
    """Return some columns in rising order, with no copy if they are all."""
    if len(columns) == X.shape[1]:
        return X
    if isinstance(X, Blocks):
        return X.mapped(lambda block: block[:, columns], len(columns), X.dtype)
    if not sparse.issparse(X):
        return X[:, columns]
    # scipy's own indexing takes time for every column of X.
    at = columns.searchsorted(X.indices)
    kept = np.append(columns, -1)[at] == X.indices
    starts = np.append(0, np.cumsum(kept))[X.indptr]
    index = (a.astype(X.indices.dtype) for a in (at[kept], starts))
    return type(X)((X.data[kept], *index), shape=(X.shape[0], len(columns)))


def non_empty(X: Any) -> np.ndarray:
    """Return the columns that hold anything but 0."""
    if sparse.issparse(X):
        return np.unique(X.indices[X.data != 0]).astype(np.intp)
    parts = (np.asarray(X[rows]).any(axis=0) for rows in row_slices(*X.shape))
    return np.flatnonzero(sum(parts))


def extremes(chunk: Any) -> np.ndarray:
    """Return each column's least and greatest value, or NaN if it has none."""
    if not sparse.issparse(chunk):
        return np.array([np.fmin.reduce(chunk), np.fmax.reduce(chunk)], np.float64)
    n_rows, width = chunk.shape
    has_zero = np.bincount(chunk.indices, minlength=width) < n_rows
    ends = np.tile(np.where(has_zero, 0, np.nan), (2, 1))
    np.fmin.at(ends[0], chunk.indices, chunk.data)
    np.fmax.at(ends[1], chunk.indices, chunk.data)
    return ends


def joined_extremes(parts: list[np.ndarray]) -> np.ndarray:
    """Return the `extremes` of a matrix from those of its chunks."""
    ends = np.array(parts)
    return np.array([np.fmin.reduce(ends[:, 0]), np.fmax.reduce(ends[:, 1])])


def row_keys(X: Any) -> np.ndarray:
    """Return a hash of each row, the same for its dense and its sparse form."""
    return np.concatenate([_keys_of_chunk(chunk) for _, chunk in chunks(X)])


def _keys_of_chunk(chunk: Any) -> np.ndarray:
    values, _ = stored(chunk)
    bits = (np.where(np.isnan(values), np.inf, values) + 0.0).view(np.uint64)
    columns = chunk.indices if sparse.issparse(chunk) else np.arange(chunk.shape[1])
    bits = _mixed(_mixed(bits) * (2 * columns.astype(np.uint64) + np.uint64(1)))
    if not sparse.issparse(chunk):
        return bits.sum(axis=1)
    return np.diff(np.append(np.uint64(0), np.cumsum(bits))[chunk.indptr])


def _mixed(bits: np.ndarray) -> np.ndarray:
    bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return bits ^ (bits >> np.uint64(29))
