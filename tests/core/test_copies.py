"""Repeated rows in the neighbour graph."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_blobs

from sklearn_rep._core import NeighborGraph, Random, Rows, neighbor_pairs

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 5))


def graph_of(X, **options):
    return NeighborGraph.build(Rows(X), 6, Random(0), max_rows=len(X), **options)


@pytest.mark.parametrize("jitter", [0, 1e-7, 1e-4, 1e-2])
@pytest.mark.parametrize(
    "repeats", [2, 25, RNG.geometric(0.2, 300), np.where(np.arange(300) < 20, 8, 1)]
)
def test_each_row_stands_for_its_copies_and_counts_once(repeats, jitter):
    original = RNG.permutation(np.repeat(np.arange(300), repeats))
    graph = graph_of(X[original] + RNG.normal(0, jitter, (len(original), 5)))
    assert_array_equal(np.sort(original[graph.sample]), np.arange(300))
    assert_array_equal(original[graph.sample[graph.nodes]], original)
    assert graph.counts.max() == 1


@pytest.mark.parametrize("n_features", [1, 2, 10, 100])
def test_rows_that_are_near_by_chance_are_kept(n_features):
    points = np.random.default_rng(1).normal(size=(1000, n_features))
    assert len(graph_of(points).sample) == 1000


@pytest.mark.parametrize("n_features", [4, 9, 12])
def test_neighbours_on_a_grid_are_not_copies(n_features):
    answers = np.random.default_rng(0).random((3000, n_features)) < 0.3
    distinct = len(np.unique(answers, axis=0))
    assert len(graph_of(answers, n_clusters=2).sample) == distinct


@pytest.mark.parametrize("n_clusters", [3, 40])
def test_tight_clusters_are_not_copies(n_clusters):
    blobs, _ = make_blobs(800, 5, centers=n_clusters, cluster_std=0.01, random_state=0)
    assert len(graph_of(blobs, n_clusters=n_clusters).sample) == 800


def test_common_answers_keep_their_weight():
    answers = np.random.default_rng(0).random((3000, 9)) < 0.2
    graph = graph_of(answers)
    repeats = (answers[graph.sample][:, None] == answers).all(axis=2).sum(axis=1)
    assert_array_equal(graph.counts, repeats)
    edges = graph.edges()
    assert (edges.sum(axis=1) >= repeats / 3000 / 2 - 1e-12).all()


@pytest.mark.parametrize("n_columns", [4, 9])
def test_the_commonest_answer_is_no_pile(n_columns):
    rng = np.random.default_rng(0)
    answers = (rng.random((2000, n_columns)) < 0.1) ^ (rng.random((2000, 1)) < 0.5)
    assert not graph_of(answers).piles.size


@pytest.mark.parametrize(("n_others", "repeats"), [(300, 1), (300, 3), (40, 1)])
def test_a_pile_keeps_its_weight_to_itself(n_others, repeats):
    rows = np.vstack([X[:n_others], np.zeros((100, 5)), np.ones((50, 5))])
    graph = graph_of(np.tile(rows, (repeats, 1)))
    assert_array_equal(graph.piles, [n_others, n_others + 1])
    assert_array_equal(graph.counts, [1] * n_others + [100, 50])
    assert_allclose(graph.edges().diagonal()[-2:] * len(rows), [99, 49])
    pairs = next(neighbor_pairs(graph, 40, Random(0))).view(2, -1)
    has_pile = (pairs >= n_others).any(dim=0)
    assert has_pile.any()
    assert_array_equal(*pairs[:, has_pile])


@pytest.mark.filterwarnings("error")
def test_without_neighbours_the_copies_stay():
    graph = NeighborGraph.build(Rows(np.tile(X, (2, 1))), 0, Random(0), max_rows=600)
    assert len(graph.sample) == 600
    assert graph.edges() is None


def test_the_weights_of_copies_are_averaged():
    graph = graph_of(np.tile(X, (2, 1)))
    assert_allclose(graph.pooled(np.arange(600.0)), np.arange(300) + 150)
