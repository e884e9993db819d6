import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.datasets import load_iris
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_rep import DDCLClusterer
from sklearn_rep.plot import ClusterDisplay

X = load_iris().data


@pytest.fixture
def ax():
    return Figure().subplots()


def test_a_pipeline_is_drawn_with_one_colour_for_each_cluster(ax):
    model = DDCLClusterer(3, n_components=2, max_epochs=10, random_state=0)
    pipeline = make_pipeline(StandardScaler(), model).fit(X)
    display = ClusterDisplay.from_estimator(pipeline, X, ax=ax)
    assert display.ax_ is ax
    assert_allclose(display.scatter_.get_offsets(), pipeline.transform(X))
    assert_allclose(display.prototypes_.get_offsets(), model.cluster_centers_)
    rings = display.prototypes_.get_edgecolors()[:, :3]
    assert len(np.unique(rings, axis=0)) == 3
    assert_array_equal(display.scatter_.get_facecolors()[:, :3], rings[model.labels_])


@pytest.mark.parametrize(("rank", "width"), [(1, 1), (2, 7)])
def test_a_flat_embedding_keeps_its_distances(ax, rank, width):
    rng = np.random.default_rng(0)
    rows = 5 + rng.random((60, rank)) @ rng.random((rank, width))
    display = ClusterDisplay(rows, np.arange(60) % 25, rows[:25]).plot(ax)
    drawn = cdist(display.scatter_.get_offsets(), display.prototypes_.get_offsets())
    assert_allclose(drawn, cdist(rows, rows[:25]), atol=1e-9)
    assert len(display.texts_) == 25


def test_one_row_can_be_drawn(ax):
    display = ClusterDisplay(X[:1], np.array([1]), X[:3]).plot(ax)
    assert display.prototypes_.get_offsets().shape == (3, 2)


def test_centres_outside_the_embedding_are_refused(ax):
    with pytest.raises(ValueError, match="KMeans has no prototypes"):
        ClusterDisplay.from_estimator(KMeans(4, random_state=0).fit(X), X, ax=ax)
