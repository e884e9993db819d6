"""The paper's four applications, against projected gradient and other peers."""

import copy
import functools
import time
import warnings

import numpy as np
import torch
from scipy.linalg import convolution_matrix
from sklearn.base import clone
from sklearn.feature_extraction.image import PatchExtractor
from sklearn.linear_model import LogisticRegression, RidgeClassifierCV
from torch import nn

from sklearn_rep import CRVarProClassifier, CRVarProRegressor
from sklearn_rep.varpro import L1Ball, L2Ball, reduced_loss

from .._common import main, table, timed
from .._resnet import MEAN, STD, resnet18
from ..data import load


def _joint_descent(basis, theta, sets, Y, model, steps, n_iter):
    """Run projected gradient on theta and the coefficients; return seconds and losses.

    It starts from the best coefficients for theta, and stops if the loss passes its
    start.
    """
    theta = {name: block.clone().requires_grad_() for name, block in theta.items()}
    clock = time.process_time if torch.get_num_threads() == 1 else time.perf_counter
    coef = reduced_loss(
        basis(theta), Y, model.alpha, fit_intercept=model.fit_intercept
    )[1]
    W = coef.T[: coef.shape[1] - model.fit_intercept].contiguous()
    intercept, curve, start = coef.T[len(W) :].sum(0), [], clock()
    for _ in range(n_iter):
        A = basis(theta)
        with torch.no_grad():
            residual = torch.addmm(intercept, A, W).sub_(Y)
            loss = float(residual.square().sum() + model.alpha * W.square().sum()) / 2
            curve.append((clock() - start, loss))
            if not loss < 1.01 * curve[0][1]:
                break
            gradients = torch.autograd.grad(A, list(theta.values()), residual @ W.T)
            W -= steps[1] * (A.T @ residual + model.alpha * W)
            if model.fit_intercept:
                intercept -= steps[1] * residual.sum(0)
            for (name, block), gradient in zip(theta.items(), gradients, strict=True):
                moved = block - steps[0] * gradient
                block.copy_(sets[name].project(moved) if name in sets else moved)
    return np.array(curve)


def _best_step(run):
    """Return the power of 3 whose short run ends lower than those of its neighbours."""

    @functools.cache
    def gain(power):
        losses = run(3.0**power)[:, 1]
        return losses[0] - losses[-1]

    power = -6
    while not gain(power) > 0:
        power -= 2
    for move in (1, -1):
        while gain(power + move) > gain(power):
            power += move
    return 3.0**power


def _race(name, model, X, Y, basis, theta, n_iter, n_tuning):
    """Time both solvers to the loss that tuned joint projected gradient reaches."""
    dtype = next(iter(theta.values())).dtype
    problem = basis, theta, model.constraint, torch.tensor(Y, dtype=dtype), model
    # Each block gets its own step, which serves the peer far better than a common one.
    # The coefficients' is 1 / L; theta's is tuned.
    A = nn.functional.pad(basis(theta), (0, int(model.fit_intercept)), value=1.0)
    coef_step = 1 / (float(torch.linalg.eigvalsh(A.T @ A)[-1]) + model.alpha)
    step = _best_step(
        lambda step: _joint_descent(*problem, (step, coef_step), n_tuning)
    )
    curve = _joint_descent(*problem, (step, coef_step), n_iter)
    # A step that is stable at first may swing or diverge later.
    while len(curve) < n_iter or curve[-1, 1] > curve[:, 1].min():
        step /= 2
        curve = _joint_descent(*problem, (step, coef_step), n_iter)
    peer_seconds, target = curve[-1, 0], curve[:, 1].min()

    rows = [
        {"solver": "joint", "steps": k + 1, "s": curve[k, 0], "loss": curve[k, 1]}
        for k in (0, n_iter // 10 - 1, n_iter // 2 - 1, n_iter - 1)
    ]
    for solver in ("lbfgs", "frank-wolfe"):
        longest, seconds = timed(
            clone(model).set_params(solver=solver, max_iter=n_iter // 3).fit, X, Y
        )
        fits = [(longest, seconds)]
        if len(reached := np.flatnonzero(longest.history_["loss"] <= target)):
            fits.insert(
                0, timed(clone(longest).set_params(max_iter=int(reached[0])).fit, X, Y)
            )
        rows += [
            {
                "solver": solver,
                "steps": fit.n_iter_,
                "s": s,
                "loss": fit.history_["loss"][-1],
            }
            for fit, s in fits
        ]
    print(name)
    table(
        [
            row
            | {
                "time / joint": row["s"] / peer_seconds,
                "loss / joint": row["loss"] / target,
            }
            for row in rows
        ]
    )


def autoencoder():
    """64 ReLU units with their weights in an L1 ball; the decoder is eliminated."""
    for name in ("mnist10k", "cifar10_5k"):
        X = load(name)["X"] / 255
        X -= X.mean(axis=0)
        torch.manual_seed(0)
        encoder, inputs = (
            nn.Sequential(nn.Linear(X.shape[1], 64), nn.ReLU()),
            torch.tensor(X).float(),
        )
        theta = {key: value.detach() for key, value in encoder.named_parameters()}
        ball = L1Ball(0.25 * float(theta["0.weight"].abs().sum()))
        theta["0.weight"].copy_(ball.project(theta["0.weight"]))
        model = CRVarProRegressor(encoder, constraint={"0.weight": ball}, alpha=1.0)

        def basis(theta, inputs=inputs):
            return nn.functional.linear(inputs, *theta.values()).relu()

        _race(name, model, X, X, basis, theta, n_iter=90, n_tuning=6)


def dictionary():
    """32 atoms of 8 x 8 pixels in an L1 ball, for 10,000 patches."""
    images = load("cifar10_5k")["X"].reshape(-1, 32, 32, 3).mean(axis=3) / 255
    patches = PatchExtractor(
        patch_size=(8, 8), max_patches=2, random_state=0
    ).fit_transform(images)
    Y = patches.reshape(-1, 64).T.copy()
    Y -= Y.mean(axis=0)
    ball = L1Ball(100.0)
    atoms = ball.project(
        torch.tensor(np.random.default_rng(0).normal(size=(64, 32))) / 8
    )
    model = CRVarProRegressor(
        lambda X, theta: theta["atoms"][X[:, 0].long()],
        {"atoms": atoms.numpy()},
        constraint={"atoms": ball},
        alpha=0.1,
        fit_intercept=False,
    )
    X = np.arange(64.0)[:, None]
    _race(
        "cifar10_5k patches",
        model,
        X,
        Y,
        lambda theta: theta["atoms"],
        {"atoms": atoms},
        300,
        20,
    )


def deconvolution():
    """A 9-tap blur in an L2 ball, from 5,600 blurred image rows."""
    rng = np.random.default_rng(0)
    signals = load("fashion10k")["X"][:200].reshape(-1, 28).T / 255
    kernel = np.array([0.1, 0.5, 1.0, 0.8, 0.4, 0.2, 0.4, 0.3, 0.1])
    Y = convolution_matrix(kernel / np.linalg.norm(kernel), 28) @ signals
    Y += 0.01 * rng.normal(size=Y.shape)

    def blur(X, theta):
        lag = X.long() - torch.arange(28)
        return theta["kernel"][lag.clamp(0, 8)] * ((lag >= 0) & (lag < 9))

    X, start = (
        np.arange(36.0)[:, None],
        {"kernel": torch.full((9,), 1 / 3, dtype=torch.float64)},
    )
    model = CRVarProRegressor(
        blur, start, constraint={"kernel": L2Ball(1.0)}, alpha=1e-3, fit_intercept=False
    )
    _race(
        "fashion10k rows",
        model,
        X,
        Y,
        lambda theta: blur(torch.tensor(X), theta),
        start,
        600,
        30,
    )


class LastLayer(nn.Module):
    """ResNet-18's last convolution, as pretrained weights plus a trainable change."""

    def __init__(self, block):
        super().__init__()
        self.conv, self.norm = (
            block.conv2.requires_grad_(False),
            block.bn2.requires_grad_(False),
        )
        self.change = nn.Parameter(torch.zeros_like(self.conv.weight))

    def forward(self, X):
        hidden, shortcut = X.reshape(len(X), 2, 512, 3, 3).unbind(1)
        output = nn.functional.conv2d(hidden, self.conv.weight + self.change, padding=1)
        return (self.norm(output) + shortcut).relu().mean((2, 3))


def _features(layer, X):
    with torch.no_grad():
        return layer(torch.from_numpy(X)).numpy()


def _frozen(head):
    def fit(layer, X, y):
        fitted = clone(head).fit(_features(layer, X), y)
        return lambda X, frozen: fitted.predict(frozen)

    return fit


def _lp_ft(layer, X, y):
    """Fit a linear probe, then fine-tune it and the layer for 20 steps of Adam."""
    probe = LogisticRegression(max_iter=1000).fit(_features(layer, X), y)
    network = nn.Sequential(copy.deepcopy(layer), nn.Linear(512, 10))
    network[1].load_state_dict(
        {"weight": torch.tensor(probe.coef_), "bias": torch.tensor(probe.intercept_)}
    )
    optimizer = torch.optim.Adam(network.parameters(), lr=1e-4)
    for _ in range(20):
        optimizer.zero_grad()
        nn.functional.cross_entropy(
            network(torch.from_numpy(X)), torch.from_numpy(y)
        ).backward()
        optimizer.step()
    return lambda X, frozen: _features(network, X).argmax(axis=1)


def _bilevel(layer, X, y):
    """Train the layer for a query half of the rows, then solve the head on all."""
    alpha = float(clone(_RIDGE).fit(_features(layer, X), y).alpha_)
    ball = L2Ball(0.02 * float(layer.conv.weight.norm()))
    model = CRVarProClassifier(layer, constraint=ball, alpha=alpha, max_iter=3)
    model.fit(X, y, validation_mask=np.arange(len(y)) % 2 == 1)
    model.set_params(theta0=model.theta_, max_iter=0).fit(X, y)
    return lambda X, frozen: model.predict(X)


_RIDGE = RidgeClassifierCV(np.logspace(-1, 4, 11))


def few_shot():
    """10 images a class, 1,000 test images, 3 episodes. Downloads ResNet-18."""
    data, network = load("cifar10_5k"), resnet18(pretrained=True)
    images = torch.tensor(data["X"][:1300] / 255).float().reshape(-1, 32, 32, 3)
    images = ((images - torch.tensor(MEAN)) / torch.tensor(STD)).permute(0, 3, 1, 2)
    block, parts = network.layer4[1], []
    with torch.no_grad():  # Every method starts from the same frozen activations.
        for batch in images.split(50):
            shortcut = network.layer4[0](
                network[:7](nn.functional.interpolate(batch, 96, mode="bilinear"))
            )
            parts.append(
                torch.stack([block.bn1(block.conv1(shortcut)).relu(), shortcut], 1)
            )
    X, y = torch.cat(parts).flatten(1).numpy(), data["y"][:1300].astype(np.int64)
    layer = LastLayer(block).eval()
    frozen = _features(layer, X[300:])
    torch.optim.Adam(layer.parameters())  # The first one imports torch's compiler.
    methods = {
        "CRVarProClassifier": _bilevel,
        "frozen ridge": _frozen(_RIDGE),
        "linear probe": _frozen(LogisticRegression(max_iter=1000)),
        "LP-FT": _lp_ft,
    }
    rows = []
    for name, fit in methods.items():
        runs = []
        for first in (0, 100, 200):
            train = first + np.argsort(y[first : first + 100], kind="stable")
            predict, seconds = timed(fit, layer, X[train], y[train])
            runs.append((np.mean(predict(X[300:], frozen) == y[300:]), seconds))
        rows.append(
            {"method": name}
            | dict(zip(("accuracy", "s"), np.mean(runs, axis=0), strict=True))
        )
    table(rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(autoencoder, dictionary, deconvolution, few_shot)
