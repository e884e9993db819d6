"""Deep LDA's lists of features, against scikit-learn's selectors at the same length."""

import itertools
import warnings

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.feature_selection import RFE, f_classif
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import (
    RepeatedStratifiedKFold,
    StratifiedKFold,
    StratifiedShuffleSplit,
    train_test_split,
)
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from sklearn_rep import DeepLDATransformer
from sklearn_rep.deep_lda import selection_frequency

from .._common import main, table, with_mean
from .._peers import scaled, shrinkage_lda
from ..data import frame, load
from .accuracy import GENE_SETS, L1

HELD_OUT = StratifiedShuffleSplit(1, test_size=0.3, random_state=0)
FOLLOWERS = (
    shrinkage_lda(),
    MLPClassifier((256, 256), random_state=0),  # the size of our gate's network
)


def largest(scores, k):
    return np.argsort(-np.nan_to_num(scores), kind="stable")[:k]


def by_lasso(X, y, k):
    """Weaken the penalty until k columns are in use."""
    for C in 2 / len(y) * 1.4 ** np.arange(40):
        lasso = OneVsRestClassifier(LogisticRegression(C=C, l1_ratio=1, **L1))
        weights = np.vstack([part.coef_ for part in lasso.fit(X, y).estimators_])
        if weights.any(axis=0).sum() >= k:
            break
    return largest(np.square(weights).sum(axis=0), k)


def by_elimination(X, y, k):
    """Drop a fifth of the columns at a time, as the gate does."""
    kept = np.arange(X.shape[1])
    while len(kept) > k:
        size = max(k, int(0.8 * len(kept)))
        rfe = RFE(LogisticRegression(), n_features_to_select=size, step=len(kept))
        kept = kept[rfe.fit(X[:, kept], y).support_]
    return kept


def by_trees(X, y, k):
    forest = ExtraTreesClassifier(200, random_state=0)
    return largest(forest.fit(X, y).feature_importances_, k)


SELECTORS = {
    "F-test": lambda X, y, k: largest(f_classif(X, y)[0], k),
    "L1 logistic": by_lasso,
    "RFE": by_elimination,
    "ExtraTrees": by_trees,
}


def compare(name, k, splits, **params):
    """Return the mean accuracy of ours, and of each peer with its better follower."""
    X, y = map(load(name).get, "Xy")
    ours = DeepLDATransformer(n_features_to_select=k, random_state=0, **params)
    scores = {label: [] for label in ("ours", *SELECTORS)}
    for train, test in splits.split(X, y):
        Z = StandardScaler().fit(X[train]).transform(X)
        scores["ours"].append([ours.fit(Z[train], y[train]).score(Z[test], y[test])])
        for label, select in SELECTORS.items():
            kept = Z[:, select(Z[train], y[train], k)]
            fits = (clone(model).fit(kept[train], y[train]) for model in FOLLOWERS)
            scores[label].append([fit.score(kept[test], y[test]) for fit in fits])
    means = {label: np.mean(values, axis=0).max() for label, values in scores.items()}
    return {"data": f"{name}, {k}"} | means


def network():
    """The gate before encoder="mlp", with 30% of the rows held out."""
    sizes = {"madelon": 10, "usps": 20, "mnist10k": 50}
    table([compare(name, k, HELD_OUT, encoder="mlp") for name, k in sizes.items()])


def depth():
    """The gate before encoder="mlp" by depth, on the same split of madelon and usps.

    "spread" is the share of the gates that madelon's weakest 480 keep when none closes.
    """
    rows = []
    for n_layers in (1, 2, 5, 10):
        model = DeepLDATransformer(encoder="mlp", depth=n_layers, random_state=0)
        row = {"depth": n_layers}
        for name, k in (("usps", 20), ("madelon", 10)):
            X, y = map(load(name).get, "Xy")
            train, test = next(HELD_OUT.split(X, y))
            model.set_params(n_features_to_select=k).fit(X[train], y[train])
            row[name] = model.score(X[test], y[test])
        row["drift"] = np.nanmax(model.history_["quasi_norm"]) / X.shape[1] - 1
        model.set_params(n_features_to_select=500).fit(X[train], y[train])
        rows.append(row | {"spread": np.sort(model.feature_importances_)[:480].sum()})
    table(rows)


def genes():
    """50 genes from each of five sets; five folds, twice."""
    folds = RepeatedStratifiedKFold(n_splits=5, n_repeats=2, random_state=0)
    rows = [compare(name, 50, folds) for name in GENE_SETS]
    table(with_mean(rows))


def cells():
    """20 genes of pbmc700; five folds, once and then four more times."""
    once = StratifiedKFold(5, shuffle=True, random_state=0)
    more = RepeatedStratifiedKFold(n_splits=5, n_repeats=4, random_state=1)
    table([compare("pbmc700", 20, folds) for folds in (once, more)])


def auc(model, X, X_new, y, y_new):
    return roc_auc_score(y_new, model.fit(X, y).predict_proba(X_new)[:, 1])


def rare():
    """AUC of the default on caravan over 20 seeds, with 30% of the rows held out."""
    X, y = map(load("caravan").get, "Xy")
    split = train_test_split(X, y, test_size=0.3, stratify=y, random_state=0)
    ours = [auc(DeepLDATransformer(random_state=seed), *split) for seed in range(20)]
    peer = auc(scaled(LogisticRegression()), *split)
    table([{"worst": min(ours), "median": np.median(ours), "logistic": peer}])


def variables():
    """AUC on credit_scoring as it is read, with five of its columns; five folds."""
    X = frame("credit_scoring")
    y = X.pop("Status").to_numpy()
    text = make_column_selector(dtype_exclude="number")
    encoder = make_column_transformer(
        (OneHotEncoder(sparse_output=False, handle_unknown="ignore"), text),
        remainder=SimpleImputer(strategy="median", add_indicator=True),
    )
    five = DeepLDATransformer(n_features_to_select=5, random_state=0)
    models = {
        "ours, 5 columns": five,
        "mlp, 5 columns": clone(five).set_params(encoder="mlp"),
        "ours, all 13": clone(five).set_params(n_features_to_select=13),
        "logistic, all 13": make_pipeline(encoder, scaled(LogisticRegression())),
    }
    results = []
    for train, test in StratifiedKFold(5, shuffle=True, random_state=0).split(X, y):
        split = X.iloc[train], X.iloc[test], y[train], y[test]
        results.append({name: auc(model, *split) for name, model in models.items()})
    table([pd.DataFrame(results).mean().to_dict()])


def frequency():
    """Columns with a frequency of 0.7, among 1,000 with 100 rows; ten draws each."""
    rows = []
    for n_planted, k in itertools.product((0, 5), (10, None)):
        found = []
        for seed in range(10):
            X = np.random.default_rng(seed).normal(size=(100, 1000))
            y = np.arange(100) % 2
            X[:, :n_planted] += 1.2 * y[:, None]
            model = DeepLDATransformer(n_features_to_select=k)
            stable = selection_frequency(model, X, y, random_state=0) >= 0.7
            found.append((stable[:n_planted].sum(), stable[n_planted:].sum()))
        true, false = np.transpose(found)
        rows.append(
            {"planted": n_planted, "n_features_to_select": str(k)}
            | {"true, mean": true.mean(), "false, mean": false.mean()}
            | {"draws with at most 1 false": (false <= 1).sum()}
        )
    table(rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # classes of two rows, and peers' iteration limits
    main(network, depth, genes, cells, rare, variables, frequency)
