import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn.datasets import load_iris

from sklearn_rep import DeepLDATransformer
from sklearn_rep.plot import SelectionPathDisplay

NAMES = ["$a_b$", "_hidden", r"$\broken{$", "plain"]


@pytest.fixture(scope="module")
def model():
    X, y = load_iris(return_X_y=True, as_frame=True)
    X = X.set_axis(NAMES, axis=1)
    return DeepLDATransformer(n_features_to_select=2, random_state=0).fit(X, y)


def test_curves_pass_through_the_fitted_importances(model):
    display = SelectionPathDisplay.from_estimator(
        model, n_curves=2, ax=Figure().subplots()
    )
    drawn = [line.get_ydata()[line.get_xdata() == 2][0] for line in display.lines_]
    np.testing.assert_allclose(sorted(drawn), np.sort(model.feature_importances_)[2:])
    assert display.lines_[0].get_ydata()[-1] == pytest.approx(1)
    assert display.accuracy_line_.get_ydata().tolist() == list(model.path_["accuracy"])


def test_column_names_are_drawn_as_typed(model):
    display = SelectionPathDisplay.from_estimator(model, ax=Figure().subplots())
    display.figure_.draw_without_rendering()
    texts = display.accuracy_line_.axes.get_legend().get_texts()
    assert {text.get_text().replace(r"\$", "$") for text in texts[:4]} == set(NAMES)


def test_what_cannot_be_drawn_is_refused(model):
    with pytest.raises(ValueError, match="1 names; X has 4"):
        SelectionPathDisplay.from_estimator(model, feature_names=["a"])
    dense = DeepLDATransformer(encoder="identity").fit(*load_iris(return_X_y=True))
    with pytest.raises(ValueError, match="encoder='gated'"):
        SelectionPathDisplay.from_estimator(dense)
