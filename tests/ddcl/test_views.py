"""Clusters that come from what the encoder learns."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.special import logsumexp
from torch import nn

from sklearn_rep.ddcl._loss import contrast

from ..ignored import shares_settings
from .helpers import accuracy, clusterer

# Two kinds in the first column, beside two larger groups that the views call the same.
rng = np.random.default_rng(0)
KIND, SITE = rng.integers(2, size=(2, 200))
X = np.column_stack([KIND, 6 * SITE]) + rng.normal(0, 0.05, (200, 2))


def at_any_site(rows, rng):
    rows[:, 1] = rng.uniform(-1, 7, len(rows))
    return rows


def test_the_contrast_matches_its_formula():
    z = np.random.default_rng(0).standard_normal((6, 4))
    unit = z / np.linalg.norm(z, axis=1, keepdims=True)
    logits = unit @ unit.T / 0.3
    losses = [logsumexp(np.delete(logits[i], i)) - logits[i, i - 3] for i in range(6)]
    assert_allclose(contrast(torch.from_numpy(z), 0.3), np.mean(losses))


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@shares_settings
def test_views_decide_which_clusters_are_found(method):
    plain = getattr(clusterer(2, n_neighbors=0), method)(X)
    module = nn.Linear(2, 1)
    nn.init.ones_(module.weight)
    settings = {"encoder": module, "augmentation": at_any_site, "learning_rate": 0.05}
    viewed = getattr(clusterer(2, n_neighbors=0, **settings), method)(X)
    assert accuracy(SITE, plain.labels_) == 1
    assert accuracy(KIND, viewed.labels_) > 0.97
    assert accuracy(KIND, viewed.partial_fit(X[:20]).predict(X)) > 0.97


@shares_settings
def test_the_features_of_a_frozen_module_decide_the_clusters():
    module = nn.Linear(2, 2).requires_grad_(False)
    module.weight.copy_(torch.tensor([[10.0, 0], [0, 0.01]]))
    model = clusterer(2, encoder=module, augmentation="neighbors", max_epochs=60)
    assert accuracy(KIND, model.fit_predict(X)) == 1


def test_both_phases_share_max_epochs_and_train_on_the_published_loss():
    history = clusterer(2, augmentation="noise", max_epochs=6).fit(X).history_
    assert np.isfinite(history["L_q"]).sum() == 6
    assert np.isfinite(history["start"]).tolist() == [False] * 4 + [True] * 2


@pytest.mark.parametrize(
    ("params", "has_views"),
    [
        ({"encoder": "cnn", "input_shape": (1, 1, 2)}, True),
        ({"encoder": nn.Conv2d(1, 2, 1), "input_shape": (1, 1, 2)}, True),
        ({"encoder": nn.Linear(2, 4)}, False),
        ({"input_shape": (1, 1, 2)}, False),
    ],
)
@shares_settings
def test_only_a_network_on_images_gets_views_unasked(params, has_views):
    history = clusterer(2, max_epochs=3, **params).fit(X).history_
    assert np.isnan(history["start"][0]) == has_views
