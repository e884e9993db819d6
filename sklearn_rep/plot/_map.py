"""A parameter of many separately fitted curves, as an image."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from ._base import get_axes, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The colours span these percentiles, so that a few odd pixels do not take them all.
_COLOUR_RANGE = (1, 99)


class ParameterMapDisplay:
    """An image of one value for each curve. Curves that did not converge are grey.

    Parameters
    ----------
    values : ndarray of shape (height, width)
        The values, with NaN where there is none.
    label : str, default=""
        The text beside the colour bar.

    Attributes
    ----------
    image_ : matplotlib.image.AxesImage
        The map. Its colours span the middle 98% of the values.
    ax_ : matplotlib.axes.Axes
        The axes drawn on.
    figure_ : matplotlib.figure.Figure
        The figure that holds them.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_rep import CRVarProRegressor
    >>> from sklearn_rep.plot import ParameterMapDisplay
    >>> from sklearn_rep.varpro import Exponentials
    >>> X = np.linspace(0, 10, 30)[:, None]
    >>> Y = np.exp(-X / [1, 2, 3, 4])
    >>> model = CRVarProRegressor(Exponentials(), share_theta=False).fit(X, Y)
    >>> ParameterMapDisplay.from_estimator(model, (2, 2)).values.round(3)
    array([[1., 2.],
           [3., 4.]])
    """

    def __init__(self, values: np.ndarray, label: str = "") -> None:
        self.values = values
        self.label = label

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        shape: Sequence[int],
        *,
        parameter: str | None = None,
        ax: "Axes | None" = None,
    ) -> Self:
        """Draw one parameter of a fitted :class:`~sklearn_rep.CRVarProRegressor`.

        Parameters
        ----------
        estimator : CRVarProRegressor
            Fitted with ``share_theta=False``.
        shape : (height, width)
            The columns of y are the pixels of this image, row by row.
        parameter : str, default=None
            A name from the estimator's ``summary()``, such as "lifetime[1]", "area[0]"
            or "reduced_chi2". By default the first.
        ax : matplotlib.axes.Axes, default=None
            The axes to draw on; those of a new figure by default.

        Returns
        -------
        display : ParameterMapDisplay
            The display, drawn.
        """
        check_is_fitted(estimator)
        if getattr(estimator, "_is_shared_", True):
            raise ValueError(
                "A map needs a CRVarProRegressor fitted on the columns of a 2-D y, "
                "with share_theta=False."
            )
        is_good = estimator._of_curves("converged_")
        n_curves = len(is_good)
        if np.shape(shape) != (2,) or np.prod(shape) != n_curves:
            raise ValueError(
                f"shape must be a height and a width with the product {n_curves}, the "
                f"number of curves; got {shape}."
            )
        maps = estimator._maps()
        name = next(iter(maps)) if parameter is None else parameter
        if name not in maps:
            raise ValueError(f"parameter must be one of {list(maps)}; got {name!r}.")
        values = np.where(is_good, maps[name][0], np.nan)
        return cls(values.reshape(shape), name).plot(ax)

    def plot(self, ax: "Axes | None" = None) -> Self:
        """Draw the map, with a colour bar.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            The axes to draw on; those of a new figure by default.

        Returns
        -------
        display : ParameterMapDisplay
            This display.
        """
        ax = get_axes(ax)
        self.image_ = ax.imshow(self.values, interpolation="nearest")
        if len(known := self.values[np.isfinite(self.values)]):
            self.image_.set_clim(*np.percentile(known, _COLOUR_RANGE))
        ax.set(facecolor="0.8", xticks=[], yticks=[])
        ax.figure.colorbar(self.image_, ax=ax, label=literal(self.label))
        self.ax_ = ax
        self.figure_ = ax.figure
        return self
