import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import softmax
from sklearn import clone
from sklearn.datasets import load_digits
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import train_test_split
from torch import nn

from sklearn_rep import (
    D2Isotropic,
    D3Augmentation,
    D4DomainShift,
    D5Compositional,
    D7Adversarial,
    PMHRobustClassifier,
    PMHRobustRegressor,
)
from sklearn_rep.pmh import compare_arms, directional_drift, drift, tdi
from sklearn_rep.pmh._training._penalty import projected_gradient

from ..ignored import shares_settings

RNG = np.random.default_rng(0)
Y = np.arange(120) % 2
# Column 0 is the signal. Column 1 tells the label even better, until it is flipped.
X = RNG.normal(0, [0.5, 0.1, 0.5, 0.5], (120, 4)) + np.outer(2 * Y - 1, [1, 1, 0, 0])
FLIPPED = X * [1, -1, 1, 1]
SMALL = {"hidden_layer_sizes": (16,), "max_epochs": 60, "learning_rate": 0.03}


def classifier(sigma=None, **params):
    sigma = D5Compositional([1]) if sigma is None else sigma
    return PMHRobustClassifier(sigma, random_state=0, **SMALL | params)


def module(*layers):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return nn.Sequential(nn.Linear(4, 16), *layers)


@pytest.mark.parametrize("penalty_on", ["output", "layers"])
@pytest.mark.parametrize(
    "params",
    [
        {},
        {"encoder": "linear"},
        {"encoder": "cnn", "input_shape": (1, 2, 2)},
        {"encoder": module(nn.BatchNorm1d(16), nn.SiLU(), nn.Dropout(0.1))},
    ],
)
@shares_settings
def test_every_encoder_ignores_a_misleading_column(params, penalty_on):
    model = classifier(strength=3, penalty_on=penalty_on, **params)
    assert model.fit(X, Y).score(FLIPPED, Y) > 0.85
    assert model.set_params(strength=0).fit(X, Y).score(FLIPPED, Y) < 0.5


def test_a_penalty_on_layers_steadies_the_features():
    def relative_drift(penalty_on):
        model = classifier(penalty_on=penalty_on, input_scaling="shared").fit(X, Y)
        energy = np.square(model.transform(X)).sum(axis=1).mean()
        return drift(model, X, on="features", linearized=True) / energy

    assert relative_drift("layers") < relative_drift("output") / 2


@shares_settings
def test_per_layer_sigmas_bring_the_pairs_together():
    rows = np.vstack([X, X + np.abs(X[:, [2]]) * [0, 0, 0, 4]])
    metadata = np.repeat([0, -1], 120), np.tile(np.arange(120), 2)

    def first_penalty(per_layer):
        model = classifier(D4DomainShift(per_layer=per_layer), warmup=0)
        model.fit(rows, np.r_[Y, Y], *metadata)
        assert model.score(rows[120:], Y) > 0.95
        return model.history_["penalty"][0]

    assert first_penalty(True) > 1.2 * first_penalty(False)
    with pytest.raises(ValueError, match="encoder='mlp'"):
        classifier(D4DomainShift(per_layer=True), encoder="linear").fit(
            rows, np.r_[Y, Y], *metadata
        )


def test_warm_up_and_cap_shape_the_history():
    history = classifier(strength=100, cap=0.02, warmup=0.5).fit(X, Y).history_
    assert history["penalty"][0] == 0
    assert (history["penalty"] / history["task"]).max() == pytest.approx(0.02, rel=1e-4)
    assert_allclose(history["loss"], history["task"] + history["penalty"], rtol=1e-5)


@pytest.mark.parametrize("encoder", ["mlp", "linear"])
@pytest.mark.parametrize("sigma", ["D2", "D6", D5Compositional([1])])
@shares_settings
def test_strength_means_the_same_at_any_scale(sigma, encoder):
    model = PMHRobustRegressor(sigma, encoder=encoder, max_epochs=10, random_state=0)
    y, units = X[:, [0, 2]] + X[:, [1]] ** 2, np.array([1e-5, 1e5])
    expected = clone(model).fit(X, y).predict(X)
    predicted = model.fit(1e4 * X + 1e6, y * units).predict(1e4 * X + 1e6)
    assert_allclose(predicted / units, expected, atol=1e-3)


def test_the_exported_network_gives_the_predictions():
    x = torch.tensor(X)
    model = classifier(max_epochs=5).fit(X, Y)
    logits = model.get_network()(x).detach()
    assert_allclose(softmax(logits, axis=1), model.predict_proba(X), atol=1e-5)
    model = PMHRobustRegressor(max_epochs=5).fit(X, 50 * X[:, :2] + 7)
    assert_allclose(model.get_network()(x).detach(), model.predict(X), atol=1e-3)
    assert not hasattr(model, "coef_")


def test_a_sigma_takes_the_image_shape_of_its_model():
    sigma = D3Augmentation("lighting") + D2Isotropic()
    model = classifier(sigma, input_shape=(1, 2, 2), max_epochs=1).fit(X, Y)
    assert model.sigma_.n_components_ == 4
    assert sigma.first.input_shape is None


def test_warm_start_keeps_its_classes():
    model = classifier(warm_start=True, max_epochs=2).fit(X, np.arange(120) % 3)
    assert model.fit(X, Y + 1).predict_proba(X).shape == (120, 3)
    with pytest.raises(ValueError, match="cannot add classes"):
        model.fit(X, Y + 2)


def test_a_closed_form_that_is_too_large_is_refused():
    huge = sparse.eye_array(9000, format="csr")
    with pytest.raises(ValueError, match="encoder='mlp'"):
        PMHRobustRegressor(encoder="linear").fit(huge, np.arange(9000))


def test_diagnostics_of_a_linear_model_have_closed_forms():
    rows = RNG.normal(size=(2000, 4))
    model = PMHRobustRegressor(np.diag([0, 4, 0, 0]), strength=0.1, encoder="linear")
    w = model.fit(rows, rows @ [1, 2, 3, 0]).coef_
    assert drift(model, rows, random_state=0) == pytest.approx(4 * w[1] ** 2, rel=0.1)
    across = 4 * (w @ w - w[1] ** 2) / 3
    assert_allclose(directional_drift(model, rows), [4 * w[1] ** 2, across])
    white = D2Isotropic(2.0).fit(rows)
    assert drift(model, rows, white, linearized=True) == pytest.approx(4 * w @ w)
    assert tdi(model, rows, noise_std=0.5, random_state=0) == pytest.approx(
        0.25, rel=0.1
    )


def test_drift_of_a_network_tends_to_its_linearisation():
    rows, small = np.tile(X, (17, 1)), 1e-8 * np.eye(4)
    model = classifier().fit(X, Y)
    for on in ("output", "features"):
        exact = drift(model, rows, small, on=on, linearized=True)
        sampled = drift(model, rows, small, on=on, random_state=0)
        assert sampled == pytest.approx(exact, rel=0.15)


def test_arms_are_the_models_they_name():
    frame, model = (
        pd.DataFrame(X, columns=list("abcd")),
        classifier(D5Compositional("b")),
    )
    with pytest.warns(UserWarning, match="simulated shift.*cannot show"):
        arms = pd.DataFrame(compare_arms(model, frame, Y, frame, Y)).set_index("arm")
    assert list(arms.index) == ["plain", "matched", "isotropic", "wrong", "signal"]
    assert arms["linearized_drift"].idxmin() == "matched"
    wrong = model.set_params(control="wrong").fit(frame, Y)
    assert arms.loc["wrong", "drift"] == drift(wrong, frame, random_state=0)


@pytest.fixture(scope="module")
def digits():
    X, y = load_digits(return_X_y=True)
    return train_test_split(X / 16, y, random_state=0)


@pytest.mark.slow
def test_only_the_matched_arm_survives_lighting(digits):
    X, X_test, y, y_test = digits
    sigma = D3Augmentation("lighting", input_shape=(1, 8, 8), random_state=0)
    shifted = X_test + 1.5 * clone(sigma).fit(X).sample(len(X_test), 0)
    arms = compare_arms(
        PMHRobustClassifier(sigma, random_state=0), X, y, X_test, y_test, shifted
    )
    plain, matched, *controls = arms["shifted_score"]
    assert plain < arms["score"][0] - 0.2
    assert matched > arms["score"][0] - 0.03
    assert matched > max(controls) + 0.2


@pytest.mark.slow
def test_d7_withstands_an_attack_on_the_retrained_model(digits):
    X, X_test, y, y_test = digits

    def attacked(**params):
        model = PMHRobustClassifier(D7Adversarial(0.1), random_state=0, **params)
        x, labels = torch.tensor(X_test), torch.tensor(y_test)
        delta = projected_gradient(model.fit(X, y).get_network(), x, labels, 0.1, 20)
        return model.score(x + delta, y_test)

    assert attacked() > max(attacked(strength=0), attacked(control="isotropic")) + 0.02


@pytest.mark.slow
@pytest.mark.parametrize("new_domain", [-1, 1])
def test_twenty_pairs_move_a_calibration_to_another_instrument(dataset, new_domain):
    data, scores = dataset("corn"), []
    X, y, domain = data["X"], data["y"], np.repeat([0, new_domain], [55, 20])
    for seed in range(10):
        train, test = np.split(np.random.default_rng(seed).permutation(80), [55])
        rows = np.r_[train, 80 + train[:20]]
        model = PMHRobustRegressor("D4", encoder="linear")
        model.fit(X[rows], y[rows], domain, rows % 80)
        ridge = RidgeCV(np.logspace(-8, 0, 17)).fit(X[train], y[train])
        scores.append([m.score(X[80 + test], y[test]) for m in (ridge, model)])
    plain, matched = np.mean(scores, axis=0)
    assert plain < 0
    assert matched > 0.7
