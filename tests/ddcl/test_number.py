"""Finding the number of clusters."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.datasets import load_digits, make_blobs, make_circles, make_moons

from sklearn_rep._core import Random, Rows
from sklearn_rep.ddcl import _checks
from sklearn_rep.ddcl._partition import _search
from sklearn_rep.ddcl._partition._communities import Reward, communities
from sklearn_rep.ddcl._partition._graph import Graph
from sklearn_rep.ddcl._training import _anchors

from .helpers import accuracy, clusterer

X, y = make_blobs(200, centers=10 * np.eye(5), random_state=0)


def found(X, resolution=1.0):
    """The partition that a fit would start from."""
    graph = Graph.build(Rows(X), 10, 25, Random(0))
    return _search.detect_clusters(graph, resolution, 1, Random(0))[
        graph.neighbors.nodes
    ]


def test_the_search_finds_the_best_partition_of_a_small_graph():
    weights = np.triu(np.random.default_rng(0).random((7, 7)) ** 6, 1)
    graph = sparse.csr_array((weights + weights.T) / (2 * weights.sum()))
    dense = graph.toarray()

    def quality(labels):
        v = np.bincount(np.unique(labels, return_inverse=True)[1], graph.sum(axis=1))
        cut = dense[labels[:, None] != labels].sum()
        return -0.2 * v @ np.log(v) - 0.3 * v @ v - cut

    best = max(map(np.array, itertools.product(range(3), repeat=7)), key=quality)
    labels = communities(graph, Reward(0.1, 0.15), 2.0, 3, Random(0))
    assert len(set(best)) > 1
    assert quality(labels) >= quality(best) - 1e-12


@pytest.mark.parametrize("width", [2, 5, 50])
@pytest.mark.parametrize("noise", ["standard_normal", "random"])
def test_noise_is_one_cluster(noise, width):
    assert not found(getattr(np.random.default_rng(0), noise)((800, width))).any()


@pytest.mark.parametrize(
    "data",
    [
        make_moons(600, noise=0.07, random_state=0),
        make_circles(600, noise=0.04, factor=0.5, random_state=0),
        make_blobs(900, centers=[[0, 0], [6, 0], [0, 6]], random_state=0),
        make_blobs([600, 100, 15], 3, random_state=1),
        make_blobs(800, 8, centers=40, random_state=0),
    ],
    ids=["moons", "circles", "touching", "unequal", "many"],
)
def test_the_true_number_is_found(data):
    labels = found(data[0])
    assert labels.max() == data[1].max()
    assert accuracy(data[1], labels) > 0.99


@pytest.mark.parametrize(
    "X", [load_digits().data[:600], X[:, :2]], ids=["wide", "flat"]
)
def test_a_higher_resolution_gives_more_clusters(X):
    low, usual, high = (found(X, r).max() for r in (0.05, 1, 20))
    assert low <= usual < high


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "params", [{}, {"encoder": "linear"}, {"n_neighbors": 0}], ids=str
)
def test_the_outputs_have_the_number_found(params):
    model = clusterer("auto", **params).fit(X)
    assert model.n_clusters == "auto"
    assert model.n_clusters_ == model.predict_proba(X).shape[1] == 5
    assert accuracy(y, model.labels_) == 1


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("rows", [X[:1], X[:2], np.ones((30, 5))], ids=len)
def test_too_few_distinct_rows_are_one_cluster(rows):
    model = clusterer("auto").fit(rows)
    assert model.n_clusters_ == 1
    assert_array_equal(model.predict_proba(X), 1)


@pytest.mark.filterwarnings("error")
def test_a_cluster_that_training_loses_is_not_counted(monkeypatch):
    def with_a_stray(graph, *_):
        return np.where(np.arange(len(graph)) < 2, 2, y + (y >= 2))

    monkeypatch.setattr(_search, "detect_clusters", with_a_stray)
    monkeypatch.setattr(_anchors, "layer_at", spoiled(_anchors.layer_at))
    model = clusterer("auto", encoder="mlp", loss_weights={"start": 0}).fit(X)
    assert set(model.labels_) == set(range(model.n_clusters_))
    assert model.n_clusters_ == 5
    assert_array_equal(model.predict(X), model.labels_)


def spoiled(layer_at):
    """Start the third prototype in the middle of all rows, where it wins none."""
    return lambda labels, k: layer_at(np.where(labels == 2, 0, labels), k)


def test_too_many_clusters_are_refused(monkeypatch):
    monkeypatch.setattr(_checks, "_MAX_CLUSTERS", 4)
    with pytest.raises(ValueError, match=r"found 5 clusters.*Lower resolution"):
        clusterer("auto").fit(X)


def test_a_stream_adds_a_cluster_when_it_comes_and_keeps_the_others():
    model = clusterer("auto", max_epochs=40).partial_fit(X[y < 4])
    before = model.predict(X[y < 4])
    assert model.partial_fit(X[y < 4][:20] + 0.1).n_clusters_ == 4
    assert model.partial_fit(X[y == 4]).n_clusters_ == 5
    assert_array_equal(model.labels_, 4)
    assert_array_equal(model.predict(X[y < 4]), before)


def test_a_warm_start_finds_the_number_again():
    model = clusterer("auto", warm_start=True).fit(X[y < 3])
    before = model.labels_
    # A number goes to the cluster with most of its rows, so the new ones are smaller.
    kept = (y < 3) | (np.arange(len(y)) < 150)
    assert model.fit(X[kept]).n_clusters_ == 5
    assert_array_equal(model.labels_[y[kept] < 3], before)
