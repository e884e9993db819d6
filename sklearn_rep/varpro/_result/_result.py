"""Each group's parameters, errors and statistics, whichever solver found them."""

from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from ..._core import to_arrays, to_numpy
from .._linear import host, squared
from .._problem._problem import Problem
from .._solvers import Run
from .._solvers._trust_region import State, evaluate
from .._tables import beside
from ._errors import estimate_errors
from ._goodness import goodness_of
from ._shared import Shared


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
    # Marks the entries of theta that differ in another minimum that is about as low.
    rivals: Any = None
    is_good: Any = None  # the verdict, once it is known
    history: Any = None  # for one group, an array that holds `Run.history` as an object


def result_of(problem: Problem, run: Run, with_errors: bool) -> Result:
    """Solve for the coefficients at the end of a run, under the last weights."""
    final = problem = problem._replace(level=run.level)
    if run.residual is not None:
        final = problem.reweighted(
            problem.noise.weigh(problem.Y, run.residual, run.level)[1]
        )
    parts = run.start, run.loss, run.n_steps, run.has_ended, run.theta
    start, objective, n_steps, has_ended, theta = map(np.copy, to_arrays(*parts))
    from_run = start, objective, n_steps, has_ended, theta
    if not with_errors:
        point = final.evaluate(run.theta)
        loss = np.array(final.loss(point)[:1])
        return Result(*from_run, problem.rules.exact(to_numpy(point.coef)), loss)

    if is_global := problem.Y.shape[1] > 1:
        point = final.evaluate(run.theta)
        model = final.linearise(point)
        state = State(theta, host(point.coef), model.squares / 2, model)
        chi2 = host(squared(point.residual))
    else:
        state = run.state or evaluate(final, theta)
        model = state.model
        chi2 = np.maximum(model.squares - _penalty(final, run.theta, state), 0)[:, None]
    free = problem.parameters.free(theta)
    if problem.parameters.links is None:
        F, null = model.inverted(free)
        rank = F.any(1).sum(1)
    else:
        shared = Shared.of(problem.parameters, state)
        F, null, rank = shared.own_factor, shared.null, shared.rank
    goodness = goodness_of(problem, final, state, chi2, run.residual, rank)
    deviation = np.sqrt(goodness.variance)
    if problem.parameters.links is not None:
        F = np.concatenate([F * deviation[:, :, None], shared.factor(deviation)], 2)
    elif is_global and not problem.noise.is_known:
        # The sandwich: each target moves theta by as much as its own noise allows.
        noisy = final.linearise(point, beside(deviation[:, :, None], run.theta))
        F = F @ (noisy.root @ F).swapaxes(1, 2)
        F = np.pad(F, [(0, 0), (0, 0), (0, F.shape[1] - F.shape[2])])
    else:
        F = F * deviation[:, :1, None]
    has_errors = goodness.has_signal & np.isfinite(state.loss)
    if not has_errors.all():
        F[~has_errors] = deviation[~has_errors] = np.nan
    errors = estimate_errors(problem, state, free, F, null, deviation)
    if null is None:  # A fit that found nothing has no errors to lose.
        errors.is_accurate[np.isfinite(state.loss) & ~goodness.has_signal] = True
    # One step of iterative refinement.
    coef = state.coef + (model.factor @ model.absorbed[:, :, -1, :, None])[..., 0]
    coef = problem.rules.exact(coef)
    rivals = np.zeros(theta.shape, bool)
    return Result(*from_run, coef, state.loss, errors, goodness, rivals)


def _penalty(problem: Problem, theta: Tensor, state: State) -> Any:
    """Return the part of the model's squares that is no residual."""
    if not (problem.rules.alpha or problem.decay):
        return 0.0
    return 2 * host(problem.penalty(theta, beside(state.coef, theta)))
