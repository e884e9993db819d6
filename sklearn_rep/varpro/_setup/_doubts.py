"""Fits that have ended, but whose numbers mean nothing."""

from itertools import compress

import numpy as np

from ..._core import to_numpy, warn
from ...exceptions import ConvergenceWarning
from .._bases._exponentials import Exponentials
from .._batch._outcome import Outcome
from .._statistics._errors import Errors
from .._statistics._identification import column_names
from ._base import Solution
from ._form import Form

# A parameter has run off if its error exceeds it, at this multiple of its start. For a
# lifetime or a width it is this multiple of the range of x, or this share of its step.
_STARTS = 100
_RANGES = 5
_STEPS = 0.25
# Terms cancel if they are this many times the curve, and within two errors of 0.
_CANCELLING_SHARE = 3
# Normal equations hold four digits of an error down to this pivot.
_LEAST_PIVOT = 1e-12
_SAFE_PIVOT = 1e-8  # and eight here
_MISPLACED = (
    "is shorter than the response can resolve, and may only stand in for a response "
    "that is out of place. Use Exponentials(..., shift=True)."
)


def runaways(
    form: Form, theta: np.ndarray, stderr: np.ndarray, start: np.ndarray
) -> np.ndarray:
    """Mark the entries of theta that have run off. An unknown error is infinite."""
    size = np.abs(theta)
    is_vague = stderr > size
    if form.mixture is None:
        return is_vague & (size > _STARTS * np.abs(start)) & (start != 0)
    if not is_vague.any():
        return is_vague
    x = np.unique(to_numpy(form.X))
    step = np.diff(x).min(initial=np.ptp(x))
    is_outside = (size > _RANGES * np.ptp(x)) | (size < _STEPS * step)
    return is_vague & is_outside & form.mixture.scales()


def cancelling(shares: np.ndarray, coef: np.ndarray, stderr: np.ndarray) -> np.ndarray:
    """Mark the coefficients whose terms are huge, and uncertain."""
    return (shares > _CANCELLING_SHARE) & (2 * stderr > np.abs(coef))


def misplaced(form: Form, theta: np.ndarray) -> np.ndarray:
    """Mark the lifetimes that only copy a measured response."""
    if form.mixture is None:
        return np.zeros(theta.shape, bool)
    parts = (part for part, _ in form.mixture.names())
    least = [
        part._misplaced() if isinstance(part, Exponentials) else 0 for part in parts
    ]
    return np.abs(theta) < least


def judge_fit(
    form: Form, solution: Solution, errors: Errors, start: np.ndarray, n_basis: int
) -> bool:
    """Tell whether the data determine a fit with one theta. Warn of its first doubt."""
    problem, point, coef = solution
    theta = to_numpy(point.theta)
    stderr = np.where(
        errors.unidentified, np.inf, np.sqrt(errors.covariance.diagonal())
    )
    runs_off = runaways(form, theta, stderr, start)
    weights = problem.weigh(problem.weigh(problem.Y.new_ones(len(problem.Y), 1)))
    squares = to_numpy(weights.T @ point.design[:, : coef.shape[1]].square())
    terms = np.linalg.norm(coef * np.sqrt(squares), axis=0) / (problem.target_norm or 1)
    coef_stderr = np.where(errors.undetermined, np.inf, errors.coef_stderr)
    sizes = (np.hypot.reduce(part) for part in (coef, coef_stderr))
    cancels = cancelling(terms, *sizes)
    labels = list(form.labels())
    if runs_off.any():
        message = (
            f"{', '.join(compress(labels, runs_off))} ran off to "
            f"{theta[runs_off][0]:.3g}, where the data no longer determine it. "
            + _remedy(form, runs_off)
        )
    elif cancels.any():
        names = column_names(np.flatnonzero(cancels), n_basis)
        message = (
            f"The terms of columns {names} are far larger than the data and cancel "
            "each other, so their values mean nothing. Use fewer components, or "
            "positive=True."
        )
    elif (is_short := misplaced(form, theta)).any():
        message = f"{labels[is_short.argmax()]} {_MISPLACED}"
    else:
        return not errors.unidentified.any()
    warn(message, ConvergenceWarning)
    return False


def is_determined(outcome: Outcome) -> np.ndarray:
    """Mark the curves whose errors can be given."""
    return outcome.has_signal & (outcome.pivot > _LEAST_PIVOT)


def curve_doubts(form: Form, outcome: Outcome) -> dict[str, np.ndarray]:
    """Mark, for each way in which a fit can end badly, the curves where it did."""
    m = outcome.coef.shape[1]
    stderr = np.hypot.reduce(outcome.factor, axis=2)
    stderr[~((outcome.pivot > _LEAST_PIVOT) & outcome.has_ended)] = np.inf
    runs_off = runaways(form, outcome.theta, stderr[:, m:], outcome.start)
    cancels = cancelling(outcome.shares, outcome.coef, stderr[:, :m]).any(axis=1)
    remedy = _remedy(form, (runs_off & outcome.has_signal[:, None]).sum(axis=0))
    return {
        "are not finite at their start. Rescale them, or change theta0.": np.isinf(
            outcome.loss
        ),
        "hold no signal: they are empty, flat or only noise.": ~outcome.has_signal,
        f"have a parameter that ran off. {remedy}": runs_off.any(axis=1),
        "have components that vanish or cancel. Use fewer, or another start.": cancels
        | ~is_determined(outcome),
        "had not ended within max_iter.": ~outcome.has_ended,
    }


def _remedy(form: Form, counts: np.ndarray) -> str:
    """Return the remedy for the entry of theta that has run off most."""
    if form.mixture is None or not counts.any():
        return "Try a theta0 of another size or sign, or a Box with n_init."
    return form.mixture.names()[counts.argmax()][0]._remedy()


def is_beyond_doubt(form: Form, outcome: Outcome) -> bool:
    """Tell whether a careful solver could add nothing to these fits."""
    doubts = *curve_doubts(form, outcome).values(), misplaced(form, outcome.theta)
    return outcome.pivot.min() > _SAFE_PIVOT and not any(map(np.any, doubts))


def judge_curves(form: Form, outcome: Outcome) -> np.ndarray:
    """Return which fits ended well, with one warning for all the others."""
    is_good = np.ones(len(outcome.theta), bool)
    causes = []
    for cause, marked in curve_doubts(form, outcome).items():
        if count := (marked & is_good).sum():
            causes.append(f"{count:,} {cause}")
        is_good &= ~marked
    heading = (
        f"{(~is_good).sum():,} of {len(is_good):,} curves are False in converged_."
    )
    messages = [heading, *causes] if causes else []
    if 2 * misplaced(form, outcome.theta[is_good]).any(axis=1).sum() > is_good.sum():
        messages.append(f"In most curves a lifetime {_MISPLACED}")
    if messages:
        warn(" ".join(messages), ConvergenceWarning)
    return is_good
