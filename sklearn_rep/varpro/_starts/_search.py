"""The search by which a built-in basis finds its own start, on many curves at once."""

from __future__ import annotations

from functools import reduce
from itertools import product
from math import comb
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..._core import chunk_size
from .._bases._grid import Vacancy
from .._bases._mixture import Mixture, Piece
from .._bases._peaks import Peaks
from .._linear import host, squared
from .._parameters._parameters import Parameters
from .._problem._problem import Problem
from .._solvers._trust_region import evaluate, minimise
from .._tables import beside
from ._options import SHORTLIST, Options, Trial
from ._rivals import Tried, in_doubt
from ._scoring import EXACT_SHARE, best_combination

# An exchange must lower the squares by this share, or it has found the same minimum.
_LEAST_GAIN = 3e-4
# Options are polished briefly: they need only reach their valleys.
_POLISHING_STEPS = 25
_POLISHING_TOL = 1e-2
# With more components than this, only the leaders after the first steps go on.
_MANY_COMPONENTS = 8
_FIRST_STEPS = 3
_LEADERS = 2
# While more than this are to come, only the best candidate and split are tried.
_CAREFUL_COMPONENTS = 4
_EXCHANGES_PER_COMPONENT = 5
_CHANCE = 2  # standard deviations of the correlation of white noise
_MAX_COMBINATIONS = 3000
_COMBINED_CELLS = 2**20  # of the curves whose combinations are scored together
# The curves searched together have so many steps of x in all.
_SEARCHED_STEPS = 2**16


class Batch(NamedTuple):
    """Some curves of one search, and where it notes each whole fit that it tries."""

    curves: Problem
    groups: np.ndarray
    tried: list[Tried]

    def take(self, some: np.ndarray) -> Batch:
        return Batch(self.curves.take(some), self.groups[some], self.tried)


class StartSearch:
    """Add components one at a time, then exchange them while that lowers the loss."""

    def __init__(self, mixture: Mixture, x: Tensor) -> None:
        if not np.ptp(host(x)):
            raise ValueError(
                f"{' + '.join(map(repr, mixture.parts))} cannot find a start from 1 "
                "sample or one value of x."
            )
        self.goal = mixture
        self.x = x
        self.options = Options(mixture, x)
        searched = (i for i, count in enumerate(mixture.counts) if count)
        self.order = sorted(searched, key=lambda i: mixture.parts[i]._narrowness)

    def best(self, curves: Problem) -> tuple[np.ndarray, np.ndarray]:
        """Return a start for each curve within its bounds, and what is in doubt."""
        grid, found = self.options.grids[0], []
        n_steps = max(len(self.x), grid.span / grid.step)
        size = chunk_size(int(_SEARCHED_STEPS / n_steps), self.x.device)
        for first in range(0, len(curves.Y), size):
            some = curves.take(slice(first, first + size))
            batch = Batch(some, np.arange(len(some.Y)), [])
            best = self._best(batch)
            posed = self.options.posed(some, self.goal)
            found.append((best.theta, in_doubt(posed, best, batch.tried)))
        theta, rivals = map(np.vstack, zip(*found, strict=True))
        return theta, rivals

    def by_combinations(self, curves: Problem) -> np.ndarray | None:
        """Return the best of all combinations of candidates, if those are few.

        That takes one part with one valley. Its components must have the same bounds in
        all curves, but for those that are fixed.
        """
        if len(self.order) != 1:
            return None
        goal, (i,) = self.goal, self.order
        if not (part := goal.parts[i])._has_one_valley:
            return None
        bounds, shared = np.array([[-np.inf], [np.inf]]), np.empty((1, 0))
        values = np.full(goal.counts[i], np.nan)  # of the fixed components
        if curves.parameters.lower is not None or part._shared_names:
            both = curves.parameters.bounds(
                self.x.new_zeros(1, len(goal.names), device="cpu")
            )
            own, sides = goal.split(np.stack([host(side) for side in both]))[i]
            (lower, upper), shared = own[:, 0, 0], sides[0, :1]
            values = np.where(lower == upper, lower, np.nan)
            free = own[:, 0, :, lower < upper]
            if not len(free) or (own != own[:, :1]).any() or (sides != shared).any():
                return None
            if (free != (bounds := free[0])).any():
                return None
        is_free = np.isnan(values)
        grid, n = self.options.grids[i], int(is_free.sum())
        blind = Vacancy(grid, curves.Y, curves.Y, shared, bounds, np.zeros_like)
        (pool,) = part._candidates(blind)
        if not 0 < comb(count := pool.shape[2], n) <= _MAX_COMBINATIONS:
            return None
        wide = goal.changed(i, count - n)
        theta = beside(np.hstack([pool[:, 0], values[None, ~is_free], shared]), self.x)
        columns = self.options.model(curves, wide)(theta).columns
        columns = columns.roll(-wide.columns[i].start, 1) if i else columns
        known = columns.shape[1] - count
        width = comb(count, n) * n + len(self.x)
        size = chunk_size(_COMBINED_CELLS // width, self.x.device)
        chosen = [
            best_combination(curves.take(slice(j, j + size)), columns, known, n)
            for j in range(0, len(curves.Y), size)
        ]
        own = np.tile(values, (len(curves.Y), 1))
        own[:, is_free] = pool[0, 0, np.vstack(chosen)]
        return np.hstack([own, shared.repeat(len(own), 0)])

    def draw(self, curves: Problem, rng: np.random.Generator) -> np.ndarray:
        """Return a random start for each curve, for a restart."""
        empty = self._empty(curves)[0]
        pieces = empty.mixture.split(empty.theta)
        for i in self.order:
            pool = self.options.scored(curves, empty, i)[0]
            size, n = pool.shape[2], self.goal.counts[i]
            own = pool[:, :, rng.choice(size, n, replace=size < n)]
            pieces[i] = Piece(own, pieces[i].shared)
        return self.goal.join(pieces)

    def _best(self, batch: Batch) -> Trial:
        """Search again with peaks of each sign, where more than noise is left.

        The gaps between peaks can pass for dips, and no small move leads back.
        """
        best = self._built(batch, 0)
        peaks = (p.n for p in self.goal.parts if isinstance(p, Peaks))
        for sign in (1, -1) if sum(self.goal.counts) > 1 and any(peaks) else ():
            is_open = self._is_misfit(batch.curves, best, sign)
            if not len(some := np.flatnonzero(is_open)):
                continue
            own = Trial(self.goal, best.theta[some], best.cost[some])
            own = _better(own, self._built(batch.take(some), sign))
            best.theta[some], best.cost[some] = own.theta, own.cost
        if self.order and (loose := self._loosened(batch.curves)) is not None:
            # Held in the first place, a component can miss its own and mimic another.
            start = self._best(Batch(loose, batch.groups, [])).theta[None]
            best = _better(best, self._polished(batch, self.goal, start))
        ordered = self.goal.ordered(best.theta)
        is_inside = (batch.curves.parameters.moves().clip(ordered) == ordered).all(1)
        return best._replace(theta=np.where(is_inside[:, None], ordered, best.theta))

    def _built(self, batch: Batch, sign: int) -> Trial:
        """The first part can take another's components, so each is first in turn."""
        starts, built = self._empty(batch.curves), []
        for first in range(len(self.order)):
            trials, order = starts, self.order[first:] + self.order[:first]
            places = [i for i in order for _ in range(self.goal.counts[i])]
            for done, i in enumerate(places):
                count = SHORTLIST if len(places) - done <= _CAREFUL_COMPONENTS else 1
                trials = [self._grown(batch, t, i, count, sign) for t in trials]
                if self.goal.parts[i]._shared_names:  # whose start is now decided
                    trials = [reduce(_better, trials)]
            built.append(self._exchanged(batch, reduce(_better, trials)))
        return reduce(_better, built or starts)

    def _is_misfit(self, curves: Problem, trial: Trial, sign: int) -> np.ndarray:
        """Mark the fits that have a term of the other sign, and look poor.

        Their residuals are correlated, or one term is far larger than the data.
        """
        problem = self.options.posed(curves, self.goal)
        point = problem.evaluate(beside(trial.theta, self.x))
        residual = host(point.residual)[:, :, host(self.x).argsort()]
        products = (residual[:, :, 1:] * residual[:, :, :-1]).sum((1, 2))
        is_white = products < np.exp(trial.cost) * _CHANCE / len(self.x) ** 0.5
        terms = (
            point.coef.square() * squared(curves.weigh(point.design.columns))[:, None]
        )
        size = squared(curves.weigh(curves.Y), (1, 2))
        parts = zip(self.goal.parts, self.goal.columns, strict=True)
        coef = [host(point.coef)[:, 0, c] for p, c in parts if isinstance(p, Peaks)]
        is_mixed = (np.hstack(coef) * sign < 0).any(1)
        return is_mixed & ~(is_white & host(terms.sum(1).amax(1) < 2 * size))

    def _loosened(self, curves: Problem) -> Problem | None:
        """Give all of a part's components the widest bounds, if theirs differ."""
        lower, upper, *_ = curves.parameters.moves()
        if lower is None:
            return None

        def least(bounds: np.ndarray) -> np.ndarray:
            pieces = self.goal.split(bounds)
            return self.goal.join(
                [Piece(np.minimum.accumulate(np.sort(own), -1), s) for own, s in pieces]
            )

        wide = least(lower), -least(-upper)
        if np.array_equal(wide, (lower, upper)):
            return None
        low, high = map(torch.from_numpy, wide)
        return curves._replace(parameters=Parameters(low, high))

    def _exchanged(self, batch: Batch, trial: Trial) -> Trial:
        """Go on with the curves that a round of exchanges has helped."""
        n_components, options = sum(self.goal.counts), self.options
        is_easy = all(self.goal.parts[i]._has_one_valley for i in self.order)
        # Two decays have just been tried both ways: by adding one, and by splitting.
        if n_components <= 1 + is_easy:
            return trial
        index = np.arange(len(trial.cost))
        for _ in range(_EXCHANGES_PER_COMPONENT * n_components):
            some = batch.take(index)
            other = Trial(self.goal, trial.theta[index], trial.cost[index])
            starts = list(options.swapped(other.theta))
            for i in self.order:
                more = self._grown(some, other, i, SHORTLIST, 0)
                starts.append(options.shrunk(some.curves, more, i, SHORTLIST + 2))
                starts.append(options.replaced(some.curves, other, i))
            other = _better(other, self._polished(some, self.goal, np.vstack(starts)))
            helped = other.cost < trial.cost[index]
            trial.theta[index], trial.cost[index] = other.theta, other.cost
            if not len(index := index[helped]):
                break
        return trial

    def _empty(self, curves: Problem) -> list[Trial]:
        """Return the trials with no component, for each start of the shared entries."""
        parts, Y = self.goal.parts, curves.Y
        mixture = Mixture(parts, [0] * len(parts))
        clip = self.options.posed(curves, mixture).parameters.moves().clip
        starts = [
            [
                Piece(np.empty((len(Y), len(part._names), 0)), shared)
                for shared in part._shared_starts(grid, Y, curves.weights)
            ]
            for part, grid in zip(parts, self.options.grids, strict=True)
        ]
        thetas = [clip(mixture.join(list(pieces))) for pieces in product(*starts)]
        return [
            Trial(mixture, theta, np.full(len(Y), np.inf))
            for j, theta in enumerate(thetas)
            if not (j and np.array_equal(theta, thetas[0]))
        ]

    def _grown(
        self, batch: Batch, trial: Trial, i: int, count: int, sign: int
    ) -> Trial:
        starts = self.options.grown(batch.curves, trial, i, count, sign)
        return self._polished(batch, trial.mixture.changed(i, 1), starts)

    def _polished(self, batch: Batch, mixture: Mixture, starts: np.ndarray) -> Trial:
        """Take each start a few steps further, and keep each curve's best."""
        curves = self.options.posed(batch.curves, mixture)
        if sum(mixture.counts) > _MANY_COMPONENTS and len(starts) > _LEADERS:
            starts, costs = self._descended(curves, mixture, starts, _FIRST_STEPS)
            starts = np.take_along_axis(starts, costs.argsort(0)[:_LEADERS, :, None], 0)
        theta, costs = self._descended(curves, mixture, starts, _POLISHING_STEPS)
        if mixture.counts == self.goal.counts:
            batch.tried.append(Tried(batch.groups, theta, costs))
        best = costs.argmin(0), np.arange(costs.shape[1])
        return Trial(mixture, theta[best], costs[best])

    def _descended(
        self, curves: Problem, mixture: Mixture, starts: np.ndarray, n_steps: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return where each start of each curve leads, and its cost there."""
        n_starts, n_curves, p = starts.shape
        copies = curves.take(np.tile(np.arange(n_curves), n_starts))
        state = evaluate(copies, copies.parameters.moves().clip(starts.reshape(-1, p)))
        budget = np.full(len(state.loss), n_steps)
        state, _ = minimise(copies, state, budget, _POLISHING_TOL)
        theta = state.theta.reshape(starts.shape)
        exact = EXACT_SHARE * host(squared(curves.weigh(curves.Y), (1, 2)))
        costs = np.log(2 * state.loss.reshape(n_starts, n_curves) + exact + 1e-300)
        for i, piece in enumerate(mixture.split(theta)):
            costs += self.options.prior(i, piece.own).sum(-1)
        return theta, np.fmin(costs, np.inf)


def _better(trial: Trial, other: Trial) -> Trial:
    gains = other.cost < trial.cost - _LEAST_GAIN
    theta = np.where(gains[:, None], other.theta, trial.theta)
    return Trial(trial.mixture, theta, np.where(gains, other.cost, trial.cost))
