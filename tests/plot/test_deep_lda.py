import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn.datasets import load_iris

from sklearn_rep import DeepLDATransformer
from sklearn_rep.plot import MarkerDisplay, SelectionPathDisplay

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
    dense = DeepLDATransformer(encoder="linear").fit(*load_iris(return_X_y=True))
    with pytest.raises(ValueError, match="encoder='gated'"):
        SelectionPathDisplay.from_estimator(dense)


def test_the_chosen_point_counts_groups():
    model = DeepLDATransformer(n_features_to_select=1, feature_groups=[0, 0, 1, 1])
    model.fit(*load_iris(return_X_y=True))
    display = SelectionPathDisplay.from_estimator(model, ax=Figure().subplots())
    assert (display.n_selected, model.get_support().sum()) == (1, 2)


def test_bars_are_the_markers_with_their_frequencies():
    markers = np.array([[1.0, 0, 3, 2], [-1, 0, -3, -2], [0, 0.5, 0, 0]])
    classes = ["a", "none", r"$\broken{$"]
    display = MarkerDisplay(markers, classes, NAMES, [0, 0.25, 1, 0.5], n_markers=2)
    ax = display.plot(Figure().subplots()).ax_
    display.figure_.draw_without_rendering()
    assert [list(bars.datavalues) for bars in display.bars_] == [[3, 2], [], [0.5]]
    assert [text.get_text() for text in ax.texts] == ["100%", "50%", "25%"]
    assert [bar.get_alpha() for bar in ax.patches] == [1, 0.5, 0.25]
    for axis, expected in ((ax, [*NAMES[2:], NAMES[1]]), (ax.child_axes[0], classes)):
        drawn = [text.get_text().replace(r"\$", "$") for text in axis.get_yticklabels()]
        assert drawn == expected


def test_markers_that_cannot_be_drawn_are_refused(model):
    for frequency in ([0.5], [0, 0, 0, 70]):
        with pytest.raises(ValueError, match="share from 0 to 1 for each of 4"):
            MarkerDisplay.from_estimator(model, frequency=frequency)
    network = DeepLDATransformer(encoder="mlp", max_epochs=1, random_state=0)
    with pytest.raises(ValueError, match="linear encoder"):
        MarkerDisplay.from_estimator(network.fit(*load_iris(return_X_y=True)))
