"""Whole fits away from the CPU: on torch's lazy device, and on any GPU."""

import copy

import joblib
import numpy as np
import pytest
import torch
from scipy import sparse
from torch import nn

from sklearn_rep import CRVarProRegressor, varpro

from .cases import (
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
from .test_saving import run_in_new_process

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.fixture(autouse=True)
def _whole_float32():
    """By default cuDNN rounds a convolution's inputs to TF32, which has 3 digits."""
    with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
        yield


def has_device(estimator):
    return "device" in estimator.get_params(deep=False)


def draws_alike(estimator):
    """A user's dropout draws from each device's own generator."""
    modules = (v for v in estimator.get_params().values() if isinstance(v, nn.Module))
    return has_device(estimator) and not any(modules)


def compare_with_cpu(estimator, device):
    X, y = make_data(estimator)
    X += torch.rand(X.shape, generator=torch.Generator().manual_seed(0)).numpy()
    on_cpu, on_device = (fit(estimator, X, y, device=d) for d in ("cpu", device))
    if hasattr(on_cpu, "history_"):
        # With views, DDCL is compared at the end of its first phase, which has no
        # "start". The second one's graph rests on batch normalisation's running
        # statistics, which the lazy device gets wrong: it repeats their updates.
        last = np.isnan(on_cpu.history_.get("start", [])).sum() - 1
        losses = [{"loss": m.history_["loss"][[last]]} for m in (on_device, on_cpu)]
        assert_same(*losses, 1e-2)
    assert_same(
        outputs(on_device, X),
        outputs(copy.copy(on_device).set_params(device="cpu"), X),
        1e-4,
    )


@over(DEFAULTS, has_device)
def test_a_default_fit_on_the_lazy_device_matches_the_cpu(estimator, lazy_device):
    compare_with_cpu(estimator, lazy_device)


@pytest.mark.slow
@over({n: e for n, e in EVERY_MODE.items() if n not in DEFAULTS}, draws_alike)
def test_every_mode_on_the_lazy_device_matches_the_cpu(estimator, lazy_device):
    if not getattr(estimator, "share_theta", True):
        pytest.skip("on the lazy device, what unbind returns cannot be used")
    compare_with_cpu(estimator, lazy_device)


@pytest.mark.parametrize("name", ["PMHRobustClassifier", "DeepLDATransformer"])
def test_sparse_batches_on_the_lazy_device_match_the_cpu(name, lazy_device):
    X, y = make_data(DEFAULTS[name])
    X = sparse.hstack([X, sparse.eye_array(len(X), 3000)], format="csr")
    losses = (
        fit(DEFAULTS[name], X, y, encoder="mlp", device=device).history_
        for device in (lazy_device, "cpu")
    )
    assert_same(*losses, 1e-2)


@over(ROUTES, lambda e: getattr(e, "encoder", None) == "mlp")
def test_a_training_step_does_not_read_from_the_device(estimator, lazy_device):
    from torch._lazy import metrics

    X, y = make_data(estimator)
    reads = []
    for batch_size in (24, 8):  # three times the steps, in as many epochs
        metrics.reset()
        fit(estimator, X, y, device=lazy_device, batch_size=batch_size, max_epochs=1)
        names = ("aten::_local_scalar_dense", "aten::nonzero")
        reads.append(sum(metrics.counter_value(name) or 0 for name in names))
    assert reads[1] == reads[0] > 0


@over(DEFAULTS, trains_network)
def test_a_module_on_a_device_is_saved_for_a_machine_without_it(
    estimator, lazy_device, tmp_path
):
    X, y = make_data(estimator)
    module = user_module()[:1].to(lazy_device)
    model = fit(estimator, X, y, encoder=module, device=lazy_device, max_epochs=1)
    joblib.dump(model, tmp_path / "model.joblib")
    loaded = joblib.load(tmp_path / "model.joblib")
    assert loaded.encoder[0].weight.device.type == "cpu"
    assert_same(outputs(loaded.set_params(device="cpu"), X), outputs(model, X), 1e-4)


def compare_curves_with_cpu(device):
    x = np.linspace(0, 10, 40)[:, None]
    means = 99 * np.exp(-x / [1, 2]) + 99 / (1 + (x - [5, 7]) ** 2)
    Y = np.random.default_rng(0).poisson(means)
    basis = varpro.Exponentials() + varpro.LorentzianPeaks()
    model = CRVarProRegressor(basis, noise="poisson", positive=True, share_theta=False)
    fits = (copy.copy(model).set_params(device=d).fit(x, Y) for d in (device, "cpu"))
    assert_same(*(outputs(fitted, x) for fitted in fits), 1e-3)


def test_a_map_makes_every_tensor_on_its_own_device():
    with torch.device("meta"):  # the lazy device has no working unbind
        compare_curves_with_cpu("cpu")


@needs_gpu
def test_a_map_on_a_gpu_matches_the_cpu():
    compare_curves_with_cpu("cuda:0")


@needs_gpu
@over(EVERY_MODE, draws_alike)
def test_a_gpu_fit_matches_the_cpu(estimator):
    compare_with_cpu(estimator, "cuda:0")


@needs_gpu
def test_gpu_models_load_with_the_gpu_hidden(tmp_path):
    saved = []
    for name, estimator in ROUTES.items():
        if has_device(estimator):
            X, y = make_data(estimator)
            is_module = isinstance(getattr(estimator, "encoder", None), nn.Module)
            params = {"encoder": user_module().cuda()} if is_module else {}
            model = fit(estimator, X, y, device="cuda:0", **params)
            saved.append((name, model, X, outputs(model, X)))
    joblib.dump(saved, tmp_path / "models.joblib")
    assert len(run_in_new_process(tmp_path / "models.joblib")) == len(saved)
