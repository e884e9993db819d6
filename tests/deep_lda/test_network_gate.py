"""The diagonal gate in front of a network."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from sklearn_rep import DeepLDATransformer
from sklearn_rep.deep_lda._networks import _gate, _plan

from .data import gaussian_classes

X, y = gaussian_classes([60, 60], 20, 2, 2.5)


def gated(k, **params):
    params = {"hidden_layer_sizes": (32,), "max_epochs": 40} | params
    return DeepLDATransformer(
        encoder="mlp", n_features_to_select=k, random_state=0, **params
    )


def test_both_columns_of_a_product_are_found():
    X = np.random.default_rng(0).normal(size=(1500, 30))
    y = X[:, 7] * X[:, 19] > 0
    model = gated(2, max_epochs="auto").fit(X[:1000], y[:1000])
    assert model.get_support(indices=True).tolist() == [7, 19]
    assert model.score(X[1000:], y[1000:]) > 0.93


@pytest.mark.parametrize("depth", [1, 3])
def test_the_drift_of_the_conserved_sum_vanishes_with_the_step(monkeypatch, depth):
    drifts = []
    for rate, n_steps in ((0.02, 100), (0.002, 1000)):
        monkeypatch.setattr(_gate, "GATE_RATE", rate)
        history = gated(2, depth=depth, max_epochs=n_steps).fit(X, y).history_
        drifts.append(history["quasi_norm"][n_steps - 1] / 20 - 1)
    assert 0 < drifts[1] < drifts[0] / 7


@pytest.mark.parametrize("k", [1, 2, 20])
def test_units_and_sparse_storage_do_not_change_the_choice(k):
    expected = gated(k).fit(X, y)
    assert expected.get_support()[:2].sum() == min(k, 2)
    other = sparse.csr_array(X * np.logspace(-3, 3, 20))
    model = gated(k).fit(other, y)
    assert_array_equal(model.get_support(), expected.get_support())
    assert_allclose(model.predict_proba(other), expected.predict_proba(X), atol=0.01)


def test_very_many_columns_are_screened_first(monkeypatch):
    monkeypatch.setattr(_gate, "MAX_GATES", 6)
    model = gated(2).fit(X[:, ::-1], y)
    assert model.get_support(indices=True).tolist() == [18, 19]
    assert np.nanmin(model.history_["quasi_norm"]) == pytest.approx(6, rel=0.01)


def test_a_warm_start_keeps_the_columns():
    model = gated(2, warm_start=True).fit(X, y)
    model.fit(X[:, ::-1], y)
    assert model.get_support(indices=True).tolist() == [0, 1]
    assert len(model.history_["loss"]) == _plan.MIN_GATE_STEPS + 2 * 40
    with pytest.raises(ValueError, match="needs n_features_to_select=2; got 3"):
        model.set_params(n_features_to_select=3).fit(X, y)


def test_rows_without_a_label_take_part():
    few = np.where(np.arange(120) < 20, y, -1)
    model = gated(2, unlabeled=-1).fit(X, few)
    assert model.get_support(indices=True).tolist() == [0, 1]
    assert model.score(X, y) > 0.9


def test_columns_that_only_help_to_learn_rows_by_heart_are_dropped():
    rng = np.random.default_rng(0)
    flags = rng.integers(2, size=(1400, 2))
    X = np.hstack([flags, rng.normal(size=(1400, 10))])
    y = rng.random(1400) < 0.2 + 0.3 * flags.sum(axis=1)
    model = gated(2, hidden_layer_sizes=(128, 128), max_epochs="auto")
    assert model.fit(X[:400], y[:400]).get_support(indices=True).tolist() == [0, 1]
