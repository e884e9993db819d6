"""A separable fit of one variable."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.utils.validation import check_array, check_is_fitted

from .._core import as_float64, from_tensor
from ._base import get_axes, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_COMPONENTS = 12


def _with_gaps(y: Any) -> Any:
    """Turn masked cells into NaN, which is not drawn."""
    is_masked = np.ma.isMaskedArray(y)
    return y.astype(np.float64).filled(np.nan) if is_masked else from_tensor(y)


def x_values(X: Any) -> np.ndarray:
    """Return a vector of x, or the one column of X."""
    X = check_array(from_tensor(X), accept_sparse=True, ensure_2d=False)
    return as_float64(X if X.ndim == 2 else X[:, None])[:, 0]


class SeparableFitDisplay:
    """A fitted curve with its components and 95% band, above the residuals.

    Parameters
    ----------
    x, y : ndarray of shape (n_samples,)
        The data, in order of x.
    fitted : ndarray of shape (n_samples,)
        The fitted values.
    components : ndarray of shape (n_samples, n_components), default=None
        The curves that add up to the fit, less its intercept and offset.
    std : ndarray of shape (n_samples,), default=None
        The standard errors of the fitted values.
    xlabel, ylabel : str, default="x" and "y"
        The names of the axes.

    Attributes
    ----------
    line_ : matplotlib.lines.Line2D
        The fitted curve.
    component_lines_ : list of matplotlib.lines.Line2D
        The components.
    band_ : matplotlib.collections.PolyCollection or None
        The band of 1.96 standard errors.
    ax_, residual_ax_ : matplotlib.axes.Axes
        The axes of the fit, and those of the residuals below it.
    figure_ : matplotlib.figure.Figure
        The figure that holds them.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_rep import CRVarProRegressor
    >>> from sklearn_rep.plot import SeparableFitDisplay
    >>> from sklearn_rep.varpro import Exponentials
    >>> X = np.linspace(0, 10, 50)[:, None]
    >>> y = np.random.default_rng(0).normal(np.exp(-X[:, 0]), 0.01)
    >>> model = CRVarProRegressor(Exponentials()).fit(X, y)
    >>> len(SeparableFitDisplay.from_estimator(model, X, y).component_lines_)
    1
    """

    def __init__(
        self,
        x: np.ndarray,
        y: np.ndarray,
        fitted: np.ndarray,
        *,
        components: np.ndarray | None = None,
        std: np.ndarray | None = None,
        xlabel: str = "x",
        ylabel: str = "y",
    ) -> None:
        self.x = x
        self.y = y
        self.fitted = fitted
        self.components = components
        self.std = std
        self.xlabel = xlabel
        self.ylabel = ylabel

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: Any,
        *,
        target: int = 0,
        ax: "Axes | None" = None,
    ) -> Self:
        """Draw a fitted :class:`~sklearn_rep.CRVarProRegressor` on data.

        Each column of the basis, times its coefficient, is a component, if there are at
        most 12. The band is drawn if the model has standard errors.

        Parameters
        ----------
        estimator : CRVarProRegressor
            The fitted model.
        X : array-like of shape (n_samples,) or (n_samples, 1)
            The x values.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            The targets, as for `fit`.
        target : int, default=0
            The column of y to draw.
        ax : matplotlib.axes.Axes, default=None
            The axes to draw on; those of a new figure by default.

        Returns
        -------
        display : SeparableFitDisplay
            The display, drawn.
        """
        check_is_fitted(estimator)
        if not hasattr(estimator, "theta_stderr_") or estimator.n_features_in_ != 1:
            raise ValueError(
                "SeparableFitDisplay needs a CRVarProRegressor fitted on one column."
            )
        std = None
        x = x_values(X)
        Y = check_array(_with_gaps(y), ensure_2d=False, ensure_all_finite="allow-nan")
        n_targets = np.size(estimator.intercept_)
        if len(Y) != len(x) or Y.size != len(x) * n_targets:
            shape = len(x), *np.shape(estimator.intercept_)
            raise ValueError(f"y must have the shape {shape}, got {Y.shape}.")
        if not -n_targets <= target < n_targets:
            raise ValueError(f"target={target} is not one of the {n_targets} targets.")
        order = np.argsort(x)

        def column(values: np.ndarray) -> np.ndarray:
            table = values.reshape(len(x), -1)
            return table[order, target % table.shape[1]]

        coef = np.atleast_2d(getattr(estimator, "coef_", []))
        if not estimator._is_shared_:
            estimator = estimator._of_target(target)
        fitted = estimator.predict(X)
        if estimator.theta_stderr_ is not None:
            std = column(estimator.predict(X, return_std=True)[1])
        components = None
        if 0 < coef.shape[1] <= _MAX_COMPONENTS:
            components = np.asarray(estimator.transform(X))[order] * coef[target]
        name = y.columns[target] if hasattr(y, "columns") else getattr(y, "name", None)
        return cls(
            x[order],
            column(Y),
            column(fitted),
            components=components,
            std=std,
            xlabel=getattr(estimator, "feature_names_in_", ["x"])[0],
            ylabel=name or "y",
        ).plot(ax)

    def plot(self, ax: "Axes | None" = None) -> Self:
        """Draw the fit, and the residuals in new axes below it.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            The axes to draw on; those of a new figure by default.

        Returns
        -------
        display : SeparableFitDisplay
            This display.
        """
        ax = get_axes(ax)
        x = self.x
        fitted = self.fitted
        if (cell := ax.get_subplotspec()) is None:
            below = ax.inset_axes((0, -0.34, 1, 0.3), sharex=ax)
        else:
            grid = cell.subgridspec(2, 1, height_ratios=(3, 1))
            ax.set_subplotspec(grid[0])
            below = ax.figure.add_subplot(grid[1], sharex=ax)
        ax.plot(x, self.y, ".", color="0.55", markersize=4, label="Data")
        below.plot(x, self.y - fitted, ".", color="0.55", markersize=4)
        below.axhline(0, color="black", linewidth=1)
        (self.line_,) = ax.plot(x, fitted, color="black", label="Fit", zorder=3)
        self.band_ = None
        if self.std is not None:
            half = 1.96 * self.std
            style: dict[str, Any] = {"color": "tab:red", "alpha": 0.3, "linewidth": 0}
            self.band_ = ax.fill_between(
                x, fitted - half, fitted + half, label="95% band", **style
            )
            below.fill_between(x, -half, half, **style)
        curves: Any = [] if self.components is None else self.components.T
        self.component_lines_ = [
            ax.plot(x, curve, "--", linewidth=1, label=f"Component {j}")[0]
            for j, curve in enumerate(curves)
        ]
        ax.legend(fontsize="small")
        ax.set_ylabel(literal(self.ylabel))
        ax.tick_params(labelbottom=False)
        below.set(xlabel=literal(self.xlabel), ylabel="Residual")
        self.ax_ = ax
        self.residual_ax_ = below
        self.figure_ = ax.figure
        return self
