"""What each rank does in `test_data_parallel`: `python -m tests.contract.ranks ...`."""

import sys
import time
import warnings
from pathlib import Path

import joblib
import numpy as np
import torch
from sklearn.base import clone
from skorch.callbacks import Callback
from torch import distributed, nn

import sklearn_rep as rep

from ..core.toy import Autoencoder
from .cases import make_data, outputs, quick


def module(seed=0, dropout=0.0):
    torch.manual_seed(seed)
    layers = nn.Linear(6, 8), nn.BatchNorm1d(8), nn.Tanh(), nn.Dropout(dropout)
    return nn.Sequential(*layers, nn.Linear(8, 5), nn.LayerNorm(5))


CNN = {"encoder": "cnn", "input_shape": (1, 2, 3)}
CASES = {
    "DDCL": rep.DDCLClusterer(3),
    "DDCL on views": rep.DDCLClusterer(3, **CNN),
    "Deep LDA": rep.DeepLDATransformer(encoder=module()),
    "Deep LDA with a gate": rep.DeepLDATransformer(
        encoder="mlp", n_features_to_select=3
    ),
    "VICReg": rep.KernelVICRegEmbedder(),
    "VICReg on views": rep.KernelVICRegEmbedder(**CNN),
    "PMH": rep.PMHRobustClassifier(rep.D5Compositional([0]), warmup=0),
    "PMH, plain": rep.PMHRobustRegressor(strength=0, encoder=module()),
    "PMH on layers": rep.PMHRobustClassifier(
        ["D2", rep.D3Augmentation("gain")],
        encoder=module(),
        penalty_on="layers",
        strength=100,
        warmup=0,
    ),
}


def frozen_module():
    network = module()
    network[0].requires_grad_(False)
    return network


# Weights, held-out rows, two phases and a cached layer. The second only gets worse.
HELD_OUT = {
    "learning": Autoencoder(
        frozen_module(),
        max_epochs=12,
        learning_rate=0.02,
        phases=[{"decoder": 1}, {"encoder": 0.5, "decoder": 1}],
        n_held_out=15,
        patience=2,
    ),
    "worsening": Autoencoder(learning_rate=10, n_held_out=15, patience=2),
}


def validated(estimator):
    """Return the fitted outputs and the history."""
    X, _ = data(estimator)
    model = clone(estimator).fit(X, sample_weight=np.arange(len(X)) % 4)
    return outputs(model, X), model.history_


class FirstGradient(Callback):
    values = None

    def on_grad_computed(self, net, named_parameters, **_):
        if FirstGradient.values is None:
            gradients = [
                p.grad.flatten() for _, p in named_parameters if p.requires_grad
            ]
            FirstGradient.values = torch.cat(gradients).cpu().numpy()


class Fails(Callback):
    def on_batch_end(self, net, **_):
        if distributed.get_rank() == 1 and len(net.history) == 2:
            raise OSError("the disk is full")


def data(estimator):
    X, y = make_data(estimator, 47)  # which no number of ranks divides
    return X + np.random.default_rng(0).random(X.shape), y


def trained(estimator, **params):
    """Return the first step's gradient, the fitted outputs and the history."""
    FirstGradient.values = None
    X, y = data(estimator)
    model = quick(estimator, callbacks=[FirstGradient()], **params).fit(X, y)
    return FirstGradient.values, outputs(model, X), model.history_


def error_of(estimator, X, y):
    try:
        with rep.data_parallel():
            estimator.fit(X, y)
    except (OSError, RuntimeError, ValueError) as error:
        return error  # It stays alive, with its traceback.
    return None


def main(rank, size, folder):
    warnings.simplefilter("ignore")
    address = (folder / "store").as_uri()
    distributed.init_process_group("gloo", address, rank=rank, world_size=size)
    with rep.data_parallel():
        results = {name: trained(estimator) for name, estimator in CASES.items()}
        results |= {name: validated(model) for name, model in HELD_OUT.items()}
        paced = rep.DDCLClusterer(3)
        results["paced"] = trained(paced, max_epochs="auto")
        unseeded = rep.PMHRobustClassifier("D7", encoder=module(rank, dropout=0.3))
        results["unseeded"] = trained(unseeded, random_state=None)

    model = quick(rep.PMHRobustClassifier())
    X, y = data(model)
    errors = {
        "in a step": error_of(quick(model, callbacks=[Fails()]), X, y),
        "before training": error_of(model, X * (np.inf if rank == 1 else 1), y),
        "other rows": error_of(model, *(np.array_split(a, size)[rank] for a in (X, y))),
        "other labels": error_of(model, X, np.roll(y, rank)),
        "other seeds": error_of(quick(model, random_state=rank), X, y),
        "none": error_of(model, X, y),
    }
    results["errors"] = {name: repr(error) for name, error in errors.items()}
    joblib.dump(results, folder / f"{rank}.joblib")
    while len(list(folder.glob("*.joblib"))) < size:  # No rank is told by an exit.
        time.sleep(0.05)
    distributed.destroy_process_group()


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), Path(sys.argv[3]))
