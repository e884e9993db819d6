"""Exponential decays, alone or convolved with an instrument response."""

import math
from collections.abc import Iterator
from functools import partial
from itertools import islice
from numbers import Real
from typing import Any, ClassVar

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d
from torch import Tensor

from ..._core import plain, to_numpy
from ._components import ComponentBasis, positive
from ._grid import Grid, Vacancy
from ._response import (
    Response,
    gaussian_response,
    instant_response,
    measured_response,
    pulse_train,
)

# The lifetimes tried. Beyond a few ranges of x, a decay is a straight line.
_CANDIDATES_PER_FOLD = 3  # for each factor of e
_LONGEST_IN_RANGES = 3
# On a logarithmic time axis, the first few rows resolve much shorter lifetimes.
_FIRST_ROWS = 4
# One decay is split into two whose lifetimes are far enough apart to be told apart.
_SPLIT_FACTOR = 1.7
# An amplitude is extrapolated to x = 0 over at most so many lifetimes.
_MAX_FOLDS = 30
# The rise is smoothed against noise over 1 / this of the rows.
_RISE_RESOLUTION = 500
# A normal distribution's mass up to its mean, and one deviation to each side.
_RISE_LEVELS = np.array([0.16, 0.5, 0.84])


class Exponentials(ComponentBasis):
    """Decays ``exp(-x / lifetime)``, in order of rising lifetime.

    theta is the array of lifetimes. With ``irf="gaussian"`` it is a dict of
    ``"lifetime"`` and the response's ``"center"`` and ``"width"`` (standard deviation),
    and with ``shift=True`` one of ``"lifetime"`` and ``"shift"``.

    Without `irf` and `period`, if the data start more than a tenth of their range away
    from 0, x is measured from its least value. The estimator's ``origin_`` says from
    where. The mean lifetimes of ``summary()`` always refer to x = 0.

    Parameters
    ----------
    n : int, default=1
        The number of decays.
    irf : (times, values), "gaussian" or None, default=None
        The instrument response with which each decay is convolved. A measured one is
        joined by straight lines and scaled to an area of 1; its times need not be those
        of the data.
    shift : "auto" or bool, default="auto"
        Whether to fit a delay of a measured response, in the units of x. "auto" does
        where the data cover the pulse and the delay lowers the BIC. Its value is then
        in the estimator's ``params_["shift"]``, and theta stays the array of lifetimes.
    period : float, default=None
        The time from one pulse to the next. The tails of earlier pulses are added.
    growth : bool, default=False
        Whether a lifetime may be negative, which makes its component grow. It cannot
        go with `irf` or `period`.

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
    _scales = ("lifetime", "width")
    _sizes = _scales
    _earlier_defaults: ClassVar = {"shift": False}

    def __init__(
        self,
        n: int = 1,
        irf: Any = None,
        *,
        shift: bool | str = "auto",
        period: float | None = None,
        growth: bool = False,
    ) -> None:
        self.n = n
        self.irf = irf
        self.shift = shift
        self.period = period
        self.growth = growth

    def _curves(self, x: Tensor, *parameters: Tensor) -> Iterator[Tensor]:
        lifetime, *shared = parameters
        lifetime = lifetime if self.growth else positive(lifetime)
        x = x - shared[0] if shared else x
        response: Response = instant_response
        start: Any = 0.0  # of a pulse's period
        if isinstance(self.irf, str):
            response = partial(gaussian_response, width=positive(shared[1]))
            start = -(self.period or 0) / 2
        elif self.irf is not None:
            times, values = (torch.from_numpy(a).to(x) for a in self._response())
            heights = values / torch.trapezoid(values, times)
            response = partial(
                measured_response, times=times, heights=heights, is_fixed=not shared
            )
            start = times[0]
        if self.period is not None:
            response = partial(pulse_train, response, start=start, period=self.period)
        return islice(response(x, lifetime), 1 + len(parameters))

    def _candidates(self, vacancy: Vacancy) -> Iterator[np.ndarray]:
        grid, (lower, upper) = vacancy.grid, vacancy.bounds[:, 0].tolist()
        first = grid.values[:_FIRST_ROWS]
        shortest = min(grid.step, float(first[-1] - first[0]) / (len(first) - 1))
        ladders = []
        for sign in (1, -1)[: 1 + self.growth]:
            least, most = sorted((sign * lower, sign * upper))
            if most > 0:
                low, high = (
                    math.log(min(max(end, least), most))
                    for end in (shortest, _LONGEST_IN_RANGES * grid.span)
                )
                count = max(self.n, math.ceil(_CANDIDATES_PER_FOLD * (high - low)))
                places = np.arange(0.5, count) * ((high - low) / count) + low
                ladders.append(sign * np.exp(places))
        yield np.concatenate(ladders or [np.array([upper])])[None, None]

    def _likeness(self, grid: Grid, pool: np.ndarray, one: np.ndarray) -> np.ndarray:
        ratio = (pool / one)[:, 0]
        return 2 * np.sqrt(ratio) / (1 + ratio)

    def _n_places(self, value: np.ndarray, span: float, n_rows: np.ndarray) -> Any:
        return 1 + np.log(n_rows)

    def _halves(self, own: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return own / _SPLIT_FACTOR, own * _SPLIT_FACTOR

    def _shared_starts(
        self, grid: Grid, Y: Tensor, weights: Tensor
    ) -> list[np.ndarray]:
        zeros = super()._shared_starts(grid, Y, weights)
        if not self._shared_names:
            return zeros
        x = to_numpy(grid.x)
        order = np.argsort(x)
        seen = to_numpy(weights.expand(len(Y), -1, -1)[:, 0] > 0)[:, order]
        rows = (order[own] if own.sum() > 1 else order for own in seen)
        curves = zip(to_numpy(Y), rows, strict=True)
        rises = np.array([_rise(x[own], y[:, own], grid.step) for y, own in curves])
        if isinstance(self.irf, str):
            return [rises]
        shifts = rises[:, :1] - np.mean(self._pulse())
        if (period := self.period) is not None:
            shifts = (shifts + period / 2) % period - period / 2
        return [*zeros, shifts] if self._is_pulse_in(x) else zeros

    def _worth_trying(self, x: np.ndarray) -> tuple[str, ...]:
        return ("shift",) if self._defaults and self._is_pulse_in(x) else ()

    @property
    def _defaults(self) -> dict[str, float]:
        is_measured = not (self.irf is None or isinstance(self.irf, str))
        return {"shift": 0.0} if is_measured and isinstance(self.shift, str) else {}

    def _is_pulse_in(self, x: np.ndarray) -> bool:
        """Tell whether x covers the pulse. After it, a delay only scales the decays."""
        first, last = self._pulse()
        if self.period is not None:
            x = (x - first + self.period / 2) % self.period + first - self.period / 2
            x = x[x > 2 * first - last]
        return bool((x <= 2 * last - first).any())

    def _pulse(self) -> tuple[float, float]:
        """Return the times of the samples just outside the response's upper half."""
        times, values = self._response()
        high = np.flatnonzero(values >= values.max() / 2)
        return times[max(high[0] - 1, 0)], times[min(high[-1] + 1, len(times) - 1)]

    def _derived(self, own: Any, coef: Any, origin: float) -> dict[str, np.ndarray]:
        """Weigh the lifetimes by their amplitudes at x = 0, or after a pulse."""
        if self.n == 1 or self.growth:
            return {}
        lifetime = own[:, 0]
        folds = origin * self._has_origin / lifetime
        coef = coef * np.exp(np.where(abs(folds) < _MAX_FOLDS, folds, np.nan))
        areas = coef * lifetime
        return {
            "mean by amplitude": areas.sum(1) / coef.sum(1),
            "mean by intensity": (areas * lifetime).sum(1) / areas.sum(1),
        }

    def _remedy(self) -> str:
        if self._has_origin and not self.growth:
            return (
                "If the curve grows, use Exponentials(growth=True). If it ends on a "
                "slope, use one decay fewer and add Polynomial(1)."
            )
        return super()._remedy()

    def _resolution(self) -> float:
        """Return the lifetime under which a decay only copies a fixed response."""
        if self.irf is None or self._shared_names:
            return 0.0
        times, values = self._response()
        return float(np.ptp(times[values >= values.max() / 2])) / 2

    @property
    def _shared_names(self) -> tuple[str, ...]:
        if isinstance(self.irf, str):
            return "center", "width"
        return self._hidden_names or ("shift",) * self._is_shifted

    @property
    def _is_shifted(self) -> bool:
        return not isinstance(self.shift, str) and bool(self.shift)

    @property
    def _has_origin(self) -> bool:
        return self.irf is None and self.period is None

    @property
    def _has_one_valley(self) -> bool:
        return not (self.growth or isinstance(self.irf, str))

    def _response(self) -> tuple[np.ndarray, np.ndarray]:
        times, values = (
            np.array(plain(part, "irf"), dtype=np.float64) for part in self.irf
        )
        return times, values

    def _check(self) -> None:
        super()._check()
        period = self.period
        if not isinstance(self.growth, bool | np.bool_):
            raise ValueError(f"growth of {self!r} must be True or False.")
        if not (isinstance(self.shift, bool | np.bool_) or str(self.shift) == "auto"):
            raise ValueError(f"shift of {self!r} must be 'auto', True or False.")
        if not (period is None or (isinstance(period, Real) and 0 < period < np.inf)):
            raise ValueError(f"period must be a positive number; got {period!r}.")
        if self.growth and not self._has_origin:
            raise ValueError("growth=True cannot go with irf or period.")
        if self.irf is None or (isinstance(self.irf, str) and self.irf == "gaussian"):
            if self._is_shifted:
                raise ValueError("shift=True needs a measured irf=(times, values).")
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
        if period is not None and times[-2] - times[0] > period:
            raise ValueError(
                f"irf spans {np.ptp(times):g}, which is more than period={period:g}. "
                "Give it for one pulse only."
            )


def _rise(x: np.ndarray, Y: np.ndarray, step: float) -> tuple[float, float]:
    """Read a response's centre and width off the rise of some curves, on sorted x."""
    smooth = gaussian_filter1d(Y, max(1, len(x) / _RISE_RESOLUTION))
    signal = np.linalg.norm(smooth - smooth[:, :1], axis=0)
    steepest = np.argmax(np.diff(signal))
    top = steepest + 1 + np.argmax(signal[steepest + 1 : 3 * steepest + 3])
    rise = np.maximum.accumulate(signal[: top + 1])
    low, middle, high = np.interp(_RISE_LEVELS * rise[-1], rise, x[: top + 1])
    return middle, max((high - low) / 2, step / 2)
