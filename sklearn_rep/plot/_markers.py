"""The features that speak for each class, and how reliably they are selected."""

from collections.abc import Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.utils import check_array, check_scalar
from sklearn.utils.validation import check_is_fitted

from ._base import column_names, get_axes, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# A marker that is never selected again is still this opaque.
_FAINTEST = 0.15


class MarkerDisplay:
    """For each class, bars for the features that raise its probability most.

    Parameters
    ----------
    markers : ndarray of shape (n_classes, n_features)
        The ``markers_`` of a :class:`~sklearn_rep.DeepLDATransformer`.
    classes : sequence
        The name of every class.
    feature_names : sequence of str
        The name of every column.
    frequency : array-like of shape (n_features,), default=None
        From :func:`~sklearn_rep.deep_lda.selection_frequency`. It is written beside
        each bar, and rarely selected features get paler bars.
    n_markers : int, default=3
        The maximum number of bars for a class.

    Attributes
    ----------
    bars_ : list of matplotlib.container.BarContainer
        Each class's bars, the longest first.
    ax_ : matplotlib.axes.Axes
        The axes drawn on.
    figure_ : matplotlib.figure.Figure
        The figure that holds them.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn_rep import DeepLDATransformer
    >>> from sklearn_rep.plot import MarkerDisplay
    >>> X, y = load_wine(return_X_y=True, as_frame=True)
    >>> model = DeepLDATransformer(random_state=0).fit(X, y)
    >>> display = MarkerDisplay.from_estimator(model)
    >>> display.ax_.get_yticklabels()[0].get_text()
    'proline'
    """

    def __init__(
        self,
        markers: np.ndarray,
        classes: Sequence[Any],
        feature_names: Sequence[str],
        frequency: Any = None,
        n_markers: int = 3,
    ) -> None:
        self.markers = markers
        self.classes = classes
        self.feature_names = feature_names
        self.frequency = frequency
        self.n_markers = n_markers

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        *,
        frequency: Any = None,
        feature_names: Sequence[str] | None = None,
        n_markers: int = 3,
        ax: "Axes | None" = None,
    ) -> Self:
        """Draw the markers of a fitted estimator.

        Parameters
        ----------
        estimator : DeepLDATransformer
            Fitted with a linear encoder.
        frequency : array-like of shape (n_features,), default=None
            From :func:`~sklearn_rep.deep_lda.selection_frequency`.
        feature_names : sequence of str, default=None
            The name of every column; by default those seen in ``fit``, or x0, x1, ...
        n_markers : int, default=3
            The maximum number of bars for a class.
        ax : matplotlib.axes.Axes, default=None
            The axes to draw on; those of a new figure by default.

        Returns
        -------
        display : MarkerDisplay
            The display, drawn.
        """
        check_is_fitted(estimator)
        if not hasattr(estimator, "markers_"):
            raise ValueError(
                "Only a DeepLDATransformer with a linear encoder has markers_ to draw. "
                "If it was saved without them, fit it again."
            )
        names = column_names(estimator, feature_names)
        markers = estimator.markers_
        return cls(markers, estimator.classes_, names, frequency, n_markers).plot(ax)

    def plot(self, ax: "Axes | None" = None) -> Self:
        """Draw the bars.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            The axes to draw on; those of a new figure by default.

        Returns
        -------
        display : MarkerDisplay
            This display.
        """
        check_scalar(self.n_markers, "n_markers", Integral, min_val=1)
        frequency = self._checked_frequency()
        ax = get_axes(ax)
        self.bars_ = []
        names: dict[int, str] = {}
        tops = [0]
        for weights in self.markers:
            best = np.argsort(-weights, kind="stable")[: self.n_markers]
            best = best[weights[best] > 0]
            places = tops[-1] + np.arange(len(best))
            bars = ax.barh(places, weights[best])
            for place, column in zip(places, best, strict=True):
                names[int(place)] = literal(self.feature_names[column])
            if frequency is not None:
                ax.bar_label(bars, [f"{f:.0%}" for f in frequency[best]], padding=3)
                for bar, share in zip(bars, frequency[best], strict=True):
                    bar.set_alpha(max(share, _FAINTEST))
            self.bars_.append(bars)
            tops.append(tops[-1] + len(best) + 1)
        ax.set_yticks(list(names), list(names.values()))
        ax.set(xlabel="Log probability per standard deviation", ylim=(tops[-1] - 1, -1))
        ax.margins(x=0.15)
        middles = np.add(tops[:-1], tops[1:]) / 2 - 1
        ax.secondary_yaxis("right").set_ticks(
            middles, [literal(c) for c in self.classes]
        )
        self.ax_ = ax
        self.figure_ = ax.figure
        return self

    def _checked_frequency(self) -> np.ndarray | None:
        if self.frequency is None:
            return None
        frequency = check_array(self.frequency, ensure_2d=False, input_name="frequency")
        n_features = self.markers.shape[1]
        if frequency.shape != (n_features,) or (abs(frequency - 0.5) > 0.5).any():
            raise ValueError(
                f"frequency needs a share from 0 to 1 for each of {n_features} columns."
            )
        return frequency.astype(np.float64)
