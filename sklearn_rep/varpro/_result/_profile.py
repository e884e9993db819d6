"""Intervals from the profile likelihood: one entry is moved, and the rest fitted."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._linear import finite, host
from .._problem._problem import Problem
from .._solvers import Solver
from .._tables import beside

# An end is infinite beyond this factor on a scale, or this multiple of another entry.
_FARTHEST = 1e6
_MOST_GROWTH = 3  # of the distance, in one step
_TOL = 1e-5  # on the root of the loss's rise, as a share of that at the end
_NARROW = 1e-4  # a bracket of this share of the distance holds a jump, and no root
_MAX_FITS = 100


class Profile(NamedTuple):
    """A problem at its minimum. The ends lie where the loss has risen by `rise`."""

    problem: Problem
    solver: Solver
    theta: np.ndarray
    loss: np.ndarray
    rise: np.ndarray  # for each group; linked groups have one for their total

    def ends(self, entry: int, steps: np.ndarray) -> np.ndarray:
        """Return both ends for each group, as two rows, from first guesses of them."""
        parameters, center = self.problem.parameters, self.theta[:, entry]
        if (ties := parameters.ties) is not None and ties.follows[entry]:
            source, factor, offset = (part[entry] for part in ties)
            return np.sort(self.ends(source, steps / abs(factor)) * factor + offset, 0)
        bounds = parameters.bounds(beside(self.theta, self.problem.Y))
        lower, upper = (host(side)[:, entry] for side in bounds)
        steps = np.where(steps > 0, steps, np.where(center, abs(center), 1.0) / 10)
        links = parameters.links
        is_common = links is not None and entry in links.entries
        cases = np.flatnonzero((lower < upper) & np.isfinite(self.loss + self.rise))
        ends = np.tile(np.where(lower < upper, np.nan, center), (2, 1))
        cases = cases[:1] if is_common else cases
        for row, (sign, bound) in enumerate(((-1, lower), (1, upper))):
            found = self._side(
                entry, cases, sign, steps[cases], bound[cases], is_common
            )
            ends[row, slice(None) if is_common and len(cases) else cases] = found
        return ends

    def _side(
        self,
        entry: int,
        cases: np.ndarray,
        sign: int,
        steps: np.ndarray,
        bound: np.ndarray,
        is_common: bool,
    ) -> np.ndarray:
        """Return one end for each case. A scale is searched in its logarithm."""
        center, scales = self.theta[cases, entry], self.problem.parameters.scales
        is_scale = scales is not None and scales[entry]
        farthest = _FARTHEST * np.maximum(np.maximum(steps, abs(center)), 1)
        limits = np.minimum(abs(bound - center), farthest)
        if is_scale:
            steps = np.minimum(steps / abs(center), 1)
            limits = np.fmin(abs(np.log(bound / center)), np.log(_FARTHEST))

        def value(distance: np.ndarray, some: Any) -> np.ndarray:
            if is_scale:
                return center[some] * np.exp(sign * np.sign(center[some]) * distance)
            return center[some] + sign * distance

        is_linked = self.problem.parameters.links is not None
        starts = [self.theta if is_linked else self.theta[case] for case in cases]

        def height(distance: np.ndarray, some: np.ndarray) -> np.ndarray:
            values, firsts = value(distance, some), [starts[j] for j in some]
            if is_linked:
                targets = [slice(None)] if is_common else cases[some]
                fits = map(self._together, firsts, [entry] * len(some), targets, values)
                thetas, rises = zip(*fits, strict=True)
            else:
                thetas, rises = self._apart(
                    np.array(firsts), entry, cases[some], values
                )
            heights = np.sqrt(np.maximum(rises, 0) / self.rise[cases[some]])
            for j in np.flatnonzero(heights < 1):  # The next fit starts from inside.
                starts[some[j]] = thetas[j]
            return heights

        distance = crossing(height, steps, limits)
        return np.where(distance < np.inf, value(distance, slice(None)), sign * np.inf)

    def _apart(
        self, start: np.ndarray, entry: int, groups: np.ndarray, values: np.ndarray
    ) -> tuple[Any, Any]:
        """Fit some groups, each with its value of the entry."""
        theta, loss = self._held(self.problem.take(groups), start, (..., entry), values)
        return theta, loss - self.loss[groups]

    def _together(
        self, start: np.ndarray, entry: int, targets: Any, value: float
    ) -> tuple[np.ndarray, float]:
        """Fit linked groups, with this value of the entry in one of them or in all."""
        theta, loss = self._held(self.problem, start, (targets, entry), value)
        return theta, (loss - self.loss)[np.isfinite(self.loss)].sum()

    def _held(
        self, problem: Problem, start: np.ndarray, cells: Any, values: Any
    ) -> tuple[np.ndarray, np.ndarray]:
        known = np.full(start.shape, np.nan)
        known[cells] = values
        parameters = problem.parameters.fixed_at(beside(known, problem.Y))
        first = parameters.project(beside(start, problem.Y))
        run = self.solver.run(problem._replace(parameters=parameters), first)
        return host(run.theta), host(run.loss)


def crossing(
    height: Callable[[np.ndarray, np.ndarray], np.ndarray],
    steps: np.ndarray,
    limits: np.ndarray,
) -> np.ndarray:
    """Return where some curves that rise from the origin reach 1, by guarded secants.

    ``height(distances, curves)`` evaluates them. The result is infinite for one that
    stays below 1 up to its limit, or for as long as it is finite.
    """
    found, left = np.full(len(steps), np.inf), np.flatnonzero(limits > 0)
    at, limit = np.minimum(steps, limits)[left], limits[left]
    inner, outer = np.zeros(len(left)), np.full(len(left), np.inf)
    last, before, beyond = np.zeros((3, len(left)))
    for _ in range(_MAX_FITS):
        if not len(left):
            break
        here = height(at, left)
        is_inside = here < 1
        inner, outer = np.where(is_inside, at, inner), np.where(is_inside, outer, at)
        beyond = np.where(is_inside, beyond, here)
        is_narrow = outer - inner < _NARROW * inner
        is_open = (inner >= limit) | (is_narrow & ~np.isfinite(beyond))
        found[left] = np.where(is_open, np.inf, at)
        # At a jump, the outer fit began too far away, and is tried again from near by.
        is_jump = is_narrow & (beyond > 1 + _NARROW**0.5) & (here != beyond)
        secant = at + finite((1 - here) * (at - last) / (here - before), np.inf)
        is_between = (secant > inner) & (secant < np.minimum(outer, _MOST_GROWTH * at))
        other = np.where(outer < np.inf, (inner + outer) / 2, _MOST_GROWTH * at)
        ahead = np.where(is_jump, outer, np.where(is_between, secant, other))
        goes_on = ~(is_open | (abs(here - 1) < _TOL) | (is_narrow & ~is_jump))
        outer = np.where(is_jump, np.inf, outer)
        state = left, np.minimum(ahead, limit), limit, inner, outer, at, here, beyond
        left, at, limit, inner, outer, last, before, beyond = (
            a[goes_on] for a in state
        )
    return found
