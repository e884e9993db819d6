"""Fit each of the five from an installation that has none of the extras."""

import sys

import numpy as np
from sklearn.datasets import load_iris

import sklearn_rep as rep
from sklearn_rep.plot import HistoryDisplay

assert rep.__file__.startswith(sys.prefix), rep.__file__
X, y = load_iris(return_X_y=True)
for model in (
    rep.DDCLClusterer(n_clusters=3),
    rep.CRVarProRegressor(),
    rep.DeepLDATransformer(),
    rep.KernelVICRegEmbedder(),
    rep.PMHRobustClassifier(),
):
    assert np.isfinite(model.fit(X, y).transform(X)).all()
try:
    HistoryDisplay.from_estimator(model)
except ImportError as error:
    assert "pip install matplotlib" in str(error)
else:
    raise AssertionError("matplotlib came with the plain install")
print("The installed package fits each of the five.")
