"""The peers that several benchmarks share. Optional packages are imported on use."""

import numpy as np
import torch
from sklearn import ensemble
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.cluster import KMeans, SpectralClustering
from sklearn.compose import TransformedTargetRegressor
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR

FOLDS = KFold(3, shuffle=True, random_state=0)


def scaled(*steps):
    return make_pipeline(StandardScaler(), *steps)


def reduced(X, seed):
    """Return at most 50 principal components, as many as DDCLClusterer works on."""
    return PCA(50, random_state=seed).fit_transform(X) if X.shape[1] > 50 else X


def umap(X, seed, **params):
    from umap import UMAP

    model = UMAP(n_components=10, min_dist=0, random_state=seed, **params)
    return model.fit_transform(X).astype(np.float64)


def kmeans(X, k, seed):
    return KMeans(k, n_init=10, random_state=seed).fit_predict(X)


def mixture(X, k, seed):
    return GaussianMixture(k, n_init=3, random_state=seed).fit_predict(X)


def spectral(X, k, seed):
    model = SpectralClustering(
        k, affinity="nearest_neighbors", eigen_solver="lobpcg", random_state=seed
    )
    return model.fit_predict(X)


def shrinkage_lda():
    return LinearDiscriminantAnalysis("lsqr", "auto")


def linear(are_classes):
    """Return ridge or logistic regression, with a cross-validated penalty."""
    if not are_classes:
        return RidgeCV(np.logspace(-6, 4, 21))

    def log_loss(model, X, y):  # A fold may lack a class.
        truth = model.predict_proba(X) * (y[:, None] == model.classes_)
        return np.log(truth.sum(axis=1).clip(1e-15)).mean()

    grid = {"C": np.logspace(-3, 3, 13)}
    model = LogisticRegression(max_iter=300)
    return GridSearchCV(model, grid, cv=FOLDS, scoring=log_loss)


class _ProbableSVC(ClassifierMixin, BaseEstimator):
    """An SVC that is tuned by accuracy, and then gives libsvm's probabilities.

    These couple pairs of classes. With more than two classes their Brier score is
    clearly better than that of `CalibratedClassifierCV`.
    """

    def __init__(self, grid):
        self.grid = grid

    def fit(self, X, y):
        best = (
            GridSearchCV(SVC(), self.grid, cv=FOLDS, refit=False).fit(X, y).best_params_
        )
        self.model_ = SVC(probability=True, random_state=0, **best).fit(X, y)
        self.classes_ = self.model_.classes_
        return self

    def predict_proba(self, X):
        return self.model_.predict_proba(X)


def svm(are_classes, variance):
    """Return a tuned RBF SVM, for columns whose variances sum to `variance`."""
    grid = {"C": [1, 10, 100], "gamma": [0.1 / variance, 1 / variance]}
    if are_classes:
        return _ProbableSVC(grid)
    search = GridSearchCV(SVR(), grid, cv=FOLDS)
    return TransformedTargetRegressor(search, transformer=StandardScaler())


def pls():
    grid = {"n_components": range(1, 21)}
    return GridSearchCV(PLSRegression(scale=False), grid, cv=FOLDS)


def extra_trees(are_classes):
    kinds = ensemble.ExtraTreesRegressor, ensemble.ExtraTreesClassifier
    return kinds[are_classes](300, random_state=0)


def boosting(are_classes, **params):
    kinds = (
        ensemble.HistGradientBoostingRegressor,
        ensemble.HistGradientBoostingClassifier,
    )
    return kinds[are_classes](random_state=0, **params)


class CatBoost(BaseEstimator):
    """CatBoost with its defaults, on as many threads as torch.

    It gets a frame's text columns as categories, and its empty cells as they are.
    """

    def __init__(self, are_classes):
        self.are_classes = are_classes

    def _pool(self, X, y=None):
        from catboost import Pool

        text = list(X.select_dtypes(exclude="number")) if hasattr(X, "iloc") else []
        if text:
            X = X.fillna(dict.fromkeys(text, "")).astype(dict.fromkeys(text, object))
        return Pool(X, y, cat_features=text, thread_count=torch.get_num_threads())

    def fit(self, X, y):
        from catboost import CatBoostClassifier, CatBoostRegressor

        kind = CatBoostClassifier if self.are_classes else CatBoostRegressor
        self.model_ = kind(
            thread_count=torch.get_num_threads(), verbose=0, allow_writing_files=False
        ).fit(self._pool(X, y))
        if self.are_classes:
            self.classes_ = self.model_.classes_
        return self

    def predict(self, X):
        return self.model_.predict(self._pool(X), thread_count=torch.get_num_threads())

    def predict_proba(self, X):
        threads = torch.get_num_threads()
        return self.model_.predict_proba(self._pool(X), thread_count=threads)
