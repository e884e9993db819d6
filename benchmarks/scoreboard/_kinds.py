"""Each estimator with its defaults against its strongest peer, on six kinds of data.

``python -m benchmarks.scoreboard`` writes ``doc/benchmarks/scoreboard.inc``.
"""

import sys
import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.cluster import KMeans, SpectralClustering
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA, KernelPCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    HistGradientBoostingRegressor,
)
from sklearn.linear_model import LogisticRegression, RidgeClassifierCV, RidgeCV
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, Normalizer, StandardScaler
from sklearn.svm import SVC, SVR
from tabulate import tabulate

import sklearn_rep as rep

from ._common import load, main, tfidf, timed
from .ddcl import matched
from .kernel_vicreg_probe import Split, probe

PAGE = Path(__file__).parents[1] / "doc" / "benchmarks" / "scoreboard.inc"
SEEDS = range(3)
MAX_ROWS = 2000
LEVEL = 0.01  # A smaller difference counts as none.

# For each kind: a set with classes, and any with a numeric target.
KINDS = {
    "pixels": ("fashion10k", None),
    "embeddings": ("agnews", None),
    "word counts": ("agnews, TF-IDF", None),
    "cells": ("pbmc_3protocols", None),
    "tables": ("satimage", "concrete"),
    "spectra": ("cassava, year", "cassava, pigment"),
}
# The sets that were looked at while each method's defaults were chosen.
_TEXT_AND_CELLS = {"agnews", "agnews, TF-IDF", "pbmc_3protocols"}
TUNED_ON = {
    "DDCL": {"fashion10k", "satimage", "cassava, year", *_TEXT_AND_CELLS},
    "KernelVICReg": {"fashion10k", "satimage", "cassava, year", *_TEXT_AND_CELLS},
    "DeepLDA": {"fashion10k", "satimage", "cassava, year", *_TEXT_AND_CELLS},
    "CRVarPro": {"agnews, TF-IDF"},
    "PMH": {"agnews", "pbmc_3protocols", "satimage", "concrete", "cassava, pigment"},
}


def split(kind, name, seed):
    """Draw the rows, hold out 30%, and scale X once for ours and all peers."""
    if name.endswith("TF-IDF"):
        X, y = tfidf("agnews")
    else:
        data = load("nir_cassava_years" if kind == "spectra" else name)
        X, y = data["X"], data["year" if name.endswith("year") else "y"]
    rows = np.random.default_rng(seed).permutation(len(y))[:MAX_ROWS]
    X, X_test, y, y_test = train_test_split(
        X[rows], y[rows], test_size=0.3, shuffle=False
    )
    if kind in ("cells", "tables", "spectra"):
        scaler = StandardScaler().fit(X)
        X, X_test = scaler.transform(X), scaler.transform(X_test)
    elif kind == "pixels":
        X, X_test = ((Z - X.mean(axis=0)) / X.std() for Z in (X, X_test))
    return Split(X, X_test, y, y_test)


def unsupervised(data, seed):
    """Yield clusterers' and embedders' results. Peers share their principal axes."""
    from umap import UMAP

    X, X_test, y, _ = data
    k, few = len(np.unique(y)), "10 labels a class"
    ours, seconds = timed(rep.DDCLClusterer(k, random_state=seed).fit, X)
    yield "clusters", "DDCLClusterer", matched(y, ours.labels_), seconds

    axes = PCA(min(50, X.shape[1]), random_state=seed)
    if ours.metric_ == "cosine":
        axes = make_pipeline(Normalizer(), PCA(128, random_state=seed), Normalizer())
    umap = UMAP(n_components=10, min_dist=0, random_state=seed)
    embedders = {
        "KernelVICRegEmbedder": rep.KernelVICRegEmbedder(random_state=seed),
        "the columns": FunctionTransformer(lambda Z: sparse.csr_array(Z).toarray()),
        "PCA": axes,
        "KernelPCA": KernelPCA(
            256, kernel="rbf", gamma=1 / _variance(X), random_state=seed
        ),
        "UMAP": make_pipeline(axes, umap),
    }
    features = {}
    for name, model in embedders.items():
        Z, seconds = features[name] = timed(model.fit_transform, X)
        yield (
            few,
            name,
            probe(Z, model.transform(X_test), data, all_labels=False)["few"],
            seconds,
        )

    k_means = KMeans(k, n_init=10, random_state=seed)
    clusterers = {
        "KMeans": ("the columns", k_means),
        "PCA + KMeans": ("PCA", k_means),
        "UMAP + KMeans": ("UMAP", k_means),
        "UMAP + mixture": ("UMAP", GaussianMixture(k, n_init=3, random_state=seed)),
        "spectral": (
            "PCA",
            SpectralClustering(k, affinity="nearest_neighbors", random_state=seed),
        ),
    }
    for name, (source, model) in clusterers.items():
        Z, before = features[source]
        labels, seconds = timed(model.fit_predict, Z)
        yield "clusters", name, matched(y, labels), before + seconds


def _variance(X):
    return StandardScaler(with_mean=False).fit(X).var_.sum()


def classifiers(X, seed):
    models = {
        "DeepLDATransformer": rep.DeepLDATransformer(random_state=seed),
        "CRVarProClassifier": rep.CRVarProClassifier(random_state=seed),
        "PMHRobustClassifier": rep.PMHRobustClassifier(random_state=seed),
        "logistic": GridSearchCV(
            LogisticRegression(), {"C": np.logspace(-2, 2, 5)}, cv=3
        ),
        "ridge": RidgeClassifierCV(np.logspace(-4, 4, 17)),
        "SVC": GridSearchCV(SVC(), {"C": [1, 10, 100]}, cv=3),
        "ExtraTrees": ExtraTreesClassifier(random_state=seed),
        "MLPClassifier": MLPClassifier(random_state=seed),
    }
    if not sparse.issparse(X):
        models["LDA"] = LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto")
    return models


def regressors(X, seed):
    ranks = [k for k in (2, 4, 8, 12, 16, 24) if k <= X.shape[1]]
    return {
        "CRVarProRegressor": rep.CRVarProRegressor(random_state=seed),
        "PMHRobustRegressor": rep.PMHRobustRegressor(random_state=seed),
        "ridge": RidgeCV(np.logspace(-8, 4, 25)),
        "PLS": GridSearchCV(PLSRegression(), {"n_components": ranks}),
        "SVR": GridSearchCV(SVR(), {"C": [1, 10, 100]}),
        "ExtraTrees": ExtraTreesRegressor(random_state=seed),
        "gradient boosting": HistGradientBoostingRegressor(random_state=seed),
        "MLPRegressor": MLPRegressor(max_iter=1000, random_state=seed),
    }


def supervised(task, models, data):
    X, X_test, y, y_test = data
    if task == "R²":  # SVR and MLPRegressor need that.
        y, y_test = ((values - y.mean()) / y.std() for values in (y, y_test))
    for name, model in models.items():
        seconds = timed(model.fit, X, y)[1]
        yield task, name, model.score(X_test, y_test), seconds


def measured(kind):
    """Return the mean score and seconds, by set and task and then by model."""
    runs = defaultdict(lambda: defaultdict(list))
    classes, numbers = KINDS[kind]
    for seed in SEEDS:
        data = split(kind, classes, seed)
        results = [
            *unsupervised(data, seed),
            *supervised("accuracy", classifiers(data.X, seed), data),
        ]
        results = [(classes, *result) for result in results]
        if numbers:
            data = split(kind, numbers, seed)
            fits = supervised("R²", regressors(data.X, seed), data)
            results += [(numbers, *result) for result in fits]
        for name, task, model, *figures in results:
            runs[name, task][model].append(figures)
    return {
        key: {
            model: (np.mean(values, axis=0)[0], np.median(values, axis=0)[1])
            for model, values in models.items()
        }
        for key, models in runs.items()
    }


def lines(kind):
    """Yield a line of the table for each of our estimators and its best peer."""
    for (name, task), models in measured(kind).items():
        print(
            name,
            task,
            {m: round(float(v[0]), 3) for m, v in models.items()},
            file=sys.stderr,
        )
        peer = max((m for m in models if not hasattr(rep, m)), key=models.get)
        for ours in filter(lambda model: hasattr(rep, model), models):
            (score, seconds), (peer_score, peer_seconds) = models[ours], models[peer]
            method = next(m for m in TUNED_ON if ours.startswith(m))
            gap = score - peer_score
            yield {
                "data": name + " †" * (name in TUNED_ON[method]),
                "task": task,
                "estimator": ours,
                "ours": f"{score:.3f}",
                "peer": f"{peer_score:.3f}",
                "strongest peer": peer,
                "result": "level"
                if abs(gap) < LEVEL
                else "ahead"
                if gap > 0
                else "**behind**",
                "s": f"{seconds:.1f}",
                "s, peer": f"{peer_seconds:.1f}",
            }


def scoreboard():
    """Means over three draws of at most 2,000 rows."""
    parts = [".. Written by `python -m benchmarks.scoreboard`."]
    with warnings.catch_warnings(action="ignore"):
        for kind in KINDS:
            table = tabulate(list(lines(kind)), "keys", "rst", disable_numparse=True)
            parts += [f".. rubric:: {kind.capitalize()}", table]
            print(*parts[-2:], sep="\n\n", end="\n\n", flush=True)
    PAGE.write_text("\n\n".join(parts) + "\n")


if __name__ == "__main__":
    main(scoreboard)
