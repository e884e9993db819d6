"""Masked cells, targets of different kinds, and many classes."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.optimize import least_squares
from sklearn.datasets import make_blobs, make_friedman1
from sklearn.linear_model import RidgeClassifier, RidgeCV
from sklearn.metrics import r2_score
from sklearn.preprocessing import scale

from sklearn_rep import CRVarProClassifier, CRVarProRegressor
from sklearn_rep.varpro import Exponentials, GaussianPeaks, Sinusoids

RNG = np.random.default_rng(0)
X = np.linspace(0, 10, 80)[:, None]
SIZES = np.array([100.0, 200, 300])
GAPS = RNG.random((80, 3)) < 0.3
DECAYS = RNG.poisson(SIZES * np.exp(-X / 2) + 5).astype(float)


def with_gaps(Y, hidden):
    return np.ma.array(np.where(GAPS, hidden, Y), mask=GAPS)


def test_masked_cells_give_the_joint_fit_of_the_others_with_its_errors():
    def residual(p):
        return (p[1:4] * np.exp(-X / p[0]) + p[4:] - DECAYS)[~GAPS]

    joint = least_squares(residual, [2, *SIZES, 5, 5, 5], xtol=1e-14, ftol=1e-14)
    target = np.nonzero(~GAPS)[1]
    noise = np.bincount(target, joint.fun**2) / (np.bincount(target) - 7 / 3)
    stderr = np.sqrt(np.square(np.linalg.pinv(joint.jac)) @ noise[target])
    model = CRVarProRegressor(Exponentials()).fit(X, with_gaps(DECAYS, np.nan))
    assert_allclose(
        np.r_[model.theta_, model.coef_[:, 0], model.intercept_], joint.x, 1e-5
    )
    assert_allclose(
        np.r_[model.theta_stderr_, model.coef_stderr_[:, 0]], stderr[:4], 1e-4
    )


@pytest.mark.parametrize(
    "settings",
    [
        {"basis": Exponentials(), "noise": "poisson"},
        {"basis": Exponentials(), "positive": True, "solver": "lbfgs"},
        {"basis": None, "max_iter": 20},
    ],
)
def test_what_lies_under_the_mask_is_never_read(settings):
    first, second = (
        CRVarProRegressor(**settings, random_state=0).fit(X, with_gaps(DECAYS, hidden))
        for hidden in (np.nan, -1e9)
    )
    assert_allclose(first.predict(X), second.predict(X))
    assert first.score(X, DECAYS) > 0.95
    assert first.score(X, with_gaps(DECAYS, -1e9)) > 0.95


@pytest.mark.parametrize(
    ("basis", "curve", "theta"),
    [
        (GaussianPeaks(), np.exp(-((X - 3) ** 2) / 2), {"center": 3, "width": 1}),
        (Sinusoids(), np.sin(2 * np.pi * 0.7 * X), 0.7),
    ],
)
def test_a_start_is_found_in_masked_and_reversed_curves(basis, curve, theta):
    Y = with_gaps(SIZES * curve, 1e6)
    for curves in (Y[::-1, ::-1], Y[::-1, 0], curve[::-1]):
        found = CRVarProRegressor(basis).fit(X[::-1], curves).theta_
        assert found == pytest.approx(theta)


def test_a_target_that_is_masked_throughout_is_refused():
    with pytest.raises(ValueError, match="Column 1 of y is masked"):
        CRVarProRegressor().fit(
            X, np.ma.array(DECAYS, mask=np.tile([0, 1, 0], (80, 1)))
        )


def test_no_target_falls_below_ridge_for_the_sake_of_another():
    X, y = make_friedman1(1400, noise=0.5, random_state=0)
    noise = np.random.default_rng(0).normal(size=(2, 1400))
    Y = np.c_[y, 1e4 * (X[:, 5] + 0.3 * noise[0]), 1e-4 * X.sum(axis=1), noise[1]]
    ours, ridge = (
        r2_score(
            Y[400:], m.fit(A[:400], Y[:400]).predict(A[400:]), multioutput="raw_values"
        )
        for m, A in (
            (CRVarProRegressor(random_state=0), X),
            (RidgeCV(np.logspace(-3, 5, 17), alpha_per_target=True), scale(X)),
        )
    )
    assert ours[0] > 0.9 > ridge[0]
    assert (ours > ridge - 0.01).all()


def test_hundreds_of_classes_do_not_fall_below_ridge():
    X, y = make_blobs(3000, 32, centers=200, cluster_std=4, random_state=1)
    ours, ridge = (
        model.fit(X[:2000], y[:2000]).score(X[2000:], y[2000:])
        for model in (CRVarProClassifier(random_state=0), RidgeClassifier())
    )
    assert ours > ridge - 0.015


@pytest.mark.parametrize("hidden", [np.nan, np.inf, -1.0])
@pytest.mark.parametrize("share_theta", [True, False])
def test_the_weight_of_a_masked_cell_is_never_read(hidden, share_theta):
    model = CRVarProRegressor(Exponentials(), noise="known", share_theta=share_theta)
    Y, weights = with_gaps(DECAYS, np.nan), 1 / (DECAYS + 1)
    expected = model.fit(X, Y, weights).coef_stderr_
    weights = np.where(GAPS, hidden, weights)
    assert_allclose(model.fit(X, Y, weights).coef_stderr_, expected, 1e-12)
    assert model.fit(X, Y[:, 0], weights[:, 0]).score(X, Y[:, 0], weights[:, 0]) > 0.9
    with pytest.raises(ValueError, match="masked_invalid"):
        model.fit(X, Y.data)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("noise", ["constant", "poisson", "robust"])
def test_a_pole_under_one_curves_mask_does_no_harm(noise):
    poles = np.array([-0.5, 2])
    means = 300 * np.log(np.abs(X - poles) * 20 + 1e-9).clip(0)
    Y = np.ma.array(np.random.default_rng(0).poisson(means), mask=poles + 0.1 > X)
    params = {"basis": lambda X, t: torch.log(X - t), "theta0": [-1.0], "noise": noise}
    whole = CRVarProRegressor(**params, share_theta=False).fit(X, Y)
    seen = ~Y.mask[:, 1]
    alone = CRVarProRegressor(**params).fit(X[seen], Y.data[seen, 1])
    for name in ("params_", "params_stderr_"):
        found = {key: values[1] for key, values in getattr(whole, name).items()}
        assert found == pytest.approx(getattr(alone, name), 1e-3)
