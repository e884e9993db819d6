"""A parameter is named in a warning exactly when the mode ignores it."""

import numpy as np
import pytest

from sklearn_rep import DDCLClusterer

from ..ignored import assert_ignored, assert_used

X = np.random.default_rng(0).random((60, 8))
SHAPE = {"input_shape": (2, 2, 2)}
LAST = {"channels_last": True}
NETWORK = {
    "n_components": 3,
    "hidden_layer_sizes": (5,),
    "input_scaling": None,
    "n_neighbors": 3,
}
PAIRS = {"loss_weights": {"neighbors": 5}}


def clusterer(mode):
    return DDCLClusterer(max_epochs=2, random_state=0, **mode)


@pytest.mark.parametrize(
    ("mode", "params"),
    [
        ({}, {"resolution": 20}),
        ({"encoder": "linear"}, NETWORK | SHAPE | LAST | PAIRS | {"n_init": 10}),
        ({"encoder": "linear", "n_clusters": "auto"}, NETWORK),
        ({"n_neighbors": 0}, PAIRS | {"n_init": 1}),
        (SHAPE, LAST),
        ({"metric": "euclidean", "augmentation": "noise"}, SHAPE | LAST),
        ({"input_scaling": None}, SHAPE | LAST),
    ],
)
def test_an_ignored_parameter_is_named(mode, params):
    assert_ignored(clusterer(mode), params, X)


@pytest.mark.parametrize(
    ("mode", "params"),
    [
        ({}, NETWORK | PAIRS | {"n_init": 1}),
        ({"n_clusters": "auto"}, {"resolution": 20}),
        ({"encoder": "linear"}, {"n_init": 60}),
        ({"n_neighbors": 0, "augmentation": "noise"}, PAIRS),
        (SHAPE | {"augmentation": "flip"}, LAST),
        (SHAPE | {"input_scaling": ([0, 1], [1, 2])}, LAST),
    ],
)
def test_a_used_parameter_is_not_named(mode, params):
    assert_used(clusterer(mode), params, X)
