"""The layers of an ensemble on a table, and the rows that its members leave out."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge

from sklearn_rep import PMHRobustRegressor, _core
from sklearn_rep._core._network._ramps import Ramps
from sklearn_rep._core._supervised._ridge import RidgePath
from sklearn_rep.pmh import jacobian_penalty

RNG = np.random.default_rng(0)
X = np.column_stack(
    [
        RNG.lognormal(size=80) * 1e3,
        RNG.integers(5, size=80),
        RNG.integers(2, size=80),
        RNG.normal(size=80),
    ]
)
Y = np.sin(X[:, 1]) + X[:, 3] ** 2


@pytest.fixture(scope="module")
def model():
    options = {"hidden_layer_sizes": (8, 6), "max_epochs": 30, "learning_rate": 0.03}
    return PMHRobustRegressor(random_state=0, **options).fit(X, Y)


def test_the_penalty_through_a_table_network_is_that_of_finite_differences(model):
    network = model._network(torch.float64)
    assert isinstance(network[1], _core.NumberLayer)
    x = torch.tensor(X)
    directions = torch.tensor(RNG.normal(size=X.shape) * X.std(axis=0))
    with torch.no_grad():
        moved = network(x + 1e-7 * directions) - network(x - 1e-7 * directions)
        penalty = jacobian_penalty(network, x, directions)
    assert_allclose(penalty, (moved / 2e-7).square().mean(), rtol=1e-5)


def test_a_member_gets_no_gradient_from_its_held_out_rows(model):
    task = _core.Task(Y[:, None], 1, None, np.arange(80))
    encoder = _core.restore_encoder(model._encoder_)
    head, rows = torch.nn.Linear(6, 1), _core.Rows(X, model._preprocessor)
    objective = _core.SupervisedObjective(encoder, head, rows, task, np.zeros(1))
    objective.hold_out(split := _core.Split.of(task, 8, 1 / 8, RNG))
    objective(torch.tensor(np.flatnonzero(split.members == 3)))["loss"].backward()
    for weight in encoder.parameters():
        is_moved = weight.grad.view(8, -1).any(dim=1)
        assert is_moved.tolist() == [member != 3 for member in range(8)]


def test_no_row_lies_on_a_kink_and_a_flag_has_no_ramp():
    rows = (X - X.mean(axis=0)) / X.std(axis=0)
    ramps = Ramps.between_quantiles(rows, None)
    owners = ramps.columns[4:].astype(int)
    assert set(owners) == {0, 1, 3}
    assert np.abs(rows[:, owners] - ramps.starts).min() > 0


def test_a_nuisance_widens_the_ramps_and_lifts_the_clip():
    rows = (X - X.mean(axis=0)) / X.std(axis=0)
    blur = _core.Blur(np.array([0, 2, 0, 0.4]), np.array([0, 2, 0, 0]))
    ramps = Ramps.between_quantiles(rows, blur)
    owners = ramps.columns[4:]
    assert 1 not in owners
    assert (ramps.heights / ramps.slopes)[owners == 3].min() >= 0.8
    assert (ramps.softness == 0).tolist() == [False, True, False, False]


@pytest.mark.parametrize(("n_members", "fraction"), [(8, 0.125), (3, 0.3), (1, 0.7)])
def test_held_out_rows_respect_classes_units_and_domains(n_members, fraction):
    units = np.arange(1200) // 3
    classes, domains = 1 * (units % 5 == 0), units // 200
    task = _core.Task(classes, 2, None, units, domains)
    members = _core.Split.of(task, n_members, fraction, RNG).members
    assert (members.reshape(-1, 3) == members[::3, None]).all()
    for member in range(n_members):
        for cell in range(4):
            own = members[2 * domains + classes == cell] == member
            assert own.mean() == pytest.approx(fraction, abs=0.026)


def test_the_linear_candidate_is_a_ridge_regression_without_each_members_rows():
    weights = RNG.uniform(0.5, 1.5, 80)
    task = _core.Task(Y[:, None], 1, weights, np.arange(80))
    rows = _core.Rows(X, _core.Preprocessor.standardising(X))
    split = _core.Split.of(task, 4, 0.25, RNG)
    ridge, outputs = RidgePath(rows, task, None, _core.Random(0)).held_out(split)
    Z = rows.preprocessor(X)
    for member in range(4):
        seen = split.members != member
        twin = Ridge(ridge * weights[seen].sum()).fit(Z[seen], Y[seen], weights[seen])
        assert_allclose(outputs[~seen, 0], twin.predict(Z[~seen]), atol=1e-8)
