"""The weights of rows and of classes, and copies of rows."""

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import recall_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_rep import DeepLDATransformer
from sklearn_rep._core._table import _observations

from .data import gaussian_classes

X, y = gaussian_classes([30, 20, 10], 4, 3, 1.0)
REPEATS = np.random.default_rng(0).integers(4, size=len(y))
NETWORK = {"encoder": "mlp", "hidden_layer_sizes": (8,), "max_epochs": 5}


def lda(**params):
    return DeepLDATransformer(**{"encoder": "linear", "random_state": 0} | params)


def test_weighted_textbook_lda_is_that_of_the_repeated_rows():
    ours = lda(shrinkage=None).fit(X, y, sample_weight=REPEATS / 7)
    peer = LinearDiscriminantAnalysis(solver="lsqr")
    peer.fit(X.repeat(REPEATS, 0), y.repeat(REPEATS))
    assert_allclose(ours.predict_proba(X), peer.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize("params", [{"encoder": "gated"}, {"unlabeled": -1}, NETWORK])
def test_whole_weights_are_repeats(params):
    labels = np.where(np.arange(len(y)) % 2, y, -1) if "unlabeled" in params else y
    weighted = lda(**params).fit(X, labels, sample_weight=REPEATS)
    repeated = lda(**params).fit(X.repeat(REPEATS, 0), labels.repeat(REPEATS))
    assert_allclose(weighted.predict_proba(X), repeated.predict_proba(X), atol=1e-6)


def test_class_weights_multiply_those_of_the_rows():
    both = lda(class_weight={2: 2.5}).fit(X, y, sample_weight=REPEATS)
    rows = lda().fit(X, y, sample_weight=REPEATS * np.where(y == 2, 2.5, 1))
    assert_allclose(both.predict_proba(X), rows.predict_proba(X), atol=1e-9)


def test_balanced_weights_find_the_rare_class_unless_priors_say_otherwise():
    X, y = gaussian_classes([950, 50], 3, 1, 1.0)
    assert recall_score(y, lda().fit(X, y).predict(X)) < 0.3
    model = lda(class_weight="balanced").fit(X, y)
    assert_allclose(model.priors_, 0.5)
    assert recall_score(y, model.predict(X)) > 0.6
    model.set_params(priors=[0.95, 0.05]).fit(X, y)
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(0.05, abs=0.015)


@pytest.mark.parametrize("by_rows", [False, True])
def test_a_class_without_weight_keeps_its_column_and_has_no_effect(by_rows):
    model = lda(class_weight=None if by_rows else {1: 0})
    model.fit(X, y, sample_weight=y != 1 if by_rows else None)
    without = lda().fit(X[y != 1], y[y != 1])
    assert_array_equal(model.classes_, [0, 1, 2])
    assert_allclose(
        model.predict_proba(X), np.insert(without.predict_proba(X), 1, 0, 1)
    )
    assert_allclose(model.markers_, np.insert(without.markers_, 1, 0, 0))
    assert_allclose(model.priors_, [0.75, 0, 0.25])


@pytest.mark.parametrize(
    ("params", "weights", "message"),
    [
        ({}, 0 * y, "zero"),
        ({}, y - 1, "Negative"),
        ({}, y == 0, "only 1 class"),
        ({"class_weight": {0: -1}}, None, "class_weight must be"),
        ({"priors": [1, 0, 0]}, y, "priors is zero"),
    ],
)
def test_weights_that_leave_nothing_to_learn_are_refused(params, weights, message):
    with pytest.raises(ValueError, match=message):
        lda(**params).fit(X, y, sample_weight=weights)


def test_weights_are_routed():
    with sklearn.config_context(enable_metadata_routing=True):
        scaler = StandardScaler().set_fit_request(sample_weight=False)
        pipeline = make_pipeline(scaler, lda().set_fit_request(sample_weight=True))
        pipeline.fit(X, y, sample_weight=REPEATS)
    assert_allclose(pipeline[-1].priors_, np.bincount(y, REPEATS) / REPEATS.sum())


@pytest.mark.parametrize("is_merged", [True, False])
def test_copies_do_not_make_noise_look_learnt(is_merged, monkeypatch):
    if not is_merged:
        monkeypatch.setattr(_observations, "_MAX_SORTED_CELLS", 0)
    noise = np.random.default_rng(0).normal(size=(240, 100))
    model = lda().fit(noise[:40].repeat(3, 0), (np.arange(40) % 2).repeat(3))
    assert model.predict_proba(noise[40:]).max(axis=1).mean() < 0.65
