"""Other minima that the search has met, and that fit about as well as its best."""

from typing import NamedTuple

import numpy as np

from .._linear import dot, host
from .._problem._problem import Problem
from .._solvers._trust_region import evaluate
from ._options import Trial

# A minimum within this of the best chi2 has more than a twentieth of its likelihood.
_RIVAL_CHI2 = 6.0
_RIVAL_ERRORS = 5  # It is another minimum if it lies so many errors away.


class Tried(NamedTuple):
    """Some whole fits of some curves."""

    groups: np.ndarray
    theta: np.ndarray  # (n_fits, n_curves, p)
    costs: np.ndarray


def in_doubt(problem: Problem, best: Trial, tried: list[Tried]) -> np.ndarray:
    """Mark the entries of theta that have quite another value in some rival.

    Components of one kind may change places, so their values are compared in order.
    """
    kinds = [(type(part), name) for part, name in best.mixture.names]
    n_cells = host((problem.weights > 0).expand_as(problem.Y).sum((1, 2)))
    margin = _RIVAL_CHI2 / n_cells
    distances = np.zeros(best.theta.shape)
    for index, theta, costs in tried:
        is_rival = (costs < (best.cost + margin)[index])[:, :, None]
        for kind in set(kinds) if is_rival.any() else ():
            entries = np.flatnonzero([other == kind for other in kinds])
            own = best.theta[index][:, entries]
            gaps = abs(np.sort(theta[:, :, entries]) - np.sort(own))
            cells = index[:, None], entries[own.argsort()]
            farthest = np.where(is_rival, gaps, 0.0).max(0)
            distances[cells] = np.maximum(distances[cells], farthest)
    F = evaluate(problem, best.theta).model.inverted(None)[0]
    variances = dot(F, F) * (np.exp(best.cost) / n_cells)[:, None]
    return distances**2 > _RIVAL_ERRORS**2 * variances
