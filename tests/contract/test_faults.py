"""A fit that fails says what to do, and leaves nothing half-fitted."""

import numpy as np
import pytest
import torch
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from skorch.callbacks import Callback
from torch.overrides import TorchFunctionMode

import sklearn_rep as rep

from .cases import (
    DEFAULTS,
    ROUTES,
    assert_same,
    fit,
    make_data,
    outputs,
    over,
    quick,
    trains_network,
)


class Poison(Callback):
    """Turn the weights to NaN once the first epoch is over."""

    def on_epoch_end(self, net, **_):
        for parameter in net.module_.parameters():
            parameter.data.fill_(np.nan)


class CtrlC(Callback):
    def on_epoch_end(self, net, **_):
        raise KeyboardInterrupt


class FailingTorch(TorchFunctionMode):
    """Count the calls into torch, and raise `error` from the one numbered `at`."""

    def __init__(self, error=None, at=None):
        super().__init__()
        self.error, self.at, self.calls = error, at, 0

    def __torch_function__(self, func, types, args=(), kwargs=None):
        if getattr(func, "__name__", "") in ("matmul", "linear", "mul", "sum"):
            self.calls += 1
            if self.calls == self.at:
                raise self.error
        return func(*args, **kwargs or {})


@over(ROUTES, trains_network)
def test_nan_in_training_names_the_epoch_and_a_remedy(estimator):
    X, y = make_data(estimator)
    model = quick(estimator, callbacks=[Poison()])
    with pytest.raises(ValueError, match=r"NaN .* epoch \d.*learning_rate"):
        model.fit(X, y)
    with pytest.raises(NotFittedError):
        outputs(model, X)


@over(ROUTES, lambda estimator: hasattr(estimator, "score"))
@pytest.mark.parametrize(
    ("error", "raised", "message"),
    [
        (KeyboardInterrupt(), KeyboardInterrupt, None),
        (torch.OutOfMemoryError(), MemoryError, "batch_size.*device='cpu'"),
    ],
)
def test_a_fault_in_mid_fit_keeps_the_earlier_model(estimator, error, raised, message):
    X, y = make_data(estimator)
    model = quick(estimator)
    with FailingTorch() as counter:
        model.fit(X, y)
    if not counter.calls:
        pytest.skip("this fit does no arithmetic in torch")
    expected, fresh = outputs(model, X), quick(estimator)
    for each in (model, fresh):
        middle = (counter.calls + 1) // 2
        with pytest.raises(raised, match=message), FailingTorch(error, middle):
            each.fit(X * 2 + 1, y)
    assert_same(outputs(model, X), expected, 0)
    with pytest.raises(NotFittedError):
        outputs(fresh, X)


@over(DEFAULTS, lambda estimator: hasattr(estimator, "partial_fit"))
def test_a_failed_partial_fit_loses_nothing(estimator):
    X, _ = make_data(estimator)
    model, twin = (quick(estimator).partial_fit(X) for _ in range(2))
    with pytest.raises(KeyboardInterrupt):
        model.set_params(callbacks=[CtrlC()]).partial_fit(X)
    model.set_params(callbacks=None)
    assert_same(outputs(model.partial_fit(X), X), outputs(twin.partial_fit(X), X), 0)


@over(DEFAULTS, trains_network)
def test_ctrl_c_stops_the_search_around_a_fit(estimator):
    search = GridSearchCV(quick(estimator, callbacks=[CtrlC()]), {"max_epochs": [2, 3]})
    with pytest.raises(KeyboardInterrupt):
        search.fit(*make_data(estimator))


def broken(*_):
    raise ZeroDivisionError("the user's own fault")


@pytest.mark.parametrize(
    "estimator",
    [
        rep.CRVarProRegressor(basis=broken, theta0=[1.0]),
        rep.KernelVICRegEmbedder(augmentation=broken),
        rep.KernelVICRegEmbedder(kernel=broken, approximation=None),
        rep.D3Augmentation(augmentations=[broken]),
        rep.PMHRobustClassifier(sigma=rep.D3Augmentation(augmentations=[broken])),
    ],
)
def test_an_error_in_a_users_callable_comes_through(estimator):
    X, y = make_data(estimator)
    model = quick(estimator)
    with pytest.raises(ZeroDivisionError, match="own fault"):
        model.fit(X, y)
    with pytest.raises(NotFittedError):
        outputs(model, X)


@over(DEFAULTS, lambda estimator: "device" in estimator.get_params(deep=False))
def test_an_absent_device_is_refused(estimator):
    with pytest.raises(ValueError, match="device='cuda:99' is not available"):
        fit(estimator, *make_data(estimator), device="cuda:99")
