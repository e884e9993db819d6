"""Tiny pretrained models on a GPU."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_digits

from sklearn_rep import CRVarProRegressor, PMHRobustClassifier, Pretrained
from sklearn_rep._core._pretrained import _backbone, _loading

from ..pretrained.conftest import image_model, text_model, wav2vec2, whisper  # noqa: F401
from .pretend import pretending

pytestmark = pytest.mark.slow

RNG = np.random.default_rng(0)
TEXTS = ["".join(RNG.choice(list("abcdef "), n)) for n in RNG.integers(3, 30, 400)]
SOUND = {"sampling_rate": 8000}, RNG.normal(size=(5, 4000))
INPUTS = {
    "text_model": ({}, TEXTS),
    "image_model": ({"input_shape": (1, 8, 8)}, load_digits().data[:200]),
    "wav2vec2": SOUND,
    "whisper": SOUND,
}


@pytest.fixture(autouse=True)
def _nothing_is_remembered():
    yield
    _backbone._KEPT.clear()
    _loading._load.cache_clear()


@pytest.fixture
def features(request):
    def of(name, device, **params):
        own, X = INPUTS[name]
        model = Pretrained(request.getfixturevalue(name), device=device, **own | params)
        return model.fit_transform(X)

    return of


@pytest.mark.parametrize("name", INPUTS)
def test_features_match_the_cpu(name, features, gpu):
    assert_allclose(features(name, gpu), features(name, "cpu"), atol=1e-4)


@pytest.mark.parametrize("name", INPUTS)
def test_mixed_precision_keeps_two_digits(name, features, mixing_device):
    found = features(name, mixing_device, mixed_precision=True)
    expected = features(name, "cpu")
    assert found.dtype == np.float32
    assert 1e-5 < np.linalg.norm(found - expected) / np.linalg.norm(expected) < 2e-2


def test_the_batches_of_a_chunk_are_read_together(features):
    with pretending(reported=2**30) as card:
        features("image_model", "lazy")
    assert card.n_reads < 8  # There are 25 batches.


def test_batches_shrink_when_memory_runs_out(features):
    with pretending(memory=400_000, reported=2**36) as card:
        found = features("image_model", "lazy")
    assert card.n_refusals
    assert_allclose(found, features("image_model", "cpu"), atol=1e-4)


def few_shot(folder, device, **params):
    X = TEXTS[:40]
    y = [text.count("a") / len(text) for text in X]
    model = CRVarProRegressor(
        Pretrained(folder, **params), device=device, random_state=0
    )
    model.fit(X, y, validation_mask=np.arange(40) % 2 == 0)
    assert model.pretrained_.tuned_
    features = model.pretrained_.transform(X)
    return features - features.mean(
        axis=0
    )  # The last bias has only rounding to follow.


def test_few_shot_tuning_matches_the_cpu_and_needs_no_float64(request):
    folder = request.getfixturevalue("text_model")
    with pretending(has_float64=False):
        found = few_shot(folder, "lazy")
    assert_allclose(found, few_shot(folder, "cpu"), atol=1e-3)


def tuned(folder, device, **params):
    from ..pretrained.tiny import needles

    model = PMHRobustClassifier(encoder=Pretrained(folder), device=device, **params)
    model.set_params(max_epochs=10, random_state=0).fit(*needles(400))
    assert model.pretrained_.tuned_
    return model.score(*needles(400, seed=1)), model.pretrained_


def test_tuning_learns_what_it_does_on_the_cpu(request, gpu):
    folder = request.getfixturevalue("text_model")
    assert tuned(folder, gpu)[0] == pytest.approx(tuned(folder, "cpu")[0], abs=0.03)


def test_an_estimator_passes_mixed_precision_on(request, mixing_device):
    folder = request.getfixturevalue("text_model")
    score, pretrained = tuned(folder, mixing_device, mixed_precision=True)
    assert pretrained.mixed_precision
    assert score > 0.9
