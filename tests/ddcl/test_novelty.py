"""score_samples."""

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs
from sklearn.exceptions import NotFittedError
from sklearn.metrics import roc_auc_score

from sklearn_rep._core import Random
from sklearn_rep.ddcl import _novelty
from sklearn_rep.ddcl._groups import Groups

from ..contract.record import FOLDER
from .helpers import clusterer

X, y = make_blobs(400, centers=8 * np.eye(4, 64), random_state=0)
IS_FITTED = (y < 3) & (np.arange(400) < 300)


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"metric": "cosine"},
        {"encoder": "linear"},
        {"encoder": "cnn", "input_shape": (1, 8, 8)},
    ],
    ids=str,
)
def test_rows_of_a_new_kind_score_lowest(params):
    model = clusterer(max_epochs=2, **params).fit(X[IS_FITTED])
    assert roc_auc_score(y[300:] < 3, model.score_samples(X[300:])) > 0.95


@pytest.mark.parametrize("width", [5, 30])
def test_a_threshold_from_the_training_rows_holds_for_new_ones(width):
    rows = np.random.default_rng(0).standard_normal((1500, width))
    model = clusterer(max_epochs=1).fit(rows[:500])
    scores = model.score_samples(rows)
    assert np.median(scores) == pytest.approx(-1, abs=0.3)
    flagged = scores[500:] < np.quantile(scores[:500], 0.1)
    assert flagged.mean() == pytest.approx(0.1, abs=0.04)


@pytest.mark.parametrize("encoder", ["mlp", "linear"])
def test_a_change_that_the_axes_miss_is_seen(encoder):
    rows = np.column_stack([X, np.zeros(400)])
    model = clusterer(encoder=encoder, max_epochs=1).fit(rows)
    usual = model.score_samples(rows)
    rows[:, -1] = 30
    assert model.score_samples(rows).max() < usual.min()


def test_a_stream_comes_to_know_a_new_kind_and_forgets_none():
    model = clusterer(max_epochs=2).fit(X[IS_FITTED, :8])
    least = model.score_samples(X[y < 3, :8]).min()
    assert np.median(model.score_samples(X[y == 3, :8])) < least
    model.partial_fit(X[y == 3, :8][:50])
    medians = [np.median(model.score_samples(X[y == c, :8])) for c in range(4)]
    assert min(medians) > -1.2


@pytest.mark.parametrize("encoder", ["mlp", "linear"])
def test_no_saved_array_holds_a_training_row_or_a_copy(encoder):
    rows = X[:60, :7]
    model = clusterer(encoder=encoder, max_epochs=1).fit(np.tile(rows, (3, 1)))
    kept = np.vstack([model._heads_["anchors"], model._reference_["points"]])
    assert cdist(model._preprocessor(rows), kept).min() > 0.05
    assert not model._memory_.size


def test_each_distinct_row_is_in_one_group_of_three_or_more():
    points = np.float32(X[:, :5] - X[:, :5].mean(axis=0))
    groups = Groups.of(np.tile(points, (2, 1)), 4, Random(0))
    assert groups.members.tolist() == list(range(400))
    assert np.bincount(groups.labels).min() == 3
    assert_allclose(groups.means[0], points[groups.labels == 0].mean(axis=0), atol=1e-5)


def test_a_model_saved_without_rows_says_to_fit_again():
    model, rows, _ = joblib.load(FOLDER / "format_1" / "DDCLClusterer.joblib")
    assert (model.n_clusters_, model.metric_) == (4, "euclidean")
    with pytest.raises(NotFittedError, match="Call fit again"):
        model.partial_fit(rows).score_samples(rows)


def test_of_equally_far_points_the_first_are_taken():
    points = np.vstack([np.eye(100), -np.eye(100)])
    distances, index = _novelty._nearest(np.zeros((1, 100)), points)
    assert (distances == 1).all()
    assert index[0].tolist() == list(range(11))
