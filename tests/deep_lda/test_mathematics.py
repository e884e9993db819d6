import itertools
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import linalg, optimize, sparse, special
from sklearn.linear_model import Ridge

from sklearn_rep._core import CPU
from sklearn_rep.deep_lda import eigenvalue_loss
from sklearn_rep.deep_lda._lda import _sparse_scatter
from sklearn_rep.deep_lda._lda._calibration import calibrate, fit_sharpness
from sklearn_rep.deep_lda._lda._columns import Columns
from sklearn_rep.deep_lda._lda._discriminant import all_features, gated_discriminant
from sklearn_rep.deep_lda._lda._folds import held_out_folds
from sklearn_rep.deep_lda._lda._scatter import Sample, TallScatter, WideScatter
from sklearn_rep.deep_lda._linear._path import Gate, gate_path, pair_loss, path_sizes

from .data import gaussian_classes, naive_scatter

X, y = gaussian_classes([9, 5, 3], 25, 6, 2.0)
X_t, y_t = torch.tensor(X), torch.tensor(y)
REPEATS = 1 + np.arange(len(y)) % 3
WITHIN, BETWEEN = naive_scatter(X.repeat(REPEATS, 0), y.repeat(REPEATS))
EYE = torch.eye(25, dtype=torch.float64)
GATE = torch.linspace(0.3, 2, 25, dtype=torch.float64)
RIDGE = torch.tensor(0.7, dtype=torch.float64)


def sample(rows):
    return Sample(X_t[rows], y_t[rows], torch.tensor(1.0 * REPEATS)[rows])


@pytest.fixture(params=["tall", "wide", "sparse", "sparse, solved directly"])
def scatter(request, monkeypatch):
    if "sparse" in request.param:
        n_steps = 200 if request.param == "sparse" else 2
        monkeypatch.setattr(_sparse_scatter, "affordable_steps", lambda *_: n_steps)
        columns, shift = sparse.csr_array(X.T + 2), np.full(25, 2.0)
        kind = _sparse_scatter.SparseScatter
        return kind.from_columns(columns, shift, y, 1.0 * REPEATS)
    if request.param == "wide":
        return WideScatter.from_rows(sample(slice(None)), 3)
    return TallScatter.from_chunks(map(sample, torch.arange(len(y)).split(4)), 3)


def solve(scatter, gate, share=1.0):
    return gated_discriminant(scatter, all_features(scatter), gate, share, RIDGE)


def test_scatter_is_the_naive_sum(scatter):
    assert_allclose(scatter @ EYE, WITHIN, atol=1e-12)
    assert_allclose(scatter.variances(), np.diag(WITHIN))
    assert_allclose(scatter.offsets * scatter.priors @ scatter.offsets.T, BETWEEN)


def test_leaving_rows_out_equals_never_adding_them(scatter):
    rows = torch.tensor([0, 4, 11])
    rest = scatter.without(rows, sample(rows))
    left = np.where(np.isin(np.arange(len(y)), rows), 0, REPEATS)
    within, between = naive_scatter(X.repeat(left, 0), y.repeat(left))
    assert_allclose(rest @ EYE, within, atol=1e-12)
    assert_allclose(rest.offsets * rest.priors @ rest.offsets.T, between, atol=1e-12)


@pytest.mark.parametrize("size", [3, 20])
def test_selection_takes_a_block_of_the_scatter(scatter, size):
    kept = torch.arange(24, 24 - size, -1)
    block = scatter.select(kept) @ EYE[:size, :size]
    assert_allclose(block, WITHIN[np.ix_(kept, kept)], atol=1e-12)


def test_directions_solve_the_generalised_eigenproblem(scatter):
    covariance = 0.4 * WITHIN + 0.7 * np.diag(GATE**-2)
    expected = linalg.eigh(BETWEEN, covariance)[1][:, :-3:-1]
    found = solve(scatter, GATE, share=0.4).directions(2).numpy()
    assert_allclose(found * np.sign(found[0] * expected[0]), expected, atol=1e-10)


def test_loss_is_the_residual_of_optimal_scoring(scatter):
    indicators, rows = np.eye(3)[y.repeat(REPEATS)], X.repeat(REPEATS, 0)
    scores = (indicators - indicators.mean(axis=0)) / np.sqrt(indicators.sum(axis=0))
    gated, ridge = (rows - rows.mean(axis=0)) * GATE.numpy(), 0.7 * len(rows)
    kernel = gated @ gated.T + ridge * np.eye(len(rows))
    expected = ridge * np.trace(scores.T @ np.linalg.inv(kernel) @ scores)
    assert solve(scatter, GATE).loss() == pytest.approx(expected)


def test_the_scores_of_a_regression_are_those_of_ridge_on_the_indicators(scatter):
    model = replace(solve(scatter, torch.ones_like(GATE)), is_regression=True)
    peer = Ridge(0.7 * REPEATS.sum()).fit(X, np.eye(3)[y], REPEATS)
    difference = (model.scores(X_t) + model.priors.log()).numpy() - peer.predict(X)
    assert_allclose(np.ptp(difference, axis=1), 0, atol=1e-8)


def test_pair_loss_sums_the_closeness_of_the_class_means(scatter):
    precision = np.linalg.inv(WITHIN + 0.7 * np.diag(GATE**-2))
    shares = np.bincount(y, REPEATS) / REPEATS.sum()
    means = [np.average(X[y == k], 0, REPEATS[y == k]) for k in range(3)]
    expected = 0
    for a, b in itertools.combinations(range(3), 2):
        gap = means[a] - means[b]
        expected += np.sqrt(shares[a] * shares[b]) / (1 + gap @ precision @ gap / 4)
    assert pair_loss(solve(scatter, GATE)) == pytest.approx(expected)


@pytest.mark.parametrize("groups", [np.arange(25), np.minimum(np.arange(25) // 2, 9)])
def test_gate_gradient_matches_finite_differences_and_ignores_scale(scatter, groups):
    columns = Columns.of(groups, np.linspace(1, 0.5, 25), CPU)
    n = columns.n_groups

    def evaluate(log_w):
        return Gate(scatter, columns, (log_w / 2).exp(), 2, 0).evaluate(0.4, RIDGE)

    start = GATE[:n].log()
    steps = 1e-5 * EYE[:n, :n]
    expected = [(evaluate(start + h)[0] - evaluate(start - h)[0]) / 2e-5 for h in steps]
    gradient = evaluate(start)[1]
    assert_allclose(gradient, expected, atol=1e-8)
    assert gradient.sum() == pytest.approx(0, abs=1e-12)  # w . grad


def trace(scatter, sizes, **options):
    columns = Columns.of(np.arange(25), np.ones(25), CPU)
    return list(gate_path(scatter, columns, sizes, lambda _: [0.5], **options))


@pytest.mark.parametrize("depth", [1, 2, 5])
def test_gate_descends_and_its_drift_vanishes_with_the_step(scatter, depth):
    drifts = []
    for n_steps in (5, 50):
        options = {"depth": depth, "n_steps": n_steps, "learning_rate": 0.5 / n_steps}
        path = trace(scatter, [25, 25, 12, 1], **options)
        assert path[1].loss < path[0].loss
        drifts.append(path[-1].quasi_norm / 25 - 1)
    assert 0 < drifts[1] < drifts[0] / 7


def test_frozen_gate_drops_features_in_the_order_that_it_had(scatter):
    path = trace(scatter, path_sizes(25), freeze_at=20, depth=2, learning_rate=0.5)
    order = path[1].classifiers[0].features
    trained, frozen = zip(*(point.classifiers for point in path[2:]), strict=True)
    assert all(torch.equal(c.features, order[: len(c.features)]) for c in frozen)
    assert not all(torch.equal(c.features, order[: len(c.features)]) for c in trained)


@given(st.integers(1, 30_000), st.integers(0, 30_000))
def test_path_falls_from_all_to_one_through_the_size_asked_for(n_features, offset):
    wanted = offset % n_features + 1
    sizes = path_sizes(n_features, wanted)
    assert (sizes[0], sizes[-1]) == (n_features, 1)
    assert wanted in sizes and sizes == sorted(set(sizes), reverse=True)


@pytest.mark.parametrize("margin", [0.0, 1.0, 100.0])
@pytest.mark.parametrize("width", [1, 2, 5])
def test_eigenvalue_loss_is_the_naive_formula_at_any_scale(width, margin):
    within, between = naive_scatter(X[:, :width], y)
    ridge = 0.2 * np.trace(within + between) / width * np.eye(width)
    values = linalg.eigvalsh(between, 0.8 * within + ridge)[-2:]
    expected = -values[values <= values[0] + margin].mean()
    for features in X_t[:, :width], 1e4 * X_t[:, :width] + 3:
        loss = eigenvalue_loss(features, y_t, 3, shrinkage=0.2, margin=margin)
        assert loss == pytest.approx(expected)


def test_eigenvalue_loss_has_the_gradient_of_finite_differences():
    features = X_t[:, :2].clone().requires_grad_()
    assert torch.autograd.gradcheck(lambda f: eigenvalue_loss(f, y_t, 3), features)


@pytest.mark.parametrize("lead", [1.0, 50.0], ids=["mistakes", "separable"])
def test_sharpness_maximises_the_stated_likelihood(lead):
    scores, own = X[:, -3:] + lead * np.eye(3)[y], np.eye(3, dtype=bool)[y]
    margins = np.abs(scores[own] - np.where(own, -np.inf, scores).max(axis=1))
    margin = np.sort(margins)[len(y) // 4]

    def loss(t):
        logs = special.log_softmax(t * scores, 1)[own]
        return np.logaddexp(0, t * margin) - logs @ REPEATS

    expected = optimize.minimize_scalar(loss, bounds=(0, 10)).x
    found = fit_sharpness(torch.tensor(scores.T)[None], 0.0, *sample(slice(None))[1:])
    assert found.item() == pytest.approx(expected, rel=0.01)


def test_scores_that_say_nothing_leave_the_priors():
    noise, labels = gaussian_classes([180, 20], 2, 0, 0.0)
    priors = torch.tensor([0.9, 0.1], dtype=torch.float64)
    known = torch.tensor(labels), torch.ones(200, dtype=torch.float64)
    result = calibrate(100 * torch.tensor(noise)[None], *known, priors)
    assert result.prior_weight[0] == 1 and result.sharpness[0] < 0.005


@given(st.lists(st.integers(1, 40), min_size=1, max_size=6), st.integers(1, 300))
def test_folds_are_disjoint_bounded_and_leave_every_class_a_row(counts, max_rows):
    labels = np.repeat(np.arange(len(counts) + 1), [2, *counts])
    folds = held_out_folds(
        labels, np.arange(len(labels)), 5, max_rows, np.random.default_rng(0)
    )
    rows = np.concatenate(folds)
    assert 0 < len(set(rows)) == len(rows) <= max_rows + len(folds)
    assert all(set(np.delete(labels, fold)) == set(labels) for fold in folds)
