"""What is particular to DDCLClusterer; tests/contract holds the rest."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.datasets import make_blobs, make_circles, make_moons
from sklearn.exceptions import ConvergenceWarning
from torch import nn

from sklearn_rep import DDCLClusterer
from sklearn_rep.ddcl._partition import _graph

from ..ignored import shares_settings
from .helpers import accuracy, clusterer

X, y = make_blobs(90, centers=8 * np.tile(np.eye(3, 4), 4), random_state=0)
PUBLISHED = "quantization", "balance", "entropy", "separation", "quadratic"


@pytest.fixture(scope="module")
def model():
    return clusterer().fit(X)


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"objective": "ols"},
        {"n_neighbors": 0},
        {"encoder": "linear"},
        {"encoder": "cnn", "input_shape": (1, 4, 4)},
        {"encoder": "cnn", "input_shape": (1, 4, 4), "augmentation": None},
        {"encoder": nn.Tanh()},
        {"metric": "cosine"},
    ],
    ids=str,
)
@shares_settings
def test_every_mode_finds_plain_clusters(params):
    assert accuracy(y, clusterer(**params).fit_predict(X)) == 1


@pytest.mark.parametrize(
    "data",
    [
        make_moons(400, noise=0.06, random_state=0),
        make_circles(400, noise=0.04, factor=0.5, random_state=0),
    ],
    ids=["moons", "circles"],
)
def test_defaults_follow_curved_clusters_to_new_rows(data):
    X, y = data
    model = DDCLClusterer(2, random_state=0).fit(X[:300])
    assert accuracy(y, model.predict(X)) >= 0.98


def test_labels_and_probabilities_come_from_the_prototypes(model):
    z = model.transform(X)
    distances = cdist(z, model.cluster_centers_, "sqeuclidean")
    assert_array_equal(model.labels_, distances.argmin(axis=1))
    logits = -distances / (model.temperature[1] * z.var(axis=0).sum())
    assert_allclose(model.predict_proba(X), softmax(logits, axis=1), rtol=1e-3)


def test_the_prototypes_are_mixtures_of_encoded_rows():
    model = clusterer(n_components=20).fit(X[:12])
    z = model.transform(X[:12])
    mixing = np.linalg.lstsq(z.T, model.cluster_centers_.T)[0]
    assert_allclose(mixing.T @ z, model.cluster_centers_, atol=1e-4)
    assert_allclose(mixing.sum(axis=0), 1, atol=1e-3)
    assert mixing.min() > -1e-3


def test_the_quantization_loss_alone_trains_the_encoder():
    nothing = dict.fromkeys([*PUBLISHED, "neighbors", "start"], 0)
    idle = clusterer(loss_weights=nothing).fit(X)
    trained = clusterer(loss_weights=nothing | {"quantization": 1}).fit(X)
    untrained = clusterer(learning_rate=1e-12).fit(X)
    assert_allclose(idle.transform(X), untrained.transform(X), atol=1e-6)
    assert np.abs(trained.transform(X) - untrained.transform(X)).max() > 0.1
    assert trained.history_["L_q"][-1] < idle.history_["L_q"][-1] / 2


def test_the_history_holds_the_decomposition(model):
    history = model.history_
    assert_allclose(history["L_q"], history["L_OLS"] + history["V"], rtol=1e-3)
    assert history["separation"].min() > 0
    assert 1 / 3 < history["concentration"][0] < history["concentration"][-1] <= 1.001


@pytest.mark.parametrize(("objective", "term"), [("soft", "L_q"), ("ols", "L_OLS")])
def test_the_objective_chooses_the_term_that_is_minimised(objective, term):
    weights = dict.fromkeys([*PUBLISHED[1:], "start"], 0)
    model = clusterer(objective=objective, n_neighbors=0, loss_weights=weights)
    assert_allclose(model.fit(X).history_["loss"], model.history_[term])
    assert not {"neighbors", "start"} & set(model.history_)


def test_annealing_hardens_the_assignments_of_a_frozen_model():
    model = clusterer(encoder="linear", temperature=(50, 0.01), learning_rate=1e-12)
    concentration = model.fit(X).history_["concentration"]
    assert_allclose(concentration[[0, -1]], [1 / 3, 1], atol=1e-3)
    assert np.diff(concentration).min() > -1e-6


def test_the_energy_does_not_rise_with_the_linear_encoder():
    model = clusterer(encoder="linear", temperature=(0.5, 0.5)).fit(X)
    changes = np.diff(model.history_["loss"])
    assert changes.max() < 1e-6
    assert changes.sum() < -1e-4


def test_the_score_is_modularity_on_a_graph_that_ignores_the_settings(model):
    assert model.score(X) == pytest.approx(2 / 3, abs=0.01)
    assert clusterer(n_neighbors=3).fit(X).score(X) == pytest.approx(model.score(X))
    assert model.score(X, sample_weight=y < 2) == pytest.approx(1 / 2, abs=0.01)
    assert model.score(X[y == 0]) == pytest.approx(0)
    assert model.score(X[:1]) == 0


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_a_lost_cluster_warns(method):
    with pytest.warns(ConvergenceWarning, match="Only 2 of n_clusters=4"):
        getattr(clusterer(4), method)(np.tile(X[:2], (10, 1)))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("k", [2, 3, 5])
def test_as_many_distinct_rows_as_clusters_each_get_their_own(k):
    labels = DDCLClusterer(k, random_state=0).fit_predict(np.tile(X[:k], (20, 1)))
    assert len(set(labels[:k])) == k


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_lost_clusters_leave_no_gap_in_the_labels():
    repeated = np.tile(X[:3], (20, 1))
    model = clusterer(7).fit(repeated)
    assert set(model.labels_) == {0, 1, 2}
    assert_array_equal(model.predict(repeated), model.labels_)


@pytest.mark.parametrize("encoder", ["mlp", "linear"])
def test_sparse_input_is_never_dense_as_a_whole(encoder, monkeypatch):
    rng = np.random.default_rng(0)
    topics = np.arange(1500) % 3
    words = rng.integers(40, size=(1500, 20)) + 40 * topics[:, None]
    cells = np.repeat(np.arange(1500), 20), words.ravel()
    counts = sparse.csr_array((np.ones(words.size), cells), shape=(1500, 3000))
    toarray = sparse.csr_array.toarray

    def partly(matrix, *args, **kwargs):
        assert matrix.shape != counts.shape
        return toarray(matrix, *args, **kwargs)

    monkeypatch.setattr(sparse.csr_array, "toarray", partly)
    model = clusterer(encoder=encoder, max_epochs=2).fit(counts)
    assert accuracy(topics, model.labels_) > 0.99


def test_a_sample_is_trained_on_and_all_rows_are_labelled(monkeypatch):
    monkeypatch.setattr(_graph, "MAX_ROWS", 45)
    order = np.argsort(y)
    model = clusterer().fit(X[order])
    assert accuracy(y[order], model.labels_) == 1
    assert model.score(X[order]) > 0.6


@pytest.mark.parametrize("encoder", ["mlp", "linear"])
def test_a_stream_keeps_the_numbers_of_its_clusters(encoder):
    model = clusterer(encoder=encoder).partial_fit(X[:20])
    labels = model.predict(X)
    for chunk in np.split(X[20:], [1, 10, 30]):
        centres = model.cluster_centers_
        assert len(model.partial_fit(chunk).labels_) == len(chunk)
        assert not np.array_equal(model.cluster_centers_, centres)
    assert accuracy(y, labels) == 1
    assert_array_equal(model.predict(X), labels)


def test_a_stream_finds_a_cluster_that_its_first_chunk_lacks():
    model = clusterer(max_epochs=60).partial_fit(X[y < 2][:40])
    assert accuracy(y, model.partial_fit(X).predict(X)) == 1


def test_single_rows_do_not_undo_a_fit():
    model = clusterer().fit(X)
    labels = model.labels_
    for row in X[:20]:
        model.partial_fit(row[None])
    assert_array_equal(model.predict(X), labels)


def test_a_warm_start_keeps_the_numbers_of_the_clusters():
    model = clusterer(warm_start=True).fit(X)
    labels = model.labels_
    assert_array_equal(model.set_params(random_state=1).fit(X).labels_, labels)
    with pytest.raises(ValueError, match="n_clusters has changed"):
        model.set_params(n_clusters=4).fit(X)


@shares_settings
def test_a_frozen_module_trains_only_the_dual_layer():
    module = nn.Linear(16, 10).requires_grad_(False)
    module.weight.copy_(torch.eye(10, 16))
    model = clusterer(encoder=module).fit(X)
    assert torch.equal(model.get_encoder()[1].weight, module.weight)
    assert accuracy(y, model.labels_) == 1


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"n_clusters": 91}, "n_samples=90 should be >= n_clusters=91"),
        ({"n_clusters": 1001}, "limit of 1000.*MiniBatchKMeans"),
        ({"encoder": "linear", "augmentation": "noise"}, "cannot learn from views"),
        ({"augmentation": "image"}, "needs input_shape"),
        ({"temperature": (1, 0)}, "temperature must be two positive"),
        ({"temperature": (1,)}, "temperature must be two positive"),
        ({"loss_weights": {"balanse": 1}}, "'balanse'"),
        ({"loss_weights": {"balance": -1}}, "at least 0"),
        ({"loss_weights": {"balance": np.nan}}, "at least 0"),
    ],
)
def test_bad_settings_are_refused(params, message):
    with pytest.raises(ValueError, match=message):
        clusterer(**params).fit(X)


def test_a_huge_graph_is_refused():
    with pytest.raises(ValueError, match=r"n_neighbors=5000.*at most 1990"):
        clusterer(n_neighbors=5000).fit(np.arange(10_000.0)[:, None])
