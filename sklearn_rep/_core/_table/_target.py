"""What y says about the columns, always judged on rows that were held out."""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from .._data._chunks import as_float64
from .._random import Random

# More targets or classes are mixed into this many columns.
_MAX_COLUMNS = 8
# A target is limited to so many deviations, or one far row would decide.
_MAX_DEVIATIONS = 4
N_FOLDS = 5
# A level's mean is shrunk as if it had so many more rows at the overall mean.
_PRIOR_ROWS = (1, 4, 16, 64)
# Ridge penalties, as shares of the mean eigenvalue of the Gram matrix. A smaller one
# would make up for a poor scale, as a network cannot.
_RIDGES = np.logspace(-3, 2, 6)


class Target(NamedTuple):
    """y as a few centred columns of about unit variance, which are 0 where unknown."""

    values: np.ndarray
    is_known: np.ndarray
    are_classes: bool

    @classmethod
    def of(cls, y: np.ndarray, are_classes: bool) -> Self:
        """Read class numbers, -1 where unknown, or numbers, NaN where unknown."""
        if are_classes:
            is_known, width = y >= 0, int(y.max()) + 1
            values = (_mixing(width) * np.sqrt(width))[y]
        else:
            values = as_float64(y.reshape(len(y), -1))
            is_known = ~np.isnan(values).any(axis=1)
            values /= np.abs(values[is_known]).max(axis=0).clip(min=1e-300)
            values -= values[is_known].mean(axis=0)
            values /= values[is_known].std(axis=0).clip(min=1e-300)
            values = values.clip(-_MAX_DEVIATIONS, _MAX_DEVIATIONS)
            values = values @ _mixing(values.shape[1])
        values -= values[is_known].mean(axis=0)
        values[~is_known] = 0
        values /= np.sqrt(np.square(values[is_known]).mean()) or 1
        return cls(values, is_known, are_classes)

    def take(self, rows: Any) -> Self:
        return self._replace(values=self.values[rows], is_known=self.is_known[rows])


def _mixing(width: int) -> np.ndarray:
    if width <= _MAX_COLUMNS:
        return np.eye(width)
    return np.linalg.qr(Random(0).numpy.standard_normal((width, _MAX_COLUMNS)))[0]


def is_clear(gains: np.ndarray, n_errors: float = 2) -> bool:
    """Tell whether the held-out rows' gains sum to so many standard errors."""
    return bool(gains.sum() > n_errors * np.linalg.norm(gains - gains.mean()))


def level_means(
    levels: np.ndarray, target: Target, folds: np.ndarray
) -> tuple[np.ndarray, np.ndarray] | None:
    """Return y's shrunk mean by level, and for each row that of the other folds.

    Return None if those means do not predict y.
    """
    n_levels = int(levels.max()) + 1
    cells = levels * N_FOLDS + folds

    def totals(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        by_fold = np.bincount(cells, values, n_levels * N_FOLDS).reshape(n_levels, -1)
        whole = by_fold.sum(axis=1)
        return whole, (whole[:, None] - by_fold).ravel()[cells]

    counts, other_counts = totals(target.is_known)
    sums, others = map(np.column_stack, zip(*map(totals, target.values.T), strict=True))
    agreement = np.einsum("ij,ij->i", others, target.values)
    size = np.einsum("ij,ij->i", others, others) * target.is_known

    def gains(prior: float) -> np.ndarray:
        share = 1 / (other_counts + prior)
        return share * (2 * agreement - share * size)

    prior = max(_PRIOR_ROWS, key=lambda prior: gains(prior).sum())
    if not is_clear(gains(prior)):
        return None
    return sums / (counts + prior)[:, None], others / (other_counts + prior)[:, None]


def ridge_errors(X: Any, factors: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return each row's leave-one-out error under the best ridge on scaled columns."""
    n_rows = X.shape[0]
    X = X @ sparse.diags_array(factors) if sparse.issparse(X) else (X - X[0]) * factors
    gram = as_float64(X @ X.T)
    gram -= gram.mean(axis=0)
    gram -= gram.mean(axis=1, keepdims=True)
    values, vectors = np.linalg.eigh(gram)
    values = values.clip(min=0) / (values.mean() or 1)
    y = y - y.mean(axis=0)
    rotated, squares = vectors.T @ y, np.square(vectors)

    def errors(ridge: float) -> np.ndarray:
        kept = ridge / (values + ridge)
        leverage = (squares @ kept - 1 / n_rows).clip(min=1e-300)
        residual = vectors @ (kept[:, None] * rotated) / leverage[:, None]
        return np.square(residual.clip(-1e9, 1e9)).sum(axis=1)

    return min(map(errors, _RIDGES), key=np.sum)
