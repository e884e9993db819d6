"""Sinusoids."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from scipy.fft import next_fast_len
from torch import Tensor

from ._components import ComponentBasis, positive
from ._grid import Grid, summits
from ._mixture import Piece

# A grid finer than the sampling takes uneven x with little error in phase.
_BINS_PER_STEP = 4
# Padding puts several frequencies on each of the periodogram's summits.
_PADDING = 8
_N_SUMMITS = 8  # aliases and side lobes may outrank the true one
# A second tone can hide in a known one's lobe: these offsets, over the range of x.
_NEAR = np.array([-0.6, -0.3, 0.3, 0.6])
# Clustered x tell a tone from its slower alias only by this many cycles in a cluster.
_TELLING_CYCLES = 0.1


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
    _narrowness = 1

    def _curves(self, x: Tensor, *parameters: Tensor) -> Iterator[Tensor]:
        angle = 2 * math.pi * x
        phase = angle * positive(parameters[0])
        cos, sin = phase.cos(), phase.sin()
        yield torch.stack([cos, sin], -2).flatten(-3, -2)
        yield torch.stack([-sin, cos], -2).flatten(-3, -2) * angle

    def _candidates(
        self, grid: Grid, residual: Tensor, weights: Tensor, found: Tensor
    ) -> Tensor:
        """Propose the periodogram's summits, and neighbours of known frequencies."""
        width = grid.step / _BINS_PER_STEP
        sums = grid.binned(residual, width)
        size = next_fast_len(_PADDING * sums.shape[-1], real=True)
        nyquist = size // (2 * _BINS_PER_STEP)
        frequencies = np.arange(1, nyquist) / (size * width)
        power = sum(
            torch.view_as_real(torch.fft.rfft(target, size)[:, 1:nyquist])
            .square()
            .sum(-1)
            for target in sums.unbind(1)
        )
        step, spread = grid.clusters()
        is_alias = (frequencies > 0.5 / step) & (frequencies * spread < _TELLING_CYCLES)
        power = power * residual.new_tensor(~is_alias | (step <= grid.step))
        tops = (1 + summits(power, _N_SUMMITS)) / (size * width)
        known = torch.nn.functional.pad(found, (0, 1))
        near = (known.mT + found.new_tensor(_NEAR / grid.span)).flatten(1)
        return torch.cat([tops, near.abs().clamp(max=frequencies[-1])], 1)[:, None]

    def _derived(self, piece: Piece, coef: Tensor) -> dict[str, Tensor]:
        return {"amplitude": coef.reshape(-1, 2).norm(dim=1)}

    def _remedy(self) -> str:
        return "Try fewer frequencies, or add Polynomial(2) for a trend."

    def _n_columns(self, count: int) -> int:
        return 2 * count

    @property
    def _has_origin(self) -> bool:
        return True
