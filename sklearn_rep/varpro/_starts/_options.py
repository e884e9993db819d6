"""The starts that are worth polishing next: one component more, or less, or moved."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from .._bases._grid import Grid, Vacancy
from .._bases._mixture import Mixture, Piece
from .._bases._models import BuiltInModel
from .._bases._peaks import Peaks
from .._bases._sinusoids import Sinusoids
from .._linear import NormalSolution, Rules, dot, finite, host
from .._parameters._parameters import Parameters
from .._problem._problem import Problem
from .._solvers._trust_region import evaluate
from .._tables import beside
from ._scoring import Remainder

# A score holds only near the other components, so a few of the best are polished.
SHORTLIST = 3
# Candidates whose columns have this cosine lead to the same minimum.
_ALIKE = 0.8


class Trial(NamedTuple):
    """Some components for each curve."""

    mixture: Mixture
    theta: np.ndarray
    cost: np.ndarray  # the logarithm of the squares, with any prior


class Options:
    """Each method returns starts, with a first axis over them and then the curves."""

    def __init__(self, goal: Mixture, x: Tensor) -> None:
        self.goal = goal
        self.x = x
        line = x if x.ndim == 1 else torch.arange(len(x)).to(x)  # for several columns
        self.grids = [Grid(part._own_x(line)) for part in goal.parts]

    def model(self, curves: Problem, mixture: Mixture) -> BuiltInModel:
        return BuiltInModel(mixture, self.x, intercept=curves.rules.intercept)

    def posed(self, curves: Problem, mixture: Mixture) -> Problem:
        """Return the plain problem of some components, each in the bounds of its place.

        A spare one has those of the last.
        """

        def resized(bounds: Tensor) -> Tensor:
            pieces = zip(self.goal.split(host(bounds)), mixture.counts, strict=True)
            own = [
                Piece(own[..., np.minimum(np.arange(n), own.shape[-1] - 1)], shared)
                for (own, shared), n in pieces
            ]
            return beside(mixture.join(own), bounds)

        lower, upper = (b if b is None else resized(b) for b in curves.parameters[:2])
        intercept = curves.rules.intercept
        positive = curves.rules.positive and curves.Y.shape[1] == 1
        return curves._replace(
            model=self.model(curves, mixture),
            rules=Rules(0.0, intercept, positive, None, mixture.signed()),
            linear=NormalSolution,
            parameters=Parameters(lower, upper, **mixture.steps()),
        )

    def prior(self, i: int, own: np.ndarray) -> np.ndarray:
        """Return what each of a part's components adds to the cost."""
        return self.goal.parts[i]._penalty(self.grids[i], own) / len(self.x)

    def scored(
        self, curves: Problem, trial: Trial, i: int
    ) -> tuple[np.ndarray, np.ndarray, Vacancy]:
        """Return the candidates for a part's next place, their scores and the place."""
        part, (found, shared) = self.goal.parts[i], trial.mixture.split(trial.theta)[i]
        point = self.posed(curves, trial.mixture).evaluate(beside(trial.theta, self.x))
        rows = point.design.columns
        if curves.Y.shape[1] == 1 and any(trial.mixture.counts):
            # The other components may make room, to first order.
            rows = torch.cat([rows, point.design.effects(point.coef)[:, 0]], 1)
        remainder = Remainder(curves, rows, curves.Y)

        def scores(own: np.ndarray) -> np.ndarray:
            found = remainder.scores(part, self.x, Piece(own, shared))
            found[0] += self.prior(i, own)
            return found

        lower, upper = self.bounds(curves, i, found.shape[2])
        widest = np.stack([lower.min(0)[:, 0], upper.max(0)[:, 0]])
        known = remainder.residual, curves.weights, found
        vacancy = Vacancy(self.grids[i], *known, widest, lambda own: scores(own)[0])
        pools = [pool.clip(lower, upper) for pool in part._candidates(vacancy)]
        whole = [np.broadcast_to(p, (len(found), *p.shape[1:])) for p in pools]
        return np.concatenate(whole, 2), np.dstack(list(map(scores, pools))), vacancy

    def bounds(self, curves: Problem, i: int, place: int) -> Iterator[np.ndarray]:
        """Yield both bounds of a part's component, (n_curves or 1, n_names, 1)."""
        place = min(place, self.goal.counts[i] - 1)
        for bound, none in zip(curves.parameters[:2], (-np.inf, np.inf), strict=True):
            flat = np.full(len(self.goal.names), none) if bound is None else host(bound)
            yield self.goal.split(np.atleast_2d(flat))[i].own[:, :, place : place + 1]

    def grown(
        self, curves: Problem, trial: Trial, i: int, count: int, only: int = 0
    ) -> np.ndarray:
        """Add one of `count` unlike candidates to a part, or split a component.

        A new peak has the sign `only`, unless that is 0.
        """
        part, pieces = self.goal.parts[i], trial.mixture.split(trial.theta)
        found = pieces[i].own
        pool, (costs, signs), vacancy = self.scored(curves, trial, i)
        if only and isinstance(part, Peaks):
            costs[signs * only < 0] = np.inf
        sign = np.take_along_axis(signs, costs.argmin(1)[:, None], 1)
        # A broad peak and a dip beside it score alike, so the other sign is tried too.
        others = [np.where(signs * sign < 0, costs, np.inf)] * int(
            count > 1 and sign.any() and not only
        )
        owns = []
        for own in [costs] * count + others:
            left: Any = np.where(np.isinf(own).all(1, keepdims=True), costs, own)
            new = np.take_along_axis(pool, left.argmin(1)[:, None, None], 2)
            owns.append(np.concatenate([found, new], 2))
            costs[part._likeness(vacancy.grid, pool, new) > _ALIKE] = np.inf
        if found.size and (halves := part._halves(found)) is not None:
            places = np.arange(found.shape[2])[None]
            if found.shape[2] > count:
                places = np.minimum(*map(vacancy.costs, halves)).argsort(1)[:, :count]
            for j in places.T:
                two = (np.take_along_axis(h, j[:, None, None], 2) for h in halves)
                owns.append(np.concatenate([_without(found, j), *two], 2))
        return _with_own(trial.mixture.changed(i, 1), pieces, i, np.stack(owns))

    def shrunk(self, curves: Problem, trial: Trial, i: int, count: int) -> np.ndarray:
        """Drop one of the components whose coefficients are the least certain."""
        pieces = trial.mixture.split(trial.theta)
        n_curves, _, n = pieces[i].own.shape
        places = np.arange(n)[None]
        if n > count:
            state = evaluate(self.posed(curves, trial.mixture), trial.theta)
            K, F = state.model.factor, finite(state.model.inverted(None)[0])
            carried = K @ state.model.absorbed[:, :, :-1].swapaxes(2, 3) @ F[:, None]
            scores = (state.coef**2 / (dot(K, K) + dot(carried, carried))).sum(1)
            losses = finite(scores[:, trial.mixture.columns[i]])
            places = losses.reshape(n_curves, n, -1).sum(2).argsort(1)[:, :count]
        owns = np.stack([_without(pieces[i].own, j) for j in places.T])
        return _with_own(trial.mixture.changed(i, -1), pieces, i, owns)

    def replaced(self, curves: Problem, trial: Trial, i: int) -> np.ndarray:
        """Drop a component, and add the best for the rest, or split another."""
        less = self.shrunk(curves, trial, i, SHORTLIST + 1)
        copies = curves.take(np.tile(np.arange(len(trial.cost)), len(less)))
        flat = less.reshape(len(copies.Y), -1)
        fewer = Trial(trial.mixture.changed(i, -1), flat, trial.cost)
        # Aliases lie side by side, and the next best may be better or be a rival.
        count = SHORTLIST if isinstance(self.goal.parts[i], Sinusoids) else 1
        return self.grown(copies, fewer, i, count).reshape(-1, *trial.theta.shape)

    def swapped(self, theta: np.ndarray) -> Iterator[np.ndarray]:
        """Yield starts in which two peaks of different shapes have changed places."""
        goal = self.goal
        peaks = [i for i, part in enumerate(goal.parts) if isinstance(part, Peaks)]
        for pair in combinations(peaks, 2):
            for slots in np.ndindex(*(goal.counts[i] for i in pair)):
                pieces = goal.split(theta.copy())
                a, b = (
                    pieces[i].own[:, :, j] for i, j in zip(pair, slots, strict=True)
                )
                u, v = (goal.parts[i]._widths for i in pair)
                for own, at, center, widths in (
                    (a, u, b[:, 0].copy(), b[:, v].sum(1, keepdims=True)),
                    (b, v, a[:, 0].copy(), a[:, u].sum(1, keepdims=True)),
                ):
                    own[:, 0], own[:, at] = center, widths / (at.stop - at.start)
                yield goal.join(pieces)[None]


def _without(own: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Drop each curve's component at its place."""
    kept = np.arange(own.shape[2] - 1)
    return np.take_along_axis(own, (kept + (kept >= places[:, None]))[:, None], 2)


def _with_own(
    mixture: Mixture, pieces: list[Piece], i: int, own: np.ndarray
) -> np.ndarray:
    return mixture.join([*pieces[:i], Piece(own, pieces[i].shared), *pieces[i + 1 :]])
