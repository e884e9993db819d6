"""Between domains, PMH gains where something shifts, and costs nothing elsewhere."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_iris, load_wine
from sklearn.linear_model import RidgeCV
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

from sklearn_rep import (
    D1Subspace,
    D2Isotropic,
    D4DomainShift,
    PMHRobustClassifier,
    PMHRobustRegressor,
)
from sklearn_rep.pmh import NuisanceAdapter

D = 20


def ridge():
    return RidgeCV(np.logspace(-8, 4, 25))


def stacked(X, y, X_new):
    domain = np.repeat([0, -1], [len(X), len(X_new)])
    return np.vstack([X, X_new]), np.r_[y, np.zeros(len(X_new), y.dtype)], domain


def classes(rng, sizes, shifts=0):
    """Classes 6 apart along the first axes, each moved by its row of `shifts`."""
    y = np.repeat(np.arange(len(sizes)), sizes)
    means = 6 * np.eye(len(sizes), D) + shifts
    return means[y] + rng.normal(size=(len(y), D)), y


@pytest.mark.parametrize("seed", range(3))
def test_random_halves_train_as_at_strength_zero(seed):
    X, X_new, y, _ = train_test_split(
        *load_iris(return_X_y=True), test_size=0.5, random_state=seed
    )
    ours, plain = (
        PMHRobustClassifier("D4", strength=s, max_epochs=5, random_state=0)
        .fit(*stacked(X, y, X_new))
        .predict_proba(X_new)
        for s in ("auto", 0)
    )
    assert_array_equal(ours, plain)


@pytest.mark.parametrize("sigma", [D1Subspace(), D4DomainShift()])
@pytest.mark.parametrize("is_numeric", [False, True])
def test_labelled_domains_that_differ_only_in_y_hold_no_nuisance(sigma, is_numeric):
    rng = np.random.default_rng(0)
    X, y = classes(rng, [100, 100])
    site = rng.random(200) < 0.2 + 0.6 * y
    y = y[:, None].astype(float) if is_numeric else y
    assert sigma.fit(X, y, sample_domain=site).n_components_ == 0
    X[site, 5] += 2
    assert abs(sigma.fit(X, y, sample_domain=site).components_[0, 5]) > 0.8


@pytest.mark.parametrize("sizes", [[200, 30, 10, 5], [100, 100, 0, 0], [0, 0, 0, 90]])
def test_other_class_shares_are_no_nuisance(sizes):
    rng = np.random.default_rng(0)
    data = stacked(*classes(rng, [80] * 4), classes(rng, sizes)[0])
    assert D4DomainShift().fit(*data).n_components_ == 0


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("sizes", [[80] * 4, [200, 60, 30, 30], [150, 150, 0, 0]])
def test_each_class_has_its_own_shift_to_an_unlabelled_target(sizes, container):
    rng, shifts = np.random.default_rng(0), 4 * np.eye(4, D, 10)
    (X, y), (X_new, y_new) = classes(rng, [80] * 4), classes(rng, sizes, shifts)
    rows, *known = stacked(X, y, X_new)
    found = D4DomainShift().fit(container(rows), *known).get_covariance()
    true = {c: X_new[y_new == c].mean(0) - X[y == c].mean(0) for c in set(y_new)}
    expected = np.mean([np.outer(true[c], true[c]) for c in y_new], axis=0)
    assert np.linalg.norm(found - expected) < 0.05 * np.linalg.norm(expected)
    assert np.trace(found[:4, :4]) < 0.02 * np.trace(found)  # the signal


@pytest.mark.parametrize("shift", [0, 2])
@pytest.mark.parametrize(
    "model",
    [
        PMHRobustRegressor("D1", encoder="linear"),
        PMHRobustRegressor(["D4", D2Isotropic(0)], encoder="linear"),
        NuisanceAdapter(ridge(), "D1"),
        NuisanceAdapter(ridge(), ["D4", D2Isotropic(0)]),
    ],
)
def test_a_ridge_penalty_is_chosen_without_a_leak(model, shift):
    rng = np.random.default_rng(0)
    hidden, site = rng.normal(size=(1100, 5)), np.arange(1100) % 2
    X = hidden @ rng.normal(size=(5, 120)) + rng.normal(0, 0.01, (1100, 120))
    X += shift * np.outer(site, rng.normal(size=120))
    y = hidden[:, 0] + rng.normal(0, 0.5, 1100)
    model.fit(X[:100], y[:100], sample_domain=site[:100])
    assert model.sigma_.n_components_ == bool(shift)
    assert model.score(X[100:], y[100:]) > 0.72


@pytest.mark.parametrize("group", [np.r_[0, 0, -np.ones(10, int)], np.zeros(12, int)])
def test_a_fold_that_loses_the_only_pairs_is_left_out(group):
    X = np.random.default_rng(0).normal(size=(12, D))
    model = PMHRobustRegressor("D4", encoder="linear")
    model.fit(X, X[:, 0], np.arange(12) % 2, group)
    assert np.isfinite(model.coef_).all()


def moved_regression(direction):
    """y is 10 times a hidden cause along column 0; the target moves by `direction`."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, D))
    y = 10 * X[:500, 0] + rng.normal(size=500)
    return stacked(X[:500], y, X[500:] + 2 * np.eye(D)[direction])


@pytest.mark.parametrize(
    "model",
    [
        PMHRobustRegressor("D4", encoder="linear"),
        PMHRobustRegressor("D4", encoder="linear", strength=10),
        PMHRobustRegressor("D4", max_epochs=30, random_state=0),
        NuisanceAdapter(ridge(), "D4"),
        NuisanceAdapter(ridge(), D4DomainShift(damping=np.inf)),
    ],
)
def test_a_new_site_whose_y_is_higher_is_predicted_so(model):
    X, y, domain = moved_regression(0)
    X[500:, 1] += 3
    assert model.fit(X, y, domain).score(X[500:], 10 * X[500:, 0]) > 0.9


def test_the_published_shift_of_the_mean_erases_that():
    X, y, domain = moved_regression(0)
    sigma = D4DomainShift(match_groups=False)
    model = PMHRobustRegressor(sigma, encoder="linear", strength=1).fit(X, y, domain)
    assert model.score(X[500:], 10 * X[500:, 0]) < 0


@pytest.mark.parametrize(
    "model", [PMHRobustRegressor("D4", encoder="linear"), NuisanceAdapter(ridge())]
)
def test_a_shift_to_where_the_weights_are_unknown_is_removed(model):
    rng = np.random.default_rng(0)
    hidden = rng.normal(size=(200, 3))
    X = hidden @ rng.normal(size=(3, 60)) + rng.normal(0, 0.01, (200, 60))
    X[100:] += rng.normal(0, 30, 60)
    y = hidden[:, 0] + rng.normal(0, 0.02, 200)
    model.fit(*stacked(X[:100], y[:100], X[100:]))
    assert ridge().fit(X[:100], y[:100]).score(X[100:], y[100:]) < 0
    assert model.score(X[100:], y[100:]) > 0.8


def test_the_default_closed_form_is_plain_ridge_regression():
    X, y, _ = moved_regression(0)
    ours, plain = (
        PMHRobustRegressor(strength=s, encoder="linear").fit(X, y) for s in ("auto", 0)
    )
    assert_allclose(ours.coef_, plain.coef_)


@pytest.mark.filterwarnings("ignore:The other columns of X are drowned")
def test_the_default_noise_does_not_drown_columns_in_small_units():
    X, X_test, y, y_test = train_test_split(*load_wine(return_X_y=True), random_state=0)
    assert PMHRobustClassifier(random_state=0).fit(X, y).score(X_test, y_test) > 0.9


@pytest.mark.slow
def test_the_default_sigma_costs_a_regressor_nothing(dataset):
    data = dataset("concrete")
    X = StandardScaler().fit_transform(data["X"])
    X, X_test, y, y_test = train_test_split(X, data["y"], random_state=0)
    ours, plain = (
        PMHRobustRegressor(strength=s, random_state=0).fit(X, y).score(X_test, y_test)
        for s in ("auto", 0)
    )
    assert ours > plain - 0.01


@pytest.mark.slow
@pytest.mark.parametrize("new", [2011, 2012, 2013])
def test_d1_on_earlier_years_is_as_good_as_ridge(dataset, new):
    data = dataset("nir_cassava_years")
    X, y, year = data["X"][:, ::3], data["y"], data["year"]
    old = year < new
    ours = PMHRobustRegressor("D1", encoder="linear").fit(X[old], y[old], year[old])
    error, reference = (
        root_mean_squared_error(y[year == new], model.predict(X[year == new]))
        for model in (ours, ridge().fit(X[old], y[old]))
    )
    assert error < 1.05 * reference


@pytest.mark.slow
def test_d4_follows_gas_sensors_from_batch_to_batch(dataset):
    data, scores = dataset("gas_drift"), []
    batches = np.unique(data["domain"])
    for pair in itertools.pairwise(batches):
        rows = np.isin(data["domain"], pair)
        X, y = StandardScaler().fit_transform(data["X"][rows]), data["y"][rows]
        new = data["domain"][rows] == pair[1]
        model = PMHRobustClassifier("D4", random_state=0)
        scores.append(
            model.fit(*stacked(X[~new], y[~new], X[new])).score(X[new], y[new])
        )
    assert np.mean(scores) > 0.85
