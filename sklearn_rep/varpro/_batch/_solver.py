"""Levenberg-Marquardt on many curves, each with its own damping and its own stop."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from .._bases._mixture import Mixture
from .._problem._linear import EPS, ROUNDINGS, Rules
from .._problem._noise import Noise
from ._algebra import JITTER, solve, solve_bounded
from ._models import Model, combined

# The damping is relative to the diagonal, and none at first. It falls after a good
# step, and rises to the floor at least after a poor one, by the share of its gain
# that was promised.
_DAMPING_FACTOR = 10
_DAMPING_FLOOR = 1e-3
_POOR = 0.25
_GOOD = 0.5
_SHRINKING = 0.9
# In one step a scale changes by at most e to this power.
_MAX_FOLDS = 1.0
# The curves of one evaluation hold so many values, which stay in a CPU's cache.
_CACHED_CELLS = 2**18


class State(NamedTuple):
    """Each curve's parameters, and the quadratic model of its loss there."""

    coef: Tensor  # none are kept where several targets share a theta
    theta: Tensor
    loss: Tensor  # infinite where the model is not finite
    gram: Tensor  # of the weighted derivatives by coef and theta, and the residual

    def take(self, index: Any) -> State:
        return State(*(part[index] for part in self))

    def where(self, mask: Tensor, other: State) -> State:
        """Return this state for the curves in `mask`, and the other for the rest."""
        if mask.all():
            return self
        pairs = zip(self, other, strict=True)
        return State(
            *(a.where(mask.view(-1, *[1] * (a.ndim - 1)), b) for a, b in pairs)
        )

    @staticmethod
    def joined(states: Sequence[State]) -> State:
        return (
            states[0]
            if len(states) == 1
            else State(*map(torch.cat, zip(*states, strict=True)))
        )


class Curves(NamedTuple):
    """The data. A first axis of 1 stands for all curves."""

    Y: Tensor  # (n_curves, n_targets, n_samples); only a start search has several
    weights: Tensor | None = None  # (n_curves, 1, n_samples)
    lower: Tensor | None = None  # the bounds of theta, (n_curves, n_parameters)
    upper: Tensor | None = None
    level: Tensor | None = None  # the noise's constant, (n_curves, 1, 1)

    def take(self, index: Any) -> Curves:
        return Curves(self.Y[index], *(take(part, index) for part in self[1:]))

    def weigh(self, values: Tensor) -> Tensor:
        return values if self.weights is None else values * self.weights

    def cell_weights(self) -> Tensor:
        """Return the weights, with ones where there are none."""
        return self.weigh(torch.ones_like(self.Y[:1, :1]))

    def clip(self, theta: Tensor) -> Tensor:
        return theta if self.lower is None else theta.clamp(self.lower, self.upper)


def take(values: Any, index: Any) -> Any:
    """Index the first axis, unless its one entry stands for all."""
    return values if values is None or len(values) == 1 else values[index]


@dataclass(frozen=True)
class Fitter:
    """Fits one model to many curves.

    With fixed weights the coefficients are solved at each theta. Under a `noise` whose
    weights follow the fit, both blocks take their steps together.
    """

    model: Model
    rules: Rules
    n_columns: int  # with the intercept's
    scales: Tensor  # marks the entries of theta that change by factors
    squares: Tensor  # and those that enter by their square
    noise: Noise | None = None

    @classmethod
    def of(
        cls,
        model: Model,
        rules: Rules,
        n_basis: int,
        mixture: Mixture | None,
        like: Tensor,
    ) -> Fitter:
        """Return the fitter for thetas `like` these; a function has no `mixture`."""
        none = [False] * like.shape[-1]
        marks = [mixture.scales(), mixture.squares()] if mixture else [none, none]
        scales, squares = like.new_tensor(marks, dtype=torch.bool)
        return cls(model, rules, n_basis + rules.intercept, scales, squares)

    def minimise(
        self,
        curves: Curves,
        state: State,
        max_iter: int,
        tol: float,
        observer: Callable[[State], object] | None = None,
    ) -> tuple[State, Tensor]:
        """Step until each curve's next step is under `tol` of its residual.

        Return the number of steps too.
        """
        index = torch.arange(len(state.loss), device=state.loss.device)
        damping = torch.full_like(state.loss, JITTER)
        rounding = ROUNDINGS * EPS * _size(state)
        last = torch.full_like(damping, torch.inf)
        done: list[tuple[State, Tensor, Tensor]] = []
        for n_steps in range(max_iter + 1):
            if observer is not None:
                observer(state)
            coef, theta, gain = self._step(curves, state, damping[:, None])
            squares = state.gram[:, -1, -1]
            # Below the loss's noise, steps are taken on trust while they shrink.
            noise = rounding * squares.sqrt()
            goes_on = (gain > tol**2 * squares + rounding**2) & (
                gain > noise.where(gain > last, 0)
            )
            goes_on &= n_steps < max_iter
            if not goes_on.any():
                done.append((state, index, torch.full_like(index, n_steps)))
                break
            if not goes_on.all():
                over, left = (~goes_on).nonzero()[:, 0], goes_on.nonzero()[:, 0]
                done.append(
                    (state.take(over), index[over], torch.full_like(over, n_steps))
                )
                curves, state = curves.take(left), state.take(left)
                coef, theta, gain, noise, index, damping, rounding = (
                    part[left]
                    for part in (coef, theta, gain, noise, index, damping, rounding)
                )
            trial = self.evaluate(curves, theta, coef if self.noise else None)
            share = 2 * (state.loss - trial.loss + noise) / gain
            state = trial.where(share > 0, state)
            last = _SHRINKING * gain
            damping = torch.where(
                share > _POOR,
                (damping / _DAMPING_FACTOR)
                .clamp(min=JITTER)
                .where(share > _GOOD, damping),
                (damping * _DAMPING_FACTOR).clamp(min=_DAMPING_FLOOR),
            )
        states, indices, steps = zip(*done, strict=True)
        if len(done) == 1:
            return states[0], steps[0]
        order = torch.cat(indices).argsort()
        return State.joined(states).take(order), torch.cat(steps)[order]

    def evaluate(
        self, curves: Curves, theta: Tensor, coef: Tensor | None = None
    ) -> State:
        """Return the state at theta, with the best coefficients unless given."""
        width = curves.Y.shape[2] * (self.n_columns + theta.shape[1] + 1)
        size = max(1, _CACHED_CELLS // width) if theta.is_cpu else len(theta)
        if len(theta) <= size:
            return self._evaluate(curves, theta, coef)
        blocks = (slice(start, start + size) for start in range(0, len(theta), size))
        return State.joined(
            [self._evaluate(curves.take(b), theta[b], take(coef, b)) for b in blocks]
        )

    def coefficients(self, curves: Curves, columns: Tensor, Y: Tensor) -> Tensor:
        """Return the best coefficients, (n_curves, n_targets, n_columns)."""
        weighted = curves.weigh(columns)
        gram = weighted @ columns.mT
        is_batch = len(Y) > 1 == Y.shape[1]  # for which BLAS is slower
        right = (weighted * Y).sum(2, keepdim=True) if is_batch else weighted @ Y.mT
        if self.rules.alpha:
            gram = gram + self._ridge.diag()
        if self.rules.positive and Y.shape[1] == 1:
            return solve_bounded(gram, right, self.bounded).mT
        return solve(gram, right).mT

    @cached_property
    def bounded(self) -> Tensor:
        """Marks the coefficients that cannot be negative."""
        return self.scales.new_tensor(self.rules.bounded(self.n_columns))

    @cached_property
    def _ridge(self) -> Tensor:
        like = self.scales.new_zeros(self.n_columns, dtype=torch.float64)
        return self.rules.alpha * self.rules.penalised(like)

    def bounds(self, curves: Curves, state: State) -> tuple[Tensor, Tensor]:
        """Return the bounds of the coefficients and theta, side by side."""
        top = torch.full_like(state.coef, torch.inf)
        bottom = (-top).masked_fill(self.bounded[: top.shape[1]], 0)
        wide = torch.full_like(state.theta, torch.inf)
        return (
            torch.cat([bottom, curves.clip(-wide)], 1),
            torch.cat([top, curves.clip(wide)], 1),
        )

    def _evaluate(self, curves: Curves, theta: Tensor, coef: Tensor | None) -> State:
        columns, known, effects = self.model(theta)
        Y = curves.Y if known is None else curves.Y - known
        coef = self.coefficients(curves, columns, Y) if coef is None else coef[:, None]
        residual = Y - combined(coef, columns)
        weights, loss = curves.weights, None
        if self.noise:
            cost, weights = self.noise.weigh(curves.Y, residual, curves.level)
            if (
                stiffness := self.noise.stiffness(curves.Y, residual, curves.level)
            ) is not None:
                residual, weights = residual / stiffness, weights * stiffness
            loss, weights = curves.weigh(cost).sum((1, 2)), curves.weigh(weights)
        grams = []
        for own, left in zip(coef.unbind(1), residual.split(1, 1), strict=True):
            rows = torch.cat([columns, *effects(own), left], 1)
            grams.append((rows if weights is None else rows * weights) @ rows.mT)
        coef, gram = coef[:, 0], grams[0]
        if len(grams) > 1:
            coef, gram = (
                coef[:, :0],
                torch.stack([self._eliminated(g) for g in grams]).sum(0),
            )
        loss = gram[:, -1, -1] / 2 if loss is None else loss
        if self.rules.alpha:
            pull = self._ridge * coef
            gram.diagonal(0, 1, 2)[:, : self.n_columns] += self._ridge
            gram[:, : self.n_columns, -1] -= pull
            loss = loss + (pull * coef).sum(1) / 2
        return State(coef, theta, loss.nan_to_num(torch.inf, torch.inf), gram)

    def _eliminated(self, gram: Tensor) -> Tensor:
        """Return the Schur complement that leaves theta and the residual."""
        m = self.n_columns
        return gram[:, m:, m:] - gram[:, m:, :m] @ solve(
            gram[:, :m, :m], gram[:, :m, m:]
        )

    def _step(
        self, curves: Curves, state: State, damping: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the next coef and theta, and twice the gain that they promise."""
        gram, pull = state.gram[:, :-1, :-1], state.gram[:, :-1, -1:]
        m = state.coef.shape[1]
        if m and self.noise is None and (damping > JITTER).any():
            # The coefficients will follow, so only what they cannot undo is damped.
            own = (
                self._eliminated(gram).diagonal(0, 1, 2) / gram.diagonal(0, 1, 2)[:, m:]
            )
            damping = pad(damping * own.nan_to_num().abs(), (m, 0)) + JITTER
        if curves.lower is None and not self.rules.positive:
            step = solve(gram, pull, None, damping)
            gain = (step * pull).sum((1, 2))
            return (
                state.coef + step[:, :m, 0],
                self._moved(state.theta, step[:, m:, 0]),
                gain,
            )
        lower, upper = self.bounds(curves, state)
        down, up = (
            torch.cat(
                [side[:, :m] - state.coef, self._way(state.theta, side[:, m:])], 1
            )
            for side in (lower, upper)
        )
        free = ~(
            ((down >= 0) & (pull[:, :, 0] <= 0)) | ((up <= 0) & (pull[:, :, 0] >= 0))
        )
        step = solve(gram, pull, free, damping)
        gain = (step * pull).sum((1, 2))
        # What crosses a bound stops there, and the others answer to that.
        below, above = step[:, :, 0] < down, step[:, :, 0] > up
        fixed = down.where(below, up.where(above, 0))[:, :, None]
        step = fixed + solve(gram, pull - gram @ fixed, free & ~below & ~above, damping)
        moved = state.coef + step[:, :m, 0], self._moved(state.theta, step[:, m:, 0])
        landed = lower.where(
            below, upper.where(above, torch.cat(moved, 1).clamp(lower, upper))
        )
        return landed[:, :m], landed[:, m:], gain

    def _moved(self, theta: Tensor, step: Tensor) -> Tensor:
        """Take a step: in the logarithm of a scale, or in a marked square."""
        ratio = step / theta
        moved = theta + step
        if self._has_squares:
            moved = (theta * (1 + 2 * ratio).clamp(min=0).sqrt()).where(
                self.squares, moved
            )
        return (theta * ratio.clamp(-_MAX_FOLDS, _MAX_FOLDS).exp()).where(
            self.scales, moved
        )

    def _way(self, theta: Tensor, bound: Tensor) -> Tensor:
        """Return the step by which `_moved` reaches a bound, or else infinity."""
        way = bound - theta
        ratio = bound / theta
        folds = ratio.log()
        by_factor = (theta * folds).where(folds.abs() <= _MAX_FOLDS, way * torch.inf)
        by_square = theta * (ratio * ratio.abs() - 1) / 2
        return by_factor.where(self.scales, by_square.where(self.squares, way))

    @cached_property
    def _has_squares(self) -> bool:
        return bool(self.squares.any())


def _size(state: State) -> Tensor:
    """Return the size of what is rounded in each curve's residual."""
    values = torch.cat([state.coef, state.theta], 1)
    terms = (state.gram.diagonal(0, 1, 2)[:, :-1] * values.square()).sum(1)
    return (terms + state.gram[:, -1, -1]).sqrt()
