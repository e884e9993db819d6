import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

from sklearn_rep import CRVarProRegressor
from sklearn_rep.plot import KineticsDisplay, ParameterMapDisplay, SeparableFitDisplay
from sklearn_rep.varpro import Exponentials, Kinetics, Polynomial, Trend


@pytest.fixture(scope="module")
def curves():
    rng = np.random.default_rng(0)
    x = rng.permutation(np.linspace(0, 10, 40))[:, None]
    Y = rng.normal(np.exp(-x / [0.5, 3]) @ [[1, 3], [2, 1]], 0.01)
    return pd.DataFrame({"$a_b$": x[:, 0]}), pd.DataFrame(Y, columns=["u", "$v^$"])


def test_draws_the_chosen_target_with_components_band_and_residuals(curves):
    X, Y = curves
    model = CRVarProRegressor(Exponentials(2), [0.4, 4]).fit(X, Y)
    shown = SeparableFitDisplay.from_estimator(
        model, X, Y, target=1, ax=Figure().subplots()
    )
    order = np.argsort(X.to_numpy()[:, 0])
    fitted, std = (part[order, 1] for part in model.predict(X, return_std=True))

    assert_allclose(shown.line_.get_ydata(), fitted)
    parts = sum(line.get_ydata() for line in shown.component_lines_)
    assert_allclose(parts + model.intercept_[1], fitted)
    assert_allclose(
        shown.residual_ax_.lines[0].get_ydata(), Y.to_numpy()[order, 1] - fitted
    )
    assert_allclose(
        shown.band_.get_paths()[0].vertices[:, 1].max(), max(fitted + 1.96 * std)
    )
    assert shown.residual_ax_.get_xlabel() == r"\$a_b\$"
    shown.figure_.draw_without_rendering()  # "$v^$" would fail as mathematics


def test_network_has_no_band_and_no_components(curves):
    X, Y = curves
    model = CRVarProRegressor(alpha=0.1, random_state=0).fit(X, Y["u"])
    shown = SeparableFitDisplay.from_estimator(model, X, Y["u"], ax=Figure().subplots())
    assert shown.band_ is None
    assert shown.component_lines_ == []


def test_refuses_what_it_cannot_draw(curves):
    X, Y = curves
    model = CRVarProRegressor(Exponentials(2), [0.4, 4]).fit(X, Y)
    with pytest.raises(ValueError, match="target=2"):
        SeparableFitDisplay.from_estimator(model, X, Y, target=2)
    with pytest.raises(ValueError, match="y must have the shape"):
        SeparableFitDisplay.from_estimator(model, X, Y["u"])
    wide = CRVarProRegressor(alpha=1.0, max_iter=0).fit(Y, Y["u"])
    with pytest.raises(ValueError, match="one column"):
        SeparableFitDisplay.from_estimator(wide, Y, Y["u"])


def test_a_curve_with_its_own_theta_is_drawn_and_mapped(curves):
    X, Y = curves
    Y = np.c_[Y, np.zeros(40), Y.iloc[:, 0]]
    model = CRVarProRegressor(Exponentials(2), share_theta=False)
    with pytest.warns(UserWarning, match="1 of 4 curves"):
        model.fit(X, Y)
    shown = SeparableFitDisplay.from_estimator(
        model, X, Y, target=-3, ax=Figure().subplots()
    )
    order = np.argsort(X.to_numpy()[:, 0])
    assert_allclose(shown.line_.get_ydata(), model.predict(X)[order, 1])
    assert len(shown.component_lines_) == 2

    shown = ParameterMapDisplay.from_estimator(
        model, (2, 2), parameter="lifetime[1]", ax=Figure().subplots()
    )
    expected = np.where([1, 1, 0, 1], model.theta_[:, 1], np.nan).reshape(2, 2)
    assert_allclose(shown.image_.get_array().filled(np.nan), expected)
    with pytest.raises(ValueError, match="product 4"):
        ParameterMapDisplay.from_estimator(model, (2, 3))
    with pytest.raises(ValueError, match="mean by intensity"):
        ParameterMapDisplay.from_estimator(model, (2, 2), parameter="tau")
    with pytest.raises(ValueError, match="share_theta=False"):
        ParameterMapDisplay.from_estimator(
            CRVarProRegressor(Exponentials(2)).fit(X, Y), (2, 2)
        )


@pytest.mark.parametrize("tied", [None, {"rate[1]": Trend([0, 1])}])
def test_draws_the_amounts_and_the_spectra_of_a_scheme(curves, tied):
    X, Y = curves
    basis = Polynomial() + Kinetics(["_A -> $B^$", "$B^$ ->"])
    model = CRVarProRegressor(basis, tied=tied).fit(X, Y)
    shown = KineticsDisplay.from_estimator(
        model, X, wavelengths=[600, 500], target=1, ax=Figure().subplots()
    )
    times, first = shown.amount_lines_[0].get_data()
    assert_allclose(times, np.sort(X.to_numpy()[:, 0]))
    assert_allclose(first, np.exp(-model.params_["rate[0]"] * times))
    assert_allclose(
        shown.spectrum_lines_[1].get_data(), [[500, 600], model.coef_[::-1, 2]]
    )
    top = shown.spectra_ax_.collections[1].get_paths()[0].vertices[:, 1].max()
    assert_allclose(top, max(model.coef_[:, 2] + 1.96 * model.coef_stderr_[:, 2]))
    texts = [text.get_text() for text in shown.ax_.get_legend().get_texts()]
    assert texts == ["_A", r"\$B^\$"]
    shown.figure_.draw_without_rendering()
    with pytest.raises(ValueError, match="each of the 2 targets"):
        KineticsDisplay.from_estimator(model, X, wavelengths=[1, 2, 3])
    with pytest.raises(ValueError, match="with Kinetics in its basis"):
        KineticsDisplay.from_estimator(CRVarProRegressor(Exponentials()).fit(X, Y), X)


def test_draws_a_partly_shared_fit_of_a_vector_of_x(curves):
    x, Y = curves[0].to_numpy()[:, 0], curves[1].to_numpy()
    model = CRVarProRegressor(Exponentials(2), share_theta=["lifetime[1]"]).fit(x, Y)
    shown = SeparableFitDisplay.from_estimator(
        model, x, Y, target=1, ax=Figure().subplots()
    )
    assert_allclose(shown.std, model.predict(np.sort(x), return_std=True)[1][:, 1])
    image = ParameterMapDisplay.from_estimator(model, (1, 2), ax=Figure().subplots())
    assert_allclose(image.values[0], model.params_["lifetime[0]"])
