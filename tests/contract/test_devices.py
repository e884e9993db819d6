"""Whole fits away from the CPU: on torch's lazy device, and on any GPU."""

import copy
from itertools import pairwise

import joblib
import numpy as np
import pytest
import torch
from scipy import sparse
from skorch.callbacks import Callback
from torch import nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from sklearn_rep import CRVarProRegressor, varpro

from ..core.toy import Autoencoder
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


class WrittenOutBatchNorm(TorchFunctionMode):
    """Mend a fault of the lazy device, which repeats the statistics' updates."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        if func is functional.batch_norm and args[0].device.type == "lazy":
            func = self.batch_norm
        return func(*args, **kwargs or {})

    @staticmethod
    def batch_norm(x, running_mean, running_var, weight, bias, training, momentum, eps):
        mean, variance = running_mean, running_var
        channels = x.transpose(0, 1).flatten(1)
        if training:
            mean = channels.mean(dim=1)
            variance = (channels - mean[:, None]).square().mean(dim=1)
            unbiased = variance * channels.shape[1] / (channels.shape[1] - 1)
            for running, new in ((running_mean, mean), (running_var, unbiased)):
                running.copy_(running + momentum * (new.detach() - running))
        gain = weight / (variance + eps).sqrt()
        shape = [-1] + [1] * (x.ndim - 2)
        return (x - mean.view(shape)) * gain.view(shape) + bias.view(shape)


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
    with WrittenOutBatchNorm():
        on_device = fit(estimator, X, y, device=device, **params)
    learned = outputs(on_device, X)
    assert_same(learned, outputs(on_cpu, X), 1e-3)
    moved = copy.copy(on_device).set_params(device="cpu")
    assert_same(learned, outputs(moved, X), 1e-4)
    if hasattr(on_cpu, "history_"):
        losses = ({"loss": model.history_["loss"][-1]} for model in (on_device, on_cpu))
        assert_same(*losses, 1e-3)


@over(DEFAULTS, has_device)
def test_a_default_fit_on_the_lazy_device_matches_the_cpu(estimator, lazy_device):
    compare_with_cpu(estimator, lazy_device)


@pytest.mark.slow
@over({n: e for n, e in EVERY_MODE.items() if n not in DEFAULTS}, has_device)
def test_every_mode_on_the_lazy_device_matches_the_cpu(estimator, lazy_device):
    if not getattr(estimator, "share_theta", True):
        pytest.skip("on the lazy device, what unbind returns cannot be used")
    compare_with_cpu(estimator, lazy_device)


@pytest.mark.parametrize("name", ["PMHRobustClassifier", "DeepLDATransformer"])
def test_sparse_batches_on_the_lazy_device_match_the_cpu(name, lazy_device):
    X, y = make_data(DEFAULTS[name])
    X = sparse.hstack([X, sparse.eye_array(len(X), 3000)], format="csr")
    models = [
        fit(DEFAULTS[name], X, y, encoder="mlp", device=device)
        for device in (lazy_device, "cpu")
    ]
    assert_same(*(model.history_ for model in models), 1e-3)
    assert_same(*(outputs(model, X) for model in models), 1e-3)


def test_weights_held_out_rows_and_cached_layers_work_on_the_device(lazy_device):
    X, _ = make_data(Autoencoder())
    encoder = nn.Sequential(nn.Linear(6, 8).requires_grad_(False), nn.Linear(8, 2))
    models = [
        Autoencoder(encoder, max_epochs=3, n_held_out=8, device=device).fit(
            X, sample_weight=np.arange(len(X))
        )
        for device in (lazy_device, "cpu")
    ]
    assert_same(*(model.history_ for model in models), 1e-4)
    assert_same(*(outputs(model, X) for model in models), 1e-4)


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
@over(EVERY_MODE, has_device)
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
