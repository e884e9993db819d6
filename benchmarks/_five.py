"""The five estimators with defaults, and generated data that each of them can learn."""

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import adjusted_rand_score

import sklearn_rep as rep

N_CLASSES = 10


def five(**params):
    """Return each of the five estimators by name."""
    models = [
        rep.DDCLClusterer(n_clusters=N_CLASSES),
        rep.CRVarProRegressor(),
        rep.DeepLDATransformer(),
        rep.KernelVICRegEmbedder(),
        rep.PMHRobustClassifier(),
    ]
    return {type(m).__name__: m.set_params(random_state=0, **params) for m in models}


def generate(n_rows, seed, n_features=100):
    """Return float32 rows on a bent 12-dimensional mixture, their classes and a target.

    The distribution is the same for every `seed`.
    """
    shape, rng = np.random.default_rng(0), np.random.default_rng([1, seed])
    centres = shape.normal(size=(N_CLASSES, 12))
    mixing = shape.normal(size=(12, n_features)) / 4
    classes = rng.integers(N_CLASSES, size=n_rows)
    latent = centres[classes] + 0.7 * rng.normal(size=(n_rows, 12))
    X = np.tanh(latent @ mixing) + 0.1 * rng.normal(size=(n_rows, n_features))
    target = np.sin(latent[:, 0]) + latent[:, 1] * latent[:, 2] / 2
    return X.astype(np.float32), classes, target


def smooth(n_rows, seed):
    """Return eight columns that interact, two idle ones, and y with noise of 0.1."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (n_rows, 10))
    a, b, c, d, e, f, g, h = X.T[:8]
    y = (
        np.sin(4 * a * b + 2 * c)
        + np.cos(3 * (d + e * f)) * g
        + np.exp(-4 * (h - a) ** 2)
    )
    return X, y + rng.normal(0, 0.1, n_rows)


def fit(model, X, classes, target):
    """Fit one of the five on what it takes."""
    return model.fit(X, target if isinstance(model, rep.CRVarProRegressor) else classes)


def quality(model, X, classes, target):
    """Score new rows: adjusted Rand index, R^2, accuracy, or a probe's accuracy."""
    if isinstance(model, rep.DDCLClusterer):
        return adjusted_rand_score(classes, model.predict(X))
    if isinstance(model, rep.CRVarProRegressor):
        return model.score(X, target)
    if isinstance(model, rep.KernelVICRegEmbedder):
        features, half = model.transform(X), len(classes) // 2
        features = (features - features.mean(axis=0)) / features.std()
        probe = LogisticRegression(max_iter=500).fit(features[:half], classes[:half])
        return probe.score(features[half:], classes[half:])
    return model.score(X, classes)
