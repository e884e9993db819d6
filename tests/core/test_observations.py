"""Copies, weights and folds."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from sklearn_rep._core import Observations, deal_folds


def rows(n=30, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, 4)), rng.integers(3, size=n), rng.integers(1, 4, n)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_weights_equal_repeats_in_any_order_and_unit(container):
    X, y, weights = rows()
    weighted = Observations.of(X, y, weights.astype(float))
    index = np.random.default_rng(1).permutation(np.arange(30).repeat(weights))
    repeated = Observations.of(container(X[index] * [1, 1e6, 3, 1e-6]), y[index])
    np.testing.assert_array_equal(repeated.take(index), weighted.rows)
    np.testing.assert_allclose(repeated.weights, weighted.weights)
    np.testing.assert_allclose(
        weighted.weights, weighted.take(weights / weights.mean())
    )


def test_copies_that_are_kept_share_a_unit():
    X, y, _ = rows()
    found = Observations.of(np.tile(X, (3, 1)), np.tile(y, 3), keeps_rows=True)
    assert found.rows is None and found.weights is None
    units = found.units.reshape(3, 30)
    assert (units == units[0]).all() and len(set(units[0])) == 30


@pytest.mark.parametrize("keeps_rows", [False, True])
def test_rows_that_repeat_by_chance_are_observations(keeps_rows):
    X = np.random.default_rng(0).integers(2, size=(400, 2))
    found = Observations.of(X, X[:, 0] ^ X[:, 1], keeps_rows=keeps_rows)
    assert found.units.max() > 150


def test_large_counts_do_not_become_as_many_rows():
    X = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    found = Observations.of(X, np.array([0, 1, 1, 0]), np.full(4, 1e9))
    assert 1000 < len(found.rows) < 10_000


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.integers(0, 10_000), st.integers(2, 60), st.integers(2, 8))
def test_folds_keep_units_whole_and_leave_each_class(seed, n, n_folds):
    rng = np.random.default_rng(seed)
    units = np.unique(rng.integers(n, size=n), return_inverse=True)[1]
    strata = np.unique(rng.integers(6, size=n)[units], return_inverse=True)[1]
    folds = deal_folds(units, strata, n_folds, rng)
    assert all(len(set(folds[units == unit])) == 1 for unit in set(units))
    for fold in range(n_folds):
        assert set(strata[folds != fold]) == set(strata)
    sizes = [len(set(units[folds == fold])) for fold in range(n_folds)]
    assert np.ptp(sizes) <= 1
