"""DDCLClusterer without the number of clusters, on new kinds, and its score."""

import random
import warnings

import numpy as np
from scipy.stats import spearmanr
from sklearn import datasets
from sklearn.cluster import HDBSCAN
from sklearn.metrics import adjusted_rand_score, roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier, LocalOutlierFactor, kneighbors_graph
from sklearn.preprocessing import normalize

from sklearn_rep import DDCLClusterer

from .._common import main, table, timed, with_mean
from .._peers import umap
from .._scores import matched
from ..data import labelled
from ..data.kinds import KIND_OF, SET_ASIDE, drawn, principal_axes
from .clusters import SEEDS, SETS, ddcl

EMBEDDED = ("banking77", "agnews", "tweet89", "pbmc700")
N_DRAWS = 10


def leiden(X, seed):
    import igraph

    random.seed(seed)  # igraph draws from Python's generator
    links = kneighbors_graph(X, 15).tocoo()
    graph = igraph.Graph(len(X), np.column_stack([links.row, links.col]))
    return np.array(graph.community_leiden("modularity", n_iterations=-1).membership)


def without_noise(X, labels):
    """Give each row that a peer calls noise the label of its nearest other row."""
    known = labels >= 0
    if not known.any():
        return labels
    return KNeighborsClassifier(1).fit(X[known], labels[known]).predict(X)


def umap_hdbscan(X, seed):
    Z = umap(X, seed)
    size = max(len(X) // 200, 10)
    return without_noise(Z, HDBSCAN(min_cluster_size=size).fit_predict(Z))


def evoc(X, seed):
    from evoc import EVoC

    labels = EVoC(random_state=seed).fit_predict(normalize(X).astype(np.float32))
    return without_noise(X, labels)


def unknown():
    """ARI without the number of clusters, and time as a ratio to DDCL's with it."""
    peers = {"Leiden": leiden, "UMAP + HDBSCAN": umap_hdbscan, "EVoC": evoc}
    for n_rows in (300, 4200):  # compile them
        for peer in peers.values():
            peer(labelled("pendigits")[0][:n_rows], 0)
    scores = []
    times = []
    for name in (*EMBEDDED, *SETS, "satimage"):
        X, y = labelled(name)
        k = len(np.unique(y))
        Z, preparing = timed(principal_axes, name, X, 0)
        runs = {"DDCL": [timed(ddcl, X, "auto", seed) for seed in SEEDS]}
        runs |= {m: [timed(f, Z, seed) for seed in SEEDS] for m, f in peers.items()}
        given = timed(ddcl, X, k, 0)[1]
        found = np.median([labels.max() + 1 for labels, _ in runs["DDCL"]])
        scores.append({"data": name, "classes": str(k), "found": f"{found:.0f}"})
        times.append({"data": name})
        for method, results in runs.items():
            labels, seconds = zip(*results, strict=True)
            scores[-1][method] = np.mean([adjusted_rand_score(y, a) for a in labels])
            times[-1][method] = (
                np.mean(seconds) + preparing * (method in peers)
            ) / given
    table(with_mean(scores))
    table(with_mean(times))


def kinds():
    """ARI without the number of clusters on the scoreboard's sets, by their kind."""
    scores = {}
    for name, kind in KIND_OF.items():
        X, y = drawn(name, 0)
        part = "set aside" if name in SET_ASIDE else "tuning"
        score = adjusted_rand_score(y, ddcl(X, "auto", 0))
        scores.setdefault((kind, part), []).append(score)
    table(
        {"kind": kind, "sets": f"{len(own)}, {part}", "DDCL": np.mean(own)}
        for (kind, part), own in scores.items()
    )


def _noise(kind, rng):
    shape = rng.integers(200, 2000), round(np.exp(rng.uniform(np.log(2), np.log(50))))
    return getattr(rng, kind)(shape), 1


def _blobs(rng):
    """Blobs of deviation 1 whose centres are at least 8 apart."""
    k = rng.integers(3, 41)
    width = rng.choice([2, 3, 10, 50])
    centres = np.zeros((1, width))
    while len(centres) < k:
        centre = rng.uniform(-1, 1, width) * 10 * k ** (1 / width)
        if np.linalg.norm(centres - centre, axis=1).min() >= 8:
            centres = np.vstack([centres, centre])
    rows = centres.repeat(rng.integers(20, 100, k), axis=0)
    return rows + rng.standard_normal(rows.shape), k


def _moons(rng):
    size = int(rng.integers(300, 2000))
    noise = rng.uniform(0.03, 0.08)
    return datasets.make_moons(size, noise=noise, random_state=size)[0], 2


def counting():
    """The draws of generated data in which the right number is found."""
    cases = {
        "Gaussian noise": lambda rng: _noise("standard_normal", rng),
        "uniform noise": lambda rng: _noise("random", rng),
        "3 to 40 blobs": _blobs,
        "two moons": _moons,
    }
    rows = []
    for name, draw in cases.items():
        draws = [draw(np.random.default_rng(seed)) for seed in range(N_DRAWS)]
        right = sum(ddcl(X, "auto", 0).max() + 1 == k for X, k in draws)
        rows.append({"data": name, "right": f"{right} of {N_DRAWS}"})
    table(rows)


def novelty():
    """AUC for the rows of a class that fit never saw, over five classes."""
    rows = []
    for name in (*SETS, "pbmc700", "banking77"):
        X, y = labelled(name)
        classes = np.unique(y)
        scores = []
        for seed, new in enumerate(np.random.default_rng(0).permutation(classes)[:5]):
            X_fit, X_test, y_fit, y_test = train_test_split(
                X, y, test_size=0.3, stratify=y, random_state=seed
            )
            X_fit = X_fit[y_fit != new]
            # The scores do not depend on the training or the clusters.
            ours = DDCLClusterer(1, max_epochs=1, random_state=seed).fit(X_fit)
            peer = LocalOutlierFactor(novelty=True).fit(X_fit)
            scores.append(
                [
                    roc_auc_score(y_test != new, m.score_samples(X_test))
                    for m in (ours, peer)
                ]
            )
        ours, peer = np.mean(scores, axis=0)
        rows.append({"data": name, "DDCL": ours, "LocalOutlierFactor": peer})
    table(with_mean(rows, len(SETS)))


def ranking():
    """How score ranks nine settings, against their accuracy."""
    settings = [{"n_neighbors": n} for n in (0, 3, 5, 10, 25)]
    settings += [{"metric": "euclidean", "n_neighbors": n} for n in (5, 25)]
    settings += [{"max_epochs": 2}, {"n_components": 2}]
    rows = []
    for name in (*EMBEDDED, "digits"):
        X, y = labelled(name)
        k = len(np.unique(y))
        models = [DDCLClusterer(k, random_state=0, **s).fit(X) for s in settings]
        right = np.array([matched(y, model.labels_) for model in models])
        scores = np.array([model.score(X) for model in models])
        rows.append(
            {
                "data": name,
                "rank correlation": spearmanr(scores, right)[0],
                "chosen": right[scores.argmax()],
                "best": right.max(),
                "25 less 5 neighbours: accuracy": right[4] - right[2],
                "score": scores[4] - scores[2],
            }
        )
    table(rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(unknown, kinds, counting, novelty, ranking)
