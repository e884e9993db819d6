"""The one meaning of `converged_`: the ways in which a group's fit can end badly."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from ..._core import warn
from ...exceptions import ConvergenceWarning, IdentifiabilityWarning
from .._bases._models import Model
from .._parameters._layout import Layout
from .._solvers import Solver
from ._result import Result

# Terms cancel if they are this many times the curve, and within two errors of 0.
_CANCELLING_SHARE = 3
_MAX_NAMED = 20  # columns in one message


class Fault(NamedTuple):
    groups: Any  # marks those that have it
    of_curves: str  # what follows their number, in a map's warning
    sentence: str
    category: type[Warning] = IdentifiabilityWarning


@dataclass(frozen=True)
class Judge:
    """Finds the faults in the results of one model."""

    model: Model
    layout: Layout
    solver: Solver
    has_known_noise: bool

    def are_good(self, result: Result) -> np.ndarray:
        return _without(list(self._faults(result)), len(result.loss))

    def verdict(self, result: Result, is_map: bool) -> np.ndarray:
        """Return which fits ended well, with one warning for all the others."""
        faults = list(self._faults(result))
        is_good = _without(faults, len(result.loss))
        sentences = [fault.sentence for fault in faults]
        if is_map:
            sentences = [
                f"{(~is_good).sum():,} of {len(is_good):,} curves are False in converged_.",
                *(f"{f.groups.sum():,} {f.of_curves}. {f.sentence}" for f in faults),
            ]
        if faults:
            warn(" ".join(sentences), faults[0].category)
        return is_good

    def _faults(self, result: Result) -> Iterator[Fault]:
        """A fit that is not finite, or that has no signal, is not judged further."""
        judged = np.isfinite(result.loss)
        if not judged.all():
            remedy = "Rescale X and y, or change theta0."
            yield Fault(~judged, "are not finite", remedy, ConvergenceWarning)
        if result.goodness is not None:
            has_signal = result.goodness.has_signal
            is_seen = judged & (result.goodness.n_cells > 0)
            if (is_zero := is_seen[:, None] & result.goodness.is_zero).any():
                yield Fault(
                    is_zero.any(1),
                    "have a component that vanished",
                    f"The basis is zero on every row in columns {self._columns(is_zero)}. "
                    "Shift X towards 0, or change theta0.",
                )
            if (is_flat := judged & ~has_signal).any():
                yield Fault(
                    is_flat,
                    "hold no signal",
                    "The fit explains no more than a constant does: y is empty, flat "
                    "or only noise, or the start is poor.",
                )
            judged = judged & has_signal
            yield from self._undetermined(result, judged)
        is_cut = result.n_steps >= self.solver.max_iter
        if (groups := judged & ~result.has_ended & is_cut).any():
            yield Fault(
                groups,
                "had not ended within max_iter",
                f"solver={self.solver.name!r} did not converge in max_iter={self.solver.max_iter} "
                "steps. Raise max_iter or tol, or give a better start.",
                ConvergenceWarning,
            )
        if (groups := judged & ~result.has_ended & ~is_cut).any():
            yield Fault(
                groups,
                "have stalled",
                "The fit stalled: no step lowers the loss, but it did not converge. The "
                "basis may not be smooth or finite nearby, or components may have "
                "merged. Try another theta0, n_init, a constraint or fewer components.",
                ConvergenceWarning,
            )

    def _undetermined(self, result: Result, judged: np.ndarray) -> Iterator[Fault]:
        """Yield the ways in which the data leave parameters without a meaning."""
        errors, goodness = result.errors, result.goodness
        theta, judged = result.theta, judged[:, None]
        is_vague = judged & (errors.theta_error > np.abs(theta))
        is_vague |= judged & ~result.has_ended[:, None]
        runs_off = is_vague
        if is_vague.any():
            runs_off = is_vague & self.model.is_far(theta, result.start)
        if runs_off.any():
            yield Fault(
                runs_off.any(1),
                "have a parameter that ran off",
                f"{self._named(runs_off)} ran off to {theta[runs_off][0]:.3g}, where the "
                "data no longer determine it. "
                + self.model.remedy(runs_off.sum(0).argmax()),
            )
        coef, error = (np.hypot.reduce(a, 1) for a in (result.coef, errors.coef_error))
        cancels = (goodness.shares > _CANCELLING_SHARE) & (2 * error > np.abs(coef))
        if (cancels := cancels & judged).any():
            yield Fault(
                cancels.any(1),
                "have components that cancel",
                f"The terms of columns {self._columns(cancels)} are far larger than the "
                "data and cancel each other, so their values mean nothing. Use fewer "
                "components, or positive=True.",
            )
        is_lost = np.isinf(errors.theta_error) & judged
        is_dependent = errors.is_dependent & judged
        has_no_dof = judged & (goodness.n_cells <= goodness.n_fitted)[:, None]
        has_no_dof &= not self.has_known_noise
        if (marks := np.hstack([is_lost, is_dependent, has_no_dof]).any(1)).any():
            causes = {
                f"the basis is rank-deficient, as columns {self._columns(is_dependent)} "
                "depend on each other": is_dependent,
                f"{self._named(is_lost)} can change without changing the fit, as "
                "autograd sees it": is_lost,
                "there are no more data than parameters, so the noise is unknown": has_no_dof,
            }
            found = "; ".join(cause for cause, own in causes.items() if own.any())
            yield Fault(
                marks,
                "are not identified",
                f"The model is not identified: {found}. The standard errors concerned "
                f"are NaN.",
            )
        if (is_short := judged & (np.abs(theta) < self.model.resolution())).any():
            yield Fault(
                is_short.any(1),
                "have a lifetime that is too short",
                f"{self._named(is_short)} is shorter than the response can resolve, and "
                "may only stand in for a response that is out of place. Use "
                "Exponentials(..., shift=True).",
            )

    def _named(self, marks: Any) -> str:
        return ", ".join(compress(self.layout.labels(), marks.any(0)))

    def _columns(self, marks: np.ndarray) -> list[int | str]:
        n_basis = marks.shape[1] - self.model.intercept
        columns = np.flatnonzero(marks.any(0))[:_MAX_NAMED]
        return [int(j) if j < n_basis else "intercept" for j in columns]


def _without(faults: list[Fault], n_groups: int) -> np.ndarray:
    return ~np.any([np.zeros(n_groups, bool), *(f.groups for f in faults)], axis=0)
