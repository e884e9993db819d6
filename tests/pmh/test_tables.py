"""PMH on tables: units, text, missing cells, far cells and empty columns."""

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import clone
from sklearn.linear_model import LogisticRegression, Ridge

from sklearn_rep import (
    D1Subspace,
    D2Isotropic,
    D3Augmentation,
    D4DomainShift,
    D5Compositional,
    D6Temporal,
    D7Adversarial,
    PMHRobustClassifier,
    PMHRobustRegressor,
    SigmaTaskEstimator,
)
from sklearn_rep.exceptions import DataWarning
from sklearn_rep.pmh import (
    NuisanceAdapter,
    compare_arms,
    directional_drift,
    drift,
    tdi,
)
from sklearn_rep.pmh._data._moments import weighted_sums

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn_rep.exceptions.NuisanceWarning"
)

N = 120
RNG = np.random.default_rng(0)
DOMAIN, GROUP = np.repeat([0, 1], N // 2), np.tile(np.arange(N // 2), 2)
PAIRS = {"sample_domain": DOMAIN, "sample_group": GROUP}
SHIFT = np.array([0, 2, 1, 0])
CLEAN = RNG.normal(size=(N // 2, 4))[GROUP] + RNG.normal(0, 0.1, (N, 4))
X = CLEAN + np.outer(DOMAIN, SHIFT)
Y = CLEAN @ [1, 1, -1, 0.5]
UNITS = np.array([1e5, 1, 1e-4, 30])
QUICK = {"max_epochs": 3, "hidden_layer_sizes": (8,), "random_state": 0}


def linear(sigma="D2", **params):
    return PMHRobustRegressor(sigma, encoder="linear", random_state=0, **params)


def mixed_frame():
    """Return X with text, dates, missing cells, a far cell and a row number."""
    frame = pd.DataFrame(X * UNITS, columns=list("abcd"))
    frame.insert(0, "ward", np.array(["north", "south", "east"])[GROUP % 3])
    frame.insert(1, "row", np.random.default_rng(1).permutation(N))
    frame["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(GROUP * 17 % 23, "D")
    frame.loc[::9, "b"] = np.nan
    frame.loc[7, "d"] = 1e6
    return frame


class Tare(SigmaTaskEstimator):
    """Moves the last but one column by its largest value."""

    def displacements(self, X, y, sample_domain, sample_group, rng):
        return np.abs(X).max(axis=0) * np.eye(X.shape[1])[[-2]]


ESTIMATED = [
    ("D1", {"sample_domain": DOMAIN}),
    ("D2", {}),
    ("D2", PAIRS),
    ("D3", {}),
    (D3Augmentation("gain"), {}),
    ("D4", PAIRS),
    ("D4", {"sample_domain": -DOMAIN}),
    (D5Compositional([2]), {}),
    ("D6", {}),
    (D7Adversarial(n_steps=1), {}),
    (["D2", "D4"], PAIRS),
]


@pytest.mark.parametrize(("sigma", "metadata"), ESTIMATED)
def test_a_columns_unit_changes_no_estimate(sigma, metadata):
    units = 2.0 ** np.array([17, 0, -13, 5])  # These leave rounding as it is.
    model = PMHRobustClassifier(sigma, **QUICK)
    first, second = (clone(model).fit(X * u, Y > 0, **metadata) for u in (1, units))
    assert_allclose(second.predict_proba(X * units), first.predict_proba(X), atol=1e-5)
    covariance = first.sigma_.get_covariance()
    assert covariance.any()
    found = second.sigma_.get_covariance() / np.outer(units, units)
    assert_allclose(found, covariance, atol=1e-6 * covariance.max())


@pytest.mark.parametrize("control", [None, "isotropic", "wrong", "signal"])
def test_nor_does_it_change_the_closed_form_or_a_control(control):
    model = linear("D4", control=control)
    first, second = (clone(model).fit(X * u, Y, **PAIRS) for u in (1, UNITS))
    assert_allclose(second.coef_ * UNITS, first.coef_, rtol=1e-6)
    rows = X * UNITS
    assert_allclose(rows @ second.coef_ + second.intercept_, second.predict(rows))


@pytest.mark.parametrize(
    ("sigma", "control", "matrix"),
    [
        (D2Isotropic(0.5), None, np.eye(4) / 4),
        (np.outer(SHIFT, SHIFT), None, np.outer(SHIFT, SHIFT)),
        (np.outer(SHIFT, SHIFT), "isotropic", np.eye(4) * 5 / 4),
        (D3Augmentation(lambda X, rng: X + SHIFT), None, np.outer(SHIFT, SHIFT)),
    ],
)
def test_what_is_given_in_the_units_of_x_is_penalised_exactly(sigma, control, matrix):
    rows = X * [100, 1, 0.1, 3]
    model = linear(sigma, control=control, alpha=3.0).fit(rows, Y)
    centred = rows - rows.mean(axis=0)
    gram = centred.T @ centred + 2 * N * matrix + 3 * np.eye(4)
    assert_allclose(model.coef_, np.linalg.solve(gram, centred.T @ Y), rtol=1e-6)


@pytest.mark.parametrize("sigma", [D2Isotropic(0.5), D7Adversarial(0.5, n_steps=1)])
def test_a_network_is_penalised_in_the_units_of_x(sigma):
    rows, mode = X * [100, 1, 0.1, 3], {"hidden_layer_sizes": (), "warmup": 0}
    model = PMHRobustRegressor(sigma, learning_rate=1e-12, **QUICK | mode)
    model.set_params(max_epochs=60, early_stopping=False).fit(rows, Y)
    w = (model.predict(np.eye(4)) - model.predict(np.zeros((1, 4)))) / Y.std()
    size = np.abs(w).sum() ** 2 if isinstance(sigma, D7Adversarial) else w @ w
    assert model.history_["penalty"].mean() == pytest.approx(size / 4, rel=0.1)


def test_sigma_speaks_of_the_columns_of_x():
    rows = X * UNITS
    sigma = linear("D4").fit(rows, Y, **PAIRS).sigma_
    steps = rows[N // 2 :] - rows[: N // 2]
    expected = steps.T @ steps / len(steps)
    assert_allclose(sigma.get_covariance(), expected, rtol=1e-6)
    axes = sigma.components_
    assert_allclose(axes @ axes.T, np.eye(sigma.n_components_), atol=1e-9)
    assert_allclose(axes.T * sigma.explained_variance_ @ axes, expected, rtol=1e-4)
    assert_allclose(np.square(sigma.sample(5000, 0)).mean(0), expected.diagonal(), 0.1)


def test_a_subclass_and_an_augmentation_see_the_columns_of_x():
    frame = mixed_frame()
    covariance = linear(Tare()).fit(frame, Y).sigma_.get_covariance()
    assert_allclose(covariance, np.diag([0, 0, 0, 0, 0, 1e12, 0]), atol=1)
    shift = np.array([0, 0, 7, 0, 1e-4, 0, 0])
    model = linear(D3Augmentation(lambda X, rng: X + shift)).fit(frame, Y)
    assert_allclose(model.sigma_.get_covariance(), np.outer(shift, shift), atol=1e-9)


@pytest.mark.parametrize("columns", ["ward", [0]])
def test_a_column_of_text_can_be_the_nuisance(columns):
    frame = mixed_frame()
    y, moved = Y + 5 * (frame.ward == "east"), frame.assign(ward="north")
    model = linear(D5Compositional(columns)).fit(frame, y)
    assert_allclose(model.sigma_.components_, np.eye(7)[:1], atol=1e-12)
    assert model.coef_.shape == (7,)
    assert np.abs(model.predict(frame) - model.predict(moved)).max() < 0.5
    model.set_params(strength=0).fit(frame, y)
    assert np.abs(model.predict(frame) - model.predict(moved)).max() > 4.5
    with pytest.raises(ValueError, match="'ward' of X holds no numbers"):
        model.sigma_.transform(frame)


@pytest.mark.parametrize(
    "sigma", ["D1", "D3", "D6", ["D4", D3Augmentation(["gain", "baseline"])]]
)
def test_every_sigma_and_arm_takes_a_mixed_frame(sigma):
    frame, model = mixed_frame(), PMHRobustClassifier(sigma, **QUICK)
    arms = compare_arms(model, frame, Y > 0, frame, Y > 0, **PAIRS)
    assert arms["linearized_drift"].all()
    assert np.isfinite([arms[name] for name in ("shifted_score", "drift", "tdi")]).all()


def test_diagnostics_and_the_export_speak_of_x_beside_missing_cells():
    rows = np.c_[np.random.default_rng(1).permutation(N), X * [100, 1, 0.1, 3]]
    holed = rows.copy()
    holed[::7, 2] = np.nan
    matrix = np.diag([0, 0, 4.0, 0, 0])
    model = linear(matrix, strength=0.1).fit(holed, Y)
    w = model.coef_
    assert w[0] == 0
    assert_allclose(rows @ w + model.intercept_, model.predict(rows))
    exported = model.get_network()(torch.tensor(holed)).detach()[:, 0]
    assert_allclose(exported, model.predict(holed), atol=1e-4)
    across = 4 * (w @ w - w[2] ** 2) / 3
    assert_allclose(directional_drift(model, holed), [4 * w[2] ** 2, across])
    white = D2Isotropic(2.0).fit(rows)
    assert drift(model, holed, white, linearized=True) == pytest.approx(4 * w @ w)
    many = np.tile(rows, (17, 1))
    assert drift(model, many, random_state=0) == pytest.approx(4 * w[2] ** 2, rel=0.1)
    expected = w @ w / 4 / np.square(model.predict(rows)).mean()
    found = tdi(model, many, noise_std=0.5, random_state=0)
    assert found == pytest.approx(expected, rel=0.1)


def test_a_warm_start_keeps_its_table_and_the_closed_form_does_not():
    frame = mixed_frame()
    other = frame.assign(ward=np.where(Y > 0, "west", "north"))
    model = PMHRobustRegressor(warm_start=True, **QUICK).fit(frame, Y).fit(other, Y)
    new, unknown = (model.predict(frame.assign(ward=w)) for w in ("west", "else"))
    assert_array_equal(new, unknown)
    with pytest.warns(UserWarning, match="warm_start has no effect"):
        again = linear(warm_start=True).fit(frame, Y).fit(other, Y)
    assert_array_equal(again.coef_, linear().fit(other, Y).coef_)


@pytest.mark.parametrize(
    "model",
    [linear("D4"), PMHRobustRegressor(**QUICK), NuisanceAdapter(Ridge()), D6Temporal()],
)
def test_a_row_with_a_code_in_y_is_not_trained_on(model):
    model = clone(model).set_params(random_state=0)
    y = np.r_[Y[:-2], -9999, -9999]
    with pytest.warns(DataWarning, match="-9999"):
        coded = clone(model).fit(X, y, DOMAIN)
    rest = clone(model).fit(X[:-2], y[:-2], DOMAIN[:-2])
    method = "predict" if hasattr(model, "predict") else "transform"
    assert_array_equal(getattr(coded, method)(X), getattr(rest, method)(X))


@pytest.mark.parametrize(
    "model",
    [linear(), PMHRobustRegressor(random_state=0), NuisanceAdapter(Ridge(), "D5")],
)
def test_far_rows_on_a_line_are_predicted(model):
    rows = X.copy()
    rows[:4, 0] = [100, 120, 140, 160]
    y = 2 * rows[:, 0] + rows[:, 1]
    error = clone(model).fit(rows, y).predict(rows) - y
    assert np.abs(error[:4] / y[:4]).max() < 0.05
    assert error[4:].std() < 0.5 * y[4:].std()


@pytest.mark.parametrize("cell", [1e7, -9999])
@pytest.mark.parametrize(
    "sigma",
    [
        D1Subspace(),
        D2Isotropic(),
        D3Augmentation("gain", random_state=0),
        D4DomainShift(),
        D5Compositional([0]),
        D6Temporal(),
        D7Adversarial(),
    ],
)
def test_one_bad_cell_does_not_spoil_sigma(sigma, cell):
    bad = X.copy()
    bad[5, 0] = cell
    clean, found = (
        clone(sigma).fit(rows, Y > 0, **PAIRS).get_covariance() for rows in (X, bad)
    )
    assert np.abs(found - clean).max() < 0.5


@pytest.mark.parametrize("in_model", [False, True])
def test_transform_keeps_a_far_value(in_model):
    rows, sigma = X.copy(), D5Compositional([1], damping=np.inf)
    rows[5, 0] = 1e7
    if in_model:
        with pytest.warns(UserWarning, match="damping has no effect"):
            sigma = linear(sigma).fit(rows, Y).sigma_
    else:
        sigma.fit(rows)
    assert_allclose(sigma.transform(rows), rows * [1, 0, 1, 1], atol=1e-9)


def test_one_far_cell_spoils_neither_the_adapter_nor_an_unlabelled_domain():
    for row in (5, N - 5):
        bad = X.copy()
        bad[row, 0] = 1e7
        metadata = -DOMAIN, GROUP
        adapter = NuisanceAdapter(LogisticRegression(), D4DomainShift(1))
        assert adapter.fit(bad, X[:, 0] > 0, *metadata).score(X, X[:, 0] > 0) > 0.85
        assert linear("D4").fit(bad, X[:, 0], *metadata).score(X, X[:, 0]) > 0.95


@pytest.mark.parametrize("code", [-1, 1])
def test_a_few_rows_from_a_far_domain_are_not_clipped(code):
    shift, index = np.array([0, 80, 30, 0]), np.r_[:N, :6]
    domain = np.repeat([0, code], [N, 6])
    rows, y = X[index] + np.outer(domain != 0, shift), X[index, 0]
    expected = np.outer(shift, shift)
    sigma = D4DomainShift().fit(rows, None, domain, index)
    assert_allclose(sigma.get_covariance(), expected, atol=1e-6)
    for model in (linear("D4"), NuisanceAdapter(Ridge(), "D4")):
        model.fit(rows, y, domain, index)
        assert_allclose(model.sigma_.get_covariance(), expected, atol=1e-6)


@pytest.mark.parametrize(
    "model",
    [
        D1Subspace(),
        D2Isotropic(),
        D3Augmentation("gain"),
        D4DomainShift(),
        D6Temporal(),
        D7Adversarial(),
        linear("D4"),
        PMHRobustRegressor("D6", **QUICK),
    ],
)
def test_empty_columns_change_nothing(model):
    columns = np.array([3, 999, 2**16, 2**17 - 1])
    narrow = sparse.csr_array(X)
    wide = sparse.csr_array(
        (narrow.data, columns[narrow.indices], narrow.indptr), (N, 2**17)
    )
    model = clone(model).set_params(random_state=0)
    first, second = (clone(model).fit(rows, Y, **PAIRS) for rows in (narrow, wide))
    if hasattr(model, "predict"):
        assert_allclose(second.predict(wide), first.predict(narrow))
        first, second = first.sigma_, second.sigma_
    assert_allclose(second.explained_variance_, first.explained_variance_)
    if first.n_components_:
        assert_allclose(second.components_[:, columns], first.components_)
    assert_allclose(second.transform(wide[:2])[:, columns], first.transform(X[:2]))


def test_a_function_of_whole_rows_refuses_a_very_wide_x():
    wide = sparse.eye_array(N, 10**7, format="csr")
    with pytest.raises(ValueError, match=r"D3Augmentation would make .* dense cells"):
        D3Augmentation(lambda X, rng: 2 * X).fit(wide)


def test_sparse_rows_are_summed_as_dense_ones():
    rows = X * (X > 0) + [0, 0, 0, 1e12]
    weights = np.random.default_rng(0).random((3, N))
    found = weighted_sums(weights, sparse.csr_array(rows))
    assert_allclose(found, weights @ (rows - rows[0]), rtol=1e-10)
