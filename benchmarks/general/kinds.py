"""DDCL and Kernel VICReg against their peers, on labelled sets of five kinds."""

import warnings
from collections import defaultdict
from itertools import product

import numpy as np
from sklearn.decomposition import KernelPCA
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture

from sklearn_rep import KernelVICRegEmbedder

from ._common import main, table, timed
from ._kinds import KIND_OF, KINDS, SET_ASIDE, drawn, for_peers, labelled
from .ddcl import ddcl, kmeans, matched
from .ddcl_kinds import umap
from .kernel_vicreg_probe import Split, probe

SEEDS = range(1)  # more draws lower the noise, at ten minutes each


def few_labels(features, y):
    """Label ten rows a class among the first half, and test on the second."""
    half = len(y) // 2
    split = Split(None, None, y[:half], y[half:])
    return probe(features[:half], features[half:], split, all_labels=False)["few"]


def peers(name, seed):
    """Return the peers' accuracies, by task."""
    X, y = drawn(name, seed)
    k = len(np.unique(y))
    columns, axes = for_peers(name, X, seed)
    layout = umap(axes, seed).astype(np.float64)
    mixture = GaussianMixture(k, n_init=3, random_state=seed)
    gamma = 1 / columns.var(axis=0).sum()
    kernel = KernelPCA(256, kernel="rbf", gamma=gamma, eigen_solver="randomized")
    return {
        "clusters": {
            "k-means": matched(y, kmeans(axes, k, seed)),
            "UMAP + k-means": matched(y, kmeans(layout, k, seed)),
            "UMAP + mixture": matched(y, mixture.fit_predict(layout)),
        },
        "ten labels": {
            "columns": few_labels(columns, y),
            "PCA": few_labels(axes, y),
            "kernel PCA": few_labels(
                kernel.set_params(random_state=seed).fit_transform(columns), y
            ),
            "UMAP": few_labels(layout, y),
        },
    }


def ours(name, seed):
    """Return our accuracies, by task, and the ARI without the number of clusters."""
    X, y = drawn(name, seed)
    features = KernelVICRegEmbedder(random_state=seed).fit_transform(X)
    return {
        "clusters": {"DDCL": matched(y, ddcl(X, len(np.unique(y)), seed))},
        "ten labels": {"Kernel VICReg": few_labels(features, y)},
        "unknown number": {"DDCL": adjusted_rand_score(y, ddcl(X, "auto", seed))},
    }


def report(scores):
    """Print the means by kind, and the sets on which the best peer is 0.05 ahead.

    `scores` has, by task and by set, the seeds' results of each method, ours first.
    """
    for task, sets in scores.items():
        means = {n: {m: np.mean(v) for m, v in row.items()} for n, row in sets.items()}
        rows = []
        for part in ("tuning", "set aside"):
            for kind, names in KINDS.items():
                own = [
                    n for n in names.split() if (n in SET_ASIDE) != (part == "tuning")
                ]
                mean = {m: np.mean([means[n][m] for n in own]) for m in means[own[0]]}
                rows.append({task: kind, "sets": f"{len(own)}, {part}", **mean})
        table(rows)
        behind = [
            {"far behind": name, **row}
            for name, row in means.items()
            if max(row.values()) > next(iter(row.values())) + 0.05
        ]
        if behind:
            table(behind)


def kinds():
    """Means over the sets of a kind, with at most 3,000 rows of each."""
    scores = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    for name, seed, run in product(KIND_OF, SEEDS, (ours, peers)):
        for task, results in run(name, seed).items():
            for method, value in results.items():
                scores[task][name][method].append(value)
    report(scores)


def speed():
    """Seconds on 10,000 rows. UMAP is compiled first, and its time includes the PCA."""
    umap(labelled("pendigits")[0][:4200], 0)
    rows = []
    for name in ("mnist10k", "pendigits"):
        X = labelled(name)[0][:10_000]
        axes, before = timed(for_peers, name, X, 0)
        theirs = before + timed(umap, axes[1], 0)[1]
        own = timed(ddcl, X, 10, 0)[1]
        rows.append({"data": name, "DDCL": own, "UMAP": theirs, "ratio": own / theirs})
    table(rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(kinds, speed)
