"""Sigma's spectrum, and PMH's arms side by side."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from ..pmh import D2Isotropic, SigmaTaskEstimator, compare_arms
from ._base import get_axes, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class SigmaSpectrumDisplay:
    """The eigenvalues of a nuisance, and the gap at the rank that was kept.

    For a PMH model that scales each column, they are those of the scaled columns.

    Parameters
    ----------
    spectrum : ndarray of shape (n_eigenvalues,)
        The eigenvalues before truncation, in falling order.
    n_components : int
        How many were kept.

    Attributes
    ----------
    kept_, dropped_ : matplotlib.lines.Line2D
        The positive eigenvalues before and after the cut.
    gap_ : matplotlib.lines.Line2D or None
        The mark of the cut; None if nothing was cut.
    ax_ : matplotlib.axes.Axes
        The axes drawn on.
    figure_ : matplotlib.figure.Figure
        The figure that holds them.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_rep.pmh import GivenSigma
    >>> from sklearn_rep.plot import SigmaSpectrumDisplay
    >>> sigma = GivenSigma(np.diag([8, 4, 1]), n_components=2).fit(np.eye(3))
    >>> SigmaSpectrumDisplay.from_estimator(sigma).gap_.get_label()
    'eigengap 4'
    """

    def __init__(self, spectrum: np.ndarray, n_components: int) -> None:
        self.spectrum = spectrum
        self.n_components = n_components

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: "Axes | None" = None) -> Self:
        """Draw the spectrum of a fitted Sigma.

        Parameters
        ----------
        estimator : estimator
            A fitted `SigmaTaskEstimator`, or a model that has one as ``sigma_``.
        ax : matplotlib.axes.Axes, default=None
            The axes to draw on; those of a new figure by default.

        Returns
        -------
        display : SigmaSpectrumDisplay
            The display, drawn.
        """
        check_is_fitted(estimator)
        sigma = getattr(estimator, "sigma_", estimator)
        if not isinstance(sigma, SigmaTaskEstimator):
            raise ValueError(f"{type(estimator).__name__} has no Sigma to draw.")
        is_white = isinstance(sigma, D2Isotropic)
        rank = len(sigma.spectrum_ if is_white else sigma._axes_)
        return cls(sigma.spectrum_, rank).plot(ax)

    def plot(self, ax: "Axes | None" = None) -> Self:
        """Draw the eigenvalues on a logarithmic scale.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            The axes to draw on; those of a new figure by default.

        Returns
        -------
        display : SigmaSpectrumDisplay
            This display.
        """
        values = np.asarray(self.spectrum)
        rank = self.n_components
        values = values[values > 0]
        if len(values) == 0:
            raise ValueError("Sigma is zero: there is no spectrum to draw.")
        ax = get_axes(ax)
        position = np.arange(1, len(values) + 1)
        (self.kept_,) = ax.semilogy(position[:rank], values[:rank], "o", label="kept")
        (self.dropped_,) = ax.semilogy(position[rank:], values[rank:], ".", c="gray")
        self.gap_ = None
        if 0 < rank < len(values):
            self.dropped_.set_label("cut")
            label = f"eigengap {values[rank - 1] / values[rank]:.3g}"
            self.gap_ = ax.axvline(rank + 0.5, c="C3", ls="--", label=label)
        ax.locator_params(axis="x", integer=True, min_n_ticks=1)
        ax.set(xlabel="Direction", ylabel="Eigenvalue of Sigma")
        ax.legend()
        self.ax_ = ax
        self.figure_ = ax.figure
        return self


class ArmsDisplay:
    """The clean and shifted scores, and the drift, of PMH and its control models.

    Parameters
    ----------
    results : dict or DataFrame
        What :func:`~sklearn_rep.pmh.compare_arms` returned.

    Attributes
    ----------
    bars_ : dict of str to matplotlib.container.BarContainer
        The bars of "score" and of "shifted_score".
    ax_ : matplotlib.axes.Axes
        The axes drawn on.
    figure_ : matplotlib.figure.Figure
        The figure that holds them.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn_rep import D3Augmentation, PMHRobustRegressor
    >>> from sklearn_rep.plot import ArmsDisplay
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = PMHRobustRegressor(D3Augmentation("offset"), encoder="linear")
    >>> tests = X[300:], y[300:], X[300:] + 0.1
    >>> display = ArmsDisplay.from_estimator(model, X[:300], y[:300], *tests)
    >>> len(display.bars_["shifted_score"])
    5
    """

    def __init__(self, results: Mapping[str, Any]) -> None:
        self.results = results

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: Any,
        X_test: Any,
        y_test: Any,
        X_shifted: Any = None,
        y_shifted: Any = None,
        *,
        sample_domain: Any = None,
        sample_group: Any = None,
        n_jobs: int | None = None,
        ax: "Axes | None" = None,
    ) -> Self:
        """Train the five arms with :func:`~sklearn_rep.pmh.compare_arms`; draw them.

        Parameters
        ----------
        estimator : PMHRobustClassifier or PMHRobustRegressor
            The matched arm. It is cloned, and need not be fitted.
        X, y : array-like
            The training rows and their targets.
        X_test, y_test : array-like
            Held-out rows without the nuisance, and their targets.
        X_shifted, y_shifted : array-like, default=None
            Held-out rows under the nuisance, and their targets.
        sample_domain, sample_group : array-like of shape (n_samples,), default=None
            Passed to `fit`.
        n_jobs : int, default=None
            How many arms to train at once.
        ax : matplotlib.axes.Axes, default=None
            The axes to draw on; those of a new figure by default.

        Returns
        -------
        display : ArmsDisplay
            The display, drawn.
        """
        ax = get_axes(ax)  # Without matplotlib, fail before the training.
        results = compare_arms(
            estimator,
            *(X, y, X_test, y_test, X_shifted, y_shifted),
            sample_domain=sample_domain,
            sample_group=sample_group,
            n_jobs=n_jobs,
        )
        return cls(results).plot(ax)

    def plot(self, ax: "Axes | None" = None) -> Self:
        """Draw the bars. An R^2 below -1 is clipped, and labelled with its value.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            The axes to draw on; those of a new figure by default.

        Returns
        -------
        display : ArmsDisplay
            This display.
        """
        ax = get_axes(ax)
        results = self.results
        position = np.arange(len(results["arm"]))
        self.bars_ = {}
        for name, label, side in [
            ("score", "clean", -1),
            ("shifted_score", "shifted", 1),
        ]:
            scores = np.asarray(results[name])
            bars = ax.bar(position + 0.2 * side, scores.clip(min=-1), 0.4, label=label)
            ax.bar_label(bars, [f"{score:.2f}" for score in scores], fontsize="small")
            self.bars_[name] = bars
        arms = zip(results["arm"], results["drift"], strict=True)
        ax.set_xticks(position, [f"{literal(arm)}\ndrift {d:.2g}" for arm, d in arms])
        ax.set_ylabel("Accuracy or R²")
        ax.margins(y=0.2)
        ax.legend(ncols=2, loc="upper right")
        self.ax_ = ax
        self.figure_ = ax.figure
        return self
