"""How one column of a frame becomes numbers: its own value, cycles and levels."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from ._frame import Column
from ._target import Target, level_means
from ._text import BLANK, level_name, shares_of_kinds, split_text

# A level in this share of the rows has a column of its own. So there are at most 50.
_COMMON_SHARE = 0.02
# A day, a week and a year, in seconds.
_PERIODS = (86_400.0, 604_800.0, 31_556_952.0)
_WORDS = {
    "number": "numbers",
    "date": "dates",
    "duration": "durations",
    "text": "text",
    "category": "categories",
    "levels": "text or categories",
}


class Cells(NamedTuple):
    """A column's cells in the terms of its `Encoding`."""

    values: np.ndarray | None  # float64, with NaN where missing
    levels: np.ndarray | None  # a position among the common, then the rare, or -1
    held_out: np.ndarray | None = None  # in training: y's means from other rows


@dataclass(frozen=True, eq=False)
class Encoding:
    """What was learned of a column. A saved model holds its `state`.

    A column of the kinds "number", "date" and "duration" has a value, and may have
    levels too, such as "<5" among numbers. A date adds the sine and cosine of its
    `periods`. A `common` level is one-hot. A `rare` one is coded by its `means` of y.
    """

    kind: str = "number"  # or "date", "duration", "levels" or "empty"
    has_words: bool = False
    takes_numbers: bool = False  # whether numbers can be its levels
    periods: list[float] = field(default_factory=list)
    common: list[str] = field(default_factory=list)
    rare: list[str] = field(default_factory=list)
    means: np.ndarray = field(default_factory=lambda: np.empty((0, 0)))

    @classmethod
    def fit(cls, column: Column, codes: Collection[str]) -> tuple[Encoding, Cells]:
        """Learn a column without y. For now, all other repeated levels are `rare`."""
        kind, shares = column.kind, shares_of_kinds(column, codes)
        if column.has_labels:
            most = [name for name, share in shares.items() if share > 0.5]
            kind = most[0] if most and kind == "text" else "levels"
        values, words = cls(kind, True, True)._split(column, codes)
        self = cls(kind, takes_numbers=shares["number"] > 0)
        if words is not None and (words.values >= 0).any():
            self = replace(self, has_words=True, **_levels(words, kind, codes))
        elif values is None or np.isnan(values).all():
            return cls("empty"), Cells(None, None)
        if kind == "date" and values is not None:
            self = replace(self, periods=_periods(values[~np.isnan(values)]))
        return self, Cells(values, self._positions(words, codes))

    def with_target(
        self,
        cells: Cells,
        target: Target | None,
        folds: Callable[[np.ndarray], np.ndarray],
    ) -> tuple[Encoding, Cells]:
        """Keep the rare levels only if they predict y."""
        if not self.rare or cells.levels is None:
            return self, cells
        rows = np.flatnonzero(cells.levels >= len(self.common))
        rare = cells.levels[rows] - len(self.common)
        found = target and level_means(
            rare, target.take(rows), folds(cells.levels)[rows]
        )
        if not found:
            levels = np.where(cells.levels < len(self.common), cells.levels, -1)
            return replace(self, rare=[]), cells._replace(levels=levels)
        size = np.sqrt(np.square(found[1]).sum(axis=1).mean())
        # Two classes have two opposite columns, of which one is enough.
        width = found[0].shape[1]
        width = 1 if target and target.are_classes and width == 2 else width
        held_out = np.zeros((len(cells.levels), width))
        held_out[rows] = found[1][:, :width] / size
        means = found[0][:, :width] / size
        return replace(self, means=means), cells._replace(held_out=held_out)

    @property
    def state(self) -> dict[str, Any]:
        return dict(vars(self))

    @property
    def has_value(self) -> bool:
        return self.kind in ("number", "date", "duration")

    @property
    def width(self) -> int:
        """The number of columns beside that of its value."""
        return 2 * len(self.periods) + len(self.common) + self.means.shape[1]

    def read(self, column: Column, codes: Collection[str]) -> Cells:
        """Return the cells of new rows, which must be of the kind that was fitted."""
        if self.kind == "empty":
            return Cells(None, None)
        values, words = self._split(column, codes)
        return Cells(values, self._positions(words, codes))

    def write(self, cells: Cells, rows: slice, out: np.ndarray) -> None:
        """Put the `width` columns of some rows into an array of zeros."""
        start = 2 * len(self.periods)
        if start and cells.values is not None:
            angles = 2 * np.pi * (cells.values[rows, None] / self.periods % 1)
            out[:, :start] = np.nan_to_num(np.hstack([np.sin(angles), np.cos(angles)]))
        if cells.levels is None:
            return
        levels, n_common = cells.levels[rows], len(self.common)
        at = np.flatnonzero((levels >= 0) & (levels < n_common))
        out[at, start + levels[at]] = 1
        if cells.held_out is not None:
            out[:, start + n_common :] = cells.held_out[rows]
        elif self.rare:
            at = np.flatnonzero(levels >= n_common)
            out[at, start + n_common :] = self.means[levels[at] - n_common]

    def _split(
        self, column: Column, codes: Collection[str]
    ) -> tuple[np.ndarray | None, Column | None]:
        """Return a column's values and its words, where it has such."""
        found = _WORDS[column.kind]
        if not column.has_labels:
            is_empty = bool(np.isnan(column.values).all())
            if self.kind == "levels":
                if is_empty or (column.kind == "number" and self.takes_numbers):
                    return None, column.as_labels()
            elif is_empty or column.kind == self.kind:
                return column.values, None
        elif self.kind == "levels":
            return None, column
        else:
            values, words = split_text(column, self.kind, codes)
            if self.has_words or words.values.max() < 0:
                return values, words
            found = f"text, such as {words.labels[words.values.max()][:40]!r}"
        raise ValueError(
            f"Column {column.name!r} of X held {_WORDS[self.kind]} in fit, but now "
            f"holds {found}."
        )

    def _positions(
        self, words: Column | None, codes: Collection[str]
    ) -> np.ndarray | None:
        if words is None or not (self.common or self.rare):
            return None
        places = {name: i for i, name in enumerate([*self.common, *self.rare])}
        table = np.full(len(words.labels) + 1, places.get(BLANK, -1), np.int32)
        present = np.flatnonzero(np.bincount(words.values[words.values >= 0]))
        table[present] = [
            places.get(level_name(words.labels[i], codes), -1) for i in present.tolist()
        ]
        return table[words.values]


def _levels(words: Column, kind: str, codes: Collection[str]) -> dict[str, Any]:
    """Return the common and the rare levels. One that a single row has is neither."""
    counts = np.bincount(words.values.astype(np.intp) + 1)
    # Among values, a cell without a word is not a level.
    totals = {BLANK: int(counts[0]) if kind == "levels" else 0}
    for i in np.flatnonzero(counts[1:] > 1).tolist():
        name = level_name(words.labels[i], codes)
        totals[name] = totals.get(name, 0) + int(counts[i + 1])
    repeated = sorted(name for name, count in totals.items() if count > 1)
    least = _COMMON_SHARE * len(words.values)
    return {
        "common": [name for name in repeated if totals[name] >= least],
        "rare": [name for name in repeated if totals[name] < least],
    }


def _periods(seconds: np.ndarray) -> list[float]:
    """Return the cycles that the dates span, and within which they differ."""
    if len(seconds) == 0:
        return []
    span = np.ptp(seconds)
    return [p for p in _PERIODS if span > p and np.ptp(seconds % p) > 0]
