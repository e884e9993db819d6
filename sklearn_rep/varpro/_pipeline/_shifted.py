"""The fit of a built-in basis whose measured response may be out of place."""

from functools import cached_property

import numpy as np
from torch import Tensor

from .._bases._fitted import hidden_names
from .._linear import host
from .._problem._problem import Problem
from .._result._result import Result
from .._tables import beside
from ._base import replace_groups
from ._built_in import BuiltInPipeline

_POOLED_CURVES = 128  # of a map, which tell a shift that all have in common


class ShiftedPipeline(BuiltInPipeline):
    """Fit with the response held, and then free. "auto" keeps the one of lower BIC."""

    def _solved(self, problem: Problem, given: Tensor) -> Result:
        is_found = np.isnan(host(given)[0, self._is_shift])
        if not (len(is_found) and is_found.all()):
            return super()._solved(problem, given)
        if not (self.has_errors and self.solver.max_iter):
            return self._searched(problem, given, self.settings.n_init)
        common = self._common_shift
        held, free = self._both(problem, given, common)
        is_held = ~self._pays(held, free)
        if common or not hidden_names(self.basis):
            # The user or the whole map asks for a shift, which a dim curve cannot tell.
            is_held &= self.judge.are_good(held) & ~self.judge.are_good(free)
        replace_groups(free, np.arange(len(is_held)), held, is_held)
        return free

    def _both(
        self, problem: Problem, given: Tensor, shift: float
    ) -> tuple[Result, Result]:
        """Return the fit with this shift, and that with the best one."""
        values = beside(np.where(self._is_shift, shift, np.nan), given)
        parameters = problem.parameters.fixed_at(values)
        start = given.where(values.isnan(), parameters.clip(values))
        held = super()._solved(problem._replace(parameters=parameters), start)
        free = self._fit(problem, given.new_tensor(held.theta))
        gains = self._pays(held, free)
        is_doubtful = self._has_failed(free) & (gains | self._has_failed(held))
        if sum(self.mixture.counts) > 1:  # one of them may stand in for the shift
            is_doubtful |= gains
        self._search_again(problem, given, free, is_doubtful)
        return held, free

    def _pays(self, held: Result, free: Result) -> np.ndarray:
        """Mark the groups whose likelihood rises by more than BIC charges."""
        price = np.log(held.goodness.n_seen) * self._is_shift.sum()
        return held.goodness.misfit - free.goodness.misfit > price

    @cached_property
    def _is_shift(self) -> np.ndarray:
        """Mark the shifts: all, or the hidden ones if there are such."""
        marks = np.array([name == "shift" for _, name in self.mixture.names], bool)
        first = self.layout.n_shown if hidden_names(self.basis) else 0
        return marks & (np.arange(len(marks)) >= first)

    @cached_property
    def _common_shift(self) -> float:
        """One shift for a map, if its BIC beats none, and one for each curve."""
        n_targets = self.data.y.shape[1]
        if not self.is_map or n_targets == 1 or self._is_shift.sum() > 1:
            return 0.0
        chosen = np.linspace(0, n_targets - 1, min(n_targets, _POOLED_CURVES)).astype(
            int
        )
        problem = self.posed(self.data, self.model, chosen).unlinked()
        given = self.given if len(self.given) == 1 else self.given[chosen]
        fits = self._both(problem, given, 0.0)[1]
        shifts = fits.theta[:, self._is_shift][:, 0]
        weights = fits.errors.theta_error[:, self._is_shift][:, 0] ** -2
        is_known = self.judge.are_good(fits) & np.isfinite(weights)
        shifts, weights = shifts[is_known], weights[is_known]
        mean, price = weights @ shifts / weights.sum(), np.log(len(self.X))
        is_common = weights @ (shifts - mean) ** 2 < (len(shifts) - 1) * price
        is_real = weights.sum() * mean**2 > price + np.log(len(shifts))
        return float(mean) if is_common and is_real else 0.0
