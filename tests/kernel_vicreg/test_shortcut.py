"""The default encoder keeps what its inputs knew."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression

from sklearn_rep import KernelVICRegEmbedder
from sklearn_rep._core import Random
from sklearn_rep.kernel_vicreg._shortcut import input_gains

rng = np.random.default_rng(0)


def embedder(**params):
    return KernelVICRegEmbedder(max_epochs=1, random_state=0, **params)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_every_column_can_be_read_from_the_features(method):
    X = rng.standard_normal((600, 20)) * np.geomspace(1, 0.05, 20)
    model = getattr(embedder(), method)(X[:100])
    features = model.transform(X)
    assert_allclose(LinearRegression().fit(features, X).predict(features), X, atol=1e-8)
    exported = model.get_encoder()(torch.from_numpy(X)).detach()
    assert_allclose(exported, features, atol=1e-4)


@pytest.mark.parametrize(
    ("metric", "width", "n_passed", "share"),
    [
        ("euclidean", 2, 2, 0.32),
        ("euclidean", 300, 100, 0.7),
        ("cosine", 300, 208, 0.7),
    ],
)
def test_noisy_inputs_have_a_larger_share_of_the_features(
    metric, width, n_passed, share
):
    X = rng.standard_normal((250, width))
    model = embedder(metric=metric, warm_start=True)
    for _ in range(2):
        variances = model.fit_transform(X).var(axis=0)
        assert len(variances) == 256
        passed = variances[-n_passed:].sum() / variances.sum()
        assert passed == pytest.approx(share, abs=0.015)


@pytest.mark.parametrize(("n_strong", "least", "most"), [(1, 5, 20), (40, 1, 1.001)])
def test_a_weak_axis_is_lifted_only_where_neighbours_agree(n_strong, least, most):
    inputs = rng.standard_normal((300, n_strong + 1))
    inputs[:, -1] /= 1000
    gains = input_gains(inputs, 1.0, False, Random(0))
    assert least <= gains[-1] / gains[0] <= most
    assert np.ptp(input_gains(inputs, 1.0, True, Random(0))) == 0


def test_a_wide_stream_that_starts_with_few_rows_has_256_features():
    X = rng.standard_normal((20, 300))
    assert embedder().partial_fit(X).partial_fit(X).transform(X).shape == (20, 256)


@pytest.mark.slow
def test_word_counts_lose_nothing_beside_as_many_axes(dataset):
    data = dataset("banking77")
    X = TfidfVectorizer(min_df=2).fit_transform(data["text"])
    is_new = np.arange(X.shape[0]) % 3 == 0

    def accuracy(reducer):
        features = reducer.fit(X[~is_new]).transform(X)
        features *= np.sqrt(30 / features.var(axis=0).sum())  # a light penalty
        probe = LogisticRegression(max_iter=500)
        probe.fit(features[~is_new], data["y"][~is_new])
        return probe.score(features[is_new], data["y"][is_new])

    ours = accuracy(KernelVICRegEmbedder(random_state=0))
    assert ours > accuracy(TruncatedSVD(256, random_state=0)) - 0.015
