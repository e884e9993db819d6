import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import curve_fit, least_squares
from sklearn.datasets import make_circles, make_regression
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Ridge, RidgeClassifier, RidgeCV
from torch import nn

from sklearn_rep import CRVarProClassifier, CRVarProRegressor
from sklearn_rep.varpro import Box, Exponentials, L1Ball
from sklearn_rep.varpro._pipeline import _hidden

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
x = np.linspace(0, 10, 60)
X = x[:, None]
CLEAN = 3 * np.exp(-x / 0.7) + np.exp(-x / 4) + 0.2
y = np.random.default_rng(0).normal(CLEAN, 0.01)


def decays(X, theta):
    return torch.exp(-X / theta)


def joint(x, short, long, a, b, c):
    return a * np.exp(-x / short) + b * np.exp(-x / long) + c


def values(model):
    return np.hstack([model.theta_, model.coef_, model.intercept_])


def errors(model):
    return np.hstack([model.theta_stderr_, model.coef_stderr_, model.intercept_stderr_])


def module(n_inputs, n_outputs):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return nn.Sequential(nn.Linear(n_inputs, n_outputs), nn.Tanh())


@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize("n_basis", [3, 40, 100])
def test_fixed_theta_is_ridge(fit_intercept, n_basis):
    rng = np.random.default_rng(0)
    Y, weights, theta = (
        rng.normal(size=(60, 2)),
        rng.random(60),
        rng.uniform(0.1, 5, (n_basis, 3)),
    )
    model = CRVarProRegressor(
        lambda X, theta: torch.cos(X * theta.sum(1)),
        theta,
        alpha=0.7,
        fit_intercept=fit_intercept,
        max_iter=0,
    ).fit(X, Y, sample_weight=weights)
    ridge = Ridge(0.7, fit_intercept=fit_intercept).fit(
        np.cos(X * theta.sum(1)), Y, weights
    )
    assert_array_equal(model.theta_, theta)
    assert_allclose(model.coef_, ridge.coef_, atol=1e-8)
    assert_allclose(model.intercept_, ridge.intercept_, atol=1e-8)


def test_values_errors_and_band_match_a_joint_fit():
    sigma = np.linspace(1, 3, 60)
    model = CRVarProRegressor(decays, [0.5, 3.0]).fit(X, y, sample_weight=7 / sigma**2)
    best, covariance = curve_fit(
        joint, x, y, values(model), sigma, xtol=1e-14, ftol=1e-14
    )
    assert_allclose(values(model), best, rtol=1e-6)
    assert_allclose(errors(model), np.sqrt(covariance.diagonal()), rtol=1e-4)
    assert_allclose(model.theta_covariance_, covariance[:2, :2], rtol=1e-4)

    new = np.array([0.3, 15.0])
    J = np.transpose(
        [
            (joint(new, *best + h) - joint(new, *best - h)) / 2e-6
            for h in 1e-6 * np.eye(5)
        ]
    )
    with torch.inference_mode():
        _, std = model.predict(new[:, None], return_std=True)
    assert_allclose(std, np.sqrt(np.diag(J @ covariance @ J.T)), rtol=1e-4)


def test_errors_of_many_targets_match_the_joint_jacobian():
    rng = np.random.default_rng(0)
    Y = rng.normal(np.exp(-X[::6] / 2) * rng.uniform(1, 2, 25), 0.01)
    model = CRVarProRegressor(decays, [1.0], fit_intercept=False).fit(X[::6], Y)
    fit = least_squares(
        lambda b: (np.exp(-X[::6] / b[0]) * b[1:] - Y).ravel(), np.ones(26), gtol=1e-14
    )
    noise = np.square(fit.fun).reshape(10, 25).sum(axis=0) / (10 - 26 / 25)
    variances = np.square(np.linalg.pinv(fit.jac)) @ np.tile(noise, 10)
    assert_allclose(np.append(model.theta_, model.coef_), fit.x, rtol=1e-6)
    assert_allclose(
        np.append(model.theta_stderr_, model.coef_stderr_) ** 2, variances, rtol=1e-4
    )


@pytest.mark.parametrize("solver", ["gauss-newton", "lbfgs"])
def test_poisson_fit_solves_the_likelihood_equations(solver):
    counts = np.random.default_rng(0).poisson(100 * CLEAN)
    model = CRVarProRegressor(decays, [0.5, 3.0], noise="poisson", solver=solver).fit(
        X, counts
    )
    best, mean = values(model), model.predict(X)
    J = np.transpose(
        [(joint(x, *best + h) - joint(x, *best - h)) / 2e-6 for h in 1e-6 * np.eye(5)]
    )
    stderr = np.sqrt(np.linalg.inv(J.T / mean @ J).diagonal())
    assert_allclose(J.T @ (counts / mean - 1) * stderr, 0, atol=1e-3)
    assert_allclose(errors(model), stderr, rtol=1e-4)


def test_poisson_fit_takes_mostly_empty_bins():
    Y = np.random.default_rng(0).poisson(5 * np.exp(-X / 1.5), (60, 50))
    model = CRVarProRegressor(Exponentials(), noise="poisson", fit_intercept=False).fit(
        X, Y
    )
    assert abs(model.theta_[0] - 1.5) < 3 * model.theta_stderr_[0] < 0.15


def test_named_blocks_and_offset():
    model = CRVarProRegressor(
        lambda X, theta: decays(X, theta["lifetime"]),
        {"lifetime": [1.0], "slope": 0.0},
        offset=lambda X, theta: theta["slope"] * X[:, 0],
    ).fit(X, 2 * np.exp(-x / 2) - 0.3 * x)
    assert_allclose([model.theta_["lifetime"][0], model.theta_["slope"]], [2, -0.3])
    assert model.theta_stderr_["slope"].shape == ()
    assert_allclose(model.predict([[20.0]]), 2 * np.exp(-10) - 6)


@pytest.mark.parametrize("solver", ["gauss-newton", "lbfgs", "frank-wolfe"])
def test_parameter_on_a_bound_matches_scipy_and_has_no_error(solver):
    model = CRVarProRegressor(
        decays, [0.5, 2.0], constraint=Box([0.1, 1], [1, 2.5]), solver=solver
    )
    bounds = [0.1, 1, *3 * [-np.inf]], [1, 2.5, *3 * [np.inf]]
    best, _ = curve_fit(
        joint, x, y, [0.5, 2, 1, 1, 0], bounds=bounds, xtol=1e-14, ftol=1e-14
    )
    if solver == "frank-wolfe":  # It nears a face like 1 / t.
        with pytest.warns(ConvergenceWarning, match="did not converge in max_iter=300"):
            model.set_params(max_iter=300).fit(X, y)
        assert_allclose(model.theta_, best[:2], rtol=0.05)
        return
    assert_allclose(values(model.fit(X, y)), best, rtol=1e-5)
    assert_array_equal(np.isnan(errors(model)), [False, True, False, False, False])


def test_equal_bounds_hold_a_parameter():
    model = CRVarProRegressor(
        decays, [0.5, 4.0], constraint=Box([0, 4], [None, 4])
    ).fit(X, CLEAN)
    assert_allclose(values(model), [0.7, 4, 3, 1, 0.2])


def test_constrained_coefficients():
    model = CRVarProRegressor(decays, [0.5, 3.0], coef_constraint=([[1, -3]], [0])).fit(
        X, y
    )
    assert_allclose(model.coef_[0], 3 * model.coef_[1])
    assert_allclose(model.theta_, [0.7, 4], rtol=0.05)

    Y = np.c_[y, np.exp(-x / 4) - 0.1 * np.exp(-x / 0.7)]
    model = CRVarProRegressor(decays, [0.5, 3.0], positive=True).fit(X, Y)
    assert_array_equal(model.coef_ > 0, [[True, True], [False, True]])
    assert_array_equal(np.isnan(model.coef_stderr_), model.coef_ == 0)


def test_bilevel_fit_minimises_the_error_on_the_marked_rows():
    mask = np.arange(60) % 3 == 0

    def head(theta):
        return Ridge(0.1).fit(np.exp(-X[~mask] / theta), y[~mask])

    def error(theta):
        return (
            np.square(head(theta).predict(np.exp(-X[mask] / theta)) - y[mask]).sum() / 2
        )

    model = CRVarProRegressor(decays, [1.0], alpha=0.1).fit(X, y, validation_mask=mask)
    assert_allclose(model.history_["loss"][-1], error(model.theta_))
    assert error(model.theta_) < min(error(model.theta_ + h) for h in (-1e-3, 1e-3))
    assert_allclose(model.coef_, head(model.theta_).coef_)
    assert model.theta_stderr_ is None


def test_restarts_leave_a_local_minimum():
    model = CRVarProRegressor(
        lambda X, theta: torch.sin(X * theta),
        [0.6],
        constraint=Box(0.5, 3),
        random_state=0,
    )
    with pytest.warns(ConvergenceWarning, match="or the start is poor"):
        assert model.fit(X, np.sin(2.5 * x)).theta_ < 2
    assert_allclose(model.set_params(n_init=10).fit(X, np.sin(2.5 * x)).theta_, [2.5])


def test_equal_starts_separate():
    assert_allclose(
        CRVarProRegressor(decays, [2.0, 2.0]).fit(X, CLEAN).theta_, [0.7, 4]
    )


@pytest.mark.parametrize("solver", ["gauss-newton", "lbfgs"])
def test_finite_basis_with_a_nan_derivative(solver):
    model = CRVarProRegressor(
        lambda X, theta: torch.exp(-((X / theta[0]) ** theta[1])),
        [1.0, 0.8],
        solver=solver,
    )
    assert_allclose(model.fit(X, np.exp(-((x / 2) ** 0.6))).theta_, [2, 0.6], rtol=1e-5)


def test_steps_to_where_the_basis_is_not_finite_are_rejected():
    model = CRVarProRegressor(lambda X, theta: torch.log(X + theta), [5.0])
    assert_allclose(model.fit(X, np.log(x + 0.01)).theta_, [0.01])


def test_redundant_parameter_warns_and_spares_the_other_errors():
    model = CRVarProRegressor(
        lambda X, theta: theta[1] * decays(X, theta[0]), [1.0, 1.0]
    )
    with pytest.warns(
        ConvergenceWarning, match=r"not identified: theta\[1\] can change"
    ):
        model.fit(X, y)
    plain = CRVarProRegressor(decays, [1.0]).fit(X, y)
    assert_array_equal(np.isnan(errors(model)), [False, True, True, False])
    assert_allclose(errors(model)[[0, 3]], errors(plain)[[0, 2]], rtol=1e-6)


def test_rank_deficient_basis_predicts_as_without_the_copy():
    model = CRVarProRegressor(lambda X, theta: decays(X, theta).repeat(1, 2), [1.0])
    with pytest.warns(ConvergenceWarning, match=r"rank-deficient, as columns \[0, 1\]"):
        model.fit(X, y)
    assert_allclose(
        model.predict(X), CRVarProRegressor(decays, [1.0]).fit(X, y).predict(X)
    )
    assert np.isnan(model.coef_stderr_).all()


def test_vanished_basis_warns():
    with pytest.warns(ConvergenceWarning, match="zero on every row"):
        model = CRVarProRegressor(decays, [1.0]).fit(X + 1e6, y)
    assert_allclose(model.predict(X + 1e6), y.mean())


def test_stalled_fit_warns():
    model = CRVarProRegressor(
        lambda X, theta: decays(X, theta + 0 * torch.log(theta - 5)), [8.0]
    )
    with pytest.warns(ConvergenceWarning, match="stalled"):
        model.fit(X, y)


def test_basis_that_mixes_rows_warns():
    with pytest.warns(UserWarning, match="subset of the rows"):
        CRVarProRegressor(lambda X, theta: decays(X - X.min(), theta), [1.0]).fit(X, y)


@pytest.mark.parametrize(
    ("params", "fit_params", "message"),
    [
        (
            {"basis": lambda X, theta: X[:, 0] * theta},
            {},
            r"shape \(60, n_basis\), got \(60,\)",
        ),
        ({"basis": lambda X, theta: (X * theta).T}, {}, r"got \(1, 60\)"),
        ({"basis": lambda X, theta: np.ones((60, 1))}, {}, "torch tensor"),
        ({"basis": lambda X, theta: theta / X}, {}, "not finite at the start"),
        ({"offset": lambda X, theta: theta}, {}, "offset must return"),
        ({"basis": lambda X, theta: np.exp(theta) * X}, {}, "not with numpy's"),
        ({"theta0": None}, {}, "needs theta0"),
        ({"theta0": [np.nan]}, {}, "theta0 contains NaN"),
        ({"theta0": ["a"]}, {}, "theta0 must be"),
        ({"coef_constraint": ([[1, 1]], [1])}, {}, r"shape \(k, 1\)"),
        ({"coef_constraint": ([[1]], [-1]), "positive": True}, {}, "No non-negative"),
        (
            {"solver": "gauss-newton", "constraint": L1Ball(5)},
            {},
            "no constraint but Box",
        ),
        ({"noise": "poisson"}, {"y": -y}, "needs counts"),
        ({}, {"validation_mask": np.ones(60, bool)}, "not all"),
        ({}, {"validation_mask": [3, 4]}, "60 booleans"),
        ({}, {"sample_weight": -x}, "Negative values"),
        ({"basis": None}, {}, "must be a dict with the shapes"),
    ],
)
def test_misuse_is_named(params, fit_params, message):
    with pytest.raises(ValueError, match=message):
        CRVarProRegressor(decays, [1.0]).set_params(**params).fit(
            X, **{"y": y} | fit_params
        )


def test_huge_problems_are_refused():
    with pytest.raises(ValueError, match="TruncatedSVD"):
        CRVarProRegressor(n_hidden=8).fit(sparse.eye(6000), np.arange(6000))
    model = CRVarProRegressor(
        lambda X, theta: X * theta.sum(), np.ones(10_000), solver="gauss-newton"
    )
    with pytest.raises(ValueError, match="solver='lbfgs'"):
        model.fit(X, y)


def test_summary_lists_each_parameter_with_its_error():
    model = CRVarProRegressor(
        lambda X, theta: decays(X, theta["tau"]), {"tau": [0.5, 3]}
    ).fit(X, y)
    names, shown, stderr = zip(
        *map(str.split, model.summary().splitlines()[4:]), strict=True
    )
    assert names == ("tau[0]", "tau[1]", "coef[0]", "coef[1]", "intercept")
    assert_allclose(
        np.array(shown, float)[:4], [*model.theta_["tau"], *model.coef_], rtol=1e-5
    )
    assert_allclose(float(stderr[1]), model.theta_stderr_["tau"][1], rtol=1e-2)


@pytest.mark.parametrize("n_inputs", [2, 700], ids=["float64", "float32"])
def test_module_is_copied_and_only_its_trainable_parameters_move(n_inputs):
    data, labels = make_circles(noise=0.05, factor=0.4, random_state=0)
    data, network = np.pad(data, [(0, 0), (0, n_inputs - 2)]), module(n_inputs, 15)
    network[0].bias.requires_grad_(False)
    before = network[0].weight.detach().clone()
    model = CRVarProClassifier(network, alpha=0.01, max_iter=30, tol=0.01)
    with pytest.warns(UserWarning, match="projected"):
        model.set_params(constraint=L1Ball(1.0), max_iter=0).fit(data, labels)
    model.set_params(constraint=None, max_iter=None).fit(data, labels)
    assert list(model.theta_) == ["0.weight"]
    assert torch.equal(network[0].weight, before)
    assert model.score(data, labels) > 0.95
    hidden = np.tanh(data @ model.theta_["0.weight"].T + network[0].bias.numpy())
    assert_allclose(model.transform(data), hidden, atol=1e-5)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_classifier_at_fixed_theta_is_ridge_classifier(n_classes):
    labels = np.array(list("abc"))[np.arange(60) * n_classes // 60]
    model = CRVarProClassifier(decays, [1.0, 5.0], alpha=0.1, max_iter=0).fit(X, labels)
    ridge = RidgeClassifier(0.1).fit(features := np.exp(-X / [1, 5]), labels)
    assert_allclose(model.decision_function(X), ridge.decision_function(features))
    assert_array_equal(model.predict(X), ridge.predict(features))


def test_default_basis_does_not_learn_noise_and_offers_no_errors():
    rng = np.random.default_rng(0)
    data, noise = rng.normal(size=(600, 10)), rng.normal(size=600)
    model = CRVarProRegressor(random_state=0).fit(data[:200], noise[:200])
    assert model.score(data[200:], noise[200:]) > -0.15
    with pytest.raises(ValueError, match="not offered for a network"):
        model.predict(data, return_std=True)


def test_hidden_layer_on_many_rows_solves_the_coefficients_on_all(monkeypatch):
    monkeypatch.setattr(_hidden, "_MAX_TRAINING_ROWS", 20)
    model = CRVarProRegressor(n_hidden=20, random_state=0)
    model.fit(X, y, sample_weight=1 + x)
    ridge = Ridge(model.alpha_).fit(model.transform(X), y, 1 + x)
    assert_allclose(model.coef_, ridge.coef_, atol=1e-7)


@pytest.mark.parametrize("params", [{"positive": True}, {"noise": "poisson"}])
def test_default_basis_takes_the_other_options(params):
    counts = np.random.default_rng(0).poisson(100 * CLEAN)
    model = CRVarProRegressor(random_state=0, **params).fit(X, counts)
    assert model.score(X, 100 * CLEAN) > 0.95
    assert not model.positive or model.coef_.min() >= 0


def test_hidden_layer_falls_back_to_ridge_on_linear_data():
    data, target = make_regression(200, 20, noise=40, random_state=0)
    model = CRVarProRegressor(n_hidden=29, random_state=0).fit(data, target)
    scaled = (data - data.mean(axis=0)) / data.std(axis=0)
    expected = RidgeCV(np.logspace(-3, 5, 17)).fit(scaled, target).predict(scaled)
    assert_allclose(model.predict(data), expected, atol=1e-3 * target.std())


@pytest.mark.parametrize("noise", [0, 1e-7, 1e-3])
def test_many_targets_lose_no_digits_to_compression(noise):
    rng = np.random.default_rng(0)
    Y = rng.normal(np.exp(-X / [0.7, 1, 4]) @ rng.random((3, 200)), noise)
    # An offset, even of zero, rules compression out.
    quick, full = (
        CRVarProRegressor(decays, [0.5, 1.5, 3], offset=offset).fit(X, Y)
        for offset in (None, lambda X, theta: 0 * X)
    )
    assert_allclose(quick.theta_, full.theta_, rtol=1e-9)
