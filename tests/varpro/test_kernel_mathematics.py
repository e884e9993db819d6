"""The learned kernel's parts, against naive formulas and finite differences."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.stats import multivariate_normal
from sklearn.gaussian_process.kernels import Matern
from sklearn.linear_model import Ridge as SklearnRidge

from sklearn_rep._core import CPU, Table
from sklearn_rep.varpro._kernel import _plain
from sklearn_rep.varpro._kernel._blocks import Block
from sklearn_rep.varpro._kernel._features import ColumnFeatures, PlainFeatures
from sklearn_rep.varpro._kernel._kernel import Kernel
from sklearn_rep.varpro._kernel._problem import (
    Family,
    KernelProblem,
    block_losses,
    cross_entropy,
    robust_error,
)
from sklearn_rep.varpro._kernel._ridge import Penalties, Ridge
from sklearn_rep.varpro._kernel._rows import Rows
from sklearn_rep.varpro._parameters._parameters import Parameters
from sklearn_rep.varpro._problem._data import Data

RNG = np.random.default_rng(0)
X = np.c_[RNG.normal(size=(30, 2)), RNG.integers(0, 2, 30)]
Y = np.sin(X[:, :2]) + RNG.normal(0, 0.1, (30, 2))
WEIGHTS = RNG.uniform(0.5, 2, 30)
COUNTS = np.r_[np.ones(25), 2, 3, 4, 5, 6]


def kernel_of(scales=(0.5, 2, 1), slopes=(0.1, 0.3, 0), smoothness=0.6):
    parts = scales, slopes, 1.5, smoothness, 0.2
    return Kernel(*(torch.tensor(part, dtype=torch.float64) for part in parts))


def block_of(points, Y=Y):
    return Block(*map(torch.tensor, (points, Y, WEIGHTS, WEIGHTS, COUNTS)))


def less_one_observation(row):
    return WEIGHTS * (1 - (np.arange(30) == row) / COUNTS)


def rows_of(X, y, weights=None):
    weights = None if weights is None else weights[:, None]
    data = Data.checked(X, y.reshape(len(y), -1), weights, None)
    return Rows.of(data, np.random.default_rng(0))


@pytest.mark.parametrize(("smoothness", "order"), [(0, 0.5), (1, 1.5)])
def test_the_radial_part_runs_from_laplace_to_matern(smoothness, order):
    kernel, A = kernel_of(slopes=(0, 0, 0), smoothness=smoothness), torch.tensor(X)
    expected = 1.5 * Matern(np.sqrt(2 * order / kernel.scales.numpy()), nu=order)(
        X[:9], X[9:]
    )
    assert_allclose(kernel(A[:9], A[9:]), expected, atol=0.01)
    assert_allclose(kernel(A, A).diagonal(), kernel.diagonal(A))


def test_sparse_points_give_the_kernel_and_the_gradients_of_dense_ones():
    kernel, weights = kernel_of([0.7], [0.2]), torch.tensor(RNG.normal(size=(9, 21)))
    A, B = torch.tensor(X[:9], requires_grad=True), torch.tensor(X[9:])
    r = (0.7 * (A[:, None] - B).square().sum(2) + 1e-3).sqrt()
    naive = 1.5 * (1 + 0.6 * r) * (-r).exp() + 0.2 * A @ B.T
    (naive * weights).sum().backward()
    for pair in ((A.detach(), B), (sparse.csr_array(X[:9]), sparse.csr_array(X[9:]))):
        assert_allclose(kernel(*pair), naive.detach())
        assert_allclose(kernel.gradients(*pair, weights), A.grad)


def test_a_blocks_losses_are_those_of_refits_and_of_the_gaussian_density():
    kernel, block, found = kernel_of(), block_of(X, Y[:, :1]), []
    K = kernel(block.points, block.points).numpy() + 1

    def record(block, residuals, factor):
        found.append(residuals)
        return residuals.sum()

    marginal = block_losses(block, kernel, None, record)[1]
    for row in range(30):
        W = np.diag(less_one_observation(row))
        fitted = K[row] @ np.linalg.solve(W @ K + 0.2 * np.eye(30), W @ Y[:, 0])
        assert found[0][row, 0] == pytest.approx(Y[row, 0] - fitted)
    covariance = K + np.diag(0.2 / WEIGHTS)
    scale = Y[:, 0] @ np.linalg.solve(covariance, Y[:, 0]) / 30
    density = multivariate_normal(cov=scale * covariance).logpdf(Y[:, 0])
    constant = 15 * (np.log(2 * np.pi / 30) + 1) - np.log(WEIGHTS).sum() / 2
    assert marginal + constant == pytest.approx(-density)


@pytest.mark.parametrize("are_classes", [False, True])
@pytest.mark.parametrize("is_plain", [False, True])
def test_the_written_out_gradient_matches_finite_differences(are_classes, is_plain):
    features = (
        PlainFeatures.fit(X, Table.plain(3)) if is_plain else ColumnFeatures.fit(X)
    )
    family = Family(features, np.arange(3), None, CPU)
    block = block_of(features(X), np.sign(Y[:, :1]) if are_classes else Y)
    loss = cross_entropy(torch.zeros(1), 1.0) if are_classes else robust_error
    problem = KernelProblem(
        family, Parameters(), lambda _: [block], loss, 0.3, 90, None
    )
    theta = torch.tensor(RNG.uniform(0.2, 1.2, (1, family.layout.size)))
    differences = [
        np.subtract(*(problem.loss(problem.evaluate(theta + h))[0] for h in (s, -s)))
        for s in 1e-6 * torch.eye(theta.shape[1], dtype=torch.float64)
    ]
    gradient = problem.gradient(problem.evaluate(theta))[0]
    assert_allclose(gradient, np.array(differences) / 2e-6, atol=1e-5)


@pytest.mark.parametrize("intercept", [False, True])
def test_ridge_by_chunks_gives_scikit_learns_fit_and_its_refits(intercept):
    weights = WEIGHTS[:, None]
    rows = Rows(X, np.arange(30), Y, weights, weights, COUNTS, [np.arange(2)])
    fit = Ridge(intercept, True, CPU).fit(
        lambda A: (torch.tensor(A), None),
        rows.take(slice(20, None)),
        rows.take(slice(20)),
        Penalties.among([1e4, 0.7]),
    )
    peer = SklearnRidge(0.7, fit_intercept=intercept)
    assert_array_equal(fit.alpha, 0.7)
    assert_allclose(fit.coef.T, peer.fit(X, Y, WEIGHTS).coef_)
    for row in range(20, 30):
        expected = peer.fit(X, Y, less_one_observation(row)).predict(X[[row]])[0]
        assert_allclose(fit.held_out[row - 20], expected)


@pytest.mark.parametrize("side", [2000, 40, 10], ids=["columns", "rows", "iterations"])
def test_every_route_gives_the_same_linear_model(side, monkeypatch):
    monkeypatch.setattr(_plain, "_MAX_SIDE", side)
    monkeypatch.setattr(_plain, "_TOL", 1e-9)
    wide = sparse.random_array(
        (30, 25 if side > 40 else 60), density=0.3, rng=0
    ).tocsr()
    rows, features = rows_of(wide, Y), PlainFeatures.fit(wide, Table.plain(1))
    fit = _plain.fit_linear(features, Ridge(True, True, CPU), rows, rows.loaded(), 0.5)
    peer = SklearnRidge(0.5).fit(features(wide).toarray(), Y)
    assert_allclose(fit.coef.T, peer.coef_, atol=1e-6)
    assert_allclose(fit.intercept, peer.intercept_, atol=1e-6)


def test_copies_are_one_observation_and_repeats_by_chance_are_many():
    copied = rows_of(X.repeat(3, axis=0), Y.repeat(3, axis=0))
    assert_array_equal(copied.counts, np.ones(30))
    level = np.arange(90) % 3
    assert rows_of(level[:, None], level).counts.min() >= 10
    noisy = rows_of(level[:, None], np.arange(90) % 4 == 0)
    assert noisy.counts.sum() == 90
