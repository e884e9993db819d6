"""A fitted model depends on nothing that the user can still change."""

import pickle
import threading

import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge
from torch import nn

import sklearn_rep as rep
from sklearn_rep import pmh, varpro

from .cases import (
    DEFAULTS,
    EVERY_MODE,
    NEURAL,
    assert_same,
    fit,
    make_data,
    outputs,
    over,
    quick,
    waves,
)
from .saved_cases import CURVES, slope


def everything(model, X, y):
    """All that can be asked of a fitted model, as arrays."""
    results = outputs(model, X)
    if hasattr(model, "score"):
        results["score"] = model.score(X, y)
    if hasattr(model, "get_support"):
        results["support"] = model.get_support()
    if hasattr(model, "get_encoder"):
        results["encoder"] = model.get_encoder()(torch.tensor(X)).detach().numpy()
    if hasattr(model, "get_network"):
        results["network"] = model.get_network()(torch.tensor(X)).detach().numpy()
    if isinstance(model, pmh.PMHRobustClassifier | pmh.PMHRobustRegressor):
        results["drift"] = pmh.drift(model, X, random_state=0)
    if getattr(model, "theta_stderr_", None) is not None:
        results["std"] = model.predict(X, return_std=True)[1]
        results["summary"] = list(model.summary().encode())
    return results


def assert_unmoved(model, X, y, change):
    """The copy predicts before the change, so that no cache can hide a fault."""
    expected = everything(pickle.loads(pickle.dumps(model)), X, y)
    change()
    for each in (model, pickle.loads(pickle.dumps(model))):
        assert_same(everything(each, X, y), expected, 0)


WITH_OFFSET = {"offset": rep.CRVarProRegressor(waves, [0.5, 0.3], offset=slope)}


@over(EVERY_MODE | WITH_OFFSET)
def test_no_parameter_is_read_after_fit(estimator):
    X, y = make_data(estimator)
    model = fit(estimator, X, y)
    spoilt = dict.fromkeys(model.get_params(deep=False).keys() - {"device"})
    if hasattr(model, "estimator"):
        spoilt["estimator"] = Ridge()
    assert_unmoved(model, X, y, lambda: model.set_params(**spoilt))


class Awkward(nn.Module):
    """A frozen layer, and three things that no state_dict holds."""

    def __init__(self):
        super().__init__()
        self.frozen = nn.Linear(6, 8).requires_grad_(False)
        self.trained = nn.Linear(8, 8)
        self.register_buffer("shift", torch.ones(8), persistent=False)
        self.loose = torch.ones(8)
        self.gain = 1.0

    def forward(self, x):
        hidden = (self.frozen(x) * self.loose + self.shift).tanh()
        return self.gain * self.trained(hidden).tanh()

    def spoil(self):
        for tensor in (*self.parameters(), self.shift, self.loose):
            tensor.detach().zero_()
        self.gain = 5.0


@pytest.mark.parametrize("name", [*NEURAL, "CRVarProClassifier", "CRVarProRegressor"])
def test_the_users_module_may_change_after_fit(name):
    module = Awkward()
    model = quick(DEFAULTS[name], **{"encoder" if name in NEURAL else "basis": module})
    X, y = make_data(model)
    assert_unmoved(model.fit(X, y), X, y, module.spoil)


def test_a_built_in_basis_may_change_after_fit():
    basis, x, y = CURVES["Exponentials-measured"]
    times, values = (part.copy() for part in basis.irf)
    model = rep.CRVarProRegressor(varpro.Exponentials(irf=(times, values)))

    def change():
        values[:6] = 0
        model.set_params(basis__n=2)

    assert_unmoved(model.fit(x[:, None], y), x[:, None], y, change)


class Waves:
    gain = 1.0

    def basis(self, X, theta):
        return self.gain * waves(X, theta)


def test_the_object_behind_a_method_may_change_after_fit():
    owner = Waves()
    model = rep.CRVarProRegressor(owner.basis, [0.5, 0.3])
    X, y = make_data(model)
    assert_unmoved(model.fit(X, y), X, y, lambda: setattr(owner, "gain", 2.0))


def test_a_basis_that_cannot_be_copied_is_used_as_it_is():
    owner = Waves()
    owner.lock = threading.Lock()
    X, y = make_data(rep.CRVarProRegressor())
    locked, plain = (
        rep.CRVarProRegressor(basis, [0.5, 0.3]).fit(X, y).predict(X)
        for basis in (owner.basis, waves)
    )
    np.testing.assert_array_equal(locked, plain)


def test_a_warm_start_trains_a_layer_that_the_user_has_unfrozen():
    module = Awkward()
    model = quick(rep.PMHRobustClassifier(), encoder=module, warm_start=True)
    X, y = make_data(model)
    assert torch.equal(model.fit(X, y).get_encoder()[1].frozen.bias, module.frozen.bias)
    module.requires_grad_(True)
    assert (model.fit(X, y).get_encoder()[1].frozen.bias != module.frozen.bias).all()
