"""VarPro's default, a learned kernel, against boosting and other peers.

Run ``python -m benchmarks.varpro_tables [case ...]``. The cases on the suite need
``../shared/suite.py``, and ``speed`` needs catboost.
"""

import pickle
import warnings

import numpy as np
from sklearn import datasets
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from sklearn_rep import CRVarProClassifier, CRVarProRegressor

from ._common import load, main, table, tfidf, timed
from ._tables import MAX_TIMED_CLASSES, boosting, error, smooth, the_suite
from .scale import in_new_process, peak_gb

MAX_ROWS = 1400  # as in the suite


def _ours(are_classes, **params):
    kind = CRVarProClassifier if are_classes else CRVarProRegressor
    return kind(random_state=0, **params)


def _split(X, y, most=MAX_ROWS, share=0.7):
    size = min(most, int(share * len(y)))
    return train_test_split(X, y, train_size=size, random_state=0)


def errors():
    """Errors over the best peer's and CatBoost's, with a learned and a fixed kernel."""
    suite = the_suite()
    learned, fixed = (
        suite.summary(
            suite.compare(lambda e, p=p: _ours(e.task == "classification", **p))
        )
        for p in ({}, {"max_iter": 0})
    )
    learned["fixed kernel, to_best"] = fixed.to_best
    table(learned.drop(columns="seconds").reset_index().to_dict("records"))


def speed():
    """Fit and predict on each table's first split, as a share of CatBoost's time."""
    suite, seconds = the_suite(), {"classification": [], "regression": []}
    for entry in suite.entries(suite.FOLDER, ["table"]):
        if entry.classes > MAX_TIMED_CLASSES:
            continue
        X, y, groups = suite.load(suite.FOLDER, entry)
        train, test = next(suite.splits(len(y), groups))
        models = _ours(entry.task == "classification"), suite.peer("catboost", entry)
        seconds[entry.task].append(
            [
                timed(m.fit, X[train], y[train])[1] + timed(m.predict, X[test])[1]
                for m in models
            ]
        )
    table(
        {
            "task": task,
            "median s": np.median(ours),
            "CatBoost's": np.median(theirs),
            "median ratio": np.median(ours / theirs),
            "worst ratio": (ours / theirs).max(),
        }
        for task, (ours, theirs) in ((k, np.transpose(v)) for k, v in seconds.items())
    )


def intervals():
    """90% intervals, against split conformal ones around boosting."""
    suite, rows = the_suite(), []
    for entry in suite.entries(suite.FOLDER, ["table"]):
        if entry.task != "regression":
            continue
        X, y, groups = suite.load(suite.FOLDER, entry)
        runs = []
        for train, test in suite.splits(len(y), groups):
            low, high = _ours(False).fit(X[train], y[train]).predict_interval(X[test]).T
            known, fitted = np.split(train, [len(train) // 4])
            peer = boosting(False).fit(X[fitted], y[fitted])
            sizes = np.sort(np.abs(peer.predict(X[known]) - y[known]))
            half = sizes[int(np.ceil(0.9 * (len(sizes) + 1))) - 1]
            is_inside = (low <= y[test]) & (y[test] <= high)
            runs.append([is_inside.mean(), (high - low).mean() / (2 * half)])
        covered, width = np.mean(runs, axis=0)
        rows.append({"data": entry.name, "covered": covered, "width ratio": width})
    table(rows)


def _other_sets():
    for name in ("concrete", "california", "nir_cassava_years"):
        yield name, False, (data := load(name))["X"], data["y"].astype(float)
    corn = load("corn")
    yield "corn, protein", False, corn["X"][:80], corn["y"][:80, 2]
    yield "diabetes", False, *datasets.load_diabetes(return_X_y=True)
    names = "satimage", "letter", "pendigits", "caravan", "madelon", "agnews"
    for name in (*names, "fashion10k", "prostate"):
        yield name, True, (data := load(name))["X"], data["y"]
    for name in ("breast_cancer", "digits", "wine"):
        yield name, True, *getattr(datasets, f"load_{name}")(return_X_y=True)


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
            "linear": make_pipeline(StandardScaler(), linear),
            "hidden layer": _ours(are_classes, n_hidden=64),
        }
        for label, peer in peers.items():
            if label != "hidden layer" or X.shape[1] <= 100 or len(y) < 500:
                theirs = error(peer.fit(X, y), X_test, y_test)
                row[f"over {label}"] = error(model, X_test, y_test) / theirs
        rows.append(row)
    table(rows)


def words():
    """The TF-IDF of 1,400 news items, against the scoreboard's tuned SVC."""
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
    main(errors, speed, intervals, other_sets, words, many_rows)
