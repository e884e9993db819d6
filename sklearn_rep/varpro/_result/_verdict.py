"""The one meaning of `converged_`: the ways in which a group's fit can end badly."""

from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np

from ..._core import warn
from ...exceptions import ConvergenceWarning, IdentifiabilityWarning
from .._bases._models import Model
from .._parameters._layout import Layout
from .._solvers import Solver
from ._result import Result
from ._significance import are_noise

# Terms cancel if they are this many times the curve, and within two errors of 0.
_CANCELLING_SHARE = 3
_MAX_NAMED = 20  # columns in one message

Faults = dict[str, np.ndarray]

# What a map's warning says of some curves, and what any warning says of their fault.
_OF_THE_SEARCH = {
    "are not finite": "Rescale X and y, or change theta0.",
    "had not ended within max_iter": "solver={solver.name!r} did not converge in "
    "max_iter={solver.max_iter} steps. Raise max_iter or tol, or give a better start.",
    "have stalled": "The fit stalled: no step lowers the loss, but it did not "
    "converge. The basis may not be smooth or finite nearby, or components may have "
    "merged. Try another theta0, n_init, a constraint or fewer components.",
}
_OF_THE_DATA = {
    "have a column of zeros": "The basis is zero on every row in columns {columns}. "
    "Shift X towards 0, or change theta0.",
    "hold no signal": "The fit explains no more than a constant does: y is empty, flat "
    "or only noise, or the start is poor.",
    "have a component that may be noise": (
        "The component of {names} explains no more than noise would. Use fewer "
        "components, or keep its parameters constant with fixed."
    ),
    "have a parameter that ran off": "{names} ran off to {value:.3g}, where the data "
    "no longer determine it. {remedy}",
    "have a rival fit": (
        "The data do not determine {names}: a value many standard errors away fits "
        "about as well. Choose between them with theta0 or a Box."
    ),
    "have components that cancel": "The terms of columns {columns} are far larger than "
    "the data and cancel each other, so their values mean nothing. Use fewer "
    "components, or positive=True.",
    "have dependent columns": "The model is not identified: the basis is "
    "rank-deficient, as columns {columns} depend on each other. Their errors are NaN.",
    "have a redundant parameter": "The model is not identified: {names} can change "
    "without changing the fit. The errors concerned are NaN.",
    "have too few points": "The model is not identified: there are no more data than "
    "parameters, so the noise is unknown.",
    "have a lifetime that is too short": (
        "{names} is shorter than the response can resolve, and may only compensate "
        "for a misaligned response. Use Exponentials(..., shift=True)."
    ),
}


@dataclass(frozen=True)
class Judge:
    """Finds the faults in the results of one model."""

    model: Model
    layout: Layout
    solver: Solver
    has_known_noise: bool

    def are_good(self, result: Result) -> Any:
        if result.is_good is not None:
            return result.is_good
        with np.errstate(all="ignore"):
            _, first, others = self._faults(result)
        return ~np.concatenate([*first.values(), *others.values()], 1).any(axis=1)

    def verdict(self, result: Result, is_map: bool) -> tuple[np.ndarray, list[str]]:
        """Return which fits ended well, and warn of the causes of the others."""
        if (is_good := self.are_good(result)).all():
            return is_good, []
        with np.errstate(all="ignore"):
            judged, first, others = self._faults(result)
        faults = first | {fault: marks & judged for fault, marks in others.items()}
        found = {fault: marks for fault, marks in faults.items() if marks.any()}
        causes = [
            f"{marks.any(axis=1).sum():,} {fault}. " * is_map
            + self._explained(fault, marks, result.theta)
            for fault, marks in found.items()
        ]
        count = f"{(~is_good).sum():,} of {len(is_good):,}"
        warn(
            f"{count} curves are False in converged_. " * is_map + " ".join(causes),
            IdentifiabilityWarning
            if found.keys() & _OF_THE_DATA
            else ConvergenceWarning,
        )
        return is_good, causes

    def _faults(self, result: Result) -> tuple[np.ndarray, Faults, Faults]:
        """Mark each fault by group: as a whole, by column, or by entry of theta.

        A fit that is not finite, or that has no signal, has one of the first faults.
        The others count only for the groups that are marked as judged further.
        """
        judged = np.isfinite(result.loss)[:, None]
        is_open = ~result.has_ended[:, None]
        is_cut = result.n_steps[:, None] >= self.solver.max_iter
        first, others = {"are not finite": ~judged}, {}
        if (goodness := result.goodness) is not None:
            has_signal, n_cells = (
                goodness.has_signal[:, None],
                goodness.n_cells[:, None],
            )
            first["have a column of zeros"] = judged & (n_cells > 0) & goodness.is_zero
            first["hold no signal"] = judged & ~has_signal
            judged, errors, size = judged & has_signal, result.errors, abs(result.theta)
            runs_off = self.model.is_lost(
                result.theta, errors.theta_error, result.start, is_open
            )
            n_rows = n_cells / result.coef.shape[1]
            reach, n_places = self.model.components(result.theta, n_rows)
            is_noise = np.zeros(size.shape, bool)
            if reach is not None:
                is_noise = are_noise(result, reach, n_places, self.has_known_noise)
            if (cancels := goodness.shares > _CANCELLING_SHARE).any():
                coef, error = np.hypot.reduce([result.coef, errors.coef_error], axis=2)
                cancels &= 2 * error > abs(coef)
            has_no_dof = n_cells <= goodness.n_fitted[:, None]
            others = {
                "have a component that may be noise": is_noise,
                "have a parameter that ran off": runs_off,
                "have a rival fit": result.rivals,
                "have components that cancel": cancels,
                "have dependent columns": errors.is_dependent & ~goodness.is_zero,
                "have a redundant parameter": np.isinf(errors.theta_error) & ~runs_off,
                "have too few points": has_no_dof & (not self.has_known_noise),
                "have a lifetime that is too short": size < self.model.resolution(),
            }
        others["had not ended within max_iter"] = is_open & is_cut
        others["have stalled"] = is_open & ~is_cut
        return judged, first, others

    def _explained(self, fault: str, marks: np.ndarray, theta: np.ndarray) -> str:
        text, counts = (_OF_THE_SEARCH | _OF_THE_DATA)[fault], marks.sum(axis=0)
        fields: dict[str, Any] = {"solver": self.solver}
        if "{names}" in text:
            fields["names"] = ", ".join(compress(self.layout.labels(), counts))
            fields["value"] = theta[marks][0]
            fields["remedy"] = self.model.remedy(counts.argmax())
        if "{columns}" in text:
            n_basis = len(counts) - self.model.intercept
            columns = np.flatnonzero(counts)[:_MAX_NAMED].tolist()
            fields["columns"] = [j if j < n_basis else "intercept" for j in columns]
        return text.format(**fields)
