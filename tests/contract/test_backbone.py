"""A pretrained ResNet-18 as the encoder, from fit through a file to prediction."""

import joblib
import numpy as np
import pytest
import torch
from sklearn.linear_model import RidgeClassifier
from sklearn.preprocessing import StandardScaler
from torch import nn

from sklearn_rep import PMHRobustClassifier

from .cases import DEFAULTS, NEURAL, assert_same, outputs, over, quick

pytestmark = pytest.mark.slow


ESTIMATORS = {name: DEFAULTS[name] for name in NEURAL if "Regressor" not in name}


@pytest.fixture
def cars_and_frogs(dataset):
    data = dataset("cifar10_5k")
    rows = np.flatnonzero(np.isin(data["y"], [1, 6]))[:400]
    return data["X"][rows], data["y"][rows]


def resnet(**options):
    from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError

    from benchmarks import _resnet

    try:
        return _resnet.as_encoder(64, **options)
    except (HfHubHTTPError, LocalEntryNotFoundError):
        pytest.skip("needs timm/resnet18.a1_in1k from the Hugging Face hub")


def tuned(estimator, X, y, **options):
    settings = {"max_epochs": 3, "batch_size": 50, "learning_rate": 3e-4}
    return quick(estimator, **resnet(**options), **settings).fit(X[:200], y[:200])


def probe(features, y):
    features = StandardScaler().fit_transform(features)
    model = RidgeClassifier(1000).fit(features[:200], y[:200])
    return model.score(features[200:], y[200:])


@over(ESTIMATORS)
def test_a_resnet_is_trained_saved_and_used(estimator, cars_and_frogs, tmp_path):
    X, y = cars_and_frogs
    model = tuned(estimator, X, y)
    joblib.dump(model, tmp_path / "model.joblib")
    loaded = joblib.load(tmp_path / "model.joblib")
    assert_same(outputs(loaded, X[200:]), outputs(model, X[200:]))
    encoder = loaded.get_encoder()
    end = [isinstance(layer, nn.Flatten) for layer in encoder].index(True)
    with torch.no_grad():
        features = encoder[: end + 1](torch.tensor(X))
    assert probe(features, y) > probe(X, y)


@over(ESTIMATORS)
def test_a_short_tuning_is_of_use_with_batch_norm_frozen(estimator, cars_and_frogs):
    X, y = cars_and_frogs
    model = tuned(estimator, X, y, freeze_norms=True)
    assert probe(model.transform(X), y) > 0.75


@pytest.mark.parametrize(("divisor", "is_scaled"), [(1, True), (255, False)])
def test_pixels_are_scaled_only_if_the_network_cannot_take_them(
    cars_and_frogs, divisor, is_scaled
):
    X, y = cars_and_frogs
    X, settings = X[:60] / divisor, resnet() | {"input_scaling": "auto"}
    model = PMHRobustClassifier(**settings).fit(X, y[:60])
    images = torch.tensor(X).float().reshape(-1, 32, 32, 3).permute(0, 3, 1, 2)
    with torch.no_grad():
        as_given = settings["encoder"].eval()(images)
    assert np.allclose(model.transform(X), as_given, atol=1e-3) != is_scaled
