"""The default basis, on data with a known answer or against a baseline."""

import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import make_friedman1
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.linear_model import RidgeClassifierCV, RidgeCV
from sklearn.metrics import r2_score
from sklearn.metrics import root_mean_squared_error as rmse

from sklearn_rep import CRVarProClassifier, CRVarProRegressor
from sklearn_rep.varpro import Box, L1Ball
from sklearn_rep.varpro._kernel import _local
from sklearn_rep.varpro._pipeline import _kernel

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
X, y = make_friedman1(1000, noise=0.5, random_state=0)
X, X_new, y, y_new = X[:200], X[200:], y[:200], y[200:]


def regressor(**params):
    return CRVarProRegressor(random_state=0, **params)


@pytest.fixture(scope="module")
def model():
    return regressor().fit(X, y)


def test_the_learned_kernel_beats_the_fixed_one_and_boosting(model):
    error = rmse(y_new, model.predict(X_new))
    for peer in (regressor(max_iter=0), HistGradientBoostingRegressor()):
        assert error < 0.6 * rmse(y_new, peer.fit(X, y).predict(X_new))


def test_selectors_pick_columns_of_x(model):
    assert not hasattr(model, "coef_")
    assert model.feature_importances_.sum() == pytest.approx(1)
    selectors = (
        SelectFromModel(model, prefit=True, max_features=5, threshold=-np.inf),
        RFE(regressor(), n_features_to_select=5, step=5).fit(X, y),
    )
    for selector in selectors:
        assert_array_equal(selector.get_support(), np.arange(10) < 5)


def test_a_text_column_has_one_importance():
    ward = np.array(["north", "south", "east", "west"])[(4 * X[:, 0]).astype(int)]
    frame = pd.DataFrame({"idle": X[:, 1], "ward": ward, "dose": X[:, 2]})
    found = regressor().fit(frame, 3 * (ward == "east") + X[:, 2]).feature_importances_
    assert found.argsort().tolist() == [0, 2, 1]


def test_dual_coef_multiplies_the_columns_of_transform():
    both = regressor().fit(X, np.c_[y, X @ np.arange(10)])
    expected = both.transform(X_new) @ both.dual_coef_.T + both.intercept_
    assert_allclose(both.predict(X_new), expected, atol=1e-6)


def test_the_unit_of_a_column_changes_nothing(model):
    units = 10.0 ** np.arange(-5, 5)
    found = regressor().fit(X * units + units, y).predict(X_new * units + units)
    assert_allclose(found, model.predict(X_new), atol=1e-3)


def test_a_shared_scale_keeps_a_small_column_small():
    tiny = X * np.r_[np.ones(3), 1e-9, np.ones(6)]
    own, shared = (
        regressor(input_scaling=scaling).fit(tiny, y).feature_importances_[3]
        for scaling in ("columns", "shared")
    )
    assert own > 0.2 > 1e-3 > shared


@pytest.mark.parametrize("n_rows", [50, 200])
def test_on_linear_data_it_is_as_good_as_ridge(n_rows):
    rng, ratios = np.random.default_rng(0), []
    for _ in range(4):
        A = rng.normal(size=(n_rows + 500, 10))
        b = A @ rng.normal(0, 0.5, 10) + rng.normal(size=len(A))
        ours, ridge = (
            rmse(b[n_rows:], m.fit(A[:n_rows], b[:n_rows]).predict(A[n_rows:]))
            for m in (regressor(), RidgeCV(np.logspace(-2, 4, 13)))
        )
        ratios.append(ours / ridge)
    assert np.mean(ratios) < 1.04


@pytest.mark.parametrize("has_seen_far_rows", [False, True])
def test_far_rows_on_a_line_are_predicted(has_seen_far_rows):
    rng = np.random.default_rng(0)
    A = rng.normal(size=(200, 3))
    A[:4, 0] = [100, 120, 140, 160]
    b = 2 * A[:, 0] + A[:, 1] + rng.normal(0, 0.1, 200)
    rows = slice(0 if has_seen_far_rows else 4, None)
    assert_allclose(regressor().fit(A[rows], b[rows]).predict(A[:4]), b[:4], rtol=0.05)


def test_a_line_beside_a_wave_is_extrapolated():
    rng = np.random.default_rng(0)
    A = rng.normal(size=(400, 3))
    fitted = regressor().fit(A, rng.normal(2 * A[:, 0] + np.sin(2 * A[:, 1]), 0.1))
    assert fitted.predict([[30.0, 0, 0]]) == pytest.approx(60, rel=0.1)


def test_landmarks_are_not_rows_even_where_x_repeats():
    A = X[:40].repeat(5, axis=0)
    state = regressor().fit(A, y)._members_[0]
    rows = _kernel.ColumnFeatures(**state["features"])(X[:40])
    landmarks = state["experts"][0]["landmarks"]
    assert len(landmarks) == 40
    assert np.corrcoef(rows, landmarks)[:40, 40:].max() < 0.99


def test_copies_do_not_leak_into_the_probabilities():
    rng, sure = np.random.default_rng(0), []
    for _ in range(4):
        A, labels = rng.normal(size=(40, 50)).repeat(3, 0), np.arange(120) // 3 % 2
        fitted = CRVarProClassifier(random_state=0).fit(A, labels)
        sure.append(fitted.predict_proba(rng.normal(size=(400, 50))).max(axis=1).mean())
    assert np.mean(sure) < 0.6


@pytest.mark.parametrize("flipped", [0, 0.2])
def test_rows_that_repeat_by_chance_are_learned(flipped):
    rng = np.random.default_rng(0)
    A = rng.integers(0, 2, (600, 2))
    labels = (A[:, 0] != A[:, 1]) ^ (rng.random(600) < flipped)
    cells = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    found = CRVarProClassifier(random_state=0).fit(A, labels).predict_proba(cells)
    shares = [labels[(cell == A).all(axis=1)].mean() for cell in cells]
    assert_allclose(found[:, 1], shares, atol=0.04)


def test_a_set_holds_the_relevance():
    fitted = regressor(constraint={"relevance": L1Ball(5.0)}).fit(X, y)
    assert np.abs(fitted.theta_["relevance"]).sum() <= 5 + 1e-9
    assert fitted.score(X_new, y_new) > 0.95


def test_a_column_with_no_relevance_has_no_effect():
    upper = np.where(np.arange(10) == 3, 0, np.inf)
    fitted = regressor(constraint={"relevance": Box(0, upper)}).fit(X, y)
    moved = X_new + (np.arange(10) == 3)
    assert_allclose(fitted.predict(moved), fitted.predict(X_new))


@pytest.mark.parametrize("solver", ["lbfgs", "frank-wolfe"])
def test_the_other_solvers_lower_the_same_loss(solver):
    fitted = regressor(solver=solver).fit(X, y)
    assert fitted.solver_ == solver
    assert (np.diff(fitted.history_["loss"]) < 0).all()
    assert fitted.score(X_new, y_new) > 0.9


def test_a_fitted_theta_is_a_start_and_restarts_do_no_harm(model):
    held = regressor(theta0=model.theta_, max_iter=0).fit(X, y)
    assert_array_equal(held.theta_["relevance"], model.theta_["relevance"])
    for other in (held, regressor(n_init=2).fit(X, y)):
        assert other.score(X_new, y_new) > model.score(X_new, y_new) - 0.01


def test_marked_rows_shape_the_kernel_but_not_the_coefficients():
    mask = np.arange(200) % 3 == 0
    learned = regressor().fit(X, y, validation_mask=mask)
    assert learned.score(X_new, y_new) > 0.9
    shifted = regressor(max_iter=0).fit(X, y + 50 * mask, validation_mask=mask)
    assert shifted.predict(X).mean() == pytest.approx(y.mean(), abs=1)


def test_robust_noise_ignores_spikes_of_any_size(model):
    spiked = y.copy()
    spiked[:4] = [1e6, 100, -80, 60]
    fitted = regressor(noise="robust").fit(X, spiked)
    assert fitted.score(X_new, y_new) > model.score(X_new, y_new) - 0.02


def test_each_target_is_fitted_on_its_own_cells():
    mask = np.c_[np.arange(200) < 60, np.arange(200) > 140]
    Y = np.ma.array(np.where(mask, 1e9, np.c_[y, -100 * y]), mask=mask)
    found = regressor().fit(X, Y).predict(X_new)
    assert (
        r2_score(np.c_[y_new, -100 * y_new], found, multioutput="raw_values").min()
        > 0.9
    )


@pytest.mark.parametrize(
    "params",
    [{"n_hidden": 4}, {"positive": True}, {"constraint": {"weight": Box(-1, 1)}}],
)
def test_settings_of_the_hidden_layer_select_it(params):
    fitted = regressor(alpha=1.0, **params).fit(X, y)
    assert fitted.coef_.shape == (fitted.theta_["bias"].size + 10,)
    assert not hasattr(fitted, "dual_coef_")


def test_steps_between_channels_see_through_a_moving_baseline():
    rng, x = np.random.default_rng(0), np.linspace(0, 1, 60)
    amount = rng.uniform(0, 1, 300)
    A = np.outer(amount, np.exp(-((x - 0.5) ** 2) / 0.01)) + rng.normal(0, 30, (300, 1))
    A, b = A + rng.normal(0, 1e-3, A.shape), np.sin(8 * amount)
    assert regressor().fit(A[:100], b[:100]).score(A[100:], b[100:]) > 0.95


def words(n_rows, n_columns):
    """Return 20 words a row, of which a quarter are typical of the row's class."""
    rng, labels = np.random.default_rng(0), np.arange(n_rows) % 4
    columns = rng.integers(400, n_columns, (n_rows, 20))
    columns[:, :5] = 100 * labels[:, None] + rng.integers(0, 100, (n_rows, 5))
    cells = np.ones(columns.size), columns.ravel(), 20 * np.arange(n_rows + 1)
    return sparse.csr_array(cells, shape=(n_rows, n_columns)), labels


def test_wide_rows_give_one_model_whether_dense_or_sparse():
    A, labels = words(200, 2000)
    fits = [
        CRVarProClassifier(random_state=0).fit(a, labels[:100])
        for a in (A[:100], A[:100].toarray())
    ]
    expected = fits[0].predict_proba(A[100:])
    for fitted in fits:
        for rows in (A[100:], A[100:].toarray()):
            assert_allclose(fitted.predict_proba(rows), expected, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("n_rows", [2000, 6000])
def test_word_counts_stay_sparse_and_do_not_fall_below_ridge(n_rows):
    A, labels = words(n_rows + 1000, 2**20)
    fitted = CRVarProClassifier(random_state=0).fit(A[1000:], labels[1000:])
    ridge = RidgeClassifierCV().fit(A[1000:3000], labels[1000:3000])
    assert (
        fitted.score(A[:1000], labels[:1000])
        >= ridge.score(A[:1000], labels[:1000]) - 0.01
    )
    assert fitted.feature_importances_.argsort()[-100:].max() < 400
    assert len(pickle.dumps(fitted)) < 30e6


def test_local_experts_resolve_what_the_landmarks_cannot(monkeypatch):
    A = np.random.default_rng(0).uniform(-1, 1, (1300, 2))
    b = np.sin(9 * A[:, 0]) * np.sin(9 * A[:, 1])
    monkeypatch.setattr(_kernel, "_LANDMARKS", 30)
    monkeypatch.setattr(_kernel, "_SAMPLE_ROWS", 400)
    monkeypatch.setattr(_local, "_LANDMARKS", 100)
    monkeypatch.setattr(_local, "_REGION_ROWS", 100)
    scores = []
    for least in (4000, 0):
        monkeypatch.setattr(_local, "_MIN_ROWS", least)
        fitted = regressor(max_iter=10).fit(A[:1000], b[:1000])
        scores.append(pickle.loads(pickle.dumps(fitted)).score(A[1000:], b[1000:]))
    assert scores[0] < 0.7 < 0.97 < scores[1]


@pytest.mark.slow
def test_on_many_rows_it_beats_boosting_and_its_intervals_cover():
    A = np.random.default_rng(0).uniform(-1, 1, (8000, 5))
    b = np.sin(5 * A[:, 0] * A[:, 1]) + np.cos(4 * (A[:, 2] + A[:, 3])) * A[:, 4]
    b += np.random.default_rng(1).normal(0, 0.1, len(b))
    fitted, peer = regressor(), HistGradientBoostingRegressor(max_iter=500)
    ours, theirs = (
        rmse(b[5000:], m.fit(A[:5000], b[:5000]).predict(A[5000:]))
        for m in (fitted, peer)
    )
    assert ours < 0.9 * theirs
    low, high = fitted.predict_interval(A[5000:]).T
    assert np.mean((low < b[5000:]) & (b[5000:] < high)) == pytest.approx(0.9, abs=0.03)


def test_the_kernel_makes_every_tensor_on_its_own_device(model):
    with torch.device("meta"):
        assert_allclose(regressor().fit(X, y).predict(X_new), model.predict(X_new))
