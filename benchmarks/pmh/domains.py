"""PMH between real domains, and where nothing shifts, with its defaults.

Figures are means over three seeds.
"""

import itertools
import warnings

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier
from sklearn.datasets import load_diabetes, load_iris, load_wine
from sklearn.metrics import accuracy_score, r2_score, root_mean_squared_error
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler, normalize

from sklearn_rep import PMHRobustClassifier, PMHRobustRegressor
from sklearn_rep.pmh import NuisanceAdapter

from .._common import main, table
from ..data import load
from ._results import (
    SEEDS,
    Results,
    linear_classifiers,
    plain,
    ridge,
    skada_features,
    stacked,
)

DOMAIN_SETS = {
    "SURF": "office_caltech_surf",
    "GoogLeNet": "office_caltech_googlenet",
    "gas drift": "gas_drift",
}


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
        adapter = NuisanceAdapter(ridge(), "D4").fit(rows, known, *metadata)
        first = ridge().fit(X, y)
        pooled = ridge().fit(rows, np.vstack([y, y[:20]]))
        standardise = _direct_standardisation(X[:20], X_pairs)
        predictions = {
            "ridge, on the first instrument": first.predict(spectra[old, test]),
            "ridge": first.predict(X_test),
            "PMH, linear": ours.predict(X_test),
            "NuisanceAdapter(ridge)": adapter.predict(X_test),
            "ridge, pairs added as rows": pooled.predict(X_test),
            "direct standardisation": first.predict(standardise(X_test)),
        }
        for name, source, target in skada_features(X, X_pairs):
            predictions[name] = ridge().fit(source, y).predict(target(X_test))
        for name, predicted in predictions.items():
            results.add(name, R2=r2_score(targets[test], predicted))
    results.show()


def _with_domains(name):
    data = load(name)
    X = normalize(data["X"], "l1") if name.endswith("surf") else data["X"]
    return X, data["y"], data["domain"]


def moves(name):
    """Yield each move between two domains, standardised over both."""
    X_all, y, domain = _with_domains(name)
    domains = np.unique(domain)
    in_time = name == "gas_drift"
    pairs = (
        itertools.pairwise(domains) if in_time else itertools.permutations(domains, 2)
    )
    for old, new in pairs:
        scaler = StandardScaler().fit(X_all[np.isin(domain, [old, new])])
        X, X_new = (scaler.transform(X_all[domain == d]) for d in (old, new))
        yield f"{old} to {new}", X, y[domain == old], X_new, y[domain == new]


def _adapt(results, column, X, y, X_new, y_new, seeds=SEEDS):
    """Add PMH's accuracy on an unlabelled target, and that of models that ignore it."""
    models = [*linear_classifiers(X, y).items()]
    for seed in seeds:
        ours = PMHRobustClassifier("D4", random_state=seed).fit(*stacked(X, y, X_new))
        models += [("plain", plain(seed).fit(X, y)), ("PMH", ours)]
    for name, model in models:
        results.add(name, **{column: model.score(X_new, y_new)})


def unlabelled():
    """D4 with an unlabelled target: all moves of Office-Caltech, gas batch to batch."""
    results = Results()
    for column, name in DOMAIN_SETS.items():
        for _, X, y, X_new, y_new in moves(name):
            _adapt(results, column, X, y, X_new, y_new)
            for peer, Z, target in skada_features(X, X_new):
                for seed in SEEDS:
                    score = plain(seed).fit(Z, y).score(target(X_new), y_new)
                    results.add(peer, **{column: score})
    results.show()


def cells():
    """D4 in the classifier, from each of three protocols to each other."""
    results = Results()
    for move, X, y, X_new, y_new in moves("pbmc_3protocols"):
        _adapt(results, move, X, y, X_new, y_new)
    for figures in results.values():
        figures["mean"] = np.concatenate(list(figures.values()))
    results.show()


def left_out():
    """D1: accuracy on each domain in turn, trained on all the others."""
    results = Results()
    for column, name in DOMAIN_SETS.items():
        X_all, y, domain = _with_domains(name)
        for new in np.unique(domain):
            train, test = domain != new, domain == new
            X = StandardScaler().fit(X_all[train]).transform(X_all)
            models = [*linear_classifiers(X[train], y[train]).items()]
            for seed in SEEDS:
                with warnings.catch_warnings(action="ignore"):  # of a small eigengap
                    ours = PMHRobustClassifier("D1", random_state=seed)
                    ours.fit(X[train], y[train], sample_domain=domain[train])
                models += [
                    ("plain", plain(seed).fit(X[train], y[train])),
                    ("PMH", ours),
                ]
            for row, model in models:
                results.add(row, **{column: model.score(X[test], y[test])})
    results.show()


def cassava():
    """RMSE on each year's spectra, trained on earlier years. The mean of y moves."""
    data, results = load("nir_cassava_years"), Results()
    X, y, year = data["X"][:, ::3], data["y"].ravel(), data["year"]
    for new in np.unique(year)[1:]:
        train, test, seen = year < new, year == new, year <= new
        labelled = X[train], y[train], year[train]
        with warnings.catch_warnings(action="ignore"):  # One year shows no nuisance.
            models = {
                "ridge": ridge().fit(X[train], y[train]),
                "D1": PMHRobustRegressor("D1", encoder="linear").fit(*labelled),
                "NuisanceAdapter(ridge), D1": NuisanceAdapter(ridge(), "D1").fit(
                    *labelled
                ),
            }
        models["D4, the year unlabelled"] = PMHRobustRegressor(
            "D4", encoder="linear"
        ).fit(X[seen], y[seen], np.where(test, -1, 0)[seen])
        for name, model in models.items():
            error = root_mean_squared_error(y[test], model.predict(X[test]))
            results.add(name, **{str(new): error})
    results.show()


def _sets_that_shift():
    for name in ("crash_years", "wine_colour", "rice_villages"):
        data = load(f"suite/shift_{name}")
        yield name, data["X"], data["y"], data["domain"].astype(int)
    data = load("nir_cassava_years")
    yield "cassava", data["X"][:, ::3], data["y"].ravel(), data["year"].astype(int)


def _scores_on(new, X, y, domain, model):
    """Return the accuracy or RMSE on one domain, which no method has the labels of."""
    metric = accuracy_score if is_classifier(model) else root_mean_squared_error
    known = X, np.where(new, 0, y), np.where(new, -1, domain)
    predicted = {
        name: clone(model).set_params(strength=strength).fit(*known).predict(X[new])
        for name, strength in (("plain", 0), ("PMH", "auto"))
    }
    scaled = StandardScaler().fit_transform(X)
    for name, source, target in skada_features(scaled[~new], scaled[new]):
        peer = clone(model).set_params(sigma="D2", strength=0).fit(source, y[~new])
        predicted[name] = peer.predict(target(scaled[new]))
    return {name: metric(y[new], found) for name, found in predicted.items()}


def each_unlabelled():
    """D4 with each domain unlabelled in turn: the mean, and the worst against plain."""
    rows = []
    for name, X, y, domain in _sets_that_shift():
        models = {name: PMHRobustClassifier("D4", random_state=0)}
        if len(np.unique(y)) > 2:
            models = {
                f"{name}, {encoder}": PMHRobustRegressor(
                    "D4", encoder=encoder, random_state=0
                )
                for encoder in ("mlp", "linear")
            }
        for row, model in models.items():
            masks = (domain == code for code in np.unique(domain))
            found = pd.DataFrame(_scores_on(m, X, y, domain, model) for m in masks)
            gains = found.PMH - found.plain
            gains = gains if is_classifier(model) else -gains / found.plain
            rows.append({"data": row, **found.mean(), "worst gain": gains.min()})
    table(rows)


def _sets_without_domains():
    yield "iris", *load_iris(return_X_y=True)
    yield "wine", *load_wine(return_X_y=True)
    for name in ("satimage", "usps", "pbmc700", "agnews"):
        data = load(name)
        rows = np.random.default_rng(0).permutation(len(data["y"]))[:2000]
        yield name, data["X"][rows], data["y"][rows]


def no_shift():
    """D4 on random halves; then with every other class of the target cut to a fifth."""
    equal, thinned = Results(), Results()
    for (name, X_all, y_all), seed in itertools.product(_sets_without_domains(), SEEDS):
        X_all = StandardScaler().fit_transform(X_all)
        X, X_new, y, y_new = train_test_split(
            X_all, y_all, test_size=0.5, random_state=seed
        )
        _adapt(equal, name, X, y, X_new, y_new, [seed])
        draws = np.random.default_rng(seed).random(len(y_new))
        kept = ((y_new + seed) % 2 == 0) | (draws < 0.2)
        _adapt(thinned, name, X, y, X_new[kept], y_new[kept], [seed])
    equal.show()
    thinned.show()


def clean():
    """R^2 of the regressor with its default Sigma, on a quarter of the rows."""
    sets = {name: load(name) for name in ("concrete", "california")}
    sets["diabetes"] = dict(zip("Xy", load_diabetes(return_X_y=True), strict=True))
    results = Results()
    for (name, data), seed in itertools.product(sets.items(), SEEDS):
        X = StandardScaler().fit_transform(data["X"])
        X, X_test, y, y_test = train_test_split(X, data["y"], random_state=seed)
        models = {
            "ridge": ridge(),
            "plain": PMHRobustRegressor(strength=0, random_state=seed),
            "PMH": PMHRobustRegressor(random_state=seed),
        }
        for row, model in models.items():
            results.add(row, **{name: model.fit(X, y).score(X_test, y_test)})
    results.show()


if __name__ == "__main__":
    main(corn, unlabelled, cells, left_out, cassava, each_unlabelled, no_shift, clean)
