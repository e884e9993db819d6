"""A pretrained ResNet-18 as the encoder, against its own frozen features.

It downloads ``timm/resnet18.a1_in1k``.
"""

import numpy as np
import torch
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.linear_model import RidgeClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, normalize

import sklearn_rep as rep

from .._common import main, table, timed
from .._resnet import as_encoder
from .._scores import matched
from ..data import load

SIDE, N_TRAIN = 64, 3000


def probe(features, y):
    """Return the test accuracy of a ridge classifier on the training rows' features."""
    model = make_pipeline(StandardScaler(), RidgeClassifierCV(np.logspace(0, 5, 11)))
    model.fit(features[:N_TRAIN], y[:N_TRAIN])
    return model.score(features[N_TRAIN:], y[N_TRAIN:])


@torch.no_grad()
def frozen_features(X):
    settings = as_encoder(SIDE)
    mean, std = settings["input_scaling"]
    images = torch.tensor((X.reshape(-1, 32, 32, 3) - mean) / std).float()
    parts = images.permute(0, 3, 1, 2).split(100)
    return torch.cat([settings["encoder"](part) for part in parts]).numpy()


def tuned(model, X, y, **params):
    """Return the test accuracy after three epochs, and their time."""
    model.set_params(max_epochs=3, random_state=0, **params)
    seconds = timed(model.fit, X[:N_TRAIN], y[:N_TRAIN])[1]
    if isinstance(model, rep.DDCLClusterer):
        return matched(y[N_TRAIN:], model.predict(X[N_TRAIN:])), seconds
    if isinstance(model, rep.KernelVICRegEmbedder):
        return probe(model.transform(X), y), seconds
    return model.score(X[N_TRAIN:], y[N_TRAIN:]), seconds


def cifar():
    """cifar10_5k at 64 x 64: 3,000 images to train for three epochs, 2,000 to test."""
    data = load("cifar10_5k")
    X, y = data["X"], data["y"]
    features, seconds = timed(frozen_features, X)
    unit = normalize(features)
    clusterers = (
        KMeans(10, n_init=10, random_state=0),
        rep.DDCLClusterer(10, random_state=0),
    )
    k_means, ddcl = (
        matched(y[N_TRAIN:], c.fit(unit[:N_TRAIN]).predict(unit[N_TRAIN:]))
        for c in clusterers
    )
    rows = [
        {
            "model": "frozen, ridge classifier",
            "accuracy": probe(features, y),
            "s": seconds,
        },
        {"model": "frozen, KMeans", "accuracy": k_means},
        {"model": "frozen, DDCLClusterer", "accuracy": ddcl},
    ]
    for model in (
        rep.PMHRobustClassifier(batch_size=64),
        rep.DeepLDATransformer(batch_size=128),
        rep.KernelVICRegEmbedder(),
        rep.DDCLClusterer(10),
    ):
        accuracy, seconds = tuned(model, X, y, **as_encoder(SIDE))
        rows.append({"model": type(model).__name__, "accuracy": accuracy, "s": seconds})
        print(rows[-1], flush=True)
    table(rows)


def last_stage():
    """Tuning only the last stage on 1,000 images: the seconds of 1 and of 10 epochs."""
    data = load("cifar10_5k")
    X, y = data["X"][:1000], data["y"][:1000]
    settings = as_encoder(SIDE, True) | {"learning_rate": 1e-4, "random_state": 0}
    settings["warm_start"] = True  # or else the unsupervised ones would not tune
    settings["encoder"][:-3].requires_grad_(False)
    rows = []
    for model in (
        rep.PMHRobustClassifier(strength=0),
        rep.DeepLDATransformer(),
        rep.KernelVICRegEmbedder(augmentation="neighbors"),
        rep.DDCLClusterer(10, augmentation=None),
    ):
        row = {"model": type(model).__name__}
        for n in (1, 10):
            new = clone(model).set_params(max_epochs=n, **settings)
            row[f"{n} epoch(s), s"] = timed(new.fit, X, y)[1]
        rows.append(row)
    table(rows)


if __name__ == "__main__":
    main(cifar, last_stage)
