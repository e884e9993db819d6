"""What the benchmarks on tables share: the suite, a peer, errors and made-up rows."""

import runpy
from types import SimpleNamespace

import numpy as np
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)

from ._common import DATA

MAX_TIMED_CLASSES = 12  # CatBoost takes minutes on more


def the_suite():
    return SimpleNamespace(**runpy.run_path(str(DATA.parent / "suite.py")))


def boosting(are_classes, **params):
    kinds = HistGradientBoostingRegressor, HistGradientBoostingClassifier
    return kinds[are_classes](random_state=0, **params)


def error(model, X, y):
    """Return the RMSE, or for classes the root of the Brier score."""
    if hasattr(model, "classes_"):
        residual = model.predict_proba(X) - (y[:, None] == model.classes_)
    else:
        residual = model.predict(X) - y
    return np.sqrt(np.square(residual).sum() / len(y))


def smooth(n_rows, seed):
    """Eight columns that interact, two idle ones, and noise of 0.1."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (n_rows, 10))
    a, b, c, d, e, f, g, h = X.T[:8]
    y = (
        np.sin(4 * a * b + 2 * c)
        + np.cos(3 * (d + e * f)) * g
        + np.exp(-4 * (h - a) ** 2)
    )
    return X, y + rng.normal(0, 0.1, n_rows)
