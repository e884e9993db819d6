"""Reading the columns of a pandas or polars frame, or of an array of objects."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

SECOND = np.timedelta64(1, "s")
EPOCH = np.datetime64(0, "s")


@dataclass(frozen=True)
class Column:
    """One column, whichever library held it.

    The kinds "number", "date" and "duration" have float64 values, the last two in
    seconds, with NaN for a missing cell. The kinds "text" and "category" have positions
    in `labels`, with -1 for a missing cell.
    """

    name: Any
    kind: str
    values: np.ndarray
    labels: Sequence[Any] = ()

    @property
    def has_labels(self) -> bool:
        return self.kind in ("text", "category")

    def as_labels(self) -> Column:
        """Return it with each distinct value as a label."""
        if self.has_labels:
            return self
        labels, codes = np.unique(self.values, return_inverse=True)
        codes[np.isnan(self.values)] = -1
        return Column(self.name, "category", codes, labels[~np.isnan(labels)].tolist())


@dataclass(frozen=True)
class Frame:
    """A validated X that is not all numbers."""

    columns: list[Column]
    dtype = np.dtype(np.float64)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.columns[0].values), len(self.columns)

    def __getitem__(self, rows: Any) -> Frame:
        return Frame([replace(c, values=c.values[rows]) for c in self.columns])


def is_frame(X: Any) -> bool:
    """Tell whether X is a frame of pandas or of polars."""
    return (hasattr(X, "iloc") and X.ndim == 2) or hasattr(X, "get_columns")


def holds_only_numbers(frame: Any) -> bool:
    """Tell whether every column of a frame has a dtype of numbers or booleans."""
    if hasattr(frame, "iloc"):
        return all(_is_numeric_pandas(dtype) for dtype in set(frame.dtypes))
    return all(dtype.is_integer() or dtype.is_float() for dtype in frame.dtypes)


def read_frame(X: Any) -> Frame:
    """Read a frame, or a two-dimensional array."""
    parts: list[tuple[Any, Any, Any]]
    if hasattr(X, "iloc"):
        parts = [(name, _from_pandas, series) for name, series in X.items()]
    elif is_frame(X):
        parts = [(series.name, _from_polars, series) for series in X.get_columns()]
    else:
        parts = [(j, _from_array, values) for j, values in enumerate(X.T)]
    columns = []
    for name, read, values in parts:
        try:
            columns.append(Column(name, *read(values)))
        except TypeError as error:
            raise ValueError(
                f"Column {name!r} of X must hold numbers, booleans, text, categories, "
                f"dates or durations ({error}). Convert it, or drop it."
            ) from None
    return Frame(columns)


def _is_numeric_pandas(dtype: Any) -> bool:
    return dtype.kind in "biuf"


def _from_pandas(series: Any) -> tuple[Any, ...]:
    import pandas as pd

    if isinstance(series.dtype, pd.CategoricalDtype):
        return "category", series.cat.codes.to_numpy(), series.cat.categories.tolist()
    if isinstance(series.dtype, pd.PeriodDtype):
        series = series.dt.to_timestamp()
    series = series.infer_objects() if series.dtype == object else series
    if _is_numeric_pandas(series.dtype):
        return "number", series.to_numpy(np.float64, na_value=np.nan)
    if series.dtype.kind == "M":
        instants = pd.to_datetime(series, utc=True).dt.tz_localize(None)
        return _from_array(np.asarray(instants, "M8[us]"))
    if series.dtype.kind == "m":
        return "duration", series.dt.total_seconds().to_numpy(float, na_value=np.nan)
    if series.dtype.kind == "c":
        raise TypeError("it has complex numbers")
    codes, labels = series.factorize()
    return "text", codes.astype(np.int32), labels.tolist()


def _from_polars(series: Any) -> tuple[Any, ...]:
    import polars as pl

    dtype = series.dtype
    if dtype.is_numeric() or dtype in (pl.Boolean, pl.Null):
        return "number", series.cast(pl.Float64).to_numpy()
    if dtype.is_temporal():
        series = series.cast(pl.Duration("us")) if dtype == pl.Time else series
        return _from_array(series.to_numpy())
    if dtype not in (pl.String, pl.Categorical, pl.Enum):
        raise TypeError(f"it has the type {dtype}")
    text = series.cast(pl.String)
    labels = text.drop_nulls().unique(maintain_order=True)
    codes = text.cast(pl.Enum(labels)).to_physical().cast(pl.Int32).fill_null(-1)
    kind = "text" if dtype == pl.String else "category"
    return kind, codes.to_numpy(), labels.to_list()


def _from_array(values: np.ndarray) -> tuple[Any, ...]:
    if values.dtype.kind == "M":
        return "date", (values.astype("M8[us]") - EPOCH) / SECOND
    if values.dtype.kind == "m":
        return "duration", values / SECOND
    if values.dtype.kind in "biuf":
        return "number", values.astype(np.float64)
    places: dict[Any, int] = {}
    codes = [
        places.setdefault(cell, len(places))
        if cell is not None and (cell == cell) is not False and str(cell) != "<NA>"
        else -1
        for cell in values.tolist()
    ]
    return "text", np.array(codes, np.int32), list(places)
