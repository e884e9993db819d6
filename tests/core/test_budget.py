"""A phase that goes on for as long as its loss falls."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from sklearn.datasets import load_digits
from skorch.callbacks import Callback

from sklearn_rep import DDCLClusterer, KernelVICRegEmbedder, _core
from sklearn_rep._core._training._budget import Pace, gain_per_doubling

STEPS = np.arange(1, 10_001)
NOISE = np.random.default_rng(0).normal(size=len(STEPS))

over_models = pytest.mark.parametrize("kind", [DDCLClusterer, KernelVICRegEmbedder])


def course(losses, n_rows, tolerance=0.1):
    """Return the progress and the rate of each step that is taken on these losses."""
    budget = _core.Budget.of("auto", n_rows, 10, tolerance)
    pace, steps = Pace(budget), []
    for epoch in losses[: budget.n_steps].reshape(budget.n_epochs, -1):
        steps += [pace.begin_step(torch.empty(10)) for _ in epoch]
        pace.end_epoch(epoch.tolist())
        if pace.is_over:
            return np.transpose(steps)
    pytest.fail("The phase outlasted its bound.")


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-3, 0), (50, -900)])
def test_the_gain_is_the_fall_per_doubling_over_the_noise(scale, offset):
    losses = offset + scale * (NOISE - 2 * np.log2(STEPS))
    assert_allclose(gain_per_doubling(losses, np.ones(len(STEPS))), 2, rtol=0.03)


def test_smaller_batches_at_the_end_of_a_pass_are_no_gain():
    sizes = np.where(STEPS < 7000, 64, 63)
    assert abs(gain_per_doubling(NOISE + 5 * sizes, sizes)) < 0.05


@pytest.mark.parametrize("n_rows", [20, 100, 1000])
def test_a_steady_gain_pays_for_the_same_passes_over_any_rows(n_rows):
    progress, _ = course(NOISE - 3 * np.log2(STEPS), n_rows)
    assert_allclose((progress == 0).sum() / (n_rows / 10), 3 / 0.1, rtol=0.25)


@pytest.mark.parametrize("losses", [NOISE, 0 * NOISE, 1 + 1e-6 / STEPS, NOISE + STEPS])
def test_a_loss_that_does_not_fall_ends_within_a_pass_over_many_rows(losses):
    assert course(losses, 10_000).shape[1] <= 10_000 / 10


def test_a_loss_that_keeps_falling_still_cools_down_within_the_bound():
    progress, rates = course(NOISE - STEPS, 10**6)
    assert len(rates) == 10_000
    assert progress[-1] == 1
    assert 0 < rates[-1] < 1e-3


def test_nothing_anneals_before_the_rate_falls():
    progress, rates = course(NOISE - np.log2(STEPS), 500)
    turn = (progress == 0).sum()
    assert_allclose(rates[:50], STEPS[:50] / 50)
    assert (rates[50:turn] == 1).all()
    assert_allclose(len(rates), 1.5 * turn, atol=25)
    assert (np.diff(rates[turn:]) < 0).all()
    assert (np.diff(progress[turn:]) > 0).all()


class Counter(Callback):
    n_steps = 0

    def on_batch_end(self, net, **_):
        Counter.n_steps += 1


def steps_of(model, n_rows):
    Counter.n_steps = 0
    model.set_params(callbacks=[Counter()], random_state=0)
    model.fit(load_digits().data[:n_rows])
    return Counter.n_steps


@over_models
def test_a_small_fit_ends_soon_and_a_given_number_of_epochs_is_kept(kind):
    model = kind()
    assert steps_of(model, 100) < 60
    assert model.n_iter_ == len(model.history_["loss"]) > 2
    steps_of(model.set_params(max_epochs=2), 100)
    assert model.n_iter_ == 2


@pytest.mark.slow
@over_models
def test_more_rows_are_trained_on_for_longer(kind):
    assert steps_of(kind(), 1500) > 3 * steps_of(kind(), 100)
