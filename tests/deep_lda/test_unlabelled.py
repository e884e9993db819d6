"""Learning from rows without a label."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_digits, make_blobs, make_moons
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import nn

from sklearn_rep import DeepLDATransformer
from sklearn_rep._core import NeighborGraph, Random, Rows
from sklearn_rep.deep_lda._unlabelled import _choice, _pseudo_labels, _spreading

X, y = make_blobs(120, centers=6 * np.eye(3, 4), random_state=0)


def keeping(y, per_class):
    few = np.full(len(y), -1)
    for label in np.unique(y):
        few[np.flatnonzero(y == label)[:per_class]] = label
    return few


FEW = keeping(y, 2)
SMALL = {"hidden_layer_sizes": (16,), "max_epochs": 10}


def lda(**params):
    settings = {"encoder": "linear", "unlabeled": -1, "random_state": 0}
    return DeepLDATransformer(**settings | params)


def test_spreading_solves_its_equation():
    edges = NeighborGraph.build(Rows(X[:, :1]), 20, Random(0), max_rows=120).edges()
    seeds = np.eye(120, 3, dtype=np.float32)
    roots = np.sqrt(edges.sum(axis=1))
    flow = np.linalg.solve(np.eye(120) - 0.996 * edges / np.outer(roots, roots), seeds)
    flow /= roots @ flow
    expected = flow / flow.sum(axis=1, keepdims=True)
    assert_allclose(_spreading.spread(edges, seeds), expected, atol=2e-3)


def test_one_label_a_class_follows_curved_clusters_to_new_rows():
    X, y = make_moons(500, noise=0.05, random_state=0)
    model = lda(encoder="mlp", hidden_layer_sizes=(64, 64))
    assert model.fit(X[:300], keeping(y[:300], 1)).score(X[300:], y[300:]) > 0.98


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("per_class", [1, 5])
@pytest.mark.parametrize(
    "params",
    [
        {"encoder": "gated"},
        {"encoder": "diagonal", "n_features_to_select": 3, "max_epochs": 20},
        {"encoder": "mlp", **SMALL},
        {"encoder": "cnn", "input_shape": (1, 2, 2), **SMALL, "max_epochs": 40},
        {"encoder": nn.Tanh(), "max_epochs": 40, "learning_rate": 0.05},
    ],
    ids=lambda params: str(params["encoder"]),
)
def test_every_encoder_learns(params, per_class):
    model = lda(**params).fit(X, keeping(y, per_class))
    assert_array_equal(model.classes_, [0, 1, 2])
    assert model.score(X, y) > 0.9


NAMES = np.array(["a", "b", "c", "?"])[FEW]
MIXED = [-1 if name == "?" else str(name) for name in NAMES]


@pytest.mark.parametrize(
    ("labels", "marker"),
    [
        (NAMES, "?"),
        (pd.Series(NAMES, dtype="category"), "?"),
        (MIXED, -1),
        (np.array(MIXED), -1),
        (FEW.astype(np.float32), -1),
        (FEW.astype(np.uint8), 255),
        (np.where(FEW < 0, np.nan, FEW), np.nan),
        ([None if name == "?" else name for name in NAMES], np.nan),
        (pd.Series(NAMES, dtype="string").mask(FEW < 0), np.nan),
        (pd.Series(FEW, dtype="Int64").mask(FEW < 0), np.nan),
    ],
)
def test_any_kind_of_label_and_marker_gives_the_same_model(labels, marker):
    model = lda(unlabeled=marker).fit(X, labels)
    assert_allclose(model.predict_proba(X), lda().fit(X, FEW).predict_proba(X))
    assert model.score(X, labels) == 1


def test_without_a_marked_row_nothing_changes():
    plain = lda(unlabeled=None).fit(X, y)
    assert_array_equal(lda().fit(X, y).predict_proba(X), plain.predict_proba(X))


def test_the_score_leaves_out_unlabelled_rows_and_their_weights():
    model = lda().fit(X, FEW).set_params(unlabeled=None)
    labels = [-1, y[1], (y[2] + 1) % 3]
    assert model.score(X[:3], labels, sample_weight=[9, 3, 1]) == 0.75
    with pytest.raises(ValueError, match="y has no label"):
        model.score(X[:2], [-1, -1])
    with pytest.raises(ValueError, match="inconsistent numbers of samples"):
        model.score(X[:4], labels)


def test_a_search_over_a_pipeline():
    grid = {"deepldatransformer__shrinkage": [0.1, 0.9]}
    search = GridSearchCV(make_pipeline(StandardScaler(), lda()), grid, cv=2)
    assert search.fit(X, FEW).best_score_ == 1
    assert set(search.predict(X)) == {0, 1, 2}


def test_a_cluster_without_a_label_goes_to_the_nearest_class():
    far = np.vstack([X, X[y == 2] + [0, 0, 30, 0]])
    model = lda().fit(far, np.concatenate([FEW, np.full(40, -1)]))
    assert_array_equal(model.predict(far[120:]), 2)


def test_misleading_neighbours_are_not_trusted():
    """The class lies in a faint column, which does not decide who is near."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((900, 10)) * np.append(0.12, np.ones(9))
    y = (X[:, 0] > 0).astype(int)
    few = keeping(y[:600], 30)
    alone = lda().fit(X[:600][few >= 0], few[few >= 0]).score(X[600:], y[600:])
    assert lda().fit(X[:600], few).score(X[600:], y[600:]) > alone - 0.01 > 0.85


@pytest.mark.parametrize("per_class", [1, 2, 3, 10])
def test_rows_without_clusters_leave_the_fit_on_the_labels_alone(per_class):
    X = np.random.default_rng(0).standard_normal((300, 20))
    few = keeping(X[:, :3].argmax(axis=1), per_class)
    rows = np.flatnonzero(few >= 0).repeat(2)  # A single row of each class is refused.
    model = lda(input_scaling="shared")
    expected = model.fit(X[rows], few[rows]).scalings_
    assert_allclose(model.fit(X, few).scalings_, expected)


@pytest.mark.parametrize(("gap", "least", "most"), [(1.5, 0.5, 0.7), (12, 0.8, 0.9)])
def test_one_label_a_class_is_trusted_as_far_as_clusters_are_clear(gap, least, most):
    X, y = make_blobs(300, centers=[[0, 0], [gap, 0]], random_state=0)
    confidence = lda().fit(X, keeping(y, 1)).predict_proba(X).max(axis=1).mean()
    assert least <= confidence < most


def test_two_labels_a_class_give_probabilities_that_say_something():
    X, y = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(y))
    rows = order[keeping(y[order], 2) >= 0]
    model = lda().fit(X[rows], y[rows])
    confidence = model.predict_proba(X).max(axis=1).mean()
    assert confidence == pytest.approx(model.score(X, y), abs=0.25)


def test_probabilities_are_no_surer_than_the_pseudo_labels_are_right(monkeypatch):
    X, y = make_blobs(900, centers=[[0, 0], [1.5, 0]], random_state=0)
    monkeypatch.setattr(_choice.Evidence, "shows_gain", lambda *_: True)
    model = lda(encoder="mlp", hidden_layer_sizes=(16,), max_epochs=10)
    model.fit(X, keeping(y, 40))
    confidence = model.predict_proba(X).max(axis=1).mean()
    assert confidence == pytest.approx(model.score(X, y), abs=0.1)


@pytest.mark.filterwarnings("error")
def test_many_classes_of_one_label_in_a_sample_of_sparse_rows(monkeypatch):
    monkeypatch.setattr(_pseudo_labels, "_MAX_ROWS", 400)
    X, y = make_blobs(600, 8, centers=25, cluster_std=0.5, random_state=0)
    assert lda().fit(sparse.csr_array(X), keeping(y, 1)).score(X, y) > 0.99


@pytest.mark.parametrize(
    ("rows", "labels", "message"),
    [
        (X, np.full(120, -1), "y has no label"),
        (X, np.where(FEW == 0, 0, -1), "only 1 class"),
        (X, FEW[1:], "inconsistent numbers of samples"),
        (X, np.where(FEW == 0, np.nan, FEW), "NaN"),
        (0 * X, FEW, "all the same"),
    ],
)
def test_what_cannot_be_learned_is_refused(rows, labels, message):
    with pytest.raises(ValueError, match=message):
        lda().fit(rows, labels)


@pytest.mark.parametrize("labels", [FEW, FEW.astype(float), np.array(MIXED)])
def test_minus_one_on_most_rows_is_a_class_with_a_warning(labels):
    with pytest.warns(UserWarning, match="95% of y is -1.*unlabeled=-1"):
        assert len(lda(unlabeled=None).fit(X, labels).classes_) == 4


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("labels", [np.where(y == 0, 1, -1), y - 1])
def test_minus_one_as_a_usual_class_is_not_questioned(labels):
    assert lda(unlabeled=None).fit(X, labels).classes_[0] == -1


@pytest.mark.slow
def test_five_labels_a_digit_do_far_better_than_alone():
    X, y = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(y))
    fitted, new = order[:1200], order[1200:]
    few = keeping(y[fitted], 5)
    ours = lda(encoder="mlp").fit(X[fitted], few)
    peer = LogisticRegression(max_iter=1000).fit(X[fitted][few >= 0], few[few >= 0])
    assert ours.score(X[new], y[new]) > peer.score(X[new], y[new]) + 0.06
