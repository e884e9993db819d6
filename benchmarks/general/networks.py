"""The networks of PMH and Deep LDA on tables: their confidence, and many rows."""

import warnings

import numpy as np

from sklearn_rep import DeepLDATransformer, PMHRobustClassifier, PMHRobustRegressor

from .._common import main, table, timed
from .._five import smooth
from .._peers import boosting
from .._scores import error
from ..data.suite import SUITE


def calibration():
    """The mean confidence less the accuracy, on the suite's tables with classes."""
    models = {
        "PMH": PMHRobustClassifier(random_state=0),
        "Deep LDA": DeepLDATransformer(encoder="mlp", random_state=0),
    }

    def gap(model, X, X_test, y, y_test):
        confidence = model.fit(X, y).predict_proba(X_test).max(axis=1).mean()
        return confidence - model.score(X_test, y_test)

    table(
        {"data": problem.name}
        | {
            name: np.mean([gap(model, *split) for split in problem.splits()])
            for name, model in models.items()
        }
        for problem in SUITE
        if (problem.kind, problem.task) == ("tables", "classes")
    )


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
            seconds = timed(model.fit, *smooth(n_rows, 0))[1]
            rmse = error(model, X_test, y_test)
            rows.append({"rows": n_rows, "model": name, "error": rmse, "s": seconds})
    table(rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(calibration, many_rows)
