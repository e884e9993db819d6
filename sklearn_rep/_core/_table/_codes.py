"""The numbers that stand for a missing cell."""

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from ...exceptions import DataWarning
from .._warnings import warn
from ._cells import extremes, places, stored

# 999 to 999999999, with up to two nines after the point, of either sign.
NINES = np.array(
    [
        sign * float("9" * whole + "." + "9" * decimals)
        for sign in (-1, 1)
        for whole in range(3, 10)
        for decimals in range(3)
    ]
)
# Such a number is a code from this many times the distance between its column's median
# and the farthest other cell on its side.
_GAP = 3


def named_codes(missing_values: Any) -> tuple[np.ndarray | None, list[str]]:
    """Return the numbers and the words that the parameter names; None for "auto"."""
    if isinstance(missing_values, str):
        return None, []
    is_many = isinstance(missing_values, Iterable)
    items = [
        v for v in (missing_values if is_many else [missing_values]) if v is not None
    ]
    words = [item.strip() for item in items if isinstance(item, str)]
    numbers = [item for item in items if isinstance(item, Real)]
    if len(words) + len(numbers) < len(items):
        raise ValueError(
            "missing_values must be 'auto', a number, or a list of numbers and words; "
            f"got {missing_values!r}."
        )
    values = np.array(numbers, dtype=np.float64)
    return values[~np.isnan(values)], words


def with_rounded(codes: np.ndarray) -> np.ndarray:
    """Return the codes, and what float32 makes of those that it leaves decimals."""
    with np.errstate(over="ignore"):
        rounded = codes.astype(np.float32).astype(np.float64)
    return np.append(codes, rounded[rounded % 1 != 0])


def are_among(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Tell which values are codes, also where float32 has rounded a code's decimals."""
    return np.isin(values, with_rounded(codes))


@dataclass(frozen=True, eq=False)
class Codes:
    """A cell is missing if it is one of `values` and outside its column's `bounds`.

    With None for `values`, every cell outside the bounds is.
    """

    values: np.ndarray | None
    bounds: np.ndarray  # of shape (2, n_columns)

    @classmethod
    def everywhere(cls, values: np.ndarray, width: int) -> "Codes":
        """Return codes that count in any column."""
        least = np.abs(values).min(initial=np.inf)
        inside = np.nextafter(np.float32(min(least, 1e38)), np.float32(-1)) * 0.999
        ends = (-inside, inside) if least else (np.inf, np.inf)
        return cls(values, np.repeat(np.array(ends)[:, None], width, axis=1))

    @classmethod
    def beyond(cls, ends: np.ndarray, centre: np.ndarray, reach: np.ndarray) -> "Codes":
        """Return the runs of nines that lie far from the other cells' `ends`."""
        sides = np.array([[-1], [1]])
        bounds = centre + _GAP * sides * np.maximum(sides * (ends - centre), reach)
        # In a column with no other negative cell, -9999 is far at any scale.
        bounds[0] = np.where(ends[0] >= 0, bounds[0].clip(min=0), bounds[0])
        return cls(NINES, np.where(np.isnan(ends), sides * np.inf, bounds))

    def find(self, chunk: Any) -> np.ndarray:
        """Return a mask of the stored cells that are codes."""
        values, column = stored(chunk)
        mask = (values < self.bounds[0][column]) | (values > self.bounds[1][column])
        if self.values is not None and mask.any():
            mask[mask] = are_among(values[mask], self.values)
        return mask

    def blanked(self, chunk: Any) -> Any:
        """Put NaN in the place of the codes in a float64 chunk, and return it."""
        stored(chunk)[0][self.find(chunk)] = np.nan
        return chunk


def missing_cells(chunk: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the row and the column of each NaN."""
    return places(chunk, np.isnan(stored(chunk)[0]))


def far_nines(values: np.ndarray, missing_values: Any = "auto") -> np.ndarray:
    """Return a mask of the runs of nines that lie far from the rest of their column.

    If codes are named, only those of them count that are such runs.
    """
    named, _ = named_codes(missing_values)
    codes = NINES if named is None else NINES[np.isin(NINES, named)]
    columns = values.reshape(len(values), -1)
    mask = Codes.everywhere(codes, columns.shape[1]).find(columns)
    if mask.any():
        rest = np.where(mask, np.nan, columns)
        ends = extremes(rest)
        centre, reach = np.ma.median(np.ma.masked_invalid(rest), 0), np.ptp(ends, 0) / 2
        mask &= Codes.beyond(ends, np.ma.filled(centre, 0), reach).find(columns)
    return mask.reshape(values.shape)


def missing_targets(y: np.ndarray, missing_values: Any = "auto") -> np.ndarray:
    """Return a mask of the codes among numeric targets, and warn if there are any."""
    if (is_code := far_nines(y, missing_values)).any():
        warn(
            f"y has {is_code.sum()} cell(s) such as {y[is_code][0]:g}, far from all "
            "other values. They are taken to be missing, and are not trained on.",
            DataWarning,
        )
    return is_code
