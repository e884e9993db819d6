"""The scores that several benchmarks share."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.metrics.cluster import contingency_matrix


def matched(y, labels):
    """Return the accuracy after the best one-to-one matching of clusters to classes."""
    counts = contingency_matrix(y, labels)
    return counts[linear_sum_assignment(counts, maximize=True)].sum() / len(y)


def error(model, X, y):
    """Return the RMSE, or for classes the root of the Brier score."""
    if not hasattr(model, "classes_"):
        return np.sqrt(np.mean(np.square(model.predict(X).ravel() - y)))
    is_true = y[:, None] == model.classes_
    squares = np.square(model.predict_proba(X) - is_true).sum(axis=1)
    # A class that the model never saw has a probability of 0.
    return np.sqrt(np.mean(squares + ~is_true.any(axis=1)))


def geometric_mean(values):
    return np.exp(np.mean(np.log(values)))
