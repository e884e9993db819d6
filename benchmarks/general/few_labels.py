"""Deep LDA with unlabelled rows, and Kernel VICReg, against the raw columns."""

import itertools
import warnings

import numpy as np
from sklearn.decomposition import TruncatedSVD
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.semi_supervised import LabelSpreading, SelfTrainingClassifier

from sklearn_rep import DeepLDATransformer, KernelVICRegEmbedder

from .._common import main, table, with_mean
from ..data import labelled, tfidf
from ..data.kinds import principal_axes

PIXELS = ("digits", "usps", "mnist10k", "fashion10k", "pendigits")
NOISY = ("banking77", "agnews", "pbmc700", "pbmc_3protocols")
DRAWS = range(3)


def split(X, y, seed):
    """Hold out 30% of the rows, without the classes of under 20 rows."""
    kept = np.bincount(y)[y] >= 20
    y = np.unique(y[kept], return_inverse=True)[1]
    return train_test_split(X[kept], y, test_size=0.3, stratify=y, random_state=seed)


def with_labels(y, per_class, seed):
    """Return y with -1 in all but `per_class` rows of each class."""
    rng = np.random.default_rng(seed)
    few = np.full(len(y), -1)
    for label in np.unique(y):
        few[rng.permutation(np.flatnonzero(y == label))[:per_class]] = label
    return few


def unit_variance(X, X_new):
    """Centre the rows, and scale them to a total variance of 1."""
    mean = X.mean(axis=0)
    scale = np.sqrt(X.var(axis=0).sum())
    return (X - mean) / scale, (X_new - mean) / scale


def logistic():
    return LogisticRegression(C=30, max_iter=500)


def raw(X, few, X_new):
    X, X_new = unit_variance(X, X_new)
    return logistic().fit(X[few >= 0], few[few >= 0]).predict(X_new)


def self_training(X, few, X_new):
    X, X_new = unit_variance(X, X_new)
    return SelfTrainingClassifier(logistic()).fit(X, few).predict(X_new)


def spreading(X, few, X_new):
    model = LabelSpreading("knn", n_neighbors=10, alpha=0.9, max_iter=200)
    return model.fit(X, few).predict(X_new)


def poisson(X, few, X_new):
    """Poisson learning labels its own rows; a new row takes its neighbours' vote."""
    import graphlearning

    given = np.flatnonzero(few >= 0)
    weights = graphlearning.weightmatrix.knn(X, 10, knn_data=_neighbours(X))
    labels = graphlearning.ssl.poisson(weights).fit_predict(given, few[given])
    return KNeighborsClassifier().fit(X, labels).predict(X_new)


def _neighbours(X):
    search = KNeighborsClassifier(11).fit(X, np.zeros(len(X)))
    return search.kneighbors(X)[::-1]


PEERS = {
    "LabelSpreading": spreading,
    "self-training": self_training,
    "Poisson": poisson,
}


def _semi_supervised(names):
    for per_class in (1, 5):
        rows = []
        for name in names:
            X_all, y_all = labelled(name)
            Z_all = principal_axes(name, X_all, 0)
            scores = []
            for seed in DRAWS:
                X, X_new, y, y_new = split(X_all, y_all, seed)
                Z, Z_new, *_ = split(Z_all, y_all, seed)
                few = with_labels(y, per_class, seed)
                ours = DeepLDATransformer(
                    encoder="mlp", unlabeled=-1, random_state=seed
                )
                answers = [ours.fit(X, few).predict(X_new), raw(X, few, X_new)]
                answers += [peer(Z, few, Z_new) for peer in PEERS.values()]
                scores.append([np.mean(answer == y_new) for answer in answers])
            means = zip(["ours", "raw", *PEERS], np.mean(scores, axis=0), strict=True)
            rows.append({"data": name, **dict(means)})
        print(f"{per_class} label(s) a class\n")
        table(with_mean(rows))


def pixels():
    """Deep LDA with unlabeled=-1 on images and pen strokes."""
    _semi_supervised(PIXELS)


def text_and_cells():
    """Deep LDA with unlabeled=-1 on embeddings and cells."""
    _semi_supervised(NOISY)


def labels_alone():
    """The accuracy that the default encoder gains from unlabelled rows; 1,000 rows."""
    rows = []
    for name in ("digits", "letter", "satimage", "gas_drift", "agnews"):
        X_all, y_all = labelled(name)
        some = np.random.default_rng(0).permutation(len(y_all))[:1000]
        gains = {per_class: [] for per_class in (2, 5, 20)}
        for per_class, seed in itertools.product(gains, DRAWS):
            X, X_new, y, y_new = split(X_all[some], y_all[some], seed)
            few = with_labels(y, per_class, seed)
            model = DeepLDATransformer(unlabeled=-1, random_state=seed)
            alone = model.fit(X[few >= 0], few[few >= 0]).score(X_new, y_new)
            gains[per_class].append(model.fit(X, few).score(X_new, y_new) - alone)
        means = {f"{size} a class": np.mean(each) for size, each in gains.items()}
        rows.append({"data": name} | means)
    table(rows)


def _probes(X_all, y_all, peer):
    """Return the accuracy on our features and on a peer's, with 5 labels and all."""
    scores = []
    for seed in DRAWS:
        X, X_new, y, y_new = split(X_all, y_all, seed)
        ours = KernelVICRegEmbedder(random_state=seed).fit(X)
        features = (ours.transform(X), ours.transform(X_new)), peer(X, X_new)
        scores.append(
            [
                np.mean(raw(F, few, F_new) == y_new)
                for few in (with_labels(y, 5, seed), y)
                for F, F_new in features
            ]
        )
    names = "5 labels: ours", "5: raw", "all labels: ours", "all: raw"
    return dict(zip(names, np.mean(scores, axis=0), strict=True))


def features():
    """Kernel VICReg against the raw columns, or on TF-IDF against 256 axes of them."""

    def axes(X, X_new):
        svd = TruncatedSVD(256, random_state=0).fit(X)
        return svd.transform(X), svd.transform(X_new)

    names = (*NOISY, "tweet89", "office_caltech_surf")
    rows = [{"data": n} | _probes(*labelled(n), lambda *both: both) for n in names]
    rows += [{"data": f"{n}, TF-IDF"} | _probes(*tfidf(n), axes) for n in NOISY[:2]]
    table(with_mean(rows, len(names)))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(pixels, text_and_cells, labels_alone, features)
