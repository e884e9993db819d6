"""A GPU against the CPU of the same machine: ``python -m benchmarks.gpu``.

It needs no network, and all but `cifar` run on generated data. It fails if there is no
GPU, or if the two devices' models differ in their score.
"""

import argparse
import os
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from sklearn.base import clone
from sklearn.linear_model import RidgeClassifierCV
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sklearn_rep as rep
from sklearn_rep.varpro import Exponentials

from ._common import table
from ._resnet import resnet18
from .data import load

DEVICE = "cuda:0"
TOLERANCE = 0.05  # of a score
N_CLASSES = 10
N_NEW = 2000  # the rows that a model is scored on
N_WARM_UP = 200


class Case(NamedTuple):
    """What is timed is `fit`, or `fit_transform` if there is no y."""

    model: Any
    X: Any
    y: Any
    score: Callable[[Any], float]


def classes(n_rows, width, radius=5):
    """Return rows around ten centres, and their classes."""
    rng = np.random.default_rng(0)
    y = rng.integers(N_CLASSES, size=n_rows + N_NEW)
    centres = rng.standard_normal((N_CLASSES, width), np.float32) * radius / width**0.5
    return centres[y] + rng.standard_normal((len(y), width), np.float32), y


def pictures(n_rows):
    """Return noisy 3 x 32 x 32 images of ten coarse patterns, and their classes."""
    coarse, y = classes(n_rows, 3 * 4 * 4, radius=10)
    X = coarse.reshape(-1, 3, 4, 4).repeat(8, axis=2).repeat(8, axis=3)
    X = (
        128
        + 25 * X
        + 10 * np.random.default_rng(0).standard_normal(X.shape, np.float32)
    )
    return X.clip(0, 255).astype(np.uint8).reshape(len(X), -1), y


def probe(features, y):
    """Return the accuracy on half the rows of a linear classifier of the other half."""
    classifier = make_pipeline(
        StandardScaler(), RidgeClassifierCV(np.logspace(-1, 4, 6))
    )
    return classifier.fit(features[::2], y[::2]).score(features[1::2], y[1::2])


def on_rows(model, X, y):
    """Return the case of an estimator of rows, which is scored on the last ones."""
    new, truth = X[-N_NEW:], y[-N_NEW:]

    def score(model):
        if isinstance(model, rep.DDCLClusterer):
            return adjusted_rand_score(truth, model.predict(new))
        if hasattr(model, "predict"):
            return model.score(new, truth)
        return probe(model.transform(new), truth)

    return Case(model, X[:-N_NEW], y[:-N_NEW], score)


def curves(n_curves):
    """Return a map of two decays on 128 points. Its score is the share found."""
    rng = np.random.default_rng(0)
    x = np.linspace(0, 10, 128, dtype=np.float32)[:, None]
    lifetimes = rng.uniform([0.4, 3], [0.6, 4], (n_curves, 2)).astype(np.float32)
    Y = 0.01 * rng.standard_normal((len(x), n_curves), np.float32)
    for size, lifetime in zip((5, 2), lifetimes.T, strict=True):
        Y += size * np.exp(-x / lifetime)
    model = rep.CRVarProRegressor(Exponentials(2), share_theta=False)
    return Case(model, x, Y, lambda m: np.mean(abs(m.theta_ / lifetimes - 1) < 0.1))


def timed(case, device):
    """Return the seconds and the score. A small fit first loads the kernels."""
    model, X, y = clone(case.model).set_params(device=device), case.X, case.y
    if "random_state" in model.get_params():
        model.set_params(random_state=0)
    is_map = y is not None and y.ndim == 2
    few = slice(min(N_WARM_UP, (y.shape[1] if is_map else len(X)) // 2))
    small = (X, y[:, few]) if is_map else (X[few], None if y is None else y[few])
    run = model.fit_transform if y is None else model.fit
    run(*small)
    start = time.perf_counter()
    run(X, y)  # Its results are arrays, so the device has finished.
    return time.perf_counter() - start, float(case.score(model))


def compare(name, case, device, **gpu_only):
    """Return a row of the table. Each of `gpu_only` adds a run with that parameter."""
    (cpu, expected), (gpu, found) = timed(case, "cpu"), timed(case, device)
    row = {"case": name, "CPU, s": cpu, "GPU, s": gpu, "speed-up": cpu / gpu}
    row |= {"CPU score": expected, "GPU score": found}
    for parameter, value in gpu_only.items():
        model = clone(case.model).set_params(**{parameter: value})
        seconds, score = timed(case._replace(model=model), device)
        row |= {f"{parameter}, s": seconds, f"{parameter} score": score}
    return row


def report(rows):
    """Print the table, and fail if a score is not that of the CPU."""
    table(rows)
    for row in rows:
        scores = [value for key, value in row.items() if key.endswith("score")]
        if not np.ptp(scores) <= TOLERANCE:
            sys.exit(f"The scores of {row['case']} differ between the devices.")


def estimators(device, scale):
    """Each estimator on 30,000 rows of 100 columns."""
    X, y = classes(int(30_000 * scale), 100)
    epochs = {"max_epochs": 5}
    for model in (
        rep.DDCLClusterer(N_CLASSES, **epochs),
        rep.DeepLDATransformer(),
        rep.DeepLDATransformer(encoder="mlp", **epochs),
        rep.KernelVICRegEmbedder(**epochs),
        rep.PMHRobustClassifier(**epochs),
        rep.PMHRobustRegressor(**epochs),
        rep.CRVarProClassifier(),
        rep.D1Subspace(),
    ):
        yield compare(repr(model), on_rows(model, X, y), device)


def images(device, scale):
    """Two epochs of a ResNet-18 on 10,000 images of 32 x 32."""
    torch.manual_seed(0)
    model = rep.PMHRobustClassifier(
        encoder=resnet18(pretrained=False),
        input_shape=(3, 32, 32),
        strength=0,
        max_epochs=2,
        early_stopping=False,
    )
    case = on_rows(model, *pictures(int(10_000 * scale)))
    yield compare("ResNet-18", case, device, mixed_precision=True)


def pretrained(device, scale):
    """The features of 1,000 images, from a ViT-S/16. Its weights are random."""
    import transformers as hf

    sizes = {"hidden_size": 384, "num_attention_heads": 6, "intermediate_size": 1536}
    X, y = pictures(int(1000 * scale))
    with tempfile.TemporaryDirectory() as folder:
        torch.manual_seed(0)
        hf.ViTModel(hf.ViTConfig(**sizes)).save_pretrained(folder)
        hf.ViTImageProcessorPil().save_pretrained(folder)
        model = rep.Pretrained(folder, input_shape=(3, 32, 32), verbose=False)
        rows, truth = X[:-N_NEW], y[:-N_NEW]
        case = Case(model, rows, None, lambda m: probe(m.transform(rows), truth))
        yield compare("ViT-S/16", case, device, mixed_precision=True)


def kernel(device, scale):
    """VarPro's learned kernel on 300,000 rows of 10 columns."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((int(300_000 * scale) + N_NEW, 10))
    y = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + 0.1 * rng.standard_normal(len(X))
    yield compare("learned kernel", on_rows(rep.CRVarProRegressor(), X, y), device)


def maps(device, scale):
    """A map of a million curves."""
    yield compare("two decays", curves(int(1_000_000 * scale)), device)


def cifar(device, scale):
    """Kernel and Euclidean VICReg with a new ResNet-18, on 5,000 images of CIFAR-10."""
    data = load("cifar10_5k")
    for name in ("laplacian", None):
        torch.manual_seed(0)
        model = rep.KernelVICRegEmbedder(
            kernel=name,
            encoder=resnet18(pretrained=False),
            input_shape=(3, 32, 32),
            channels_last=True,
            max_epochs=max(int(200 * scale), 1),
            device=device,
            random_state=0,
        )
        start = time.perf_counter()
        score = probe(model.fit_transform(data["X"]), data["y"])
        seconds = time.perf_counter() - start
        yield {"case": f"kernel={name!r}", "GPU, s": seconds, "GPU score": score}


def main():
    usual = estimators, images, pretrained, kernel, maps
    by_name = {case.__name__: case for case in (*usual, cifar)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=", ".join(by_name))
    parser.add_argument("--scale", type=float, default=1.0, help="of each case's size")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - set(by_name):
        parser.error(f"unknown cases {sorted(unknown)}; choose from {list(by_name)}")
    if not torch.cuda.is_available():
        sys.exit(f"torch {torch.__version__} sees no CUDA GPU.")
    threads = f"{torch.get_num_threads()} threads on {os.cpu_count()} cores"
    print(f"torch {torch.__version__}; {torch.cuda.get_device_name(DEVICE)}; {threads}")
    warnings.simplefilter("ignore", UserWarning)  # These fits are short on purpose.
    for case in [by_name[name] for name in arguments.cases] or usual:
        print(f"\n## {case.__name__}: {case.__doc__}\n", flush=True)
        report(list(case(DEVICE, arguments.scale)))


if __name__ == "__main__":
    main()
