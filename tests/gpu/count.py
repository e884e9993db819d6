"""Print how often some fits make the host wait: `python -m tests.gpu.count`."""

import warnings
from functools import partial

import numpy as np
from tabulate import tabulate

import sklearn_rep as rep

from . import curves
from .pretend import pretending

EPOCHS = {"max_epochs": 5}
ON_A_TABLE = {
    "VarPro, learned kernel": rep.CRVarProRegressor(),
    "VarPro, hidden layer": rep.CRVarProRegressor(n_hidden=16, max_iter=50),
    "DDCL": rep.DDCLClusterer(**EPOCHS),
    "Kernel VICReg": rep.KernelVICRegEmbedder(**EPOCHS),
    "Deep LDA": rep.DeepLDATransformer(),
    "Deep LDA, mlp": rep.DeepLDATransformer(encoder="mlp", **EPOCHS),
    "PMH": rep.PMHRobustClassifier(**EPOCHS),
}


def fits():
    for name in curves.CASES:
        for n_curves in (3, 500):
            yield name, n_curves, partial(curves.fit_curves, name, n_curves, "lazy")
    X = np.random.default_rng(0).normal(size=(2000, 10))
    y = (X[:, 0] + X[:, 1] ** 2 > 1) * 1 + (X[:, 2] > 1)
    for name, model in ON_A_TABLE.items():
        model.set_params(device="lazy", random_state=0)
        yield name, len(X), partial(model.fit, X, y)


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    rows = []
    for name, size, fit in fits():
        with pretending() as card:
            fit()
        rows.append([name, size, card.n_reads, card.n_blocking_copies, card.n_looped])
    print(tabulate(rows, ["fit", "size", "reads", "blocking copies", "QR"], "tsv"))
