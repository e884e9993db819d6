"""The scoreboard's rows for predicting classes and numbers. The score is an error."""

from functools import partial

import numpy as np
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

import sklearn_rep as rep

from .. import _peers as peers
from .._common import timed
from .._scores import error
from ..data.suite import SUITE, WIDE

OURS = {
    "classes": {
        "CR-VarPro": rep.CRVarProClassifier,
        "PMH": rep.PMHRobustClassifier,
        "Deep LDA, mlp": partial(rep.DeepLDATransformer, encoder="mlp"),
        "Deep LDA": rep.DeepLDATransformer,
    },
    "numbers": {"CR-VarPro": rep.CRVarProRegressor, "PMH": rep.PMHRobustRegressor},
}


def _preparation(problem, X):
    """Return the steps that give a peer numeric columns of a usual scale."""
    if problem in WIDE:  # Columns of one kind keep their relative scales.
        scale = np.sqrt(StandardScaler(with_mean=False).fit(X).var_.sum())
        return [FunctionTransformer(lambda Z: Z / scale)]
    if problem.kind != "raw tables":
        return [StandardScaler()]
    filled = SimpleImputer(strategy="median", add_indicator=True)
    levels = OneHotEncoder(
        handle_unknown="ignore", max_categories=20, sparse_output=False
    )
    numbers = filled, make_column_selector(dtype_include="number")
    return [make_column_transformer(numbers, remainder=levels), StandardScaler()]


def _models(problem):
    """Return, by name, a function from the training rows to an unfitted model."""
    classes = problem.are_classes

    def prepared(model):
        return lambda X: make_pipeline(*_preparation(problem, X), model)

    def svm(X):
        variance = 1 if problem in WIDE else X.shape[1]
        return prepared(peers.svm(classes, variance))(X)

    models = {
        name: lambda X, kind=kind: kind(random_state=0)
        for name, kind in OURS[problem.task].items()
    }
    if problem in SUITE:
        models["CatBoost"] = lambda X: peers.CatBoost(classes)
        models["boosting"] = prepared(peers.boosting(classes))
    models["extra trees"] = prepared(peers.extra_trees(classes))
    models |= {"SVM": svm, "linear": prepared(peers.linear(classes))}
    if classes and problem.kind != "word counts":
        models["shrinkage LDA"] = prepared(peers.shrinkage_lda())
    if not classes and problem.kind == "spectra":
        models["PLS"] = lambda X: peers.pls()
    return models


def _measure(problem, build):
    """Return the error, and the seconds to fit and predict, as means over splits."""

    def run(split):
        model = build(split.X).fit(split.X, split.y)
        return error(model, split.X_test, split.y_test)

    return np.mean([timed(run, split) for split in problem.splits()], axis=0)


def rows():
    """Yield each row's task, set and model, with the function that measures it."""
    for problem in SUITE + WIDE:
        for model, build in _models(problem).items():
            yield (problem.task, problem.name, model), partial(_measure, problem, build)
