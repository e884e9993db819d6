"""`get_network` is the whole predictor, and exported networks run in onnxruntime."""

from pathlib import Path
from types import SimpleNamespace

import joblib
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.base import is_regressor

import sklearn_rep as rep

from ..manual import python_blocks
from .cases import DEFAULTS, EVERY_MODE, ROUTES, fit, make_data, over, over_routes
from .record import FOLDER

PAGE = Path(__file__).parents[2] / "doc" / "guide" / "saving.rst"
(EXPORT,) = python_blocks(PAGE)


def has_network(estimator):
    return hasattr(estimator, "get_network")


def assert_predicts(output, model, X):
    """Compare what a network made of X with the model's own methods."""
    if is_regressor(model):
        expected = model.predict(X).reshape(len(X), -1)
        assert_allclose(output, expected, rtol=1e-4, atol=1e-4)
        return
    assert_allclose(softmax(output, axis=1), model.predict_proba(X), atol=1e-4)
    labels = getattr(model, "classes_", np.arange(output.shape[1]))
    assert_array_equal(labels[output.argmax(axis=1)], model.predict(X))


def assert_network_predicts(model, X):
    assert_predicts(model.get_network()(torch.tensor(X)).detach().numpy(), model, X)


def untidy(estimator):
    """Rows with missing cells, codes, a far cell and an empty column."""
    X, y = make_data(estimator, 96)
    X[[1, 9, 9], [0, 0, 3]], X[5, 1], X[[6, 7], 2] = np.nan, 1e6, (-9999, -999.9)
    X[:, 4], X[11] = np.nan, np.nan
    return X, y


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A function that runs the guide's code on a network, and gives its output."""
    monkeypatch.chdir(tmp_path)

    def run(get_network, X):
        names = {"model": SimpleNamespace(get_network=get_network), "X": X}
        exec(EXPORT, names)
        (first,) = names["session"].run(None, {"X": X[:1]})
        assert_allclose(first, names["logits"][:1], rtol=1e-4, atol=1e-4)
        return names["logits"]

    return run


@over_routes(has_network)
@pytest.mark.parametrize("data", [make_data, untidy])
def test_get_network_is_the_whole_predictor(estimator, data):
    X, y = data(estimator)
    assert_network_predicts(fit(estimator, X, y), X)


@pytest.mark.slow
@over({k: e for k, e in EVERY_MODE.items() if k not in ROUTES}, has_network)
def test_get_network_is_the_whole_predictor_in_every_mode(estimator):
    X, y = make_data(estimator)
    assert_network_predicts(fit(estimator, X, y), X)


def test_get_network_is_the_whole_predictor_of_a_released_model(subtests):
    models = [(p, *joblib.load(p)[:2]) for p in sorted(FOLDER.glob("*_[12]/*.joblib"))]
    models = [(path, model, X) for path, model, X in models if has_network(model)]
    assert any(isinstance(model, rep.DDCLClusterer) for _, model, _ in models)
    for path, model, X in models:
        with subtests.test(f"{path.parent.name}-{path.stem}"):
            assert_network_predicts(model, X if type(X) is np.ndarray else X.toarray())


@pytest.mark.slow
@over(ROUTES, has_network)
def test_onnxruntime_predicts_what_the_model_does(estimator, served):
    is_default = any(estimator is default for default in DEFAULTS.values())
    X, y = (untidy if is_default else make_data)(estimator)
    model = fit(estimator, X, y)
    assert_predicts(served(model.get_network, X), model, X)


@pytest.mark.slow
@pytest.mark.parametrize(
    "estimator",
    [
        rep.KernelVICRegEmbedder(),
        rep.DeepLDATransformer(
            encoder="cnn", input_shape=(1, 2, 3), n_features_to_select=2
        ),
    ],
    ids=["shortcut", "selected pixels"],
)
def test_onnxruntime_gives_the_features_of_float32_rows(estimator, served):
    X, y = untidy(estimator)
    X = X.astype(np.float32)
    model = fit(estimator, X, y, hidden_layer_sizes="auto")
    features = served(model.get_encoder, X)
    assert_allclose(features, model.transform(X), rtol=1e-4, atol=1e-4)


@pytest.mark.slow
def test_onnxruntime_takes_a_row_of_zeros_under_the_cosine(served):
    X, y = make_data(rep.DDCLClusterer(), 200, 140)
    X[0] = 0
    model = fit(rep.DDCLClusterer(metric="cosine"), X, y)
    assert_predicts(served(model.get_network, X), model, X)


@pytest.mark.slow
def test_onnxruntime_fills_nearly_dependent_columns_in_float64(served):
    """The systems have the largest size, and the worst condition, that they can."""
    rng = np.random.default_rng(0)
    X = 1e6 + rng.normal(size=(200, 32)) @ rng.normal(size=(32, 40))
    X[0, 0] = np.nan
    model = fit(rep.DDCLClusterer(encoder="linear"), X, None)
    X[rng.random(X.shape) < np.linspace(0, 1, len(X))[:, None]] = np.nan
    matrix = served(lambda: model.get_network()[0][0], X)
    assert_allclose(matrix, model._table(X), rtol=0, atol=1e-6)
