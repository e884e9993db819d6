"""The paper's claims: does a kernel beat Euclidean VICReg, and resist collapse?"""

import numpy as np
from scipy.stats import loguniform
from sklearn.model_selection import ParameterGrid, ParameterSampler

from sklearn_rep.kernel_vicreg import KernelVICRegEmbedder

from .._common import main, table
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

N_SETTINGS = 20


def _draw(space, seed):
    return list(ParameterSampler(space, N_SETTINGS, random_state=seed))


def _settings():
    """Pair the same networks and batches with each loss's own random settings."""
    shared = {
        "projector_sizes": [(16,), (64,), (128, 8), (128, 32), (128, 128)],
        "batch_size": [32, 64, 128],
        "learning_rate": loguniform(2e-3, 1.2e-2),
    }
    kernel = {
        "kernel": ["laplacian", "rbf", "rational_quadratic"],
        "bandwidth": loguniform(0.4, 2),
        "variance": loguniform(0.025, 0.2),
        "covariance": loguniform(0.02, 1),
    }
    euclidean = {
        "kernel": [None],
        "variance": loguniform(0.15, 2),
        "covariance": loguniform(0.004, 0.3),
    }
    for arm, space in {"kernel": kernel, "Euclidean": euclidean}.items():
        for common, own in zip(_draw(shared, 0), _draw(space, 1), strict=True):
            weights = {name: own.pop(name) for name in ("variance", "covariance")}
            yield arm, common | own | {"loss_weights": weights}


def _tuning_accuracy(params, seed):
    """Return the mean of both probes over an image set and a table."""
    model = KernelVICRegEmbedder(max_epochs=4, random_state=seed, **LEARNED | params)
    runs = [evaluate(model, tuning_split(s), 50) for s in ("mnist10k", "letter")]
    return np.mean([[run["few"], run["all"]] for run in runs])


def _short(value):
    if isinstance(value, dict):
        value = tuple(value.values())
    if isinstance(value, tuple):
        return ", ".join(map(_short, value))
    return f"{value:.2g}" if isinstance(value, float) else str(value)


def _compare(settings):
    """Try each arm's settings, and its best again on three new seeds."""
    trials = [(arm, p, _tuning_accuracy(p, 0)) for arm, p in settings]
    table(
        [{k: _short(v) for k, v in p.items()} | {"accuracy": a} for _, p, a in trials]
    )
    rows = []
    for name in dict.fromkeys(arm for arm, _, _ in trials):
        own = [(accuracy, params) for arm, params, accuracy in trials if arm == name]
        best = max(own, key=lambda trial: trial[0])[1]
        again = [_tuning_accuracy(best, seed + 1) for seed in SEEDS]
        worst, median = np.quantile([accuracy for accuracy, _ in own], [0, 0.5])
        rows.append(
            {"loss": name, "worst": worst, "median": median, "best": spread(again)}
        )
    table(rows)


def search():
    """Twenty random settings for a kernel and for Euclidean VICReg."""
    _compare(_settings())


def refine():
    """Six more settings each, near the best of `search`, at the default batch."""
    pairs = {
        "laplacian": [(0.05, 0.25), (0.07, 0.1), (0.1, 0.05)],
        "linear": [(0.05, 0.25), (0.05, 0.05), (0.15, 0.25)],
        None: [(0.4, 0.02), (0.5, 0.3), (0.5, 2)],
    }
    weights = {
        kernel: [{"variance": v, "covariance": c} for v, c in own]
        for kernel, own in pairs.items()
    }
    _compare(
        (kernel or "Euclidean", params | {"kernel": kernel})
        for kernel, own in weights.items()
        for params in ParameterGrid(
            {"loss_weights": own, "projector_sizes": [(64,), (128, 32)]}
        )
    )


def small_data():
    """The effective rank and the probe on 200 rows of usps, and with tiny batches."""
    whole = final_split("usps")
    rows = []
    for n_rows, batch_size, max_epochs in [(200, 64, 50), (200, 4, 4), (1000, 8, 2)]:
        for loss, params in {"kernel": {}, "Euclidean": EUCLIDEAN}.items():
            ranks, accuracies = [], []
            for seed in SEEDS:
                model = KernelVICRegEmbedder(
                    **LEARNED | params,
                    batch_size=batch_size,
                    max_epochs=max_epochs,
                    random_state=seed,
                ).fit(whole.X[:n_rows])
                features = model.transform(whole.X), model.transform(whole.X_test)
                ranks.append(model.effective_rank_)
                accuracies.append(probe(*features, whole, all_labels=False)["few"])
            rows.append(
                {
                    "rows": n_rows,
                    "batch": batch_size,
                    "loss": loss,
                    "effective rank": round(np.mean(ranks)),
                    "10 labels a class": spread(accuracies),
                }
            )
    table(rows)


if __name__ == "__main__":
    main(search, refine, small_data)
