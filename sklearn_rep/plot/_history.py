"""The training history of any estimator."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from ._base import get_axes, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class HistoryDisplay:
    """The loss and its terms over the course of training.

    Parameters
    ----------
    history : dict of str to ndarray of shape (n_iterations,)
        The curves to draw, as in an estimator's ``history_``.

    Attributes
    ----------
    lines_ : dict of str to matplotlib.lines.Line2D
        The curve of each term.
    ax_ : matplotlib.axes.Axes
        The axes drawn on.
    figure_ : matplotlib.figure.Figure
        The figure that holds them.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_rep import PMHRobustClassifier
    >>> from sklearn_rep.plot import HistoryDisplay
    >>> model = PMHRobustClassifier(max_epochs=20).fit(*load_iris(return_X_y=True))
    >>> list(HistoryDisplay.from_estimator(model, terms=["loss"]).lines_)
    ['loss']
    """

    def __init__(self, history: Mapping[str, np.ndarray]) -> None:
        self.history = history

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        *,
        terms: Sequence[str] | None = None,
        ax: "Axes | None" = None,
    ) -> Self:
        """Draw the ``history_`` of a fitted estimator.

        Parameters
        ----------
        estimator : estimator
            A fitted estimator that iterates.
        terms : list of str, default=None
            The keys of ``history_`` to draw; all of them by default.
        ax : matplotlib.axes.Axes, default=None
            The axes to draw on; those of a new figure by default.

        Returns
        -------
        display : HistoryDisplay
            The display, drawn.
        """
        check_is_fitted(estimator)
        history = getattr(estimator, "history_", None)
        if history is None:
            raise ValueError(f"{type(estimator).__name__} has no history_ to draw.")
        if unknown := set(terms or ()) - set(history):
            raise ValueError(f"terms {sorted(unknown)} are not among {list(history)}.")
        return cls({name: history[name] for name in terms or history}).plot(ax)

    def plot(self, ax: "Axes | None" = None) -> Self:
        """Draw the curves.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            The axes to draw on; those of a new figure by default.

        Returns
        -------
        display : HistoryDisplay
            This display.
        """
        ax = get_axes(ax)
        self.lines_ = {}
        for name, values in self.history.items():
            steps = np.arange(1, len(values) + 1)
            marker = "o" if len(values) == 1 else ""
            (self.lines_[name],) = ax.plot(steps, values, marker=marker)
        values = np.concatenate(list(self.history.values()))
        sizes = np.abs(values[np.isfinite(values) & (values != 0)])
        if len(sizes) and sizes.max() > 100 * sizes.min():
            if np.nanmin(values) > 0:
                ax.set_yscale("log")
            else:
                ax.set_yscale("symlog", linthresh=max(sizes.min(), 1e-5 * sizes.max()))
        ax.legend(list(self.lines_.values()), [literal(name) for name in self.lines_])
        ax.set(xlabel="Epoch or iteration", ylabel="Value")
        self.ax_ = ax
        self.figure_ = ax.figure
        return self
