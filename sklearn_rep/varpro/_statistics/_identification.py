"""The warning that the data do not determine all of a model."""

from collections.abc import Iterable
from itertools import compress

import numpy as np

from ..._core import to_numpy, warn
from ...exceptions import ConvergenceWarning
from .._problem._linear import QRSolution
from .._problem._reduced import Point
from ._errors import Errors

_MAX_NAMED = 20  # columns in one message


def column_names(columns: np.ndarray, n_basis: int) -> list[int | str]:
    """Return columns of the design as a message lists them."""
    return [int(j) if j < n_basis else "intercept" for j in columns]


def warn_unless_identified(
    point: Point, errors: Errors, labels: Iterable[str], n_basis: int, is_known: bool
) -> None:
    """Warn of each cause for which some standard errors are NaN."""
    assert isinstance(point.solution, QRSolution)
    vanished = np.flatnonzero(to_numpy(point.solution.vanished).all(axis=0))
    lost = np.flatnonzero(to_numpy(point.solution.subspace.lost).any(axis=0))
    causes = []
    if len(vanished):
        causes.append(
            f"the basis is zero on every row in columns {vanished.tolist()} (shift X "
            "towards 0, or change theta0)"
        )
    elif len(lost):
        names = column_names(lost[:_MAX_NAMED], n_basis)
        causes.append(
            f"the basis is rank-deficient, as columns {names} depend on each other"
        )
    if errors.unidentified.any():
        named = ", ".join(compress(labels, errors.unidentified))
        causes.append(
            f"{named} can change without changing the fit, as autograd sees it"
        )
    if errors.n_spare <= 0 and not is_known:
        causes.append("there are no more data than parameters, so the noise is unknown")
    if causes:
        warn(
            f"The model is not identified: {'; '.join(causes)}. The standard errors "
            "concerned are NaN.",
            ConvergenceWarning,
        )
