"""Frozen first layers run once for each row, and change no result by that."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from skorch import callbacks
from torch import nn

import sklearn_rep as rep
from sklearn_rep._core._training import _cache

from .toy import Autoencoder

X = np.random.default_rng(0).normal(size=(48, 6))
Y = np.arange(48) % 3
ROWS = []


class Counted(nn.Linear):
    """A frozen layer that counts the rows that it gets in training."""

    def __init__(self):
        super().__init__(6, 6)
        self.requires_grad_(False)

    def forward(self, x):
        ROWS.append(len(x) * self.training)
        return super().forward(x)


def module(*middle):
    torch.manual_seed(0)
    first = nn.Sequential(Counted(), nn.Tanh())
    return nn.Sequential(first, *middle, nn.Linear(6, 4), nn.Tanh())


def fitted(model, max_epochs=4):
    """Return the features, and how many rows the frozen layer has computed."""
    ROWS.clear()
    model.set_params(max_epochs=max_epochs, random_state=0).fit(X, Y)
    return model.transform(X), sum(ROWS)


def uncached(model, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(_cache, "_leading_frozen", lambda layers: [])
        return fitted(model)


ONCE = len(X) + _cache._PROBED_ROWS


@pytest.mark.parametrize(
    "model",
    [
        Autoencoder(n_held_out=8),
        rep.DDCLClusterer(3, learning_rate=1e-3),
        rep.DeepLDATransformer(),
        rep.KernelVICRegEmbedder(),
        rep.PMHRobustClassifier(strength=0),
    ],
    ids=lambda model: type(model).__name__,
)
def test_frozen_layers_run_once_for_each_row(model, monkeypatch):
    model.set_params(encoder=module())
    features, n_rows = fitted(model)
    expected, n_without = uncached(model, monkeypatch)
    assert_allclose(features, expected, atol=1e-4)
    anchors = len(model._heads_.get("anchors", ()))
    assert n_rows <= ONCE + anchors < n_without / 2


@pytest.mark.parametrize(
    "model",
    [
        rep.DDCLClusterer(3, augmentation="noise"),
        rep.DeepLDATransformer(n_features_to_select=3),
        rep.KernelVICRegEmbedder(augmentation=["neighbors", "swap"]),
        rep.KernelVICRegEmbedder(augmentation=lambda X, rng: X + rng.random(X.shape)),
        rep.PMHRobustClassifier(),
        rep.PMHRobustClassifier(rep.D3Augmentation("gain")),
    ],
    ids=lambda model: type(model).__name__,
)
def test_changed_rows_and_derivatives_pass_through_every_layer(model, monkeypatch):
    model.set_params(encoder=module())
    assert fitted(model)[1] == uncached(model, monkeypatch)[1]


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


class Counter(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("n_calls", torch.zeros(()))

    def forward(self, x):
        self.n_calls = self.n_calls + self.training
        return x


class SparseMap(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("matrix", torch.eye(6).to_sparse(), persistent=False)

    def forward(self, x):
        return (self.matrix @ x.T).T


MIDDLES = {
    "dropout": [nn.Dropout(0.5)],
    "rare dropout": [nn.Dropout(1e-3)],
    "statistics": [nn.BatchNorm1d(6, affine=False)],
    "frozen statistics": [nn.BatchNorm1d(6).requires_grad_(False)],
    "no statistics": [nn.BatchNorm1d(6, affine=False, track_running_stats=False)],
    "batch mean": [Function(lambda x: x - x.mean(dim=0))],
    "buffer": [Counter()],
    "sparse buffer": [SparseMap()],
    "in place": [nn.Dropout(0.5, inplace=True)],
    "tuple": [Function(lambda x: (x, x)), nn.Identity(), Function(sum), nn.Dropout()],
}


@pytest.mark.parametrize("middle", MIDDLES.values(), ids=MIDDLES)
def test_the_cache_ends_where_a_row_no_longer_decides(middle, monkeypatch):
    model = Autoencoder(module(*middle))
    features, n_rows = fitted(model)
    weights = model._encoder_["weights"]
    assert_allclose(features, uncached(model, monkeypatch)[0], atol=1e-5)
    for name, expected in model._encoder_["weights"].items():
        assert_allclose(weights[name], expected, atol=1e-5, err_msg=name)
    assert n_rows == ONCE


def test_a_shape_that_follows_the_batch_gives_up_the_cache(monkeypatch):
    pad = Function(lambda x: x[:, None].expand(-1, 1 + (len(x) > 8), -1))
    model = Autoencoder(module(pad, nn.Dropout(), Function(lambda x: x.mean(dim=1))))
    assert_allclose(fitted(model)[0], uncached(model, monkeypatch)[0], atol=1e-5)


def test_rows_beyond_the_memory_bound_are_computed_each_time(monkeypatch):
    model = Autoencoder(module())
    expected = fitted(model)[0]
    monkeypatch.setattr(_cache, "MAX_CACHE_BYTES", 30 * 6 * 4)
    features, n_rows = fitted(model)
    assert_allclose(features, expected, atol=1e-5)
    assert n_rows == ONCE + 3 * (len(X) - 30)


@pytest.mark.parametrize(
    "callback",
    [
        callbacks.Unfreezer("*", at=3),
        callbacks.Initializer("encoder.0.0.0.weight", fn=nn.init.eye_, at=3),
    ],
)
def test_a_callback_may_change_a_frozen_layer(callback, monkeypatch):
    model = Autoencoder(module(), callbacks=[callback])
    features = fitted(model)[0]
    assert_allclose(features, uncached(model, monkeypatch)[0], atol=1e-5)
    assert abs(features - fitted(model.set_params(callbacks=None))[0]).max() > 1e-3


def test_a_layer_that_a_phase_leaves_out_is_cached_for_that_phase():
    encoder = module().requires_grad_(True)
    model = Autoencoder(encoder, phases=[{"decoder": 1}, {"encoder": 1}])
    assert fitted(model)[1] == ONCE + 4 * len(X)
