"""The Gauss-Newton solver: its stages, from rough to exact, and their record."""

from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from .._bases._models import FunctionModel
from .._linear import dot, host
from .._problem._problem import Problem
from .._tables import beside, joined
from ._linked import minimise_linked
from ._solver import Run, Solver
from ._trust_region import State, Working, evaluate, minimise

# About a ten-thousandth of a standard error.
LOOSE_TOL = 1e-5
_DIFFERENCES_TOL = 1e-7  # all that differences can give
# Weights that follow the fit begin from a rough one under steady weights.
_ROUGH_TOL = 0.3
_ROUND_TOL = 1e-3  # of a fit whose noise level will be set again
# For so many steps a function's parameters change by factors, as a rate does. From a
# poor start, a plain step can throw one past 0, or to where it has no effect.
_RELATIVE_STEPS = 8


@dataclass
class GaussNewton(Solver):
    name = "gauss-newton"
    max_iter: int = 300
    tol: float = 1e-10
    is_near: bool = False  # whether the starts are next to their minima

    def run(self, problem: Problem, start: Tensor) -> Run:
        """Fit under steady weights, and then under those that follow the fit.

        A function's first steps take its derivatives from differences.
        """
        noise, stages = problem.noise, _Stages(self, problem, start)
        if not self.max_iter:
            problem = problem._replace(parameters=problem.parameters.fixed_at(start))
        if noise.follows_fit:
            steady, tol = problem.steady(self.order), max(self.tol, _ROUGH_TOL)
        else:
            steady, tol = problem.compressed(), self.tol
        is_rough = not (steady.linear.is_precise or self.is_near)
        if is_rough and isinstance(steady.model, FunctionModel):
            rough = steady._replace(
                model=replace(steady.model, has_graph=False),
                parameters=steady.parameters._replace(scales=host(start) != 0),
            )
            stages.run(rough, max(tol, _DIFFERENCES_TOL), most=_RELATIVE_STEPS)
        state = stages.run(steady, tol)
        if not noise.follows_fit:
            return stages.end()._replace(state=state if steady is problem else None)
        fitted, working = problem.Y, Working(steady.Y, steady.root)
        if noise.n_rounds > 1:  # or the level does not depend on the fit
            theta, coef = (beside(a, start) for a in (state.theta, state.coef))
            fitted = problem.design(theta).fitted(coef)
        for tol in [max(self.tol, _ROUND_TOL)] * (noise.n_rounds - 1) + [self.tol]:
            level = noise.level(problem.Y, problem.Y - fitted, problem.weights)
            working = stages.run(problem._replace(level=level), tol, working).working
            fitted = working.fitted
        return stages.end()._replace(residual=problem.Y - fitted, level=level)


class _Stages:
    """Searches that go on from each other, and share one budget of steps."""

    def __init__(self, solver: Solver, problem: Problem, start: Tensor) -> None:
        self.solver = solver
        self.problem = problem
        self.start, self.theta = start, host(start)
        self.n_steps = np.zeros(len(start), np.int64)
        self.states: list[State] = []

    def run(
        self,
        problem: Problem,
        tol: float,
        working: Working | None = None,
        most: int | None = None,
    ) -> State:
        state = evaluate(problem, self.theta, working)
        self.states[-1:] = [state]
        # At a fixed theta, the coefficients may still need steps.
        budget = (self.solver.max_iter or GaussNewton.max_iter) - self.n_steps
        budget = budget if most is None else np.minimum(budget, most)
        if problem.parameters.links is None:
            state, stop = minimise(problem, state, budget, tol, self._observe)
        else:
            state, stop = minimise_linked(problem, state, budget, tol)
        self.theta, self.loss, self.has_ended = state.theta, state.loss, stop.has_ended
        if self.solver.max_iter:
            self.n_steps = self.n_steps + stop.n_steps
        return state

    def _observe(self, state: State) -> None:
        if self.solver.report is not None and self.solver.max_iter:
            self.states.append(state)
            self.solver.report(state.model.squares[0] / 2)

    def end(self) -> Run:
        history = None if self.solver.report is None else self._history()
        ends = self.theta, self.loss, self.n_steps, self.has_ended
        theta, loss, n_steps, has_ended = (beside(a, self.start) for a in ends)
        return Run(self.start, theta, loss, n_steps, has_ended, history)

    def _history(self) -> np.ndarray:
        theta, coef, pull, squares = joined(
            [(s.theta, s.coef, s.model.pull, s.model.squares) for s in self.states]
        )
        problem, at = self.problem, beside(theta, self.start)
        history = np.zeros((3, len(theta)))
        history[0] = squares / 2
        if problem.rules.alpha or problem.decay:
            history[1] = host(problem.penalty(at, beside(coef, at)))
        history[2] = np.sqrt(dot(pull, pull))
        if problem.parameters.is_constrained:
            history[2] = host(problem.parameters.gap(at, beside(-pull, at)))
        return history
