"""What a label says: a level's name, or a number or a date that was read as text."""

import math
import re
from collections.abc import Callable, Collection
from datetime import UTC, datetime, time
from typing import Any

import numpy as np

from ._frame import Column

# The name of the level of missing cells.
BLANK = ""
# So many distinct labels show what a column holds.
_PROBED_LABELS = 1000
_BOOLEANS = {"True": "1", "False": "0"}
# A zero in front marks a code, such as a postcode.
_LEADING_ZERO = re.compile(r"0\d")


def level_name(label: Any, codes: Collection[str] = ()) -> str:
    """Return the text by which a label is known in any container."""
    if isinstance(label, float | np.floating) and float(label).is_integer():
        label = int(label)
    name = str(label).strip()
    return BLANK if name in codes or name == "nan" else _BOOLEANS.get(name, name)


def _number(name: str) -> float:
    if _LEADING_ZERO.match(name) or not math.isfinite(value := float(name)):
        raise ValueError(name)
    return value


def _date(name: str) -> float:
    instant = datetime.fromisoformat(name)
    return instant.replace(tzinfo=instant.tzinfo or UTC).timestamp()


def _time_of_day(name: str) -> float:
    clock = time.fromisoformat(name if ":" in name else BLANK)
    return 3600 * clock.hour + 60 * clock.minute + clock.second


_PARSERS: dict[str, Callable[[str], float]] = {
    "number": _number,
    "date": _date,
    "duration": _time_of_day,
}


def _parsed(name: str, kind: str) -> float:
    try:
        return _PARSERS[kind](name)
    except ValueError:
        return math.nan


def shares_of_kinds(column: Column, codes: Collection[str]) -> dict[str, float]:
    """Return the share of the distinct labels that each kind of value can read."""
    names = {level_name(label, codes) for label in column.labels[:_PROBED_LABELS]}
    names.discard(BLANK)
    return {
        kind: sum(not math.isnan(_parsed(name, kind)) for name in names)
        / max(len(names), 1)
        for kind in _PARSERS
    }


def split_text(
    column: Column, kind: str, codes: Collection[str]
) -> tuple[np.ndarray, Column]:
    """Return the values of a kind in a column of labels, and the other words in it."""
    names = [*(level_name(label, codes) for label in column.labels), BLANK]
    values = np.array([_parsed(name, kind) for name in names])
    is_word = np.isnan(values) & np.array([name != BLANK for name in names])
    places = np.where(is_word, np.cumsum(is_word) - 1, -1)
    words = [names[i] for i in np.flatnonzero(is_word)]
    rest = Column(column.name, "text", places[column.values], words)
    return values[column.values], rest
