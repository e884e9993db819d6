"""Behaviour particular to KernelVICRegEmbedder."""

import warnings

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from sklearn.datasets import load_digits, make_blobs
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, ShuffleSplit, train_test_split
from torch import nn

from sklearn_rep import KernelVICRegEmbedder
from sklearn_rep.kernel_vicreg._quality import (
    effective_rank,
    singular_values,
)

from ..ignored import shares_settings


def quick(**params):
    small = {"hidden_layer_sizes": (16,), "max_epochs": 2, "random_state": 0}
    return KernelVICRegEmbedder(**small | params)


@pytest.fixture
def X():
    return make_blobs(60, 16, centers=4, random_state=0)[0]


def probe(model, X, y, labels_a_class=None):
    """Return a logistic probe's accuracy on the features of `model`, or on X."""
    X, X_test, y, y_test = train_test_split(
        X.astype(np.float32), y, test_size=0.3, random_state=1, stratify=y
    )
    if model is not None:
        X, X_test = model.fit(X).transform(X), model.transform(X_test)
    mean = X.mean(axis=0)
    X, X_test = ((rows - mean) / (X - mean).std() for rows in (X, X_test))
    rng = np.random.default_rng(0)
    classes = [np.flatnonzero(y == label) for label in np.unique(y)]
    scores = []
    for _ in range(5 if labels_a_class else 1):
        rows = np.concatenate([rng.permutation(c)[:labels_a_class] for c in classes])
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            classifier = LogisticRegression().fit(X[rows], y[rows])
        scores.append(classifier.score(X_test, y_test))
    return np.mean(scores)


@pytest.mark.parametrize(
    ("params", "width"),
    [
        ({}, 256),
        ({"n_components": 3}, 3),
        ({"hidden_layer_sizes": (8, 5)}, 5),
        ({"encoder": "cnn", "input_shape": (1, 4, 4)}, 32 * 2 * 2),
        ({"encoder": nn.Linear(16, 7)}, 7),
        ({"encoder": nn.Linear(16, 7), "n_components": 3}, 3),
    ],
)
def test_the_width_of_the_features(X, params, width):
    model = KernelVICRegEmbedder(max_epochs=1, random_state=0, **params).fit(X)
    assert model.transform(X).shape == (60, width)
    assert len(model.get_feature_names_out()) == width


def test_the_loss_is_the_weighted_sum_of_its_history(X):
    weights = {"invariance": 2, "variance": 0.1, "covariance": 3}
    history = quick(loss_weights=weights).fit(X).history_
    terms = [history[name] for name in ("invariance", "variance", "covariance")]
    assert_allclose(history["loss"], np.dot([2, 0.1 * 60, 3], terms), rtol=1e-5)


def test_a_users_kernel_trains_as_its_built_in_twin(X):
    def rbf(a, b):
        return torch.exp(-(a[:, None] - b).square().sum(dim=2))

    weights = {"variance": 0.1, "covariance": 1}
    ours, theirs = (quick(kernel=k, loss_weights=weights) for k in ("rbf", rbf))
    assert_allclose(
        theirs.fit(X).history_["loss"], ours.fit(X).history_["loss"], rtol=1e-4
    )


class Polynomial(nn.Module):
    def __init__(self):
        super().__init__()
        self.offset = nn.Parameter(torch.ones(()))

    def forward(self, a, b):
        return (self.offset.square() + a @ b.T) ** 2


def test_a_kernel_that_is_a_module_is_not_trained_in_place(X):
    kernel = Polynomial()
    quick(kernel=kernel).fit(X)
    assert kernel.offset == 1


@pytest.mark.parametrize(
    "params",
    [
        {"approximation": "nystroem", "n_kernel_features": 8},
        {"approximation": "rff", "n_kernel_features": 8},
        {"augmentation": ["image", "flip", "swap", "noise"], "input_shape": (1, 4, 4)},
        {"kernel": Polynomial()},
    ],
    ids=["nystroem", "rff", "views", "user's kernel"],
)
def test_another_device_gives_the_losses_of_the_cpu(X, lazy_device, params):
    cpu, other = (quick(device=d, **params).fit(X) for d in ("cpu", lazy_device))
    assert_allclose(other.history_["loss"], cpu.history_["loss"], rtol=1e-3)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"augmentation": "image"}, "needs input_shape"),
        ({"augmentation": ["noise", "flip"]}, "needs input_shape"),
        ({"augmentation": ["noise", "blur"]}, "augmentation must be"),
        ({"augmentation": []}, "augmentation must be"),
        ({"augmentation": lambda X, rng: X[:, 1:]}, "must keep the shape of X"),
        ({"augmentation": lambda X, rng: X * np.nan}, "must return finite values"),
        ({"projector_sizes": ()}, "projector_sizes"),
        ({"projector_sizes": (8, 0)}, "projector_sizes"),
        ({"kernel": "linear", "approximation": "rff"}, "no random Fourier features"),
    ],
)
def test_bad_settings_are_refused_clearly(X, params, message):
    with pytest.raises(ValueError, match=message):
        quick(**params).fit(X)


def test_the_limit_of_the_exact_loss_is_on_the_batch_that_is_used(X):
    model = quick(batch_size=10_000)
    assert np.isfinite(model.fit(X).history_["loss"]).all()
    with pytest.raises(ValueError, match="approximation='nystroem'"):
        model.fit(np.tile(X, (100, 1)))


@pytest.mark.parametrize("rank", [0, 1, 5])
def test_the_effective_rank_counts_equal_directions(rank):
    axes = np.eye(8)[:rank]
    embedding = np.vstack([axes, -axes, np.zeros((2, 8))]) + 0.1
    assert effective_rank(singular_values(embedding)) == pytest.approx(rank)


def test_the_effective_rank_is_that_of_the_features(X):
    model = quick().fit(X)
    features = model.transform(X)
    p = np.linalg.svd(features - features.mean(axis=0), compute_uv=False)
    p = p[p > 1e-9] / p.sum()
    assert model.effective_rank_ == pytest.approx(np.exp(-p @ np.log(p)), rel=1e-4)


class Squash(nn.Module):
    def __init__(self, factor):
        super().__init__()
        self.linear, self.factor = nn.Linear(16, 1), factor

    def forward(self, x):
        return self.factor * self.linear(x).expand(-1, 8)


@pytest.mark.parametrize("factor", [0, 1], ids=["to a point", "to a line"])
@shares_settings
def test_collapse_warns(X, factor):
    with pytest.warns(ConvergenceWarning, match="collapsed to"):
        model = quick(encoder=Squash(factor)).fit(X)
    assert model.effective_rank_ == pytest.approx(factor)


def test_training_on_the_invariance_alone_warns():
    model = KernelVICRegEmbedder(
        32, loss_weights={"variance": 0, "covariance": 0}, batch_size=16, random_state=0
    )
    with pytest.warns(ConvergenceWarning, match="collapsed to about a line"):
        model.fit(load_digits().data[:400])


def test_identical_rows_are_named_as_the_cause_of_collapse():
    with pytest.warns(ConvergenceWarning, match="all the same"):
        model = quick().fit(np.ones((10, 3)))
    assert model.score(np.ones((10, 3))) == 0


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("n_features", "n_components"), [(16, 1), (16, 2), (1, None)])
def test_a_rank_that_is_low_by_design_does_not_warn(X, n_features, n_components):
    assert quick(n_components=n_components).fit(X[:, :n_features]).effective_rank_ < 4


def test_a_search_without_labels_prefers_the_trained_encoder():
    search = GridSearchCV(
        quick(hidden_layer_sizes=(64,), max_epochs=8),
        {"learning_rate": [1e-7, 1e-2]},
        cv=ShuffleSplit(1, test_size=0.4, random_state=0),
        refit=False,
    )
    assert search.fit(load_digits().data).best_params_ == {"learning_rate": 1e-2}


def test_a_row_after_fit_waits_for_the_next_one(X):
    model = quick().fit(X)
    before = model.transform(X)
    assert_allclose(model.partial_fit(X[:1]).transform(X), before)
    assert not np.allclose(model.partial_fit(X[1:2]).transform(X), before)


def test_a_short_first_part_does_not_fix_the_principal_axes():
    X = np.random.default_rng(0).normal(size=(6, 150))
    model = quick().partial_fit(X[:5])
    unseen_axis = np.linalg.svd(X[:5])[2][-1]
    assert not np.allclose(model.transform(X + unseen_axis), model.transform(X))


@pytest.mark.slow
@pytest.mark.parametrize(
    "params",
    [
        *({"kernel": k} for k in ("laplacian", "rbf", "rational_quadratic", "linear")),
        {"kernel": None},
        {"approximation": "nystroem", "n_kernel_features": 32},
        {"approximation": "rff", "kernel": "rbf"},
    ],
    ids=str,
)
def test_few_labels_go_further_than_on_raw_digits(params):
    X, y = load_digits(return_X_y=True)
    ours = probe(KernelVICRegEmbedder(random_state=0, **params), X, y, 10)
    assert ours > max(0.93, probe(None, X, y, 10) + 0.02)


@pytest.mark.slow
def test_a_stream_of_small_parts_learns():
    class Streamed(KernelVICRegEmbedder):
        def fit(self, X, y=None):
            for part in np.array_split(X, 10) * 5:
                self.partial_fit(part)
            return self

    X, y = load_digits(return_X_y=True)
    assert probe(Streamed(random_state=0), X, y, 10) > probe(None, X, y, 10) + 0.02


@pytest.mark.slow
@pytest.mark.parametrize(("name", "labels"), [("mnist10k", 10), ("letter", None)])
def test_the_features_beat_the_raw_columns(dataset, name, labels):
    data = dataset(name)
    ours = probe(KernelVICRegEmbedder(random_state=0), data["X"], data["y"], labels)
    assert ours > probe(None, data["X"], data["y"], labels) + 0.1


@pytest.mark.slow
def test_a_cnn_with_image_views_beats_raw_pixels(dataset):
    data = dataset("usps")
    X, y = data["X"][:3000], data["y"][:3000]
    model = KernelVICRegEmbedder(
        encoder="cnn", input_shape=(1, 16, 16), max_epochs=8, random_state=0
    )
    assert probe(model, X, y, 10) > probe(None, X, y, 10) + 0.03
