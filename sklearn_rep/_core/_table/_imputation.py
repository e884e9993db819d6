"""A missing cell's expected value, given the rest of its row.

The rows are taken to be Gaussian, with a few principal axes and equal noise in all
other directions (probabilistic PCA, Tipping and Bishop 1999). Their inverse covariance
is then a multiple of ``I - U @ U.T``, and U is all that needs to be kept.
"""

import numpy as np
import torch
from torch import Tensor

from .._data._chunks import row_slices
from .._random import Random

_MAX_AXES = 32
_ROWS_PER_AXIS = 4
_PASSES = 2
# The noise is at least this share of an axis's variance, so no solve is singular.
_LEAST_NOISE = 1e-6
# Where the sample itself has missing cells, filling and fitting alternate this often.
_ROUNDS = 5


def fit_axes(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean of scaled rows that may have NaN, and U."""
    n_rows, width = z.shape
    rank = min(_MAX_AXES, width - 1, n_rows // _ROWS_PER_AXIS)
    is_missing = np.isnan(z)
    z = np.where(is_missing, 0, z)
    mean = z.sum(axis=0) / np.count_nonzero(~is_missing, axis=0).clip(min=1)
    z = np.where(is_missing, 0, z - mean)
    U = np.empty((width, 0))
    if rank < 1 or not z.any():
        return mean, U
    # This start does not depend on the order of the rows.
    basis = Random(0).numpy.standard_normal((width, min(width, rank + 1)))
    for done in range(_ROUNDS if is_missing.any() else 1):
        if done:
            z[is_missing] = expected(np.where(is_missing, np.nan, z), U)
        for _ in range(_PASSES):
            basis = np.linalg.qr(z.T @ (z @ basis))[0]
        scores = z @ basis
        variances, rotation = np.linalg.eigh(scores.T @ scores)
        variances = variances[-rank:].clip(min=1e-300)
        noise = max(np.vdot(z, z) - variances.sum(), 0) / (width - rank)
        shares = (noise / variances.clip(min=noise)).clip(_LEAST_NOISE, 1)
        U = basis @ rotation[:, -rank:] * np.sqrt(1 - shares)
    return mean, U


def expected(z: np.ndarray, U: np.ndarray) -> np.ndarray:
    """Return the expected value of each NaN in centred rows, row by row."""
    is_missing = np.isnan(z)
    columns = np.flatnonzero(is_missing) % max(z.shape[1], 1)
    counts = np.count_nonzero(is_missing, axis=1)
    starts = np.cumsum(counts) - counts
    scores = np.where(is_missing, 0, z) @ U
    result, rank = np.zeros(len(columns)), U.shape[1]
    for count in np.unique(counts[counts > 0]) if rank else ():
        alike = np.flatnonzero(counts == count)
        for part in row_slices(len(alike), count * rank):
            rows = alike[part]
            cells = starts[rows, None] + np.arange(count)
            A, b = U[columns[cells]], scores[rows, :, None]
            # Both forms are equal, and the smaller system is solved.
            if count <= rank:
                found = np.linalg.solve(np.eye(count) - A @ A.swapaxes(1, 2), A @ b)
            else:
                found = A @ np.linalg.solve(np.eye(rank) - A.swapaxes(1, 2) @ A, b)
            result[cells] = found[:, :, 0]
    return result


def expected_tensor(z: Tensor, is_missing: Tensor, U: Tensor) -> Tensor:
    """Return what `expected` does at each missing cell, with a derivative in z.

    ONNX has no solver, so this is Gauss-Jordan elimination, written out for all rows at
    once. The systems are positive definite, and need no pivoting.
    """
    rank = U.shape[1]
    identity = torch.eye(rank, dtype=U.dtype, device=U.device)[:, :, None]
    products = (U.T[:, None] * U.T).flatten(0, 1)
    lost = (products @ is_missing.T.to(U.dtype)).reshape(rank, rank, -1)
    scores = U.T @ z.masked_fill(is_missing, 0).T
    # The axes are the system's columns, its equations, and the rows of z.
    system = torch.cat([identity - lost, scores[None]])
    for j in range(rank):
        column = system[j]
        system = system - system[:, j, None] * ((column - identity[j]) / column[j])
    return (U @ system[rank]).T


def marginal(U: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """Return U for the columns of a mask alone."""
    rest = np.eye(U.shape[1]) - U[~kept].T @ U[~kept]
    return np.linalg.solve(np.linalg.cholesky(rest), U[kept].T).T
