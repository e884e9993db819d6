"""Gaussian and Lorentzian peaks, their mix, and edges."""

import math
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
import torch
from scipy.fft import next_fast_len
from torch import Tensor

from ._components import ComponentBasis, positive
from ._grid import Grid, Vacancy, summits

# The ladder of widths, up to the range of x. Its rungs, and the centres on each, need
# only be near enough for a few steps to refine.
_WIDTHS_PER_FOLD = 2  # for each factor of e
_CENTERS_PER_WIDTH = 1.5
_WIDTHS_BEYOND = 1.5  # how far a centre may lie outside the data
# A rung's centres are all scored if they are this few, or have this few values in all.
# Otherwise a filter proposes some.
_FEW_CENTERS = 48
_FEW_CELLS = 2**16
_BINS_PER_WIDTH = 3
# The square of a peak is narrower by the root of 2, which makes it this many bins.
_SQUARED_BINS = 2.1
_TAIL = 5  # deviations, beyond which a Gaussian is 0
_N_SUMMITS = 2  # for each width and sign
# Two peaks of this share of a width, this share of it to each side, look like one.
_SPLIT_WIDTH = 0.7
_SPLIT_SHIFT = 0.6
# A Gaussian is 0 below this power of e. Numbers near underflow slow a CPU manyfold.
_LEAST_EXPONENT = -200
_LEAST_MASS = 1e-3  # keeps a gap in x from scoring as a peak


class Peaks(ComponentBasis):
    """Peaks whose first parameter is the centre, and whose next ones are widths."""

    _names: ClassVar[tuple[str, ...]] = ("center", "width")
    _scales: ClassVar[tuple[str, ...]] = ("width",)
    _sizes: ClassVar[tuple[str, ...]] = ("width",)
    _narrowness = 2
    # Each width of a peak that resembles a Gaussian of deviation 1.
    _width_shares: ClassVar[tuple[float, ...]] = (1.0,)
    _shape_starts: ClassVar[tuple[float, ...]] = ()  # of the parameters after those
    # For a width and a height of 1: the area, and the full width at half height.
    _area: ClassVar[float]
    _full_width: ClassVar[float]

    def _candidates(self, vacancy: Vacancy) -> Iterator[np.ndarray]:
        """Propose centres within their bounds, at each of a ladder of widths."""
        grid, (lower, upper) = vacancy.grid, vacancy.bounds[:, 0]
        n_widths = 2 + int(_WIDTHS_PER_FOLD * math.log(grid.span / grid.step + 1))
        pools: tuple[list[np.ndarray], ...] = [], []  # for all curves, and for each
        for width in np.geomspace(grid.step, grid.span, n_widths):
            beyond = _WIDTHS_BEYOND * width
            ends = grid.low - beyond, grid.low + grid.span + beyond
            low, high = (min(max(end, lower), upper) for end in ends)
            count = 1 + math.ceil(_CENTERS_PER_WIDTH * (high - low) / width)
            size = width / _BINS_PER_WIDTH
            if is_many := count > max(_FEW_CENTERS, _FEW_CELLS / len(grid.x)):
                residual = self._as_bumps(grid.binned(vacancy.residual, size))
                centers = _bumps(vacancy, residual, size, low, high)
            else:
                centers = np.linspace(low, high, count)[None]
            values = *(s * width for s in self._width_shares), *self._shape_starts
            others = (np.full(centers.shape, value) for value in values)
            pools[int(is_many)].append(np.stack([centers, *others], 1))
        return (np.concatenate(pool, 2) for pool in pools if pool)

    def _as_bumps(self, residual: Tensor) -> Tensor:
        """Return a binned residual with a bump for each component that it lacks."""
        return residual

    @property
    def _widths(self) -> slice:
        return slice(1, 1 + len(self._width_shares))

    def _likeness(self, grid: Grid, pool: np.ndarray, one: np.ndarray) -> np.ndarray:
        a, b = pool[:, self._widths].sum(1), one[:, self._widths].sum(1)
        squares, gap = a**2 + b**2, pool[:, 0] - one[:, 0]
        return np.sqrt(2 * a * b / squares) * np.exp(-(gap**2) / (2 * squares))

    def _halves(self, own: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        center, widths = own[:, :1], own[:, self._widths]
        shift = _SPLIT_SHIFT * widths.sum(1, keepdims=True)
        left, right = (
            np.hstack(
                [center + side, _SPLIT_WIDTH * widths, own[:, self._widths.stop :]]
            )
            for side in (-shift, shift)
        )
        return left, right

    def _derived(self, own: Any, coef: Any, origin: float) -> dict[str, np.ndarray]:
        width = own[:, 1]
        return {"area": self._area * width * coef, "fwhm": self._full_width * width}

    def _remedy(self) -> str:
        return "Try fewer peaks, or add Polynomial(1) for a background."


def _bumps(
    vacancy: Vacancy, residual: Tensor, size: float, low: float, high: float
) -> np.ndarray:
    """Return the centres of the strongest bumps of either sign, in bins of a size."""
    grid = vacancy.grid
    smooth = _smoothed(residual, _BINS_PER_WIDTH)
    mass = _smoothed(grid.binned(vacancy.weights, size), _SQUARED_BINS)
    mass = mass + _LEAST_MASS * mass.amax(-1, keepdim=True)
    signed = torch.stack([smooth.clamp(min=0), smooth.clamp(max=0)], 1)
    first, last = (max(int((end - grid.low) / size), 0) for end in (low, high))
    scores = (signed.square().sum(2) / mass)[..., first : last + 1]
    places = summits(scores, _N_SUMMITS)[1].reshape(len(scores), -1)
    return grid.low + size * (first + places)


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
        exponent = (-0.5 * z.square()).clamp(min=_LEAST_EXPONENT)
        values = torch.threshold(exponent.exp(), math.exp(_LEAST_EXPONENT + 1), 0.0)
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


class PseudoVoigtPeaks(Peaks):
    """Mixes ``(1 - fraction) Gaussian + fraction Lorentzian``, from left to right.

    theta is a dict of ``"center"``, ``"width"``, the half width at half height of both
    shapes, and ``"fraction"``, from 0 to 1. Both have an area of 1, as in lmfit, so
    **the coefficients are the areas**.

    Parameters
    ----------
    n : int, default=1
        The number of peaks.

    Examples
    --------
    >>> import numpy as np
    >>> from scipy.stats import cauchy, norm
    >>> from sklearn_rep import CRVarProRegressor
    >>> from sklearn_rep.varpro import PseudoVoigtPeaks
    >>> x = np.linspace(0, 10, 100)
    >>> y = 3 * norm.pdf(x, 4, 0.5 / np.sqrt(np.log(4))) + cauchy.pdf(x, 4, 0.5)
    >>> model = CRVarProRegressor(PseudoVoigtPeaks()).fit(x, y)
    >>> model.theta_["fraction"].round(3), model.coef_.round(3)
    (array([0.25]), array([4.]))
    """

    _names = ("center", "width", "fraction")
    _shape_starts = (0.5,)

    def _curves(self, x: Tensor, *parameters: Tensor) -> Iterator[Tensor]:
        center, width, fraction = parameters
        ratio = GaussianPeaks._full_width / 2  # of the half width to the deviation
        normal = GaussianPeaks()._curves(x, center, width / ratio)
        cauchy = LorentzianPeaks()._curves(x, center, width)
        a = ratio / (GaussianPeaks._area * width)
        b = 1 / (LorentzianPeaks._area * width)
        first, second = a * next(normal), b * next(cauchy)
        values = torch.lerp(first, second, fraction)
        yield values
        yield torch.lerp(a * next(normal), b * next(cauchy), fraction)
        widened = torch.lerp(a / ratio * next(normal), b * next(cauchy), fraction)
        yield widened - values / width
        yield second - first

    def _bounds(self) -> dict[str, tuple[float, float]]:
        return {"fraction": (0.0, 1.0)}

    def _extents(self, span: float) -> dict[str, float]:
        return super()._extents(span) | {"fraction": 1.0}

    def _derived(self, own: Any, coef: Any, origin: float) -> dict[str, np.ndarray]:
        return {"area": coef, "fwhm": 2 * own[:, 1]}


class Steps(Peaks):
    """Rising edges ``1 / (1 + exp(-(x - center) / width))``, from left to right.

    theta is a dict of ``"center"`` and ``"width"``, and the coefficients are the
    heights. A falling edge has a negative one, and the intercept is the level before
    the first edge.

    Parameters
    ----------
    n : int, default=1
        The number of edges.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_rep import CRVarProRegressor
    >>> from sklearn_rep.varpro import Steps
    >>> x = np.linspace(0, 10, 100)
    >>> model = CRVarProRegressor(Steps()).fit(x, 5 / (1 + np.exp((x - 4) / 0.3)))
    >>> model.theta_["width"].round(3), model.coef_.round(3)
    (array([0.3]), array([-5.]))
    """

    _narrowness = 1
    _width_shares = (0.6,)

    def _curves(self, x: Tensor, *parameters: Tensor) -> Iterator[Tensor]:
        center, width = parameters
        z = ((x - center) / positive(width)).clamp(_LEAST_EXPONENT, -_LEAST_EXPONENT)
        values = z.sigmoid()
        yield values
        slope = values * (values - 1) / width
        yield slope
        yield slope * z

    def _as_bumps(self, residual: Tensor) -> Tensor:
        return residual.cumsum(-1)

    def _derived(self, own: Any, coef: Any, origin: float) -> dict[str, np.ndarray]:
        return {}

    def _remedy(self) -> str:
        return "Try fewer steps, or add Polynomial(1) for a slope."
