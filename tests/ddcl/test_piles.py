"""Many equal rows, such as a stock answer or an empty record."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import make_blobs

from .helpers import accuracy, clusterer

BLOBS, KINDS = make_blobs(200, centers=12 * np.eye(2, 3), random_state=0)


def with_pile(row, size=60):
    X = np.vstack([BLOBS, np.tile(row, (size, 1))])
    return X, np.append(KINDS, np.full(size, 2))


@pytest.mark.parametrize("n_clusters", [3, "auto"])
@pytest.mark.parametrize(("row", "size"), [([0, 0, 0], 600), ([12, 0, 5], 40)])
def test_a_pile_is_a_cluster_of_usual_rows(n_clusters, row, size):
    X, y = with_pile(row, size)
    model = clusterer(n_clusters, input_scaling="shared", max_epochs=40).fit(X)
    assert accuracy(y, model.labels_) > 0.98
    assert model.score_samples([row]) > -1.5
    assert accuracy(y, model.partial_fit(X[:5]).predict(X)) > 0.98


def test_empty_documents_are_a_cluster():
    rng = np.random.default_rng(0)
    y = np.arange(240) % 3
    counts = rng.poisson(0.3, (240, 60)) * (np.arange(60) // 30 == y[:, None])
    labels = clusterer(metric="cosine").fit_predict(sparse.csr_array(counts))
    assert accuracy(y, labels) == 1


def test_a_small_pile_does_not_take_the_place_of_a_clear_cluster():
    X, _ = with_pile([12, 0, 0], 20)
    assert accuracy(KINDS, clusterer(2).fit(X).predict(BLOBS)) == 1


def test_a_stream_gives_a_new_pile_a_cluster():
    X, y = with_pile([0, 0, 0])
    model = clusterer("auto").partial_fit(BLOBS).partial_fit(X[y == 2])
    assert accuracy(y, model.predict(X)) == 1
