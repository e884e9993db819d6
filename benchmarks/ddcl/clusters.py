"""DDCLClusterer against k-means, spectral clustering and UMAP with a mixture."""

import warnings
from importlib.metadata import version

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from sklearn import datasets
from sklearn.cluster import MiniBatchKMeans
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import scale

from sklearn_rep import DDCLClusterer, _core
from sklearn_rep.ddcl import DDCLLoss, DualCompetitiveLayer
from sklearn_rep.ddcl._partition._graph import Graph
from sklearn_rep.ddcl._partition._search import partition_into

from .._common import main, table, timed, with_mean
from .._peers import kmeans, mixture, reduced, spectral, umap
from .._scores import matched
from ..data import labelled
from ..data.kinds import for_peers

SEEDS = (0, 1, 2)
SETS = ("digits", "coil20", "mnist10k", "usps", "pendigits", "fashion10k")
GENES = ("colon", "leukemia", "lymphoma", "prostate", "tox171")
IMAGES = ("mnist10k", "usps", "fashion10k")
TERMS = "quantization", "balance", "entropy", "separation", "quadratic"
PUBLISHED = {"n_neighbors": 0, "loss_weights": {"start": 0}}


def ddcl(X, k, seed, **params):
    return DDCLClusterer(k, random_state=seed, **params).fit_predict(X)


def umap_mixture(X, k, seed):
    return mixture(umap(reduced(X, seed), seed, n_neighbors=20), k, seed)


def start_alone(X, k, seed):
    """The partition of the graph that DDCLClusterer starts from."""
    random = _core.Random(seed)
    graph = Graph.build(_core.Rows(X), 10, k, random)
    return partition_into(graph, k, 6, random)[graph.neighbors.nodes]


def mean_accuracy(method, X, y, **params):
    k = len(np.unique(y))
    return np.mean([matched(y, method(X, k, seed, **params)) for seed in SEEDS])


def accuracy():
    """Six real data sets: quality and seconds, each the mean of three seeds."""
    print(f"umap-learn {version('umap-learn')}\n")
    X, _ = labelled("pendigits")
    for n_rows in (300, 4200):  # compile both of UMAP's neighbour searches
        umap_mixture(X[:n_rows], 10, 0)
    methods = {
        "DDCL": ddcl,
        "UMAP + mixture": umap_mixture,
        "spectral": lambda X, k, seed: spectral(reduced(X, seed), k, seed),
        "k-means": lambda X, k, seed: kmeans(reduced(X, seed), k, seed),
    }
    scores = matched, normalized_mutual_info_score, adjusted_rand_score
    results = np.empty((len(methods), len(SETS), len(SEEDS), 4))
    for column, name in enumerate(SETS):
        X, y = labelled(name)
        for row, method in enumerate(methods.values()):
            for seed in SEEDS:
                labels, seconds = timed(method, X, len(np.unique(y)), seed)
                results[row, column, seed] = *(f(y, labels) for f in scores), seconds
    for position, title in enumerate(["accuracy", "NMI", "ARI", "seconds"]):
        means = results[..., position].mean(axis=2)
        table(
            [
                {title: method, **dict(zip(SETS, row, strict=True)), "mean": row.mean()}
                for method, row in zip(methods, means, strict=True)
            ]
        )
    seconds = results[..., 3].mean(axis=2)
    extras = {
        "time, DDCL / UMAP + mixture": seconds[0] / seconds[1],
        "accuracy of DDCL's worst seed": results[0, ..., 0].min(axis=1),
    }
    table([{"": k, **dict(zip(SETS, v, strict=True))} for k, v in extras.items()])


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


def unseen():
    """Accuracy on the 80% of rows that were fitted, and on the other 20%."""
    rows = []
    for name in SETS:
        X, y = labelled(name)
        scores = []
        for seed in SEEDS:
            X_fit, X_new, y_fit, y_new = train_test_split(
                X, y, test_size=0.2, stratify=y, random_state=seed
            )
            model = DDCLClusterer(len(np.unique(y)), random_state=seed).fit(X_fit)
            counts = np.zeros((model.n_clusters, model.n_clusters))
            np.add.at(counts, (model.labels_, y_fit), 1)
            classes = linear_sum_assignment(counts, maximize=True)[1]
            right = (
                classes[model.labels_] == y_fit,
                classes[model.predict(X_new)] == y_new,
            )
            scores.append([part.mean() for part in right])
        fitted, new = np.mean(scores, axis=0)
        rows.append({"data": name, "fitted": fitted, "new": new, "gap": fitted - new})
    table(rows)


def stream():
    """Accuracy on all rows after one pass over shuffled chunks of 500."""
    rows = []
    for name in ("pendigits", "usps"):
        X, y = labelled(name)
        row = {"data": name}
        for cls in (DDCLClusterer, MiniBatchKMeans):
            scores = []
            for seed in SEEDS:
                model = cls(10, random_state=seed)
                order = np.random.default_rng(seed).permutation(len(X))
                chunks = np.split(X[order], range(500, len(X), 500))
                seconds = sum(timed(model.partial_fit, chunk)[1] for chunk in chunks)
                scores.append((matched(y, model.predict(X)), seconds))
            row[cls.__name__], row[f"{cls.__name__}, s"] = np.mean(scores, axis=0)
        rows.append(row)
    table(rows)


def beside_kmeans(cases):
    return [
        {
            "data": name,
            "DDCL": mean_accuracy(ddcl, X, y),
            "k-means": mean_accuracy(kmeans, X, y),
        }
        for name, (X, y) in cases.items()
    ]


def simple():
    """Accuracy where k-means is right, and on shapes where it is not."""
    blobs, seeded = datasets.make_blobs, {"random_state": 7}
    wine, cultivars = datasets.load_wine(return_X_y=True)
    cases = {
        "5 blobs in 10-D": blobs(1500, 10, centers=5, cluster_std=4, **seeded),
        "3 blobs that overlap": blobs(900, centers=[[0, 0], [3, 0], [0, 3]], **seeded),
        "blobs of 1000 and 100": blobs([1000, 100], centers=[[0, 0], [5, 0]], **seeded),
        "iris": datasets.load_iris(return_X_y=True),
        "wine, scaled": (scale(wine), cultivars),
        "two moons": datasets.make_moons(1000, noise=0.07, **seeded),
        "two circles": datasets.make_circles(1000, noise=0.05, factor=0.5, **seeded),
        "moons of 800 and 200": datasets.make_moons((800, 200), noise=0.1, **seeded),
    }
    table(beside_kmeans(cases))


def genes():
    """Accuracy with far more columns than rows, as given and standardised."""
    for title, prepare in {"as given": np.asarray, "standardised": scale}.items():
        sets = {name: labelled(name) for name in GENES}
        rows = beside_kmeans({name: (prepare(X), y) for name, (X, y) in sets.items()})
        print(f"{title}\n")
        table(with_mean(rows))


def ablation():
    """Accuracy with parts of the method taken away."""
    variants = {
        "default": (ddcl, {}),
        "L_OLS for L_q": (ddcl, {"objective": "ols"}),
        "no training: the start alone": (start_alone, {}),
        "no published term": (ddcl, {"loss_weights": dict.fromkeys(TERMS, 0)}),
        "no neighbour term": (ddcl, {"loss_weights": {"neighbors": 0}}),
        "no start term": (ddcl, {"loss_weights": {"start": 0}}),
        "no graph (k-means start)": (ddcl, {"n_neighbors": 0}),
        "published terms only, L_q": (ddcl, PUBLISHED),
        "published terms only, L_OLS": (ddcl, PUBLISHED | {"objective": "ols"}),
        "frozen features (linear)": (ddcl, {"encoder": "linear"}),
    }
    sets = {name: labelled(name) for name in ("digits", "usps")}
    table(
        [
            {"variant": variant}
            | {name: mean_accuracy(f, *Xy, **params) for name, Xy in sets.items()}
            for variant, (f, params) in variants.items()
        ]
    )


def _on_images(name, seeds, **params):
    """Return the mean accuracy and seconds of the "cnn" on a set of square images."""
    X, y = labelled(name)
    side = round(X.shape[1] ** 0.5)
    params |= {"encoder": "cnn", "input_shape": (1, side, side)}
    runs = [timed(ddcl, X, 10, seed, **params) for seed in seeds]
    return np.mean([(matched(y, labels), seconds) for labels, seconds in runs], axis=0)


def images():
    """The "cnn" with its views, and without them (one seed)."""
    rows = []
    for name in IMAGES:
        learned, seconds = _on_images(name, SEEDS)
        copied, slower = _on_images(name, SEEDS[:1], augmentation=None)
        rows.append(
            {
                "data": name,
                "with views": learned,
                "without": copied,
                "time, with / without": seconds / slower,
            }
        )
    table(rows)


def images_ablation():
    """The "cnn" with parts taken away, on one seed."""
    variants = {
        "default": {},
        "no published term": {"loss_weights": dict.fromkeys(TERMS, 0)},
        "no contrast or neighbour term": {"loss_weights": {"neighbors": 0}},
        "neighbours as the only views": {"augmentation": "neighbors"},
        "no graph (k-means start)": {"n_neighbors": 0},
    }
    table(
        [
            {"variant": variant}
            | {name: _on_images(name, SEEDS[:1], **params)[0] for name in IMAGES[1:]}
            for variant, params in variants.items()
        ]
    )


def _descend(X, labels, encoder, objective, temperature, normalize):
    """Minimise L_q or L_OLS alone on all rows; return the last features and terms."""
    layer = DualCompetitiveLayer(len(X), 10).start_from(torch.from_numpy(labels))
    others = dict.fromkeys(("balance", "entropy", "separation", "quadratic"), 0)
    criterion = DDCLLoss(objective, normalize=normalize, **others)
    groups = [
        {"params": layer.parameters(), "lr": 0.05},
        {"params": encoder.parameters()},
    ]
    optimizer = torch.optim.Adam(groups, lr=0.01)
    for _ in range(300):
        optimizer.zero_grad()
        z = encoder(X)
        terms = criterion(z, layer(z), temperature)
        terms["loss"].backward()
        optimizer.step()
    return z.detach(), {name: value.item() for name, value in terms.items()}


def claims():
    """The paper's claims on collapse and on separation against concentration."""
    digits, _ = labelled("digits")
    labels = kmeans(digits, 10, 0)
    X = torch.tensor(digits - digits.mean(axis=0), dtype=torch.float32)
    X /= X.var(dim=0).sum().sqrt()

    rows = []
    for temperature in (0.03, 0.1, 0.3, 1.0, 3.0):
        row = {"frozen features, T": temperature}
        for objective in ("soft", "ols"):
            _, terms = _descend(
                X, labels, torch.nn.Identity(), objective, temperature, False
            )
            row |= {
                f"{key}, {objective}": terms[key]
                for key in ("separation", "concentration")
            }
        rows.append(row)
    table(rows)

    rows = []
    for objective in ("soft", "ols"):
        torch.manual_seed(0)
        encoder = torch.nn.Linear(64, 10)
        before = encoder(X).var(dim=0).sum().item()
        z, _ = _descend(X, labels, encoder, objective, before / 10, False)
        ratio = z.var(dim=0).sum().item() / before
        rows.append(
            {"trained encoder": objective, "variance, last / first": f"{ratio:.1e}"}
        )
    table(rows)

    rows = []
    modes = {
        "default": {},
        "published terms": PUBLISHED,
        "linear": {"encoder": "linear"},
    }
    for mode, params in modes.items():
        row = {"correlation over epochs": mode}
        for seed in SEEDS:
            history = (
                DDCLClusterer(10, random_state=seed, **params).fit(digits).history_
            )
            curves = history["separation"], history["concentration"]
            row[f"seed {seed}"] = np.corrcoef(*curves)[0, 1]
        rows.append(row)
    table(rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(
        accuracy,
        speed,
        unseen,
        stream,
        simple,
        genes,
        ablation,
        images,
        images_ablation,
        claims,
    )
