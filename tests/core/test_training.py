"""The optimiser, the loop and its callbacks."""

import pickle
import subprocess
import sys
import threading

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from skorch import callbacks
from torch import nn

from sklearn_rep import DDCLClusterer, KernelVICRegEmbedder
from sklearn_rep._core import Random, Schedule, linear, shuffled_batches
from sklearn_rep._core._training._optimizer import AdamW
from sklearn_rep.exceptions import IgnoredParameterWarning

from .toy import Autoencoder

X = np.random.default_rng(0).normal(size=(64, 16))


def test_adamw_follows_torchs_also_across_a_restart():
    ours, theirs = linear(16, 1, Random(0)), linear(16, 1, Random(0))
    reference = torch.optim.AdamW(theirs.parameters(), 0.1, weight_decay=0.3)
    moments = None
    for _ in range(5):
        optimizer = AdamW(ours.parameters(), 0.1, 0.3, moments)
        for layer, stepper in ((ours, optimizer), (theirs, reference)):
            stepper.zero_grad()
            layer(torch.tensor(X).float()).square().mean().backward()
            stepper.step()
        moments = optimizer.moments()
    torch.testing.assert_close(ours.weight, theirs.weight)


def test_a_fit_does_not_import_torchs_compiler():
    code = (
        "import sys; from tests.core.toy import Autoencoder;"
        "Autoencoder().fit([[0, 1], [1, 0]]); sys.exit('torch._dynamo' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@given(st.integers(2, 300), st.integers(2, 400))
def test_an_epoch_holds_each_row_once_and_none_alone(n_rows, batch_size):
    schedule = Schedule.plan(1, n_rows, batch_size, 0)
    batches = shuffled_batches(n_rows, batch_size, Random(0))
    epoch = [next(batches) for _ in range(schedule.steps_per_epoch)]
    assert sorted(torch.cat(epoch).tolist()) == list(range(n_rows))
    assert all(2 <= len(batch) <= max(batch_size, 3) for batch in epoch)


@pytest.mark.parametrize("n_rows", [50, 10_000, 1_000_000])
def test_the_automatic_budget_is_in_steps(n_rows):
    schedule = Schedule.plan("auto", n_rows, 256, 1000)
    assert schedule.n_epochs * schedule.steps_per_epoch == 1000


def test_early_stopping_ends_a_fit_and_is_left_unchanged():
    stopper = callbacks.EarlyStopping("train_loss", patience=2, threshold=0.9)
    model = Autoencoder(max_epochs=50, callbacks=[stopper]).fit(X)
    assert len(model.history_["loss"]) == 3
    assert stopper.misses_ == 0


def test_a_scheduler_replaces_the_cosine():
    freeze = callbacks.LRScheduler("StepLR", step_size=1, gamma=0.0)
    short, long = (Autoencoder(max_epochs=n, callbacks=[freeze]).fit(X) for n in (1, 4))
    assert_array_equal(short.transform(X), long.transform(X))


def test_gradient_callbacks_act_before_the_step():
    clip = callbacks.GradientNormClipping(1e-30)
    loss = Autoencoder(max_epochs=5, callbacks=[clip]).fit(X).history_["loss"]
    assert_allclose(loss, loss[0], rtol=1e-5)


def test_a_checkpoint_callback_writes_the_weights(tmp_path):
    checkpoint = callbacks.Checkpoint("train_loss_best", dirname=tmp_path)
    model = Autoencoder(max_epochs=1, callbacks=[checkpoint]).fit(X)
    saved = torch.load(tmp_path / "params.pt")["encoder.0.weight"]
    torch.testing.assert_close(saved, model.get_encoder()[1].weight)


def test_monitoring_a_validation_score_is_refused():
    with pytest.raises(ValueError, match="monitor to 'train_loss'"):
        Autoencoder(callbacks=[callbacks.EarlyStopping()]).fit(X)


@pytest.mark.parametrize("verbose", [0, 1])
def test_the_bar_shows_only_when_asked(verbose, capsys):
    Autoencoder(max_epochs=3, verbose=verbose).fit(X)
    captured = capsys.readouterr()
    assert ("3/3" in captured.err) == bool(verbose)
    assert not captured.out


def test_a_changed_network_cannot_continue():
    model = Autoencoder(warm_start=True).fit(X)
    with pytest.raises(ValueError, match="warm_start=False"):
        model.set_params(hidden_layer_sizes=(3,)).fit(X)


def test_a_changed_module_cannot_continue():
    model = Autoencoder(encoder=nn.Linear(16, 5), warm_start=True).fit(X)
    with pytest.raises(ValueError, match="warm_start=False"):
        model.set_params(encoder=nn.Linear(16, 6)).fit(X)


def test_ignored_layer_sizes_can_be_dropped_under_warm_start():
    model = Autoencoder(nn.Linear(16, 5), (3,), max_epochs=1, warm_start=True)
    with pytest.warns(IgnoredParameterWarning, match="hidden_layer_sizes"):
        model.fit(X)
    assert len(model.set_params(hidden_layer_sizes=(16,)).fit(X).history_["loss"]) == 2


class Writer:
    """Like TensorBoard's, it holds a lock, and so cannot be copied."""

    def __init__(self):
        self.lock, self.scalars = threading.Lock(), []

    def add_scalar(self, tag, scalar_value, global_step):
        self.scalars.append((tag, scalar_value))

    def close(self):
        pass


def test_tensorboard_writes_to_the_users_log_also_from_a_clone():
    writer = Writer()
    model = clone(Autoencoder(max_epochs=3, callbacks=[callbacks.TensorBoard(writer)]))
    losses = model.fit(X).history_["loss"]
    logged = [value for tag, value in writer.scalars if tag == "Loss/train_loss"]
    assert logged == pytest.approx(losses)


@pytest.mark.parametrize("kind", [callbacks.EpochScoring, callbacks.BatchScoring])
def test_a_scoring_callback_is_refused_with_a_remedy(kind):
    with pytest.raises(ValueError, match=f"{kind.__name__} needs.*train_loss"):
        Autoencoder(callbacks=[kind("accuracy", on_train=True)]).fit(X)


RATES = []


class Rates(callbacks.Callback):
    def on_batch_begin(self, net, **_):
        RATES.append(net.optimizer_.param_groups[0]["lr"])


@pytest.mark.parametrize(
    "schedule",
    [
        callbacks.LRScheduler("StepLR", step_size=2, gamma=0.5),
        callbacks.LRScheduler("CosineAnnealingLR", T_max=20, step_every="batch"),
        callbacks.LRScheduler("WarmRestartLR", base_period=3, max_lr=0.01),
        callbacks.LRScheduler("ReduceLROnPlateau", patience=1, threshold=0.9),
    ],
)
def test_a_schedule_goes_on_from_one_partial_fit_to_the_next(schedule):
    model = KernelVICRegEmbedder(max_epochs=5, callbacks=[schedule, Rates()])
    RATES.clear()
    whole = model.fit(X) and list(RATES)
    RATES.clear()
    model = clone(model)
    for _ in range(5):
        model = pickle.loads(pickle.dumps(model.partial_fit(X)))
    assert len(set(whole)) > 1
    assert pytest.approx(whole) == RATES


def test_a_clusterers_schedule_goes_on_through_its_restarts():
    halving = callbacks.LRScheduler("StepLR", step_size=1, gamma=0.9)
    model = DDCLClusterer(2, max_epochs=2, callbacks=[halving, Rates()], random_state=0)
    firsts = []
    for _ in range(2):  # The stream doubles, so both calls train in full.
        RATES.clear()
        firsts.append(model.partial_fit(X) and RATES[0])
    assert firsts[1] == pytest.approx(0.9**2 * firsts[0])
