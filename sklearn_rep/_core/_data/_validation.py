"""From what users pass to a numeric array or a CSR matrix."""

import math
from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from .._sklearn import check_sample_weight
from .._tensors import from_tensor
from ._blocks import Blocks, is_dask_array

# An array keeps its dtype, so that a memory map is never copied as a whole.
# Everything else becomes the first of the list.
_FLOATS = [np.float64, np.float32]
_NUMBERS = [*_FLOATS, *map(np.dtype, "e?bBhHiIlLqQ")]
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


def check_fit_input(
    estimator: Any, X: Any, y: Any = "no_validation", **options: Any
) -> Any:
    """Validate the input of `fit` or `partial_fit`; return X, or X and y if given.

    X comes back dense, CSR or as `Blocks`, in any numeric dtype and layout, possibly
    read-only: read it through `dense_chunks`, `Rows` or `as_float64`. A fit that
    continues must bring the columns of the first. `options` go to `validate_data`.
    """
    reset = not hasattr(estimator, "n_features_in_")
    checked = _validate(estimator, X, y=plain(y, "y"), reset=reset, **options)
    if isinstance(checked, tuple):
        return estimator._screened(checked[0]), checked[1]
    return estimator._screened(checked)


def check_predict_input(estimator: Any, X: Any, **options: Any) -> Any:
    """Check that `estimator` is fitted, and validate X against its training input."""
    check_is_fitted(estimator)
    return estimator._filled(_validate(estimator, X, reset=False, **options))


def check_weights(sample_weight: Any, X: Any) -> np.ndarray:
    """Return a float64 weight of at least 0 for each row of a validated X."""
    weights = plain(sample_weight, "sample_weight")
    return check_sample_weight(weights, X, dtype=np.float64, ensure_non_negative=True)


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


def _validate(estimator: BaseEstimator, X: Any, **options: Any) -> Any:
    if is_dask_array(X):
        if X.ndim == 2 and X.dtype in _NUMBERS and not sparse.issparse(X._meta):
            return _validate_blocks(estimator, X, **options)
        X = X.compute()
    X = from_tensor(X)
    if np.ma.isMaskedArray(X):
        X = np.ma.filled(X.astype(np.float64), np.nan)
    is_frame = hasattr(X, "columns")
    if is_frame:
        _refuse_times(X)
    defaults = {"accept_sparse": "csr", "dtype": _FLOATS if is_frame else _NUMBERS}
    try:
        return validate_data(estimator, X, **defaults | options)
    except (TypeError, ValueError) as error:
        # Wrong or repeated column names are the deeper cause of any bad cell.
        if is_frame and len(X) and " names" not in str(error):
            _name_bad_column(X)
        if str(error).startswith("could not convert string"):
            raise ValueError(f"The input holds text, not numbers: {error}") from error
        raise


def _validate_blocks(estimator: BaseEstimator, X: Any, **options: Any) -> Any:
    """Validate a stand-in of the same shape. Values are checked as they are read."""
    if np.isnan(X.shape).any():
        X = X.copy().compute_chunk_sizes()
    stand_in = np.broadcast_to(np.zeros((), X.dtype), X.shape)
    checked = _validate(estimator, stand_in, **options | {"ensure_all_finite": False})
    blocks = Blocks.of_dask(X, lambda block: plain(block, "X"))
    return (blocks, checked[1]) if isinstance(checked, tuple) else blocks


def _refuse_times(frame: Any) -> None:
    """Refuse dates and durations, which would convert silently in an arbitrary unit."""
    prefixes = ("date", "time", "duration", "period")
    times = [d for d in set(frame.dtypes) if str(d).lower().startswith(prefixes)]
    if times:
        name = frame.columns[list(frame.dtypes).index(times[0])]
        raise ValueError(
            f"Column {name!r} of X holds dates or durations ({times[0]}). Convert it "
            "to numbers in a unit of your choice, or drop it."
        )


def _name_bad_column(frame: Any) -> None:
    """Raise for the first column that is not finite numbers, if there is one."""
    for name in frame.columns:
        try:
            values = check_array(frame[[name]], dtype=_FLOATS, ensure_all_finite=False)
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"Column {name!r} of X holds text or other values that are not "
                f"numbers ({error}). Encode it, for example with OneHotEncoder in a "
                "ColumnTransformer, or drop it."
            ) from None
        if not np.isfinite(values).all():
            raise ValueError(
                f"Column {name!r} of X contains NaN (missing cells) or infinity. Fill "
                "them, for example with SimpleImputer, or drop those rows."
            ) from None
