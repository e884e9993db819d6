"""What is known of the nuisance, row by row: its domain and its group."""

from __future__ import annotations

from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..._core import Labelled, as_array, warn
from ...exceptions import DataWarning

Codes = NDArray[np.intp]

# What scikit-learn's metadata routing passes on without being asked.
METADATA = {"sample_domain": True, "sample_group": True}


def _is_negative(value: Any, name: str) -> bool:
    if isinstance(value, str | bytes | bool | np.bool_):
        return False
    if isinstance(value, Real) and float(value).is_integer():
        return float(value) < 0
    raise ValueError(
        f"{name} must hold an integer or a string for every row, got {value!r}."
    )


def encode_named(
    values: ArrayLike, name: str, n_samples: int
) -> tuple[Codes, list[Any]]:
    """Return a code per row, negative where the value is, and the distinct values."""
    array = as_array(values, name)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.shape != (n_samples,):
        raise ValueError(
            f"{name} must hold one value for each of the {n_samples} rows, "
            f"got shape {array.shape}."
        )
    # Codes follow first appearance, so renaming the values changes no result.
    index: dict[Any, int] = {}
    try:
        codes = [index.setdefault(value, len(index)) for value in array.tolist()]
    except TypeError as error:
        raise ValueError(
            f"{name} must hold an integer or a string for every row."
        ) from error
    signed = [~i if _is_negative(value, name) else i for value, i in index.items()]
    if "-1" in index or (array.dtype == np.uint8 and 255 in index):
        value = "the string '-1'" if "-1" in index else "255 in uint8"
        warn(
            f"{name} holds {value}, which counts as an ordinary value. If it stands "
            "for -1, pass signed integers, or a list that mixes names with the "
            "integer -1.",
            DataWarning,
        )
    return np.array(signed, dtype=np.intp)[codes], list(index)


def encode(values: ArrayLike | None, name: str, n_samples: int) -> Codes | None:
    """Validate `sample_domain` or `sample_group`, and code it as signed integers."""
    return None if values is None else encode_named(values, name, n_samples)[0]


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

    @classmethod
    def checked(cls, sample_domain: Any, sample_group: Any, n_samples: int) -> Self:
        domain = encode(sample_domain, "sample_domain", n_samples)
        group = encode(sample_group, "sample_group", n_samples)
        return cls(domain, group, labelled_by(domain, n_samples))

    @property
    def n_labelled_domains(self) -> int:
        return 1 if self.domain is None else len(set(self.labelled.rows(self.domain)))

    def of_rows(self, rows: np.ndarray) -> Self:
        """Return what is known of some of the rows."""
        parts: Any = self._asdict()
        del parts["labelled"]
        parts = {name: v if v is None else v[rows] for name, v in parts.items()}
        return type(self)(**parts, labelled=labelled_by(parts["domain"], len(rows)))

    def require_labelled(self) -> Labelled:
        """Return the labelled rows, of which there must be some."""
        if len(self.labelled) == 0:
            raise ValueError(
                "Every row has a negative sample_domain, so none has a label. Give "
                "labelled rows a non-negative domain, and use domain_splits for cv."
            )
        return self.labelled
