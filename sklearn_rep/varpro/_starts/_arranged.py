"""Starts for a model with ties or a scheme, from components that were found without.

The search treats components as interchangeable. Here each gets its name: the ways to
assign them are tried on the model itself.
"""

from itertools import product

import numpy as np

from .._bases._components import MAX_ORDERS, HeldCoefficients
from .._bases._mixture import Mixture, Piece
from .._linear import host, squared
from .._parameters._parameters import Parameters
from .._problem._problem import Problem
from .._solvers._trust_region import evaluate, minimise
from .._tables import beside
from ._scoring import EXACT_SHARE

_LEADERS = 6  # the ways that are polished
_POLISHING_STEPS = 25
_POLISHING_TOL = 1e-4
# A way must lower the squares by this share to beat an earlier one.
_LEAST_GAIN = 1e-6
_UNSORTED_CHI2 = 9.0  # three standard errors
_TRIED_CELLS = 2**22  # of the copies of the curves that are tried together


class Arrangements:
    """The way from a `plain` mixture, which the search can take, to the whole one."""

    def __init__(self, whole: Mixture) -> None:
        self.whole = whole
        parts = (p for p in whole.parts if not isinstance(p, HeldCoefficients))
        self.plain = Mixture(part._stand_in() for part in parts)

    def bounds(self, parameters: Parameters) -> Parameters:
        """Return the bounds in the plain mixture. A stand-in's components have none."""
        if parameters.lower is None or parameters.upper is None:
            return Parameters()
        sides = []
        for side, none in ((parameters.lower, -np.inf), (parameters.upper, np.inf)):
            pieces = self.whole.split(host(side))[: len(self.plain.parts)]
            for i, part in enumerate(self.plain.parts):
                if part is not self.whole.parts[i]:
                    own = np.full((*side.shape[:-1], len(part._names), part.n), none)
                    pieces[i] = pieces[i]._replace(own=own)
            sides.append(beside(self.plain.join(pieces), side))
        return Parameters(sides[0], sides[1])

    def ways(self, found: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return thetas of the whole mixture, (n_ways, n_curves, p)."""
        pieces = self.plain.split(found)
        owns = [
            part._arrangements(piece.own, rng)
            for part, piece in zip(self.whole.parts, pieces, strict=False)
        ]
        counts = [len(own) for own in owns]
        if np.prod(counts, dtype=float) <= 2 * MAX_ORDERS:
            chosen = np.array(list(product(*map(range, counts))))
        else:
            chosen = rng.integers(counts, size=(2 * MAX_ORDERS, len(counts)))
            chosen[0] = 0
        pieces = [
            Piece(own[ways], piece.shared)
            for own, ways, piece in zip(owns, chosen.T, pieces, strict=True)
        ]
        for part in self.whole.parts[len(pieces) :]:
            pieces.append(Piece(np.empty((1, 0, 0)), np.zeros(len(part._shared_names))))
        return self.whole.join(pieces)


def best_way(problem: Problem, mixture: Mixture, ways: np.ndarray) -> np.ndarray:
    """Polish the ways that fit best as they are, and return each group's best.

    A tie is met from either end, as the search may have found only one of a pair. Users
    count components in their order, so a way that breaks it must be clearly better.
    """
    n_cells = host((problem.weights > 0).expand_as(problem.Y).sum((1, 2)))
    problem = problem.compressed()

    def descended(ways: np.ndarray, n_steps: int) -> tuple[np.ndarray, np.ndarray]:
        ways, costs = _descended(problem, ways, n_steps)
        is_unsorted = (mixture.ordered(ways) != ways).any(2)
        return ways, costs + is_unsorted * _UNSORTED_CHI2 / n_cells.clip(1)

    if (ties := problem.parameters.ties) is not None:
        ways = np.vstack([ways, ties.reversed(ways)])
    groups = np.arange(ways.shape[1])
    ways, costs = descended(ways, 0)
    # Ways of one cost, as are the orders of a chain's rates, span the same columns.
    levels = np.round(np.fmin(costs, 1e9) / _LEAST_GAIN)
    order = levels.argsort(0, "stable")
    is_copy = np.diff(levels[order, groups], axis=0, prepend=np.nan) == 0
    places = is_copy.argsort(0, "stable")[: min(_LEADERS, (~is_copy).sum(0).max())]
    leaders = np.sort(order[places, groups], 0)
    if len(leaders) == 1:
        return ways[leaders[0], groups]
    ways, costs = descended(ways[leaders, groups], _POLISHING_STEPS)
    return ways[(costs <= costs.min(0) + _LEAST_GAIN).argmax(0), groups]


def _descended(
    problem: Problem, ways: np.ndarray, n_steps: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return where each way of each group leads, and the logarithm of the loss."""
    _, n_groups, p = ways.shape
    size = 1 if problem.Y.shape[1] > 1 else max(1, _TRIED_CELLS // problem.Y.numel())
    thetas, losses = [], []
    for some in np.split(ways, range(size, len(ways), size)):
        copies = problem.take(np.tile(np.arange(n_groups), len(some)))
        start = copies.started(beside(some.reshape(-1, p), problem.Y))
        state = evaluate(copies, host(start))
        if n_steps:
            budget = np.full(len(start), n_steps)
            state = minimise(copies, state, budget, _POLISHING_TOL)[0]
        thetas.append(state.theta.reshape(some.shape))
        losses.append(state.loss.reshape(len(some), n_groups))
    exact = EXACT_SHARE * host(squared(problem.weigh(problem.Y), (1, 2)))
    costs = np.log(2 * np.vstack(losses) + exact + 1e-300)
    return np.vstack(thetas), np.fmin(costs, np.inf)
