"""Sinusoids."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ._components import ComponentBasis, positive
from ._grid import Grid, Vacancy
from ._periodogram import bands, nyquist, strongest

# A second tone can hide in a known one's lobe: these offsets, over the range of x.
_NEAR = np.array([-0.6, -0.3, 0.3, 0.6])
_PLACES_PER_CYCLE = 4  # at which a tone can match noise


class Sinusoids(ComponentBasis):
    """A cosine and then a sine of ``2 pi frequency x``, in order of rising frequency.

    theta is the array of frequencies, in cycles per unit of x. Starting values are
    searched within any bounds. Without bounds, the search goes up to the Nyquist
    frequency, or to four times the median rate of uneven samples. If the data start
    more than a tenth of their range away from 0, phases are measured from the least x,
    which is the estimator's ``origin_``.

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
    _sizes = ("frequency",)
    _narrowness = 1

    def _curves(self, x: Tensor, *parameters: Tensor) -> Iterator[Tensor]:
        angle = 2 * math.pi * x
        phase = angle * positive(parameters[0])
        cos, sin = phase.cos(), phase.sin()
        yield torch.stack([cos, sin], -2).flatten(-3, -2)
        yield torch.stack([-sin, cos], -2).flatten(-3, -2) * angle

    def _candidates(self, vacancy: Vacancy) -> Iterator[np.ndarray]:
        """Propose the periodogram's summits, and neighbours of known frequencies."""
        grid, found = vacancy.grid, vacancy.found[:, 0]
        ranges = bands(grid, *vacancy.bounds[:, 0])
        for low, high in ranges:
            yield strongest(vacancy, low, high)[:, None]
        known = np.pad(found, [(0, 0), (0, 1)])
        near = abs(known[:, :, None] + _NEAR / grid.span).clip(max=ranges[-1][1])
        yield near.reshape(len(found), 1, -1)

    def _likeness(self, grid: Grid, pool: np.ndarray, one: np.ndarray) -> np.ndarray:
        return 1 - abs(pool - one)[:, 0] * grid.span

    def _penalty(self, grid: Grid, own: np.ndarray) -> np.ndarray:
        """A tone above half the sampling rate must clearly beat its slower aliases."""
        ratio = own[..., 0, :] / nyquist(grid)
        return np.where(ratio > 1, 2 * np.log(len(grid.x) * ratio), 0.0)

    def _n_places(self, value: np.ndarray, span: float, n_rows: np.ndarray) -> Any:
        return np.maximum(n_rows, _PLACES_PER_CYCLE * value * span)

    def _derived(self, own: Any, coef: Any, origin: float) -> dict[str, np.ndarray]:
        return {"amplitude": np.hypot(coef[:, ::2], coef[:, 1::2])}

    def _remedy(self) -> str:
        return "Try fewer frequencies, or add Polynomial(2) for a trend."

    def _n_columns(self, count: int) -> int:
        return 2 * count

    @property
    def _has_origin(self) -> bool:
        return True
