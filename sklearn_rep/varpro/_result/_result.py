"""Each group's parameters, errors and statistics, whichever solver found them."""

from typing import Any, NamedTuple

import torch

from ..._core import to_numpy
from .._problem._problem import Problem
from .._solvers import Run
from .._solvers._trust_region import evaluate
from .._tables import by_field
from ._errors import estimate_errors
from ._goodness import goodness_of


class Result(NamedTuple):
    """Arrays with a first axis over the groups. Coefficients end with any intercept."""

    start: Any
    objective: Any  # what the solver minimised
    n_steps: Any
    has_ended: Any
    theta: Any
    coef: Any  # (n_groups, n_targets, m)
    loss: Any  # half the squares under the last weights, and any penalty
    errors: Any = None
    goodness: Any = None


def result_of(problem: Problem, run: Run, with_errors: bool) -> Result:
    """Solve for the coefficients at the end of a run, under the last weights."""
    final = problem = problem._replace(level=run.level)
    if run.residual is not None:
        final = problem.reweighted(
            problem.noise.weigh(problem.Y, run.residual, run.level)[1]
        )
    from_run = run.start, run.loss, run.n_steps, run.has_ended, run.theta
    if not with_errors:
        point = final.evaluate(run.theta)
        loss = run.theta.new_tensor(final.loss(point)[:1])
        return by_field(to_numpy, Result(*from_run, point.coef, loss))
    state = run.state or evaluate(final, run.theta)
    model = state.model
    F, null = model.inverted(problem.parameters.free(run.theta))
    goodness = goodness_of(problem, final, state, run.residual, F.any(1).sum(1))
    has_errors = goodness.has_signal & state.loss.isfinite()
    deviation = goodness.variance.sqrt().where(has_errors, torch.nan)
    errors = estimate_errors(problem, state, F, null, deviation)
    # One step of iterative refinement.
    coef = state.coef + (model.absorbed[:, :, -1:] @ model.factor.mT)[:, :, 0]
    return by_field(to_numpy, Result(*from_run, coef, state.loss, errors, goodness))
