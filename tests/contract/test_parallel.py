"""Several processes: joblib's, and a Dask cluster on this machine."""

import os

import dask.array as da
import joblib
import pytest
import torch
from dask.distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from sklearn.model_selection import GridSearchCV

import sklearn_rep as rep

from .cases import DEFAULTS, assert_same, make_data, outputs, over, quick
from .test_composition import searchable

pytestmark = pytest.mark.slow
THREAD_SETTINGS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
FIVE = {
    name: DEFAULTS[name]
    for name in (
        "CRVarProRegressor",
        "DDCLClusterer",
        "DeepLDATransformer",
        "KernelVICRegEmbedder",
        "PMHRobustClassifier",
    )
}


@pytest.fixture(scope="module")
def no_thread_settings():
    """A user's environment: the test run's own limits would hide oversubscription."""
    with pytest.MonkeyPatch.context() as patch:
        for name in THREAD_SETTINGS:
            patch.delenv(name, raising=False)
        yield


@pytest.fixture(scope="module")
def client(no_thread_settings):
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        yield client


def tasks_run(client):
    counts = client.run(lambda dask_worker: dask_worker.state.executed_count)
    return sum(counts.values())


def threads_after_a_fit():
    model = quick(rep.PMHRobustClassifier())
    model.fit(*make_data(model))
    return torch.get_num_threads()


@over(FIVE)
def test_a_search_on_the_cluster_gives_the_serial_scores(estimator, client):
    X, y = make_data(estimator)
    search = GridSearchCV(*searchable(estimator), cv=2, error_score="raise")
    serial = search.fit(X, y).cv_results_["mean_test_score"]
    before = tasks_run(client)
    with joblib.parallel_config(backend="dask"):
        search.set_params(n_jobs=2).fit(X, y)
    assert_allclose(search.cv_results_["mean_test_score"], serial, atol=1e-4)
    assert tasks_run(client) > before


@over(FIVE)
def test_a_fitted_model_transforms_a_dask_array_by_blocks(estimator, client):
    X, y = make_data(estimator)
    model = quick(estimator).fit(X, y)
    expected = model.transform(X)
    blocks = da.from_array(X, chunks=(10, -1))
    chunks = blocks.chunks[0], expected.shape[1]
    result = blocks.map_blocks(model.transform, chunks=chunks, meta=expected[:0])
    assert_allclose(result.compute(), expected, atol=1e-9)


@over(FIVE, lambda estimator: hasattr(estimator, "partial_fit"))
def test_partial_fit_consumes_a_dask_array(estimator, client):
    X, _ = make_data(estimator)
    streamed, local = quick(estimator), quick(estimator)
    for block in da.from_array(X, chunks=(24, -1)).blocks:
        streamed.partial_fit(block)
    assert_same(
        outputs(streamed, X), outputs(local.partial_fit(X[:24]).partial_fit(X[24:]), X)
    )


def test_workers_do_not_oversubscribe_the_cores(client):
    cores = max(os.cpu_count(), 2)
    assert sum(client.run(threads_after_a_fit).values()) <= cores
    jobs = (joblib.delayed(threads_after_a_fit)() for _ in range(2))
    assert sum(joblib.Parallel(2)(jobs)) <= cores
