import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_breast_cancer, load_wine, make_circles
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_selection import RFE, SelectFromModel, SelectKBest, f_classif
from sklearn.linear_model import RidgeClassifierCV
from sklearn.metrics import log_loss, recall_score
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import scale
from torch.overrides import TorchFunctionMode

from sklearn_rep import DeepLDATransformer
from sklearn_rep._core import Random
from sklearn_rep._core._data import _chunks
from sklearn_rep.deep_lda._lda._sparse_scatter import is_sparse_enough
from sklearn_rep.deep_lda._networks._batches import stratified_batches

from .data import gaussian_classes

LINEAR = ["gated", "diagonal", "linear"]
WINE = load_wine(return_X_y=True)


def lda(encoder="gated", **params):
    quick = {"max_epochs": 40} if encoder == "diagonal" else {}
    return DeepLDATransformer(encoder=encoder, random_state=0, **quick | params)


@pytest.mark.parametrize("shrinkage", [0, None])
def test_linear_without_shrinkage_is_scikit_learns_lda(shrinkage):
    X, y = WINE
    ours = lda("linear", shrinkage=shrinkage).fit(X, y)
    theirs = LinearDiscriminantAnalysis(solver="eigen").fit(X, y)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-6)
    assert_allclose(np.abs(ours.scalings_), np.abs(theirs.scalings_[:, :2]), rtol=1e-5)


@pytest.mark.parametrize("shrinkage", [0.3, 1.0])
def test_linear_has_scikit_learns_shrunk_directions_on_wide_data(shrinkage):
    X, y = gaussian_classes([12, 8], 60, 5, 1.0)
    ours = lda("linear", shrinkage=shrinkage).fit(scale(X), y).scalings_[:, 0]
    theirs = LinearDiscriminantAnalysis("lsqr", shrinkage).fit(scale(X), y).coef_[0]
    assert_allclose(ours / ours[0], theirs / theirs[0], rtol=1e-5)


@pytest.mark.parametrize("encoder", LINEAR)
def test_scalings_are_in_the_users_units(encoder):
    X, y = WINE
    units = np.logspace(-5, 5, 13)
    model, rescaled = lda(encoder).fit(X, y), lda(encoder).fit(X * units, y)
    assert_allclose(model.transform(X), (X - model.mean_) @ model.scalings_, atol=1e-9)
    assert_allclose(rescaled.scalings_ * units[:, None], model.scalings_, rtol=1e-5)
    assert_allclose(
        rescaled.feature_importances_, model.feature_importances_, rtol=1e-5
    )


@pytest.mark.parametrize("encoder", ["gated", "diagonal"])
@pytest.mark.parametrize("size", [1, 6, 37, 100])
def test_exactly_the_number_asked_for_is_kept(encoder, size):
    X, y = gaussian_classes([30, 20, 10], 100, 6, 3.0)
    model = lda(encoder, n_features_to_select=size).fit(X, y)
    support = model.get_support()
    assert support.sum() == size
    # The published model interpolates wide data before it has found them all.
    assert support[:6].sum() >= min(size, 5 if encoder == "gated" else 4)
    assert_array_equal(model.scalings_.any(axis=1), support)
    assert_array_equal(model.feature_importances_ > 0, support)
    assert_array_equal(model.get_support(indices=True), np.flatnonzero(support))
    assert_array_equal(model.predict_proba(X * support), model.predict_proba(X))
    assert model.transform(X).shape == (60, min(size, 2))


def test_folds_choose_a_short_list_on_a_nested_path():
    X, y = gaussian_classes([150, 150, 100], 200, 6, 1.5)
    model = lda().fit(X, y)
    chosen, path = model.get_support(indices=True), model.path_
    assert set(range(6)) <= set(chosen) and len(chosen) <= 12
    assert [len(kept) for kept in path["features"]] == path["n_features"].tolist()
    kept = [set(features) for features in path["features"]]
    assert kept == sorted(kept, reverse=True) and set(chosen) in kept
    assert path["log_loss"][kept.index(set(chosen))] < 0.8 * path["log_loss"][0]


def test_importances_drive_scikit_learns_selectors():
    X, y = gaussian_classes([60, 60], 40, 4, 2.0)
    for selector in (
        SelectFromModel(lda(n_features_to_select=4)),
        SelectFromModel(lda(), max_features=4),
        RFE(lda(), n_features_to_select=4, step=0.3),
    ):
        assert selector.fit(X, y).get_support(indices=True).tolist() == [0, 1, 2, 3]


def test_more_planted_features_are_found_than_by_the_f_test():
    ours = theirs = 0
    for seed in range(3):
        X, y = gaussian_classes([50, 50], 2000, 10, 0.7, seed, n_factors=5)
        ours += lda(n_features_to_select=10).fit(X, y).get_support()[:10].sum()
        theirs += (np.argsort(-f_classif(X, y)[0])[:10] < 10).sum()
    assert ours > theirs


class LargestTensor(TorchFunctionMode):
    size = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        if isinstance(result, torch.Tensor):
            self.size = max(self.size, result.numel())
        return result


@pytest.mark.parametrize("encoder", LINEAR)
def test_no_tensor_is_larger_than_wide_data(encoder):
    X, y = gaussian_classes([15, 15], 1000, 5, 1.0)
    with LargestTensor() as largest:
        lda(encoder).fit(X, y)
    assert largest.size == X.size


def test_chunks_do_not_change_the_fit(monkeypatch):
    expected = lda().fit(*WINE).predict_proba(WINE[0])
    monkeypatch.setattr(_chunks, "CHUNK_CELLS", 100)
    assert_allclose(lda().fit(*WINE).predict_proba(WINE[0]), expected, atol=1e-9)


@pytest.mark.parametrize("encoder", [*LINEAR, "mlp"])
@pytest.mark.parametrize("shift", [0.0, 0.8])
def test_confidence_matches_accuracy_when_training_classes_separate(encoder, shift):
    X, y = gaussian_classes([600, 600], 500, 30, shift)
    model = lda(encoder).fit(X[:100], y[:100])
    probabilities = model.predict_proba(X[100:])
    accuracy = model.score(X[100:], y[100:])
    assert abs(probabilities.max(axis=1).mean() - accuracy) < 0.15
    assert log_loss(y[100:], probabilities) < (0.6 if shift else 0.8)


@pytest.mark.parametrize("encoder", [*LINEAR, "mlp"])
def test_rare_classes_are_recalled(encoder):
    X, y = gaussian_classes([400, 400, 400, 400], 8, 8, 6.0)
    sizes = enumerate([200, 10, 3, 1])
    rows = np.concatenate([np.flatnonzero(y == c)[:size] for c, size in sizes])
    predicted = lda(encoder).fit(X[rows], y[rows]).predict(X)
    assert recall_score(y, predicted, average=None).min() > 0.7


def test_a_distant_class_does_not_blur_two_near_ones():
    X, y = gaussian_classes([100, 100, 100], 3, 3, 4.0)
    X[y == 2, 2] += 1e3
    assert log_loss(y, lda().fit(X, y).predict_proba(X)) < 0.05


def test_fewer_components_are_the_leading_ones_and_predict_the_same():
    X, y = WINE
    one, both = lda(n_components=1).fit(X, y), lda().fit(X, y)
    assert_allclose(one.transform(X), both.transform(X)[:, :1])
    assert_array_equal(one.predict_proba(X), both.predict_proba(X))


def test_network_separates_what_no_line_can():
    X, y = make_circles(400, noise=0.05, factor=0.5, random_state=0)
    model = lda("mlp", hidden_layer_sizes=(32,)).fit(X[:300], y[:300])
    assert model.score(X[300:], y[300:]) > 0.97
    assert model.transform(X).shape == (400, 1)
    assert not hasattr(model, "get_support") and not hasattr(model, "scalings_")


def test_batches_hold_every_class_equally_and_no_held_out_row():
    labels = np.repeat([2, 0, 1], [50, 8, 2])
    rows = np.arange(1, 60, 2)
    batch = next(stratified_batches(rows, labels, 30, Random(0))).numpy()
    assert_array_equal(labels[batch], np.repeat([[0], [1], [2]], 10, axis=1))
    assert np.isin(batch, rows).all()


@pytest.mark.filterwarnings("ignore:.*no effect")
def test_changing_the_encoder_under_warm_start_leaves_nothing_behind():
    model = lda(warm_start=True, max_epochs=2).fit(*WINE)
    assert not hasattr(model.set_params(encoder="mlp").fit(*WINE), "scalings_")
    with pytest.raises(ValueError, match="classes of the first fit"):
        model.fit(WINE[0], WINE[1] + 1)
    model.set_params(encoder="linear").fit(*WINE)
    expected = lda("linear").fit(*WINE).transform(WINE[0])
    assert_array_equal(model.transform(WINE[0]), expected)


def test_collapse_warns():
    with pytest.warns(ConvergenceWarning, match="collapsed"):
        lda("mlp", max_epochs=1).fit(np.ones((20, 3)), np.arange(20) % 2)


def test_diagonal_steps_that_are_too_large_are_reported():
    with pytest.warns(ConvergenceWarning, match="too large to follow"):
        lda("diagonal", learning_rate=100.0).fit(*WINE)
    with pytest.raises(ValueError, match=r"in epoch .* Lower learning_rate"):
        lda("diagonal", depth=20, learning_rate=1e30).fit(*WINE)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"n_components": 3}, "n_components=3 .* n_classes - 1, which is 2"),
        ({"n_components": 2, "n_features_to_select": 1}, "than n_features_to_select"),
        ({"n_features_to_select": 14}, "more than the 13 feature"),
        ({"n_features_to_select": 2, "encoder": "linear"}, "uses every feature"),
        ({"n_features_to_select": 14, "encoder": "mlp"}, "more than the 13 feature"),
        ({"learning_rate": 1.0}, "learning_rate must be below 1"),
    ],
)
def test_impossible_settings_are_refused(params, message):
    with pytest.raises(ValueError, match=message):
        lda(**params).fit(*WINE)


@pytest.mark.parametrize(
    ("shape", "n_classes", "message"),
    [
        ((6, 2), 1, "only 1 class"),
        ((6, 2), 6, "more samples than classes"),
        ((6000, 2), 2001, "limit is 2,000"),
        ((10_001, 10_001), 2, "too large .* encoder='mlp'"),
        ((1000, 1_000_000), 2, "too large .* encoder='mlp'"),
    ],
)
def test_impossible_data_is_refused(shape, n_classes, message):
    with pytest.raises(ValueError, match=message):
        lda().fit(sparse.csr_array(shape), np.arange(shape[0]) % n_classes)


def test_short_list_from_a_tall_table_beats_the_f_test():
    X, y = load_breast_cancer(return_X_y=True)
    peer = make_pipeline(SelectKBest(k=5), LinearDiscriminantAnalysis("lsqr", "auto"))
    ours = cross_val_score(lda(n_features_to_select=5), X, y).mean()
    assert ours > cross_val_score(peer, X, y).mean()


def test_boundaries_follow_classes_of_unequal_spread():
    rng = np.random.default_rng(0)
    y = np.arange(4000) % 2
    X = (2 * y + np.where(y, 1, 0.1) * rng.normal(size=4000))[:, None]
    gated, plain = (lda(e).fit(X[:2000], y[:2000]) for e in ("gated", "linear"))
    assert gated.score(X[2000:], y[2000:]) > plain.score(X[2000:], y[2000:]) + 0.01


def test_a_faint_band_under_smooth_spectra_is_found_as_by_a_ridge_classifier():
    rng = np.random.default_rng(0)
    y, grid = np.arange(390) % 3, np.linspace(0, np.pi, 120)
    orders = np.arange(1, 41)
    amounts = rng.normal(size=(390, 40))
    amounts[:, 27:30] += 5 * np.eye(3)[y]
    X = amounts * 0.75**orders @ np.cos(np.outer(orders, grid))
    peer = RidgeClassifierCV(np.logspace(-9, 1, 11)).fit(X[:90], y[:90])
    ours = DeepLDATransformer(random_state=0).fit(X[:90], y[:90])
    assert ours.score(X[90:], y[90:]) > peer.score(X[90:], y[90:]) - 0.01 > 0.95


@pytest.mark.slow
def test_conjugate_gradients_give_the_model_of_the_dense_rows():
    rng = np.random.default_rng(0)
    y = np.arange(600) % 2
    X = rng.random((600, 1500)) < 0.008 + 0.1 * np.outer(y, np.arange(1500) < 20)
    X = sparse.csr_array(X * rng.random(X.shape))
    assert is_sparse_enough(X[:480], 2)
    model = DeepLDATransformer(random_state=0)
    expected = model.fit(X.toarray(), y).predict_proba(X)
    assert_allclose(model.fit(X, y).predict_proba(X), expected, atol=1e-6)
