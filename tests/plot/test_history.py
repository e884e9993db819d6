import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_array_equal

from sklearn_rep.plot import HistoryDisplay

from ..contract.cases import DEFAULTS, fit, make_data, over


@pytest.fixture
def ax():
    return Figure().subplots()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@over(DEFAULTS, lambda estimator: "verbose" in estimator.get_params(deep=False))
def test_each_term_of_each_estimator_is_a_curve(estimator, ax):
    model = fit(estimator, *make_data(estimator))
    display = HistoryDisplay.from_estimator(model, ax=ax)
    assert display.ax_ is ax
    for name, values in model.history_.items():
        assert_array_equal(display.lines_[name].get_ydata(), values)
    with pytest.raises(ValueError, match="'typo'"):
        HistoryDisplay.from_estimator(model, terms=["typo"], ax=ax)


def test_names_are_drawn_as_typed(ax):
    HistoryDisplay({"$a_{$": np.ones(3), "_b": np.ones(3)}).plot(ax)
    ax.figure.draw_without_rendering()  # read as mathematics, the first would raise
    assert [t.get_text() for t in ax.get_legend().texts] == [r"\$a_{\$", "_b"]


@pytest.mark.parametrize(
    ("values", "scale"), [([3, 1], "linear"), ([1e4, 1], "log"), ([1e4, -1], "symlog")]
)
def test_the_scale_suits_the_range(values, scale, ax):
    assert HistoryDisplay({"loss": np.array(values)}).plot(ax).ax_.get_yscale() == scale
