from itertools import product

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from sklearn_rep import CRVarProRegressor
from sklearn_rep.varpro import Box, L1Ball, L2Ball, NuclearBall, Simplex

ANGLES = np.linspace(0, 2 * np.pi, 400)
CIRCLE = np.column_stack([np.cos(ANGLES), np.sin(ANGLES)])
SPHERE = np.random.default_rng(0).normal(size=(200_000, 4))

# Each set of 2 x 2 matrices, a test of membership, and its extreme points or many of
# them.
SETS = {
    "box": (
        Box(-0.5, [1, 0.5]),
        lambda x: np.all((x >= -0.5) & (x <= [1, 0.5])),
        np.array(list(product(*2 * [(-0.5, 1), (-0.5, 0.5)]))),
    ),
    "l1": (
        L1Ball(1.5),
        lambda x: abs(x).sum() <= 1.5 + 1e-12,
        1.5 * np.vstack([np.eye(4), -np.eye(4)]),
    ),
    "l2": (
        L2Ball(0.7),
        lambda x: np.linalg.norm(x) <= 0.7 + 1e-12,
        0.7 * SPHERE / np.linalg.norm(SPHERE, axis=1, keepdims=True),
    ),
    "simplex": (
        Simplex(),
        lambda x: x.min() >= 0 and abs(x.sum() - 1) < 1e-12,
        np.eye(4),
    ),
    "nuclear": (
        NuclearBall(1.2),
        lambda x: np.linalg.norm(x, "nuc") <= 1.2 + 1e-12,
        1.2 * np.einsum("ai,bj->abij", CIRCLE, CIRCLE).reshape(-1, 4),
    ),
}
each_set = pytest.mark.parametrize(
    ("member", "holds", "extremes"), SETS.values(), ids=SETS
)


@each_set
def test_vertex_is_the_best_extreme_point(member, holds, extremes):
    for gradient in np.random.default_rng(1).normal(size=(5, 2, 2)):
        vertex = member.vertex(torch.tensor(gradient)).numpy()
        least = (extremes @ gradient.ravel()).min()
        assert holds(vertex)
        assert least - 5e-3 <= np.sum(vertex * gradient) <= least + 1e-12


@each_set
def test_projection_makes_an_obtuse_angle_with_the_whole_set(member, holds, extremes):
    for point in np.random.default_rng(2).normal(size=(6, 2, 2)) * [
        [[0.1]],
        *5 * [[[2]]],
    ]:
        nearest = member.project(torch.tensor(point)).numpy()
        assert holds(nearest)
        assert ((extremes - nearest.ravel()) @ (point - nearest).ravel()).max() < 1e-12


@each_set
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_iterates_are_feasible_and_loss_and_gap_fall(member, holds, extremes):
    X = np.random.default_rng(3).normal(size=(60, 2))
    y = np.tanh(X @ [[1.5, -0.3], [0.8, 1.0]] + [0.3, -0.2]) @ [1.0, -2.0]
    start = {"weight": np.array([[0.4, 0.1], [0.1, 0.4]]), "bias": np.zeros(2)}
    seen, losses = [], []

    def basis(X, theta):
        seen.append(theta["weight"].detach().numpy().copy())
        return torch.tanh(X @ theta["weight"] + theta["bias"])

    for solver in ("frank-wolfe", "lbfgs"):
        model = CRVarProRegressor(
            basis,
            start,
            constraint={"weight": member},
            alpha=0.1,
            solver=solver,
            max_iter=150,
        )
        history = model.fit(X, y).history_
        assert np.all(np.diff(history["loss"]) < 0)
        assert history["gap"][-20:].min() < 0.05 * history["gap"][0]
        losses.append(history["loss"][-1])
    assert all(map(holds, seen))
    assert history["gap"][-1] < 1e-4 * history["gap"][0]
    assert_allclose(*losses, rtol=0.1)


@pytest.mark.parametrize(
    ("constraint", "message"),
    [
        (Box(2, 3), "theta0 is outside its constraint"),
        (L1Ball(1.0), "theta0 is outside its constraint"),
        (Box(1, 0), "is empty"),
        (Box([0, 0, 0], 5), "broadcast"),
        (L2Ball(-1), "radius"),
        (NuclearBall(5), "needs a matrix"),
        ({"rate": Box(0, 5)}, "names the block 'rate'"),
    ],
)
def test_unusable_constraint_is_named(constraint, message):
    model = CRVarProRegressor(
        lambda X, theta: X**theta, [1.0, 2.0], constraint=constraint
    )
    with pytest.raises(ValueError, match=message):
        model.fit([[1.0], [2.0], [3.0]], [1.0, 2.0, 4.0])
