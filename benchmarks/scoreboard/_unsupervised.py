"""The scoreboard's rows for clusters and for features. The score is an accuracy."""

from functools import cache, lru_cache, partial

import numpy as np
from sklearn.decomposition import KernelPCA

import sklearn_rep as rep

from .. import _peers as peers
from .._common import timed
from .._probe import probe
from .._scores import matched
from ..data.kinds import KIND_OF, drawn, for_peers
from ..data.suite import Split

SEED = 0


def _ddcl(X, k, seed):
    return rep.DDCLClusterer(k, random_state=seed).fit_predict(X)


# The features that each clusterer gets, and the clusterer. Ours come first.
CLUSTERERS = {
    "DDCL": ("X", _ddcl),
    "k-means": ("PCA", peers.kmeans),
    "spectral": ("PCA", peers.spectral),
    "UMAP + k-means": ("UMAP", peers.kmeans),
    "UMAP + mixture": ("UMAP", peers.mixture),
}
EMBEDDERS = "Kernel VICReg", "columns", "PCA", "kernel PCA", "UMAP"


@cache
def _compile_umap():
    peers.umap(np.random.default_rng(0).random((100, 20)), SEED)


@lru_cache(len(EMBEDDERS) + 1)
def _features(name, source):
    """Return a set's features and the seconds for them, earlier steps included."""
    X = drawn(name, SEED)[0]
    if source == "X":
        return X, 0.0
    if source == "Kernel VICReg":
        return timed(rep.KernelVICRegEmbedder(random_state=SEED).fit_transform, X)
    if source == "UMAP":
        _compile_umap()
        axes, before = _features(name, "PCA")
        layout, seconds = timed(peers.umap, axes, SEED)
        return layout, before + seconds
    (columns, axes), seconds = timed(for_peers, name, X, SEED)
    if source == "kernel PCA":
        gamma = 1 / columns.var(axis=0).sum()
        model = KernelPCA(
            256, kernel="rbf", gamma=gamma, eigen_solver="randomized", random_state=SEED
        )
        return timed(model.fit_transform, columns)
    return (axes, seconds) if source == "PCA" else (columns, 0.0)


def _clusters(name, source, clusterer):
    (features, before), y = _features(name, source), drawn(name, SEED)[1]
    labels, seconds = timed(clusterer, features, len(np.unique(y)), SEED)
    return matched(y, labels), before + seconds


def _ten_labels(name, source):
    """Label ten rows a class among the first half, and test on the second."""
    (features, seconds), y = _features(name, source), drawn(name, SEED)[1]
    half = len(y) // 2
    split = Split(features[:half], features[half:], y[:half], y[half:])
    return probe(split.X, split.X_test, split, all_labels=False)["few"], seconds


def rows():
    """Yield each row's task, set and model, with the function that measures it."""
    for name in KIND_OF:
        for model, steps in CLUSTERERS.items():
            yield ("clusters", name, model), partial(_clusters, name, *steps)
        for model in EMBEDDERS:
            yield ("ten labels", name, model), partial(_ten_labels, name, model)
