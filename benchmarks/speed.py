"""Overheads and small fits, as ratios to a peer in the same run."""

import compileall
import subprocess
import sys
import time
import warnings

import numpy as np
import torch
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier
from torch import nn

import sklearn_rep
from sklearn_rep import DeepLDATransformer, PMHRobustClassifier

from ._common import main, table, timed
from ._five import fit, five, generate
from .data import load

HIDDEN, BATCH = (256, 256), 256


def best(function, *args, repeats=3):
    return min(timed(function, *args)[1] for _ in range(repeats))


def plain(n_epochs, device="cpu"):
    """Return a single network with nothing added to it."""
    layers = [nn.LazyLinear(HIDDEN[0]), nn.ReLU(), nn.Linear(*HIDDEN), nn.ReLU()]
    return PMHRobustClassifier(
        strength=0,
        encoder=nn.Sequential(*layers),
        early_stopping=False,
        batch_size=BATCH,
        max_epochs=n_epochs,
        device=device,
        random_state=0,
    )


def bare_loop(X, y, n_epochs, device):
    """Train the same network as `plain` in the shortest fast torch loop."""
    X, y = torch.tensor(X, device=device), torch.tensor(y, device=device)
    network = nn.Sequential(
        nn.Linear(X.shape[1], HIDDEN[0]),
        nn.ReLU(),
        nn.Linear(*HIDDEN),
        nn.ReLU(),
        nn.Linear(HIDDEN[1], 10),
    ).to(device)
    optimizer = torch.optim.AdamW(network.parameters(), fused=True)
    for _ in range(n_epochs):
        for batch in torch.randperm(len(X), device=device).split(BATCH):
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(network(X[batch]), y[batch])
            loss.backward()
            optimizer.step()
    return loss.item()


def step(device="cpu"):
    """A step of plain training against a bare torch loop: 6 epochs less 1, in turns."""
    X, y, _ = generate(40 * BATCH, seed=0)
    runs = [
        lambda n: plain(n, device).fit(X, y),
        lambda n: bare_loop(X, y, n, device),
    ]
    turns = [[timed(run, 6)[1] - timed(run, 1)[1] for run in runs] for _ in range(16)]
    ours, bare = np.transpose(turns[1:]) / 200 * 1e3
    low, high = np.percentile(ours / bare, [25, 75])
    row = {"ms a step": ours.mean(), "bare loop": bare.mean()}
    row["ratio"] = ours.mean() / bare.mean()
    table([row | {"quartiles of the turns' ratios": f"{low:.2f} to {high:.2f}"}])


def mlp():
    """Plain training against `MLPClassifier`: mnist10k, 10 epochs."""
    data = load("mnist10k")
    rows = []
    for dtype in (np.float64, np.float32):
        X, y = (data["X"] / 255).astype(dtype), data["y"]
        peer = MLPClassifier(HIDDEN, batch_size=BATCH, max_iter=10, random_state=0)
        models = plain(10), peer
        ours, theirs = (best(m.fit, X[:8000], y[:8000], repeats=2) for m in models)
        scores = [m.score(X[8000:], y[8000:]) for m in models]
        rows.append(
            {
                "X": dtype.__name__,
                "s": ours,
                "time ratio": ours / theirs,
                "accuracy": scores[0],
                "MLPClassifier's": scores[1],
            }
        )
    table(rows)


def wide_sparse():
    """An epoch on 10,000 x 30,000 values at 0.2% density, against `MLPClassifier`."""
    rng = np.random.default_rng(0)
    X = sparse.random(10_000, 30_000, 0.002, "csr", random_state=rng)
    y = (X @ rng.normal(size=(30_000, 5))).argmax(axis=1)
    rows = []
    for dtype in (np.float64, np.float32):
        data = X.astype(dtype), y
        for ours in (PMHRobustClassifier(), DeepLDATransformer(encoder="mlp")):
            sizes = (128, 128)
            ours.set_params(hidden_layer_sizes=sizes, max_epochs=1, random_state=0)
            ours.set_params(early_stopping=False)
            peer = MLPClassifier(sizes, batch_size=ours.batch_size, max_iter=1)
            own, theirs = (best(m.fit, *data, repeats=2) for m in (ours, peer))
            name = type(ours).__name__
            rows.append(
                {
                    "estimator": name,
                    "X": dtype.__name__,
                    "s": own,
                    "ratio": own / theirs,
                }
            )
    table(rows)


def small():
    """A default fit on 200 digits, and one row's output, against `MLPClassifier`."""
    X, y = (array[:200] for array in load_digits(return_X_y=True))

    def milliseconds(method):
        return best(lambda: [method(X[:1]) for _ in range(1000)])

    peer = MLPClassifier(random_state=0)
    peer_fit, peer_row = best(peer.fit, X, y, repeats=2), milliseconds(peer.predict)
    rows = []
    for name, model in five().items():
        seconds = best(fit, clone(model), X, y, y.astype(float), repeats=2)
        fit(model, X, y, y.astype(float))
        methods = [
            getattr(model, m) for m in ("predict", "transform") if hasattr(model, m)
        ]
        row = max(map(milliseconds, methods))
        rows.append(
            {
                "estimator": name,
                "fit, s": seconds,
                "fit ratio": seconds / peer_fit,
                "one row, ms": row,
                "one row ratio": row / peer_row,
            }
        )
    table(rows)


def imports():
    """`import sklearn_rep` against importing torch, scikit-learn and skorch."""
    compileall.compile_dir(sklearn_rep.__path__[0], quiet=1)  # as pip does on install
    seconds = np.empty((5, 2))
    for repeat, column in np.ndindex(seconds.shape):
        modules = ("sklearn_rep", "torch, sklearn, skorch")[column]
        start = time.perf_counter()
        subprocess.run([sys.executable, "-c", f"import {modules}"], check=True)
        seconds[repeat, column] = time.perf_counter() - start
    ours, theirs = seconds.min(axis=0)
    table([{"s": ours, "dependencies": theirs, "ratio": ours / theirs}])


if __name__ == "__main__":
    warnings.simplefilter("ignore", ConvergenceWarning)  # MLPClassifier's, by design
    main(step, mlp, wide_sparse, small, imports)
