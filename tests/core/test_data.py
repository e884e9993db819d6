"""Moments, preprocessing, rows and neighbours, against direct computation."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.metrics import pairwise_distances
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

from sklearn_rep import _core
from sklearn_rep._core import CPU, Preprocessor, Random, Rows
from sklearn_rep._core._data import _chunks, _neighbors, _rows


@pytest.fixture
def X():
    rng = np.random.default_rng(0)
    return rng.poisson(0.5, (200, 30)) * 0.7 ** np.arange(30)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_moments_by_chunks_equal_numpy(X, container, monkeypatch):
    monkeypatch.setattr(_chunks, "CHUNK_CELLS", 100)
    mean, variance = _core.column_moments(container(X))
    assert_allclose(mean, X.mean(axis=0))
    assert_allclose(variance, X.var(axis=0))


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_weights_count_as_repeats_in_the_moments(X, container):
    counts = np.arange(len(X)) % 4
    expected = _core.column_moments(X.repeat(counts, axis=0))
    assert_allclose(_core.column_moments(container(X), counts * 1.0), expected)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n_axes", [4, 100])
def test_a_folded_layer_on_x_is_the_layer_on_preprocessed_rows(X, container, n_axes):
    preprocessor = Preprocessor.standardising(X).with_pca(
        container(X), n_axes, Random(0)
    )
    weight, bias = np.ones((1, preprocessor.width)), np.ones(1)
    folded, intercept = preprocessor.folded(weight, bias)
    assert_allclose(
        X @ folded.T + intercept, preprocessor(container(X)) @ weight.T + bias
    )


def test_kmeans_ends_where_scikit_learns_does():
    points = np.random.default_rng(0).normal(size=(300, 4))
    expected = KMeans(5, n_init=1, tol=0, random_state=3).fit(points)
    assert_allclose(_core.kmeans(points, 5, [3], 300), expected.cluster_centers_)


def test_diffusion_is_a_power_of_the_lazy_walk(X):
    graph = _core.NeighborGraph.build(Rows(X), 4, Random(0), max_rows=50)
    steps = _core.transitions(graph.edges())
    noise = np.random.default_rng(0).normal(size=(50, 6))
    maps = _core.diffusion_maps(steps, noise, [2, 3], stay=0.5)
    for found, length in zip(maps, [2, 5], strict=True):
        walked = np.linalg.matrix_power(steps + 0.5 * np.eye(50), length) @ noise
        assert_allclose(found, normalize(walked - walked.mean(axis=0)), atol=1e-5)


def test_repeated_sparse_entries_add_up():
    X = sparse.csr_array(([1.0, 2.0, 5.0], [0, 0, 0], [0, 2, 3]), shape=(2, 1))
    assert_allclose(_core.column_moments(X), [[4], [1]])
    assert X.nnz == 3


def test_a_constant_column_has_no_variance_at_any_offset():
    assert _core.column_moments(np.full((777, 2), 1e6 + 0.1))[1].tolist() == [0, 0]


@pytest.mark.parametrize(("size", "cause"), [(1e200, "large"), (1e-200, "small")])
def test_values_that_cannot_be_squared_are_refused(size, cause):
    with pytest.raises(ValueError, match=f"too {cause}"):
        _core.column_moments(size * np.array([[1], [2]]))


def test_an_offset_costs_no_precision(X):
    near, far = (Rows(A)[:] for A in (X, X / 100 + 1e6))
    assert_allclose(far, near, atol=1e-5)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_pca_equals_scikit_learns(X, container):
    data = container(X)
    preprocessor = Preprocessor.fit(data).with_pca(data, 4, Random(0))
    expected = PCA(4).fit_transform(X)
    expected /= np.sqrt(expected.var(axis=0).mean())
    assert_allclose(abs(preprocessor(data)), abs(expected), atol=1e-6)


def test_streamed_rows_equal_resident_rows(X, monkeypatch):
    index = torch.tensor([7, 0, 7, 199])
    resident = Rows(X)
    assert resident._resident is not None
    monkeypatch.setattr(_rows, "MAX_RESIDENT_BYTES", 0)
    for source in (X, sparse.csr_array(X)):
        streamed = Rows(source, resident.preprocessor, CPU)
        assert streamed._resident is None
        assert_array_equal(streamed[index], resident[index])
        assert_array_equal(streamed[:], resident[:])


def test_exact_neighbours_equal_scikit_learns():
    points = Random(0).normal(300, 5)
    expected = NearestNeighbors(n_neighbors=7).fit(points.numpy()).kneighbors()[1]
    assert_array_equal(_core.nearest_neighbors(points, 7, Random(0)), expected)


def test_search_by_cells_finds_nearly_all_neighbours(monkeypatch):
    points = Random(0).normal(3000, 8)
    exact = _core.nearest_neighbors(points, 10, Random(0))
    monkeypatch.setattr(_neighbors, "MAX_EXACT_ROWS", 100)
    found = _core.nearest_neighbors(points, 10, Random(0))
    assert (found[:, :, None] == exact[:, None]).any(dim=2).float().mean() > 0.95
    distances = np.take_along_axis(pairwise_distances(points), found.numpy(), axis=1)
    assert (np.diff(distances) > -1e-4).all()


def test_search_by_cells_runs_on_another_device(lazy_device, monkeypatch):
    monkeypatch.setattr(_neighbors, "MAX_EXACT_ROWS", 100)
    points = Random(0).normal(150, 3)
    assert_array_equal(
        _core.nearest_neighbors(points.to(lazy_device), 3, Random(0)),
        _core.nearest_neighbors(points, 3, Random(0)),
    )


@pytest.mark.parametrize("max_exact", [100, 10_000])
def test_duplicates_get_distinct_neighbours_other_than_themselves(
    max_exact, monkeypatch
):
    monkeypatch.setattr(_neighbors, "MAX_EXACT_ROWS", max_exact)
    points = torch.cat([torch.zeros(1500, 3), Random(0).normal(3, 3)])
    found = _core.nearest_neighbors(points, 5, Random(0))
    assert all(len({row, *others}) == 6 for row, others in enumerate(found.tolist()))
