"""A network gets its input in the units that it expects, and images in batches."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from torch import nn

from sklearn_rep import DDCLClusterer, DeepLDATransformer, PMHRobustClassifier

from .cases import DEFAULTS, NEURAL, assert_same, make_data, outputs, over, quick

NETWORKS = {name: DEFAULTS[name] for name in NEURAL}
SEEN = []


class Spy(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.LazyLinear(4)

    def forward(self, x):
        SEEN.append(x.detach().numpy())
        return self.layer(x.flatten(1)[:, :6])


def seen_in_transform(estimator, X, y, **params):
    model = quick(estimator, encoder=Spy(), **params).fit(X, y)
    SEEN.clear()
    model.transform(X)
    return model, np.concatenate(SEEN)


@over(NETWORKS)
def test_none_passes_whole_numbers_as_they_are(estimator):
    X, y = make_data(estimator)
    X = 997 * X + 13
    assert_array_equal(seen_in_transform(estimator, X, y, input_scaling=None)[1], X)


@over(NETWORKS)
@pytest.mark.parametrize("channels_last", [False, True])
def test_each_channel_gets_its_mean_and_deviation(estimator, channels_last):
    X, y = make_data(estimator)
    mean, std = np.array([1.0, 2, 3]), np.array([0.5, 4, 8])
    shape = {"input_shape": (3, 1, 2), "channels_last": channels_last}
    model, seen = seen_in_transform(estimator, X, y, input_scaling=(mean, std), **shape)
    images = (
        X.reshape(-1, 2, 3).swapaxes(1, 2) if channels_last else X.reshape(-1, 3, 2)
    )
    assert_allclose(seen[:, :, 0], (images - mean[:, None]) / std[:, None], atol=1e-5)
    exported = model.get_encoder()(torch.tensor(X)).detach()
    assert_allclose(exported, model.transform(X), atol=1e-3)


def test_selected_columns_keep_their_units_and_the_others_are_at_the_mean():
    model = DeepLDATransformer(n_features_to_select=3, input_scaling=(2, 4))
    X, y = make_data(model)
    model, seen = seen_in_transform(model, X, y)
    assert_allclose(seen, (X - 2) / 4 * model.get_support(), atol=1e-5)


@over(NETWORKS)
def test_wide_sparse_rows_reach_an_mlp_whole(estimator):
    X, y = make_data(estimator)
    X = sparse.hstack([X, sparse.eye_array(len(X), 3000)], format="csr")
    model = quick(estimator, encoder="mlp", input_scaling=None).fit(X, y)
    first = next(m for m in model.get_encoder().modules() if isinstance(m, nn.Linear))
    assert first.in_features == X.shape[1]
    assert_same(outputs(model, X), outputs(model, X.toarray()))


@pytest.mark.parametrize(
    "scaling", [(0, 0), (0,), (0, 1, 2), ([1, 2], 1), (np.nan, 1), "none"]
)
def test_a_bad_scaling_is_refused(scaling):
    model = PMHRobustClassifier(input_scaling=scaling)
    with pytest.raises(ValueError, match="input_scaling"):
        model.fit(*make_data(model))


def test_the_cosine_and_a_change_under_warm_start_are_refused():
    X, y = make_data(PMHRobustClassifier())
    with pytest.raises(ValueError, match="needs input_scaling='auto'"):
        DDCLClusterer(metric="cosine", input_scaling=None).fit(X)
    model = quick(PMHRobustClassifier(input_scaling=(0, 2), warm_start=True))
    assert len(model.fit(X, y).fit(X, y).history_["loss"]) == 6
    with pytest.raises(ValueError, match="cannot continue"):
        model.set_params(input_scaling=(0, 3)).fit(X, y)


def test_large_images_are_predicted_in_batches():
    X = np.random.default_rng(0).integers(256, size=(40, 3 * 224 * 224), dtype=np.uint8)
    model = PMHRobustClassifier(strength=0, input_shape=(3, 224, 224), max_epochs=1)
    model.set_params(encoder=Spy()).fit(X[:4], [0, 1, 0, 1])
    SEEN.clear()
    model.predict(X)
    assert [len(batch) for batch in SEEN] == [32, 8]
    SEEN.clear()


@over(NETWORKS)
def test_a_frozen_normalisation_keeps_its_statistics(estimator):
    module = nn.Sequential(nn.BatchNorm1d(6).requires_grad_(False), nn.Linear(6, 4))
    model = quick(estimator, encoder=module).fit(*make_data(estimator))
    norm = next(m for m in model.get_encoder().modules() if type(m) is nn.BatchNorm1d)
    assert_array_equal(norm.running_var, 1)
