"""The frequencies that a tone may have, for any sampling of x."""

import math

import numpy as np
import torch
from scipy.fft import next_fast_len

from ..._core import row_slices
from ._grid import Grid, Vacancy, summits

# Uneven samples tell frequencies apart far above their rate. These are searched up to
# so many times the median rate, or to half the rate of the closest tenth of the points.
_RATES = 4
_CLOSEST_SHARE = 0.1
# Samples are even if all but this share of the gaps are multiples of one, to within it.
_UNEVEN_SHARE = 0.02
_OVERSAMPLING = 3  # frequencies on each summit of the periodogram
_BINS_PER_CYCLE = 2  # of the band's width, which errs by an eighth of a cycle at most
_MAX_FREQUENCIES = 2**21
# Those errors, and side lobes, can lower the true summit to this share of the highest.
_LEAST_POWER = 0.4
_LEAST_SUMMITS = 8
_MAX_CELLS = 2**22  # of all summits' columns
# Each round of climbing: its step, as a share of the periodogram's, and the share of
# the summits that go on. The first is too coarse to rank them.
_ROUNDS = (1 / 2, 1), (1 / 6, 1 / 2), (1 / 24, 1 / 8), (1 / 128, 1 / 4)


def nyquist(grid: Grid) -> float:
    """Return half the rate of the samples, or of their clusters."""
    return 0.5 / grid.cluster_step


def bands(grid: Grid, lower: float, upper: float) -> list[tuple[float, float]]:
    """Return the ranges to search within these bounds: below `nyquist`, and above."""
    gaps, lower = grid.gaps, max(lower, 0.0)
    close = gaps[int(_CLOSEST_SHARE * len(gaps))]
    is_off = abs(gaps / close - (gaps / close).round()) > _UNEVEN_SHARE
    if is_off[gaps < 2 * grid.cluster_step].mean() < _UNEVEN_SHARE:
        # Above half the rate lie exact aliases, which only bounds can ask for.
        is_asked = upper < math.inf or lower >= 0.5 / close
        highest = lower + 1 / close if lower and is_asked else 0.5 / close
    elif upper < math.inf:
        highest = upper
    else:
        highest = lower + max(0.5 / close, _RATES / gaps[len(gaps) // 2])
    highest = min(highest, upper, lower + _MAX_FREQUENCIES / _OVERSAMPLING / grid.span)
    middle = nyquist(grid)
    if lower < middle < highest - 1 / grid.span:
        return [(lower, middle), (middle, highest)]
    return [(lower, highest)]


def strongest(vacancy: Vacancy, low: float, high: float) -> np.ndarray:
    """Return each curve's best frequencies in a band, (n_curves, n_frequencies).

    Between bursts of samples that lie far apart, thousands of summits differ by less
    than a periodogram errs. So each is climbed with the exact cost.
    """
    grid = vacancy.grid
    step = 1 / (_OVERSAMPLING * grid.span)
    if high - low < 2 * step:
        return np.linspace(low, high, _OVERSAMPLING)[None]
    tops = _summits(vacancy, low, high)
    for share, survivors in _ROUNDS:
        h = share * step
        around = np.hstack([tops - h, tops, tops + h])
        # A cost is a logarithm, and a parabola fits the residual itself better.
        costs = vacancy.costs(around[:, None])
        costs = np.exp(costs - costs.min(1, keepdims=True))
        before, at, after = np.split(costs, 3, axis=1)
        slope, bend = (after - before) / 2, after + before - 2 * at
        move = np.where(bend > 0, -slope / bend, 0.0).clip(-1, 1)
        kept = max(_LEAST_SUMMITS, int(survivors * tops.shape[1]))
        best = (at + move * slope + move**2 * bend / 2).argsort(1)[:, :kept]
        tops = np.take_along_axis(tops + h * move, best, 1).clip(low, high)
    return tops


def _summits(vacancy: Vacancy, low: float, high: float) -> np.ndarray:
    """Return the periodogram's highest summits, from an FFT of the shifted band."""
    grid, residual = vacancy.grid, vacancy.residual
    middle, width = (low + high) / 2, 1 / (_BINS_PER_CYCLE * (high - low))
    size = next_fast_len(math.ceil(_OVERSAMPLING * (grid.span / width + 1)))
    half = math.ceil(size / _BINS_PER_CYCLE / 2) - 1
    phase = (grid.x - grid.low) * (-2 * math.pi * middle)
    turn = torch.complex(phase.cos(), phase.sin())
    most = max(_LEAST_SUMMITS, _MAX_CELLS // residual.numel())
    found = []
    for curves in row_slices(len(residual), 2 * size):
        own = residual[curves]
        own = own / own.abs().amax((1, 2), keepdim=True).clamp(min=1e-300)
        power: torch.Tensor | int = 0
        for target in own.unbind(1):
            spectrum = torch.fft.fft(
                grid.binned((target * turn).to(torch.complex64), width), size
            )
            band = torch.cat([spectrum[:, size - half :], spectrum[:, : half + 1]], 1)
            power = power + band.real.square() + band.imag.square()
        found.append(summits(torch.as_tensor(power), most))
    heights, places = map(np.vstack, zip(*found, strict=True))
    count = (heights > _LEAST_POWER * heights[:, :1]).sum(1).max()
    return middle + (places[:, : max(count, _LEAST_SUMMITS)] - half) / (size * width)
