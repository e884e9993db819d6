"""The search by which a built-in basis finds its own start, on many curves at once."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .._bases._grid import Grid
from .._bases._mixture import Mixture, Piece
from .._bases._models import BuiltInModel
from .._bases._peaks import Peaks
from .._linear import GramSolution, Rules, cholesky, jittered, squared
from .._parameters._parameters import Parameters
from .._problem._problem import Problem
from .._solvers._trust_region import State, evaluate, minimise

# An exchange must lower the loss by this share, or it has found the same minimum.
_LEAST_GAIN = 1e-3
# Gains assume that the other components stay put, so a few of the best are tried.
_SHORTLIST = 3
# The options of a move are refined briefly: they need only reach their valleys.
_REFINING_STEPS = 25
_REFINING_TOL = 1e-2
# A candidate that adds less than this share of itself to the span gains only noise.
_LEAST_NOVELTY = 1e-6
# A scale beyond so many ranges of x, which the next step would double, has no minimum
# ahead. Any option that has one is preferred, up to this factor on the loss.
_FAR_RANGES = 3
_RUNAWAY_COST = 1.5
# Peaks this many times the data cancel each other, and no later move parts them again.
_CANCELLING_SHARE = 3
_CANCELLING_COST = 100
# The candidates' columns are made so many values at a time.
_CANDIDATE_CELLS = 2**19
# The curves searched together have so many steps of x in all.
_SEARCHED_STEPS = 2**16


class Trial(NamedTuple):
    """Some components for each curve."""

    mixture: Mixture
    theta: Tensor
    loss: Tensor


class StartSearch:
    """Add components one at a time, then exchange them while that lowers the loss."""

    def __init__(self, mixture: Mixture, x: Tensor) -> None:
        if x.min() == x.max():
            raise ValueError(
                f"{' + '.join(map(repr, mixture.parts))} cannot find a start from 1 "
                "sample or one value of x."
            )
        self.goal = mixture
        self.x = x
        self.grids = [Grid(part._own_x(x)) for part in mixture.parts]
        searched = (i for i, count in enumerate(mixture.counts) if count)
        self.order = sorted(searched, key=lambda i: mixture.parts[i]._narrowness)

    def best(self, curves: Problem) -> Tensor:
        """Return a start for each curve, within its bounds."""
        grid = self.grids[0]
        size = max(1, int(_SEARCHED_STEPS / max(len(self.x), grid.span / grid.step)))
        starts = range(0, len(curves.Y), size)
        return torch.cat([self._best(curves.take(slice(i, i + size))) for i in starts])

    def draw(self, curves: Problem, rng: np.random.Generator) -> Tensor:
        """Return a random start for each curve, for a restart."""
        empty = self._empty(curves)
        residual = self._residual(curves, empty)[1]
        pieces = empty.mixture.split(empty.theta)
        for i in self.order:
            pool = self._pool(curves, empty, i, residual)
            size, n = pool.shape[2], self.goal.counts[i]
            own = pool[:, :, rng.choice(size, n, replace=size < n).tolist()]
            pieces[i] = Piece(own.expand(len(residual), -1, -1), pieces[i].shared)
        return curves.parameters.clip(self.goal.join(pieces))

    def _best(self, curves: Problem) -> Tensor:
        """The first part can take another's components, so each is first in turn."""
        best = None
        for first in range(len(self.order)):
            trial = self._empty(curves)
            for i in self.order[first:] + self.order[:first]:
                for _ in range(self.goal.counts[i]):
                    trial = self._grown(curves, trial, i)
            trial = self._exchanged(curves, trial)
            best = trial if best is None else _better(best, trial)
        if best is not None and (loose := self._loosened(curves)) is not None:
            # Held in the first place, a component can miss its own and mimic another.
            best = _better(best, self._refined(curves, self.goal, [self._best(loose)]))
        theta = (best or self._empty(curves)).theta
        ordered = self.goal.ordered(theta)
        return ordered.where(
            (curves.parameters.clip(ordered) == ordered).all(1, True), theta
        )

    def _loosened(self, curves: Problem) -> Problem | None:
        """Give all of a part's components the widest bounds, if theirs differ."""
        lower, upper, *_ = curves.parameters
        if lower is None or upper is None:
            return None

        def least(bounds: Tensor) -> Tensor:
            return self.goal.join(
                Piece(own.sort().values[..., :1].expand_as(own), shared)
                for own, shared in self.goal.split(bounds)
            )

        if least(lower).equal(lower) and least(-upper).equal(-upper):
            return None
        return curves._replace(parameters=Parameters(least(lower), -least(-upper)))

    def _exchanged(self, curves: Problem, trial: Trial) -> Trial:
        """Go on with the curves that a round of exchanges has helped."""
        n_components = sum(self.goal.counts)
        # Two decays have just been tried both ways: by adding one, and by splitting.
        if n_components <= 1 + self.goal.has_one_valley:
            return trial
        index = torch.arange(len(trial.loss), device=trial.loss.device)
        for _ in range(n_components):
            some = curves.take(index)
            other = Trial(self.goal, trial.theta[index], trial.loss[index])
            for i in self.order:
                other = _better(
                    other, self._shrunk(some, self._grown(some, other, i), i)
                )
            if swaps := list(self._swaps(other.theta)):
                other = _better(other, self._refined(some, self.goal, swaps))
            helped = other.loss < trial.loss[index]
            trial.theta[index], trial.loss[index] = other.theta, other.loss
            if not len(index := index[helped]):
                break
        return trial

    def _empty(self, curves: Problem) -> Trial:
        parts, Y = self.goal.parts, curves.Y
        shared = [
            part._shared_start(grid, Y, curves.weights)
            for part, grid in zip(parts, self.grids, strict=True)
        ]
        mixture = Mixture(parts, [0] * len(parts))
        return Trial(mixture, torch.cat(shared, 1), Y.new_full((len(Y),), torch.inf))

    def _grown(self, curves: Problem, trial: Trial, i: int) -> Trial:
        """Add the best new component to a part, or split one in two."""
        part = self.goal.parts[i]
        pieces = trial.mixture.split(trial.theta)
        found, shared = pieces[i]
        columns, residual = self._residual(curves, trial)
        pool = self._pool(curves, trial, i, residual)
        n_values = residual.numel() * part._n_columns(1)
        gains = [
            self._gains(curves, columns, residual, i, Piece(some, shared))
            for some in pool.split(max(1, _CANDIDATE_CELLS // n_values), 2)
        ]
        count = 1 if part._has_one_valley else min(_SHORTLIST, pool.shape[2])
        best = torch.cat(gains, 1).topk(count).indices
        chosen = pool.expand(len(best), -1, -1).take_along_dim(best[:, None], 2)
        options = [torch.cat([found, new], 2) for new in chosen.split(1, 2)]
        for j in range(found.shape[2]):
            if (halves := part._halves(found[:, :, j : j + 1])) is not None:
                options.append(torch.cat([_without(found, j), halves], 2))
        thetas = [_with_own(pieces, i, own) for own in options]
        return self._refined(curves, trial.mixture.changed(i, 1), thetas)

    def _shrunk(self, curves: Problem, trial: Trial, i: int) -> Trial:
        pieces = trial.mixture.split(trial.theta)
        found = pieces[i].own
        thetas = [
            _with_own(pieces, i, _without(found, j)) for j in range(found.shape[2])
        ]
        return self._refined(curves, trial.mixture.changed(i, -1), thetas)

    def _swaps(self, theta: Tensor) -> Iterator[Tensor]:
        """Yield starts in which two peaks of different shapes have changed places."""
        peaks = [i for i in self.order if isinstance(self.goal.parts[i], Peaks)]
        for pair in combinations(peaks, 2):
            for slots in np.ndindex(*(self.goal.counts[i] for i in pair)):
                pieces = self.goal.split(theta.clone())
                a, b = (
                    pieces[i].own[:, :, j] for i, j in zip(pair, slots, strict=True)
                )
                for own, other in ((a, b.clone()), (b, a.clone())):
                    own[:, :1] = other[:, :1]
                    own[:, 1:] = other[:, 1:].sum(1, True) / (own.shape[1] - 1)
                yield self.goal.join(pieces)

    def _refined(
        self, curves: Problem, mixture: Mixture, thetas: list[Tensor]
    ) -> Trial:
        """Take each option a few steps further, and keep each curve's best."""
        n_curves = len(curves.Y)
        index = torch.arange(n_curves, device=self.x.device)
        copies = self._posed(curves, mixture).take(index.repeat(len(thetas)))
        state = evaluate(copies, copies.parameters.clip(torch.cat(thetas)))
        budget = index.new_full(state.loss.shape, _REFINING_STEPS)
        state, _ = minimise(copies, state, budget, _REFINING_TOL)
        loss, option = self._cost(copies, mixture, state).view(-1, n_curves).min(0)
        return Trial(mixture, state.theta[option * n_curves + index], loss)

    def _cost(self, curves: Problem, mixture: Mixture, state: State) -> Tensor:
        """Return the loss, raised where a fit is in a trap."""
        loss, theta = state.loss, state.theta
        for part, columns in zip(mixture.parts, mixture.columns, strict=True):
            if isinstance(part, Peaks):
                data = squared(curves.weigh(curves.Y), (1, 2))[:, None]
                cancel = (state.terms[:, columns] > _CANCELLING_SHARE**2 * data).any(1)
                loss = loss.where(~cancel, _CANCELLING_COST * loss)
        if mixture.counts != self.goal.counts or curves.parameters.scales is None:
            return loss
        reach = _FAR_RANGES * self.grids[0].span
        if not (is_far := curves.parameters.scales & (theta.abs() > reach)).any():
            return loss
        F = state.model.inverted(None)[0]
        step = (state.model.pull[:, None] @ F @ F.mT)[:, 0]
        return loss.where(~(is_far & (step / theta > 1)).any(1), _RUNAWAY_COST * loss)

    def _posed(self, curves: Problem, mixture: Mixture) -> Problem:
        """Return the plain problem of some components, each in the bounds of its place.

        A spare one has those of the last.
        """

        def resized(bounds: Tensor) -> Tensor:
            pieces = zip(self.goal.split(bounds), mixture.counts, strict=True)
            return mixture.join(
                Piece(own[..., [min(j, own.shape[-1] - 1) for j in range(n)]], shared)
                for (own, shared), n in pieces
            )

        lower, upper = (b if b is None else resized(b) for b in curves.parameters[:2])
        intercept = curves.rules.intercept
        positive = curves.rules.positive and curves.Y.shape[1] == 1
        return curves._replace(
            model=BuiltInModel(mixture, self.x, intercept=intercept),
            rules=Rules(0.0, intercept, positive, None, mixture.signed()),
            linear=GramSolution,
            parameters=Parameters(lower, upper, **mixture.steps(self.x)),
        )

    def _residual(self, curves: Problem, trial: Trial) -> tuple[Tensor, Tensor]:
        """Return the columns of a trial, and its residual times the weights."""
        point = self._posed(curves, trial.mixture).evaluate(trial.theta)
        parts = point.design.columns, curves.weigh(point.residual)
        columns, residual = (part.nan_to_num(0.0, 0.0, 0.0) for part in parts)
        return columns, residual

    def _pool(self, curves: Problem, trial: Trial, i: int, residual: Tensor) -> Tensor:
        """Return the candidates for a part's next place, within its bounds."""
        found = trial.mixture.split(trial.theta)[i].own
        part = self.goal.parts[i]
        pool = part._candidates(self.grids[i], residual, curves.weights, found)
        lower, upper, *_ = curves.parameters
        if lower is None or upper is None:
            return pool
        j = min(found.shape[2], self.goal.counts[i] - 1)
        bounds = (self.goal.split(b)[i].own for b in (lower, upper))
        return pool.clamp(*(b[..., j : j + 1] for b in bounds))

    def _gains(
        self, curves: Problem, columns: Tensor, residual: Tensor, i: int, pool: Piece
    ) -> Tensor:
        """Return how far each candidate would lower the squared residual."""
        part = self.goal.parts[i]
        own, shared = pool
        if part._shared_names:
            own = own.expand(len(shared), -1, -1)
        new = next(part._run(self.x, own, shared)).nan_to_num(0.0, 0.0, 0.0)
        weights = curves.weights
        inside, gram = (columns * weights @ other.mT for other in (new, columns))
        L = cholesky(jittered(gram, gram.diagonal(0, 1, 2)))
        sizes = (weights @ new.square().mT)[:, 0]
        novelty = sizes - (inside * torch.cholesky_solve(inside, L)).sum(1)
        overlap = residual @ new.mT
        if curves.rules.positive:
            overlap = overlap.clamp(min=0)
        gains = overlap.square().sum(1) / (novelty.abs() + _LEAST_NOVELTY * sizes)
        return gains.nan_to_num(0.0, 0.0).unflatten(1, (pool.own.shape[2], -1)).sum(2)


def _better(trial: Trial, other: Trial) -> Trial:
    gains = other.loss < (1 - _LEAST_GAIN) * trial.loss
    theta = other.theta.where(gains[:, None], trial.theta)
    return Trial(trial.mixture, theta, other.loss.where(gains, trial.loss))


def _without(own: Tensor, j: int) -> Tensor:
    return torch.cat([own[:, :, :j], own[:, :, j + 1 :]], 2)


def _with_own(pieces: list[Piece], i: int, own: Tensor) -> Tensor:
    return Mixture.join([*pieces[:i], Piece(own, pieces[i].shared), *pieces[i + 1 :]])
