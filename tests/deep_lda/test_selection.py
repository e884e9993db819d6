"""The list of features: markers, groups, the panel, its stability, and priors."""

import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import SelectKBest
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import scale
from torch import nn

from sklearn_rep import DeepLDATransformer
from sklearn_rep.deep_lda import selection_frequency

from ..ignored import shares_settings
from .data import gaussian_classes

WINE = load_wine(return_X_y=True)
SMALL = {"max_epochs": 30, "hidden_layer_sizes": (16,)}
SELECTING = {
    "gated": {},
    "diagonal": {"encoder": "diagonal", "max_epochs": 40},
    "mlp": {"encoder": "mlp", **SMALL},
    "cnn": {"encoder": "cnn", "input_shape": (1, 3, 4), **SMALL},
    "module": {"encoder": nn.Sequential(nn.Linear(12, 8), nn.Tanh()), **SMALL},
}


def lda(k=None, **params):
    return DeepLDATransformer(n_features_to_select=k, random_state=0, **params)


@pytest.mark.parametrize("encoder", ["gated", "diagonal", "linear"])
def test_markers_are_the_change_of_log_probability_per_deviation(encoder):
    X, y = WINE
    model = lda(None if encoder == "linear" else 5, encoder=encoder).fit(X, y)
    logs = np.log(model.predict_proba(X.mean(axis=0) + np.diag(X.std(axis=0))))
    change = logs - np.log(model.predict_proba(X.mean(axis=0)[None]))
    expected = change - (change @ model.priors_)[:, None]
    assert_allclose(model.markers_, expected.T, atol=1e-8)
    assert_array_equal(model.markers_.any(axis=0), model.get_support())
    assert not hasattr(model, "coef_")


@pytest.mark.parametrize("params", SELECTING.values(), ids=SELECTING)
@shares_settings
def test_the_panel_and_the_model_read_only_the_selected_columns(params):
    X, y = gaussian_classes([40, 40, 40], 12, 3, 3.0)
    frame = pd.DataFrame(X, columns=list("abcdefghijkl"))
    model = lda(4, **params).fit(frame, y)
    support = model.get_support()
    assert support.sum() == 4
    assert_array_equal(model.feature_importances_ > 0, support)
    assert model.feature_importances_.sum() == pytest.approx(1)
    expected = model.predict_proba(frame)
    assert_array_equal(model.predict_proba(frame * support), expected)

    panel = pickle.loads(pickle.dumps(model.get_panel()))
    measured = frame.loc[:, support]
    assert panel.feature_names_in_.tolist() == measured.columns.tolist()
    assert panel.get_support().tolist() == [True] * 4
    assert_allclose(panel.predict_proba(measured), expected, atol=1e-12)
    for fitted, rows in ((model, frame), (panel, measured)):
        output = fitted.get_encoder()(torch.tensor(rows.to_numpy(np.float32)))
        assert_allclose(output.detach(), model.transform(frame), atol=1e-3)
    with pytest.raises(ValueError, match="feature names"):
        panel.predict(frame)


@pytest.mark.parametrize(
    "params",
    [{"k": 4} | params for params in SELECTING.values()]
    + [{"encoder": "linear"}, SELECTING["mlp"]],
    ids=[*SELECTING, "linear", "mlp on all"],
)
@shares_settings
def test_the_network_gives_finite_logits_of_the_probabilities(params):
    X, y = gaussian_classes([20, 20, 20], 12, 3, 2.0)
    X[::7, 1] = np.nan
    model = lda(priors=[0.7, 0, 0.3], **params).fit(100 + X, y)
    logits = model.get_network()(torch.tensor(100 + X)).detach()
    assert logits.isfinite().all()
    assert_allclose(logits.softmax(1), model.predict_proba(100 + X), atol=1e-4)


def one_hot_problem():
    """A variable of 4 levels and a number matter; one of 30 levels and noise do not."""
    rng = np.random.default_rng(0)
    useful, useless = rng.integers(4, size=600), rng.integers(30, size=600)
    numbers = rng.normal(size=(600, 4))
    y = numbers[:, 0] + 1.5 * (useful % 2) + rng.normal(size=600) > 0.75
    X = np.hstack([np.eye(4)[useful], np.eye(30)[useless], numbers])
    return X, y, ["useful"] * 4 + ["useless"] * 30 + list("abcd")


@pytest.mark.parametrize("name", ["gated", "diagonal", "mlp"])
def test_groups_are_kept_whole_and_count_as_one(name):
    X, y, groups = one_hot_problem()
    model = lda(2, feature_groups=groups, **SELECTING[name]).fit(X, y)
    assert model.get_support(indices=True).tolist() == [0, 1, 2, 3, 34]
    panel = clone(model.get_panel()).fit(X[:, model.get_support()], y)
    assert panel.get_support().all()


@pytest.mark.parametrize("container", [np.array, pd.Series, pd.Categorical, tuple])
def test_labels_of_groups_come_in_any_container(container):
    X, y, groups = one_hot_problem()
    model = lda(feature_groups=container(groups)).fit(sparse.csr_array(X), y)
    assert model.path_["n_features"].tolist() == [6, 4, 3, 2, 1]
    expected = lda(feature_groups=groups).fit(X, y)
    assert_allclose(model.markers_, expected.markers_, atol=1e-8)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"feature_groups": [0, 1]}, "one label for each of the 13"),
        *(
            ({"feature_groups": [missing, *range(12)]}, "missing label")
            for missing in (None, np.nan, pd.NA)
        ),
        ({"feature_groups": [0] * 12 + [1], "k": 3}, "n_features_to_select=3 .* 2"),
        ({"priors": [0.5, 0.5]}, "priors"),
        ({"priors": [1.5, -0.5, 0]}, "priors"),
        ({"priors": [np.nan, 0.5, 0.5]}, "priors"),
    ],
)
def test_bad_groups_and_priors_are_refused(params, message):
    with pytest.raises(ValueError, match=message):
        lda(**params).fit(*WINE)


def test_priors_and_explained_variance_are_those_of_scikit_learn():
    X, y = WINE[0][:, :3], WINE[1]
    textbook = lda(encoder="linear", shrinkage=0).fit(X, y)
    theirs = LinearDiscriminantAnalysis("eigen").fit(X, y)
    assert_allclose(textbook.priors_, theirs.priors_)
    assert_allclose(
        textbook.explained_variance_ratio_, theirs.explained_variance_ratio_, rtol=1e-5
    )


@pytest.mark.parametrize("name", ["gated", "mlp"])
def test_priors_move_the_probabilities_by_bayes_rule(name):
    X, y = scale(WINE[0]), WINE[1]
    priors = np.array([0.9, 0.02, 0.08])
    plain = lda(3, **SELECTING[name]).fit(X, y)
    model = clone(plain).set_params(priors=priors).fit(X, y)
    odds = plain.predict_proba(X) * priors / plain.priors_
    assert_allclose(model.predict_proba(X), odds / odds.sum(axis=1)[:, None], atol=1e-9)
    assert_array_equal(model.get_support(), plain.get_support())


@pytest.mark.parametrize("kind", ["rare", "in one fold", "heavy-tailed"])
@pytest.mark.parametrize("k", [None, 3])
def test_columns_that_few_rows_decide_do_not_capture_the_list(kind, k):
    for seed in range(3):
        X, y = gaussian_classes([1880, 120], 43, 3, 0.6, seed)
        rng = np.random.default_rng(seed)
        X[:, 3:] = {
            "rare": rng.random((2000, 40)) < 0.003,
            "in one fold": np.eye(2000)[:, np.flatnonzero(y)[:40]],
            "heavy-tailed": rng.standard_cauchy((2000, 40)),
        }[kind]
        model = lda(k).fit(X[:1000], y[:1000])
        assert model.get_support()[:3].sum() >= 2
        assert roc_auc_score(y[1000:], model.predict_proba(X[1000:])[:, 1]) > 0.62


@pytest.mark.parametrize("k", [5, None])
def test_frequency_tells_planted_columns_from_noise(k):
    X, y = gaussian_classes([40, 40], 300, 3, 2.0)
    model = DeepLDATransformer(n_features_to_select=k)
    frequency = selection_frequency(model, X, y, n_resamples=10, random_state=0)
    assert frequency[:3].min() >= 0.9 and (frequency[3:] >= 0.7).sum() <= 1
    assert not hasattr(model, "classes_")


def test_frequency_counts_fits_on_stratified_halves():
    seen = []

    def first_two(X, y):
        seen.append((X[:, 0], y))
        return -np.arange(3.0)

    X = np.arange(11.0)[:, None].repeat(3, axis=1)
    y = ["a"] * 6 + ["b"] * 4 + ["alone"]
    frequency = selection_frequency(SelectKBest(first_two, k=2), X, y, n_resamples=3)
    assert frequency.tolist() == [1, 1, 0] and len(seen) == 3
    assert all(sorted(labels) == [*"aaa", "alone", *"bb"] for _, labels in seen)
    assert set(seen[0][0]) & set(seen[1][0]) == {10}


def test_frequency_depends_on_the_seed_alone():
    X, y = gaussian_classes([20, 20], 30, 3, 1.0)
    model = DeepLDATransformer(n_features_to_select=3)
    options = {"n_resamples": 4, "random_state": 0}
    expected = selection_frequency(model, X, y, **options)
    frame = pd.DataFrame(X, index=np.arange(40)[::-1])
    for rows, labels in ((frame, pd.Series(y, frame.index)), (sparse.coo_array(X), y)):
        assert_array_equal(
            selection_frequency(model, rows, labels, **options), expected
        )
    options["random_state"] = 1
    assert (selection_frequency(model, X, y, **options) != expected).any()
