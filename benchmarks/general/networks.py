"""The networks of PMH and Deep LDA on tables and spectra, and on many rows.

Run ``python -m benchmarks.networks [case ...]``. ``suite`` needs ``../shared/suite.py``
and catboost. Times are CPU seconds.
"""

import time
import warnings

import numpy as np
import pandas as pd

from sklearn_rep import DeepLDATransformer, PMHRobustClassifier, PMHRobustRegressor

from ._common import main, table
from ._tables import MAX_TIMED_CLASSES, boosting, error, smooth, the_suite


def _fitted(model, X, y, X_test):
    """Return the CPU seconds of a fit and a prediction."""
    start = time.process_time()
    model.fit(X, y).predict(X_test)
    return time.process_time() - start


def _runs(shared):
    """Yield the error, the overconfidence and the time of each fit on the suite."""
    best = pd.read_csv(shared.FOLDER / "peers.csv").groupby("name").error.min()
    for entry in shared.entries(shared.FOLDER, shared.KINDS):
        X, y, groups = shared.load(shared.FOLDER, entry)
        take = X.iloc if entry.kind == "raw" else X
        models = {"PMH": PMHRobustRegressor(random_state=0)}
        if entry.task == "classification":
            models = {
                "PMH": PMHRobustClassifier(random_state=0),
                "Deep LDA": DeepLDATransformer(encoder="mlp", random_state=0),
            }
        theirs = np.nan
        for train, test in shared.splits(len(y), groups):
            parts = take[train], y[train], take[test]
            is_timed = entry.kind == "table" and not entry.classes > MAX_TIMED_CLASSES
            if is_timed and np.isnan(theirs):
                theirs = _fitted(shared.peer("catboost", entry), *parts)
            for name, model in models.items():
                run = {"model": name, "kind": entry.kind, "task": entry.task}
                run |= {"data": entry.name, "s": _fitted(model, *parts)}
                run["error"] = error(model, take[test], y[test]) / best[entry.name]
                if entry.task == "classification":
                    sure = model.predict_proba(take[test]).max(axis=1).mean()
                    run["overconfidence"] = sure - model.score(take[test], y[test])
                yield run | {"CatBoost s": theirs}


def suite():
    """Errors over the best of five peers, calibration, and time beside CatBoost's."""
    shared = the_suite()
    kinds = ["model", "kind", "task"]
    sets = pd.DataFrame(_runs(shared)).groupby([*kinds, "data"]).mean().reset_index()
    table(sets.to_dict("records"))
    errors = sets.groupby(kinds).error.agg(error=shared.geometric_mean, worst="max")
    table(errors.reset_index().to_dict("records"))
    times = sets.dropna(subset="CatBoost s").groupby(["model", "task"])
    table(times[["s", "CatBoost s"]].median().reset_index().to_dict("records"))


def many_rows():
    """The RMSE on a smooth function with noise of 0.1, and that of boosting."""
    X_test, y_test = smooth(10_000, 1)
    rows = []
    for n_rows in (30_000, 300_000):
        models = {
            "PMH": PMHRobustRegressor(random_state=0),
            "boosting": boosting(False, max_iter=500, early_stopping=False),
        }
        for name, model in models.items():
            seconds = _fitted(model, *smooth(n_rows, 0), X_test)
            rmse = error(model, X_test, y_test)
            rows.append({"rows": n_rows, "model": name, "error": rmse, "s": seconds})
    table(rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(suite, many_rows)
