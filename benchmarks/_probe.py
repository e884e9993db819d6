"""The linear probe and the splits of the Kernel VICReg benchmarks."""

import warnings
from functools import cache

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

from ._common import timed
from .data import labelled
from .data.suite import Split

SEEDS = range(3)
# Losses are compared on what they learn, without the inputs that the default passes on.
LEARNED = {"hidden_layer_sizes": (256, 256)}
# The best Euclidean setting of the cases `search` and `refine`.
EUCLIDEAN = {"kernel": None, "projector_sizes": (64,)} | LEARNED


@cache
def final_split(name):
    """Split a data set 70 : 30."""
    X, y = labelled(name)
    X = X.astype(np.float32)
    return Split(*train_test_split(X, y, test_size=0.3, random_state=0, stratify=y))


@cache
def tuning_split(name, n_rows=4000):
    """Split the first part again, so that tuning never sees a test row."""
    X, _, y, _ = final_split(name)
    n_test = min(2000, len(X) // 3)
    sizes = {"train_size": min(n_rows, len(X) - n_test), "test_size": n_test}
    return Split(*train_test_split(X, y, **sizes, random_state=0, stratify=y))


def probe(features, test_features, split, max_iter=200, all_labels=True):
    """Return logistic regression's accuracy with 10 labels a class, and with all."""
    mean = features.mean(axis=0)
    scale = (features - mean).std() or 1.0
    features, test_features = (features - mean) / scale, (test_features - mean) / scale

    def accuracy(rows):
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model = LogisticRegression(max_iter=max_iter)
            model.fit(features[rows], split.y[rows])
        return model.score(test_features, split.y_test)

    rng = np.random.default_rng(0)
    classes = [np.flatnonzero(split.y == label) for label in np.unique(split.y)]
    draws = (
        np.concatenate([rng.permutation(c)[:10] for c in classes]) for _ in range(5)
    )
    few = {"few": np.mean([*map(accuracy, draws)])}
    return few | {"all": accuracy(slice(None))} if all_labels else few


def evaluate(model, split, max_iter=200):
    """Fit without labels; return the probe's accuracies and the seconds taken."""
    features, fit = timed(model.fit_transform, split.X)
    test_features, transform = timed(model.transform, split.X_test)
    accuracies = probe(features, test_features, split, max_iter)
    return accuracies | {"fit": fit, "transform": transform}


def spread(values):
    """Format the mean of some seeds' results with their standard deviation."""
    text = f"{np.mean(values):.3f}"
    return text if len(values) == 1 else f"{text} ± {np.std(values, ddof=1):.3f}"
