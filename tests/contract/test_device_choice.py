"""Which device is taken, and what is said when it cannot be used."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from sklearn_rep import (
    CRVarProRegressor,
    KernelVICRegEmbedder,
    PMHRobustClassifier,
    varpro,
)
from sklearn_rep._core._network import _device

from .cases import DEFAULTS, ROUTES, assert_same, fit, make_data, outputs, over, quick

WEIGHTS = torch.ones(6, dtype=torch.float64)


@pytest.fixture
def visible_gpu(monkeypatch):
    """torch reports a GPU, and any X is large enough for it."""
    if torch.cuda.is_available():
        pytest.skip("needs a machine with no GPU")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(_device, "MIN_CELLS_FOR_GPU", 1)


@pytest.fixture
def trusted_gpu(visible_gpu, monkeypatch):
    """The GPU passes its trial too, so whatever is sent there raises."""
    monkeypatch.setattr(_device, "_fault_of", lambda name: None)


@pytest.mark.parametrize("name", ["auto", "cuda"])
@pytest.mark.parametrize(
    ("local_rank", "current", "expected"), [("2", 0, 2), (None, 0, 1), ("2", 3, 3)]
)
def test_a_rank_takes_its_own_gpu_unless_it_has_set_one(
    name, local_rank, current, expected, trusted_gpu, monkeypatch
):
    monkeypatch.setattr(torch.distributed, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.distributed, "get_rank", lambda: 5)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: current)
    monkeypatch.delenv("LOCAL_RANK", raising=False)
    if local_rank:
        monkeypatch.setenv("LOCAL_RANK", local_rank)
    device = PMHRobustClassifier(device=name)._fit_device(np.eye(2))
    assert device == torch.device("cuda", expected)


class OwnTensor(nn.Module):
    """A module with a tensor that `to` does not move."""

    def __init__(self):
        super().__init__()
        self.layer, self.weights = nn.Linear(6, 4), WEIGHTS.float()

    def forward(self, x):
        return self.layer(x * self.weights)


@pytest.mark.parametrize(
    "estimator",
    [
        CRVarProRegressor(lambda X, t: torch.tanh(t * X @ WEIGHTS)[:, None], 0.1),
        CRVarProRegressor(
            lambda X, t: torch.tanh(t * X[:, :1]), 0.1, offset=lambda X, t: X @ WEIGHTS
        ),
        PMHRobustClassifier(encoder=OwnTensor()),
    ],
    ids=["basis", "offset", "module"],
)
def test_auto_leaves_code_with_its_own_tensors_on_the_cpu(estimator, request):
    X, y = make_data(estimator)
    expected = outputs(quick(estimator).fit(X, y), X)
    request.getfixturevalue("trusted_gpu")
    assert_same(outputs(quick(estimator).fit(X, y), X), expected)


def test_auto_trains_with_a_users_kernel_on_the_cpu(trusted_gpu):
    kernels = "rbf", lambda A, B: WEIGHTS[0] * A @ B.T
    devices = [KernelVICRegEmbedder(kernel=k)._fit_device(np.eye(2)) for k in kernels]
    assert [device.type for device in devices] == ["cuda", "cpu"]


def test_auto_takes_the_gpu_for_our_own_code_and_a_module_that_ran_there(request):
    X, y = make_data(PMHRobustClassifier())
    ours = quick(PMHRobustClassifier()).fit(X, y)
    curve = CRVarProRegressor(varpro.Polynomial(1)).fit(X[:, :1], y)
    module = quick(PMHRobustClassifier(encoder=nn.Linear(6, 4))).fit(X, y)
    request.getfixturevalue("trusted_gpu")
    assert {m._predict_device(X).type for m in (ours, curve)} == {"cuda"}
    assert module._predict_device(X).type == "cpu"
    assert module._fit_device(X).type == module._predict_device(X).type == "cuda"


@over(DEFAULTS, lambda estimator: hasattr(estimator, "max_epochs"))
def test_auto_does_not_trust_a_gpu_that_cannot_compute(estimator, request):
    X, y = make_data(estimator)
    expected = outputs(fit(estimator, X, y), X)
    request.getfixturevalue("visible_gpu")
    with pytest.warns(UserWarning, match="takes the CPU, because the GPU is not avail"):
        assert_same(outputs(fit(estimator, X, y), X), expected)


class Full(TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        if func is torch.Tensor.to:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return func(*args, **kwargs or {})


@over(ROUTES, lambda e: hasattr(e, "basis") or getattr(e, "encoder", "") == "mlp")
def test_running_out_of_memory_is_explained_after_fit_too(estimator):
    X, y = make_data(estimator)
    model = fit(estimator, X, y)
    for name in outputs(model, X).keys() - {"score_samples"}:  # That one is numpy's.
        with Full(), pytest.raises(MemoryError, match=r"set_params\(device='cpu'\)"):
            getattr(model, name)(X)


@over(ROUTES)
def test_torchs_default_device_changes_nothing(estimator):
    def results():
        model = fit(estimator, X, y)
        score = model.score(X, y) if hasattr(model, "score") else 0
        if hasattr(model, "get_encoder"):
            assert {t.device.type for t in model.get_encoder().buffers()} == {"cpu"}
        return outputs(model, X) | {"score": score}

    X, y = make_data(estimator)
    expected = results()
    torch.set_default_device("meta")
    try:
        assert_same(results(), expected)
        assert torch.get_default_device().type == "meta"
    finally:
        torch.set_default_device(None)


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.gru = nn.GRU(1, 3, batch_first=True)

    def forward(self, x):
        return self.gru(x[:, :, None])[0][:, -1]


@pytest.mark.parametrize(
    "estimator",
    [PMHRobustClassifier("D7", encoder=Recurrent()), CRVarProRegressor(Recurrent())],
)
def test_a_recurrent_module_is_differentiated_without_cudnn(estimator):
    class Spy(TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            if func is torch.gru and torch.is_grad_enabled():
                seen.append(torch.backends.cudnn.enabled)
            return func(*args, **kwargs or {})

    seen = []
    with Spy():
        quick(estimator).fit(*make_data(estimator))
    assert seen
    assert not np.any(seen)
    assert torch.backends.cudnn.enabled
