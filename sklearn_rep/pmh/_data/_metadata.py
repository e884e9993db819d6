"""What is known of the nuisance, row by row: its domain and its group."""

from __future__ import annotations

import re
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..._core import Labelled, as_array, warn
from ...exceptions import DataWarning

Codes = NDArray[np.intp]

# What scikit-learn's metadata routing passes on without being asked.
METADATA = {"sample_domain": True, "sample_group": True}
_INTEGER = re.compile(r"0|-?[1-9]\d{0,14}|-[1-9]\d{0,14}\.0")
# So many rows may each have a domain of their own, as one sample on each instrument.
_FEW_ROWS = 5


def canonical(value: Any, name: str) -> int | str:
    """Return a domain or a group as an integer or a string.

    An array of strings holds "-1" for -1, so the two are the same.
    """
    if isinstance(value, bytes):
        value = value.decode("latin-1")
    if isinstance(value, str):
        return int(float(value)) if _INTEGER.fullmatch(value) else str(value)
    if isinstance(value, Real | np.bool_) and float(value).is_integer():
        return int(value)  # type: ignore[arg-type]
    raise ValueError(
        f"{name} must hold an integer or a string for every row, got {value!r}."
    )


def _coded(column: np.ndarray, name: str) -> tuple[Codes, list[int | str]]:
    """Return the codes 0, 1, 2, ... of a column's values, and those values."""
    # Codes follow first appearance, so renaming the values changes no result.
    raw: dict[Any, int] = {}
    try:
        codes = [raw.setdefault(value, len(raw)) for value in column.tolist()]
    except TypeError as error:
        raise ValueError(
            f"{name} must hold an integer or a string for every row."
        ) from error
    index: dict[int | str, int] = {}
    merged = [index.setdefault(canonical(value, name), len(index)) for value in raw]
    if column.dtype == np.uint8 and 255 in index:
        warn(
            f"{name} holds 255 in uint8, which counts as an ordinary value. If it "
            "stands for -1, pass signed integers.",
            DataWarning,
        )
    return np.array(merged, np.intp)[codes], list(index)


def _are_negative(values: list[int | str]) -> np.ndarray:
    return np.array([isinstance(v, int) and v < 0 for v in values], bool)


def _as_columns(values: ArrayLike, name: str, n_samples: int, most: float) -> Any:
    array = as_array(values, name)
    columns = array[:, None] if array.ndim == 1 else array
    if columns.ndim != 2 or len(array) != n_samples or not 0 < columns.shape[1] <= most:
        raise ValueError(
            f"{name} must hold one value for each of the {n_samples} rows, "
            f"got shape {array.shape}."
        )
    return columns


def encode(values: ArrayLike | None, name: str, n_samples: int) -> Codes | None:
    """Validate `sample_group`, and code it as integers of the same signs."""
    if values is None:
        return None
    codes, names = _coded(_as_columns(values, name, n_samples, 1)[:, 0], name)
    return np.where(_are_negative(names)[codes], ~codes, codes)


class Sources(NamedTuple):
    """`sample_domain`, which has a column for each source of change."""

    codes: Codes  # (n_samples, n_sources), the positions in `names`
    names: list[list[int | str]]
    columns: list[str] | None  # of a DataFrame

    @classmethod
    def read(cls, sample_domain: Any, n_samples: int) -> Self:
        array = _as_columns(sample_domain, "sample_domain", n_samples, np.inf)
        codes, names = zip(*(_coded(c, "sample_domain") for c in array.T), strict=True)
        columns = getattr(sample_domain, "columns", None)
        columns = None if columns is None else [str(column) for column in columns]
        return cls(np.column_stack(codes), list(names), columns)

    @property
    def domain(self) -> Codes:
        """A code for each combination, which is negative if any of its values is."""
        _, first, codes = np.unique(
            batch_codes(self.codes), return_index=True, return_inverse=True
        )
        codes = first.argsort().argsort()[codes]
        signs = zip(self.names, self.codes.T, strict=True)
        is_negative = np.any([_are_negative(names)[c] for names, c in signs], axis=0)
        return np.where(is_negative, ~codes, codes)

    def name_of(self, row: int) -> Any:
        """Return a row's value, or with several sources the tuple of them."""
        values = [
            names[c] for names, c in zip(self.names, self.codes[row], strict=True)
        ]
        return tuple(values) if len(values) > 1 else values[0]

    def refuse_ids(self) -> None:
        """Refuse a column in which most rows have a value of their own."""
        for j, codes in enumerate(self.codes.T):
            n_alone = np.count_nonzero(np.bincount(codes) == 1)
            if n_alone > max(len(codes) / 2, _FEW_ROWS):
                column = j if self.columns is None else self.columns[j]
                where = f"Column {column!r} of " if len(self.names) > 1 else ""
                raise ValueError(
                    f"{where}sample_domain has a different value for {n_alone} of the "
                    f"{len(codes)} rows, as an id has. It must name what many rows "
                    "share, such as a batch, a site or an instrument. Identifiers of "
                    "repeated measurements belong in sample_group."
                )


def batch_codes(sources: np.ndarray) -> Codes:
    """Return the codes 0, 1, 2, ... for the combinations of codes that are >= 0."""
    codes = np.zeros(len(sources), np.intp)
    for column in sources.T:
        codes = np.unique(codes * (column.max() + 1) + column, return_inverse=True)[1]
    return codes


def labelled_by(domain: Codes | None, n_samples: int) -> Labelled:
    """Return the rows whose y may be read: those whose domain is not negative."""
    return Labelled(np.ones(n_samples, bool) if domain is None else domain >= 0)


class Metadata(NamedTuple):
    """A code for each row's domain and group, where the user gave them.

    `is_far` marks the rows in which a cell was clipped, once the table is known.
    `weights` are None if they are all 1. The rows of one of the `units` are copies.
    """

    domain: Codes | None
    group: Codes | None
    labelled: Labelled
    is_far: np.ndarray | None = None
    weights: np.ndarray | None = None
    units: Codes | None = None
    sources: Sources | None = None

    @classmethod
    def checked(cls, sample_domain: Any, sample_group: Any, n_samples: int) -> Self:
        """Validate the metadata of `fit`."""
        domain = sources = None
        if sample_domain is not None:
            sources = Sources.read(sample_domain, n_samples)
            sources.refuse_ids()
            domain = sources.domain
        group = encode(sample_group, "sample_group", n_samples)
        return cls(domain, group, labelled_by(domain, n_samples), sources=sources)

    @property
    def row_weights(self) -> np.ndarray:
        return np.ones(self.labelled.n_rows) if self.weights is None else self.weights

    @property
    def n_labelled_domains(self) -> int:
        return 1 if self.domain is None else len(set(self.labelled.rows(self.domain)))

    def of_rows(self, rows: np.ndarray) -> Self:
        """Return what is known of some of the rows."""
        parts: Any = self._asdict()
        del parts["labelled"], parts["sources"]
        parts = {name: v if v is None else v[rows] for name, v in parts.items()}
        if self.sources is not None:
            parts["sources"] = self.sources._replace(codes=self.sources.codes[rows])
        return type(self)(**parts, labelled=labelled_by(parts["domain"], len(rows)))

    def require_labelled(self) -> Labelled:
        """Return the labelled rows, of which there must be some."""
        if len(self.labelled) == 0:
            raise ValueError(
                "Every row has a negative sample_domain, so none has a label. Give "
                "labelled rows a non-negative domain, and use domain_splits for cv."
            )
        return self.labelled
