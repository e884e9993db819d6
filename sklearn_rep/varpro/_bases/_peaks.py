"""Gaussian and Lorentzian peaks."""

import math

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d
from torch import Tensor

from ._components import ComponentBasis, binned, extent, positive, summits

# The ladder of widths. Its rungs need only be near enough for a few steps to refine,
# and a peak wider than a third of the range is hardly told from a background.
_WIDTHS_PER_FOLD = 2  # for each factor of e
_WIDTHS_IN_RANGE = 3
_BINS_PER_WIDTH = 3
# The square of a peak is narrower by the root of 2, which makes it this many bins.
_SQUARED_BINS = 2.1
_N_SUMMITS = 3  # for each width and sign
# Two peaks of this share of a width, this share of it to each side, look like one.
_SPLIT_WIDTH = 0.7
_SPLIT_SHIFT = 0.6
_LEAST_MASS = 1e-3  # keeps a gap in x from scoring as a peak


class _Peaks(ComponentBasis):
    _names = ("center", "width")

    def _candidates(
        self, x: np.ndarray, residual: np.ndarray, found: np.ndarray
    ) -> np.ndarray:
        """Propose the strongest bumps of the residual at each of a ladder of widths."""
        step, span = extent(x)
        least = x.min()
        n_widths = 2 + int(_WIDTHS_PER_FOLD * math.log(span / step + 1))
        proposed = []
        for width in np.geomspace(step, span / _WIDTHS_IN_RANGE, n_widths):
            bins = np.rint((x - least) / (width / _BINS_PER_WIDTH)).astype(np.intp)
            smooth = _smoothed(binned(bins, residual), _BINS_PER_WIDTH)
            mass = _smoothed(np.bincount(bins).astype(float), _SQUARED_BINS)
            for signed in (smooth.clip(min=0), smooth.clip(max=0)):
                power = np.square(signed).sum(axis=0) / (mass + _LEAST_MASS)
                tops = summits(power, _N_SUMMITS)
                proposed += [(least + t * width / _BINS_PER_WIDTH, width) for t in tops]
        return np.array(proposed)

    def _halves(self, component: np.ndarray) -> list[np.ndarray]:
        center, width = component
        shifts = -_SPLIT_SHIFT * width, _SPLIT_SHIFT * width
        return [np.array([center + shift, _SPLIT_WIDTH * width]) for shift in shifts]


def _smoothed(values: np.ndarray, n_bins: float) -> np.ndarray:
    return gaussian_filter1d(values, n_bins, mode="constant")


class GaussianPeaks(_Peaks):
    """Peaks ``exp(-(x - center)^2 / (2 width^2))``, from left to right.

    theta is a dict of ``"center"`` and ``"width"``, and the coefficients are the
    heights.

    Parameters
    ----------
    n : int, default=1
        The number of peaks.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_rep import CRVarProRegressor
    >>> from sklearn_rep.varpro import GaussianPeaks
    >>> x = np.linspace(0, 10, 100)
    >>> y = np.exp(-((x - 3) ** 2)) + 2 * np.exp(-((x - 6) ** 2))
    >>> model = CRVarProRegressor(GaussianPeaks(2)).fit(x[:, None], y)
    >>> model.theta_["center"].round(3)
    array([3., 6.])
    """

    def _columns(self, x: Tensor, *parameters: Tensor) -> Tensor:
        center, width = parameters
        return torch.exp(-0.5 * ((x - center) / positive(width)).square())


class LorentzianPeaks(_Peaks):
    """Peaks ``1 / (1 + (x - center)^2 / width^2)``, from left to right.

    theta is a dict of ``"center"`` and ``"width"``, the half width at half height, and
    the coefficients are the heights.

    Parameters
    ----------
    n : int, default=1
        The number of peaks.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_rep import CRVarProRegressor
    >>> from sklearn_rep.varpro import LorentzianPeaks
    >>> x = np.linspace(0, 10, 100)
    >>> y = 1 / (4 + (x - 3) ** 2)
    >>> model = CRVarProRegressor(LorentzianPeaks()).fit(x[:, None], y)
    >>> model.theta_["width"].round(3)
    array([2.])
    """

    def _columns(self, x: Tensor, *parameters: Tensor) -> Tensor:
        center, width = parameters
        return 1 / (1 + ((x - center) / positive(width)).square())
