"""Seeded random problems for each built-in basis, with no start given.

The peer is scipy's ``curve_fit``, started at the truth.
"""

import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import curve_fit
from scipy.special import voigt_profile
from scipy.stats import exponnorm, norm

from sklearn_rep import CRVarProRegressor
from sklearn_rep.varpro import (
    Exponentials,
    GaussianPeaks,
    LorentzianPeaks,
    Sinusoids,
    VoigtPeaks,
)

from .._common import main, table, timed

N_PROBLEMS = 300
SHAPES = {
    GaussianPeaks: lambda x, c, w: np.exp(-(((x - c) / w) ** 2) / 2),
    LorentzianPeaks: lambda x, c, w: 1 / (1 + ((x - c) / w) ** 2),
    VoigtPeaks: lambda x, c, s, g: voigt_profile(x - c, abs(s), abs(g)),
}


class Problem(NamedTuple):
    basis: Any
    x: np.ndarray
    columns: Callable  # of x as a column, and of theta
    theta: np.ndarray  # in the order of `params_`
    coef: np.ndarray


def sampling(rng):
    """Return 100 to 400 even or random x, from 0 to a range of 1e-6 to 1e6."""
    n_rows = rng.integers(100, 401)
    u = np.linspace(0, 1, n_rows) if rng.random() < 0.7 else np.sort(rng.random(n_rows))
    return (u - u[0]) / np.ptp(u) * 10 ** rng.uniform(-6, 6)


def amplitudes(rng, n, negative=0.25):
    return rng.uniform(0.3, 1, n) * np.where(rng.random(n) < negative, -1, 1)


def lifetimes(rng, n):
    steps = np.cumprod(rng.uniform(2, 5, n))
    return steps / steps[-1] * rng.uniform(0.1, 0.6)


def decays(rng):
    """1 to 3 decays or rises, whose lifetimes differ by factors of 2 to 5."""
    x, n = sampling(rng), int(rng.integers(1, 4))
    theta = lifetimes(rng, n) * x[-1]
    return Problem(
        Exponentials(n), x, lambda x, t: np.exp(-x / t), theta, amplitudes(rng, n)
    )


def responses(rng):
    """1 or 2 decays under a Gaussian response: fitted, or measured out of place."""
    x, n = sampling(rng), int(rng.integers(1, 3))
    center, width = rng.uniform([0.1, 0.01], [0.3, 0.03]) * x[-1]
    own, coef = lifetimes(rng, n) * x[-1] * 0.6 + width, amplitudes(rng, n, 0)

    def columns(x, lifetime, center, width):
        return lifetime * exponnorm.pdf(x, lifetime / abs(width), center, abs(width))

    if rng.random() < 0.5:
        basis, theta = Exponentials(n, "gaussian"), np.r_[own, center, width]
        return Problem(basis, x, lambda x, t: columns(x, t[:n], *t[n:]), theta, coef)
    times = center + width * np.linspace(-6, 6, 400)
    basis = Exponentials(n, (times, norm.pdf(times, center, width)))
    theta = np.r_[own, width * rng.choice([-1, 1]) * rng.uniform(0.2, 3)]
    return Problem(
        basis, x, lambda x, t: columns(x, t[:n], center + t[n], width), theta, coef
    )


def peaks(kind, rng):
    """1 to 4 peaks or dips anywhere up to the edges, which may overlap fully.

    Their widths run from 1% of the range to 10%, and for a single one to 50%.
    """
    x, n = sampling(rng), int(rng.integers(1, 5))
    widths = 10 ** rng.uniform(-2, -1 if n > 1 else -0.3, n) * x[-1]
    x = x + rng.integers(2) * x[-1] * rng.uniform(-100, 100)
    centers, coef = np.sort(rng.uniform(x[0], x[-1], n)), amplitudes(rng, n)
    if kind is VoigtPeaks:
        share = rng.uniform(0.3, 0.7, n)
        widths, coef = np.r_[share * widths, (1 - share) * widths], coef * widths
    theta, shape = np.r_[centers, widths], SHAPES[kind]
    return Problem(kind(n), x, lambda x, t: shape(x, *t.reshape(-1, n)), theta, coef)


def waves(x, frequencies):
    phases = 2 * np.pi * x * frequencies
    return np.stack([np.cos(phases), np.sin(phases)], 2).reshape(len(x), -1)


def with_tones(rng, x, frequencies):
    n = len(frequencies)
    phases = rng.uniform(0, 2 * np.pi, n)
    coef = (amplitudes(rng, n) * [np.cos(phases), np.sin(phases)]).T.ravel()
    return Problem(Sinusoids(n), x, waves, np.sort(frequencies), coef)


def tones(rng):
    """1 to 4 tones up to half the rate of even x, and to twice that of random x."""
    x, n = sampling(rng), int(rng.integers(1, 5))
    rates = 0.48 if np.ptp(np.diff(x)) < 1e-9 * x[-1] else 2
    return with_tones(rng, x, rng.uniform(1, rates * len(x), n) / x[-1])


def bursts(rng):
    """1 or 2 tones, in 2 to 6 bursts of a few periods, 1,000 to 5,000 periods apart."""
    n_bursts, n_rows = rng.integers(2, 7), rng.integers(25, 60)
    starts = np.cumsum(rng.uniform(1000, 5000, n_bursts))
    within = rng.random((n_bursts, n_rows))
    within = np.sort(within) if rng.random() < 0.5 else np.linspace(0, 1, n_rows)
    x = (starts[:, None] + rng.uniform(2, 6) * within).ravel()
    frequencies = np.array([rng.uniform(0.8, 1.2), rng.uniform(1.6, 2)])
    return with_tones(rng, x - x[0], frequencies[: rng.integers(1, 3)])


KINDS = {
    "Exponentials": decays,
    "Exponentials, irf": responses,
    **{kind.__name__: lambda rng, kind=kind: peaks(kind, rng) for kind in SHAPES},
    "Sinusoids": tones,
    "Sinusoids, bursts": bursts,
}


class Outcome(NamedTuple):
    reaches: bool  # the peer's residual, to 0.1%
    converged: bool
    covers: np.ndarray  # whether 1.96 errors reach the truth, for each parameter
    seconds: float


def drawn(kind, seed):
    """Return a problem, y, and the true parameters. The noise is 0.3% to 5% of y."""
    rng = np.random.default_rng([seed, list(KINDS).index(kind)])
    problem = KINDS[kind](rng)
    signal = problem.columns(problem.x[:, None], problem.theta) @ problem.coef
    level, unit = rng.uniform(0, 2) * signal.std(), 10 ** rng.uniform(-6, 6)
    y = rng.normal(signal + level, 10 ** rng.uniform(-2.5, -1.3) * signal.std())
    return problem, unit * y, np.r_[problem.theta, unit * problem.coef, unit * level]


def peers_squares(problem, y, truth):
    """Return the residual of `curve_fit` from the truth, in steps of its own size."""
    p, x = len(problem.theta), problem.x[:, None]
    units = np.where(np.abs(truth) > np.ptp(x), np.ptp(x), np.abs(truth))
    units[p:] = np.abs(truth[p:]).max()
    best = [np.inf]

    def model(_, *change):
        values = truth + units * (np.array(change) - 1)
        fitted = problem.columns(x, values[:p]) @ values[p:-1] + values[-1]
        best[0] = np.fmin(best[0], np.square(fitted - y).sum())
        return fitted

    # If it uses up its evaluations, its best one counts.
    with np.errstate(all="ignore"), suppress(RuntimeError):
        curve_fit(model, x, y, np.ones(len(truth)))
    return best[0]


def outcome(kind, seed):
    problem, y, truth = drawn(kind, seed)
    X = problem.x[:, None]
    model, seconds = timed(CRVarProRegressor(problem.basis).fit, X, y)
    squares = np.square(model.predict(X) - y).sum()
    values, errors = (
        np.array(list(d.values())) for d in (model.params_, model.params_stderr_)
    )
    covers = (np.abs(values - truth) <= 1.96 * errors)[np.isfinite(errors)]
    reaches = squares <= 1.001 * peers_squares(problem, y, truth)
    return Outcome(reaches, model.converged_, covers, seconds)


def summarised(outcomes):
    return {
        "reach": np.mean([o.reaches for o in outcomes]),
        "converged": np.mean([o.converged for o in outcomes]),
        "wrong, converged": np.mean([o.converged and not o.reaches for o in outcomes]),
        "covered": np.hstack([o.covers for o in outcomes if o.converged]).mean(),
        "median s": np.median([o.seconds for o in outcomes]),
    }


def random_problems():
    """The shares that reach the peer's residual, and that 95% intervals cover."""
    table(
        [
            {"basis": kind} | summarised([outcome(kind, s) for s in range(N_PROBLEMS)])
            for kind in KINDS
        ]
    )


def spectrum(n_peaks, seed):
    """Return X, y and the centres of some peaks on 1,000 points."""
    rng, X = np.random.default_rng(seed), np.linspace(0, 100, 1000)[:, None]
    centers = (np.arange(n_peaks) + rng.uniform(0.2, 0.8, n_peaks)) * 100 / n_peaks
    shapes = SHAPES[GaussianPeaks](X, centers, rng.uniform(0.3, 0.7, n_peaks))
    return X, rng.normal(shapes @ amplitudes(rng, n_peaks, 0), 0.01), centers


def many_peaks():
    """Gaussian peaks on 1,000 points, with no start; the mean of five spectra."""
    rows = []
    for n in (3, 10, 30):
        runs = []
        for X, y, centers in (spectrum(n, seed) for seed in range(5)):
            model, seconds = timed(CRVarProRegressor(GaussianPeaks(n)).fit, X, y)
            runs.append((seconds, np.abs(model.theta_["center"] - centers).max() < 0.1))
        seconds, found = np.mean(runs, axis=0)
        ratio = seconds / (rows[0]["seconds"] if rows else seconds)
        rows.append({"peaks": n, "seconds": seconds, "over 3": ratio, "found": found})
    table(rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # the share of converged fits is in the table
    main(random_problems, many_peaks)
