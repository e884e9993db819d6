"""Data as users have it gives the clean result, or a message that names the cause."""

import io

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError

from .cases import (
    DEFAULTS,
    ROUTES,
    assert_same,
    fit,
    is_supervised,
    make_data,
    outputs,
    over,
    over_routes,
    quick,
    takes_tables,
)

COLUMNS = list("abcdef")


def memory_mapped(X, folder):
    np.save(folder / "X.npy", X)
    return np.load(folder / "X.npy", mmap_mode="r")


def shuffled_index(X):
    return pd.DataFrame(X, np.random.default_rng(0).permutation(len(X)), COLUMNS)


FORMS = {
    "list": np.ndarray.tolist,
    "pandas": shuffled_index,
    "nullable": lambda X: shuffled_index(X).astype({"a": "Int64", "b": "Float64"}),
    "numbers as text": lambda X: shuffled_index(X).astype({"a": str}),
    "polars": lambda X: pl.DataFrame(X, COLUMNS).cast({"a": pl.UInt8}),
    "tensor": lambda X: torch.tensor(X, requires_grad=True),
    "bfloat16 tensor": lambda X: torch.tensor(X).bfloat16(),
    "sparse tensor": lambda X: torch.tensor(X).to_sparse(),
    "dask": lambda X: da.from_array(X, chunks=(20, 4)),
    "csr": sparse.csr_matrix,
    "integer coo": lambda X: sparse.coo_array(X.astype(np.uint8)),
    "uint8": lambda X: X.astype(np.uint8),
    "float16": lambda X: X.astype(np.float16),
    "float32": lambda X: X.astype(np.float32),
    "big-endian": lambda X: X.astype(">f8"),
    "object": lambda X: X.astype(object),
    "fortran": np.asfortranarray,
    "negative strides": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
}


@over_routes()
def test_every_form_of_x_gives_the_clean_result(estimator, tmp_path, subtests):
    X, y = make_data(estimator)
    original = X.copy()
    expected = outputs(fit(estimator, X, y), X)
    assert_array_equal(X, original)
    forms = {name: make(X) for name, make in FORMS.items()}
    for name, form in (forms | {"memory map": memory_mapped(X, tmp_path)}).items():
        with subtests.test(name):
            assert_same(outputs(fit(estimator, form, y), form), expected, 1e-5)


@over(DEFAULTS)
def test_booleans_count_as_zero_and_one(estimator):
    X, y = make_data(estimator)
    flags, numbers = X > 1, (X > 1).astype(float)
    expected = outputs(fit(estimator, numbers, y), numbers)
    assert_same(outputs(fit(estimator, flags, y), flags), expected)


@over(DEFAULTS, is_classifier)
@pytest.mark.parametrize(
    "relabel",
    [
        lambda y: np.array(["no", "yes"])[y],
        lambda y: y.astype(bool),
        lambda y: (y * 200).astype(np.uint8),
        lambda y: y - 1,
        lambda y: pd.Series(np.array(["no", "yes"])[y], dtype="category"),
        lambda y: pd.Series(np.array(["no", "yes"])[y], dtype="string"),
        lambda y: pd.Series(y, dtype="Int64"),
        lambda y: pl.Series(np.array(["no", "yes"])[y]).cast(pl.Categorical),
        torch.tensor,
    ],
)
def test_labels_come_back_as_they_were_given(estimator, relabel):
    X, y = make_data(estimator)
    y = (y == 1).astype(int)
    clean, model = fit(estimator, X, y), fit(estimator, X, relabel(y))
    assert_array_equal(model.predict(X), np.asarray(relabel(clean.predict(X))))
    assert model.score(X, relabel(y)) == clean.score(X, y)


def csv_with(X, **cells):
    """A CSV file of X, with some cells of the third row replaced."""
    frame = pd.DataFrame(X, columns=COLUMNS).astype(object)
    for column, value in cells.items():
        frame.loc[2, column] = value
    return io.StringIO(frame.to_csv(index=False))


@over(DEFAULTS)
@pytest.mark.parametrize("read", [pd.read_csv, pl.read_csv])
def test_a_bad_cell_in_a_csv_names_its_column(estimator, read):
    X, y = make_data(estimator)
    model = fit(estimator, read(csv_with(X)), y)
    assert_same(outputs(model, read(csv_with(X))), outputs(fit(estimator, X, y), X))
    for cell, cause in [(None, "NaN"), (np.inf, "infinity"), ("high", "text")]:
        frame = read(csv_with(X, d=cell))
        if takes_tables(estimator) and cell is None:
            continue
        if cause == "infinity" or not takes_tables(estimator):
            with pytest.raises(ValueError, match=f"Column 'd'.*{cause}"):
                fit(estimator, frame, y)
        with pytest.raises(ValueError, match=f"Column 'd'.*{cause}"):
            outputs(model, frame)
    with pytest.raises(ValueError, match="same order"):
        outputs(model, read(csv_with(X))[COLUMNS[::-1]])
    with pytest.raises(ValueError, match=r"^The feature names should match"):
        outputs(model, pd.read_csv(csv_with(X)).reindex(columns=list("abcdeg")))


@over(ROUTES, lambda estimator: not takes_tables(estimator))
@pytest.mark.parametrize(
    ("column", "cause"),
    [
        (pd.Categorical(["u", "v"] * 24), "text"),
        (pd.array([1, None] * 24, dtype="Int64"), "NaN"),
        (pd.date_range("2020-01-01", periods=48), "dates"),
    ],
)
def test_a_column_that_is_not_numbers_is_named(estimator, column, cause):
    X, y = make_data(estimator)
    frame = shuffled_index(X).assign(c=column)
    with pytest.raises(ValueError, match=f"Column 'c'.*{cause}"):
        fit(estimator, frame, y)


@over(DEFAULTS)
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda X: np.where(X == 6, np.inf, X), "X contains infinity"),
        (lambda X: X[:, 0], "2D array"),
        (lambda X: X.reshape(48, 2, 3), "dim 3"),
        (lambda X: X[:, :0], "0 feature"),
        (lambda X: pd.DataFrame({"a": X.tolist()}), "Column 'a' of X must hold"),
    ],
)
def test_bad_x_is_refused_and_fits_nothing(estimator, spoil, message):
    X, y = make_data(estimator)
    model = quick(estimator)
    with pytest.raises(ValueError, match=message):
        model.fit(spoil(X), y)
    with pytest.raises(NotFittedError):
        outputs(model, X)


@over(DEFAULTS, is_supervised)
def test_bad_y_is_refused(estimator):
    X, y = make_data(estimator)
    with pytest.raises(ValueError, match="inconsistent numbers of samples"):
        quick(estimator).fit(X, y[:-1])
    with pytest.raises(ValueError, match="y contains NaN"):
        quick(estimator).fit(X, np.where(np.arange(len(y)) == 5, np.nan, y))


@over(DEFAULTS, is_classifier)
@pytest.mark.parametrize("read", [pd.read_csv, pl.read_csv])
def test_a_missing_text_label_is_refused(estimator, read):
    X, _ = make_data(estimator)
    labels = read(io.StringIO("y,z\n" + "u,0\nv,0\n" * 23 + "u,0\n,0\n"))["y"]
    with pytest.raises(ValueError, match=r"missing labels|NaN"):
        quick(estimator).fit(X, labels)
