"""A first guess of each batch's shift, from mutual nearest neighbours.

After Haghverdi et al. (2018), but between small cells of rows, which have less noise.
Only the nearer pairs count, so a type that only one batch has does not pull.
"""

import numpy as np
from scipy.spatial.distance import cdist

from ..._core import kmeans
from ._design import Design, rows_in

_CELLS = 24
_ROWS_PER_CELL = 8
_LLOYD_STEPS = 3
_NEIGHBOURS = 3
_ROUNDS = 6
# A batch is compared with so many cells of the others.
_OTHER_CELLS = 120


def matched_shifts(
    scores: np.ndarray, design: Design, rng: np.random.Generator
) -> np.ndarray:
    """Move each batch onto the larger ones; return two guesses of each one's shift.

    The first search starts where the batch is, and the second with the means aligned.
    """
    sizes, members = design.sizes, rows_in(design.in_batch)
    shifts = np.zeros((2, len(sizes), scores.shape[1]))
    moved, n_moved = np.empty((2, *scores.shape)), 0
    for code in np.argsort(-sizes, kind="stable"):
        count = np.clip(sizes[code] // _ROWS_PER_CELL, 1, _CELLS)
        seeds = [int(rng.integers(2**31))]
        cells = kmeans(scores[members[code]], count, seeds, _LLOYD_STEPS)
        if n_moved:
            near, centred = moved[:, rng.permutation(n_moved)[:_OTHER_CELLS]]
            start = cells.mean(axis=0) - centred.mean(axis=0)
            shifts[0, code] = _refined(0 * start, cells, near)
            shifts[1, code] = _refined(start, cells, centred)
        moved[:, n_moved : n_moved + count] = cells - shifts[:, code, None]
        n_moved += count
    return shifts


def _refined(shift: np.ndarray, cells: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Replace the shift by the mean difference of mutual neighbours, several times."""
    last = min(_NEIGHBOURS, len(cells), len(others)) - 1
    for _ in range(_ROUNDS):
        gaps = cdist(cells - shift, others)
        is_mutual = gaps <= np.partition(gaps, last, axis=1)[:, [last]]
        is_mutual &= gaps <= np.partition(gaps, last, axis=0)[last]
        own, other = np.nonzero(is_mutual & (gaps <= np.median(gaps[is_mutual])))
        shift = (cells[own] - others[other]).mean(axis=0)
    return shift
