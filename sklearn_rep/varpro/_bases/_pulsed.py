"""The base of the bases that follow a pulse: its response, delay and period."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from numbers import Real
from typing import Any

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d
from torch import Tensor

from ..._core import plain, to_numpy
from ._components import ComponentBasis, positive
from ._grid import Grid
from ._response import (
    Response,
    gaussian_response,
    instant_response,
    measured_response,
    pulse_train,
)

# The rise is smoothed against noise over 1 / this of the rows.
_RISE_RESOLUTION = 500
# A normal distribution's mass up to its mean, and one deviation to each side.
_RISE_LEVELS = np.array([0.16, 0.5, 0.84])


class Pulsed(ComponentBasis):
    """Decays that are convolved with one response. Its parameters are shared ones."""

    irf: Any
    shift: bool | str
    period: float | None

    def _decays(
        self, x: Tensor, lifetime: Tensor, shared: Sequence[Tensor]
    ) -> Iterator[Tensor]:
        """Yield the decays, and their derivatives by the lifetime and by `shared`."""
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
        return islice(response(x, lifetime), 2 + len(shared))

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

    @property
    def _shared_names(self) -> tuple[str, ...]:
        if isinstance(self.irf, str):
            return "center", "width"
        return self._hidden_names or ("shift",) * self._is_shifted

    @property
    def _is_shifted(self) -> bool:
        return not isinstance(self.shift, str) and bool(self.shift)

    def _response(self) -> tuple[np.ndarray, np.ndarray]:
        times, values = (
            np.array(plain(part, "irf"), dtype=np.float64) for part in self.irf
        )
        return times, values

    def _check(self) -> None:
        super()._check()
        period = self.period
        if not (isinstance(self.shift, bool | np.bool_) or str(self.shift) == "auto"):
            raise ValueError(f"shift of {self!r} must be 'auto', True or False.")
        if not (period is None or (isinstance(period, Real) and 0 < period < np.inf)):
            raise ValueError(f"period must be a positive number; got {period!r}.")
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
