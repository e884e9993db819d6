"""What is known of the nuisance, row by row: domains, groups and unlabelled rows."""

from __future__ import annotations

import warnings
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import is_classifier
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import assert_all_finite, check_array, column_or_1d

from .._core import from_tensor

Codes = NDArray[np.intp]


def as_array(values: Any) -> NDArray[Any]:
    # numpy would turn the list ["site", -1] into two strings.
    if isinstance(values, list | tuple):
        return np.array(values, dtype=object)
    return np.asarray(from_tensor(values))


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
    array = as_array(values)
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
        warnings.warn(
            f"{name} holds {value}, which counts as an ordinary value. If it stands "
            "for -1, pass signed integers, or a list that mixes names with the "
            "integer -1.",
            UserWarning,
            stacklevel=2,
        )
    return np.array(signed, dtype=np.intp)[codes], list(index)


def encode(values: ArrayLike | None, name: str, n_samples: int) -> Codes | None:
    """Validate `sample_domain` or `sample_group`, and code it as signed integers."""
    return None if values is None else encode_named(values, name, n_samples)[0]


def labelled_rows(domain: Codes | None, n_samples: int) -> Codes:
    """Return the indices of the rows whose y may be read."""
    return np.arange(n_samples) if domain is None else np.flatnonzero(domain >= 0)


def require_labelled_rows(domain: Codes | None, n_samples: int) -> Codes:
    """Return the labelled rows, of which there must be some."""
    rows = labelled_rows(domain, n_samples)
    if len(rows) == 0:
        raise ValueError(
            "Every row has a negative sample_domain, so none has a label. Give "
            "labelled rows a non-negative domain, and use domain_splits for cv."
        )
    return rows


def take_labels(y: Any, rows: Codes, n_samples: int) -> Any:
    """Return `y` at `rows`, with a dtype that owes nothing to the other entries."""
    if y is None or len(rows) == n_samples:
        return from_tensor(y)
    return _labels_at(y, rows, n_samples)


def _labels_at(y: Any, rows: Codes, n_samples: int) -> NDArray[Any]:
    array = as_array(y)
    if array.shape[:1] != (n_samples,):
        raise ValueError(
            f"y must hold an entry for each of the {n_samples} rows, with any "
            f"placeholder for the unlabelled ones, got shape {array.shape}."
        )
    kept = array[rows]
    # Text stays as objects, or a missing label would become the class "nan".
    if kept.dtype != object or any(isinstance(value, str) for value in kept.flat):
        return kept
    return np.array(kept.tolist())


def check_targets(model: Any, y: Any, n_samples: int) -> NDArray[Any]:
    """Validate the labelled rows' y, as a classifier's or a regressor's."""
    if y is None:
        raise ValueError(
            f"{type(model).__name__} requires y to be passed, but the target y is None."
        )
    if is_classifier(model):
        y = column_or_1d(y, warn=True)
        if y.dtype.kind == "f":
            assert_all_finite(y, input_name="y")
    else:
        y = check_array(y, dtype=np.float64, ensure_2d=False, input_name="y")
    if len(y) != n_samples:
        raise ValueError(
            f"X and y have inconsistent numbers of samples: {n_samples} and {len(y)}."
        )
    return y


def labelled_score(
    model: Any, X: Any, y: Any, weight: Any, sample_domain: Any
) -> float:
    """Return a model's accuracy or R^2 on the labelled rows."""
    predicted = np.asarray(model.predict(X))
    n_samples = len(predicted)
    domain = encode(sample_domain, "sample_domain", n_samples)
    rows = require_labelled_rows(domain, n_samples)
    y, weight = (take_labels(values, rows, n_samples) for values in (y, weight))
    metric = accuracy_score if is_classifier(model) else r2_score
    return float(metric(y, predicted[rows], sample_weight=weight))


def encode_targets(
    y: Any, domain: Codes | None, n_samples: int, continuous: bool | None = None
) -> Any:
    """Return classes as codes, or continuous targets as columns, or None.

    Unlabelled rows get -1 or NaN, whatever they held.
    """
    rows = labelled_rows(domain, n_samples)
    if y is None or len(rows) == 0:
        return None
    labels = _labels_at(y, rows, n_samples)
    numeric = labels.dtype.kind in "biuf"
    if numeric:
        labels = check_array(labels, ensure_2d=False, input_name="y")
    columns = labels.reshape(len(rows), -1)
    if continuous is None:
        continuous = numeric and _is_continuous(labels)
    if not continuous:
        codes = np.full(n_samples, -1, dtype=np.intp)
        seen: dict[Any, int] = {}
        codes[rows] = [seen.setdefault(tuple(c), len(seen)) for c in columns.tolist()]
        return codes
    targets = np.full((n_samples, columns.shape[1]), np.nan)
    targets[rows] = columns
    return targets


def _is_continuous(labels: NDArray[Any]) -> bool:
    if labels.ndim > 1 and (labels.dtype.kind == "f" or labels.shape[1] > 1):
        return True
    # Whole numbers that hardly ever repeat are counts or prices, not classes.
    values = np.unique(labels).astype(np.float64)
    return bool((values % 1).any()) or len(values) > max(20, len(labels) // 2)


def sort_by_group(group: Codes) -> Codes:
    """Return the rows that are in a group, group by group and in row order."""
    rows = np.flatnonzero(group >= 0)
    return rows[np.argsort(group[rows], kind="stable")]


def consecutive(group: Codes) -> NDArray[np.intp]:
    """Pair each row with the next of its group, as an (m, 2) array."""
    rows = sort_by_group(group)
    pairs = np.column_stack([rows[:-1], rows[1:]])
    return pairs[group[rows[:-1]] == group[rows[1:]]]


def find_pairs(group: Codes, domain: Codes | None = None) -> NDArray[np.intp]:
    """Pair the first row of each group with its other rows, as an (m, 2) array.

    With `domain`, only rows of different domains are paired.
    """
    rows = sort_by_group(group)
    _, start, size = np.unique(group[rows], return_index=True, return_counts=True)
    first = np.repeat(rows[start], size)
    paired = first != rows if domain is None else domain[first] != domain[rows]
    return np.column_stack([first[paired], rows[paired]])


def require_pairs(group: Codes, domain: Codes | None = None) -> NDArray[np.intp]:
    """Return the pairs, of which there must be some."""
    pairs = find_pairs(group, domain)
    if len(pairs) == 0:
        where = "" if domain is None else " in another domain"
        raise ValueError(
            f"No row has a partner{where}: sample_group must give one non-negative "
            "value to the rows that measure the same thing. Leave it out if there "
            "are no such rows."
        )
    return pairs
