"""Each of the five methods beside the estimator that it would replace."""

import time
import warnings

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.cluster import KMeans
from sklearn.compose import TransformedTargetRegressor
from sklearn.datasets import load_breast_cancer, load_diabetes, load_digits
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.cluster import contingency_matrix
from sklearn.model_selection import cross_val_score, train_test_split
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sklearn_rep as rep

X, y = load_digits(return_X_y=True)
X /= 16
X_train, X_test, y_train, y_test = train_test_split(
    X, y, test_size=0.3, stratify=y, random_state=0
)


def clustering(model):
    """Accuracy, once each cluster is matched with a digit."""
    counts = contingency_matrix(y, model.fit_predict(X))
    return counts[linear_sum_assignment(counts, maximize=True)].sum() / len(y)


def regression(model):
    """R^2 by five-fold cross-validation."""
    return cross_val_score(model, *load_diabetes(return_X_y=True)).mean()


def selection(model):
    """Accuracy by five-fold cross-validation, with the selection inside the folds."""
    return cross_val_score(model, *load_breast_cancer(return_X_y=True)).mean()


def few_labels(model):
    """Accuracy of a linear model on the features, with 10 labels a class."""
    train, test = model.fit_transform(X_train), model.transform(X_test)
    mean = train.mean(axis=0)
    train, test = ((part - mean) / (train - mean).std() for part in (train, test))
    scores = []
    for seed in range(5):
        few, _, labels, _ = train_test_split(
            train, y_train, train_size=100, stratify=y_train, random_state=seed
        )
        probe = LogisticRegression(max_iter=1000).fit(few, labels)
        scores.append(probe.score(test, y_test))
    return np.mean(scores)


def relight(X, rng):
    """Add smooth light to 8 x 8 images: the 3 x 3 lowest cosine patterns."""
    waves = np.cos(np.pi * np.outer(np.arange(3), np.arange(8) + 0.5) / 8)
    light = waves.T @ rng.normal(0, 0.3, (len(X), 3, 3)) @ waves
    return X + light.reshape(X.shape)


def new_lighting(model):
    """Accuracy on relit images, after training on clean ones."""
    relit = relight(X_test, np.random.default_rng(0))
    return model.fit(X_train, y_train).score(relit, y_test)


CASES = [
    (
        "digits: clustering accuracy",
        clustering,
        rep.DDCLClusterer(10, random_state=0),
        "KMeans",
        KMeans(10, n_init=10, random_state=0),
    ),
    (
        "diabetes: R^2",
        regression,
        rep.CRVarProRegressor(random_state=0),
        "MLPRegressor",
        TransformedTargetRegressor(
            make_pipeline(
                StandardScaler(), MLPRegressor(early_stopping=True, random_state=0)
            ),
            transformer=StandardScaler(),
        ),
    ),
    (
        "cancer: accuracy, 5 features",
        selection,
        rep.DeepLDATransformer(n_features_to_select=5, random_state=0),
        "F-test + LDA",
        make_pipeline(
            SelectKBest(k=5),
            LinearDiscriminantAnalysis(solver="eigen", shrinkage="auto"),
        ),
    ),
    (
        "digits: accuracy, 100 labels",
        few_labels,
        rep.KernelVICRegEmbedder(random_state=0),
        "PCA",
        PCA(32, random_state=0),
    ),
    (
        "digits: accuracy, relit",
        new_lighting,
        rep.PMHRobustClassifier(rep.D3Augmentation(relight), random_state=0),
        "MLPClassifier",
        MLPClassifier(random_state=0),
    ),
]

if __name__ == "__main__":
    warnings.filterwarnings("ignore", category=ConvergenceWarning, module=r"sklearn\.")
    line = "{:22}{:30}{:7}{:21}{:>7}".format
    print(line("method", "data", "ours", "baseline", "seconds"))
    for data, measure, ours, name, baseline in CASES:
        start = time.perf_counter()
        score = f"{measure(ours):.3f}"
        seconds = f"{time.perf_counter() - start:.1f}"
        theirs = f"{measure(baseline):.3f} {name}"
        print(line(type(ours).__name__, data, score, theirs, seconds), flush=True)
