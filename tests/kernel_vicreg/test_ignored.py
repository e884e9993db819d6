"""A parameter is named in a warning exactly when the mode ignores it."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from torch import nn

from sklearn_rep import KernelVICRegEmbedder

from ..ignored import assert_ignored, assert_used

X = np.random.default_rng(0).random((30, 8))
SHAPE = {"input_shape": (2, 2, 2)}
LAST = {"channels_last": True}
FEW = {"n_kernel_features": 4}
STRONG = {"augmentation_strength": 2}


def embedder(mode):
    return KernelVICRegEmbedder(max_epochs=2, random_state=0, **mode)


@pytest.mark.parametrize(
    ("mode", "params"),
    [
        ({}, FEW | STRONG | LAST),
        ({}, {"approximation": "nystroem", "n_kernel_features": 64}),
        ({"kernel": None}, {"bandwidth": 2}),
        ({"kernel": "linear"}, FEW | {"bandwidth": 2, "approximation": "nystroem"}),
        ({"augmentation": "noise"}, {"n_neighbors": 2}),
        ({"augmentation": "flip"} | SHAPE, STRONG),
        ({"augmentation": "swap"} | SHAPE, LAST),
        ({"augmentation": "swap", "metric": "euclidean"}, SHAPE | LAST),
        ({"encoder": nn.Linear(8, 4)}, {"hidden_layer_sizes": (5,)}),
    ],
)
def test_an_ignored_parameter_is_named(mode, params):
    assert_ignored(embedder(mode), params, X)


@pytest.mark.parametrize(
    ("mode", "params"),
    [
        ({}, SHAPE | {"bandwidth": 2, "n_neighbors": 2, "approximation": "rff"}),
        ({"kernel": lambda a, b: (a @ b.T).exp()}, {"bandwidth": 2}),
        ({"approximation": "rff"}, FEW),
        ({"approximation": "nystroem", "n_kernel_features": 8}, FEW),
        ({"augmentation": ["neighbors", "noise"]}, STRONG | {"n_neighbors": 2}),
        (SHAPE, STRONG | LAST),
        ({"augmentation": "swap", "input_scaling": ([0, 1], 1)} | SHAPE, LAST),
    ],
)
def test_a_used_parameter_is_not(mode, params):
    assert_used(embedder(mode), params, X)


def test_one_size_stands_for_one_layer_of_the_projector():
    fits = (embedder({"projector_sizes": sizes}).fit_transform(X) for sizes in (4, [4]))
    assert_array_equal(*fits)
