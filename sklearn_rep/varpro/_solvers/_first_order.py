"""The solvers that need only the gradient: when they stop, and how they reweigh."""

import math
from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from .._problem._problem import Problem
from ._descent import Iterate, Steps, frank_wolfe, projected_lbfgs
from ._solver import Run, Solver

# Where rounding ends the search, a gap under this share of the first is a minimum.
_NEAR_ENOUGH = 1e-3
# Weights that follow the fit are set in rounds. Digits beyond those that the next
# weights will change are wasted, so a round's tol is a share of their last change.
_TOL_PER_CHANGE = 1e-2
_FIRST_CHANGE = 0.1
_MAX_ROUNDS = 40
# Small counts can make the weights swing. If their change does not fall to this share,
# they move half as far, down to the least share.
_SETTLING_RATE = 0.8
_LEAST_MOVE = 0.25
# Relative changes of the weights: one that no longer shows in the fit, and one that is
# small beside the fit's errors.
_SETTLED = 1e-5
_NEARLY_SETTLED = 1e-2

Record = tuple[float, float, float]  # the loss, the penalty in it, and the gap


@dataclass
class FirstOrder(Solver):
    max_iter: int = 1000
    tol: float = 1e-8

    @abstractmethod
    def steps(self, problem: Problem, here: Iterate) -> Steps:
        """Yield the iterates from this one on, with their gaps."""

    def run(self, problem: Problem, start: Tensor) -> Run:
        if problem.noise.follows_fit:
            return self._reweighted(problem, start)
        small = problem.lowered(self.dtype)
        return self.minimise(small.compressed() if self.max_iter else small, start)

    def minimise(self, problem: Problem, start: Tensor) -> Run:
        """Minimise the loss as it is. This reads only its value and its gradient."""
        records = list[Record]()
        last, has_ended = self.descend(problem, start, self.tol, self.max_iter, records)
        return _run(start, last.point.theta, last.loss, has_ended, records)

    def descend(
        self,
        problem: Problem,
        theta: Tensor,
        tol: float,
        most: int,
        records: list[Record],
    ) -> tuple[Iterate, bool]:
        """Step until the gap is `tol` times its first value; tell if it got there.

        The steps go on from those in `records`, up to `most` in all.
        """
        if (start := Iterate.at(problem, theta)).loss == math.inf:
            return start, False
        del records[-1:]
        first = len(records)
        for last, gap in self.steps(problem, start):
            if len(records) > first and self.report is not None:
                self.report(last.loss)
            records.append((last.loss, last.penalty, gap))
            if (has_ended := gap <= tol * records[first][2]) or len(records) > most:
                return last, has_ended
        # No step lowers the loss: at a minimum that is found to rounding, or stuck.
        return last, gap <= _NEAR_ENOUGH * max(records[first][2], last.loss)

    def _reweighted(self, problem: Problem, start: Tensor) -> Run:
        """Weigh each cell as the fit suggests and refit, until the weights settle.

        For counts, the fixed point solves the likelihood equations.
        """
        noise, Y, weights = problem.noise, problem.Y, problem.weights
        variance = 1 / noise.first_weights(Y, weights, self.order)
        theta, share, change, records = start, 1.0, math.inf, list[Record]()
        for round in range(_MAX_ROUNDS):
            tol = max(_TOL_PER_CHANGE * min(change, _FIRST_CHANGE), self.tol)
            most = self.max_iter if round else self.max_iter // 2
            weighted = problem.reweighted(1 / variance)
            (point, *_), has_ended = self.descend(weighted, theta, tol, most, records)
            theta, residual = point.theta, Y - point.design.fitted(point.coef)
            level = noise.level(Y, residual, weights)
            cost, factors = noise.weigh(Y, residual, level)
            if not change >= (_SETTLED if has_ended else _NEARLY_SETTLED):
                break
            before, change = (
                change,
                float((1 - variance * factors).square().mean().sqrt()),
            )
            if not change < _SETTLING_RATE * before:
                share = max(share / 2, _LEAST_MOVE)
            variance = variance + share * (1 / factors - variance)
        loss = float((weights * cost).sum().nan_to_num(math.inf, math.inf))
        run = _run(start, theta, loss, has_ended and change < _NEARLY_SETTLED, records)
        return run._replace(residual=residual, level=level)


@dataclass
class LBFGS(FirstOrder):
    name = "lbfgs"

    def steps(self, problem: Problem, here: Iterate) -> Steps:
        return projected_lbfgs(problem, here)


@dataclass
class FrankWolfe(FirstOrder):
    name = "frank-wolfe"
    tol: float = 1e-6

    def steps(self, problem: Problem, here: Iterate) -> Steps:
        return frank_wolfe(problem, here)


def _run(
    start: Tensor, theta: Tensor, loss: float, has_ended: bool, records: list[Record]
) -> Run:
    n_steps = start.new_tensor([len(records) - 1], dtype=torch.int64)
    ended = start.new_tensor([has_ended], dtype=torch.bool)
    return Run(
        start, theta, start.new_tensor([loss]), n_steps, ended, np.array(records).T
    )
