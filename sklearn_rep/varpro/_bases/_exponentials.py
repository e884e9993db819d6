"""Exponential decays, alone or convolved with an instrument response."""

import math
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from torch import Tensor

from ._components import positive
from ._grid import Grid, Vacancy
from ._pulsed import Pulsed

# The lifetimes tried. Beyond a few ranges of x, a decay is a straight line.
_CANDIDATES_PER_FOLD = 3  # for each factor of e
_LONGEST_IN_RANGES = 3
# On a logarithmic time axis, the first few rows resolve much shorter lifetimes.
_FIRST_ROWS = 4
# One decay is split into two whose lifetimes are far enough apart to be told apart.
_SPLIT_FACTOR = 1.7
# An amplitude is extrapolated to x = 0 over at most so many lifetimes.
_MAX_FOLDS = 30


class Exponentials(Pulsed):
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
        interpolated linearly and scaled to an area of 1; its times need not be those of
        the data.
    shift : "auto" or bool, default="auto"
        Whether to fit a delay of a measured response, in the units of x. "auto" does
        where the data cover the pulse and the delay lowers the BIC. Its value is then
        in the estimator's ``params_["shift"]``, and theta stays the array of lifetimes.
    period : float, default=None
        The time from one pulse to the next. The tails of earlier pulses are added.
    growth : bool, default=False
        Whether a lifetime may be negative, which makes its component grow. It cannot be
        combined with `irf` or `period`.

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
        return self._decays(x, lifetime, shared)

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
    def _positive(self) -> tuple[str, ...]:
        return () if self.growth else self._sizes

    @property
    def _has_origin(self) -> bool:
        return self.irf is None and self.period is None

    @property
    def _has_one_valley(self) -> bool:
        return not (self.growth or isinstance(self.irf, str))

    def _check(self) -> None:
        super()._check()
        if not isinstance(self.growth, bool | np.bool_):
            raise ValueError(f"growth of {self!r} must be True or False.")
        if self.growth and not self._has_origin:
            raise ValueError("growth=True cannot be combined with irf or period.")
