"""VarPro's default, a learned kernel, against boosting and other peers."""

import pickle
import warnings

import numpy as np
from sklearn import datasets
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.svm import SVC

from sklearn_rep import CRVarProClassifier, CRVarProRegressor

from .._common import in_new_process, main, peak_gb, table, timed
from .._five import smooth
from .._peers import boosting, scaled
from .._scores import error, geometric_mean
from ..data import labelled, load, tfidf
from ..data.suite import MAX_TRAINING_ROWS, SUITE


def _ours(are_classes, **params):
    kind = CRVarProClassifier if are_classes else CRVarProRegressor
    return kind(random_state=0, **params)


def _split(X, y, most=MAX_TRAINING_ROWS, share=0.7):
    size = min(most, int(share * len(y)))
    return train_test_split(X, y, train_size=size, random_state=0)


def fixed_kernel():
    """The error on the suite with max_iter=0, over that with the learned kernel."""
    ratios = {}
    for problem in SUITE:
        models = [_ours(problem.are_classes, **p) for p in ({"max_iter": 0}, {})]
        errors = [
            [error(model.fit(X, y), X_test, y_test) for model in models]
            for X, X_test, y, y_test in problem.splits()
        ]
        fixed, learned = np.mean(errors, axis=0)
        ratios.setdefault((problem.kind, problem.task), []).append(fixed / learned)
    table(
        {"kind": kind, "task": task, "fixed / learned": geometric_mean(own)}
        for (kind, task), own in ratios.items()
    )


def intervals():
    """90% intervals, against split conformal ones around boosting."""
    rows = []
    for problem in SUITE:
        if (problem.kind, problem.task) != ("tables", "numbers"):
            continue
        runs = []
        for X, X_test, y, y_test in problem.splits():
            low, high = _ours(False).fit(X, y).predict_interval(X_test).T
            n = len(y) // 4
            peer = boosting(False).fit(X[n:], y[n:])
            sizes = np.sort(np.abs(peer.predict(X[:n]) - y[:n]))
            half = sizes[int(np.ceil(0.9 * (n + 1))) - 1]
            is_inside = (low <= y_test) & (y_test <= high)
            runs.append([is_inside.mean(), (high - low).mean() / (2 * half)])
        covered, width = np.mean(runs, axis=0)
        rows.append({"data": problem.name, "covered": covered, "width ratio": width})
    table(rows)


def _other_sets():
    for name in ("concrete", "california", "nir_cassava_years"):
        yield name, False, (data := load(name))["X"], data["y"].astype(float)
    corn = load("corn")
    yield "corn, protein", False, corn["X"][:80], corn["y"][:80, 2]
    yield "diabetes", False, *datasets.load_diabetes(return_X_y=True)
    names = "satimage", "letter", "pendigits", "caravan", "madelon", "agnews"
    for name in (*names, "fashion10k", "prostate", "breast_cancer", "digits", "wine"):
        yield name, True, *labelled(name)


def other_sets():
    """Errors on sets that had no part in the defaults, over those of three peers."""
    rows = []
    for name, are_classes, X, y in _other_sets():
        X, X_test, y, y_test = _split(X, y)
        X_test, y_test = X_test[:3000], y_test[:3000]
        linear = RidgeCV(np.logspace(-6, 4, 21))
        if are_classes:
            grid = {"C": np.logspace(-3, 2, 6)}
            linear = GridSearchCV(
                LogisticRegression(), grid, scoring="neg_log_loss", cv=3
            )
        model = _ours(are_classes)
        row = {"data": name, "s": timed(model.fit, X, y)[1]}
        peers = {
            "boosting": boosting(are_classes, max_bins=63),
            "linear": scaled(linear),
            "hidden layer": _ours(are_classes, n_hidden=64),
        }
        for label, peer in peers.items():
            if label != "hidden layer" or X.shape[1] <= 100 or len(y) < 500:
                theirs = error(peer.fit(X, y), X_test, y_test)
                row[f"over {label}"] = error(model, X_test, y_test) / theirs
        rows.append(row)
    table(rows)


def words():
    """The TF-IDF of 1,400 news items, against a tuned SVC."""
    X, X_test, y, y_test = _split(*tfidf("agnews"))
    models = {
        "ours": _ours(True),
        "SVC": GridSearchCV(SVC(), {"C": [1, 10, 100]}, cv=3),
    }
    table(
        {"model": name, "s": timed(m.fit, X, y)[1], "accuracy": m.score(X_test, y_test)}
        for name, m in models.items()
    )


def _large(name):
    if isinstance(name, int):
        (X, y), (X_test, y_test) = smooth(name, 0), smooth(10_000, 1)
    else:
        data = load(name)
        X, X_test, y, y_test = _split(data["X"], data["y"], 10**6, 0.8)
    are_classes = name == "letter"
    model, seconds = timed(_ours(are_classes).fit, X, y)
    row = {"data": "smooth" if isinstance(name, int) else name, "rows": len(y)}
    row |= {
        "s": seconds,
        "peak GB": peak_gb(),
        "saved MB": len(pickle.dumps(model)) / 1e6,
    }
    peer = boosting(are_classes, max_iter=500, early_stopping=False)
    peer_seconds = timed(peer.fit, X, y)[1]
    ours, theirs = (error(m, X_test, y_test) for m in (model, peer))
    return row | {"error": ours, "boosting": theirs, "boosting s": peer_seconds}


def many_rows():
    """Against 500 rounds of boosting. Each row is measured in a process of its own."""
    names = 30_000, 300_000, "california", "letter"
    table(in_new_process(_large, name) for name in names)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(fixed_kernel, intervals, other_sets, words, many_rows)
