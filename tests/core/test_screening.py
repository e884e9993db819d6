"""Which cells are wild, and which columns drown the others."""

import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn import datasets
from sklearn.preprocessing import scale

from sklearn_rep._core._data._screening import warn_of_drowning_columns
from sklearn_rep._core._data._wild import filled, find_fences, wild_cells

RNG = np.random.default_rng(0)
DIGITS = datasets.load_digits().data
NORMAL = RNG.normal(size=(2000, 8))
RARE = np.arange(2000) < 3

TAME = {
    "quiet pixels": DIGITS,
    "standardised pixels": scale(DIGITS),
    "noisy quiet pixels": DIGITS + RNG.normal(0, 0.01, DIGITS.shape),
    "a rare indicator": np.c_[NORMAL, RARE],
    "a rare indicator beside tiny columns": np.c_[NORMAL / 1e4, RARE],
    "a standardised rare indicator": scale(np.c_[NORMAL > 0, np.arange(2000) < 1]),
    "one-hot columns": np.eye(900)[RNG.integers(900, size=1000)],
    "sparse counts": RNG.negative_binomial(0.02, 0.05, (1000, 500)),
    "heavy tails": RNG.lognormal(0, 1.5, (1000, 20)),
    "a small far cluster": NORMAL + 500 * (np.arange(2000) < 30)[:, None],
    "mixed units": datasets.load_breast_cancer().data,
    "a count that ends at 999": np.arange(1000)[:, None],
    "a constant": np.full((50, 2), 9999),
}


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("X", TAME.values(), ids=list(TAME))
def test_tame_data_has_no_wild_cell(X, container):
    assert find_fences(container(X)) is None


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("name", "rows", "columns", "value"),
    [
        ("quiet pixels", [5], [0], -9999),
        ("quiet pixels", [5, 9], [8, 20], 5000),
        ("quiet pixels", [5] * 64, range(64), -9999),
        ("sparse counts", [1, 2], [3, 4], 999_999),
        ("mixed units", [3], [4], 7.5),
        ("mixed units", [3], [3], -9999),
        ("mixed units", range(25), [0] * 25, 999),
        ("a rare indicator", [10], [8], -9999),
        ("a count that ends at 999", [0, 1], [0, 0], [-99_999, 1e12]),
    ],
)
def test_just_the_wild_cells_are_found(name, rows, columns, value, container):
    X = TAME[name].astype(float)
    X[rows, columns] = value
    fences = find_fences(container(X))
    row, fence, _ = wild_cells(container(X), fences)
    assert_array_equal([row, fences["columns"][fence]], [rows, columns])


def test_a_zero_is_wild_in_a_column_far_from_it_also_if_it_is_not_stored():
    X = NORMAL + 1e4
    X[4, 2] = 0
    for A in (X, sparse.csr_array(X)):
        assert filled(A, find_fences(A))[4, 2] == pytest.approx(1e4, abs=0.2)


@given(st.integers(16, 300), st.integers(1, 60), st.integers(-8, 8), st.integers(0, 99))
def test_filling_changes_only_the_wild_cell_in_any_units(n, d, exponent, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(5, 1, (n, d))
    cell = rng.integers(n), rng.integers(d)
    X[cell] = -1234.5
    X *= 10.0**exponent
    assert_array_equal(np.argwhere(filled(X, find_fences(X)) != X), [cell])


@pytest.mark.parametrize(
    ("extra", "named"),
    [
        (np.arange(1797), "by column 64, with"),
        (
            np.c_[np.arange(1797), 1e9 + 60 * np.arange(1797)],
            "column 65, column 64, with",
        ),
        (-9999 * (np.arange(1797) % 3 == 0), "by column 64, with"),
    ],
)
def test_drowning_columns_are_named(extra, named):
    with pytest.warns(UserWarning, match=named):
        warn_of_drowning_columns(np.c_[DIGITS, extra], None)


def test_the_data_sets_are_neither_wild_nor_drowned(data_dir):
    """California's columns differ in units, and only VarPro gets it as it is."""
    for path in sorted(data_dir.glob("*.npz")):
        if (X := np.load(path).get("X")) is not None:
            for A in (X, scale(X.astype(float))):
                assert find_fences(A) is None, path.stem
                with warnings.catch_warnings(action="error"):
                    if path.stem != "california" or A is not X:
                        warn_of_drowning_columns(A, None)
