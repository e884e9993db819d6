"""A pretrained ResNet-18 as the encoder, from fit through a file to prediction."""

import joblib
import numpy as np
import pytest
from sklearn.linear_model import RidgeClassifier
from sklearn.preprocessing import StandardScaler

from .cases import DEFAULTS, NEURAL, assert_same, outputs, over, quick

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def backbone():
    from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError

    from benchmarks import _resnet

    try:
        return _resnet.as_encoder(32)
    except (HfHubHTTPError, LocalEntryNotFoundError):
        pytest.skip("needs timm/resnet18.a1_in1k from the Hugging Face hub")


@over({name: DEFAULTS[name] for name in NEURAL if "Regressor" not in name})
def test_a_resnet_is_trained_saved_and_used(estimator, dataset, backbone, tmp_path):
    data = dataset("cifar10_5k")
    rows = np.flatnonzero(np.isin(data["y"], [1, 6]))  # cars and frogs
    X, y = data["X"][rows[:400]], data["y"][rows[:400]]
    settings = {"max_epochs": 3, "batch_size": 50, "learning_rate": 3e-4}
    model = quick(estimator, **backbone, **settings).fit(X[:200], y[:200])
    joblib.dump(model, tmp_path / "model.joblib")
    loaded = joblib.load(tmp_path / "model.joblib")
    assert_same(outputs(loaded, X[200:]), outputs(model, X[200:]))
    features = StandardScaler().fit_transform(loaded.transform(X))
    probe = RidgeClassifier(1000).fit(features[:200], y[:200])
    assert probe.score(features[200:], y[200:]) > 0.75
