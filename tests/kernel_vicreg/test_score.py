import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from sklearn_rep._core import NeighborGraph
from sklearn_rep.kernel_vicreg._score import graph_groups, probe_accuracy

GROUPS = np.arange(400) % 4


def accuracy(features, weights=None):
    weights = np.ones(400) if weights is None else weights
    return probe_accuracy(features, [GROUPS], weights, np.random.default_rng(0))


def test_the_groups_of_ten_cliques_are_the_cliques():
    rows = np.arange(200)
    graph = (rows[:, None] + 10 * np.arange(1, 20)) % 200
    edges = NeighborGraph(
        rows, rows[:, None], graph, None, 0 * rows + 1, rows, rows
    ).edges()
    groups = graph_groups(edges, np.random.default_rng(0))[0]
    assert adjusted_rand_score(rows % 10, groups) == 1


def test_the_probe_is_perfect_on_the_groups_and_at_chance_on_noise():
    assert accuracy(1e4 * np.eye(4)[GROUPS] + 3) == 1
    noise = np.random.default_rng(1).normal(size=(400, 200))  # enough to memorise
    assert accuracy(noise) == pytest.approx(0.25, abs=0.05)
    assert accuracy(np.ones((400, 3))) == 0


def test_weights_choose_the_rows_that_count():
    two_told_apart = np.eye(4)[GROUPS][:, :2]
    assert accuracy(two_told_apart) == pytest.approx(0.75, abs=0.03)
    assert accuracy(two_told_apart, 1.0 * (GROUPS < 2)) == 1
