"""DeepLDATransformer with its defaults, against what scikit-learn offers."""

import warnings

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.metrics import log_loss
from sklearn.model_selection import (
    RepeatedStratifiedKFold,
    StratifiedKFold,
    cross_val_score,
    train_test_split,
)
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler

from sklearn_rep import DeepLDATransformer

from .._common import in_new_process, main, peak_gb, table, timed
from .._peers import scaled, shrinkage_lda
from ..data import load

GENE_SETS = ("colon", "leukemia", "prostate", "lymphoma", "tox171")
L1 = {"solver": "liblinear", "random_state": 0}


class LowRankShrinkageLDA(ClassifierMixin, BaseEstimator):
    """scikit-learn's LDA("lsqr", "auto"), which takes minutes on each gene fold.

    Its covariance is a diagonal plus a matrix of rank n, so Woodbury's identity gives
    the same model. The `genes` case checks that.
    """

    def fit(self, X, y):
        self.classes_, counts = np.unique(y, return_counts=True)
        priors, factors, diagonal = counts / len(y), [], 0
        for label, prior in zip(self.classes_, priors, strict=True):
            scaler = StandardScaler()
            rows = scaler.fit_transform(X[y == label])
            gram = rows @ rows.T / len(rows)
            mean, squares = np.trace(gram) / X.shape[1], (gram**2).sum()
            noise = (np.diag(gram) ** 2).sum() - squares / len(rows)
            spread = squares - X.shape[1] * mean**2
            share = np.clip(noise / spread, 0, 1) if spread > 0 else 0  # Ledoit-Wolf
            factors.append(
                rows * scaler.scale_ * (prior * (1 - share) / len(rows)) ** 0.5
            )
            diagonal = diagonal + prior * share * mean * scaler.scale_**2
        R = np.vstack(factors)
        means = np.array([X[y == label].mean(axis=0) for label in self.classes_])
        dual = np.linalg.solve(np.eye(len(R)) + R / diagonal @ R.T, R / diagonal)
        self.coef_ = (means - means @ dual.T @ R) / diagonal
        self.intercept_ = np.log(priors) - (means * self.coef_).sum(axis=1) / 2
        return self

    def predict_proba(self, X):
        logits = X @ self.coef_.T + self.intercept_
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)


def n_used(pipeline):
    model = pipeline[-1]
    if isinstance(model, DeepLDATransformer):
        return model.get_support().sum()
    parts = getattr(model, "estimators_", [model])
    return np.vstack([part.coef_ for part in parts]).any(axis=0).sum()


def genes():
    """Five folds, twice, on five gene sets; everything is fitted inside the folds."""
    shrunk = shrinkage_lda()
    models = {
        "ours, default": scaled(DeepLDATransformer(random_state=0)),
        "ours, 50 genes": scaled(
            DeepLDATransformer(n_features_to_select=50, random_state=0)
        ),
        "ours, linear": scaled(DeepLDATransformer(encoder="linear", random_state=0)),
        "LDA": scaled(LinearDiscriminantAnalysis()),
        "shrinkage LDA": scaled(LowRankShrinkageLDA()),
        "F-test, shrinkage LDA": scaled(SelectKBest(k=50), shrunk),
        "L1 logistic": scaled(
            OneVsRestClassifier(LogisticRegression(l1_ratio=1, **L1))
        ),
        "L2 logistic": scaled(LogisticRegression(max_iter=1000)),
    }
    data = {name: load(name) for name in GENE_SETS}
    X, y = data["lymphoma"]["X"][:, :300], data["lymphoma"]["y"]
    fits = [clone(model).fit(X, y).coef_ for model in (shrunk, LowRankShrinkageLDA())]
    np.testing.assert_allclose(*fits, atol=1e-6)

    folds = RepeatedStratifiedKFold(n_splits=5, n_repeats=2, random_state=0)
    rows = []
    for label, model in models.items():
        results = []
        for X, y in ((arrays["X"], arrays["y"]) for arrays in data.values()):
            for train, test in folds.split(X, y):
                fit, seconds = timed(clone(model).fit, X[train], y[train])
                proba = fit.predict_proba(X[test])
                hits = fit.classes_[proba.argmax(axis=1)] == y[test]
                loss = log_loss(y[test], proba, labels=fit.classes_)
                results.append((hits.mean(), loss, n_used(fit), seconds))
        accuracy, loss, used, seconds = np.array(results).T
        by_set = accuracy.reshape(len(data), -1).mean(axis=1)
        rows.append(
            {"model": label}
            | dict(zip(data, by_set, strict=True))
            | {"mean": accuracy.mean(), "log loss": loss.mean()}
            | {"genes": int(np.median(used)), "seconds": seconds.mean()}
        )
    table(rows)


def tables():
    """Short lists from tables with more rows than columns; five shuffled folds."""
    cases = {
        "breast cancer, 5 of 30": (*load_breast_cancer(return_X_y=True), 5),
        "digits, 12 of 64": (*load_digits(return_X_y=True), 12),
        "satimage, 5 of 36": (*map(load("satimage").get, "Xy"), 5),
        "usps, 20 of 256": (*map(load("usps").get, "Xy"), 20),
    }
    folds, rows = StratifiedKFold(5, shuffle=True, random_state=0), []
    for name, (X, y, k) in cases.items():
        shrunk = shrinkage_lda()
        models = {
            "ours": DeepLDATransformer(n_features_to_select=k, random_state=0),
            "F-test, shrinkage LDA": scaled(SelectKBest(k=k), shrunk),
        }
        scores = {m: cross_val_score(models[m], X, y, cv=folds).mean() for m in models}
        rows.append({"data": name} | scores)
    table(rows)


def planted_data(n_rows, n_features, noise, shift, seed):
    """Two classes that differ in ten columns, whose indices are returned too."""
    rng = np.random.default_rng(seed)
    y, X = np.arange(n_rows) % 2, rng.normal(size=(n_rows, n_features))
    if noise == "5 shared factors":
        shared = rng.normal(size=(n_rows, 5)) @ rng.normal(size=(5, n_features))
        X = 0.6 * X + 0.8 * shared / 5**0.5
    elif noise == "blocks of 50":
        X = 0.6 * X + 0.8 * rng.normal(size=(n_rows, n_features // 50)).repeat(50, 1)
    columns = rng.choice(n_features, 10, replace=False)
    X[:, columns] += shift * np.outer(y, rng.choice([-1, 1], 10))
    return X, y, columns


def planted():
    """How many of 10 planted features among 2,000 are in the top 10; 100 rows."""
    selectors = {
        "ours": DeepLDATransformer(n_features_to_select=10, random_state=0),
        "F-test": SelectKBest(k=10),
    }
    rows = []
    for noise in ("5 shared factors", "blocks of 50", "independent"):
        draws = [planted_data(100, 2000, noise, 0.7, seed) for seed in range(100, 110)]
        found = {
            name: np.mean(
                [s.fit(X, y).get_support()[true].sum() for X, y, true in draws]
            )
            for name, s in selectors.items()
        }
        rows.append({"noise": noise} | found)
    table(rows)


def fit_wide(model):
    warnings.simplefilter("ignore")
    X, y, _ = planted_data(200, 20_000, "5 shared factors", 0.7, 0)
    _, seconds = timed(model.fit, X, y)
    return {"seconds": seconds, "peak MB": round(peak_gb() * 1e9 / 2**20)}


def wide():
    """200 rows and 20,000 features, each fit in a new process; its peak memory."""
    models = {
        "ours, 50 features": DeepLDATransformer(
            n_features_to_select=50, random_state=0
        ),
        "LogisticRegressionCV, L1": scaled(LogisticRegressionCV(l1_ratios=(1,), **L1)),
    }
    rows = [{"model": n} | in_new_process(fit_wide, m) for n, m in models.items()]
    table([row | {"ratio": row["seconds"] / rows[0]["seconds"]} for row in rows])


def linear():
    """Shrinkage LDA on leukemia (72 x 7,129); scikit-learn's takes minutes."""
    data = load("leukemia")
    X, y = StandardScaler().fit_transform(data["X"]), data["y"]
    _, ours = timed(DeepLDATransformer(encoder="linear", random_state=0).fit, X, y)
    _, theirs = timed(LinearDiscriminantAnalysis("eigen", "auto").fit, X, y)
    table([{"ours, s": ours, "scikit-learn, s": theirs, "ratio": theirs / ours}])


def network():
    """Accuracy of encoder="mlp", in C - 1 dimensions, with 30% of the rows held out."""
    models = {
        "ours": DeepLDATransformer(encoder="mlp", random_state=0),
        "MLPClassifier": scaled(MLPClassifier(random_state=0)),
        "LDA": scaled(LinearDiscriminantAnalysis()),
    }
    names, results = ("usps", "letter", "pendigits", "satimage"), []
    for data in map(load, names):
        X, X_test, y, y_test = train_test_split(
            data["X"], data["y"], test_size=0.3, stratify=data["y"], random_state=0
        )
        for model in models.values():
            fit, seconds = timed(clone(model).fit, X, y)
            loss = log_loss(y_test, fit.predict_proba(X_test))
            results.append((fit.score(X_test, y_test), loss, seconds))
    by_model = np.reshape(results, (len(names), len(models), 3)).transpose(1, 2, 0)
    table(
        [
            {"model": label}
            | dict(zip(names, accuracy, strict=True))
            | {
                "mean": accuracy.mean(),
                "log loss": loss.mean(),
                "seconds": seconds.mean(),
            }
            for label, (accuracy, loss, seconds) in zip(models, by_model, strict=True)
        ]
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # classes of two rows, and peers' iteration limits
    main(genes, tables, planted, wide, linear, network)
