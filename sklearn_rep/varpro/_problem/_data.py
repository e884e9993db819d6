"""The rows of one fit, and the checks of what comes with them."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.optimize import nnls
from sklearn.utils import check_array
from torch import Tensor

from ..._core import as_float64, check_weights, from_tensor, plain, to_tensor

# Sorting more than this would be a noticeable part of a fit.
MAX_SORTED_CELLS = 2_000_000


def are_clean(X: Any, y: Any) -> bool:
    """Tell whether X and y are finite float64 arrays that validation would return."""
    if not all(type(a) is np.ndarray and a.dtype == np.float64 for a in (X, y)):
        return False
    are_shaped = X.ndim == 2 and y.ndim in (1, 2) and len(X) == len(y)
    is_small = 0 < X.size <= MAX_SORTED_CELLS and 0 < y.size <= MAX_SORTED_CELLS
    return are_shaped and is_small and np.isfinite(X).all() and np.isfinite(y).all()


def split_mask(values: Any) -> tuple[Any, np.ndarray | None]:
    """Return the user's y with a stand-in for each masked cell, and which are seen."""
    if not np.ma.isMaskedArray(values):
        return values, None
    seen = ~np.ma.getmaskarray(values)
    if not seen.any():
        raise ValueError("Every cell of y is masked.")
    filled = np.where(seen, values.data, values.data[seen][0])
    return filled, None if seen.all() else seen


def cell_weights(
    Y: np.ndarray, seen: np.ndarray | None, sample_weight: Any
) -> np.ndarray | None:
    """Return any weights of a 2-D y, in its shape or as one column; 0 where masked."""
    weights = from_tensor(sample_weight)
    if np.ma.isMaskedArray(weights):
        weights = weights.filled(0)
    shape = getattr(weights, "shape", ()) or np.shape(np.array(weights))
    if seen is not None and shape in (Y.shape, Y.shape[:1]):
        # A masked cell's weight is never read: it may be 1 / 0, or NaN.
        cells = seen.reshape(Y.shape)
        weights = np.where(cells if len(shape) == 2 else cells.any(axis=1), weights, 0)
    if len(shape) == 2:
        weights = check_array(
            weights, ensure_non_negative=True, input_name="sample_weight"
        )
        if weights.shape != Y.shape:
            raise ValueError(
                f"sample_weight needs a value for each row, or the shape of y, "
                f"{Y.shape}; got {weights.shape}."
            )
    elif weights is not None:
        weights = check_weights(weights, Y)[:, None]
    if seen is not None:
        weights = seen.reshape(Y.shape) * (True if weights is None else weights)
    if weights is not None and not weights.any():
        raise ValueError("sample_weight is zero on every row.")
    return weights


class Data(NamedTuple):
    """The rows in which some target has weight. y stays in the user's own memory."""

    X: Any  # dense or CSR, as validated
    y: np.ndarray  # (n_all_rows, n_targets)
    rows: np.ndarray  # the places of these rows in y
    weights: np.ndarray | None  # (n, n_targets), or (n, 1) if alike for all targets
    upper: np.ndarray  # marks the rows of the upper level
    frequencies: np.ndarray | None = None  # by row of y: the weights, less a class's

    @classmethod
    def checked(
        cls,
        X: Any,
        Y: np.ndarray,
        weights: np.ndarray | None,
        validation_mask: Any,
        is_map: bool = False,
    ) -> Data:
        has_weight: Any = (
            np.ones(len(Y), bool) if weights is None else weights.any(axis=1)
        )
        upper = _checked_upper(validation_mask, has_weight)
        if weights is not None and (weights == weights[:, :1]).all():
            weights = weights[:, :1]
        if weights is not None and not (
            is_map or (is_seen := weights[~upper].any(0)).all()
        ):
            raise ValueError(
                f"Column {is_seen.argmin()} of y is masked in every fitted row, or has "
                "no weight there."
            )
        data = cls(X, Y, np.arange(len(Y)), weights, upper)
        return data if has_weight.all() else data.take(np.flatnonzero(has_weight))

    @property
    def has_gaps(self) -> bool:
        """Whether targets have their own weights, and so each its own design."""
        return self.weights is not None and self.weights.shape[1] > 1

    @property
    def row_weights(self) -> np.ndarray:
        if self.weights is None:
            return np.ones(len(self.rows))
        return self.weights.max(axis=1).astype(np.float64)

    @property
    def repeats(self) -> np.ndarray:
        """How many rows each stands for: its weight, if all weights are whole."""
        given = self.row_weights
        if self.frequencies is not None:
            given = self.frequencies[self.rows]
        return given if (given % 1 == 0).all() else np.ones(len(given))

    def take(self, rows: Any) -> Data:
        weights = None if self.weights is None else self.weights[rows]
        return self._replace(
            X=self.X[rows],
            rows=self.rows[rows],
            weights=weights,
            upper=self.upper[rows],
        )

    def curves(
        self, targets: Any = slice(None), order: str = "C"
    ) -> tuple[np.ndarray, Any]:
        """Return some targets as float64 rows, 0 where unseen, and any weights so."""
        Y = self.y[:, targets]
        is_whole = len(self.rows) == len(Y) and (self.rows[1:] > self.rows[:-1]).all()
        Y = as_float64((Y if is_whole else Y[self.rows]).T, order)
        if self.weights is None:
            return Y, None
        weights = as_float64(self.weights[:, targets if self.has_gaps else [0]].T)
        Y = np.where(weights > 0, Y, 0) if self.has_gaps else Y
        return Y, None if (weights == 1).all() else weights

    def roots(self, weights: Any) -> tuple[Any, Any]:
        """Return the roots of any weights at the lower level, and at any upper."""
        root = None if weights is None else np.sqrt(weights)
        if not self.upper.any():
            return root, None
        root = np.ones((1, len(self.rows))) if root is None else root
        return root * ~self.upper, root * self.upper

    def filled(self) -> Data:
        """Copy these rows of y to float64, with its target's mean in each gap."""
        Y = as_float64(self.y[self.rows])
        if self.weights is not None and self.has_gaps:
            Y = np.where(self.weights, Y, Y.mean(axis=0, where=self.weights > 0))
        return Data(self.X, Y, np.arange(len(Y)), self.weights, self.upper)

    def merged(self) -> Data:
        """Sort small data, and replace equal rows by one with their summed weight.

        Training a network amplifies rounding. Only by running the very same sums does a
        weight of 2 give the fit of a repeated row.
        """
        (n, d), Y = self.X.shape, (filled := self.filled()).y
        if n * (d + Y.shape[1]) > MAX_SORTED_CELLS:
            return filled
        weights = np.ones((n, 1)) if self.weights is None else as_float64(self.weights)
        shares = weights / self.row_weights[:, None]
        table = np.column_stack([self.upper, as_float64(self.X), Y, shares])
        order = np.lexsort(table.T[::-1])
        table = table[order]
        first = np.flatnonzero(np.append(True, (table[1:] != table[:-1]).any(axis=1)))
        X, rows = table[first, 1 : d + 1], order[first]
        weights = np.add.reduceat(weights[order], first)
        return Data(X, Y[rows], np.arange(len(rows)), weights, self.upper[rows])


def _checked_upper(validation_mask: Any, has_weight: np.ndarray) -> np.ndarray:
    if validation_mask is None:
        return np.zeros(len(has_weight), dtype=bool)
    mask = np.asarray(plain(validation_mask, "validation_mask"))
    if mask.shape != has_weight.shape or not np.isin(mask, (0, 1)).all():
        raise ValueError(
            f"validation_mask must be {len(has_weight)} booleans, one for each row."
        )
    upper = mask.astype(bool)
    if not (has_weight[upper].any() and has_weight[~upper].any()):
        raise ValueError(
            "validation_mask must mark some rows of positive weight, and not all."
        )
    return upper


def checked_equality(
    coef_constraint: Any, n_basis: int, positive: bool, device: torch.device
) -> tuple[Tensor, Tensor] | None:
    """Return ``coef_constraint=(A, b)`` as tensors, if it can be met."""
    if coef_constraint is None:
        return None
    try:
        A, b = (
            np.array(plain(part, "coef_constraint"), dtype=np.float64)
            for part in coef_constraint
        )
    except (TypeError, ValueError) as error:
        raise ValueError(
            "coef_constraint must be a pair (A, b) of numeric arrays."
        ) from error
    A = np.atleast_2d(A)
    b = np.atleast_1d(b)
    if (
        b.ndim != 1
        or A.shape != (len(b), n_basis)
        or not np.isfinite(A.sum() + b.sum())
    ):
        raise ValueError(
            f"coef_constraint needs a finite A of shape (k, {n_basis}), with a column "
            f"for each column of the basis, and b of shape (k,); got {A.shape} and "
            f"{b.shape}."
        )
    check_attainable(A, b, np.full(n_basis, positive), "coef_constraint")
    return to_tensor(A, device, torch.float64), to_tensor(b, device, torch.float64)


def check_attainable(
    A: np.ndarray, b: np.ndarray, bounded: np.ndarray, who: str
) -> None:
    """Refuse ``A w = b`` if no w meets it whose `bounded` entries are at least 0."""
    if positive := bounded.any():
        A = np.hstack([A, -A[:, ~bounded]])
    nearest = nnls(A, b)[0] if positive else np.linalg.lstsq(A, b, rcond=None)[0]
    if np.linalg.norm(A @ nearest - b) > 1e-8 * np.linalg.norm(b):
        raise ValueError(
            f"No {'non-negative ' * int(positive)}coefficients meet {who}."
        )
