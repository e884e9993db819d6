"""The networks that learn from labels: when they stop, and how sure they are."""

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.datasets import load_digits, make_blobs, make_classification
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss
from sklearn.model_selection import cross_validate, train_test_split
from skorch.callbacks import EarlyStopping
from torch import nn

import sklearn_rep as rep

from .cases import DEFAULTS, is_supervised, make_data, over, quick

SMALL = {"hidden_layer_sizes": 32, "random_state": 0}
NETWORKS = {
    "PMH": rep.PMHRobustClassifier(**SMALL),
    "DeepLDA": rep.DeepLDATransformer(encoder="mlp", **SMALL),
}
SINGLE = {
    "PMH-module": rep.PMHRobustClassifier(
        encoder=nn.Sequential(nn.LazyLinear(64), nn.ReLU()), random_state=0
    ),
    "PMH-linear": rep.PMHRobustClassifier(encoder="linear", random_state=0),
    "DeepLDA-eigenvalue": clone(NETWORKS["DeepLDA"]).set_params(objective="eigenvalue"),
}
RNG = np.random.default_rng


def noisy_labels(n_rows=600):
    X, y = make_classification(
        5000, 20, n_informative=3, n_clusters_per_class=1, flip_y=0.4, random_state=1
    )
    return train_test_split(X, y, train_size=n_rows, random_state=0)


def confidence(model, X):
    return model.predict_proba(X).max(axis=1).mean()


@over(NETWORKS | SINGLE)
def test_noisy_labels_are_not_learned(estimator):
    X, X_new, y, y_new = noisy_labels(2400)
    model = clone(estimator).fit(X, y)
    assert abs(confidence(model, X_new) - model.score(X_new, y_new)) < 0.07
    ours, linear = (
        log_loss(y_new, m.predict_proba(X_new))
        for m in (model, LogisticRegression().fit(X, y))
    )
    is_likelihood = getattr(model, "objective", "likelihood") == "likelihood"
    assert ours < (1.03 if is_likelihood else 1.1) * linear
    assert model.n_iter_ == len(model.history_["validation_loss"]) < 40


@pytest.mark.slow
@over(NETWORKS)
def test_without_early_stopping_they_are(estimator):
    X, X_new, y, y_new = noisy_labels()
    model = clone(estimator).set_params(early_stopping=False).fit(X, y)
    assert "validation_loss" not in model.history_
    assert confidence(model, X_new) - model.score(X_new, y_new) > 0.1


@over(NETWORKS)
def test_copies_do_not_leak_into_held_out_rows(estimator):
    X, y = RNG(0).normal(size=(40, 50)).repeat(3, 0), (np.arange(40) % 2).repeat(3)
    model = clone(estimator).fit(X, y)
    assert confidence(model, RNG(1).normal(size=(400, 50))) < 0.65


def test_groups_do_not_leak_into_held_out_rows():
    group = np.arange(40).repeat(3)
    X = RNG(0).normal(size=(40, 50))[group] + RNG(1).normal(0, 0.1, (120, 50))
    model = clone(NETWORKS["PMH"]).fit(X, group % 2, sample_group=group)
    assert confidence(model, RNG(2).normal(size=(400, 50))) < 0.65


def test_rows_are_held_out_of_a_single_group():
    X, y = make_blobs(100, centers=[[0, 0], [9, 9]], random_state=0)
    model = clone(NETWORKS["PMH"]).set_params(sigma="D6", strength=0, max_epochs=20)
    assert confidence(model.fit(X, y, sample_group=0 * y), X) > 0.9


@over(NETWORKS)
def test_rows_that_repeat_by_chance_are_learned(estimator):
    X = RNG(0).integers(2, size=(200, 2))
    y = X[:, 0] ^ X[:, 1]
    model = clone(estimator).set_params(max_epochs=40).fit(X, y)
    assert model.predict_proba(X)[np.arange(200), y].min() > 0.9


def test_one_row_a_class_gives_modest_probabilities():
    X, y = np.eye(3), np.arange(3)
    model = clone(NETWORKS["PMH"]).fit(X, y)
    assert_allclose(model.predict_proba(X).diagonal(), 2 / 3, atol=0.1)
    with pytest.raises(ValueError, match="monitor to 'train_loss'"):
        clone(model).set_params(callbacks=[EarlyStopping()]).fit(X, y)
    with pytest.raises(ValueError, match="no class has a second row"):
        model.set_params(early_stopping=True).fit(X, y)


def test_a_linear_target_is_fitted_exactly_and_extrapolated():
    X = RNG(0).normal(size=(200, 5))
    model = rep.PMHRobustRegressor(max_epochs=5, **SMALL).fit(X, X @ np.arange(5))
    assert model.score(10 * X, 10 * X @ np.arange(5)) > 0.9999


def test_a_single_network_trains_on_its_held_out_rows_at_the_end():
    X, y = make_blobs(100, random_state=0)
    model = clone(SINGLE["PMH-module"]).set_params(max_epochs=10).fit(X, y)
    is_judged = np.isfinite(model.history_["validation_loss"])
    assert is_judged.tolist() == 8 * [True] + 2 * [False]


@over(NETWORKS)
def test_a_warm_start_trains_to_its_end_and_stays_calibrated(estimator):
    X, X_new, y, y_new = noisy_labels()
    model = clone(estimator).set_params(warm_start=True, max_epochs=30)
    assert model.fit(X, y).fit(X, y).n_iter_ == 60
    assert abs(confidence(model, X_new) - model.score(X_new, y_new)) < 0.07


def test_a_stopping_callback_outlasts_the_warm_up():
    X, y = load_digits(return_X_y=True)
    stop = EarlyStopping("train_loss", patience=1, threshold=0.9)
    options = {"max_epochs": 20, "warmup": 0.5, "callbacks": [stop], **SMALL}
    model = rep.PMHRobustClassifier(rep.D2Isotropic(8), **options).fit(X[:200], y[:200])
    assert 10 < model.n_iter_ < 14


@over(NETWORKS)
def test_a_callback_can_monitor_skorchs_validation_loss(estimator):
    X, _, y, _ = noisy_labels()
    stop = EarlyStopping(patience=2, threshold=0.5)
    model = clone(estimator).set_params(callbacks=[stop])
    assert model.fit(X, y).n_iter_ <= 5
    with pytest.raises(ValueError, match="monitor to 'train_loss'"):
        model.set_params(early_stopping=False).fit(X, y)


@over(NETWORKS)
def test_a_number_of_held_out_rows_must_leave_some(estimator):
    X, y = make_blobs(30, random_state=0)
    with pytest.raises(ValueError, match="validation_fraction=30 leaves none"):
        clone(estimator).set_params(validation_fraction=30).fit(X, y)


@over(NETWORKS)
def test_balanced_classes_find_a_rare_one(estimator):
    X, y = make_blobs([950, 50], centers=[[0, 0], [1.5, 0]], random_state=0)
    model = clone(estimator).set_params(max_epochs=5)
    plain, balanced = (
        model.set_params(class_weight=weight).fit(X, y).predict(X[y == 1]).mean()
        for weight in (None, "balanced")
    )
    assert plain < 0.3 < 0.65 < balanced


@over(DEFAULTS, is_supervised)
def test_weights_are_routed(estimator):
    X, y = make_data(estimator)
    weights = 1.0 + 9 * (np.arange(len(y)) % 4 == 0)
    train = np.arange(36)
    with sklearn.config_context(enable_metadata_routing=True):
        model = quick(estimator).set_fit_request(sample_weight=True)
        model.set_score_request(sample_weight=False)
        (routed,) = cross_validate(
            model,
            X,
            y,
            cv=[(train, np.arange(36, 48))],
            params={"sample_weight": weights},
            return_estimator=True,
        )["estimator"]
    direct = quick(estimator).fit(X[train], y[train], sample_weight=weights[train])
    plain = quick(estimator).fit(X[train], y[train])
    names = "predict_proba", "decision_function", "predict"
    method = next(name for name in names if hasattr(plain, name))
    routed, direct, plain = (getattr(m, method)(X) for m in (routed, direct, plain))
    assert_allclose(routed, direct)
    assert not np.allclose(routed, plain, 0, 1e-9)


def test_the_closed_form_takes_weights_as_ridge_does():
    X, weights = RNG(0).normal(size=(50, 4)), RNG(1).uniform(0, 5, 50)
    y = X[:, 0] + RNG(2).normal(size=50)
    ours = rep.PMHRobustRegressor(encoder="linear", alpha=30)
    ours.fit(X, y, sample_weight=weights)
    theirs = Ridge(30).fit(X, y, sample_weight=weights)
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-9)


def test_a_binary_linear_classifier_has_one_row_of_log_odds():
    X, _, y, _ = noisy_labels()
    model = clone(SINGLE["PMH-linear"]).set_params(max_epochs=3).fit(X, y)
    assert model.coef_.shape == (1, 20) and model.intercept_.shape == (1,)
    odds = np.diff(np.log(model.predict_proba(X)), axis=1)
    assert_allclose(X @ model.coef_.T + model.intercept_, odds, atol=1e-6)
