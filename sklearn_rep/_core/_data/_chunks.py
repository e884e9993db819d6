"""Reading a validated X by chunks, so that memory does not grow with its rows."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from scipy import sparse
from sklearn.utils import gen_batches

from .._memory import chunk_size, in_parts
from .._tensors import CPU

# 16 MB of float64: large enough for a fast matrix product, small beside any machine.
CHUNK_CELLS = 2**21
# A sample that is held whole takes 64 MB in float32, unless that is less than a batch.
_SAMPLE_CELLS = 2**24
_MIN_SAMPLE_ROWS = 256


def most_rows(width: int) -> int:
    """Return the size of a sample of rows of this width that may be held whole."""
    return max(_SAMPLE_CELLS // width, _MIN_SAMPLE_ROWS)


def chunk_rows(width: int, device: torch.device = CPU) -> int:
    """Return how many rows of `width` values a device is given at a time."""
    return chunk_size(CHUNK_CELLS // max(width, 1), device)


def row_slices(n_rows: int, width: int) -> Iterator[slice]:
    """Cut `n_rows` rows of `width` values into slices of bounded size."""
    size = chunk_rows(width)
    if n_rows <= size:  # gen_batches validates, which would slow a one-row predict
        return iter([slice(0, n_rows)])
    return gen_batches(n_rows, size)


def stored_width(X: Any) -> int:
    """Return how many values a row of a dense or CSR X holds, on average."""
    return X.nnz // X.shape[0] if sparse.issparse(X) else X.shape[1]


def as_float64(X: Any, order: Any = "C") -> np.ndarray:
    """Copy dense or sparse rows to a float64 array."""
    if sparse.issparse(X):
        return X.toarray().astype(np.float64, copy=False)
    return np.array(X, dtype=np.float64, order=order)


def dense_chunks(X: Any) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield each slice of rows of X with a float64 copy of them."""
    for rows in row_slices(*X.shape):
        yield rows, as_float64(X[rows])


def sparse_chunks(X: Any) -> Iterator[tuple[slice, Any]]:
    """Yield each slice of rows of a CSR matrix with a canonical float64 copy."""
    for rows in row_slices(X.shape[0], stored_width(X)):
        chunk = X[rows].astype(np.float64)
        chunk.sum_duplicates()
        yield rows, chunk


def by_chunks(
    function: Callable[[Any], np.ndarray],
    X: Any,
    width: int,
    dtype: Any = None,
    device: torch.device = CPU,
) -> np.ndarray:
    """Apply a function of rows, which needs about `width` values a row, to all of X.

    The result has `dtype`, or else that of the function's. The chunks suit the
    `device` that it computes on.
    """
    size = chunk_rows(width, device)
    for rows, part in in_parts(lambda rows: function(X[rows]), X.shape[0], size):
        if rows.start == 0:
            output = np.empty((X.shape[0], *part.shape[1:]), dtype or part.dtype)
        output[rows] = part
    return output
