"""Work that does not fit into a device's memory."""

import numpy as np
import pytest
import torch
from torch import nn

from sklearn_rep import PMHRobustClassifier, _core
from sklearn_rep._core import _memory

from ..contract.cases import assert_same, fit, make_data, outputs
from . import curves
from .pretend import DEVICE, pretending

GB = 2**30


@pytest.mark.parametrize(
    ("free", "expected"), [(GB // 4, 25), (GB, 100), (7 * GB, 400), (80 * GB, 3200)]
)
def test_chunks_follow_the_free_memory(free, expected):
    with pretending(reported=free):
        assert _core.chunk_size(100, DEVICE) == expected
        assert _core.chunk_size(100, _core.CPU) == 100


@pytest.mark.parametrize(
    "message", ["MPS backend out of memory", "CUDA error: CUBLAS_STATUS_ALLOC_FAILED"]
)
def test_parts_are_halved_for_lack_of_memory_and_for_nothing_else(message):
    def sizes(limit, message):
        def work(part):
            if part.stop - part.start > limit:
                raise RuntimeError(message)
            return part.stop - part.start

        return [size for _, size in _memory.in_parts(work, 10, 16)]

    assert sizes(4, message) == [2] * 5
    with pytest.raises(RuntimeError, match=message):
        sizes(0, message)
    with pytest.raises(RuntimeError, match="shapes"):
        sizes(4, "shapes cannot be multiplied")


def test_a_map_that_does_not_fit_is_fitted_in_smaller_chunks():
    with pretending(memory=200_000, reported=16 * GB) as card:
        model = curves.fit_curves("map, a function", 60, "lazy")
    assert card.n_refusals
    curves.assert_same_curves(model, curves.fit_curves("map, a function", 60, "cpu"))


def test_a_prediction_that_does_not_fit_is_made_in_smaller_chunks():
    X, y = make_data(PMHRobustClassifier())
    model, X = fit(PMHRobustClassifier(), X, y), np.tile(X, (40, 1))
    expected = outputs(model, X)
    with pretending(memory=500_000, reported=16 * GB) as card:
        assert_same(outputs(model.set_params(device="lazy"), X), expected, 1e-5)
    assert card.n_refusals


@pytest.mark.parametrize("reported", [None, 16 * GB], ids=["known", "unforeseen"])
def test_data_that_does_not_fit_streams_from_the_host(reported):
    X, y = make_data(PMHRobustClassifier(), n_rows=2000, n_features=40)
    estimator = PMHRobustClassifier(
        encoder=nn.Linear(40, 2), batch_size=100, early_stopping=False
    )
    memory = 4 * X.size * 3 // 4
    with pretending(memory=memory, reported=reported) as card:
        model = fit(estimator, X, y, device="lazy", max_epochs=1)
    assert bool(card.n_refusals) == bool(reported)
    expected = fit(estimator, X, y, max_epochs=1)
    assert_same(outputs(model, X), outputs(expected, X), 1e-4)


def test_a_batch_that_does_not_fit_ends_in_an_error_that_names_batch_size():
    X, y = make_data(PMHRobustClassifier(), n_rows=2000)
    model = PMHRobustClassifier(
        encoder=nn.Linear(6, 64), batch_size=2000, max_epochs=1, device="lazy"
    )
    with pretending(memory=400_000):
        with pytest.raises(MemoryError, match="a batch_size under 2000"):
            model.fit(X, y)
        assert not hasattr(model, "classes_")
        assert model.set_params(batch_size=100).fit(X, y).score(X, y) > 0.5


def test_rows_stay_on_the_device_if_they_fit():
    X = np.random.default_rng(0).normal(size=(100, 8))
    with pretending(memory=GB) as card:
        rows = _core.Rows(X, device=DEVICE)
        batch = rows[torch.arange(3)].cpu()
        assert card.used == 4 * X.size
    assert batch.equal(_core.Rows(X)[:3])
