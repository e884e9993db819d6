"""Exponential decays, alone or convolved with an instrument response."""

from typing import Any

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d
from torch import Tensor

from ..._core import plain
from ._components import ComponentBasis, extent, near_origin, positive

# The lifetimes tried. Beyond a few ranges of x, a decay is a straight line.
_N_CANDIDATES = 40
_LONGEST_IN_RANGES = 3
# On a logarithmic time axis, the first few rows resolve much shorter lifetimes.
_FIRST_ROWS = 4
# One decay is split into two whose lifetimes are far enough apart to be told apart.
_SPLIT_FACTOR = 1.7
# The rise is smoothed against noise over 1 / this of the rows.
_RISE_RESOLUTION = 500
# A normal distribution's mass up to its mean, and one deviation to each side.
_RISE_LEVELS = np.array([0.16, 0.5, 0.84])


class Exponentials(ComponentBasis):
    """Decays ``exp(-x / lifetime)``, in order of rising lifetime.

    theta is the array of lifetimes. With ``irf="gaussian"`` it is a dict of
    ``"lifetime"`` and the response's ``"center"`` and ``"width"`` (standard deviation).

    Without `irf`, if the data start more than a tenth of their range away from 0, x is
    measured from its least value. The estimator's ``origin_`` says from where.

    Parameters
    ----------
    n : int, default=1
        The number of decays.
    irf : (times, values), "gaussian" or None, default=None
        The instrument response with which each decay is convolved. A measured one is
        joined by straight lines and scaled to an area of 1; its times need not be those
        of the data.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_rep import CRVarProRegressor
    >>> from sklearn_rep.varpro import Exponentials
    >>> x = np.linspace(0, 10, 50)
    >>> y = 3 * np.exp(-x / 0.5) + np.exp(-x / 4)
    >>> CRVarProRegressor(Exponentials(2)).fit(x[:, None], y).theta_.round(3)
    array([0.5, 4. ])
    """

    _names = ("lifetime",)

    def __init__(self, n: int = 1, irf: Any = None) -> None:
        self.n = n
        self.irf = irf

    def _columns(self, x: Tensor, *parameters: Tensor) -> Tensor:
        lifetime = positive(parameters[0])
        if self.irf is None:
            return torch.exp(-x / lifetime)
        if isinstance(self.irf, str):
            return gaussian_response(
                x - parameters[1], lifetime, positive(parameters[2])
            )
        return measured_response(x, lifetime, *map(x.new_tensor, self._response()))

    def _candidates(
        self, x: np.ndarray, residual: np.ndarray, found: np.ndarray
    ) -> np.ndarray:
        step, span = extent(x)
        first = np.unique(x)[:_FIRST_ROWS]
        shortest = min(step, np.diff(first).mean())
        return np.geomspace(shortest, _LONGEST_IN_RANGES * span, _N_CANDIDATES)[:, None]

    def _halves(self, component: np.ndarray) -> list[np.ndarray]:
        return [component / _SPLIT_FACTOR, component * _SPLIT_FACTOR]

    @property
    def _shared_names(self) -> tuple[str, ...]:
        return ("center", "width") if isinstance(self.irf, str) else ()

    def _shared_start(self, x: np.ndarray, Y: np.ndarray) -> np.ndarray:
        """Read the response's centre and width off the rise of the signal."""
        if not self._shared_names:
            return np.empty(0)
        order = np.argsort(x)
        smooth = gaussian_filter1d(Y[order], max(1, len(x) / _RISE_RESOLUTION), axis=0)
        signal = np.linalg.norm(smooth - smooth[0], axis=1)
        steepest = np.argmax(np.diff(signal))
        top = steepest + 1 + np.argmax(signal[steepest + 1 : 3 * steepest + 3])
        rise = np.maximum.accumulate(signal[: top + 1])
        low, middle, high = np.interp(
            _RISE_LEVELS * rise[-1], rise, x[order][: top + 1]
        )
        return np.array([middle, max((high - low) / 2, extent(x)[0] / 2)])

    def _origin(self, x: np.ndarray) -> float:
        return near_origin(x) if self.irf is None else 0.0

    def _response(self) -> tuple[np.ndarray, np.ndarray]:
        times, values = (
            np.array(plain(part, "irf"), dtype=np.float64) for part in self.irf
        )
        return times, values

    def _check(self) -> None:
        super()._check()
        if self.irf is None or (isinstance(self.irf, str) and self.irf == "gaussian"):
            return
        try:
            times, values = self._response()
        except (TypeError, ValueError) as error:
            raise ValueError(
                "irf must be None, 'gaussian' or a pair (times, values)."
            ) from error
        if times.ndim != 1 or times.shape != values.shape or len(times) < 2:
            raise ValueError(
                "irf's times and values must be vectors of one length, at least 2."
            )
        finite = np.isfinite(times).all() and np.isfinite(values).all()
        if not (finite and np.all(np.diff(times) > 0) and values.sum() > 0):
            raise ValueError(
                "irf needs finite, rising times, and values with a positive sum."
            )


def gaussian_response(x: Tensor, lifetime: Tensor, width: Tensor) -> Tensor:
    """Convolve decays with a normal density, in logarithms against overflow."""
    ratio = width / lifetime
    return torch.exp(
        ratio**2 / 2 - x / lifetime + torch.special.log_ndtr(x / width - ratio)
    )


def measured_response(
    x: Tensor, lifetime: Tensor, times: Tensor, values: Tensor
) -> Tensor:
    """Convolve decays with a piecewise linear response, exactly and at any x."""

    def ramp(start: Tensor, slope: Tensor, length: Tensor) -> Tensor:
        """Integrate (start + slope u) exp((u - length) / lifetime) over [0, length]."""
        filled = -lifetime * torch.expm1(-length / lifetime)
        return start * filled + slope * lifetime * (length - filled)

    knots = times[:, None]
    heights = values[:, None] / torch.trapezoid(values, times)
    lengths = knots.diff(dim=0)
    slopes = heights.diff(dim=0) / lengths
    pad = torch.nn.functional.pad
    state = pad(ramp(heights[:-1], slopes, lengths), (0, 0, 1, 0))
    # A scan: each round doubles the number of earlier segments that a knot has summed.
    for power in range((len(times) - 1).bit_length()):
        lag = 2**power
        carried = state[:-lag] * torch.exp((knots[:-lag] - knots[lag:]) / lifetime)
        state = state + pad(carried, (0, 0, lag, 0))
    index = torch.searchsorted(times, x[:, 0].contiguous()).clamp(1, len(times) - 1) - 1
    elapsed = (x - knots[index]).clamp(min=0)
    inside = torch.minimum(elapsed, lengths[index])
    added = ramp(heights[index], slopes[index], inside)
    return state[index] * torch.exp(-elapsed / lifetime) + added * torch.exp(
        (inside - elapsed) / lifetime
    )
