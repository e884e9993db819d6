"""k-means, on the host. Unlike scikit-learn's, it accepts too few distinct points."""

from collections.abc import Iterable

import numpy as np
from scipy.sparse import csr_array

from ._chunks import by_chunks


def nearest_centre(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Return the index of the centre nearest to each point."""
    halves = np.square(centres).sum(axis=1) / 2
    return by_chunks(lambda x: (halves - x @ centres.T).argmin(1), points, len(centres))


def lloyd(points: np.ndarray, centres: np.ndarray, n_steps: int) -> np.ndarray:
    """Improve the centres by at most `n_steps` steps. One without points stays."""
    n = len(points)
    labels = None
    for _ in range(n_steps):
        before = labels
        labels = nearest_centre(points, centres)
        if before is not None and np.array_equal(labels, before):
            break
        cells = np.ones(n, points.dtype), labels, np.arange(n + 1)
        sums = csr_array(cells, shape=(n, len(centres))).T @ points
        counts = np.bincount(labels, minlength=len(centres))[:, None].astype(sums.dtype)
        centres = np.where(counts > 0, sums / np.maximum(counts, 1), centres)
    return centres


def kmeans(
    points: np.ndarray, k: int, seeds: Iterable[int], n_steps: int
) -> np.ndarray:
    """Return the best centres among the runs of k-means++ from each of the seeds."""
    from sklearn.cluster import kmeans_plusplus  # slow to import

    def inertia(centres: np.ndarray) -> float:
        return np.square(points - centres[nearest_centre(points, centres)]).sum()

    exact = points.astype(np.float64)  # it would convert them again for each centre
    starts = (points[kmeans_plusplus(exact, k, random_state=s)[1]] for s in seeds)
    return min((lloyd(points, start, n_steps) for start in starts), key=inertia)
