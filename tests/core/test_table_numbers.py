"""Missing cells, far cells and scales of numeric columns."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import datasets
from sklearn.decomposition import PCA
from sklearn.preprocessing import normalize

from sklearn_rep._core import Table, Target, Treatment, far_nines
from sklearn_rep._core._table._codes import NINES
from sklearn_rep._core._table._fitting import fit_table
from sklearn_rep._core._table._imputation import expected, fit_axes, marginal
from sklearn_rep._core._table._layer import TableLayer
from sklearn_rep.exceptions import DataWarning

IRIS = datasets.load_iris().data
DIGITS = datasets.load_digits().data[:500]


def rng(seed=0):
    return np.random.default_rng(seed)


def fit(X, y=None, are_classes=False, **treatment):
    target = None if y is None else Target.of(y, are_classes)
    return fit_table(X, Treatment(**treatment), target)


def with_cell(X, value, rows=3, column=1):
    X = np.array(X, dtype=float)
    X[rows, column] = value
    return X


def embedding(width, n_dead=3):
    X = rng().normal(size=(300, width))
    X[:, rng(1).choice(width, n_dead, replace=False)] *= 1e-32
    return normalize(X)


def spectra(n_rows=200):
    x, heights = np.linspace(0, 1, 150), rng().uniform(0.5, 2, (n_rows, 3))
    peaks = np.exp(-(((x - np.array([[0.2], [0.5], [0.7]])) / 0.03) ** 2))
    return heights @ peaks + rng(1).normal(0, 1e-3, (n_rows, 150))


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "digits"])
def test_clean_data_is_its_own_matrix(name):
    X = getattr(datasets, f"load_{name}")().data
    table, matrix = fit(X)
    assert matrix is X
    assert table(X) is X
    assert table.is_plain


@pytest.mark.parametrize("n_rows", [3, 4, 6, 12, 20])
def test_few_gaussian_rows_have_no_far_cell(n_rows):
    assert fit(rng().normal(size=(n_rows, 30)))[0].is_plain


# Codes


@pytest.mark.parametrize("code", [-9999, 999, 99999, -999.9, np.float32(9999.9)])
@pytest.mark.parametrize("rows", [3, slice(None, None, 3), slice(110)])
def test_a_far_run_of_nines_is_missing_in_fit_and_later(code, rows):
    coded, empty = (with_cell(IRIS, v, rows) for v in (code, np.nan))
    assert_array_equal(fit(coded)[1], fit(empty)[1])
    table, _ = fit(IRIS)
    assert_array_equal(table(coded), table(empty))


def test_nines_among_ordinary_values_are_kept():
    prices = np.c_[rng().integers(100, 1200, 200), rng().choice([999, 9999], 200)]
    prices[:20, 0] = 999
    assert fit(prices)[1] is prices


def test_a_negative_code_is_missing_in_a_positive_column_of_any_size():
    X = rng().uniform(0, 1e6, (100, 2))
    assert fit(with_cell(X, -9999))[1][3, 1] > 0


@pytest.mark.parametrize(
    ("codes", "cell", "is_missing"),
    [(np.nan, -9999, False), (-1, -1, True), ([0, 3], 3, True), (-1, -9999, False)],
)
def test_named_codes_count_wherever_they_lie_and_no_others(codes, cell, is_missing):
    X = rng().normal(size=(100, 2))
    table, _ = fit(X, missing_values=codes)
    assert (table(with_cell(X, cell))[3, 1] != cell) == is_missing
    assert np.isfinite(table(with_cell(X, np.nan))).all()


def test_zero_as_a_code_reads_a_sparse_matrix_as_a_dense_one():
    X = with_cell(IRIS, 0, slice(None, None, 7))
    dense, stored = (fit(A, missing_values=0)[1] for A in (X, sparse.csr_array(X)))
    assert dense[:, 1].min() > 1
    assert_array_equal(stored, dense)


def test_a_target_has_only_far_nines_as_codes():
    y = np.array([1.0, 0, 3, -9999, 2, 5000])
    assert_array_equal(np.flatnonzero(far_nines(y)), [3])
    assert not far_nines(y, [0]).any()
    assert not far_nines(np.array([800.0, 999, 1200])).any()


# Filling


@pytest.mark.parametrize("n_missing", [1, 3, 7])
def test_a_missing_cell_gets_its_gaussian_conditional_mean(n_missing):
    z = rng().normal(size=(16, 3)) @ rng(1).normal(size=(3, 9))
    _, U = fit_axes(z + rng(2).normal(0, 0.3, z.shape))
    covariance, k = np.linalg.inv(np.eye(9) - U @ U.T), n_missing
    naive = z[:, k:] @ np.linalg.solve(covariance[k:, k:], covariance[k:, :k])
    assert_allclose(
        expected(with_cell(z, np.nan, slice(None), slice(k)), U), naive.ravel()
    )
    V = marginal(U, np.arange(9) >= k)
    assert_allclose(np.linalg.inv(np.eye(9 - k) - V @ V.T), covariance[k:, k:])


@pytest.mark.parametrize(
    "X", [spectra(), IRIS, DIGITS], ids=["spectra", "iris", "digits"]
)
@pytest.mark.parametrize("is_seen_in_fit", [False, True])
def test_filling_is_far_closer_than_the_median(X, is_seen_in_fit):
    is_gap = rng().random(X.shape) < 0.1
    gappy = np.where(is_gap, np.nan, X)
    table, _ = fit(gappy if is_seen_in_fit else X)
    filled = table(gappy)[:, : X.shape[1]]
    assert_array_equal(filled[~is_gap], X[~is_gap])
    errors = [np.square(A - X)[is_gap].mean() for A in (filled, np.median(X, axis=0))]
    assert errors[0] < 0.4 * errors[1]


def test_among_pixels_only_gaps_that_tell_of_y_are_marked():
    y = np.arange(500) % 2
    X = np.where(rng().random(DIGITS.shape) < 0.05, np.nan, DIGITS)
    X[(y == 1) & (np.arange(500) < 200), 20] = np.nan
    assert_array_equal(fit(X, y, True)[0].owners[64:], [20])


# Far cells


@settings(derandomize=True, deadline=None, max_examples=25)
@given(
    st.lists(st.floats(50, 1e30), min_size=1, max_size=8),
    st.sampled_from([-1, 1]),
    st.sampled_from([np.array, sparse.csr_array]),
)
def test_a_far_cell_is_split_and_nothing_of_it_is_lost(values, sign, form):
    X = with_cell(IRIS, sign * np.array(values), slice(len(values)))
    table, matrix = fit(form(X), missing_values=np.nan)
    matrix = sparse.csr_array(matrix).toarray()
    assert_array_equal(table.owners, [0, 1, 2, 3, 1])
    whole = matrix[:, 1] + matrix[:, 4] / table.numbers.excess_factors[0]
    assert_allclose(whole, X[:, 1])
    assert_array_equal(matrix[20:, :4], X[20:])
    assert np.abs(matrix[:, 1] - 3).max() < 5
    assert table.units[1] < 2 * IRIS[:, 1].std()


@pytest.mark.parametrize("column", [0, 20], ids=["blank", "busy"])
def test_a_far_pixel_is_split_but_a_quiet_one_may_light_up(column):
    assert fit(with_cell(DIGITS, 16, column=column))[0].is_plain
    table, matrix = fit(with_cell(DIGITS, 1e6, column=column))
    assert table.units is None
    assert matrix.max() < 100


def test_an_excess_is_extrapolated_only_where_y_has_followed_it():
    X = with_cell(rng().normal(size=(200, 2)), [100, 150], [3, 4])
    new = np.array([[0, 15_000.0]])
    on_line, typos = (fit(X, y)[0](new)[0, 2] for y in (X[:, 1], X[:, 0]))
    assert on_line > 50 * typos


# Scales


@pytest.mark.parametrize(
    "X",
    [
        DIGITS,
        spectra(),
        embedding(384),
        embedding(24),
        rng().poisson(0.05, (300, 500)),
        PCA(20).fit_transform(DIGITS)[:300],
    ],
    ids=["pixels", "spectra", "embedding", "short embedding", "counts", "components"],
)
def test_columns_of_one_kind_share_a_scale(X):
    assert fit(X)[0].units is None
    assert fit(X, scaling="columns")[0].units is not None


@pytest.mark.parametrize("width", [2, 13, 60, 200])
@pytest.mark.parametrize("factor", [1e-9, 3.7, 1e12])
def test_a_unit_changes_only_its_own_scale_in_a_table(width, factor):
    X = rng().normal(size=(100, width))
    X *= 10 ** rng(1).uniform(-2, 2, width) if width > 60 else 1
    factors = np.append(np.ones(width - 1), factor)
    assert_allclose(fit(X * factors)[0].units, fit(X)[0].units * factors)
    assert fit(X, scaling="shared")[0].units is None


def test_a_price_beside_an_embedding_gets_a_scale_and_the_rest_share_one():
    X = np.c_[embedding(96), rng().normal(500, 100, 300)]
    units = fit(X)[0].units
    assert len(set(units[:96])) == 1
    assert units[96] == pytest.approx(100, rel=0.2)


def test_held_out_rows_find_a_small_unit_among_many_columns():
    X = rng().normal(size=(300, 80))
    y = X[:, 5] + rng(1).normal(0, 0.3, 300)
    X[:, 5] *= 1e-3
    assert fit(X)[0].units is None
    assert fit(X, y)[0].units[5] == pytest.approx(1e-3, rel=0.2)


def test_a_rare_indicator_is_not_magnified():
    X = np.c_[IRIS, np.arange(150) == 7]
    assert fit(X)[0].units[4] == 0.5


# Columns that are left out


def test_the_empty_columns_of_a_wide_matrix_are_left_out():
    columns = np.sort(rng().choice(10**7, 4, replace=False))
    cells = IRIS.ravel(), np.tile(columns, 150), 4 * np.arange(151)
    X = sparse.csr_array(cells, shape=(150, 10**7))
    table, matrix = fit(X)
    assert_array_equal(table.owners, columns)
    assert_array_equal(matrix.toarray(), IRIS)
    new = sparse.csr_array(([1.0, 2, 3], [0, columns[1], 10**7 - 1], [0, 3]))
    assert_array_equal(table(new).toarray(), [[0, 2, 0, 0]])


def test_a_row_number_is_left_out_unless_it_predicts_y_or_is_all_there_is():
    X = np.c_[IRIS, rng().permutation(200)[:150]]
    assert fit(X)[0].width == fit(X, IRIS[:, 0])[0].width == 4
    assert fit(X, np.sin(X[:, 4] / 15))[0].width == 5
    assert fit(X, (X[:, 4] > 90).astype(int), True)[0].width == 5
    assert fit(X[:, 4:])[0].width == 1


def test_the_row_number_of_a_file_that_is_sorted_by_class_is_left_out():
    with pytest.warns(DataWarning, match="Column 4 of X numbers the rows"):
        table, _ = fit(np.c_[IRIS, np.arange(150)], np.arange(150) // 50, True)
    assert table.width == 4


# Every route gives one matrix


def untidy():
    X = np.where(rng().random(IRIS.shape) < 0.2, np.nan, IRIS * (IRIS > 2))
    X[[3, 4, 5], [0, 1, 2]] = 1e6, -9999, -1e4
    return X


def test_sparse_rows_a_saved_state_and_the_layer_give_the_dense_matrix():
    X = untidy()
    table, matrix = fit(X)
    assert table.width == 10
    assert_allclose(fit(sparse.csr_array(X))[1].toarray(), matrix, atol=1e-9)
    assert_array_equal(Table.of(table.state)(X), matrix)
    assert_allclose(table(X[5:6]), matrix[5:6])
    assert_allclose(TableLayer(table)(torch.tensor(X)), matrix, atol=1e-9)


def test_the_layer_takes_the_codes_that_the_table_does_and_no_other_number():
    table, _ = fit(untidy())
    cells = np.r_[NINES, NINES.astype(np.float32), NINES + 1]
    X = np.column_stack([IRIS[: len(cells), :3], cells])
    assert_allclose(TableLayer(table)(torch.tensor(X)), table(X), atol=1e-9)


def test_the_layer_has_the_derivative_of_its_fills():
    X = untidy()
    layer, rows = TableLayer(fit(X)[0]), np.where(np.isnan(X), -9999, X)[6:12]
    is_known = torch.tensor(rows != -9999)
    assert not is_known.all()
    steps = torch.zeros(rows.shape, dtype=torch.float64, requires_grad=True)
    torch.autograd.gradcheck(lambda s: layer(torch.tensor(rows) + s * is_known), steps)


def test_a_table_of_some_columns_gives_their_part_of_the_matrix():
    X, kept = untidy(), np.array([0, 2])
    table = fit(X)[0].filling_from(kept)
    assert_allclose(
        table.within(kept)(X[:, kept]), table(X)[:, np.isin(table.owners, kept)]
    )


def test_a_function_in_the_users_units_sees_a_far_cell_whole():
    X = with_cell(IRIS, 5000)
    table, matrix = fit(X)
    halved = table.in_user_units(lambda rows, _: rows / 2)
    assert_allclose(halved(matrix, None), table(X / 2), atol=1e-9)
