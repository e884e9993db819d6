"""Untidy data gives the result of tidy data, or a message that names the cause."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import is_regressor
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Ridge

import sklearn_rep as rep
from sklearn_rep import pmh

from .cases import (
    DEFAULTS,
    EVERY_MODE,
    ROUTES,
    assert_same,
    fit,
    is_supervised,
    make_data,
    metadata,
    outputs,
    over,
    quick,
    trains_network,
)

COLUMNS = list("abcdef")
REGRESSORS = {name: e for name, e in ROUTES.items() if is_regressor(e)} | {
    "adapter": pmh.NuisanceAdapter(Ridge(), rep.D5Compositional([0]))
}


def said_by(function, *args, **kwargs):
    """A call's result, and the text of its warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = function(*args, **kwargs)
    return result, " ".join(str(warning.message) for warning in caught)


def is_varpro(estimator):
    return hasattr(estimator, "basis")


def is_curve(estimator):
    return is_varpro(estimator) and estimator.theta0 is not None


def takes_metadata(estimator):
    return bool(metadata(estimator, 1))


def masked(values, rows):
    """The values with nonsense under a mask at some rows."""
    values = np.ma.array(values, copy=True)
    values[rows] = 77
    values[rows] = np.ma.masked
    return values


# Codes outside a table


@over(REGRESSORS, lambda estimator: not is_curve(estimator))
def test_a_code_in_the_target_is_named_and_not_trained_on(estimator):
    X, y = make_data(estimator)
    y[5] = -9999
    model, said = said_by(fit, estimator, X, y)
    assert "y has 1 cell(s) such as -9999" in said
    y[5] = 999_999
    assert_same(outputs(model, X), outputs(fit(estimator, X, y), X))
    assert np.abs(model.predict(X)).max() < 30


@over(ROUTES, is_curve)
def test_a_curve_keeps_a_code_in_x_and_names_it(estimator):
    X, y = make_data(estimator)
    X[3, 1] = -9999
    model, said = said_by(fit, estimator, X, y)
    assert "X has 1 cell(s) such as -9999" in said
    assert_allclose(model.transform(X), np.cos(X[:, :2] * model.theta_))


# Masks and layouts


@over(ROUTES, is_supervised)
def test_a_masked_target_is_left_out_or_refused(estimator):
    X, y = make_data(estimator)
    kept = np.arange(len(y)) % 7 > 0
    clean = fit(estimator, X[kept], y[kept])
    assert_same(
        outputs(fit(estimator, X[kept], np.ma.array(y[kept])), X), outputs(clean, X)
    )
    if is_varpro(estimator):
        assert_same(outputs(fit(estimator, X, masked(y, ~kept)), X), outputs(clean, X))
        assert clean.score(X, masked(y, ~kept)) == pytest.approx(
            clean.score(X[kept], y[kept])
        )
        return
    with pytest.raises(ValueError, match="y has 7 masked"):
        fit(estimator, X, masked(y, ~kept))
    with pytest.raises(ValueError, match="y has 7 masked"):
        clean.score(X, masked(y, ~kept))


@over(DEFAULTS, lambda estimator: hasattr(estimator, "score"))
def test_a_masked_weight_is_left_out_or_refused(estimator):
    X, y = make_data(estimator)
    kept = np.arange(len(y)) % 7 > 0
    weights = masked(np.ones(len(y)), ~kept)
    model = fit(estimator, X[kept], y[kept])
    if is_varpro(estimator):
        assert model.score(X, y, weights) == pytest.approx(
            model.score(X[kept], y[kept])
        )
        assert_same(outputs(quick(estimator).fit(X, y, weights), X), outputs(model, X))
    else:
        with pytest.raises(ValueError, match="sample_weight has 7 masked"):
            model.score(X, y, sample_weight=weights)


def per_row_arguments(estimator, n_rows):
    if is_varpro(estimator):
        rows = np.arange(n_rows)
        mask = {"validation_mask": rows % 4 == 0}
        is_shared = getattr(estimator, "share_theta", True)
        return {"sample_weight": 1.0 + rows % 3, **(mask if is_shared else {})}
    return metadata(estimator, n_rows)


@over(DEFAULTS, lambda estimator: bool(per_row_arguments(estimator, 1)))
def test_masked_metadata_is_refused(estimator):
    X, y = make_data(estimator)
    arguments = per_row_arguments(estimator, len(X))
    for name in arguments.keys() - {"sample_weight"}:
        with pytest.raises(ValueError, match=f"{name} has 1 masked"):
            quick(estimator).fit(X, y, **arguments | {name: masked(arguments[name], 2)})


@over(DEFAULTS, takes_metadata)
def test_the_mask_of_an_unlabelled_row_does_not_matter(estimator):
    X, y = make_data(estimator)
    domain = np.where(np.arange(len(y)) < 9, -1, np.arange(len(y)) % 2)
    hidden, shown = (
        quick(estimator).fit(X, labels, sample_domain=domain)
        for labels in (masked(y, domain < 0), y)
    )
    assert_same(outputs(hidden, X), outputs(shown, X))
    if estimator.__class__.__name__ in ("D1Subspace", "D4DomainShift", "D6Temporal"):
        with pytest.raises(ValueError, match="y has 1 masked"):
            quick(estimator).fit(X, masked(y, 20), sample_domain=domain)


@over(ROUTES)
def test_reversed_and_read_only_views_give_the_same_fit(estimator):
    def view(values):
        values = np.flip(np.flip(values).copy())
        values.flags.writeable = False
        return values

    X, y = make_data(estimator)
    arguments = per_row_arguments(estimator, len(X))
    expected = quick(estimator).fit(X, y, **arguments)
    model = quick(estimator).fit(
        view(X), view(y), **{k: view(v) for k, v in arguments.items()}
    )
    assert_same(outputs(model, X), outputs(expected, X))
    if hasattr(model, "score"):
        weights = 1.0 + np.arange(len(y))
        assert model.score(X, view(y), view(weights)) == expected.score(X, y, weights)


# Targets


@over(REGRESSORS, lambda estimator: getattr(estimator, "basis", None) is None)
def test_a_target_does_not_depend_on_the_units_of_another(estimator):
    X, y = make_data(estimator)
    Y = np.c_[y, np.sin(X[:, 1]), np.full(len(y), 3.0)]
    units = np.array([2.0**-10, 2.0**20, 4.0])
    expected = fit(estimator, X, Y).predict(X)
    assert_allclose(
        fit(estimator, X, Y * units).predict(X) / units, expected, atol=1e-6
    )
    assert_allclose(expected[:, 2], 3)


@over(REGRESSORS, lambda estimator: hasattr(estimator, "warm_start"))
def test_a_warm_start_learns_a_target_that_was_constant(estimator):
    X, y = make_data(estimator)
    Y = np.c_[y, 1000 * y]
    model = fit(estimator, X, Y * [1, 0], warm_start=True, learning_rate=0.03)
    assert model.set_params(max_epochs=60).fit(X, Y).score(X, Y) > 0.8


# Repeated rows


def has_graph(estimator):
    has_neighbors = getattr(estimator, "n_neighbors", 0) > 0
    views = getattr(estimator, "augmentation", None)
    uses_them = views is None or (views == "auto" and estimator.input_shape is None)
    return has_neighbors and uses_them and estimator.encoder != "linear"


@over(EVERY_MODE, has_graph)
def test_copies_of_the_rows_give_the_fit_without_them(estimator):
    X, _ = make_data(estimator)
    X += np.random.default_rng(0).random(X.shape)
    clean, copied = (fit(estimator, A, None) for A in (X, np.tile(X, (4, 1))))
    assert_same(outputs(copied, X), outputs(clean, X), 1e-3)
    assert clean.score(np.tile(X, (4, 1))) == pytest.approx(clean.score(X))


# A loss that explodes


@pytest.mark.parametrize(
    "estimator",
    [
        rep.KernelVICRegEmbedder(kernel=None),
        rep.KernelVICRegEmbedder(kernel="linear"),
        rep.PMHRobustClassifier(),
        rep.PMHRobustRegressor(),
    ],
)
def test_a_loss_that_explodes_names_the_learning_rate(estimator):
    with pytest.warns(ConvergenceWarning, match="exploded.*learning_rate"):
        fit(estimator, *make_data(estimator), learning_rate=30.0)


def test_a_bounded_loss_that_ends_far_above_its_start_does_too():
    model = rep.DDCLClusterer(10, learning_rate=10.0, max_epochs=10, random_state=0)
    with pytest.warns(ConvergenceWarning, match="exploded.*learning_rate"):
        model.fit(load_digits().data[:400])


@over(EVERY_MODE, trains_network)
def test_ordinary_training_is_not_called_an_explosion(estimator):
    settings = {"strength": 1e4} if hasattr(estimator, "strength") else {}
    _, said = said_by(fit, estimator, *make_data(estimator), **settings)
    assert "exploded" not in said


# Wide sparse rows


@over(
    {
        "PMH": rep.PMHRobustClassifier(),
        "plain": rep.PMHRobustRegressor(strength=0),
        "linear": rep.PMHRobustClassifier(encoder="linear"),
        "sum": rep.PMHRobustClassifier(["D2", "D4"]),
        "layers": rep.PMHRobustClassifier(rep.D4DomainShift(per_layer=True)),
        "Deep LDA": rep.DeepLDATransformer(encoder="mlp"),
    }
)
def test_wide_sparse_rows_stay_sparse_and_give_the_dense_fit(estimator, monkeypatch):
    X, y = make_data(estimator)
    noise = np.random.default_rng(0).poisson(0.03, (len(X), 2500))
    X = np.c_[X, noise]
    expected = outputs(fit(estimator, X, y, learning_rate=1e-3), X)
    monkeypatch.setattr(rep._core.Rows, "__getitem__", None)
    model = fit(estimator, sparse.csr_array(X), y, learning_rate=1e-3)
    monkeypatch.setattr(rep._core.Preprocessor, "__call__", None)
    assert_same(outputs(model, sparse.csr_array(X)), expected, 5e-3)
