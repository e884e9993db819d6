"""Batches before and after their correction."""

import inspect
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from .._core import Preprocessor, Random
from ..pmh import batch_report
from ..pmh._diagnostics._report import sampled
from ._base import get_axes, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_NAMED = 20  # A longer legend would hide the rows.


class BatchDisplay:
    """Scatter plots of the batches before and after a correction, with their scores.

    Parameters
    ----------
    report : dict or DataFrame
        What :func:`~sklearn_rep.pmh.batch_report` returned.
    points : ndarray of shape (2, n_points, 2)
        A sample of rows on their first two principal components, before and after.
    batch : ndarray of shape (n_points,)
        The batch of each point, as an index into `names`.
    names : list
        The names of the batches.

    Attributes
    ----------
    scatters_ : list of matplotlib.collections.PathCollection
        The rows before and after.
    ax_ : matplotlib.axes.Axes
        The axes that hold the two panels.
    figure_ : matplotlib.figure.Figure
        The figure that holds them.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_rep import D4DomainShift
    >>> from sklearn_rep.plot import BatchDisplay
    >>> batch = np.repeat([0, 1], 100)
    >>> X = np.random.default_rng(0).normal(size=(200, 5)) + 6 * batch[:, None]
    >>> correction = D4DomainShift(random_state=0).fit(X, sample_domain=batch)
    >>> BatchDisplay.from_estimator(correction, X, batch).report["mixing"].round()
    array([0., 1.])
    """

    def __init__(
        self,
        report: Mapping[str, Any],
        points: np.ndarray,
        batch: np.ndarray,
        names: Sequence[Any],
    ) -> None:
        self.report = report
        self.points = points
        self.batch = batch
        self.names = names

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        sample_domain: Any,
        y: Any = None,
        *,
        ax: "Axes | None" = None,
    ) -> Self:
        """Correct the rows, measure the result and draw it.

        Parameters
        ----------
        estimator : transformer
            A fitted :class:`~sklearn_rep.D4DomainShift`, or any other. Its `transform`
            gets `sample_domain` if it has that argument.
        X, sample_domain, y : array-like
            As for :func:`~sklearn_rep.pmh.batch_report`.
        ax : matplotlib.axes.Axes, default=None
            The axes to draw on; those of a new figure by default.

        Returns
        -------
        display : BatchDisplay
            The display, drawn.
        """
        is_taken = "sample_domain" in inspect.signature(estimator.transform).parameters
        known = {"sample_domain": sample_domain} if is_taken else {}
        corrected = estimator.transform(X, **known)
        return cls.from_corrected(X, corrected, sample_domain, y, ax=ax)

    @classmethod
    def from_corrected(
        cls,
        X: Any,
        X_corrected: Any,
        sample_domain: Any,
        y: Any = None,
        *,
        ax: "Axes | None" = None,
    ) -> Self:
        """Measure and draw rows that are corrected already, by any method.

        Parameters
        ----------
        X, X_corrected, sample_domain, y : array-like
            As for :func:`~sklearn_rep.pmh.batch_report`.
        ax : matplotlib.axes.Axes, default=None
            The axes to draw on; those of a new figure by default.

        Returns
        -------
        display : BatchDisplay
            The display, drawn.
        """
        report = batch_report(X, X_corrected, sample_domain, y)
        stages, batch, _, names = sampled(X, X_corrected, sample_domain)
        points = np.zeros((2, len(batch), 2))
        for found, rows in zip(points, stages, strict=True):
            scores = Preprocessor.fit(rows).with_pca(rows, 2, Random(0))(rows)
            found[:, : scores.shape[1]] = scores
        return cls(report, points, batch, names).plot(ax)

    def plot(self, ax: "Axes | None" = None) -> Self:
        """Draw the two panels. At most 20 batches get a legend.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            The axes to draw on; those of a new figure by default.

        Returns
        -------
        display : BatchDisplay
            This display.
        """
        ax = get_axes(ax)
        ax.set_axis_off()
        # In the order of the rows, the last batch would cover the others.
        order = np.random.default_rng(0).permutation(len(self.batch))
        n_colors = 10 if len(self.names) <= 10 else _MAX_NAMED
        style: Any = {"cmap": f"tab{n_colors}", "vmin": -0.5, "vmax": n_colors - 0.5}
        self.scatters_ = []
        for i, points in enumerate(self.points):
            panel = ax.inset_axes((0.51 * i, 0.0, 0.49, 0.85), xticks=[], yticks=[])
            codes = self.batch[order] % n_colors
            x, y = points[order].T
            self.scatters_.append(panel.scatter(x, y, s=6, c=codes, **style))
            figures = [
                f"{name.replace('_', ' ')} {self.report[name][i]:.2f}"
                for name in self.report
                if name != "stage"
            ]
            title = str(self.report["stage"][i]).capitalize()
            panel.set_title("\n".join([title, *figures]), fontsize="medium")
        if len(self.names) <= _MAX_NAMED:
            colors = self.scatters_[0].to_rgba(np.arange(len(self.names)))
            handles = [ax.scatter([], [], color=color) for color in colors]
            ax.legend(
                handles,
                [literal(name) for name in self.names],
                loc="upper center",
                bbox_to_anchor=(0.5, 0),
                ncols=5,
                fontsize="small",
            )
        self.ax_ = ax
        self.figure_ = ax.figure
        return self
