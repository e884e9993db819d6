"""Results with default settings, against a baseline in the same test."""

import numpy as np
import pytest
from sklearn.cluster import KMeans, MiniBatchKMeans
from sklearn.datasets import load_digits, load_iris, load_wine
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import scale

from sklearn_rep import DDCLClusterer

from .helpers import accuracy

pytestmark = pytest.mark.slow


def ours_and_kmeans(X, y, seed=0, **params):
    k = len(np.unique(y))
    ours = DDCLClusterer(k, random_state=seed, **params)
    models = ours, KMeans(k, n_init=10, random_state=seed)
    return [accuracy(y, model.fit_predict(X)) for model in models]


@pytest.mark.parametrize("params", [{}, {"encoder": "cnn", "input_shape": (1, 8, 8)}])
def test_digits_are_clustered_far_better_than_by_kmeans(params):
    ours, kmeans = ours_and_kmeans(*load_digits(return_X_y=True), **params)
    assert ours > max(0.88, kmeans + 0.1)


def test_new_rows_are_labelled_as_well_as_fitted_ones(dataset):
    data = dataset("mnist10k")
    X, X_new, y, y_new = train_test_split(data["X"], data["y"], random_state=0)
    model = DDCLClusterer(10, random_state=0).fit(X)
    fitted = accuracy(y, model.labels_)
    assert fitted > accuracy(y, KMeans(10, random_state=0).fit_predict(X)) + 0.2
    assert accuracy(y_new, model.predict(X_new)) > fitted - 0.02


@pytest.mark.parametrize("load", [load_iris, load_wine])
@pytest.mark.parametrize(
    ("scaling", "prepare"), [("auto", scale), ("shared", np.array)]
)
def test_little_is_lost_to_kmeans_on_the_same_scales(load, scaling, prepare):
    X, y = load(return_X_y=True)
    ours = DDCLClusterer(3, input_scaling=scaling, random_state=0).fit_predict(X)
    kmeans = KMeans(3, n_init=10, random_state=0).fit_predict(prepare(X))
    assert accuracy(y, ours) > accuracy(y, kmeans) - 0.03


def test_standardised_genes_are_clustered_as_well_as_by_kmeans(dataset):
    # The lead is small: a single seed can tie.
    sets = map(dataset, ["colon", "leukemia", "lymphoma", "prostate", "tox171"])
    scores = [
        ours_and_kmeans(scale(s["X"].astype(float)), s["y"], seed)
        for s in sets
        for seed in range(8)
    ]
    ours, kmeans = np.mean(scores, axis=0)
    assert ours >= kmeans


def test_one_pass_over_a_stream_beats_minibatch_kmeans(dataset):
    data = dataset("pendigits")
    X, y = data["X"].astype(float), data["y"]
    models = DDCLClusterer(10, random_state=0), MiniBatchKMeans(10, random_state=0)
    for chunk in np.array_split(np.random.default_rng(0).permutation(X), 11):
        for model in models:
            model.partial_fit(chunk)
    ours, kmeans = (accuracy(y, model.predict(X)) for model in models)
    assert ours > kmeans


def test_embeddings_of_very_unequal_clusters_beat_kmeans(dataset):
    data = dataset("tweet89")
    ours, kmeans = ours_and_kmeans(data["X"].astype(float), data["y"])
    assert ours > kmeans + 0.1


def test_spectra_are_not_clustered_by_their_strongest_axes(dataset):
    data = dataset("nir_cassava_years")
    ours, kmeans = ours_and_kmeans(data["X"], data["year"])
    assert ours > kmeans + 0.05


def test_the_topics_of_news_are_found_in_word_counts(dataset):
    data = dataset("agnews")
    X = TfidfVectorizer(min_df=2).fit_transform(data["text"])
    ours, kmeans = ours_and_kmeans(X, data["y"])
    assert ours > max(0.65, kmeans + 0.1)


def test_the_score_prefers_the_more_accurate_number_of_neighbours(dataset):
    data = dataset("banking77")
    few, many = (
        DDCLClusterer(77, n_neighbors=n, random_state=0).fit(data["X"]) for n in (5, 25)
    )
    assert accuracy(data["y"], many.labels_) > accuracy(data["y"], few.labels_)
    assert many.score(data["X"]) > few.score(data["X"])


def test_digits_are_clustered_without_their_number():
    X, y = load_digits(return_X_y=True)
    labels = DDCLClusterer("auto", random_state=0).fit_predict(X)
    kmeans = KMeans(10, n_init=10, random_state=0).fit_predict(X)
    assert adjusted_rand_score(y, labels) > adjusted_rand_score(y, kmeans) + 0.15
