"""An embedding with its clusters and prototypes."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from ._base import get_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_FITTED_ROWS = 5000
_MAX_NUMBERED = 50


class ClusterDisplay:
    """Rows in an embedding, coloured by cluster, with the numbered prototypes.

    An embedding of more than two columns is projected on its first two principal
    axes, where clusters that are far apart may overlap. Fit with ``n_components=2``
    to see distances as the model does.

    Parameters
    ----------
    embedding : ndarray of shape (n_samples, n_components)
        The rows.
    labels : ndarray of shape (n_samples,)
        The index of each row's prototype.
    prototypes : ndarray of shape (n_clusters, n_components)
        The prototypes, in the same space.

    Attributes
    ----------
    scatter_ : matplotlib.collections.PathCollection
        The rows.
    prototypes_ : matplotlib.collections.PathCollection
        The prototypes.
    texts_ : list of matplotlib.text.Text
        The clusters' numbers; none for more than 50 clusters.
    ax_ : matplotlib.axes.Axes
        The axes drawn on.
    figure_ : matplotlib.figure.Figure
        The figure that holds them.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_rep import DDCLClusterer
    >>> from sklearn_rep.plot import ClusterDisplay
    >>> X = load_iris().data
    >>> model = DDCLClusterer(n_clusters=3, random_state=0).fit(X)
    >>> [text.get_text() for text in ClusterDisplay.from_estimator(model, X).texts_]
    ['0', '1', '2']
    """

    def __init__(
        self, embedding: np.ndarray, labels: np.ndarray, prototypes: np.ndarray
    ) -> None:
        self.embedding = embedding
        self.labels = labels
        self.prototypes = prototypes

    @classmethod
    def from_estimator(
        cls, estimator: Any, X: Any, *, ax: "Axes | None" = None
    ) -> Self:
        """Draw the rows of X as a fitted clusterer sees them.

        Parameters
        ----------
        estimator : DDCLClusterer or Pipeline
            A fitted clusterer, or a pipeline that ends in one.
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to draw.
        ax : matplotlib.axes.Axes, default=None
            The axes to draw on; those of a new figure by default.

        Returns
        -------
        display : ClusterDisplay
            The display, drawn.
        """
        check_is_fitted(estimator)
        last = estimator[-1] if isinstance(estimator, Pipeline) else estimator
        if not (hasattr(last, "cluster_centers_") and hasattr(last, "get_encoder")):
            raise ValueError(
                f"{type(last).__name__} has no prototypes in an embedding. Pass a "
                "DDCLClusterer, or build ClusterDisplay from arrays."
            )
        embedding = np.asarray(estimator.transform(X))
        return cls(embedding, estimator.predict(X), last.cluster_centers_).plot(ax)

    def plot(self, ax: "Axes | None" = None) -> Self:
        """Draw the rows and the prototypes.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            The axes to draw on; those of a new figure by default.

        Returns
        -------
        display : ClusterDisplay
            This display.
        """
        ax = get_axes(ax)
        rows, prototypes, name = self._in_the_plane()
        k = len(prototypes)
        colours = _colours(k)
        size = float(np.clip(10_000 / len(rows), 2, 25))
        self.scatter_ = ax.scatter(
            rows[:, 0],
            rows[:, 1],
            c=colours[self.labels],
            s=size,
            alpha=0.6,
            linewidths=0,
        )
        numbered = k <= _MAX_NUMBERED
        self.prototypes_ = ax.scatter(
            prototypes[:, 0],
            prototypes[:, 1],
            s=170 if numbered else 20,
            facecolors=[(1, 1, 1, 0.8)],
            edgecolors=colours.tolist(),
            linewidths=1.5,
        )
        self.texts_ = [
            ax.text(x, y, str(j), ha="center", va="center_baseline", size=8)
            for j, (x, y) in enumerate(prototypes if numbered else [])
        ]
        is_line = np.shape(self.embedding)[1] == 1
        ax.set(xlabel=f"{name} 1", ylabel="" if is_line else f"{name} 2")
        self.ax_ = ax
        self.figure_ = ax.figure
        return self

    def _in_the_plane(self) -> tuple[np.ndarray, np.ndarray, str]:
        """Return two coordinates of the rows and of the prototypes, and their name."""
        rows = np.asarray(self.embedding)
        prototypes = np.asarray(self.prototypes)
        if rows.shape[1] <= 2:
            plane = np.eye(rows.shape[1], 2)
            return rows @ plane, prototypes @ plane, "Component"
        centre = rows.mean(axis=0)
        some = rows[:: -(-len(rows) // _MAX_FITTED_ROWS)] - centre
        # A row of zeros changes no axis, and gives a single row a second one.
        some = np.vstack([some, np.zeros_like(centre)])
        plane = np.linalg.svd(some, full_matrices=False)[2][:2].T
        return (rows - centre) @ plane, (prototypes - centre) @ plane, "Principal axis"


def _colours(k: int) -> np.ndarray:
    from matplotlib import colormaps

    if k <= 20:
        return colormaps["tab10" if k <= 10 else "tab20"](np.arange(k))
    return colormaps["turbo"](np.linspace(0, 1, k))
