"""Gaussian and Lorentzian peaks."""

import math
from collections.abc import Iterator
from typing import ClassVar

import numpy as np
import torch
from scipy.fft import next_fast_len
from torch import Tensor

from ._components import ComponentBasis, positive
from ._grid import Grid, summits
from ._mixture import Piece

# The ladder of widths. Its rungs need only be near enough for a few steps to refine,
# and a peak wider than a third of the range is hardly told from a background.
_WIDTHS_PER_FOLD = 2  # for each factor of e
_WIDTHS_IN_RANGE = 3
_BINS_PER_WIDTH = 3
# The square of a peak is narrower by the root of 2, which makes it this many bins.
_SQUARED_BINS = 2.1
_TAIL = 5  # deviations, beyond which a Gaussian is 0
_N_SUMMITS = 2  # for each width and sign
# Two peaks of this share of a width, this share of it to each side, look like one.
_SPLIT_WIDTH = 0.7
_SPLIT_SHIFT = 0.6
_LEAST_MASS = 1e-3  # keeps a gap in x from scoring as a peak


class Peaks(ComponentBasis):
    """Peaks whose first parameter is the centre, and whose others are widths."""

    _names: ClassVar[tuple[str, ...]] = ("center", "width")
    _scales: ClassVar[tuple[str, ...]] = ("width",)
    _narrowness = 2
    # Each width of a peak that resembles a Gaussian of deviation 1.
    _width_shares: ClassVar[tuple[float, ...]] = (1.0,)
    # For a width and a height of 1: the area, and the full width at half height.
    _area: ClassVar[float]
    _full_width: ClassVar[float]

    def _candidates(
        self, grid: Grid, residual: Tensor, weights: Tensor, found: Tensor
    ) -> Tensor:
        """Propose the strongest bumps of the residual at each of a ladder of widths."""
        n_widths = 2 + int(_WIDTHS_PER_FOLD * math.log(grid.span / grid.step + 1))
        proposed = []
        for width in np.geomspace(grid.step, grid.span / _WIDTHS_IN_RANGE, n_widths):
            size = width / _BINS_PER_WIDTH
            smooth = _smoothed(grid.binned(residual, size), _BINS_PER_WIDTH)
            mass = _smoothed(grid.binned(weights, size), _SQUARED_BINS)
            mass = mass + _LEAST_MASS * mass.amax(-1, keepdim=True)
            signed = torch.stack([smooth.clamp(min=0), smooth.clamp(max=0)], 1)
            tops = summits(signed.square().sum(2) / mass, _N_SUMMITS).flatten(1)
            widths = [torch.full_like(tops, s * width) for s in self._width_shares]
            proposed.append(torch.stack([grid.low + size * tops, *widths], 1))
        return torch.cat(proposed, 2)

    def _halves(self, component: Tensor) -> Tensor:
        center, widths = component[..., :1, :], component[..., 1:, :]
        shift = _SPLIT_SHIFT * widths.sum(-2, keepdim=True)
        centers = torch.cat([center - shift, center + shift], -1)
        return torch.cat([centers, _SPLIT_WIDTH * torch.cat([widths, widths], -1)], -2)

    def _derived(self, piece: Piece, coef: Tensor) -> dict[str, Tensor]:
        width = piece.own[1]
        return {"area": self._area * width * coef, "fwhm": self._full_width * width}

    def _remedy(self) -> str:
        return "Try fewer peaks, or add Polynomial(1) for a background."


def _smoothed(values: Tensor, n_bins: float) -> Tensor:
    """Convolve the last axis with a Gaussian of this deviation."""
    size = next_fast_len(values.shape[-1] + math.ceil(_TAIL * n_bins), real=True)
    angles = values.new_tensor(2 * np.pi * np.fft.rfftfreq(size))
    spectrum = torch.fft.rfft(values, size) * (-((angles * n_bins) ** 2) / 2).exp()
    return torch.fft.irfft(spectrum, size)[..., : values.shape[-1]]


class GaussianPeaks(Peaks):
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

    _area = math.sqrt(2 * math.pi)
    _full_width = math.sqrt(8 * math.log(2))

    def _curves(self, x: Tensor, *parameters: Tensor) -> Iterator[Tensor]:
        center, width = parameters
        z = (x - center) / positive(width)
        values = (-0.5 * z.square()).exp()
        yield values
        slope = values * z / width
        yield slope
        yield slope * z


class LorentzianPeaks(Peaks):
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

    _area = math.pi
    _full_width = 2.0

    def _curves(self, x: Tensor, *parameters: Tensor) -> Iterator[Tensor]:
        center, width = parameters
        z = (x - center) / positive(width)
        values = (1 + z.square()).reciprocal()
        yield values
        slope = values.square() * z * (2 / width)
        yield slope
        yield slope * z
