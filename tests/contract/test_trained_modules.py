"""A module that comes trained is no worse than its frozen features."""

import pickle
import warnings

import numpy as np
import pytest
import torch
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import adjusted_rand_score
from torch import nn
from torch.nn.utils import parametrizations, prune

import sklearn_rep as rep
from sklearn_rep._core._network._trained import are_trained

from .cases import DEFAULTS, NEURAL, assert_same, fit, make_data, outputs, over

X, y = load_digits(return_X_y=True)
X = X / 16
NEW = slice(1400, None)
CLASSIFIERS = {
    "lda": rep.DeepLDATransformer(),
    "eigenvalue": rep.DeepLDATransformer(objective="eigenvalue"),
    "pmh": rep.PMHRobustClassifier(),
    "varpro": rep.CRVarProClassifier(),
}


def trained_on(labels, width=32):
    rows, labels = torch.tensor(X).float(), torch.tensor(labels)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        layers = nn.Linear(64, 64), nn.BatchNorm1d(64), nn.ReLU(), nn.Linear(64, width)
        module = nn.Sequential(*layers, nn.ReLU())
        whole = nn.Sequential(module, nn.Linear(width, 10))
        optimizer = torch.optim.Adam(whole.parameters(), 3e-3)
        for batch in torch.randint(1200, (200, 64)):
            optimizer.zero_grad()
            nn.functional.cross_entropy(whole(rows[batch]), labels[batch]).backward()
            optimizer.step()
    return module.eval(), module(rows).detach().numpy()


@pytest.fixture(scope="module")
def trained():
    return trained_on(y)


def behind(module, estimator):
    name = "basis" if hasattr(estimator, "basis") else "encoder"
    return clone(estimator).set_params(random_state=0, **{name: module})


@pytest.mark.parametrize(
    "start",
    [nn.init.xavier_normal_, nn.init.orthogonal_, nn.init.eye_, nn.init.zeros_, id],
)
def test_a_new_layer_is_not_taken_for_a_trained_one(start):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        for sizes in [(2, 2), (4, 8), (64, 3), (300, 200)] * 5:
            layer = nn.Linear(*sizes)
            start(layer.weight)
            assert not are_trained(layer.parameters())


@over(CLASSIFIERS)
def test_few_labels_do_not_damage_it(estimator, trained):
    module, features = trained
    leads = []
    for few in np.arange(1200, 1400).reshape(5, 40):
        peer = LogisticRegression(max_iter=500).fit(features[few], y[few])
        model = behind(module, estimator).fit(X[few], y[few])
        leads.append(model.score(X[NEW], y[NEW]) - peer.score(features[NEW], y[NEW]))
    assert np.mean(leads) > -0.02
    if isinstance(model, rep.PMHRobustClassifier | rep.CRVarProClassifier):
        np.testing.assert_allclose(model.transform(X), features, atol=1e-4)


@pytest.mark.slow
@over(CLASSIFIERS)
def test_it_is_tuned_for_a_task_that_its_features_do_not_hold(estimator):
    module, features = trained_on(y % 2, width=12)
    peer = LogisticRegression(max_iter=500).fit(features[:1200], y[:1200])
    model = behind(module, estimator).fit(X[:1200], y[:1200])
    assert model.score(X[NEW], y[NEW]) > peer.score(features[NEW], y[NEW]) + 0.1


def test_a_module_as_wide_as_the_discriminant_gets_a_probe_too():
    module, features = trained_on(y, width=9)
    peer = LogisticRegression(max_iter=500).fit(features[1200:1300], y[1200:1300])
    model = behind(module, CLASSIFIERS["lda"]).fit(X[1200:1300], y[1200:1300])
    assert model.score(X[NEW], y[NEW]) > peer.score(features[NEW], y[NEW]) - 0.05


@pytest.mark.slow
def test_clusters_are_those_of_its_features(trained):
    module, features = trained
    peer = KMeans(10, n_init=10, random_state=0).fit_predict(features)
    labels = behind(module, rep.DDCLClusterer(10)).fit_predict(X)
    assert adjusted_rand_score(y, labels) > adjusted_rand_score(y, peer) - 0.02


def test_without_labels_only_a_warm_start_trains_it(trained):
    module, features = trained
    model = behind(module, rep.KernelVICRegEmbedder(max_epochs=1)).fit(X[:200])
    np.testing.assert_allclose(model.transform(X), features, atol=1e-4)
    assert all(p.requires_grad for p in model.get_encoder().parameters())
    model.set_params(warm_start=True).fit(X[:200])
    assert np.abs(model.transform(X) - features).max() > 0.1


@pytest.mark.slow
@pytest.mark.parametrize(
    "wrap",
    [
        nn.utils.weight_norm,
        nn.utils.spectral_norm,
        parametrizations.weight_norm,
        parametrizations.orthogonal,
        lambda layer: prune.l1_unstructured(layer, "weight", 0.3),
    ],
)
@over({name: DEFAULTS[name] for name in [*NEURAL, "CRVarProClassifier"]})
def test_a_module_with_a_computed_weight_is_cloned_fitted_and_saved(estimator, wrap):
    rows, targets = make_data(estimator)
    with warnings.catch_warnings(action="ignore"), torch.random.fork_rng():
        torch.manual_seed(0)
        module = wrap(nn.Linear(rows.shape[1], 8))
    model = fit(behind(module, estimator), rows, targets)
    assert_same(outputs(pickle.loads(pickle.dumps(model)), rows), outputs(model, rows))
