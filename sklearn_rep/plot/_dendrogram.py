"""The tree in which clusters merge."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from ._base import get_axes, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_LEVEL_NAMES = 20  # more are turned upright


class DendrogramDisplay:
    """The merges of a clusterer's ``linkage_``, with a line where the tree is cut.

    Clusters that merge below the line share a colour. At the default height of 1,
    those are the ones that ``n_clusters="auto"`` would join.

    Parameters
    ----------
    linkage : ndarray of shape (n_clusters - 1, 4)
        The merges of at least two clusters, in scipy's format.
    names : sequence of str, default=None
        A name for each cluster; its number by default.

    Attributes
    ----------
    leaves_ : list of int
        The clusters, from left to right.
    line_ : matplotlib.lines.Line2D
        The cut.
    ax_ : matplotlib.axes.Axes
        The axes drawn on.
    figure_ : matplotlib.figure.Figure
        The figure that holds them.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_rep import DDCLClusterer
    >>> from sklearn_rep.plot import DendrogramDisplay
    >>> model = DDCLClusterer(n_clusters=3, random_state=0).fit(load_iris().data)
    >>> sorted(DendrogramDisplay.from_estimator(model).leaves_)
    [0, 1, 2]
    """

    def __init__(self, linkage: np.ndarray, *, names: Any = None) -> None:
        self.linkage = linkage
        self.names = names

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        *,
        names: Any = None,
        height: float = 1.0,
        ax: "Axes | None" = None,
    ) -> Self:
        """Draw the tree of a fitted clusterer.

        Parameters
        ----------
        estimator : DDCLClusterer or Pipeline
            A fitted clusterer, or a pipeline that ends in one.
        names : sequence of str, default=None
            A name for each cluster; its number by default.
        height : float, default=1.0
            Where the tree is cut.
        ax : matplotlib.axes.Axes, default=None
            The axes to draw on; those of a new figure by default.

        Returns
        -------
        display : DendrogramDisplay
            The display, drawn.
        """
        check_is_fitted(estimator)
        last = estimator[-1] if isinstance(estimator, Pipeline) else estimator
        return cls(last.linkage_, names=names).plot(ax, height=height)

    def plot(self, ax: "Axes | None" = None, *, height: float = 1.0) -> Self:
        """Draw the tree and the cut.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            The axes to draw on; those of a new figure by default.
        height : float, default=1.0
            Where the tree is cut.

        Returns
        -------
        display : DendrogramDisplay
            This display.
        """
        from scipy.cluster import hierarchy  # slow to import

        k = len(self.linkage) + 1
        if k < 2:
            raise ValueError("A dendrogram needs at least two clusters; there is one.")
        names = range(k) if self.names is None else self.names
        if len(names) != k:
            raise ValueError(f"names has {len(names)} names; there are {k} clusters.")
        ax = get_axes(ax)
        linkage = np.array(self.linkage, dtype=np.float64)
        tree = hierarchy.dendrogram(
            linkage,
            ax=ax,
            labels=[literal(name) for name in names],
            color_threshold=height,
            above_threshold_color="0.4",
            leaf_rotation=0 if k <= _MAX_LEVEL_NAMES else 90,
        )
        self.leaves_ = tree["leaves"]
        self.line_ = ax.axhline(height, color="0.6", linestyle="--", linewidth=1)
        top = 1.05 * max(height, linkage[:, 2].max())
        ax.set(xlabel="Cluster", ylabel="Separation", ylim=(0, top))
        self.ax_ = ax
        self.figure_ = ax.figure
        return self
