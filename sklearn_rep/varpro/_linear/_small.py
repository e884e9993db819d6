"""Batches of small matrices, as arrays on the host.

An operation on so few numbers costs numpy a fraction of what it costs torch. On a GPU,
those of the eliminated solve stay tensors, so that the host reads only its result.
"""

from functools import cache
from typing import Any

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri
from torch import Tensor

from .._tables import beside
from ._algebra import EPS, ROUNDINGS, cholesky, inverse_factor, jittered

# From so many matrices for each column, a loop over the columns beats one over them.
_MATRICES_PER_COLUMN = 8


def host(values: Tensor) -> np.ndarray:
    """Return a tensor as an array. On a CPU they share memory."""
    return values.numpy(force=values.requires_grad or not values.is_cpu)


def products(a: Tensor, b: Tensor) -> np.ndarray:
    """Return the inner products of each group's rows of `a` with those of `b`."""
    if a.is_cpu and a is not b:  # where numpy is the quicker on thin matrices
        return host(a) @ host(b).swapaxes(1, 2)
    return host(a @ b.mT)


def small(values: Tensor) -> Any:
    """Return small matrices as an array, but leave those of a GPU there."""
    return host(values) if values.is_cpu else values


def small_products(a: Tensor, b: Tensor) -> Any:
    """Return `products`, but leave those of a GPU there."""
    return products(a, b) if a.is_cpu else a @ b.mT


def small_beside(values: np.ndarray, like: Tensor) -> Any:
    """Return an array in the form that `small` gives on another's device."""
    return values if like.is_cpu else beside(values, like)


def dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Sum the products along the last axis."""
    return np.einsum("...i,...i", a, b)


def finite(values: Any, other: float = 0.0) -> Any:
    if isinstance(values, Tensor):
        return values.nan_to_num(other, other, other)
    return np.where(np.isfinite(values), values, other)


@cache
def identity(size: int) -> np.ndarray:
    return np.eye(size)


def whitening(gram: Any, sizes: Any, added: Any, free: Any) -> Any:
    """Return K, for which K K^T inverts ``gram + diag(added)`` on the `free` unknowns.

    The diagonal also gets the rounding of these `sizes`, which keeps dependent columns
    solvable. K is NaN where that is not enough.
    """
    if isinstance(gram, Tensor):
        K = inverse_factor(cholesky(jittered(gram, sizes, added), free))
        return K if free is None else K * free[:, None]
    n_matrices, m, _ = gram.shape
    diagonal = sizes * (ROUNDINGS * EPS * m) + (added + 1e-300)
    gram = gram + diagonal[:, None] * identity(m)
    if free is not None:
        gram = np.where(free[:, None] & free[:, :, None], gram, identity(m))
    if n_matrices > _MATRICES_PER_COLUMN * m or not m:
        across = whitening_across(np.ascontiguousarray(gram.transpose(1, 2, 0)))
        gram = np.ascontiguousarray(across.transpose(2, 0, 1))
    else:
        for j in range(n_matrices):
            upper, failed = dpotrf(gram[j])
            gram[j] = np.nan if failed else dtrtri(upper)[0]
    return gram if free is None else gram * free[:, None]


def whitening_across(gram: np.ndarray) -> np.ndarray:
    """Return K for matrices that lie along the last axis, by Gram and Schmidt."""
    K = np.zeros(gram.shape)
    for j in range(len(gram)):
        if not j:
            K[0, 0] = 1 / np.sqrt(gram[0, 0])
            continue
        inside = np.einsum("ikg,ig->kg", K[:j, :j], gram[:j, j])
        K[j, j] = unit = 1 / np.sqrt(gram[j, j] - np.einsum("kg,kg->g", inside, inside))
        K[:j, j] = np.einsum("ikg,kg->ig", K[:j, :j], inside) * -unit
    return K
