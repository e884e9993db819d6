"""The species of a fitted kinetic scheme."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.utils.validation import check_array, check_is_fitted

from .._core import from_tensor
from ._base import get_axes, literal
from ._varpro import x_values

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class KineticsDisplay:
    """The amount of each species over time, beside its spectrum with a 95% band.

    Parameters
    ----------
    species : list of str
        Their names.
    times : ndarray of shape (n_samples,)
        The times, in increasing order.
    amounts : ndarray of shape (n_samples, n_species)
        The amounts at those times.
    wavelengths : ndarray of shape (n_targets,)
        The targets' positions on the spectral axis, in increasing order.
    spectra : ndarray of shape (n_targets, n_species)
        The signal of a unit amount of each species.
    std : ndarray of shape (n_targets, n_species), default=None
        The standard errors of the spectra.
    xlabel, spectral_label : str, default="Time" and "Wavelength"
        The names of the two horizontal axes.

    Attributes
    ----------
    amount_lines_, spectrum_lines_ : list of matplotlib.lines.Line2D
        A line of each kind for each species.
    ax_, spectra_ax_ : matplotlib.axes.Axes
        The axes of the amounts, and those of the spectra beside them.
    figure_ : matplotlib.figure.Figure
        The figure that holds them.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_rep import CRVarProRegressor
    >>> from sklearn_rep.plot import KineticsDisplay
    >>> from sklearn_rep.varpro import Kinetics
    >>> x = np.linspace(0, 10, 50)
    >>> Y = np.exp(-x[:, None] * [2, 0.5]) @ [[1, -1, 0], [1, 2, 3]]
    >>> model = CRVarProRegressor(Kinetics(["A -> B", "B ->"])).fit(x, Y)
    >>> KineticsDisplay.from_estimator(model, x).species
    ['A', 'B']
    """

    def __init__(
        self,
        species: list[str],
        times: np.ndarray,
        amounts: np.ndarray,
        wavelengths: np.ndarray,
        spectra: np.ndarray,
        *,
        std: np.ndarray | None = None,
        xlabel: str = "Time",
        spectral_label: str = "Wavelength",
    ) -> None:
        self.species = species
        self.times = times
        self.amounts = amounts
        self.wavelengths = wavelengths
        self.spectra = spectra
        self.std = std
        self.xlabel = xlabel
        self.spectral_label = spectral_label

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        *,
        wavelengths: Any = None,
        target: int = 0,
        ax: "Axes | None" = None,
    ) -> Self:
        """Draw the :class:`~sklearn_rep.varpro.Kinetics` in a fitted model's basis.

        Parameters
        ----------
        estimator : CRVarProRegressor
            The fitted model.
        X : array-like of shape (n_samples,) or (n_samples, 1)
            The times at which to draw the amounts.
        wavelengths : array-like of shape (n_targets,), default=None
            The place of each column of y on the spectral axis; by default its number.
        target : int, default=0
            The target whose amounts are drawn, if the targets differ in theta.
        ax : matplotlib.axes.Axes, default=None
            The axes to divide between the two; those of a new figure by default.

        Returns
        -------
        display : KineticsDisplay
            The display, drawn.
        """
        check_is_fitted(estimator)
        species = estimator._species() if hasattr(estimator, "_species") else []
        if not species:
            raise ValueError(
                "KineticsDisplay needs a CRVarProRegressor with Kinetics in its basis."
            )
        columns, names = map(list, zip(*species, strict=True))
        spectra = np.atleast_2d(estimator.coef_)[:, columns]
        places = np.arange(len(spectra)) if wavelengths is None else wavelengths
        places = check_array(from_tensor(places), ensure_2d=False)
        if places.shape != (len(spectra),):
            raise ValueError(
                f"wavelengths needs a value for each of the {len(spectra)} targets; "
                f"got the shape {places.shape}."
            )
        if not -len(spectra) <= target < len(spectra):
            raise ValueError(
                f"target={target} is not one of the {len(spectra)} targets."
            )
        one = estimator if estimator._is_shared_ else estimator._of_target(target)
        amounts = np.asarray(one.transform(X))[:, columns]
        times = x_values(X)
        rows, targets, std = times.argsort(), places.argsort(), estimator.coef_stderr_
        return cls(
            names,
            times[rows],
            amounts[rows],
            places[targets],
            spectra[targets],
            std=None if std is None else np.atleast_2d(std)[targets][:, columns],
            xlabel=getattr(estimator, "feature_names_in_", ["Time"])[0],
            spectral_label="Target" if wavelengths is None else "Wavelength",
        ).plot(ax)

    def plot(self, ax: "Axes | None" = None) -> Self:
        """Draw the amounts, and the spectra in new axes beside them.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            The axes to divide between the two; those of a new figure by default.

        Returns
        -------
        display : KineticsDisplay
            This display.
        """
        ax = get_axes(ax)
        if (cell := ax.get_subplotspec()) is None:
            beside = ax.inset_axes((1.2, 0, 1, 1))
        else:
            grid = cell.subgridspec(1, 2)
            ax.set_subplotspec(grid[0])
            beside = ax.figure.add_subplot(grid[1])
        self.amount_lines_ = ax.plot(self.times, self.amounts)
        self.spectrum_lines_ = []
        for j, line in enumerate(self.amount_lines_):
            spectrum, color = self.spectra[:, j], line.get_color()
            self.spectrum_lines_ += beside.plot(
                self.wavelengths, spectrum, ".-", color=color, markersize=3
            )
            if self.std is not None:
                low, high = spectrum + 1.96 * np.outer([-1, 1], self.std[:, j])
                beside.fill_between(
                    self.wavelengths, low, high, color=color, alpha=0.3, linewidth=0
                )
        ax.legend(self.amount_lines_, map(literal, self.species), fontsize="small")
        ax.set(xlabel=literal(self.xlabel), ylabel="Amount")
        beside.set(xlabel=literal(self.spectral_label), ylabel="Species spectrum")
        self.ax_ = ax
        self.spectra_ax_ = beside
        self.figure_ = ax.figure
        return self
