"""PMH under simulated nuisances, with its defaults, beside its peers.

Figures are means over three seeds.
"""

from functools import cache

import numpy as np
import torch
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler
from torch.nn.functional import affine_grid, cross_entropy, grid_sample

from sklearn_rep import (
    D2Isotropic,
    D3Augmentation,
    D5Compositional,
    D7Adversarial,
    PMHRobustClassifier,
)

from .._common import main, table, timed
from ..data import load
from ._results import SEEDS, Results, linear_classifiers, plain, skada_features

_COSINES = np.cos(np.pi * np.arange(3)[:, None] * (np.arange(28) + 0.5) / 28)
_PATTERNS = np.einsum("ai,bj->abij", _COSINES, _COSINES).reshape(9, 784)


@cache
def mnist(seed):
    """Return 6,000 training and 4,000 test images with pixels in [0, 1]."""
    data = load("mnist10k")
    train, test = np.split(np.random.default_rng(seed).permutation(10_000), [6000])
    X, y = data["X"] / 255, data["y"]
    return X[train], y[train], X[test], y[test]


@cache
def plain_on_mnist(seed):
    return timed(plain(seed).fit, *mnist(seed)[:2])


@cache
def linear_on_mnist(seed):
    return linear_classifiers(*mnist(seed)[:2])


def turn(X, rng):
    """Turn each image by up to 0.6 radians, and move it by up to a tenth."""
    angle = rng.uniform(-0.6, 0.6, len(X))
    across, down = rng.uniform(-0.2, 0.2, (2, len(X)))  # The grid spans -1 to 1.
    cos, sin = np.cos(angle), np.sin(angle)
    maps = np.stack([cos, -sin, across, sin, cos, down], axis=1).reshape(-1, 2, 3)
    images = torch.from_numpy(X).float().view(-1, 1, 28, 28)
    grid = affine_grid(
        torch.from_numpy(maps).float(), images.shape, align_corners=False
    )
    return grid_sample(images, grid, align_corners=False).flatten(1).double().numpy()


def add_lighting(X, rng):
    return X + rng.normal(0, 0.3, (len(X), 9)) @ _PATTERNS


def add_noise(X, rng):
    return X + rng.normal(0, 0.5, X.shape)


def _on_images(nuisance, models):
    """Score `models(seed)` and the peers on clean and on shifted mnist10k."""
    results = Results()
    for seed in SEEDS:
        X, y, X_test, y_test = mnist(seed)
        rng = np.random.default_rng(100 + seed)
        X_shifted = nuisance(X_test, rng)
        fits = {"plain": plain_on_mnist(seed)}
        fits |= {name: timed(m.fit, X, y) for name, m in models(seed).items()}
        copies = np.vstack([X, nuisance(X, rng), nuisance(X, rng)]), np.tile(y, 3)
        fits["augmented rows"] = timed(plain(seed).fit, *copies)
        for name, (model, seconds) in fits.items():
            clean, shifted = (model.score(Z, y_test) for Z in (X_test, X_shifted))
            results.add(name, clean=clean, shifted=shifted, seconds=seconds)
        for name, model in linear_on_mnist(seed).items():
            clean, shifted = (model.score(Z, y_test) for Z in (X_test, X_shifted))
            results.add(name, clean=clean, shifted=shifted)
        for name, source, target in skada_features(X, nuisance(X, rng)):
            model = plain(seed).fit(source, y)
            clean, shifted = (
                model.score(target(Z), y_test) for Z in (X_test, X_shifted)
            )
            results.add(name, clean=clean, shifted=shifted)
    results.show()


def lighting():
    """D3: accuracy on mnist10k under smooth lighting."""

    def models(seed):
        sigma = D3Augmentation(add_lighting)
        return {"MLPClassifier": MLPClassifier(random_state=seed)} | {
            control or "matched": PMHRobustClassifier(
                sigma, control=control, random_state=seed
            )
            for control in (None, "isotropic", "wrong", "signal")
        }

    _on_images(add_lighting, models)


def turned():
    """D3: accuracy on mnist10k, turned and moved."""
    _on_images(
        turn,
        lambda seed: {
            "D3": PMHRobustClassifier(D3Augmentation(turn), random_state=seed),
            "D3, adaptive=False": PMHRobustClassifier(
                D3Augmentation(turn, adaptive=False), random_state=seed
            ),
        },
    )


def noise():
    """D2: accuracy on mnist10k under white noise of deviation 0.5."""
    _on_images(
        add_noise,
        lambda seed: {
            "D2, noise_std=0.5": PMHRobustClassifier(
                D2Isotropic(0.5), random_state=seed
            ),
            "D2, default": PMHRobustClassifier(random_state=seed),
        },
    )


def _satimage():
    data = load("satimage")
    X = StandardScaler().fit(data["X"][:4435]).transform(data["X"])
    return X[:4435], data["y"][:4435], X[4435:], data["y"][4435:]


def _show_recovery(results, unharmed):
    """Show how much of plain training's loss from `unharmed` each row wins back."""
    floor = np.mean(results["plain"]["shifted"])
    for name, figures in results.items():
        gain = np.mean(figures["shifted"]) - floor
        results.add(name, recovered=gain / (unharmed - floor))
    results.show()


def columns():
    """D5: satimage plus six columns that tell the class in training and not after."""
    X, y, X_test, y_test = _satimage()
    results, dropped = Results(), "plain, without the columns"
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        hint, stale = (
            2 * np.eye(6)[labels] + rng.normal(0, 0.3, (len(labels), 6))
            for labels in (y, rng.permutation(y_test))
        )
        rows, shifted = np.c_[X, hint], np.c_[X_test, stale]
        shuffled = np.c_[X, rng.permutation(hint)]
        ours = PMHRobustClassifier(D5Compositional(range(36, 42)), random_state=seed)
        models = {
            "plain": plain(seed).fit(rows, y),
            "PMH": ours.fit(rows, y),
            "augmented rows": plain(seed).fit(np.vstack([rows, shuffled]), np.r_[y, y]),
        } | linear_classifiers(rows, y)
        for name, model in models.items():
            results.add(name, shifted=model.score(shifted, y_test))
        results.add(dropped, shifted=plain(seed).fit(X, y).score(X_test, y_test))
    _show_recovery(results, np.mean(results[dropped]["shifted"]))


def sequences():
    """D6: 500 satimage rows, read 8 times by drifting sensors; tested at step 400."""
    print("Three random patterns over the 36 sensors drift:\n")
    _drifting(lambda rng: rng.normal(0, 0.5, (3, 36)))
    print("Three of the four spectral bands drift, whose levels also tell the class:\n")
    _drifting(lambda rng: np.tile(np.eye(4), 9)[rng.permutation(4)[:3]])


def _drifting(draw_patterns):
    X, y, X_test, y_test = _satimage()
    results = Results()
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        things, group = rng.permutation(len(X))[:500], np.repeat(np.arange(500), 8)
        patterns = draw_patterns(rng)
        walk = rng.normal(0, 0.05, (500, 8, 3)).cumsum(axis=1).reshape(-1, 3) @ patterns
        rows = X[things][group] + walk + rng.normal(0, 0.01, walk.shape)
        labels = y[things][group]
        shifted = X_test + rng.normal(0, 0.05 * 400**0.5, (len(X_test), 3)) @ patterns
        steps = np.diff(rows.reshape(500, 8, -1), axis=1).reshape(-1, 36)
        moved = rows + 8**0.5 * steps[rng.integers(len(steps), size=len(rows))]
        models = {
            "plain": plain(seed).fit(rows, labels),
            "PMH": PMHRobustClassifier("D6", random_state=seed).fit(
                rows, labels, sample_group=group
            ),
            "augmented rows": plain(seed).fit(
                np.r_[rows, moved], np.r_[labels, labels]
            ),
        } | linear_classifiers(rows, labels)
        for name, model in models.items():
            scores = (model.score(Z, y_test) for Z in (X_test, shifted))
            results.add(name, **dict(zip(("clean", "shifted"), scores, strict=True)))
    _show_recovery(results, np.mean(results["plain"]["clean"]))


def attack(network, x, y, steps, generator):
    """Projected gradient ascent within 0.1 of x and in [0, 1], from a random start."""
    low, high = (x - 0.1).clamp(min=0), (x + 0.1).clamp(max=1)
    x = low + (high - low) * torch.rand(x.shape, generator=generator)
    for _ in range(steps):
        loss = cross_entropy(network(x.requires_grad_()).double(), y, reduction="sum")
        x = x.detach() + 0.25 / steps * torch.autograd.grad(loss, x)[0].sign()
        x = x.clamp(low, high)
    return x


def _adversarial_training(X, y, seed, n_steps=1550):
    """Train the same network on 5-step attacks of each batch."""
    network = plain(seed, max_epochs=1, early_stopping=False).fit(X, y).get_network()
    x, y = torch.tensor(X, dtype=torch.float32), torch.tensor(y).long()
    generator = torch.Generator().manual_seed(seed)
    optimizer = torch.optim.AdamW(
        network.parameters(), 0.003, weight_decay=0.1, fused=True
    )
    rate = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, n_steps)
    for rows in torch.randint(len(x), (n_steps, 128), generator=generator):
        batch = attack(network, x[rows], y[rows], 5, generator)
        optimizer.zero_grad()
        cross_entropy(network(batch), y[rows]).backward()
        optimizer.step()
        rate.step()
    return network


def _as_layer(model):
    weight, bias = (torch.tensor(a).float() for a in (model.coef_, model.intercept_))
    return lambda x: x @ weight.T + bias


def adversarial():
    """D7: accuracy on 1,000 mnist10k images under a 40-step attack, L-infinity 0.1."""
    results = Results()
    for seed in SEEDS:
        X, y, X_test, y_test = mnist(seed)
        models = {
            "D7": {"sigma": D7Adversarial(0.1)},
            "D7, adaptive=False": {"sigma": D7Adversarial(0.1, adaptive=False)},
            "isotropic": {"sigma": D2Isotropic(0.1)},  # The control of the first row.
        }
        fits = {"plain": plain_on_mnist(seed)} | {
            name: timed(PMHRobustClassifier(random_state=seed, **params).fit, X, y)
            for name, params in models.items()
        }
        networks = {name: (m.get_network(), time) for name, (m, time) in fits.items()}
        networks["adversarial training"] = timed(_adversarial_training, X, y, seed)
        for name, model in linear_on_mnist(seed).items():
            networks[name] = _as_layer(model), None
        x = torch.tensor(X_test[:1000], dtype=torch.float32)
        labels = torch.tensor(y_test[:1000]).long()
        for name, (network, seconds) in networks.items():
            attacked = attack(network, x, labels, 40, torch.Generator().manual_seed(0))
            clean, robust = (
                (network(z).argmax(dim=1) == labels).double().mean()
                for z in (x, attacked)
            )
            results.add(name, clean=clean, attacked=robust)
            if seconds:
                results.add(name, seconds=seconds)
    results.show()


def cost():
    """The time of a penalised step over a plain one."""
    X, y = mnist(0)[:2]
    table_rows = _satimage()[:2]

    def step_time(X, y, **params):
        """Return the time of 6 more epochs, which leaves out what a fit does once."""
        params = {"strength": 1, "early_stopping": False} | params
        models = (PMHRobustClassifier(max_epochs=n, **params) for n in (1, 7))
        short, long = (timed(model.fit, X, y)[1] for model in models)
        return long - short

    cases = {
        "784 columns, rank 9": (X, y, {"sigma": _PATTERNS.T @ _PATTERNS}),
        "784 columns, isotropic": (X, y, {}),
        "784 columns, isotropic, on layers": (X, y, {"penalty_on": "layers"}),
        "36 columns, rank 1": (*table_rows, {"sigma": D3Augmentation("offset")}),
        "36 columns, isotropic": (*table_rows, {}),
    }
    rows = []
    for name, (Z, labels, params) in cases.items():
        ratios = [
            step_time(Z, labels, **params) / step_time(Z, labels, strength=0)
            for _ in SEEDS
        ]
        rows.append({"case": name, "penalised / plain": np.median(ratios)})
    table(rows)


def wide():
    """A fit on 100,000 columns, where Sigma as a matrix would take 80 GB."""
    rng = np.random.default_rng(0)
    labels = np.arange(400) % 2
    X = rng.standard_normal((400, 100_000), dtype=np.float32)
    X += 0.2 * labels[:, None] * (np.arange(100_000) % 2)
    model = PMHRobustClassifier(
        D3Augmentation("offset"),
        hidden_layer_sizes=(16,),
        random_state=0,
    )
    seconds = timed(model.fit, X[:200], labels[:200])[1]
    shifted = model.score(X[200:] + rng.normal(size=(200, 1)), labels[200:])
    table([{"case": "200 x 100,000, D3", "shifted": shifted, "seconds": seconds}])


if __name__ == "__main__":
    main(
        lighting,
        turned,
        noise,
        columns,
        sequences,
        adversarial,
        cost,
        wide,
    )
