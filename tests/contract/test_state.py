"""Seeds, global state, refits and inference."""

import pickle
import random
import warnings

import joblib
import numpy as np
import pytest
import sklearn
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from torch import nn

from sklearn_rep._core._data import _chunks

from .cases import (
    DEFAULTS,
    EVERY_MODE,
    NEURAL,
    ROUTES,
    assert_same,
    fit,
    make_data,
    metadata,
    outputs,
    over,
    quick,
    trains_network,
)


def global_state():
    return (
        random.getstate(),
        pickle.dumps(np.random.get_state()),  # noqa: NPY002
        torch.get_rng_state().numpy().tobytes(),
        torch.get_num_threads(),
        torch.get_default_dtype(),
        torch.is_grad_enabled(),
        np.geterr(),
        sklearn.get_config(),
        list(warnings.filters),
    )


@over(EVERY_MODE)
@pytest.mark.slow
def test_a_seed_gives_one_fit_also_under_threads(estimator):
    X, y = make_data(estimator)
    expected = outputs(fit(estimator, X, y), X)
    jobs = (joblib.delayed(fit)(estimator, X, y) for _ in range(3))
    for model in joblib.Parallel(3, backend="threading")(jobs):
        assert_same(outputs(model, X), expected, 1e-12)


@over(ROUTES, trains_network)
@pytest.mark.parametrize("seeds", [(0, 1), (None, None)])
def test_another_seed_gives_another_fit(estimator, seeds):
    X, y = make_data(estimator)
    first, second = (fit(estimator, X, y, random_state=s).transform(X) for s in seeds)
    assert not np.allclose(first, second)


@over(EVERY_MODE)
def test_global_state_is_left_alone(estimator):
    X, y = make_data(estimator)
    before = global_state()
    outputs(fit(estimator, X, y, random_state=None), X)
    assert global_state() == before


@pytest.fixture
def float64_default():
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


@over(ROUTES)
def test_torchs_modes_do_not_change_a_fit(estimator, request):
    X, y = make_data(estimator)
    expected = outputs(fit(estimator, X, y), X)
    for mode in (torch.no_grad, torch.inference_mode):
        model = quick(estimator)
        with mode():
            model.fit(X, y, **metadata(model, len(X)))
            assert_same(outputs(model, X), expected)
    with torch.autocast("cpu"):
        model = fit(estimator, X, y)
    assert_same(outputs(model, X), expected)
    request.getfixturevalue("float64_default")
    assert_same(outputs(fit(estimator, X, y), X), expected)


@over(ROUTES)
def test_a_second_fit_starts_afresh(estimator):
    X, y = make_data(estimator)
    model = fit(estimator, *make_data(estimator, 30, seed=1))
    outputs(model, X)
    model.fit(X, y, **metadata(model, len(X)))
    assert_same(outputs(model, X), outputs(fit(estimator, X, y), X))


@over(ROUTES, lambda estimator: hasattr(estimator, "fit_transform"))
def test_fit_transform_is_fit_then_transform(estimator):
    X, y = make_data(estimator)
    model = quick(estimator)
    features = model.fit_transform(X, y, **metadata(model, len(X)))
    assert_allclose(features, fit(estimator, X, y).transform(X))
    assert len(model.get_feature_names_out()) == features.shape[1]
    if hasattr(model, "labels_"):
        assert_array_equal(model.labels_, model.predict(X))


@over(ROUTES)
def test_inference_is_row_by_row_and_changes_nothing(estimator, monkeypatch):
    X, y = make_data(estimator)
    model = fit(estimator, X, y)
    saved = joblib.hash(model)
    together = outputs(model, X)
    assert_same(outputs(model, X[7:8]), {k: v[7:8] for k, v in together.items()}, 1e-5)
    monkeypatch.setattr(_chunks, "CHUNK_CELLS", 200)
    assert_same(outputs(model, X), together, 1e-5)
    assert joblib.hash(model) == saved


@over(ROUTES, lambda estimator: "verbose" in estimator.get_params(deep=False))
def test_history_has_equally_long_arrays(estimator, capsys):
    history = fit(estimator, *make_data(estimator)).history_
    assert {values.shape for values in history.values()} == {(len(history["loss"]),)}
    assert np.isfinite(history["loss"]).all()
    assert capsys.readouterr() == ("", "")


@over(EVERY_MODE, lambda estimator: "verbose" in estimator.get_params(deep=False))
def test_verbose_changes_no_bit(estimator):
    X, y = make_data(estimator)
    quiet, loud = (fit(estimator, X, y, verbose=level) for level in (0, 1))
    assert_same(outputs(loud, X), outputs(quiet, X), 0)
    assert_same(loud.history_, quiet.history_, 0)


@over(ROUTES, lambda e: any(isinstance(v, nn.Module) for v in e.get_params().values()))
def test_a_users_module_is_not_trained_in_place(estimator):
    model = quick(estimator)
    (module,) = (v for v in model.get_params().values() if isinstance(v, nn.Module))
    before = {name: value.clone() for name, value in module.state_dict().items()}
    X, y = make_data(estimator)
    outputs(model.fit(X, y), X)
    torch.testing.assert_close(module.state_dict(), before, rtol=0, atol=0)
    assert module.training


@over(ROUTES, trains_network)
def test_get_encoder_gives_the_features_of_transform(estimator):
    X, y = make_data(estimator)
    model = fit(estimator, X, y)
    features = model.get_encoder()(torch.tensor(X))
    assert features.requires_grad
    assert_allclose(features.detach(), model.transform(X), rtol=1e-3, atol=1e-4)


@over(ROUTES, trains_network)
def test_a_saved_fit_continues_with_warm_start(estimator):
    X, y = make_data(estimator)
    model = fit(estimator, X, y, warm_start=True)
    first, n_epochs = model.transform(X), len(model.history_["loss"])
    resumed = pickle.loads(pickle.dumps(model))
    for each in (model, resumed):
        each.set_params(learning_rate=1e-9).fit(X, y, **metadata(model, len(X)))
    assert_same(outputs(resumed, X), outputs(model, X))
    assert len(resumed.history_["loss"]) > n_epochs
    if not any(
        isinstance(m, nn.BatchNorm1d | nn.BatchNorm2d)
        for m in model.get_encoder().modules()
    ):
        assert_allclose(resumed.transform(X), first, atol=1e-3)


@over(DEFAULTS, lambda estimator: hasattr(estimator, "partial_fit"))
def test_a_stream_continues_after_saving(estimator):
    X, _ = make_data(estimator)
    model = quick(estimator).partial_fit(X)
    first = model.transform(X)
    resumed = pickle.loads(pickle.dumps(model))
    for each in (model, resumed):
        each.partial_fit(X[:20] + 1).partial_fit(X[:1])
    assert_same(outputs(resumed, X), outputs(model, X))
    assert not np.allclose(model.transform(X), first)


@pytest.mark.parametrize("name", NEURAL)
def test_auto_stands_for_the_default_layers_and_rate(name):
    X, y = make_data(DEFAULTS[name])
    model = clone(DEFAULTS[name]).set_params(
        encoder="mlp", max_epochs=2, random_state=0
    )
    expected = outputs(model.fit(X, y), X)
    model.set_params(hidden_layer_sizes="auto", learning_rate="auto")
    assert_same(outputs(model.fit(X, y), X), expected, 0)
