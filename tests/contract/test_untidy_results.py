"""Default fits on untidy data, against the clean fit or a peer in the same test."""

import numpy as np
import pytest
from sklearn import datasets
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline

import sklearn_rep as rep

pytestmark = pytest.mark.slow


def answers(n_rows, n_columns, shares, sure=0.9, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.choice(len(shares), n_rows, p=shares)
    is_own = np.arange(n_columns) * len(shares) // n_columns == y[:, None]
    return rng.random((n_rows, n_columns)) < np.where(is_own, sure, 1 - sure), y


def ratings(n_rows, n_columns, n_groups):
    rng = np.random.default_rng(1)
    y = rng.integers(n_groups, size=n_rows)
    means = rng.uniform(1, 5, (n_groups, n_columns))[y]
    return np.rint(rng.normal(means, 0.6)).clip(1, 5), y


TIED = {
    "nine answers": answers(3000, 9, [1 / 3] * 3),
    "four answers": answers(1000, 4, [0.5, 0.5]),
    "unequal groups": answers(3000, 15, [0.7, 0.2, 0.1]),
    "thirty answers": answers(1000, 30, [0.2] * 5, 0.8, seed=6),
    "ratings": ratings(3000, 4, 4),
}


@pytest.mark.parametrize(("X", "y"), TIED.values(), ids=list(TIED))
def test_tied_rows_are_clustered_as_well_as_by_kmeans(X, y):
    k = len(set(y))
    ours, kmeans = (
        adjusted_rand_score(y, model.fit_predict(X))
        for model in (
            rep.DDCLClusterer(k, random_state=0),
            KMeans(k, n_init=10, random_state=0),
        )
    )
    assert ours > kmeans - 0.02 > 0.8


def probe(features, y, n_labels):
    features = (features - features.mean(axis=0)) / features.std(axis=0).mean()
    model = LogisticRegression(max_iter=1000).fit(features[:n_labels], y[:n_labels])
    return model.score(features, y)


@pytest.mark.parametrize(("X", "y"), TIED.values(), ids=list(TIED))
def test_features_of_tied_rows_keep_up_with_the_columns(X, y):
    features = rep.KernelVICRegEmbedder(random_state=0).fit_transform(X)
    assert probe(features, y, 100) > probe(X * 1.0, y, 100) - 0.02


@pytest.mark.parametrize("jitter", [0, 1e-3])
def test_uneven_copies_keep_their_clusters_and_features(jitter):
    rng = np.random.default_rng(0)

    def copied(X):
        X = X.repeat(rng.geometric(0.15, len(X)), axis=0)
        return X + rng.normal(0, jitter, X.shape)

    X, y = datasets.make_moons(200, noise=0.05, random_state=0)
    labels = rep.DDCLClusterer(2, random_state=0).fit(copied(X)).predict(X)
    assert adjusted_rand_score(y, labels) > 0.95
    X, y = datasets.load_digits(return_X_y=True)
    clean, untidy = (
        probe(rep.KernelVICRegEmbedder(random_state=0).fit(A).transform(X), y, 50)
        for A in (X[:500], copied(X[:500]))
    )
    assert untidy > clean - 0.03


@pytest.mark.parametrize(
    "model",
    [
        rep.PMHRobustClassifier(random_state=0),
        rep.DeepLDATransformer(random_state=0),
        rep.DeepLDATransformer(encoder="mlp", random_state=0),
        rep.CRVarProClassifier(random_state=0),
        make_pipeline(rep.KernelVICRegEmbedder(random_state=0), LogisticRegression()),
    ],
)
def test_codes_and_a_far_cell_leave_the_accuracy_on_other_rows(model):
    X, y = datasets.load_digits(return_X_y=True)
    X, X_new, y, y_new = train_test_split(X, y, random_state=0)
    clean = model.fit(X, y).score(X_new, y_new)
    X[[3, 50, 700, 701], [0, 20, 36, 36]] = -9999, 999_999, 1e30, -9999
    assert model.fit(X, y).score(X_new, y_new) == pytest.approx(clean, abs=0.02)
