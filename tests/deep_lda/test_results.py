"""Results on real data, each against a baseline on the same splits."""

import numpy as np
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import StratifiedKFold, train_test_split
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_rep import DeepLDATransformer

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore:The least populated class"),
]


def on_genes(dataset, model):
    """Yield the model fitted on each fold of each set, with the fold's test rows."""
    for name in ("colon", "leukemia", "prostate", "lymphoma", "tox171"):
        X, y = (dataset(name)[key] for key in "Xy")
        X = X.astype(np.float64)
        for train, test in StratifiedKFold(5, shuffle=True, random_state=0).split(X, y):
            yield model.fit(X[train], y[train]), X[test], y[test]


def accuracy(dataset, model):
    return np.mean([fitted.score(X, y) for fitted, X, y in on_genes(dataset, model)])


def test_fifty_genes_beat_lda_and_the_f_test(dataset):
    ours = accuracy(
        dataset, DeepLDATransformer(n_features_to_select=50, random_state=0)
    )
    shrunk = LinearDiscriminantAnalysis("lsqr", "auto")
    assert ours > accuracy(dataset, make_pipeline(SelectKBest(k=50), shrunk)) + 0.01
    assert ours > accuracy(dataset, LinearDiscriminantAnalysis()) + 0.04


def test_default_keeps_few_genes_with_the_log_loss_of_logistic_regression(dataset):
    def loss(model, X, y):
        return log_loss(y, model.predict_proba(X), labels=model.classes_)

    fits = on_genes(dataset, DeepLDATransformer(random_state=0))
    ours = np.array(
        [(m.score(X, y), loss(m, X, y), m.get_support().sum()) for m, X, y in fits]
    )
    peer = make_pipeline(StandardScaler(), LogisticRegression())
    assert ours[:, 0].mean() >= 0.92
    assert ours[:, 1].mean() <= np.mean([loss(*fit) for fit in on_genes(dataset, peer)])
    assert np.median(ours[:, 2]) <= 1000


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_network_keeps_up_with_a_perceptron_on_satimage(dataset):
    X, y = (dataset("satimage")[key] for key in "Xy")
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.3, random_state=0)
    ours = DeepLDATransformer(encoder="mlp", random_state=0).fit(X, y)
    peer = make_pipeline(StandardScaler(), MLPClassifier(random_state=0)).fit(X, y)
    assert ours.transform(X_test).shape[1] == 5
    assert ours.score(X_test, y_test) > peer.score(X_test, y_test) - 0.01


def test_rare_columns_of_caravan_capture_no_seed(dataset):
    X, y = (dataset("caravan")[key] for key in "Xy")
    X, X_new, y, y_new = train_test_split(
        X, y, test_size=0.3, stratify=y, random_state=0
    )
    for seed in range(8):
        model = DeepLDATransformer(random_state=seed).fit(X, y)
        assert roc_auc_score(y_new, model.predict_proba(X_new)[:, 1]) > 0.73


def test_a_gated_network_finds_the_interacting_columns_of_madelon(dataset):
    X, y = (dataset("madelon")[key] for key in "Xy")
    X, X_new, y, y_new = train_test_split(X, y, test_size=0.3, random_state=0)
    model = DeepLDATransformer(encoder="mlp", n_features_to_select=10, random_state=0)
    assert model.fit(X, y).score(X_new, y_new) > 0.88
