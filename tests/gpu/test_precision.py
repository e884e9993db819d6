"""float32 on a GPU, mixed precision, and a device without float64."""

import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits
from torch import nn

from sklearn_rep import D3Augmentation, PMHRobustClassifier, PMHRobustRegressor
from sklearn_rep.exceptions import IgnoredParameterWarning

from ..contract.cases import (
    DEFAULTS,
    EVERY_MODE,
    NEURAL,
    assert_same,
    fit,
    make_data,
    outputs,
    trains_network,
)
from .pretend import pretending
from .test_same_model import comparable

# By torch 2.13's table of kernels, Apple's GPU lacks these.
NOT_ON_MPS = {"_linalg_eigh", "_linalg_svd", "linalg_lstsq", "batch_norm_update_stats"}


def test_a_network_predicts_in_float32_on_a_gpu():
    X, y = make_data(PMHRobustClassifier())
    model = fit(PMHRobustClassifier(), X, y)
    expected = outputs(model, X)
    with pretending() as card:
        found = outputs(model.set_params(device="lazy"), X)
    assert card.dtypes == {torch.float32}
    assert found["predict_proba"].dtype == np.float64
    assert_same(found, expected, 1e-5)


@pytest.mark.parametrize(
    "estimator",
    [
        pytest.param(e, id=name, marks=[pytest.mark.slow] * (name not in DEFAULTS))
        for name, e in EVERY_MODE.items()
        if "device" in e.get_params()
    ],
)
def test_without_float64_networks_train_on_the_device_and_the_rest_on_the_cpu(
    estimator,
):
    X, y = make_data(estimator)
    X += np.random.default_rng(0).random(X.shape)
    params = comparable(estimator)
    with pretending(has_float64=False) as card:
        found = outputs(fit(estimator, X, y, device="lazy", **params), X)
    assert_same(found, outputs(fit(estimator, X, y, **params), X), 1e-3)
    assert not card.operations & NOT_ON_MPS
    if trains_network(estimator):
        assert card.dtypes == {torch.float32}


def test_weights_of_rows_need_no_float64():
    X, y = make_data(PMHRobustRegressor())
    model = PMHRobustRegressor(max_epochs=2, random_state=0)
    expected = model.fit(X, y, sample_weight=1 + X[:, 0]).predict(X)
    with pretending(has_float64=False):
        model.set_params(device="lazy").fit(X, y, sample_weight=1 + X[:, 0])
        np.testing.assert_allclose(model.predict(X), expected, atol=1e-3)


class Spy(nn.Module):
    """It notes the dtype of its input, in all its copies."""

    seen = set()  # noqa: RUF012

    def forward(self, x):
        self.seen.add(x.dtype)
        return x


@pytest.mark.parametrize("name", NEURAL)
def test_mixed_precision_lowers_the_encoder_only_in_training(name, mixing_device):
    X, y = make_data(DEFAULTS[name])
    encoder = nn.Sequential(nn.Linear(6, 8), Spy(), nn.Tanh())
    params = {"encoder": encoder, "device": mixing_device, "max_epochs": 1}
    Spy.seen.clear()
    expected = fit(DEFAULTS[name], X, y, **params)
    assert Spy.seen == {torch.float32}
    model = fit(DEFAULTS[name], X, y, mixed_precision=True, **params)
    assert torch.bfloat16 in Spy.seen
    assert model.history_["loss"] == pytest.approx(expected.history_["loss"], rel=0.05)
    Spy.seen.clear()
    outputs(model, X)
    assert Spy.seen == {torch.float32}


@pytest.mark.slow
@pytest.mark.parametrize("sigma", ["D2", D3Augmentation("gain"), "D7"], ids=str)
def test_a_cnn_learns_as_much_in_mixed_precision(sigma, mixing_device):
    X, y = load_digits(return_X_y=True)
    model = PMHRobustClassifier(
        sigma,
        encoder="cnn",
        input_shape=(1, 8, 8),
        hidden_layer_sizes=(8, 16),
        max_epochs=8,
        batch_size=32,
        random_state=0,
        device=mixing_device,
    )
    scores = [
        model.set_params(mixed_precision=mixed)
        .fit(X[:400], y[:400])
        .score(X[400:], y[400:])
        for mixed in (False, True)
    ]
    assert scores[1] > max(scores[0] - 0.03, 0.6)


@pytest.mark.parametrize(
    ("encoder", "reason"),
    [("mlp", "with encoder='mlp'"), (nn.Linear(6, 4), "on 'cpu'")],
)
def test_mixed_precision_is_named_where_it_has_no_effect(encoder, reason):
    estimator = PMHRobustClassifier(encoder=encoder, max_epochs=1, random_state=0)
    X, y = make_data(estimator)
    expected = outputs(estimator.fit(X, y), X)
    with pytest.warns(IgnoredParameterWarning, match=f"mixed_precision .* {reason}"):
        estimator.set_params(mixed_precision=True).fit(X, y)
    assert_same(outputs(estimator, X), expected, 0)
