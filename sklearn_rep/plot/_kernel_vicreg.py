"""The spectrum of an embedding."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.utils import check_array

from ..kernel_vicreg._quality import effective_rank, singular_values
from ._base import get_axes, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_RANK = "effective rank"


class EmbeddingSpectrumDisplay:
    """The share of an embedding's variance along each of its principal axes.

    A steep drop shows collapse: the features use fewer directions than they have
    columns. Axes with no variance at all are left out.

    Parameters
    ----------
    singular_values : ndarray of shape (n_axes,)
        The singular values of the centred embedding, largest first, at any scale.
    name : str, default=None
        The curve's name in the legend.

    Attributes
    ----------
    effective_rank_ : float
        The exponential of the entropy of the normalised singular values.
    line_ : matplotlib.lines.Line2D
        The spectrum.
    rank_line_ : matplotlib.lines.Line2D
        The vertical line at the effective rank.
    ax_ : matplotlib.axes.Axes
        The axes drawn on.
    figure_ : matplotlib.figure.Figure
        The figure that holds them.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_rep import KernelVICRegEmbedder
    >>> from sklearn_rep.plot import EmbeddingSpectrumDisplay
    >>> X, _ = load_iris(return_X_y=True)
    >>> embedder = KernelVICRegEmbedder(8, max_epochs=5, random_state=0).fit(X)
    >>> EmbeddingSpectrumDisplay.from_estimator(embedder, X).singular_values.shape
    (8,)
    """

    def __init__(self, singular_values: np.ndarray, *, name: str | None = None) -> None:
        self.singular_values = singular_values
        self.name = name

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        *,
        name: str | None = None,
        ax: "Axes | None" = None,
    ) -> Self:
        """Draw the spectrum of ``estimator.transform(X)``.

        Parameters
        ----------
        estimator : transformer
            Any fitted transformer with a dense output, or a Pipeline that ends in one.
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to embed, at least two. A few thousand are enough.
        name : str, default=None
            The curve's name in the legend; the estimator's class by default.
        ax : matplotlib.axes.Axes, default=None
            The axes to draw on, which may hold other spectra; those of a new figure by
            default.

        Returns
        -------
        display : EmbeddingSpectrumDisplay
            The display, drawn.
        """
        embedding = check_array(estimator.transform(X), ensure_min_samples=2)
        name = type(estimator).__name__ if name is None else name
        return cls(singular_values(embedding), name=name).plot(ax)

    def plot(self, ax: "Axes | None" = None) -> Self:
        """Draw the spectrum.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            The axes to draw on; those of a new figure by default.

        Returns
        -------
        display : EmbeddingSpectrumDisplay
            This display.
        """
        ax = get_axes(ax)
        values = np.asarray(self.singular_values, dtype=np.float64)
        self.effective_rank_ = effective_rank(values)
        variances = values[values > 0] ** 2
        label = f"{_RANK} {self.effective_rank_:.1f}"
        if self.name is not None:
            label = f"{literal(self.name)}: {label}"
        positions = np.arange(1, len(variances) + 1)
        (self.line_,) = ax.plot(
            positions, variances / variances.sum(), marker=".", label=label
        )
        self.rank_line_ = ax.axvline(
            self.effective_rank_, color=self.line_.get_color(), linestyle=":"
        )
        ax.set(xlabel="Principal axis", ylabel="Share of the variance")
        if len(variances):
            ax.set_yscale("log")
        if ax.get_xscale() == "linear":
            ax.locator_params(axis="x", integer=True)
        spectra = [line for line in ax.lines if _RANK in str(line.get_label())]
        ax.legend(spectra, [str(line.get_label()) for line in spectra])
        self.ax_ = ax
        self.figure_ = ax.figure
        return self
