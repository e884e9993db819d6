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
from sklearn_rep.plot import ClusterDisplay, DendrogramDisplay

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
    tree = DendrogramDisplay.from_estimator(pipeline, ax=Figure().subplots())
    assert tree.linkage is model.linkage_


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


def test_a_dendrogram_names_its_leaves_and_shows_its_cut(ax):
    linkage = np.array([[0, 2, 0.5, 2], [1, 3, 0.7, 3]])
    display = DendrogramDisplay(linkage, names="abc").plot(ax)
    assert display.leaves_ == [1, 0, 2]
    assert [text.get_text() for text in ax.get_xticklabels()] == ["b", "a", "c"]
    assert display.line_.get_ydata()[0] == 1 < ax.get_ylim()[1]
    with pytest.raises(ValueError, match="2 names; there are 3"):
        DendrogramDisplay(linkage, names="ab").plot(ax)
    with pytest.raises(ValueError, match="at least two clusters"):
        DendrogramDisplay(linkage[:0]).plot(ax)
