"""The tree of the clusters."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.cluster import hierarchy
from sklearn.datasets import make_blobs, make_moons

from sklearn_rep import DDCLClusterer
from sklearn_rep._core import Random, Rows
from sklearn_rep.ddcl._partition._communities import REWARD
from sklearn_rep.ddcl._partition._graph import Graph
from sklearn_rep.ddcl._partition._linkage import linkage

from .helpers import accuracy, clusterer


def cut(model, *args):
    assert hierarchy.is_valid_linkage(model.linkage_)
    assert (np.diff(model.linkage_[:, 2]) > 0).all()
    assert model.linkage_[-1, 3] == model.n_clusters_
    return hierarchy.fcluster(model.linkage_, *args)[model.labels_]


@pytest.mark.parametrize("params", [{}, {"encoder": "linear"}], ids=str)
def test_near_clusters_merge_before_far_ones(params):
    centres = [[0, 0], [12, 0], [50, 50], [50, 62], [-60, 40]]
    X, y = make_blobs(200, centers=centres, random_state=0)
    model = clusterer(5, **params).fit(X)
    assert accuracy(y // 2, cut(model, 3, "maxclust")) == 1
    assert accuracy(y, cut(model, 1, "distance")) == 1


@pytest.mark.parametrize(
    "data",
    [
        make_moons(400, noise=0.06, random_state=0),
        make_blobs(300, 20, centers=3, cluster_std=4, random_state=0),
    ],
    ids=["moons", "blobs"],
)
def test_a_cut_at_one_gives_the_clusters_of_auto(data):
    many, found = (DDCLClusterer(k, random_state=0).fit(data[0]) for k in (8, "auto"))
    assert found.linkage_[:, 2].min() > 1
    assert accuracy(found.labels_, cut(many, 1, "distance")) > 0.97


def test_a_height_matches_its_formula():
    X, y = make_blobs(100, 30, centers=2, cluster_std=12, random_state=0)
    graph = Graph.build(Rows(X), 10, 2, Random(0))
    A = graph.edges.toarray()
    gain = REWARD(np.array([A[y == 0].sum(), A[y == 1].sum()])).sum() - REWARD(1.0)
    height = np.log2(1 + 2 * gain / A[y[:, None] != y].sum())
    tree = linkage(graph, y, 3, 2.0, Random(0), were_found=False)
    assert_allclose(tree, [[0, 2, 0, 2], [1, 3, height, 3]], atol=1e-6)
