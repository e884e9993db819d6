"""Sinusoids."""

import math

import numpy as np
import torch
from scipy.fft import next_fast_len, rfft
from torch import Tensor

from ._components import ComponentBasis, binned, extent, near_origin, positive, summits

# A grid finer than the sampling takes uneven x with little error in phase.
_BINS_PER_STEP = 4
# Padding puts several frequencies on each of the periodogram's summits.
_PADDING = 8
_N_SUMMITS = 8  # aliases and side lobes may outrank the true one
# A second tone can hide in a known one's lobe: these offsets, over the range of x.
_NEAR = np.array([-0.6, -0.3, 0.3, 0.6])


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
        width = step / _BINS_PER_STEP
        sums = binned(np.rint((x - x.min()) / width).astype(np.intp), residual)
        size = next_fast_len(_PADDING * sums.shape[1], real=True)
        nyquist = size // (2 * _BINS_PER_STEP)
        power = sum(np.abs(rfft(row, size)[1:nyquist]) ** 2 for row in sums)
        tops = (1 + summits(np.asarray(power), _N_SUMMITS)) / (size * width)
        near = np.append(found, 0.0)[:, None] + _NEAR / span
        return np.append(tops, near[(near > 0) & (near < 0.5 / step)])[:, None]

    def _origin(self, x: np.ndarray) -> float:
        return near_origin(x)
