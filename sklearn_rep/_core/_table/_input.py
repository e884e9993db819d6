"""The validation of X: from what users pass to an array, a CSR matrix or a `Frame`."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import (
    check_array,
    check_is_fitted,
    check_X_y,
    validate_data,
)

from .._data._blocks import Blocks, is_dask_array
from .._data._validation import plain
from .._tensors import from_tensor
from ._frame import Frame, holds_only_numbers, is_frame, read_frame

# An array keeps its dtype, so that a memory map is never copied as a whole.
# Everything else becomes the first of the list.
_FLOATS = [np.float64, np.float32]
_NUMBERS = [*_FLOATS, *map(np.dtype, "e?bBhHiIlLqQ")]


def check_fit_input(
    estimator: Any, X: Any, y: Any = "no_validation", **options: Any
) -> Any:
    """Validate the input of `fit` or `partial_fit`; return X, or X and y if given.

    X comes back dense, CSR, as `Blocks` or as a `Frame`, and the estimator's
    `_fit_table` makes a matrix of it. A fit that continues must bring the columns of
    the first. `options` go to `validate_data`.
    """
    reset = not hasattr(estimator, "n_features_in_")
    return _validate(estimator, X, y=plain(y, "y"), reset=reset, **options)


def check_predict_input(estimator: Any, X: Any, **options: Any) -> Any:
    """Check that `estimator` is fitted and that X suits it, and return its matrix.

    That is dense, CSR or `Blocks`, in any numeric dtype and layout, and possibly
    read-only: read it through `dense_chunks`, `Rows` or `as_float64`.
    """
    check_is_fitted(estimator)
    if model := getattr(estimator, "pretrained_", None):
        features = model._backbone(estimator.device).features(model._checked(X))
        return estimator._table(check_array(features, estimator=estimator, **options))
    X = _validate(estimator, X, reset=False, **options)
    return X if estimator._table_ is None else estimator._table(X)


def _validate(estimator: Any, X: Any, **options: Any) -> Any:
    takes_missing = estimator._takes_missing(options["reset"])
    if is_dask_array(X):
        if X.ndim == 2 and X.dtype in _NUMBERS and not sparse.issparse(X._meta):
            return _validate_blocks(estimator, X, takes_missing, **options)
        X = X.compute()
    X = from_tensor(X)
    if np.ma.isMaskedArray(X):
        X = np.ma.filled(X.astype(np.float64), np.nan)
    is_dated = isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind in "mM"
    if is_dated or (is_frame(X) and not holds_only_numbers(X)):
        return _validate_frame(estimator, X, takes_missing, **options)
    defaults = {
        "accept_sparse": "csr",
        "dtype": _FLOATS if is_frame(X) else _NUMBERS,
        "ensure_all_finite": "allow-nan" if takes_missing else True,
    }
    try:
        return validate_data(estimator, X, **defaults | options)
    except ValueError as error:
        if "Input X contains" in str(error) and not sparse.issparse(X):
            rows = X if is_frame(X) else np.asarray(X, dtype=np.float64)
            _check_cells(estimator, read_frame(rows), takes_missing)
        if not str(error).startswith("could not convert string"):
            raise
    return _validate_frame(estimator, X, takes_missing, **options)


def _validate_frame(
    estimator: Any,
    X: Any,
    takes_missing: bool,
    reset: bool,
    y: Any = "no_validation",
    **options: Any,
) -> Any:
    """Validate the names of X, a stand-in of the same shape, and each column."""
    cells = X if is_frame(X) or isinstance(X, np.ndarray) else np.array(X, object)
    stand_in = np.broadcast_to(0.0, cells.shape)
    if stand_in.ndim != 2:
        raise ValueError(
            f"X holds text and has the shape {cells.shape}, but a 2D array or a frame "
            "is expected. For free text, use Pretrained or TfidfVectorizer."
        )
    options |= {"estimator": estimator, "ensure_all_finite": False}
    has_y = not (isinstance(y, str) and y == "no_validation")
    if has_y:
        y = check_X_y(stand_in, y, **options)[1]
    else:
        check_array(stand_in, **options)
    validate_data(estimator, X, reset=reset, skip_check_array=True)
    frame: Any = read_frame(cells)
    _check_cells(estimator, frame, takes_missing)
    if not takes_missing:
        frame = np.column_stack([_as_numbers(estimator, c) for c in frame.columns])
    return (frame, y) if has_y else frame


def _validate_blocks(
    estimator: Any, X: Any, takes_missing: bool, **options: Any
) -> Any:
    """Validate a stand-in of the same shape. Values are checked as they are read."""
    if np.isnan(X.shape).any():
        X = X.copy().compute_chunk_sizes()
    stand_in = np.broadcast_to(np.zeros((), X.dtype), X.shape)
    checked = _validate(estimator, stand_in, **options | {"ensure_all_finite": False})
    blocks = Blocks.of_dask(X, takes_missing)
    return (blocks, checked[1]) if isinstance(checked, tuple) else blocks


def _check_cells(estimator: Any, frame: Frame, takes_missing: bool) -> None:
    """Name the first column that has infinity, or NaN where that has no meaning."""
    for column in frame.columns:
        if np.isinf(column.values).any():
            raise ValueError(
                f"Column {column.name!r} of X contains infinity. Replace it, with NaN "
                "if the value is unknown, or drop those rows."
            ) from None
        if not takes_missing and np.isnan(column.values).any():
            _refuse(estimator, column.name, "contains NaN (missing cells)")


def _as_numbers(estimator: Any, column: Any) -> np.ndarray:
    if column.kind in ("date", "duration"):
        _refuse(estimator, column.name, "holds dates or durations")
    if not column.has_labels:
        return column.values
    try:
        values = np.array([*column.labels, np.nan], dtype=np.float64)[column.values]
    except (TypeError, ValueError) as error:
        _refuse(estimator, column.name, f"holds text, not numbers ({error})")
    if not np.isfinite(values).all():
        _refuse(estimator, column.name, "contains NaN (missing cells) or infinity")
    return values


def _refuse(estimator: Any, name: Any, what: str) -> None:
    remedy = (
        "This model was saved by a release that took only complete numbers. Fit it "
        "again."
        if estimator._takes_missing(True)
        else f"{type(estimator).__name__} needs a number in every cell here. Convert "
        "or fill such cells first, or drop them."
    )
    raise ValueError(f"Column {name!r} of X {what}. {remedy}") from None
