"""Classes or numbers: reading y, and scoring against it."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import (
    assert_all_finite,
    check_array,
    check_consistent_length,
    column_or_1d,
)
from torch import Tensor

from ..._core import Labelled, as_array, to_tensor
from ._metadata import Metadata, Sources, labelled_by

# Whole numbers with more values than this, and than half of the rows, hardly ever
# repeat: they are counts or prices, not classes.
_MAX_SURE_CLASSES = 20


class Targets(NamedTuple):
    """A code for each row's class, or a float64 column for each continuous target.

    An unlabelled row holds -1 or NaN.
    """

    values: np.ndarray
    are_classes: bool

    @classmethod
    def of(cls, y: np.ndarray) -> Self:
        """Read the public form of `displacements`, in which classes have one axis."""
        return cls(y, y.ndim == 1)

    @classmethod
    def read(
        cls, y: Any, labelled: Labelled, are_classes: bool | None = None
    ) -> Self | None:
        """Read the labelled rows of a user's y, and guess their kind if not told."""
        if y is None or len(labelled) == 0:
            return None
        labels = labelled.labels(y)
        is_numeric = labels.dtype.kind in "biuf"
        if is_numeric:
            labels = check_array(labels, ensure_2d=False, input_name="y")
        if are_classes is None:
            are_classes = not (is_numeric and _look_continuous(labels))
        columns = labels.reshape(len(labelled), -1)
        if not are_classes:
            numbers = columns.astype(np.float64)
            return cls(numbers, False).spread(labelled)
        seen: dict[Any, int] = {}
        codes = [seen.setdefault(tuple(row), len(seen)) for row in columns.tolist()]
        return cls(np.array(codes, dtype=np.intp), True).spread(labelled)

    def spread(self, labelled: Labelled) -> Self:
        """From the targets of the labelled rows, return those of all rows."""
        fill = -1 if self.are_classes else np.nan
        return self._replace(values=labelled.spread(self.values, fill))

    def tensor(
        self, device: torch.device, dtype: torch.dtype = torch.float32
    ) -> Tensor:
        """Return them as `task_loss` takes them: integers, or numbers in `dtype`."""
        return to_tensor(
            self.values, device, torch.int64 if self.are_classes else dtype
        )


def _look_continuous(labels: np.ndarray) -> bool:
    is_table = labels.ndim > 1 and (labels.dtype.kind == "f" or labels.shape[1] > 1)
    if is_table:
        return True
    values = np.unique(labels).astype(np.float64)
    most_classes = max(_MAX_SURE_CLASSES, len(labels) // 2)
    return bool((values % 1).any()) or len(values) > most_classes


def checked_labels(
    y: Any, labelled: Labelled, are_classes: bool, owner: str
) -> np.ndarray:
    """Validate and return the labelled rows' y, as a classifier's or a regressor's."""
    if y is None:
        raise ValueError(f"{owner} requires y to be passed, but the target y is None.")
    y = labelled.take(y)
    if are_classes:
        y = column_or_1d(y, warn=True)
        if y.dtype.kind == "f":
            assert_all_finite(y, input_name="y")
    else:
        y = check_array(y, dtype=np.float64, ensure_2d=False, input_name="y")
    if len(y) != len(labelled):
        raise ValueError(
            f"X and y have inconsistent numbers of samples: {len(labelled)} and "
            f"{len(y)}."
        )
    return y


def _is_missing(value: Any) -> bool:
    # pandas's NA compares as neither equal nor unequal to itself.
    return value is None or (value == value) is not True


def _first_column(y: Any) -> list[Any]:
    """Return the targets as plain values, with None for each missing one."""
    array = y if np.ma.isMaskedArray(y) else as_array(y, "y")
    values = array.reshape(len(array), -1)[:, 0].tolist()
    values = [v.item() if isinstance(v, np.generic) else v for v in values]
    return [None if _is_missing(value) else value for value in values]


def placeholders(y: Any, labelled: Labelled, classes: np.ndarray | None) -> list[Any]:
    """Return the one value, if any, that marks the unlabelled rows and no others.

    Any number can be a real target, so without `classes` it must be a missing value.
    """
    if len(labelled) == labelled.n_rows:
        return []
    values = np.delete(np.array(_first_column(y), object), labelled.index).tolist()
    first = values[0]
    is_plain = classes is not None and isinstance(first, int | float | str)
    is_mark = first is None or (is_plain and first not in np.asarray(classes).tolist())
    return [first] if is_mark and values.count(first) == len(values) else []


def labelled_score(
    predicted: Any,
    y: Any,
    weight: Any,
    sample_domain: Any,
    are_classes: bool,
    marks: Sequence[Any] = (),
) -> float:
    """Return the accuracy or R^2 of predictions on the labelled rows.

    Without `sample_domain`, those are the rows whose y is none of the `marks`.
    """
    predicted, domain = np.asarray(predicted), None
    if sample_domain is not None:
        domain = Sources.read(sample_domain, len(predicted)).domain
    elif marks:
        check_consistent_length(predicted, y)
        domain = -np.array([value in marks for value in _first_column(y)], np.intp)
    known = Metadata(domain, None, labelled_by(domain, len(predicted)))
    labelled = known.require_labelled()
    metric = accuracy_score if are_classes else r2_score
    weight = labelled.take(weight, "sample_weight")
    return float(
        metric(labelled.take(y), labelled.rows(predicted), sample_weight=weight)
    )
