"""A parameter is named in a warning exactly when the mode ignores it."""

import warnings

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from skorch.callbacks import GradientNormClipping
from torch import nn

from sklearn_rep import (
    D2Isotropic,
    D3Augmentation,
    D4DomainShift,
    D5Compositional,
    D6Temporal,
    D7Adversarial,
    PMHRobustClassifier,
    PMHRobustRegressor,
)
from sklearn_rep.exceptions import IgnoredParameterWarning
from sklearn_rep.pmh import NuisanceAdapter, compare_arms
from sklearn_rep.pmh._data._metadata import Metadata

from ..ignored import assert_ignored, assert_used

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn_rep.exceptions.NuisanceWarning"
)

X = np.random.default_rng(0).random((24, 8)).cumsum(axis=0)
Y = np.arange(24) // 4 % 2
PAIRS = {"sample_domain": np.arange(24) % 2, "sample_group": np.arange(24) // 2}
SHAPE = {"input_shape": (2, 2, 2)}
LAST = {"channels_last": True}
LAYERS = {"penalty_on": "layers"}
PENALTY = LAYERS | {"warmup": 0.9, "cap": 1e-6}
NETWORK = {"hidden_layer_sizes": (5,), "input_scaling": None}
STEPS = {
    "max_epochs": 2,
    "batch_size": 8,
    "learning_rate": 0.1,
    "callbacks": [GradientNormClipping(1e-9)],
}


def classifier(sigma="D2", **mode):
    return PMHRobustClassifier(sigma, max_epochs=3, random_state=0, **mode)


def regressor(sigma="D2", **mode):
    return PMHRobustRegressor(sigma, random_state=0, **mode)


def seeded(sigma):
    return sigma.set_params(random_state=0)


def adapter(sigma):
    return NuisanceAdapter(Ridge(), sigma, random_state=0)


@pytest.mark.parametrize(
    ("model", "params"),
    [
        (classifier(), LAST),
        (classifier(), SHAPE | LAST),
        (classifier(D3Augmentation("shift", **SHAPE)), SHAPE | LAST),
        (classifier(strength=0), PENALTY | {"control": "signal"}),
        (classifier(encoder="linear"), NETWORK | LAYERS | SHAPE),
        (classifier(hidden_layer_sizes=()), LAYERS),
        (classifier(encoder=nn.Linear(8, 4)), {"hidden_layer_sizes": (5,)}),
        (regressor(max_epochs=2), {"alpha": 5.0}),
        (regressor("D6", encoder="linear"), NETWORK | PENALTY | STEPS),
        (regressor(encoder="linear", strength=0), PENALTY | {"warm_start": True}),
        (classifier(D5Compositional([0])), {"sigma__damping": 1.0}),
        (classifier(D3Augmentation("shift"), **SHAPE), {"sigma__channels_last": True}),
        (classifier(D3Augmentation()), {"sigma__input_shape": (2, 2, 2)}),
        (
            regressor(D3Augmentation("gain"), encoder="linear"),
            {"sigma__adaptive": True},
        ),
        (regressor(D7Adversarial(), encoder="linear"), {"sigma__adaptive": False}),
        (seeded(D3Augmentation()), SHAPE | LAST | {"adaptive": True}),
        (seeded(D6Temporal()), {"horizon": 0}),
        (seeded(D7Adversarial()), {"adaptive": False}),
        (seeded(D2Isotropic() + D6Temporal()), {"first__damping": 1.0}),
        (seeded(D2Isotropic() + D6Temporal()), {"second__horizon": 0}),
        (adapter(D6Temporal()), {"sigma__horizon": 0}),
    ],
)
def test_an_ignored_parameter_is_named(model, params):
    assert_ignored(model, params, X, Y)


@pytest.mark.parametrize(
    ("model", "params"),
    [
        (seeded(D4DomainShift()), {"per_layer": True}),
        (seeded(D7Adversarial()), {"epsilon": 1.0, "n_steps": 2}),
        (classifier(D7Adversarial()), {"sigma__adaptive": False}),
    ],
)
def test_a_parameter_that_pairs_leave_unused_is_named(model, params):
    assert_ignored(model, params, X, Y, **PAIRS)


@pytest.mark.parametrize(
    ("model", "params"),
    [
        (classifier("D6"), PENALTY | NETWORK | STEPS | {"control": "wrong"}),
        (classifier("D6", encoder="linear"), STEPS | {"warmup": 0.9, "cap": 1e-6}),
        (classifier(D3Augmentation("shift"), **SHAPE), LAST),
        (classifier(D2Isotropic() + D3Augmentation("shift"), **SHAPE), LAST),
        (classifier(input_scaling=([0, 1], 1), **SHAPE), LAST),
        (classifier(D3Augmentation("gain")), {"sigma__adaptive": False}),
        (classifier(D6Temporal()), {"sigma__horizon": 0}),
        (regressor(D6Temporal(), encoder="linear"), {"sigma__horizon": 0, "alpha": 5}),
        (seeded(D3Augmentation("shift", **SHAPE)), LAST | {"damping": 1.0}),
        (seeded(D7Adversarial()), {"epsilon": 5.0, "n_steps": 1}),
        (seeded(D2Isotropic() + D6Temporal()), {"damping": 1.0}),
        (adapter(D6Temporal()), {"sigma__damping": 1.0}),
    ],
)
def test_a_used_parameter_is_not(model, params):
    if isinstance(model, PMHRobustClassifier):  # or it may keep its start, on noise
        model.set_params(early_stopping=False)
    assert_used(model, params, X, Y)


def test_the_arms_name_nothing_that_the_matched_model_uses(recwarn):
    model = classifier(D3Augmentation("shift", adaptive=True), **PENALTY, **SHAPE)
    compare_arms(model, X, Y, X, Y, X + 1)
    assert not [w for w in recwarn if w.category is IgnoredParameterWarning]


def test_the_folds_of_the_closed_form_name_nothing_again(recwarn):
    warnings.simplefilter("always")
    sigma = D4DomainShift() + D3Augmentation(**SHAPE)
    wide = np.random.default_rng(0).random((24, 40))
    model = regressor(sigma, encoder="linear").fit(wide, Y, **PAIRS)
    assert model.sigma_._ties_rows(wide, Metadata.checked(*PAIRS.values(), len(Y)))
    assert sum(w.category is IgnoredParameterWarning for w in recwarn) == 1
