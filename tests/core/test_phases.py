"""Phases, groups of parameters, weights, held-out rows and dtypes in the loop."""

import pickle

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from skorch import callbacks
from torch import nn

from sklearn_rep import _core
from sklearn_rep.exceptions import ConvergenceWarning

from .toy import Autoencoder

X = np.random.default_rng(0).normal(size=(40, 12))


def parts(model):
    """The weights of the encoder's first layer, and those of the decoder."""
    return model._encoder_["weights"]["0.weight"], model._heads_["decoder.weight"]


def untrained(**params):
    return Autoencoder(max_epochs=1, learning_rate=1e-30, **params).fit(X)


def test_a_phase_trains_only_its_parts_and_the_next_one_goes_on():
    start = parts(untrained())
    model = Autoencoder(max_epochs=3, phases=[{"decoder": 1}])
    first = parts(model.fit(X))
    assert_array_equal(first[0], start[0])
    assert (first[1] != start[1]).all()
    second = parts(model.set_params(phases=[{"decoder": 1}, {"encoder": 1}]).fit(X))
    assert (second[0] != first[0]).all()
    assert_array_equal(second[1], first[1])
    assert len(model.history_["loss"]) == 6


def test_a_phase_with_nothing_to_train_is_refused():
    frozen = nn.Linear(12, 2).requires_grad_(False)
    with pytest.raises(ValueError, match="no trainable parameter"):
        Autoencoder(frozen, phases=[{"encoder": 1}]).fit(X)


class Slope(_core.Objective):
    """Every gradient is 1, so that Adam moves a weight by just its rate."""

    def __init__(self):
        super().__init__()
        self.encoder, self.head = (nn.ParameterList([torch.zeros(1)]) for _ in range(2))

    def forward(self, batch):
        return {"loss": (self.encoder[0] + self.head[0]).sum()}


def distances(factors, schedule):
    slope = Slope()
    trained = dict(zip([slope.encoder, slope.head], factors, strict=True))
    batches = _core.shuffled_batches(2, 2, _core.Random(0))
    phase = _core.Phase(slope, batches, _core.Schedule(6, 2, 2), 0.01, trained=trained)
    _core.Trainer(_core.CPU, callbacks=schedule and [schedule]).train([phase])
    return np.array([-p.item() for p in slope.parameters()])


@pytest.mark.parametrize(
    "schedule",
    [
        None,
        callbacks.LRScheduler("StepLR", step_size=1, gamma=0.5),
        callbacks.LRScheduler("WarmRestartLR", base_period=3, max_lr=0.005),
    ],
)
def test_every_group_follows_the_schedule_at_its_own_rate(schedule):
    alike = distances([1, 1], schedule)
    assert alike[0] < 0.6 * 12 * 0.01  # what a constant rate would give
    assert_allclose(distances([0.1, 3], schedule), alike[0] * np.array([0.1, 3]), 1e-5)


def test_groups_and_their_schedule_go_on_through_a_saved_stream():
    halving = callbacks.LRScheduler("StepLR", step_size=1, gamma=0.5)
    settings = {"phases": [{"decoder": 2, "encoder": 0.5}], "callbacks": [halving]}
    whole = Autoencoder(max_epochs=3, batch_size=40, **settings).fit(X)
    model = Autoencoder(batch_size=40, **settings)
    model._scheduled_ = []
    for _ in range(3):
        model = pickle.loads(pickle.dumps(model.partial_fit(X)))
    assert_allclose(model.transform(X), whole.transform(X), atol=1e-5)


def test_weights_equal_repeated_rows_in_training_and_held_out():
    counts = np.arange(40) % 4
    model = Autoencoder(max_epochs=5, batch_size=100, n_held_out=8)
    weighted = pickle.loads(pickle.dumps(model.fit(X, sample_weight=7 * counts)))
    model.set_params(n_held_out=counts[-8:].sum()).fit(X.repeat(counts, axis=0))
    assert_allclose(weighted.transform(X), model.transform(X), atol=1e-5)
    for name in ("loss", "validation_loss"):
        assert_allclose(weighted.history_[name], model.history_[name], rtol=1e-5)


@pytest.mark.filterwarnings("error")
def test_small_batches_weigh_rows_against_all_the_others():
    weights = np.r_[np.zeros(30), 1:11]  # so some batches have no weight at all
    losses = [
        Autoencoder(max_epochs=1, batch_size=size, learning_rate=1e-30, n_held_out=4)
        .fit(X, sample_weight=weights)
        .history_
        for size in (3, 36)
    ]
    for name in ("loss", "validation_loss"):
        assert_allclose(losses[0][name], losses[1][name], rtol=1e-5)


def held_out_loss(model):
    rows = X[-model.n_held_out :]
    weight, bias = (model._heads_[f"decoder.{name}"] for name in ("weight", "bias"))
    decoded = model.transform(rows) @ weight.T + bias
    return np.square(decoded - model._preprocessor(rows)).mean()


def overfitting(**params):
    """Three rows are soon learned by heart. The module has statistics and dropout."""
    torch.manual_seed(0)
    module = nn.Sequential(nn.Linear(12, 8), nn.BatchNorm1d(8), nn.Dropout(0.2))
    return Autoencoder(
        module, max_epochs=30, n_held_out=37, learning_rate=0.005, **params
    )


def test_the_best_state_is_restored():
    model = overfitting().fit(X)
    losses = model.history_["validation_loss"]
    assert len(losses) == 30
    assert losses[0] > 1.01 * losses.min() < losses[-1]
    assert held_out_loss(model) == pytest.approx(losses.min(), rel=1e-5)


def test_patience_ends_a_phase_and_not_the_fit():
    losses = overfitting(patience=3).fit(X).history_["validation_loss"]
    assert len(losses) == losses.argmin() + 1 + 3 < 30
    two = overfitting(patience=3, phases=[{"encoder": 1, "decoder": 1}] * 2).fit(X)
    assert len(two.history_["loss"]) >= len(losses) + 3
    assert held_out_loss(two) <= losses.min() * (1 + 1e-5)


def test_a_callback_can_monitor_the_held_out_loss():
    stop = callbacks.EarlyStopping("validation_loss", patience=3, threshold=0)
    ours, theirs = overfitting(patience=3).fit(X), overfitting(callbacks=[stop]).fit(X)
    assert_array_equal(theirs.history_["loss"], ours.history_["loss"])


def test_held_out_rows_leave_the_steps_as_they_are():
    with_them, without = (
        overfitting(warm_start=True)
        .set_params(max_epochs=1, learning_rate=1e-30)
        .fit(X)
        .set_params(learning_rate=0.01, max_epochs=5, n_held_out=n)
        .fit(X[: 3 + n])
        for n in (37, 0)
    )
    assert_allclose(with_them.history_["loss"], without.history_["loss"], rtol=1e-6)


def test_a_fit_that_only_gets_worse_returns_its_start():
    with pytest.warns(ConvergenceWarning, match="exploded"):
        model = Autoencoder(max_epochs=3, learning_rate=10, n_held_out=8).fit(X)
    assert_array_equal(model.transform(X), untrained().transform(X))


class Regression(_core.Objective):
    def __init__(self, encoder, rows, y):
        super().__init__()
        self.encoder, self.y = encoder, y
        self.features = _core.CachingEncoder(encoder, rows.__getitem__, len(rows))

    def forward(self, index, weights):
        output = self.features(index)[:, 0]
        errors = (output - self.y[index].to(output.dtype)).square()
        return {"loss": _core.weighted_mean(errors, weights)}


class Lookup(nn.Embedding):
    """It takes whole numbers only, and these are too large for float32 to hold."""

    def forward(self, ids):
        assert not ids.is_floating_point()
        return super().forward(ids.long() % 4)


@pytest.mark.parametrize("is_frozen", [False, True])
@pytest.mark.parametrize(
    "dtype", ["int64", "uint8", "float64", "float16", "bfloat16"], ids=str
)
def test_rows_and_modules_of_any_dtype_are_trained(dtype, is_frozen):
    dtype = getattr(torch, dtype)
    values = np.arange(40)[:, None] % 4
    y = torch.tensor(values[:, 0] / 4)
    torch.manual_seed(0)
    if dtype.is_floating_point:
        encoder = nn.Sequential(nn.Linear(1, 8), nn.Linear(8, 1)).to(dtype)
    else:
        values = values + (2**40 if dtype == torch.int64 else 252)
        encoder = nn.Sequential(Lookup(4, 8), nn.Flatten(), nn.Linear(8, 1))
    encoder[0].requires_grad_(not is_frozen)
    objective = Regression(encoder, _core.Rows(values, dtype=dtype), y)
    batches = _core.shuffled_batches(32, 16, _core.Random(0))
    held_out = _core.HeldOut([torch.arange(32, 40)])
    schedule = _core.Schedule(50, 2, 16)
    phase = _core.Phase(objective, batches, schedule, 0.05, held_out=held_out)
    trainer = _core.Trainer(_core.CPU, np.arange(40) + 9.0)
    assert trainer.train([phase]).history["validation_loss"][-1] < 1e-3


def test_float64_rows_keep_their_digits():
    values = 1 + 1e-12 * np.arange(4.0)[:, None]
    rows = _core.Rows(values, _core.Preprocessor(np.zeros(1)), dtype=torch.float64)
    assert_array_equal(rows[:], values)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_steps_too_small_for_half_precision_add_up(dtype):
    slope = Slope().to(dtype)
    nn.init.ones_(slope.head[0])
    batches = _core.shuffled_batches(2, 2, _core.Random(0))
    phase = _core.Phase(slope, batches, _core.Schedule(1, 200, 2), 1e-4)
    _core.Trainer(_core.CPU, stream=True).train([phase])
    assert slope.head[0].item() == pytest.approx(0.98, abs=0.004)
