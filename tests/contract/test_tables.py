"""A table goes in as it comes, and results speak of its columns."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
import skops.io
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import is_classifier

import sklearn_rep as rep
from sklearn_rep.plot import MarkerDisplay, SelectionPathDisplay

from .cases import (
    DEFAULTS,
    EVERY_MODE,
    ROUTES,
    adds_columns,
    assert_same,
    fit,
    make_data,
    outputs,
    over,
    over_routes,
    quick,
    takes_tables,
)


def mixed(estimator):
    """The usual data with a gap, a far cell, text, a date, an id and a row number."""
    X, y = make_data(estimator)
    X[[2, 9], 0], X[5, 1] = np.nan, 1e6
    rows = np.random.default_rng(0).permutation(len(X))
    frame = pd.DataFrame(X, columns=list("abcdef")).assign(
        ward=np.array(["north", "south", None])[rows % 3],
        day=np.datetime64("2020-01-01") + rows * np.timedelta64(9, "D"),
        patient=[f"secret{i}" for i in rows],
        number=rows,
    )
    return frame, y


def untidy(estimator):
    X, y = make_data(estimator)
    X[[2, 9, 20], [0, 0, 3]], X[5, 1], X[7, 4] = np.nan, 1e6, -9999
    return X, y


@over(EVERY_MODE, adds_columns)
def test_a_mixed_frame_is_fitted_and_its_ids_change_nothing(estimator):
    X, y = mixed(estimator)
    original = X.copy()
    model = fit(estimator, X, y)
    pd.testing.assert_frame_equal(X, original)
    assert list(model.feature_names_in_) == list(X)
    assert b"secret" not in pickle.dumps(model)
    bare = X.drop(columns=["patient", "number"])
    assert_same(outputs(model, X), outputs(fit(estimator, bare, y), bare))
    new = X.assign(ward="west", c=np.nan)
    assert all(np.isfinite(values).all() for values in outputs(model, new).values())


@over(DEFAULTS, adds_columns)
def test_a_mixed_frame_gives_one_result_in_any_container_and_after_saving(estimator):
    X, y = mixed(estimator)
    model = fit(estimator, X, y)
    expected = outputs(model, X)
    dated = X.assign(day=X["day"].dt.strftime("%Y-%m-%d"))
    other = pl.read_csv(dated.to_csv(index=False).encode(), try_parse_dates=True)
    assert_same(outputs(fit(estimator, other, y), other), expected)
    assert_same(outputs(fit(estimator, X.to_numpy(), y), X.to_numpy()), expected)
    assert_same(outputs(model, X[5:6]), {k: v[5:6] for k, v in expected.items()})
    saved = skops.io.dumps(model)
    loaded = skops.io.loads(saved, trusted=skops.io.get_untrusted_types(data=saved))
    assert_same(outputs(loaded, X), expected)
    features = model.set_output(transform="pandas").transform(X[10:])
    assert_array_equal(features.index, X.index[10:])


@over(DEFAULTS, adds_columns)
def test_a_column_that_is_absent_or_of_another_kind_is_named(estimator):
    X, y = mixed(estimator)
    model = fit(estimator, X, y)
    with pytest.raises(ValueError, match="now missing:\n- ward"):
        outputs(model, X.drop(columns="ward"))
    for name, value in ("ward", 1.5), ("b", "high"), ("day", 3):
        with pytest.raises(ValueError, match=f"Column '{name}' of X held"):
            outputs(model, X.assign(**{name: value}))


@over(ROUTES, lambda e: takes_tables(e) and not adds_columns(e))
def test_a_model_that_is_tied_to_its_columns_names_text(estimator):
    X, y = make_data(estimator)
    frame = pd.DataFrame(X, columns=list("abcdef"))
    coded = frame.astype({"a": "category"})
    assert_same(*(outputs(fit(estimator, A, y), A) for A in (coded, frame)))
    with pytest.raises(ValueError, match="Column 'c' of X holds text"):
        fit(estimator, frame.assign(c=["u", "v"] * 24), y)


@over_routes(takes_tables)
def test_missing_cells_give_one_result_in_any_form(estimator, subtests):
    X, y = untidy(estimator)
    expected = outputs(model := fit(estimator, X, y), X)
    assert all(np.isfinite(values).all() for values in expected.values())
    gaps = np.where(X == -9999, np.nan, X)
    forms = {
        "NaN": gaps,
        "masked": np.ma.masked_invalid(gaps),
        "None": np.where(np.isnan(gaps), None, gaps).tolist(),
        "sparse": sparse.csr_array(X),
        "Dask": da.from_array(X, chunks=(20, 4)),
    }
    for name, form in forms.items():
        with subtests.test(name):
            assert_same(outputs(fit(estimator, form, y), form), expected, 1e-4)
    if hasattr(model, "get_encoder"):
        features = model.get_encoder()(torch.tensor(X)).detach()
        assert_allclose(features, expected["transform"], rtol=1e-3, atol=1e-3)


@over(DEFAULTS, takes_tables)
def test_a_code_first_seen_in_predict_is_missing_unless_only_nan_is(estimator):
    X, y = make_data(estimator)
    coded, empty = (np.where(X == 6, value, X) for value in (-9999, np.nan))
    model = fit(estimator, X, y)
    assert_same(outputs(model, coded), outputs(model, empty))
    model = fit(estimator, X, y, missing_values=np.nan)
    assert not np.allclose(model.transform(coded), model.transform(empty))


@over(ROUTES, adds_columns)
def test_the_unit_of_a_column_changes_nothing(estimator):
    X, y = untidy(estimator)
    X[7, 4] = np.nan
    other = X * [2.0**-30, 2.0**8, 1, 2.0**40, 1, 1]
    assert_same(*(outputs(fit(estimator, A, y), A) for A in (other, X)), 1e-4)


@over(DEFAULTS, takes_tables)
def test_dead_columns_of_an_embedding_are_not_magnified(estimator):
    X, y = make_data(estimator, n_features=96)
    X[:, [4, 40, 90]] *= 1e-32
    model = fit(estimator, X, y)
    noisy = X + np.random.default_rng(0).normal(0, 1e-6, X.shape)
    assert_same(outputs(model, noisy), outputs(model, X), 1e-3)


@over(DEFAULTS, takes_tables)
def test_empty_columns_of_a_wide_matrix_change_nothing(estimator):
    X, y = make_data(estimator)
    X = sparse.csr_array(X)
    wide = sparse.csr_array((X.data, X.indices * 10**6, X.indptr), (len(y), 10**6 * 6))
    assert_same(*(outputs(fit(estimator, A, y), A) for A in (wide, X)))


@over(DEFAULTS, lambda estimator: hasattr(estimator, "partial_fit"))
def test_a_stream_takes_new_levels_gaps_and_far_cells(estimator):
    X, _ = mixed(estimator)
    later = X.assign(ward="west", d=X["d"].mask(X.index == 3))
    far = later.assign(e=X["e"].mask(X.index == 4, 1e9))
    changes = []
    for seed in range(5):  # The far row changes which pairs a short training draws.
        calm, shaken = (
            quick(estimator, random_state=seed)
            .partial_fit(X)
            .partial_fit(A)
            .transform(X)
            for A in (later, far)
        )
        spread = np.linalg.norm(calm - calm.mean(axis=0))
        changes.append(np.linalg.norm(shaken - calm) / spread)
    assert np.mean(changes) < 0.3


# Results


def wards(n_rows=400):
    """The class follows a text column, and whether the dose is known."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "id": [f"p{i}" for i in range(n_rows)],
            "noise": rng.normal(size=n_rows),
            "ward": rng.choice(list("abcde"), n_rows),
            "colour": rng.choice(list("rgb"), n_rows),
            "dose": np.where(rng.random(n_rows) < 0.3, np.nan, rng.normal(size=n_rows)),
        }
    )
    return X, (X["ward"] < "c") | X["dose"].isna()


@pytest.mark.parametrize("encoder", ["gated", "diagonal", "mlp"])
def test_a_selection_counts_a_text_column_as_one(encoder):
    X, y = wards()
    model = rep.DeepLDATransformer(encoder=encoder, n_features_to_select=2)
    model = quick(model, max_epochs=30 if encoder != "gated" else "auto").fit(X, y)
    assert list(X.columns[model.get_support()]) == ["ward", "dose"]
    assert_array_equal(model.feature_importances_ > 0, model.get_support())
    assert model.feature_importances_.sum() == pytest.approx(1)
    assert model.score(X, y) > 0.97
    assert_same(outputs(model.get_panel(), X[["ward", "dose"]]), outputs(model, X))


def test_markers_and_plots_name_the_columns_of_x():
    X, y = wards()
    model = rep.DeepLDATransformer(n_features_to_select=5, random_state=0).fit(X, y)
    assert model.get_support().all()
    assert model.markers_.shape == (2, 5)
    assert model.scalings_.shape == (5, 1)
    labels = MarkerDisplay.from_estimator(model, n_markers=1).ax_.get_yticklabels()
    assert {"ward"} == {label.get_text() for label in labels}
    display = SelectionPathDisplay.from_estimator(model)
    assert len(display.lines_) == 4


def test_a_network_of_text_columns_cannot_be_exported():
    with pytest.raises(ValueError, match="fitted on text"):
        rep.DeepLDATransformer().fit(*wards()).get_encoder()


@pytest.mark.slow
@over(DEFAULTS, lambda e: is_classifier(e) and takes_tables(e))
def test_large_amounts_text_and_emptiness_are_learned(estimator):
    X, y = wards(1000)
    model = type(estimator)(random_state=0)
    assert model.fit(X[:600], y[:600]).score(X[600:], y[600:]) > 0.97
    y = np.arange(1000) % 50 == 0
    X["noise"] = np.where(y, 3000, 30) + 10 * X["noise"]
    assert model.fit(X[:600], y[:600]).score(X[600:], y[600:]) > 0.995
