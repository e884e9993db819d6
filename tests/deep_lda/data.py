import numpy as np


def gaussian_classes(counts, n_features, n_informative, shift, seed=0, n_factors=0):
    """Classes that differ in the first columns; `n_factors` correlate the noise."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.repeat(np.arange(len(counts)), counts))
    X = rng.normal(size=(len(y), n_features))
    if n_factors:
        loadings = rng.normal(size=(n_factors, n_features)) / np.sqrt(n_factors)
        X = 0.6 * X + 0.8 * rng.normal(size=(len(y), n_factors)) @ loadings
    X[:, :n_informative] += shift * (
        y[:, None] == np.arange(n_informative) % len(counts)
    )
    return X, y


def naive_scatter(X, y):
    """Return S_w and S_b, summed row by row."""
    means = {label: X[y == label].mean(axis=0) for label in set(y)}
    residuals = [x - means[label] for x, label in zip(X, y, strict=True)]
    offsets = [means[label] - X.mean(axis=0) for label in y]
    return [sum(np.outer(v, v) for v in rows) / len(y) for rows in (residuals, offsets)]
