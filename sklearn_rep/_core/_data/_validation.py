"""The validation of what comes with X: labels, weights and parameters."""

import math
from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets

from .._sklearn import check_sample_weight
from .._tensors import from_tensor
from ._blocks import is_dask_array

# A gigabyte of float64, for a user's own function that must get dense rows.
MAX_DENSIFIED = 2**27


def plain(data: Any, name: str) -> Any:
    """Return a tensor, Dask or masked array as numpy or scipy data, with no mask."""
    data = data.compute() if is_dask_array(data) else data
    if not np.ma.isMaskedArray(data):
        return from_tensor(data)
    if np.ma.is_masked(data):
        raise ValueError(
            f"{name} has {np.ma.count_masked(data)} masked cell(s), which cannot be "
            "left out here. Fill them, or drop their rows."
        )
    return data.data


def check_weights(sample_weight: Any, X: Any) -> np.ndarray:
    """Return a float64 weight of at least 0 for each row of a validated X."""
    weights = plain(sample_weight, "sample_weight")
    return check_sample_weight(weights, X, dtype=np.float64, ensure_non_negative=True)


def class_factors(
    class_weight: Any, classes: np.ndarray, codes: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return each class's weight. Balanced ones count the rows by their `weights`."""
    if class_weight is None:
        return np.ones(len(classes))
    if not isinstance(class_weight, Mapping):
        totals = np.bincount(codes, weights, len(classes))
        return totals.sum() / np.count_nonzero(totals) / np.where(totals, totals, 1)
    found = compute_class_weight(dict(class_weight), classes=classes, y=classes)
    if not (np.isfinite(found).all() and found.min() >= 0 and found[codes] @ weights):
        raise ValueError(
            "class_weight must be finite, not negative, and not zero on every row; "
            f"got {class_weight!r}."
        )
    return found


def check_dense_size(X: Any, n_rows: int, who: str, limit: int = MAX_DENSIFIED) -> None:
    """Refuse to make `n_rows` rows of a sparse X dense, past `limit` cells."""
    if sparse.issparse(X) and n_rows * X.shape[1] > limit:
        raise ValueError(
            f"{who} would make {n_rows * X.shape[1]:,} dense cells of a sparse X of "
            f"shape {X.shape}, and the limit is {limit:,}. Reduce the columns first, "
            "for example with TruncatedSVD."
        )


def positive_integers(value: Any, name: str) -> list[int]:
    """Validate a parameter that is one size or several."""
    items = [value] if isinstance(value, Integral) else list(value)
    if not all(isinstance(item, Integral) and int(item) > 0 for item in items):
        raise ValueError(f"{name} must hold positive integers; got {value!r}.")
    return [int(item) for item in items]


def checked_loss_weights(weights: Any, terms: Sequence[str]) -> dict[str, float]:
    """Return the `loss_weights` that the user has given to some of these terms."""
    if weights is None:
        return {}
    if not isinstance(weights, Mapping):
        values = weights.tolist() if isinstance(weights, np.ndarray) else weights
        is_whole = isinstance(values, list | tuple) and len(values) == len(terms)
        example = dict(zip(terms, values if is_whole else [1.0], strict=False))
        raise ValueError(
            f"loss_weights must be None or a dict by term, such as {example}; got "
            f"{weights!r}."
        )
    for name, value in weights.items():
        if name not in terms:
            raise ValueError(f"loss_weights has the key {name!r}; use only {terms}.")
        if not (isinstance(value, Real) and 0 <= float(value) < math.inf):
            raise ValueError(
                f"loss_weights[{name!r}] must be a number of at least 0; got {value!r}."
            )
    return {name: float(value) for name, value in weights.items()}


def encode_classes(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted classes of a validated y, and each row's position in them."""
    try:
        check_classification_targets(y)
        classes, codes = np.unique(y, return_inverse=True)
    except TypeError as error:
        raise ValueError(
            "y has missing labels, or mixes labels of different types. Drop the rows "
            "without a label, and use only strings or only integers."
        ) from error
    if len(classes) < 2:
        raise ValueError("y holds only 1 class; at least 2 classes are needed.")
    return classes, codes


def output_dtype(X: Any) -> type:
    """Return the dtype of the features and scores that belong to a validated X."""
    return np.float32 if X.dtype == np.float32 else np.float64
