"""D4 as a correction of batches, against harmonypy and skada's CORAL."""

import itertools

import numpy as np
import torch
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler

from sklearn_rep import D4DomainShift

from .._common import main, table, timed
from ..data import load
from ._results import skada_features

DRAWS = 6


def harmony(X, batch, seed=0):
    import harmonypy

    found = harmonypy.run_harmony(
        X,
        {"batch": batch.astype(str)},
        "batch",
        verbose=False,
        random_state=seed,
        ncores=torch.get_num_threads(),
    )
    return np.asarray(found.Z_corr)


def coral(X, batch, seed=0):
    """Give each batch the covariance of the largest."""
    target, corrected = X[batch == np.bincount(batch).argmax()], X.copy()
    for code in np.unique(batch):
        corrected[batch == code] = next(skada_features(X[batch == code], target))[1]
    return corrected


def ours(X, batch, seed=0):
    return D4DomainShift(random_state=seed).fit_transform(X, sample_domain=batch)


def mapped(X, batch, seed=0):
    """Fit without one batch, which `transform` then meets for the first time."""
    old = batch != seed % (batch.max() + 1)
    correction = D4DomainShift(random_state=seed).fit(X[old], sample_domain=batch[old])
    return correction.transform(X, sample_domain=batch)


METHODS = {
    "none": lambda X, batch, seed: X,
    "harmonypy": harmony,
    "CORAL": coral,
    "D4": ours,
    "D4, one batch new": mapped,
}


def _figures(X, y, batch):
    """Return the accuracy of 10 neighbours from batch to batch, and k-means' ARI."""
    transfer = [
        KNeighborsClassifier(10)
        .fit(X[batch == old], y[batch == old])
        .score(X[batch == new], y[batch == new])
        for old, new in itertools.permutations(np.unique(batch), 2)
    ]
    clusters = [
        KMeans(k, n_init=4, random_state=seed).fit_predict(X)
        for k, seed in itertools.product((7, 8, 9), range(3))
    ]
    return np.mean(transfer), np.mean([adjusted_rand_score(y, c) for c in clusters])


def _variants(y, protocol, rng):
    """Yield a name, the cells to keep, and their batches."""
    everything = np.ones(len(y), bool)
    yield "whole", everything, protocol
    shares = rng.choice([0.15, 1], (3, y.max() + 1))
    yield "unequal mixes", rng.random(len(y)) < shares[protocol, y], protocol
    common = np.flatnonzero(np.bincount(y) > 100)
    is_lost = (protocol == rng.integers(3)) & (y == rng.choice(common))
    yield "a type removed", ~is_lost, protocol
    yield "random, even", everything, rng.integers(0, 3, len(y))
    odds = rng.choice([0.15, 0.85], y.max() + 1)
    yield "random, uneven", everything, 1 * (rng.random(len(y)) < odds[y])


def cells():
    """Label transfer and ARI on 30 principal components of pbmc_3protocols."""
    data, found = load("pbmc_3protocols"), {}
    for seed in range(DRAWS):
        rng = np.random.default_rng(100 + seed)
        for name, kept, batch in _variants(data["y"], data["domain"].astype(int), rng):
            X = StandardScaler(with_std=seed % 2 == 0).fit_transform(data["X"][kept])
            X, y = PCA(30, random_state=seed).fit_transform(X), data["y"][kept]
            found.setdefault(name, []).append(
                [
                    _figures(method(X, batch[kept], seed), y, batch[kept])
                    for method in METHODS.values()
                ]
            )
    for figure in range(2):
        rows = []
        for name, draws in found.items():
            values = dict(zip(METHODS, np.array(draws)[..., figure].T, strict=True))
            means = {method: own.mean() for method, own in values.items()}
            worst = (values["D4"] - values["none"]).min()
            rows.append({"cells": name, **means, "worst gain of D4": worst})
        table(rows)


def large():
    """Seconds for 200,000 cells of 50 components in 20 batches, and the error left."""
    rng, n_rows, rows = np.random.default_rng(0), 200_000, []
    X = StandardScaler().fit_transform(load("pbmc_3protocols")["X"])
    sources = {
        "real cells with noise": PCA(50, random_state=0).fit_transform(X),
        "15 Gaussian types": rng.normal(0, 1.5, (15, 50)),
    }
    for name, centres in sources.items():
        clean = rng.choice(centres, n_rows) + rng.normal(size=(n_rows, 50))
        batch = rng.integers(0, 20, n_rows)
        X, row = clean + rng.normal(0, 0.5, (20, 50))[batch], {"cells": name}
        ours(X[:500], batch[:500])  # Neither is timed with its imports.
        for method in ("harmonypy", "D4"):
            corrected, row[f"{method}, s"] = timed(METHODS[method], X, batch)
            left = (corrected - clean).var(axis=0).sum() / (X - clean).var(axis=0).sum()
            row[f"{method}, error"] = left**0.5
        rows.append(row | {"ratio": row["D4, s"] / row["harmonypy, s"]})
    table(rows)


if __name__ == "__main__":
    main(cells, large)
