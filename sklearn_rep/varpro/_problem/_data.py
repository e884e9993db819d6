"""The rows of one fit, and the checks of what comes with them."""

from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.optimize import nnls
from sklearn.utils import check_array
from torch import Tensor

from ..._core import as_float64, check_weights, from_tensor, plain, to_tensor

# Sorting more than this would be a noticeable part of a fit.
_MAX_MERGED_CELLS = 2_000_000


def split_mask(values: Any) -> tuple[Any, np.ndarray | None]:
    """Return the user's y with a stand-in for each masked cell, and which are seen."""
    if not np.ma.isMaskedArray(values):
        return values, None
    seen = ~np.ma.getmaskarray(values)
    if not seen.any():
        raise ValueError("Every cell of y is masked.")
    return np.where(
        seen, values.data, values.data[seen][0]
    ), None if seen.all() else seen


class Targets(NamedTuple):
    """A validated y and its weights, in the user's own memory."""

    Y: np.ndarray  # (n, n_targets)
    seen: np.ndarray | None  # of the same shape
    weights: np.ndarray | None  # of the same shape, or (n, 1)

    @classmethod
    def checked(
        cls, Y: np.ndarray, seen: np.ndarray | None, sample_weight: Any
    ) -> "Targets":
        """Validate `sample_weight`. A masked weight leaves its row or its cell out."""
        weights = from_tensor(sample_weight)
        if np.ma.isMaskedArray(weights):
            weights = weights.filled(0)
        if len(getattr(weights, "shape", ()) or np.shape(np.array(weights))) == 2:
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
        if weights is not None and not weights.any():
            raise ValueError("sample_weight is zero on every row.")
        return cls(Y, None if seen is None else seen.reshape(Y.shape), weights)

    @property
    def has_cells(self) -> bool:
        """Whether the weights may differ from one target to the next."""
        return any(part is not None and part.shape[1] > 1 for part in self[1:])

    def of(self, columns: Any) -> tuple[np.ndarray, np.ndarray | None]:
        """Return some targets, with 0 where they have no weight, and any weights."""
        Y, weights = self.Y[:, columns], self.weights_of(columns)
        return Y if weights is None else np.where(weights > 0, Y, 0), weights

    def weights_of(self, columns: Any = slice(None)) -> np.ndarray | None:
        """Return any weights of some targets: one column if they are all the same."""
        seen, weights = (
            part if part is None or part.shape[1] == 1 else part[:, columns]
            for part in (self.seen, self.weights)
        )
        if seen is not None:
            weights = seen * (1.0 if weights is None else weights)
        return None if weights is None else weights.astype(np.float64)

    def examples(self, count: int) -> np.ndarray:
        """Return targets from all over y. Most vary much, as an image may be dark."""
        spaced = np.linspace(0, self.Y.shape[1] - 1, count**2).astype(int)
        order = np.argsort(np.ptp(self.of(spaced)[0].astype(np.float64), axis=0))
        ranks = (len(order) - 1) * np.linspace(0, 1, count + 1)[1:] ** 0.25
        return np.unique(spaced[order[ranks.astype(int)]])


class Data(NamedTuple):
    """Rows of positive weight; those of the upper level come last."""

    X: Any  # dense or CSR, as validated
    Y: np.ndarray  # (n, n_targets), float64; a cell that is not seen holds the mean
    weights: np.ndarray
    upper: np.ndarray
    seen: np.ndarray  # each cell's share of its row's weight; (n, 1) if all are 1

    @classmethod
    def checked(cls, X: Any, targets: Targets, validation_mask: Any) -> "Data":
        Y = targets.Y
        cells = targets.weights_of()
        weights = np.ones(len(Y)) if cells is None else cells.max(axis=1)
        if not weights.any():
            raise ValueError("sample_weight is zero on every row.")
        seen = np.ones((len(Y), 1))
        if cells is not None and targets.has_cells:
            seen = cells / np.where(weights, weights, 1)[:, None]
        upper = _checked_upper(validation_mask, weights)
        data = cls(X, np.array(Y, np.float64, order="C"), weights, upper, seen)
        if upper.any() or not weights.all():
            order = np.argsort(upper, kind="stable")
            data = data.take(order[weights[order] > 0])
        if not np.isfinite(np.einsum("ij,ij->", data.Y, data.Y)):
            raise ValueError(
                "y contains NaN, infinity or values too large to square in float64."
            )
        if (data.seen == 1).all():
            return data._replace(seen=data.seen[:, :1])
        if not (has_cells := data.seen[~data.upper].any(axis=0)).all():
            raise ValueError(
                f"Column {has_cells.argmin()} of y is masked in every fitted row, "
                "or has no weight there."
            )
        means = data.Y.mean(axis=0, where=data.seen > 0)
        return data._replace(Y=np.where(data.seen, data.Y, means))

    @property
    def has_gaps(self) -> bool:
        """Whether targets have their own rows, and so each its own design."""
        return self.seen.shape[1] > 1

    @property
    def n_lower(self) -> int | None:
        return int((~self.upper).sum()) if self.upper.any() else None

    def take(self, rows: Any) -> "Data":
        return Data(*(part[rows] for part in self))

    def root(self, like: Tensor) -> Tensor | None:
        """Return the roots of the weights, by row or by cell, unless all are 1."""
        if np.all(self.weights == 1) and not self.has_gaps:
            return None
        return like.new_tensor(np.sqrt(self.weights[:, None] * self.seen))

    def bridged(self) -> np.ndarray:
        """Return Y with each gap in a curve joined by a line, to seek a start in."""
        if not self.has_gaps:
            return self.Y
        x = as_float64(self.X)[:, 0]
        order = np.argsort(x)
        Y = self.Y.copy()
        for y, seen in zip(Y.T, self.seen.T > 0, strict=True):
            known = order[seen[order]]
            y[~seen] = np.interp(x[~seen], x[known], y[known])
        return Y

    def merged(self) -> "Data":
        """Sort small data, and replace equal rows by one with their summed weight.

        Training a network amplifies rounding. Only by running the very same sums does a
        weight of 2 give the fit of a repeated row.
        """
        n, d = self.X.shape
        if n * (d + self.Y.shape[1]) > _MAX_MERGED_CELLS:
            return self
        table = np.column_stack([self.upper, as_float64(self.X), self.Y, self.seen])
        order = np.lexsort(table.T[::-1])
        table = table[order]
        first = np.flatnonzero(np.append(True, (table[1:] != table[:-1]).any(axis=1)))
        weights = np.add.reduceat(self.weights[order], first)
        return self.take(order[first])._replace(
            X=table[first, 1 : d + 1], weights=weights
        )


def _checked_upper(validation_mask: Any, weights: np.ndarray) -> np.ndarray:
    if validation_mask is None:
        return np.zeros(len(weights), dtype=bool)
    mask = np.asarray(plain(validation_mask, "validation_mask"))
    if mask.shape != weights.shape or not np.isin(mask, (0, 1)).all():
        raise ValueError(
            f"validation_mask must be {len(weights)} booleans, one for each row."
        )
    upper = mask.astype(bool)
    if not (weights[upper].any() and weights[~upper].any()):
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
    nearest = nnls(A, b)[0] if positive else np.linalg.lstsq(A, b, rcond=None)[0]
    if np.linalg.norm(A @ nearest - b) > 1e-8 * np.linalg.norm(b):
        raise ValueError(
            f"No {'non-negative ' * positive}coefficients meet coef_constraint."
        )
    return to_tensor(A, device, torch.float64), to_tensor(b, device, torch.float64)
