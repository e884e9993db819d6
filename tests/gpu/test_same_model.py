"""A fit on a GPU gives the model that the CPU gives."""

import copy
from itertools import pairwise

import joblib
import numpy as np
import pytest
import torch
from scipy import sparse
from scipy.spatial.distance import pdist
from sklearn.datasets import load_digits
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from skorch.callbacks import Callback
from torch import nn

from sklearn_rep import CRVarProRegressor, KernelVICRegEmbedder

from ..contract.cases import (
    DEFAULTS,
    EVERY_MODE,
    ROUTES,
    assert_same,
    fit,
    make_data,
    outputs,
    over,
    trains_network,
    user_module,
)
from ..contract.test_saving import run_in_new_process
from ..core.toy import Autoencoder
from . import curves


def has_device(estimator):
    return "device" in estimator.get_params(deep=False)


class FreezeIdleBiases(Callback):
    """Batch normalisation removes the bias before it, whose gradient is thus rounding.

    Adam scales that up to whole steps, which differ between any two processors.
    """

    def on_train_begin(self, net, **_):
        for layer, following in pairwise(net.module_.modules()):
            if isinstance(following, nn.BatchNorm1d | nn.BatchNorm2d):
                layer.bias.requires_grad_(False)


def comparable(estimator):
    """Return the parameters that take out what may rightly differ between devices."""
    params = {  # A user's dropout draws from each device's own generator.
        name: value[:-1]
        for name, value in estimator.get_params().items()
        if isinstance(value, nn.Module)
    }
    has_views = getattr(estimator, "augmentation", "auto") != "auto"
    is_mlp = getattr(estimator, "encoder", None) == "mlp"
    if trains_network(estimator) and (has_views or not is_mlp):
        params["callbacks"] = [FreezeIdleBiases()]
    return params


def compare_with_cpu(estimator, device):
    """Compare what two fits have learned, and what one predicts on either device."""
    X, y = make_data(estimator)
    X += torch.rand(X.shape, generator=torch.Generator().manual_seed(0)).numpy()
    params = comparable(estimator)
    on_cpu = fit(estimator, X, y, device="cpu", **params)
    on_device = fit(estimator, X, y, device=device, **params)
    learned = outputs(on_device, X)
    assert_same(learned, outputs(on_cpu, X), 1e-3)
    moved = copy.copy(on_device).set_params(device="cpu")
    assert_same(learned, outputs(moved, X), 1e-4)
    if hasattr(on_cpu, "history_"):
        losses = ({"loss": model.history_["loss"][-1]} for model in (on_device, on_cpu))
        assert_same(*losses, 1e-3)


@over(DEFAULTS, has_device)
def test_a_default_fit_matches_the_cpu(estimator, gpu):
    compare_with_cpu(estimator, gpu)


@pytest.mark.slow
@over({n: e for n, e in EVERY_MODE.items() if n not in DEFAULTS}, has_device)
def test_every_mode_matches_the_cpu(estimator, gpu):
    compare_with_cpu(estimator, gpu)


@pytest.mark.parametrize("name", ["PMHRobustClassifier", "DeepLDATransformer"])
def test_sparse_batches_match_the_cpu(name, gpu):
    X, y = make_data(DEFAULTS[name])
    X = sparse.hstack([X, sparse.eye_array(len(X), 3000)], format="csr")
    models = [
        fit(DEFAULTS[name], X, y, encoder="mlp", device=device)
        for device in (gpu, "cpu")
    ]
    assert_same(*(model.history_ for model in models), 1e-3)
    assert_same(*(outputs(model, X) for model in models), 1e-3)


def test_weights_held_out_rows_and_cached_layers_work_on_the_device(gpu):
    X, _ = make_data(Autoencoder())
    encoder = nn.Sequential(nn.Linear(6, 8).requires_grad_(False), nn.Linear(8, 2))
    models = [
        Autoencoder(encoder, max_epochs=3, n_held_out=8, device=device).fit(
            X, sample_weight=np.arange(len(X))
        )
        for device in (gpu, "cpu")
    ]
    assert_same(*(model.history_ for model in models), 1e-4)
    assert_same(*(outputs(model, X) for model in models), 1e-4)


@over(DEFAULTS, trains_network)
def test_a_module_on_a_device_is_saved_for_a_machine_without_it(
    estimator, gpu, tmp_path
):
    X, y = make_data(estimator)
    module = user_module()[:1].to(gpu)
    model = fit(estimator, X, y, encoder=module, device=gpu, max_epochs=1)
    joblib.dump(model, tmp_path / "model.joblib")
    loaded = joblib.load(tmp_path / "model.joblib")
    assert loaded.encoder[0].weight.device.type == "cpu"
    assert_same(outputs(loaded.set_params(device="cpu"), X), outputs(model, X), 1e-4)


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.slow] * ("peaks" in name))
        for name in curves.CASES
    ],
)
def test_curves_have_the_parameters_and_errors_of_the_cpu(name, gpu):
    model, expected = (curves.fit_curves(name, 24, device) for device in (gpu, "cpu"))
    curves.assert_same_curves(model, expected)
    assert_same(outputs(model, curves.X), outputs(expected, curves.X), 1e-3)


def test_a_basis_in_numpy_is_refused_with_the_cpus_advice(gpu):
    model = CRVarProRegressor(lambda X, t: np.exp(-X / t), [1.0], device=gpu)
    with pytest.raises(ValueError, match="not with numpy's"):
        model.fit(curves.X, curves.decays(1))


def test_a_map_makes_every_tensor_on_its_own_device():
    expected = curves.fit_curves("map, searched peaks", 2, "cpu")
    with torch.device("meta"):
        model = curves.fit_curves("map, searched peaks", 2, "cpu")
    curves.assert_same_curves(model, expected)


@pytest.mark.slow
def test_kernel_vicreg_takes_the_cpus_first_step_and_learns_the_same(gpu):
    """Later steps magnify rounding, so single features differ, between CPUs too."""
    X, y = (part[:600] for part in load_digits(return_X_y=True))
    X = X + np.random.default_rng(0).random(X.shape)
    gradients, models = [], []

    class FirstGradient(Callback):
        def on_grad_computed(self, net, named_parameters, **_):
            if len(gradients) == len(models):
                parts = [p.grad.flatten() for _, p in named_parameters]
                gradients.append(torch.cat(parts).cpu())

    for device, seed in ("cpu", 0), (gpu, 0), ("cpu", 1):
        model = KernelVICRegEmbedder(max_epochs=10, callbacks=[FirstGradient()])
        models.append(model.set_params(device=device, random_state=seed).fit(X))
    assert (gradients[1] - gradients[0]).norm() < 1e-4 * gradients[0].norm()
    assert_same(models[1].history_, models[0].history_, 1e-2)
    features = [model.transform(X) for model in models]
    expected, *distances = map(pdist, features)
    by_device, by_seed = (np.std(d - expected) for d in distances)
    assert by_device < min(by_seed / 2, 0.02 * expected.mean())
    scores = [cross_val_score(KNeighborsClassifier(), Z, y).mean() for Z in features]
    assert scores[1] > max(scores[0] - 0.01, 0.9)


@pytest.mark.slow
def test_models_of_a_gpu_load_with_the_gpu_hidden(gpu, tmp_path):
    saved = []
    for name, estimator in ROUTES.items():
        if has_device(estimator):
            X, y = make_data(estimator)
            is_module = isinstance(getattr(estimator, "encoder", None), nn.Module)
            params = {"encoder": user_module().to(gpu)} if is_module else {}
            model = fit(estimator, X, y, device=gpu, **params)
            on_cpu = copy.copy(model).set_params(device="cpu")
            saved.append((name, model, X, outputs(on_cpu, X)))
    joblib.dump(saved, tmp_path / "models.joblib")
    assert len(run_in_new_process(tmp_path / "models.joblib")) == len(saved)
