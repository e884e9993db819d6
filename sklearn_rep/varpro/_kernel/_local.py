"""For more rows than landmarks: an expert for each region of the kernel's metric."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..._core import kmeans, read_ahead
from ._landmarks import Expert, Landmarks
from ._rows import Rows

# A region has so many rows of its own, and borrows as many from around it, so that its
# edge is predicted as well as its middle. A larger one borrows this share.
_REGION_ROWS = 500
_BORROWED_SHARE = 0.3
_LANDMARKS = 700
# These bound the saved model, and past them the regions grow.
_MAX_REGIONS = 128
_MAX_CELLS = 2**24
_MIN_REGIONS = 4
# Up to here the landmarks of one fit lose little.
_MIN_ROWS = 4000
_KMEANS_STEPS = 10


def count_regions(n_rows: int, width: int) -> int:
    """Return the number of regions, or 0 if one fit is enough or must do."""
    most = min(_MAX_REGIONS, _MAX_CELLS // (_LANDMARKS * width))
    count = min(math.ceil(n_rows / _REGION_ROWS), most)
    return count if count >= _MIN_REGIONS and n_rows > _MIN_ROWS else 0


def margins(F: np.ndarray, centres: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """Return how much farther each centre is from each row than the nearest."""
    weighted = centres * scales
    squares = (weighted * centres).sum(axis=1) - 2 * F @ weighted.T
    return squares - squares.min(axis=1, keepdims=True)


def fit_regions(
    fitter: Landmarks, rows: Rows, sample: Rows, count: int
) -> tuple[np.ndarray, list[Expert], np.ndarray]:
    """Return the centres, their experts, and the held-out predictions of the sample.

    The sample holds the first of the rows.
    """
    features, scales = fitter.features, fitter.kernel.state["scales"]
    F, roots = features(sample.matrix), np.sqrt(scales)
    seed = int(fitter.rng.integers(2**31 - 1))
    centres = kmeans(F * roots, count, [seed], _KMEANS_STEPS)
    centres /= np.where(roots > 0, roots, np.inf)
    # The centre of a few rows would be a training row, or close to one.
    sizes = np.bincount(margins(F, centres, scales).argmin(axis=1), minlength=count)
    centres = centres[sizes >= min(5, sizes.max())]
    known = margins(F, centres, scales)
    n_own = (known == 0).mean(axis=0) * rows.size
    wanted = np.maximum(n_own + _REGION_ROWS, 2 * _REGION_ROWS)
    wanted = np.maximum(wanted, (1 + _BORROWED_SHARE) * n_own) / rows.size
    reach = [np.quantile(a, min(q, 1)) for a, q in zip(known.T, wanted, strict=True)]

    region = np.empty(rows.size, np.intp)
    members: list[list[np.ndarray]] = [[] for _ in centres]
    for part, chunk in rows.chunks(features.width + count):
        found = margins(features(chunk.matrix), centres, scales)
        region[part] = found.argmin(axis=1)
        for own, is_near in zip(members, (found <= reach).T, strict=True):
            own.append(part[is_near])

    experts, held_out = [], np.empty(sample.Y.shape)
    batches = (np.sort(np.concatenate(own)) for own in members)

    def places(batch: Any) -> np.ndarray:
        return rows.places[batch]

    for k, batch in enumerate(read_ahead(rows.X, batches, len(centres), places)):
        is_own = region[batch] == k
        pool = rows.take(batch[: 4 * _LANDMARKS]).matrix
        batch = batch[np.argsort(~is_own, kind="stable")]
        n_sampled = np.count_nonzero(batch[: is_own.sum()] < sample.size)
        n_judged = max(n_sampled, 3 * _REGION_ROWS)
        judged, rest = rows.take(batch[:n_judged]), rows.take(batch[n_judged:])
        expert, _, predicted = fitter.fit(judged, rest, _LANDMARKS, pool)
        experts.append(expert)
        held_out[batch[:n_sampled]] = predicted[:n_sampled]
    return centres, experts, held_out
