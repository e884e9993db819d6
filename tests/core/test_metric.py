"""The cosine: when it is chosen, and what the preprocessor does under it."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import normalize

import sklearn_rep as rep
from sklearn_rep._core import Preprocessor, Random, ScalingLayer, calls_for_cosine

from ..contract.cases import DEFAULTS, assert_same, fit, make_data, outputs, over

rng = np.random.default_rng(0)
NOISE = rng.standard_normal((400, 200))
COUNTS = rng.poisson(0.2 * rng.lognormal(0, 1, (400, 1)), (400, 200))
with_metric = over(DEFAULTS, lambda estimator: "metric" in estimator.get_params())


@pytest.mark.parametrize(
    ("X", "expected"),
    [
        pytest.param(normalize(load_digits().data[:300]), True, id="normalised"),
        pytest.param(NOISE, True, id="diffuse"),
        pytest.param(COUNTS, True, id="counts"),
        pytest.param(sparse.csr_array(COUNTS), True, id="sparse counts"),
        pytest.param(load_digits().data[:300], False, id="pixels"),
        pytest.param(load_digits().data[:300] + 1e6, False, id="pixels far from 0"),
        pytest.param(normalize(NOISE[:, :50]), False, id="narrow"),
        pytest.param(NOISE + 5 + np.arange(400)[:, None] % 2, False, id="two levels"),
        pytest.param(np.zeros((9, 200)), False, id="zeros"),
        pytest.param(NOISE[:1], False, id="one row"),
    ],
)
def test_the_choice(X, expected):
    assert calls_for_cosine(X) is expected


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_a_projected_row_gets_back_the_length_that_it_lost(container):
    X = container(np.vstack([COUNTS, np.zeros(200, int)]))
    whole = Preprocessor.fit(X, cosine=True)
    reduced = whole.with_pca(X, 10, Random(0))
    centred = normalize(sparse.csr_array(X).toarray().astype(float))
    centred = (centred - centred.mean(axis=0)) / whole.scale
    image = centred @ reduced.projection
    expected = normalize(image) * np.sqrt(10 * np.square(centred).mean(axis=1))[:, None]
    assert_allclose(reduced(X), expected, atol=1e-9)
    rows = torch.from_numpy(sparse.csr_array(X).toarray())
    assert_allclose(ScalingLayer(reduced)(rows), expected, atol=1e-5)

    unit = np.linalg.norm(reduced.projection[:, 0])
    missed = centred - image @ np.linalg.pinv(reduced.projection)
    assert_allclose(reduced.remainders(X), unit * np.linalg.norm(missed, axis=1))


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_counts_are_weighted_by_rarity_before_they_get_length_1(container):
    counts = np.pad(COUNTS * np.arange(1, 201), ((0, 0), (0, 50)))
    unit = normalize(counts)[:, :200]
    noise = unit.mean(axis=0) * (1 - unit.mean(axis=0) / unit.max(axis=0))
    expected = normalize(counts / np.sqrt(np.pad(noise, (0, 50)) + noise.mean()))
    expected -= expected.mean(axis=0)
    X = container(counts)
    weighted = Preprocessor.fit(X, cosine=True).by_rarity(X)
    assert_allclose(weighted(X), expected / expected.std(), atol=1e-9)
    layer = ScalingLayer(weighted)
    assert_allclose(layer(torch.from_numpy(counts)), weighted(X), atol=1e-5)
    assert weighted.by_rarity(X) is weighted


@pytest.mark.parametrize(("X", "cosine"), [(NOISE, True), (COUNTS, False)])
def test_only_counts_under_the_cosine_are_weighted(X, cosine):
    plain = Preprocessor.fit(X, cosine)
    assert plain.by_rarity(X) is plain


def test_a_yes_no_column_weighs_as_much_as_its_opposite():
    answers = np.random.default_rng(0).random((300, 40)) < np.linspace(0.05, 0.95, 40)
    X = np.hstack([answers, ~answers]).astype(float)
    rarity = Preprocessor.fit(X, cosine=True).by_rarity(X).rarity
    assert_allclose(rarity[:40], rarity[40:])


def test_topics_are_found_behind_common_words():
    draw = np.random.default_rng(0)
    topic, style = draw.integers(3, size=(2, 450))
    # The 15 common words tell the style, and the 600 rare ones the topic.
    common = draw.poisson(0.5 + 0.6 * (np.arange(15) % 3 == style[:, None]))
    rare = draw.poisson(0.01 + 0.06 * (np.arange(600) % 3 == topic[:, None]))
    X = sparse.csr_array(np.hstack([common, rare]))
    labels = rep.DDCLClusterer(3, random_state=0).fit_predict(X)
    plain = KMeans(3, n_init=3, random_state=0).fit_predict(normalize(X))
    assert adjusted_rand_score(topic, plain) < 0.3
    assert adjusted_rand_score(topic, labels) > 0.8


@with_metric
def test_the_lengths_of_rows_do_not_count_under_the_cosine(estimator):
    X, y = make_data(estimator)
    lengths = 2.0 ** rng.integers(-3, 4, (len(X), 1))
    model = fit(estimator, X, y, metric="cosine")
    assert model.metric_ == "cosine"
    assert_same(outputs(model, lengths * X), outputs(model, X))
    other = fit(estimator, lengths * X, y, metric="cosine")
    assert_same(outputs(other, X), outputs(model, X))


@with_metric
def test_a_wide_model_under_the_cosine_is_the_same_in_every_form(estimator):
    model = fit(estimator, COUNTS, None)
    assert model.metric_ == "cosine"
    other = fit(estimator, sparse.csr_array(COUNTS), None)
    assert_same(outputs(other, sparse.csr_array(COUNTS)), outputs(model, COUNTS), 1e-3)
    exported = model.get_encoder()(torch.from_numpy(COUNTS)).detach()
    assert_allclose(exported, model.transform(COUNTS), atol=1e-4)


@with_metric
def test_a_stream_keeps_its_metric(estimator):
    model = fit(estimator, NOISE[:100], None, metric="euclidean")
    assert model.set_params(metric="auto").partial_fit(COUNTS).metric_ == "euclidean"
    with pytest.raises(ValueError, match="has changed since the last fit"):
        model.set_params(metric="cosine").partial_fit(COUNTS)


def test_frozen_features_stay_in_the_units_of_x():
    model = rep.DDCLClusterer(2, encoder="linear", max_epochs=1).fit(COUNTS)
    assert model.metric_ == "euclidean"
