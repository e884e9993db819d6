"""What each kind of view does to a batch."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from sklearn_rep import _core
from sklearn_rep._core import Views
from sklearn_rep._core._data._images import random_crop


def make_rows(X, n_principal=None):
    preprocessor = _core.Preprocessor.fit(X)
    if n_principal:
        preprocessor = preprocessor.with_pca(X, n_principal, _core.Random(0))
    return _core.Rows(X, preprocessor)


def view_in_users_units(X, augmentation, strength=1.0, shape=None, channels_last=False):
    rows = make_rows(X)
    views = Views(rows, [augmentation], strength, shape, channels_last, _core.Random(0))
    scaled = views(torch.arange(len(X))).numpy()
    return scaled * rows.preprocessor.scale + rows.preprocessor.offset


@pytest.fixture
def X():
    return np.random.default_rng(0).normal(5, 3, (400, 12))


def test_a_partner_is_one_of_the_nearest_other_rows(X):
    graph = _core.NeighborGraph.build(make_rows(X), 3, _core.Random(0), max_rows=400)
    pairs = next(_core.neighbor_pairs(graph, len(X), _core.Random(0)))
    first, second = pairs.reshape(2, -1).numpy()
    assert_array_equal(np.sort(first), np.arange(len(X)))
    ranks = cdist(X, X).argsort(axis=1).argsort(axis=1)[first, second]
    assert set(ranks) == {1, 2, 3}


def test_a_swap_takes_a_fifth_of_the_cells_from_their_own_column(X):
    view = view_in_users_units(X, "swap")
    assert np.mean(np.abs(view - X) > 1e-4) == pytest.approx(0.2, abs=0.02)
    assert np.abs(view[:, None] - X).min(axis=1).max() < 1e-4


@pytest.mark.parametrize("strength", [1, 3])
def test_noise_is_relative_to_the_datas_deviation(X, strength):
    noise = view_in_users_units(X, "noise", strength) - X
    assert noise.std() == pytest.approx(0.5 * 3 * strength, rel=0.05)


def test_a_callable_works_in_the_users_units_on_a_copy(X):
    def add_one(rows, rng):
        assert isinstance(rng, np.random.Generator)
        rows += 1
        return rows

    before = X.copy()
    assert_allclose(view_in_users_units(X, add_one), before + 1, atol=1e-5)
    assert_array_equal(X, before)


@pytest.mark.parametrize("channels_last", [False, True])
def test_a_flip_mirrors_half_of_the_images(X, channels_last):
    view = view_in_users_units(X, "flip", 1, (2, 2, 3), channels_last)
    if channels_last:
        mirrored = X.reshape(-1, 2, 3, 2)[:, :, ::-1].reshape(X.shape)
    else:
        mirrored = X.reshape(-1, 2, 2, 3)[..., ::-1].reshape(X.shape)
    is_kept, is_mirrored = (np.abs(view - a).max(axis=1) < 1e-4 for a in (X, mirrored))
    assert (is_kept ^ is_mirrored).all()
    assert is_mirrored.mean() == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("channels_last", [False, True])
def test_a_vanishing_image_transform_is_the_identity(X, channels_last):
    view = view_in_users_units(X, "image", 1e-9, (2, 2, 3), channels_last)
    assert_allclose(view, X, atol=1e-4)


def test_a_crop_moves_each_image_its_own_bounded_way():
    images = torch.zeros(200, 1, 21, 21)
    images[:, :, 9:12, 9:12] = 1
    mass = random_crop(images, 1.0, _core.Random(0))[:, 0]
    for profile in (mass.sum(dim=1), mass.sum(dim=2)):
        shifts = profile @ torch.arange(-10.0, 11) / profile.sum(dim=1)
        assert shifts.std() > 1
        assert shifts.abs().max() < 3.5


def test_columns_are_changed_before_the_principal_axes_are_taken(X):
    rows = make_rows(X, n_principal=4)
    index = torch.arange(len(X))
    views = Views(rows, ["flip"], 1.0, (1, 1, 12), False, _core.Random(0))
    expected = rows.convert(view_in_users_units(X, "flip", 1, (1, 1, 12)))
    assert_allclose(views(index), expected, atol=1e-4)
