"""D3 for changes that differ by row."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from torch import nn

from sklearn_rep import (
    D2Isotropic,
    D3Augmentation,
    D5Compositional,
    PMHRobustClassifier,
    PMHRobustRegressor,
)

from ..ignored import shares_settings

SMALL = {"hidden_layer_sizes": (32,), "max_epochs": 100, "learning_rate": 0.03}


def turn(X, rng):
    """Turn the first two columns by any angle."""
    z = (X[:, 0] + 1j * X[:, 1]) * np.exp(2j * np.pi * rng.random(len(X)))
    return np.c_[z.real, z.imag, X[:, 2:]]


# The class is the distance from the origin, but all rows lie on one ray.
RNG = np.random.default_rng(0)
Y = np.arange(120) % 2
X = np.outer(1 + 2 * Y, [1, 0, 0, 0]) + RNG.normal(0, 0.15, (120, 4))
TURNED = turn(X, RNG)


def classifier(sigma, **params):
    return PMHRobustClassifier(sigma, random_state=0, **SMALL | params)


@pytest.mark.parametrize(
    ("augmentations", "expected"),
    [
        *((name, False) for name in ("noise", "offset", "baseline", "lighting")),
        (lambda X, rng: X + X.std(axis=0) * rng.normal(size=X.shape), False),
        *((change, True) for change in ("gain", "shift", turn, ["noise", turn])),
    ],
)
@shares_settings
def test_auto_is_adaptive_where_the_change_depends_on_the_row(augmentations, expected):
    sigma = D3Augmentation(augmentations, input_shape=(1, 2, 2), random_state=0)
    covariance = sigma.fit(X).get_covariance()
    assert sigma.adaptive_ is expected
    assert sigma.set_params(adaptive=not expected).fit(X).adaptive_ is not expected
    assert_array_equal(sigma.get_covariance(), covariance)


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"penalty_on": "layers", "max_epochs": 200},
        {"encoder": nn.Sequential(nn.LazyLinear(32), nn.BatchNorm1d(32), nn.ReLU())},
    ],
)
@shares_settings
def test_a_network_follows_a_rotation_that_one_sigma_cannot_describe(params):
    adaptive, fixed = (
        classifier(D3Augmentation(turn, adaptive=a), **params)
        .fit(X, Y)
        .score(TURNED, Y)
        for a in ("auto", False)
    )
    assert adaptive > 0.97
    assert fixed < 0.8


def test_the_strength_holds_the_outputs_of_a_row_and_its_change_together():
    def drift(strength):
        model = classifier(D3Augmentation(turn), strength=strength)
        # Calibration would scale the logits of the two apart.
        network = model.set_params(early_stopping=False).fit(X, Y).get_network()
        change = network(torch.tensor(X)) - network(torch.tensor(TURNED))
        return change.diff().square().mean().item()

    assert drift(1) < drift(1e-6) / 10


def test_a_regressor_follows_it_too():
    model = PMHRobustRegressor(D3Augmentation(turn), random_state=0, **SMALL)
    model.set_params(max_epochs=400).fit(X, 5.0 * Y)
    assert model.score(TURNED, 5.0 * Y) > 0.95


def test_it_adds_to_a_fixed_sigma():
    hint = np.outer(2 * Y - 1, [0, 0, 0, 1])
    sigma = D3Augmentation(turn) + D5Compositional([3]) + D2Isotropic(0.01)
    model = classifier(sigma, input_scaling="shared", max_epochs=200)
    model.fit(sparse.csr_array(X + hint), Y)
    assert model.score(TURNED - hint, Y) > 0.95


@pytest.mark.parametrize(
    "model",
    [
        PMHRobustClassifier(strength=0, max_epochs=3),
        PMHRobustClassifier(control="isotropic", max_epochs=3),
        PMHRobustRegressor(encoder="linear"),
    ],
)
@shares_settings
def test_plain_training_controls_and_the_closed_form_use_the_fixed_sigma(model):
    first, second = (
        model.set_params(sigma=D3Augmentation(turn, adaptive=a), random_state=0)
        .fit(X, Y)
        .transform(X)
        for a in (True, False)
    )
    assert_allclose(first, second)
