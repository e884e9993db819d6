"""Peaks and sinusoids."""

import math

import numpy as np
import torch
from scipy.fft import next_fast_len, rfft
from scipy.ndimage import gaussian_filter1d
from torch import Tensor

from ._components import ComponentBasis, extent, near_origin, positive


class _Peaks(ComponentBasis):
    _names = ("center", "width")

    def _candidates(
        self, x: np.ndarray, residual: np.ndarray, found: np.ndarray
    ) -> np.ndarray:
        """Propose the strongest bumps of the residual at each of a ladder of widths."""
        (step, span), least = extent(x), x.min()
        proposed = []
        for width in np.geomspace(
            step, span / 3, 2 + int(2 * math.log(span / step + 1))
        ):
            bins = np.rint((x - least) / (width / 3)).astype(np.intp)
            smooth = gaussian_filter1d(_binned(bins, residual), 3.0, mode="constant")
            mass = gaussian_filter1d(
                np.bincount(bins).astype(float), 2.1, mode="constant"
            )
            for signed in (smooth.clip(min=0), smooth.clip(max=0)):
                power = np.square(signed).sum(axis=0) / (mass + 1e-3)
                proposed += [
                    (least + top * width / 3, width) for top in _summits(power, 3)
                ]
        return np.array(proposed)

    def _splits(self, found: np.ndarray) -> list[np.ndarray]:
        return [
            np.vstack(
                [
                    np.delete(found, i, axis=0),
                    *[(c + s * w, 0.7 * w) for s in (-0.6, 0.6)],
                ]
            )
            for i, (c, w) in enumerate(found)
        ]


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


class Sinusoids(ComponentBasis):
    """A cosine and then a sine of ``2 pi frequency x``, in order of rising frequency.

    theta is the array of frequencies, in cycles per unit of x. The start is sought up
    to half the median sampling rate. If the data start more than a tenth of their range
    away from 0, phases are measured from the least x, which is the estimator's
    ``origin_``.

    Parameters
    ----------
    n : int, default=1
        The number of frequencies. The basis has twice as many columns.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_rep import CRVarProRegressor
    >>> from sklearn_rep.varpro import Sinusoids
    >>> x = np.linspace(0, 10, 100)
    >>> y = np.sin(2 * np.pi * 1.3 * x + 1)
    >>> CRVarProRegressor(Sinusoids()).fit(x[:, None], y).theta_.round(3)
    array([1.3])
    """

    _names = ("frequency",)

    def _columns(self, x: Tensor, *parameters: Tensor) -> Tensor:
        phase = 2 * math.pi * x * positive(parameters[0])
        return torch.stack([phase.cos(), phase.sin()], dim=2)

    def _candidates(
        self, x: np.ndarray, residual: np.ndarray, found: np.ndarray
    ) -> np.ndarray:
        """Propose the periodogram's summits, and neighbours of known frequencies."""
        step, span = extent(x)
        # A grid finer than the sampling takes uneven x with little error in phase.
        binned = _binned(np.rint((x - x.min()) / (step / 4)).astype(np.intp), residual)
        size = next_fast_len(8 * binned.shape[1], real=True)
        power = sum(np.abs(rfft(row, size)[1 : size // 8]) ** 2 for row in binned)
        summits = (1 + _summits(np.asarray(power), 8)) / (size * step / 4)
        near = np.append(found, 0.0)[:, None] + np.array([-0.6, -0.3, 0.3, 0.6]) / span
        return np.append(summits, near[(near > 0) & (near < 0.5 / step)])[:, None]

    def _origin(self, x: np.ndarray) -> float:
        return near_origin(x)


def _binned(bins: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return each column's sums by bin, as rows."""
    return np.array([np.bincount(bins, column) for column in values.T])


def _summits(values: np.ndarray, count: int) -> np.ndarray:
    """Return the positions of the highest local maxima, ends included."""
    padded = np.concatenate([[-np.inf], values, [-np.inf]])
    tops = np.flatnonzero((values > padded[:-2]) & (values >= padded[2:]))
    return tops[np.argsort(-values[tops])[:count]]
