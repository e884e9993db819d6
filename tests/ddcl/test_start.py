"""The neighbour graph, the starting partition and the memory of a stream."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import make_blobs, make_moons

from sklearn_rep._core import NeighborGraph, Random, Rows, transitions
from sklearn_rep.ddcl import _stream
from sklearn_rep.ddcl._partition import _diffusion, _kmeans, _measures, _search
from sklearn_rep.ddcl._partition._graph import (
    Graph,
    locally_whitened,
    on_sphere,
    without_diffuse_axes,
)
from sklearn_rep.ddcl._training import _anchors, _pairs

from .helpers import accuracy


def rows_of(X, n_neighbors=10):
    return Graph.build(Rows(X), n_neighbors, 10, Random(0))


def graph_of(X, n_neighbors=10):
    return rows_of(X, n_neighbors).edges


def by_rank(X, n_neighbors):
    options = {"max_rows": len(X), "rank_decay": 1}
    return NeighborGraph.build(Rows(X), n_neighbors, Random(0), **options).edges()


def test_edges_are_weighted_by_rank_and_mutual_ones_tripled():
    X = np.random.default_rng(0).standard_normal((15, 3))
    ranks = np.linalg.norm(X[:, None] - X, axis=2).argsort(axis=1).argsort(axis=1)
    directed = np.where((ranks >= 1) & (ranks <= 4), 1 / np.maximum(ranks, 1), 0)
    weights = (directed + directed.T) * np.where(directed * directed.T > 0, 3, 1)
    assert_allclose(by_rank(X, 4).toarray(), weights / weights.sum())


def test_neighbours_differ_about_equally_on_all_whitened_axes():
    X = np.random.default_rng(0).standard_normal((200, 3)) * [1, 2, 4]
    nearest = np.roll(np.arange(200), 1)[:, None]
    whitened = locally_whitened(X, nearest, Random(0))
    steps = whitened[nearest[:, 0]] - whitened
    assert_allclose(steps.T @ steps / 200, np.eye(3) * 0.8, atol=0.15)


def test_the_sphere_loses_nothing():
    X = np.random.default_rng(0).standard_normal((20, 2))
    points = on_sphere(X)
    assert_allclose(np.linalg.norm(points, axis=1), 1)
    assert np.ptp(points[:, :2] / points[:, 2:] / X) < 1e-12


def test_tied_neighbours_share_their_weight():
    """On a cube, 3 corners are tied for the ranks 1 to 3, and 3 more for rank 4."""
    cube = np.array(list(itertools.product([0, 1], repeat=3)))
    steps = np.abs(cube[:, None] - cube).sum(axis=2)
    weights = np.array([0, 1 + 1 / 2 + 1 / 3, 1 / 4, 0])[steps]
    assert_allclose(by_rank(cube, 4).toarray(), weights / weights.sum())


def test_the_measures_of_a_partition_match_their_formulas():
    rng = np.random.default_rng(0)
    graph, labels = graph_of(rng.random((30, 2))), rng.choice(3, 30)
    A, same = graph.toarray(), labels[:, None] == labels
    degrees = A.sum(axis=1)
    modularity = ((A - np.outer(degrees, degrees)) * same).sum()
    leaving = [(A * ~same)[labels == j].sum() / A[labels == j].sum() for j in range(3)]
    assert_allclose(_measures.modularity(graph, labels), modularity)
    volumes = np.array([A[labels == j].sum() for j in range(3)])
    value, parts = _measures.conductance(graph, labels, 3)
    unevenness = np.sqrt(np.mean((3 * volumes) ** 2))
    mean = np.average(leaving, weights=volumes**0.75)
    assert_allclose(parts.sum(), unevenness * mean)
    assert_allclose(value, unevenness * (mean + np.mean(0.001 / volumes)))


def test_partners_are_drawn_by_the_weights_of_their_links():
    graph = graph_of(np.random.default_rng(0).random((8, 2)), 2)
    pairs = _pairs.linked_pairs(graph, np.arange(8), 40_000, Random(0))
    first, last = next(pairs).view(2, -1).numpy()
    counts = np.bincount(8 * first + last, minlength=64).reshape(8, 8)
    expected = transitions(graph).toarray()
    assert_allclose(counts / counts.sum(axis=1, keepdims=True), expected, atol=0.04)


def test_a_vote_corrects_stray_labels():
    cliques = sparse.csr_array(np.kron(np.eye(2), 1 - np.eye(5)))
    labels = np.array([0, 0, 1, 0, 0, 1, 1, 1, 1, 0])
    voted = _measures.vote(transitions(cliques), labels)
    assert_array_equal(voted, np.repeat([0, 1], 5))


def test_merging_finds_the_best_grouping_of_a_few_pieces():
    between = np.random.default_rng(0).random((7, 7)) ** 6
    between = (between + between.T) / (2 * between.sum())
    graph, random = sparse.csr_array(between), Random(0)
    groupings = (g for g in itertools.product(range(3), repeat=7) if len(set(g)) == 3)
    best = max(_measures.modularity(graph, np.array(g)) for g in groupings)
    merges = [_diffusion._merge(between, 3, random) for _ in range(8)]
    for claimed, groups in merges:
        assert_allclose(claimed, _measures.modularity(graph, groups))
    assert_allclose(max(claimed for claimed, _ in merges), best)


@pytest.mark.parametrize(
    "data",
    [
        make_blobs([500, 50], centers=[[0, 0], [5, 0]], random_state=0),
        make_moons((500, 100), noise=0.04, random_state=0),
    ],
    ids=["touching blobs", "separate moons"],
)
def test_a_small_cluster_is_kept_against_modularity(data):
    X, y = data
    graph = graph_of(X)
    counts = np.ones(len(X), dtype=int)
    (halved,) = _diffusion.merged_partitions(graph, counts, 2, 1, Random(0))
    assert _measures.modularity(graph, halved) > _measures.modularity(graph, y)
    assert accuracy(y, _search.partition_into(rows_of(X), 2, 3, Random(0))) > 0.97


def test_kmeans_is_kept_where_the_graph_shows_nothing_better():
    X, _ = make_blobs(600, 10, centers=4, cluster_std=4, random_state=0)
    graph = rows_of(X)
    plain = _kmeans.kmeans_partition(graph, 4, 1, Random(0))
    assert_array_equal(_search.partition_into(graph, 4, 1, Random(0)), plain)


def test_a_new_partition_keeps_the_current_numbers():
    y = np.arange(90) % 3
    for order in itertools.permutations(range(3)):
        current = np.array(order)[y]
        assert_array_equal(_search.numbered_like(y, current, 3), current)
    assert_array_equal(_search.numbered_like(y, 1 - y % 2, 3)[y == 1], 0)


def test_small_clusters_get_their_share_of_anchors():
    labels = np.repeat([0, 1, 3], [100, 2, 10])
    anchors = _anchors.choose_anchors(labels, 12, Random(0))
    assert len(set(anchors)) == 12
    assert_array_equal(np.bincount(labels[anchors]), [5, 2, 0, 5])


def test_the_memory_is_a_bounded_uniform_sample_of_the_stream():
    memory, random = np.empty((0, 1)), Random(0)
    for number in range(10):
        chunk = np.full((3000, 1), number)
        memory = _stream.remember(memory, 3000 * number, chunk, 3000, random)
    assert len(memory) == 4096
    assert_allclose(np.bincount(memory[:, 0].astype(int)), 409.6, rtol=0.15)


@pytest.mark.parametrize(("decay", "n_kept"), [(0.99, 4), (0.5, 60)])
def test_later_axes_are_dropped_only_where_the_variance_is_diffuse(decay, n_kept):
    points = np.random.default_rng(0).normal(size=(500, 60)) * decay ** np.arange(60)
    assert without_diffuse_axes(points, 4).shape == (500, n_kept)
