"""Other minima that the search has met, and that fit about as well as its best."""

from typing import NamedTuple

import numpy as np

from ._options import Trial

# A minimum within this of the best chi2 has more than a twentieth of its likelihood.
_RIVAL_CHI2 = 6.0
_SAME_DIGITS = 1e-9  # as a share of the value


class Tried(NamedTuple):
    """Some whole fits of some curves."""

    index: np.ndarray
    theta: np.ndarray  # (n_fits, n_curves, p)
    costs: np.ndarray


def distance_to_rivals(best: Trial, tried: list[Tried], seen: np.ndarray) -> np.ndarray:
    """Return how far each entry of theta lies from its value in any rival.

    Components of one kind may change places, so their values are compared in order.
    """
    kinds = [(type(part), name) for part, name in best.mixture.names]
    margin = _RIVAL_CHI2 / np.broadcast_to(seen.sum((1, 2)), best.cost.shape)
    distances = np.zeros(best.theta.shape)
    for index, theta, costs in tried:
        is_rival = (costs < (best.cost + margin)[index])[:, :, None]
        for kind in set(kinds):
            entries = np.flatnonzero([other == kind for other in kinds])
            own = best.theta[index][:, entries]
            gaps = abs(np.sort(theta[:, :, entries]) - np.sort(own))
            cells = index[:, None], entries[own.argsort()]
            farthest = np.where(is_rival, gaps, 0.0).max(0)
            distances[cells] = np.maximum(distances[cells], farthest)
    return distances * (distances > _SAME_DIGITS * abs(best.theta))
