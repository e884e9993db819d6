"""A Dask array is read by blocks, and gives the result of the array in memory."""

import tracemalloc

import dask.array as da
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse

from sklearn_rep import D4DomainShift, DeepLDATransformer, PMHRobustClassifier
from sklearn_rep._core._data import _blocks, _chunks, _rows

from .cases import DEFAULTS, NEURAL, assert_same, make_data, outputs, over, quick

FIVE = {
    name: DEFAULTS[name]
    for name in (*NEURAL, "CRVarProRegressor", "CRVarProClassifier")
} | {
    "network": DeepLDATransformer(encoder="mlp"),
    "gated network": DeepLDATransformer(encoder="mlp", n_features_to_select=3),
}


def shrink(patch, held_bytes):
    """Make a small array count as too large to hold."""
    patch.setattr(_blocks, "HELD_BYTES", held_bytes)
    patch.setattr(_blocks, "_MIN_BLOCK_BYTES", held_bytes // 8)
    patch.setattr(_rows, "MAX_RESIDENT_BYTES", 0)


def counted(X, n_rows):
    """Return X in blocks, and a list that grows by one whenever a block is computed."""
    reads = []
    blocks = da.from_array(X, chunks=(n_rows, -1))
    return blocks.map_blocks(lambda x: reads.append(1) or x.copy(), meta=X[:0]), reads


@given(
    st.lists(st.integers(0, 9), min_size=1, max_size=6).filter(sum),
    st.lists(st.integers(0, 999), max_size=40),
    st.sampled_from([24, 240, 2400]),
)
def test_blocks_are_indexed_like_an_array(sizes, index, held_bytes):
    X = np.arange(3.0 * sum(sizes)).reshape(-1, 3)
    index = np.array(index, dtype=int) % len(X)
    with pytest.MonkeyPatch.context() as patch:
        shrink(patch, held_bytes)
        blocks = _blocks.Blocks.of_dask(da.from_array(X, (sizes, 2)), np.asarray)
        for _ in range(2):
            for key in index, slice(1, None), slice(-3, None), X[:, 0] % 2 == 0:
                assert_array_equal(blocks[key], X[key])
            assert_array_equal(blocks[:, np.array([2, 0])], X[:, [2, 0]])
            blocks.hold(index[::2])


@over(FIVE)
@pytest.mark.slow
def test_rows_that_cannot_be_held_are_fetched_in_few_passes(estimator, monkeypatch):
    X, y = make_data(estimator, 1200)
    X += np.random.default_rng(0).random(X.shape)
    params = {"batch_size": 16} if hasattr(estimator, "batch_size") else {}
    expected = quick(estimator, **params).fit(X, y).score(X, y)
    shrink(monkeypatch, X.nbytes // 2)
    blocks, reads = counted(X, 100)
    model = quick(estimator, **params).fit(blocks, da.from_array(y, 100))
    assert len(reads) < 12 * 60  # There are over 200 steps.
    assert model.score(X, y) == pytest.approx(expected, abs=0.05)
    assert_same(outputs(model, blocks), outputs(model, X))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["PMHRobustClassifier", "DeepLDATransformer"])
def test_neither_fit_nor_predict_holds_the_array(name, monkeypatch):
    X, y = make_data(DEFAULTS[name], 40_000, 200)
    X[::9000, 3] = -9999
    shrink(monkeypatch, X.nbytes // 10)
    monkeypatch.setattr(_chunks, "CHUNK_CELLS", 2**16)
    blocks, _ = counted(X, 1000)
    params = {"batch_size": 1000, "max_epochs": 1}
    model = quick(DEFAULTS[name], **params)
    model.fit(counted(X[:100], 50)[0], y[:100])  # What it imports is not to count.
    tracemalloc.start()
    try:
        score = model.fit(blocks, y).score(blocks, y)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert score > 0.99
    assert peak < X.nbytes / 2


@pytest.mark.parametrize(
    "model",
    [PMHRobustClassifier(D4DomainShift()), DeepLDATransformer(unlabeled=-1)],
)
def test_unlabelled_rows_give_the_result_in_memory(model, monkeypatch):
    X, y = make_data(model, 600)
    X += np.random.default_rng(0).random(X.shape)
    y[400:], X[400:, 0] = -1, X[400:, 0] + 1
    known = {"sample_domain": np.minimum(y, 0)} if hasattr(model, "sigma") else {}
    expected = outputs(quick(model).fit(X, y, **known), X)
    shrink(monkeypatch, X.nbytes // 2)
    found = outputs(quick(model).fit(counted(X, 50)[0], y, **known), X)
    assert_same(found, expected, 1e-4)


@pytest.mark.parametrize(
    "form",
    [
        lambda X: (x := da.from_array(X, 10))[x[:, 0] >= 0],
        lambda X: da.from_array(X, (10, -1)).map_blocks(sparse.csr_matrix),
        lambda X: da.from_array(X.astype(np.uint8), 10),
        lambda X: da.from_array(X.astype(object), 10),
    ],
    ids=["unknown sizes", "sparse", "uint8", "object"],
)
def test_other_dask_arrays_give_the_clean_result(form):
    model = PMHRobustClassifier()
    X, y = make_data(model)
    expected = outputs(quick(model).fit(X, y), X)
    assert_same(outputs(quick(model).fit(form(X), y), form(X)), expected, 1e-5)


@over(FIVE)
def test_a_bad_cell_or_shape_is_refused(estimator):
    X, y = make_data(estimator)
    model = quick(estimator).fit(X, y)
    with pytest.raises(ValueError, match="X has 5 features"):
        outputs(model, da.from_array(X[:, :5], 10))
    X[-1, 0] = np.inf
    with pytest.raises(ValueError, match="X contains infinity"):
        quick(estimator).fit(da.from_array(X, 10), y)
    with pytest.raises(ValueError, match="X contains infinity"):
        outputs(model, da.from_array(X, 10))
