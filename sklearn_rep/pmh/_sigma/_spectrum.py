"""From displacement rows to a low-rank second moment, and the choice of its rank."""

from __future__ import annotations

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Array = NDArray[np.float64]

# Up to this size the shorter side of the displacement matrix is decomposed exactly.
EXACT_SIZE = 1024
# Beyond it, this many directions are found by a few passes of subspace iteration.
SKETCH_RANK = 256
_SKETCH_PASSES = 4
IDENTIFIED_GAP = 1.2  # the paper's threshold
# A floor of noise is cut only on clear evidence, as a missed direction costs more than
# a spare one: enough eigenvalues for a median, a margin on their spread, and a gap.
_MIN_EIGENVALUES = 6
_SPREAD_MARGIN = 1.5
_CLEAR_GAP = 2
# D1's rank holds this share of the trace, so that a gap after one large direction does
# not hide the others.
_KEPT_SHARE = 0.8
_MAX_NOISE_SHARE = 0.9
# Displacements take at most 128 MB, but never fewer rows than the sketch has.
_MAX_CELLS = 2**24
# Those rows are dense. Of a sparse X they may take 2 GB, and beyond that it is refused.
MAX_SPARSE_CELLS = 2**28 - 1
# Eigenvalues this far below the largest are rounding error.
_ZERO = 1e-12


def leading_subspace(rows: Tensor, start: Tensor) -> Tensor:
    """Return an orthonormal basis near the top left singular vectors of `rows`."""
    basis = start
    for _ in range(_SKETCH_PASSES):
        basis = torch.linalg.qr(rows @ (rows.T @ basis)).Q
    return basis


def zero_rounding_error(spectrum: Array) -> Array:
    """Set the eigenvalues that are only rounding error to zero."""
    return np.where(spectrum > _ZERO * spectrum.max(initial=0), spectrum, 0.0)


def eigengap(spectrum: Array, rank: int) -> float:
    """Return l_r / l_(r+1), which is infinite when no eigenvalue follows."""
    if rank >= np.count_nonzero(spectrum):
        return np.inf
    return float(spectrum[rank - 1] / spectrum[rank])


def rank_above_noise(spectrum: Array, shape: tuple[int, ...]) -> int:
    """Cut the spectrum where it clearly meets a flat floor, and else keep it all.

    A missed direction leaves drift that no strength removes, while a weak one that
    is kept costs little. So only white noise is cut: eigenvalues within the
    Marchenko-Pastur spread of the median, for a matrix of this shape.
    """
    full = int(np.count_nonzero(spectrum))
    if len(spectrum) < _MIN_EIGENVALUES:
        return full
    spread = _SPREAD_MARGIN * (1 + np.sqrt(min(shape) / max(shape))) ** 2
    low, median = np.quantile(spectrum, [0.25, 0.5])
    rank = int(np.count_nonzero(spectrum > spread * median))
    flat = low * spread > median
    return rank if flat and rank and eigengap(spectrum, rank) >= _CLEAR_GAP else full


def rank_at_widest_gap(spectrum: Array) -> int:
    """Cut at the widest gap among the ranks that hold most of the trace."""
    values = spectrum[spectrum > 0]
    if len(values) < 2:
        return len(values)
    enough = np.cumsum(values)[:-1] >= _KEPT_SHARE * values.sum()
    gaps = np.where(enough, values[:-1] / values[1:], 0)
    return int(gaps.argmax()) + 1 if enough.any() else len(values)


def noise_share(spectrum: Array) -> float:
    """Return how much of a sample's spectrum looks like noise.

    That is 0 if most eigenvalues are, and reaches its bound if the median is about
    half of the mean, as it is for white noise in a square matrix.
    """
    floor = np.quantile(spectrum, 0.5, method="lower") if spectrum.any() else 0.0
    return min(2 * float(floor / spectrum.mean()), _MAX_NOISE_SHARE) if floor else 0.0


def unit_directions(factor: Array) -> Array:
    """Scale each row to length 1, with its largest entry positive."""
    largest = factor[np.arange(len(factor)), np.abs(factor).argmax(axis=1)]
    return factor / (np.sign(largest) * np.linalg.norm(factor, axis=1))[:, None]


def max_displacements(n_features: int) -> int:
    """Return how many displacements are formed at most: larger data is sampled."""
    return max(SKETCH_RANK, _MAX_CELLS // n_features)
