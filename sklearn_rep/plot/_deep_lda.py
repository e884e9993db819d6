"""The path of a gated discriminant, from all features to one."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted

from ._base import column_names, get_axes, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class SelectionPathDisplay:
    """The importance of the last remaining features along the selection path.

    Parameters
    ----------
    path : dict
        The ``path_`` of a :class:`~sklearn_rep.DeepLDATransformer`.
    feature_names : sequence of str
        The name of every column.
    n_selected : int
        The number of features at the chosen point.
    n_curves : int, default=10
        The number of features to draw.

    Attributes
    ----------
    lines_ : list of matplotlib.lines.Line2D
        The curves, starting with the feature that lasts longest.
    accuracy_line_ : matplotlib.lines.Line2D
        The accuracy of inner cross-validation, on a second vertical axis.
    ax_ : matplotlib.axes.Axes
        The axes drawn on.
    figure_ : matplotlib.figure.Figure
        The figure that holds them.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn_rep import DeepLDATransformer
    >>> from sklearn_rep.plot import SelectionPathDisplay
    >>> X, y = load_wine(return_X_y=True, as_frame=True)
    >>> model = DeepLDATransformer(random_state=0).fit(X, y)
    >>> len(SelectionPathDisplay.from_estimator(model, n_curves=5).lines_)
    5
    """

    def __init__(
        self,
        path: Mapping[str, Any],
        feature_names: Sequence[str],
        n_selected: int,
        n_curves: int = 10,
    ) -> None:
        self.path = path
        self.feature_names = feature_names
        self.n_selected = n_selected
        self.n_curves = n_curves

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        *,
        feature_names: Sequence[str] | None = None,
        n_curves: int = 10,
        ax: "Axes | None" = None,
    ) -> Self:
        """Draw the path of a fitted estimator.

        Parameters
        ----------
        estimator : DeepLDATransformer
            Fitted with ``encoder="gated"``.
        feature_names : sequence of str, default=None
            The name of every column; by default those seen in ``fit``, or x0, x1, ...
        n_curves : int, default=10
            The number of features to draw.
        ax : matplotlib.axes.Axes, default=None
            The axes to draw on; those of a new figure by default.

        Returns
        -------
        display : SelectionPathDisplay
            The display, drawn.
        """
        check_is_fitted(estimator)
        if not hasattr(estimator, "path_"):
            raise ValueError(
                "Only a DeepLDATransformer with encoder='gated' has a path to draw. "
                "The result of get_panel has none."
            )
        path = estimator.path_
        names = column_names(estimator, feature_names)
        support = estimator.get_support()  # in the path, a group counts as one
        is_within = [support[kept].all() for kept in path["features"]]
        n_selected = path["n_features"][is_within.index(True)]
        return cls(path, names, int(n_selected), n_curves).plot(ax)

    def plot(self, ax: "Axes | None" = None) -> Self:
        """Draw the path.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            The axes to draw on; those of a new figure by default.

        Returns
        -------
        display : SelectionPathDisplay
            This display.
        """
        check_scalar(self.n_curves, "n_curves", Integral, min_val=1)
        ax = get_axes(ax)
        sizes = self.path["n_features"]
        points = list(zip(self.path["features"], self.path["importances"], strict=True))
        survivors = np.concatenate(self.path["features"][::-1])
        shown = list(dict.fromkeys(survivors.tolist()))[: self.n_curves]
        self.lines_ = []
        for feature in shown:
            curve = [shares[kept == feature].sum() or np.nan for kept, shares in points]
            self.lines_ += ax.plot(sizes, curve, marker="." if len(sizes) < 20 else "")
        chosen = ax.axvline(self.n_selected, color="black", linestyle=":")
        ax.set(xscale="log", yscale="log", xlabel="Features kept", ylabel="Importance")
        ax.xaxis.set_inverted(True)
        ax.xaxis.set_major_formatter("{x:,.0f}")

        right = ax.twinx()
        (self.accuracy_line_,) = right.plot(sizes, self.path["accuracy"], "k--")
        right.set(ylabel="Accuracy of inner cross-validation", ylim=(-0.05, 1.05))
        names = [literal(self.feature_names[feature]) for feature in shown]
        right.legend(
            [*self.lines_, self.accuracy_line_, chosen],
            [*names, "accuracy", f"chosen: {self.n_selected:,}"],
            loc="lower right",
            ncols=2,
            fontsize="small",
        )
        self.ax_ = ax
        self.figure_ = ax.figure
        return self
