"""Encoders: built in, and the user's."""

import pickle

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch import nn

from sklearn_rep._core._data import _chunks
from sklearn_rep._core._network import _inference

from .toy import Autoencoder

X = np.random.default_rng(0).normal(size=(40, 24))


class Recurrent(nn.Module):
    """Tied weights, a frozen layer, an RNN's weight list and a loose tensor."""

    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(4, 4, batch_first=True)
        self.first, self.second = nn.Linear(4, 4), nn.Linear(4, 4)
        self.second.weight = self.first.weight
        self.first.bias.requires_grad_(False)
        self.gain = torch.full((4,), 2.0)

    def forward(self, x):
        last = self.lstm(x.view(len(x), -1, 4))[0][:, -1]
        return self.second(self.first(last)) * self.gain


def test_channels_last_is_the_same_image():
    last = X.reshape(-1, 2, 3, 4).transpose(0, 2, 3, 1).reshape(40, 24)
    images = []
    for rows, channels_last in ((X, False), (last, True)):
        model = Autoencoder("cnn", input_shape=(2, 3, 4), channels_last=channels_last)
        images.append(model.fit(rows).get_encoder()[:2](torch.tensor(rows)))
    assert images[0].shape == (40, 2, 3, 4)
    assert_allclose(*images, atol=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"encoder": "cnn"}, "needs input_shape"),
        ({"encoder": "cnn", "input_shape": (1, 5, 5)}, "product of 24"),
        ({"hidden_layer_sizes": (4, 0)}, "hidden_layer_sizes must hold positive"),
        ({"encoder": nn.Linear(3, 2)}, "encoder must map.*24 features"),
        ({"encoder": nn.LSTM(24, 2)}, "encoder must map"),
        ({"device": "cuda:99"}, "device='cuda:99' is not available"),
        ({"device": "meta"}, "device='meta' is not available"),
        ({"device": "gpu"}, "device='gpu' is not available"),
    ],
)
def test_a_network_that_cannot_be_built_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        Autoencoder(**options).fit(X)


@pytest.mark.parametrize("make", [Recurrent, lambda: nn.LazyLinear(3)])
def test_an_unusual_module_survives_saving(make):
    model = Autoencoder(encoder=make()).fit(X)
    loaded = pickle.loads(pickle.dumps(model))
    assert_array_equal(loaded.transform(X), model.transform(X))
    assert_array_equal(loaded.fit_transform(X), model.transform(X))


def test_inference_by_chunks_builds_one_network(monkeypatch):
    model, builds = Autoencoder().fit(X), []
    expected = model.get_encoder()(torch.tensor(X)).detach()
    restore = _inference.restore_encoder
    monkeypatch.setattr(_chunks, "CHUNK_CELLS", 100)
    monkeypatch.setattr(
        _inference, "restore_encoder", lambda *a: builds.append(1) or restore(*a)
    )
    for _ in range(3):
        assert_allclose(model.transform(X), expected, atol=1e-5)
    assert len(builds) == 1
