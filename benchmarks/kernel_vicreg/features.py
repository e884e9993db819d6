"""KernelVICRegEmbedder against its peers."""

import sys
from functools import partial
from importlib.metadata import version

import numpy as np
import torch
from scipy.stats import spearmanr
from sklearn.decomposition import PCA, KernelPCA
from sklearn.preprocessing import FunctionTransformer

from sklearn_rep.kernel_vicreg import KernelVICRegEmbedder, KernelVICRegLoss

from .._common import main, table, timed
from .._probe import (
    EUCLIDEAN,
    LEARNED,
    SEEDS,
    evaluate,
    final_split,
    probe,
    spread,
    tuning_split,
)

SETS = ("digits", "usps", "mnist10k", "fashion10k", "pendigits", "letter")


class SampledKernelPCA(KernelPCA):
    """KernelPCA, whose cost is quadratic, fitted on the first 3,000 rows."""

    def fit_transform(self, X, y=None):
        return self.fit(X[:3000]).transform(X)


def _models(X):
    """Return the models to run on X: one of each kind for each seed."""
    from umap import UMAP

    gamma = 1 / X.var(axis=0).sum()
    kinds = {
        "PCA": partial(PCA, min(50, X.shape[1])),
        "KernelPCA": partial(
            SampledKernelPCA, 256, kernel="rbf", gamma=gamma, eigen_solver="randomized"
        ),
        "UMAP": partial(UMAP, n_components=10, n_jobs=1),
        "Euclidean": partial(KernelVICRegEmbedder, **EUCLIDEAN),
        "ours": KernelVICRegEmbedder,
    }
    return {"raw": [FunctionTransformer()]} | {  # which has no seed
        name: [kind(random_state=seed) for seed in SEEDS]
        for name, kind in kinds.items()
    }


def tables():
    """The probe and the time on six data sets, with defaults."""
    print(f"umap-learn {version('umap-learn')}\n")
    # UMAP compiles code at first use, and other code for small and for large data.
    for X in (final_split(name).X for name in ("digits", "mnist10k")):
        _models(X)["UMAP"][0].set_params(n_epochs=12).fit(X).transform(X[:10] + 1)

    runs = {}
    for name in SETS:
        split = final_split(name)
        runs[name] = {
            label: [evaluate(model, split, 100) for model in models]
            for label, models in _models(split.X).items()
        }
        print(f"{name} is done", file=sys.stderr, flush=True)
    for key, title in {"few": "10 labels a class", "all": "all labels"}.items():
        by_seed = {
            name: {label: [run[key] for run in seeds] for label, seeds in row.items()}
            for name, row in runs.items()
        }
        by_seed["mean"] = {
            label: np.mean([by_seed[name][label] for name in SETS], axis=0)
            for label in runs["digits"]
        }
        table(
            [
                {title: name} | {label: spread(values) for label, values in row.items()}
                for name, row in by_seed.items()
            ]
        )
    table([{"seconds": name} | _times(row) for name, row in runs.items()])


def _times(row):
    def median(label, key):  # A first run may still compile some of UMAP's code.
        return np.median([run[key] for run in row[label]])

    return {
        "fit": median("ours", "fit"),
        "fit / UMAP's": median("ours", "fit") / median("UMAP", "fit"),
        "fit / Euclidean": median("ours", "fit") / median("Euclidean", "fit"),
        "UMAP's transform / ours": median("UMAP", "transform")
        / median("ours", "transform"),
    }


def _cnn(name, seed, **params):
    shape = (3, 32, 32) if name == "cifar10_5k" else (1, 28, 28)
    return KernelVICRegEmbedder(
        encoder="cnn",
        input_shape=shape,
        channels_last=True,
        random_state=seed,
        **params,
    )


def _accuracies(runs):
    return {
        "10 labels a class": spread([run["few"] for run in runs]),
        "all labels": spread([run["all"] for run in runs]),
    }


def images():
    """The "cnn" encoder, and its transfer from mnist10k to fashion10k."""
    untrained = {"learning_rate": 1e-9, "max_epochs": 1}
    cases = [
        ("mnist10k", "raw pixels", None, [0]),
        ("mnist10k", "untrained", untrained, [0]),
        ("mnist10k", "ours", {}, SEEDS),
        ("mnist10k", "Euclidean", {"kernel": None}, SEEDS),
        ("mnist10k", "with neighbours", {"augmentation": ["image", "neighbors"]}, [0]),
        ("cifar10_5k", "raw pixels", None, [0]),
        ("cifar10_5k", "untrained", untrained, [0]),
        ("cifar10_5k", "ours", {}, SEEDS),
    ]
    fashion = final_split("fashion10k")
    rows, transfers = [], []
    for name, label, params, seeds in cases:
        models = [
            FunctionTransformer() if params is None else _cnn(name, seed, **params)
            for seed in seeds
        ]
        runs = [evaluate(model, final_split(name), 100) for model in models]
        seconds = round(np.mean([run["fit"] for run in runs]))
        rows.append(
            {"data": name, "features": label, **_accuracies(runs), "fit, s": seconds}
        )
        if name == "mnist10k":
            runs = [
                probe(m.transform(fashion.X), m.transform(fashion.X_test), fashion, 100)
                for m in models
            ]
            transfers.append({"mnist10k to fashion10k": label, **_accuracies(runs)})
    table(rows)
    table(transfers)


def _seconds_a_step(approximation, repeats):
    generator = torch.Generator().manual_seed(0)
    views = torch.randn(2, 2048, 32, generator=generator).requires_grad_()
    loss = KernelVICRegLoss(approximation=approximation, generator=generator)
    return min(timed(lambda: loss(*views).backward())[1] for _ in range(repeats))


def approximations():
    """The loss with its gradient at a batch of 2,048, and the probe on mnist10k."""
    split = final_split("mnist10k")
    rows, exact = [], _seconds_a_step(None, 2)
    for approximation in (None, "nystroem", "rff"):
        seconds = _seconds_a_step(approximation, 5) if approximation else exact
        model = KernelVICRegEmbedder(
            **LEARNED,
            approximation=approximation,
            batch_size=2048,
            max_epochs=7,
            learning_rate=0.01,
            random_state=0,
        )
        # Three full batches, as 7,000 rows would be cut into four smaller ones.
        model.fit(split.X[: 3 * 2048])
        run = probe(model.transform(split.X), model.transform(split.X_test), split, 100)
        rows.append(
            {
                "approximation": str(approximation),
                "seconds": seconds,
                "times faster": exact / seconds,
            }
            | _accuracies([run])
        )
    table(rows)


SCORE_GRID = [
    {},
    {"kernel": None},
    {"kernel": "rbf", "bandwidth": 0.05},
    {"learning_rate": 1e-5},
    {"learning_rate": 0.3},
    {"loss_weights": {"variance": 0, "covariance": 0.25}},
    {"loss_weights": {"invariance": 0.01, "variance": 0.05, "covariance": 0.25}},
    {"n_neighbors": 1000},
    {"augmentation": "swap"},
    {"augmentation": "noise", "augmentation_strength": 10},
    {"n_components": 3},
    {"n_components": 32},
    {"hidden_layer_sizes": (8,)},
]


def score():
    """The rank correlation of `score` with the probe, over good and bad settings."""
    rows = []
    for name in ("digits", "usps", "fashion10k", "letter"):
        split = tuning_split(name)
        scores, runs = [], []
        for params in SCORE_GRID:
            model = KernelVICRegEmbedder(
                max_epochs=4, random_state=0, **LEARNED | params
            )
            runs.append(evaluate(model, split, 50))
            scores.append(model.score(split.X_test))
        few, full = (spearmanr(scores, [r[k] for r in runs])[0] for k in ("few", "all"))
        rows.append({"data": name, "10 labels a class": few, "all labels": full})
    table(rows)


if __name__ == "__main__":
    main(tables, images, approximations, score)
