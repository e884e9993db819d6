"""PMH under each kind of nuisance, with its defaults, beside its peers.

Run ``python -m benchmarks.pmh [case ...]``. Figures are means over three seeds.
"""

import itertools
import warnings
from collections import defaultdict
from functools import cache

import numpy as np
import torch
from skada import CORALAdapter, SubspaceAlignmentAdapter
from sklearn.linear_model import RidgeCV
from sklearn.metrics import r2_score
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler, normalize
from torch.nn.functional import cross_entropy

from sklearn_rep import (
    D2Isotropic,
    D3Augmentation,
    D5Compositional,
    D7Adversarial,
    PMHRobustClassifier,
    PMHRobustRegressor,
)
from sklearn_rep.pmh import NuisanceAdapter

from ._common import load, main, table, timed

SEEDS = range(3)
_COSINES = np.cos(np.pi * np.arange(3)[:, None] * (np.arange(28) + 0.5) / 28)
_PATTERNS = np.einsum("ai,bj->abij", _COSINES, _COSINES).reshape(9, 784)


class Results(defaultdict):
    """Figures by row and column, shown as their means."""

    def __init__(self):
        super().__init__(lambda: defaultdict(list))

    def add(self, row, **figures):
        for name, value in figures.items():
            self[row][name.replace("_", " ")].append(value)

    def show(self, heading="method"):
        table(
            [
                {heading: row} | {name: np.mean(v) for name, v in figures.items()}
                for row, figures in self.items()
            ]
        )


def plain(seed, **params):
    return PMHRobustClassifier(strength=0, random_state=seed, **params)


def stacked(X, y, X_target):
    """Return source and unlabelled target rows as X, y and sample_domain."""
    domain = np.repeat([1, -1], [len(X), len(X_target)])
    return np.vstack([X, X_target]), np.r_[y, np.full(len(X_target), -1)], domain


def skada_features(X, X_target):
    """Yield each of skada's adapters by name, with the source rows and a target map."""
    rows, _, domain = stacked(X, np.zeros(len(X)), X_target)
    adapters = {
        "CORAL": CORALAdapter(),
        "subspace alignment": SubspaceAlignmentAdapter(
            min(100, X.shape[1] // 4, len(X_target)), random_state=0
        ),
    }
    for name, adapter in adapters.items():
        source = adapter.fit_transform(rows, sample_domain=domain)[: len(X)]

        def target(new, adapter=adapter):
            return adapter.transform(new, sample_domain=np.full(len(new), -1))

        yield name, source, target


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
        # Two changed copies of each row, and twice the steps of the other networks.
        copies = np.vstack([X, nuisance(X, rng), nuisance(X, rng)]), np.tile(y, 3)
        fits["augmented rows"] = timed(plain(seed, max_epochs=22).fit, *copies)
        for name, (model, seconds) in fits.items():
            clean, shifted = (model.score(Z, y_test) for Z in (X_test, X_shifted))
            results.add(name, clean=clean, shifted=shifted, seconds=seconds)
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


def _ridge():
    return RidgeCV(np.logspace(-8, 2, 41), alpha_per_target=True)


def _direct_standardisation(old, new):
    """Return the least-squares affine map from the new instrument to the old."""
    matrix = np.linalg.pinv(new - new.mean(axis=0), 1e-10) @ (old - old.mean(axis=0))
    return lambda X: (X - new.mean(axis=0)) @ matrix + old.mean(axis=0)


def corn():
    """D4 with 20 pairs: R^2 on the new instrument, over six moves and four targets."""
    data, results = load("corn"), Results()
    spectra, targets = data["X"].reshape(3, 80, -1), data["y"][:80]
    for seed, (old, new) in itertools.product(
        SEEDS, itertools.permutations(range(3), 2)
    ):
        train, test = np.split(np.random.default_rng(seed).permutation(80), [55])
        X, y, X_pairs = spectra[old, train], targets[train], spectra[new, train[:20]]
        X_test, rows = spectra[new, test], np.vstack([X, X_pairs])
        known = np.vstack([y, np.full((20, 4), np.nan)])
        metadata = np.repeat([0, -1], [55, 20]), np.r_[:55, :20]
        ours = PMHRobustRegressor("D4", encoder="linear").fit(rows, known, *metadata)
        adapter = NuisanceAdapter(_ridge(), "D4").fit(rows, known, *metadata)
        ridge = _ridge().fit(X, y)
        pooled = _ridge().fit(rows, np.vstack([y, y[:20]]))
        standardise = _direct_standardisation(X[:20], X_pairs)
        predictions = {
            "ridge, on the first instrument": ridge.predict(spectra[old, test]),
            "ridge": ridge.predict(X_test),
            "PMH, linear": ours.predict(X_test),
            "NuisanceAdapter(ridge)": adapter.predict(X_test),
            "ridge, pairs added as rows": pooled.predict(X_test),
            "direct standardisation": ridge.predict(standardise(X_test)),
        }
        for name, source, target in skada_features(X, X_pairs):
            predictions[name] = _ridge().fit(source, y).predict(target(X_test))
        for name, predicted in predictions.items():
            results.add(name, R2=r2_score(targets[test], predicted))
    results.show()


def _domain_sets():
    """Yield each data set with domains: its name, X, y and the domain of each row."""
    for name in ("office_caltech_surf", "office_caltech_googlenet", "gas_drift"):
        data = load(name)
        X = normalize(data["X"], "l1") if name.endswith("surf") else data["X"]
        yield name, X, data["y"], data["domain"]


def unlabelled():
    """D4 with an unlabelled target: all moves of Office-Caltech, gas batch to batch."""
    results = Results()
    for name, X_all, y_all, domain in _domain_sets():
        domains = np.unique(domain)
        in_time = name == "gas_drift"
        moves = (
            itertools.pairwise(domains)
            if in_time
            else itertools.permutations(domains, 2)
        )
        for old, new in moves:
            scaler = StandardScaler().fit(X_all[np.isin(domain, [old, new])])
            X, X_new = (scaler.transform(X_all[domain == d]) for d in (old, new))
            y, y_new = y_all[domain == old], y_all[domain == new]
            peers = {n: (Z, to(X_new)) for n, Z, to in skada_features(X, X_new)}
            for seed in SEEDS:
                ours = PMHRobustClassifier("D4", random_state=seed)
                scores = {"PMH": ours.fit(*stacked(X, y, X_new)).score(X_new, y_new)}
                for peer, (Z, Z_new) in ({"plain": (X, X_new)} | peers).items():
                    scores[peer] = plain(seed).fit(Z, y).score(Z_new, y_new)
                results.add(name, **scores)
    results.show("data")


def left_out():
    """D1: accuracy on each domain in turn, trained on all the others."""
    results = Results()
    for name, X_all, y, domain in _domain_sets():
        for new, seed in itertools.product(np.unique(domain), SEEDS):
            train, test = domain != new, domain == new
            X = StandardScaler().fit(X_all[train]).transform(X_all)
            pooled = plain(seed).fit(X[train], y[train]).score(X[test], y[test])
            with warnings.catch_warnings(action="ignore"):  # The gap is reported.
                model = PMHRobustClassifier("D1", random_state=seed)
                model.fit(X[train], y[train], sample_domain=domain[train])
            score, sigma = model.score(X[test], y[test]), model.sigma_
            results.add(name, pooled=pooled, PMH=score, gain=score - pooled)
            results.add(name, rank=sigma.n_components_, eigengap=sigma.eigengap_)
    results.show("data")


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
        }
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
        }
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
    """Train the same network, for as many steps, on 5-step attacks of each batch."""
    network = plain(seed, max_epochs=1).fit(X, y).get_network()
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
        x = torch.tensor(X_test[:1000], dtype=torch.float32)
        labels = torch.tensor(y_test[:1000]).long()
        for name, (network, seconds) in networks.items():
            attacked = attack(network, x, labels, 40, torch.Generator().manual_seed(0))
            clean, robust = (
                (network(z).argmax(dim=1) == labels).double().mean()
                for z in (x, attacked)
            )
            results.add(name, clean=clean, attacked=robust, seconds=seconds)
    results.show()


def cost():
    """The time of a penalised step over a plain one."""
    X, y = mnist(0)[:2]
    table_rows = _satimage()[:2]

    def step_time(X, y, **params):
        """Return the time of 6 more epochs, which leaves out what a fit does once."""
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
        noise,
        corn,
        unlabelled,
        left_out,
        columns,
        sequences,
        adversarial,
        cost,
        wide,
    )
