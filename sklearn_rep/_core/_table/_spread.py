"""Each column's robust centre and scale, and whether the columns are of one kind."""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from .._data._chunks import as_float64, by_chunks
from .._data._preprocessor import row_lengths
from ._cells import of_columns

# This share of the cells that differ from the median are a column's ordinary ones.
_BULK = 0.9
# A cell is left as it is within this many times their reach.
KNEE = 2
# The smallest usual image or embedding. Fewer columns are more likely to be a table.
_MANY = 64
# In a wider table, this share of the columns differ tenfold in scale from the next one.
# Tables of the suite have 0.06 or more; pixels, spectra, genes and words under 0.03.
_JUMP = 10
_JUMP_SHARE = 0.04
# Below this share of the median scale, a column is quiet and makes no jump.
_QUIET = 0.25
# Scores of principal components have falling scales. So many fall by chance in one
# table of 40,000.
_MIN_FALLING = 8
_FALLING_RANKS = -0.97
# Rows were normalised if their lengths vary by less than this share of their spread.
_EQUAL_LENGTHS = 1e-3
# A few columns are of another kind if this gap parts their scales from all others.
_STRAY_GAP = 5
_STRAY_SHARE = 0.1


class Spread(NamedTuple):
    """Statistics of each column in a sample, which missing cells do not enter."""

    centre: np.ndarray  # the median
    reach: np.ndarray  # the distance of the farthest ordinary cell from it
    deviation: np.ndarray  # the standard one, with far cells at the knee
    share: np.ndarray  # of the cells that differ from the median

    @classmethod
    def of(cls, sample: Any) -> Self:
        """Measure dense or CSR float64 rows."""
        n_rows, width = sample.shape
        found = np.zeros((width, 4))
        full = np.arange(width)
        if sparse.issparse(sample):
            counts = np.bincount(sample.indices, minlength=width)
            full = np.flatnonzero(counts >= (1 - _BULK) * n_rows / 2)
            found = _of_mostly_zeros(sample)
            sample = of_columns(sample, full).tocsc()
        if len(full):
            found[full] = by_chunks(_of_rows, sample.T, n_rows)
        return cls(*found.T.copy())

    @property
    def is_busy(self) -> np.ndarray:
        """Whether a column is more than a constant with a few exceptions."""
        return self.share >= 1 - _BULK

    @property
    def scale(self) -> np.ndarray:
        """The deviation, but at least half the reach, so that rare values stay near."""
        return np.maximum(self.deviation * self.is_busy, self.reach / 2)

    @property
    def shared_reach(self) -> float:
        """The reach of the column that the median varying cell lies in."""
        order = np.argsort(self.reach)
        cells = np.cumsum(self.share[order])
        return float(self.reach[order[cells.searchsorted(cells[-1] / 2)]])


def _of_rows(columns: Any) -> np.ndarray:
    """Return the four statistics for columns that are given as rows."""
    values = as_float64(columns)
    values.sort()
    each, n = np.arange(len(values)), np.count_nonzero(~np.isnan(values), axis=1)
    centre = np.nan_to_num(values[each, n // 2])
    values -= centre[:, None]
    distances = np.sort(np.abs(values))
    n_varying = np.count_nonzero(distances > 0, axis=1)
    reach = np.nan_to_num(distances[each, n - n_varying + _last_ordinary(n_varying)])
    values /= np.where(reach > 0, reach, 1)[:, None]
    values = np.nan_to_num(values.clip(-KNEE, KNEE), copy=False)
    n = n.clip(min=1)
    variance = np.square(values).sum(axis=1) / n - np.square(values.sum(axis=1) / n)
    deviation = reach * np.sqrt(variance.clip(min=0))
    return np.column_stack([centre, reach, deviation, n_varying / n])


def _of_mostly_zeros(sample: Any) -> np.ndarray:
    """Return the same for CSR columns whose median is 0, and which are not busy."""
    n_rows, width = sample.shape
    distances = np.abs(sample.data)
    n = n_rows - np.bincount(sample.indices[np.isnan(distances)], minlength=width)
    columns, distances = sample.indices[distances > 0], distances[distances > 0]
    n_varying = np.bincount(columns, minlength=width)
    ordered = np.append(distances[np.lexsort((distances, columns))], 0)
    last = np.cumsum(n_varying) - n_varying + _last_ordinary(n_varying)
    reach = np.where(n_varying > 0, ordered[last], 0)
    return np.column_stack([0 * reach, reach, 0 * reach, n_varying / n.clip(min=1)])


def _last_ordinary(n_varying: np.ndarray) -> np.ndarray:
    return np.rint(_BULK * (n_varying - 1)).astype(np.intp)


def are_of_one_kind(spread: Spread, sample: Any) -> bool:
    """Tell whether columns are like pixels, spectra, embeddings or their components.

    On a narrow table, no single column's unit can change the answer.
    """
    scales = spread.scale[spread.scale > 0]
    if len(scales) < _MIN_FALLING:
        return False
    if len(spread.scale) >= _MANY:
        steps = np.diff(np.log(scales.clip(min=_QUIET * np.median(scales))))
        if np.mean(np.abs(steps) > np.log(_JUMP)) < _JUMP_SHARE:
            return True
    ranks = scales.argsort(kind="stable").argsort()
    if np.corrcoef(ranks, np.arange(len(ranks)))[0, 1] < _FALLING_RANKS:
        return True
    # A large constant makes the lengths equal too, but then they dwarf the spread.
    size, lengths = np.linalg.norm(scales), row_lengths(sample)
    lengths = lengths[lengths > 0]
    is_near = len(lengths) > 1 and lengths.max() < _JUMP * size
    return bool(is_near and lengths.std() < _EQUAL_LENGTHS * size)


def strays(spread: Spread) -> np.ndarray:
    """Return a mask of the few columns, such as a price, that would drown the rest."""
    scales = spread.scale
    top = -np.sort(-scales[scales > 0])
    top = top[: int(_STRAY_SHARE * len(top)) + 1]
    (gaps,) = np.nonzero(top[:-1] > _STRAY_GAP * top[1:])
    return spread.is_busy & (scales >= (top[gaps[-1]] if len(gaps) else np.inf))


def softly_clipped(x: Any, centre: Any, reach: Any) -> Any:
    """Return an array or a tensor as it is up to the knee, and within twice that.

    The map is smooth and rises everywhere, so the order of the cells is kept.
    """
    knee = KNEE * reach
    inner = (x - centre).clip(-knee, knee)
    beyond = x - centre - inner
    bent = centre + inner + knee * (beyond / (knee + abs(beyond)))
    return x * (beyond == 0) + bent * (beyond != 0)
