"""The rows of one fit, and the checks of what comes with them."""

from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.optimize import nnls
from torch import Tensor

from ..._core import as_float64, check_weights, from_tensor, to_tensor

# Sorting more than this would be a noticeable part of a fit.
_MAX_MERGED_CELLS = 2_000_000


class Data(NamedTuple):
    """Rows of positive weight; those of the upper level come last."""

    X: Any  # dense or CSR, as validated
    Y: np.ndarray  # (n, n_targets), float64
    weights: np.ndarray
    upper: np.ndarray

    @classmethod
    def checked(
        cls, X: Any, Y: np.ndarray, sample_weight: Any, validation_mask: Any
    ) -> "Data":
        weights = check_weights(sample_weight, X)
        if not weights.any():
            raise ValueError("sample_weight is zero on every row.")
        upper = np.zeros(len(Y), dtype=bool)
        if validation_mask is not None:
            mask = np.asarray(from_tensor(validation_mask))
            if mask.shape != upper.shape or not np.isin(mask, (0, 1)).all():
                raise ValueError(
                    f"validation_mask must be {len(Y)} booleans, one for each row."
                )
            upper = mask.astype(bool)
            if not (weights[upper].any() and weights[~upper].any()):
                raise ValueError(
                    "validation_mask must mark some rows of positive weight, and not "
                    "all."
                )
        if not np.isfinite(np.einsum("ij,ij->", Y, Y)):
            raise ValueError(
                "y contains NaN, infinity or values too large to square in float64."
            )
        data = cls(X, Y, weights, upper)
        if weights.all() and not upper.any():
            return data
        order = np.argsort(upper, kind="stable")
        return data.take(order[weights[order] > 0])

    @property
    def n_lower(self) -> int | None:
        return int((~self.upper).sum()) if self.upper.any() else None

    def take(self, rows: Any) -> "Data":
        return Data(*(part[rows] for part in self))

    def root(self, like: Tensor) -> Tensor | None:
        """Return the square roots of the weights as a column, unless all are 1."""
        return (
            None
            if np.all(self.weights == 1)
            else like.new_tensor(np.sqrt(self.weights)[:, None])
        )

    def merged(self) -> "Data":
        """Sort small data, and replace equal rows by one with their summed weight.

        Training a network amplifies rounding. Only by running the very same sums does a
        weight of 2 give the fit of a repeated row.
        """
        n, d = self.X.shape
        if n * (d + self.Y.shape[1]) > _MAX_MERGED_CELLS:
            return self
        table = np.column_stack([self.upper, as_float64(self.X), self.Y])
        order = np.lexsort(table.T[::-1])
        table = table[order]
        first = np.flatnonzero(np.append(True, (table[1:] != table[:-1]).any(axis=1)))
        table = table[first]
        weights = np.add.reduceat(self.weights[order], first)
        return Data(table[:, 1 : d + 1], table[:, d + 1 :], weights, table[:, 0] > 0)


def checked_equality(
    coef_constraint: Any, n_basis: int, positive: bool, device: torch.device
) -> tuple[Tensor, Tensor] | None:
    """Return ``coef_constraint=(A, b)`` as tensors, if it can be met."""
    if coef_constraint is None:
        return None
    try:
        A, b = (
            np.array(from_tensor(part), dtype=np.float64) for part in coef_constraint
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
    nearest = nnls(A, b)[0] if positive else np.linalg.lstsq(A, b, rcond=None)[0]
    if np.linalg.norm(A @ nearest - b) > 1e-8 * np.linalg.norm(b):
        raise ValueError(
            f"No {'non-negative ' * positive}coefficients meet coef_constraint."
        )
    return to_tensor(A, device, torch.float64), to_tensor(b, device, torch.float64)
