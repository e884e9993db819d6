"""A parameter is named in a warning exactly when the mode ignores it."""

import pytest
from skorch.callbacks import GradientNormClipping

from sklearn_rep import DeepLDATransformer
from sklearn_rep.deep_lda import selection_frequency

from ..ignored import assert_ignored, assert_used
from .data import gaussian_classes

X, y = gaussian_classes([20, 20, 20], 8, 3, 1.5)
SHAPE = {"input_shape": (2, 2, 2)}
LAST = {"channels_last": True}
NETWORK = {
    "hidden_layer_sizes": (5,),
    "input_scaling": None,
    "batch_size": 12,
    "callbacks": [GradientNormClipping(1e-9)],
}
NOT_LINEAR = NETWORK | SHAPE | LAST | {"warm_start": True}
GROUPS = {"feature_groups": list("abcdabcd")}
GATE = GROUPS | {"depth": 5}
STEPS = {"max_epochs": 30, "learning_rate": 0.02}
MLP = {"encoder": "mlp", "max_epochs": 2, "hidden_layer_sizes": (8,)}
DIAGONAL = {"encoder": "diagonal", "max_epochs": 5}
TWO = {"n_features_to_select": 2}


def lda(mode):
    return DeepLDATransformer(random_state=0, **mode)


@pytest.mark.parametrize(
    ("mode", "params"),
    [
        ({}, NOT_LINEAR | {"max_epochs": 6}),  # the path has 7 points
        (DIAGONAL, NOT_LINEAR | GROUPS),
        ({"encoder": "linear"}, NOT_LINEAR | GATE | STEPS),
        (MLP, GATE | SHAPE | LAST),
    ],
)
def test_an_ignored_parameter_is_named(mode, params):
    assert_ignored(lda(mode), params, X, y)


@pytest.mark.parametrize(
    ("mode", "params"),
    [
        (DIAGONAL, STEPS | {"depth": 5}),
        (DIAGONAL | TWO, GROUPS),
        (TWO, GROUPS),
        (MLP, NETWORK | STEPS),
        (MLP | TWO, GROUPS),
        (MLP | SHAPE | {"input_scaling": ([0, 1], [1, 2])}, LAST),
    ],
)
def test_a_used_parameter_is_not_named(mode, params):
    assert_used(lda(mode), params, X, y)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("params", [{"max_epochs": 8}, {"depth": 5}], ids=str)
def test_what_moves_the_gate_is_not_named(params):
    before, after = (lda(p).fit(X, y).history_["loss"] for p in ({}, params))
    assert (before != after).any()


@pytest.mark.filterwarnings("error")
def test_the_copies_that_the_package_fits_name_nothing():
    assert selection_frequency(lda({}), X, y, n_resamples=2).max() == 1
    few = [label if row < 30 else -1 for row, label in enumerate(y)]
    assert lda({"unlabeled": -1}).fit(X, few).get_panel().n_features_in_ <= 8
