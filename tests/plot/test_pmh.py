import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge

from sklearn_rep import D2Isotropic, PMHRobustRegressor
from sklearn_rep.plot import ArmsDisplay, SigmaSpectrumDisplay
from sklearn_rep.pmh import GivenSigma

X = np.random.default_rng(0).normal(size=(30, 4))
Y = X.sum(axis=1)


@pytest.fixture
def ax():
    return Figure().subplots()


def test_spectrum_is_split_at_the_gap(ax):
    sigma = GivenSigma(np.diag([9, 6, 2, 0]), n_components=2)
    model = PMHRobustRegressor(sigma, encoder="linear").fit(X, Y)
    display = SigmaSpectrumDisplay.from_estimator(model, ax=ax)
    assert_allclose(display.kept_.get_xydata(), [[1, 9], [2, 6]])
    assert_allclose(display.dropped_.get_xydata(), [[3, 2]])
    assert display.gap_.get_label() == "eigengap 3"


def test_an_isotropic_spectrum_is_flat_and_has_no_gap(ax):
    display = SigmaSpectrumDisplay.from_estimator(D2Isotropic(2).fit(X), ax=ax)
    assert_allclose(display.kept_.get_ydata(), [4] * 4)
    assert display.gap_ is None


@pytest.mark.parametrize("estimator", [Ridge(), D2Isotropic(0)])
def test_nothing_to_draw_is_an_error(ax, estimator):
    with pytest.raises(ValueError, match="to draw"):
        SigmaSpectrumDisplay.from_estimator(estimator.fit(X, Y), ax=ax)


def test_arms_show_their_scores_and_label_a_bar_that_is_cut(ax):
    model = PMHRobustRegressor(np.diag([100, 0, 0, 0]), encoder="linear")
    with pytest.warns(UserWarning, match="simulated shift"):
        results = ArmsDisplay.from_estimator(model, X, Y, X, Y, ax=ax).results
    display = ArmsDisplay(pd.DataFrame(results)).plot(Figure().subplots())
    shifted = results["shifted_score"]
    assert shifted[0] < -1
    assert_allclose(display.bars_["shifted_score"].datavalues, shifted.clip(min=-1))
    assert f"{shifted[0]:.2f}" in [text.get_text() for text in display.ax_.texts]
