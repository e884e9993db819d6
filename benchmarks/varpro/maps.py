"""A theta for each curve, against a loop of scipy's fits from a good start."""

import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import torch
from scipy.optimize import curve_fit, least_squares
from scipy.signal import lfilter
from scipy.special import xlogy

from sklearn_rep import CRVarProRegressor
from sklearn_rep.varpro import Exponentials, GaussianPeaks

from .._common import best_of_three, in_new_process, main, peak_gb, table, timed
from ..data import arrays

N_CURVES = 10_000
# The middle of the ranges of `double_decays`: lifetimes, amplitudes and background.
MIDDLE = [0.75, 4.0, 1.25, 1.25, 0.1]
# The points, and whether there is a background. Without one curve_fit is quicker.
CASES = {"128 points": (128, True), "150, no intercept": (150, False)}


def each(basis, theta0=None, **params):
    return CRVarProRegressor(basis, theta0, share_theta=False, **params)


def double_decays(n_curves, n_points=128, seed=0, background=0.1):
    """Return x, noisy curves as columns, and their lifetimes."""
    rng = np.random.default_rng(seed)
    x = np.linspace(0, 15, n_points)
    lifetimes = rng.uniform([0.5, 3], [1, 5], (n_curves, 2))
    terms = rng.uniform(0.5, 2, (n_curves, 2)) * np.exp(-x[:, None, None] / lifetimes)
    return x, rng.normal(terms.sum(axis=2) + background, 0.01), lifetimes


def two_decays(x, fast, slow, a, b, background=0.0):
    return a * np.exp(-x / fast) + b * np.exp(-x / slow) + background


def loop(x, Y, has_level):
    return [curve_fit(two_decays, x, y, MIDDLE[: 4 + has_level])[0] for y in Y.T]


def decay_function(X, theta):
    return torch.exp(-X / theta)


def decays():
    """10,000 double exponentials, with standard errors."""
    rows = []
    for case, (n_points, has_level) in CASES.items():
        x, Y, _ = double_decays(N_CURVES, n_points, background=0.1 * has_level)
        fits, peer = best_of_three(loop, x, Y, has_level)
        expected = np.sort(np.array(fits)[:, :2])
        models = {
            "built-in, no start": each(Exponentials(2), fit_intercept=has_level),
            "a function": each(decay_function, MIDDLE[:2], fit_intercept=has_level),
        }
        for name, model in models.items():
            seconds = best_of_three(model.fit, x[:, None], Y)[1]
            is_equal = np.isclose(np.sort(model.theta_), expected, 5e-4, 0).all(axis=1)
            rows.append(
                {
                    "curves": case,
                    "basis": name,
                    "ours, s": seconds,
                    "curve_fit, s": peer,
                }
                | {"times faster": peer / seconds, "equal to 3 digits": is_equal.mean()}
            )
    table(rows)


def flim_data(data):
    """Return the times, counts with 5% masked, and the response of flim_cfp."""
    Y = data["Y"][36:230]
    mask = np.random.default_rng(0).random(Y.shape) < 0.05
    irf = data["t"][25:70], data["irf"][25:70].astype(float)
    return data["t"][36:230], np.ma.array(Y, mask=mask), irf


def convolved(response, step, lifetime):
    """Our model on an even grid, as one recursive filter."""
    kept = np.exp(-step / lifetime)
    late = lifetime * (1 - lifetime * (1 - kept) / step)
    return lfilter([late, lifetime * (1 - kept) - late], [1, -kept], response)


def deviance_residuals(y, fitted):
    fitted = np.maximum(fitted, 1e-9)
    squares = 2 * (xlogy(y, y / fitted) - y + fitted)
    return np.sign(y - fitted) * np.sqrt(np.abs(squares))


def flim():
    """The 1,121 pixels of flim_cfp: Poisson, a measured response, 5% masked."""
    t, Y, irf = flim_data(arrays("flim_cfp"))
    step = np.diff(t).mean()
    response = np.pad(irf[1] / irf[1].sum() / step, (0, 230 - 70))

    def fit(y):
        seen = ~y.mask

        def residuals(p):
            fitted = p[1] * convolved(response, step, p[0])[36 - 25 :] + p[2]
            return deviance_residuals(y.data[seen], fitted[seen])

        return least_squares(residuals, [2.0, y.max(), 1.0], method="lm").x[0]

    expected, peer = best_of_three(
        lambda: np.array([fit(y) for y in Y.T.astype(float)])
    )
    model = each(Exponentials(irf=irf), noise="poisson")
    seconds = best_of_three(model.fit, t[:, None], Y)[1]
    is_equal = np.isclose(model.theta_[:, 0], expected, 0.005, 0)
    table(
        [
            {"ours, s": seconds, "least_squares, s": peer}
            | {"times faster": peer / seconds, "equal to 0.5%": is_equal.mean()}
            | {"median, ns": np.median(model.theta_)}
        ]
    )


def flim_verdicts():
    """The share of flim_cfp that converges, by pixel and in sums of 8 and 64 pixels."""
    t, Y, irf = flim_data(arrays("flim_cfp"))
    bases = {
        "one decay": Exponentials(1, irf),
        "one, shift=True": Exponentials(1, irf, shift=True),
        "two decays": Exponentials(2, irf),
    }
    rows = []
    for size in (1, 8, 64):
        sums = np.add.reduceat(
            Y.data.astype(float), np.arange(0, 1121 - size + 1, size), 1
        )
        fits = {
            n: each(b, noise="poisson").fit(t[:, None], sums) for n, b in bases.items()
        }
        rows.append(
            {"pixels": size, "median counts": round(np.median(sums.sum(axis=0)))}
            | {name: fit.converged_.mean() for name, fit in fits.items()}
        )
    table(rows)


def moving_peaks(n_curves, seed=0):
    """Return x, curves, and the true centres and widths."""
    rng = np.random.default_rng(seed)
    x = np.linspace(0, 1, 200)
    centers, widths = (
        rng.uniform(0.03, 0.97, (n_curves, 2)),
        rng.uniform(0.01, 0.05, (n_curves, 2)),
    )
    shapes = np.exp(-(((x[:, None, None] - centers) / widths) ** 2) / 2)
    Y = rng.normal((shapes * rng.uniform(0.3, 1, (n_curves, 2))).sum(axis=2), 0.02)
    return x, Y, {"center": centers, "width": widths}


def peaks():
    """10,000 pairs of peaks anywhere; "best" is no worse than a fit from the truth."""
    x, Y, truth = moving_peaks(N_CURVES)
    found, seconds = timed(each(GaussianPeaks(2)).fit, x[:, None], Y)
    known = each(GaussianPeaks(2), truth).fit(x[:, None], Y)
    is_best = found.statistics_["chi2"] <= 1.001 * known.statistics_["chi2"]
    table(
        [
            {
                "best": is_best.mean(),
                "converged": found.converged_.mean(),
                "seconds": seconds,
            }
        ]
    )


def coverage():
    """How often 1.96 errors reach the true lifetime, over 10,000 curves."""
    x, Y, lifetimes = double_decays(N_CURVES)
    cases = {"two decays, constant noise": (each(Exponentials(2)), Y, lifetimes)}
    rng = np.random.default_rng(0)
    true = rng.uniform(1, 3, (N_CURVES, 1))
    shape = np.exp(-x[:, None] / true.T)
    for photons in (10_000, 300):
        for background in (0, 0.05):
            means = (1 - background) * shape / shape.sum(axis=0) + background / len(x)
            model = each(Exponentials(), noise="poisson")
            name = f"{photons:,} photons, {background:.0%} background"
            cases[name] = model, rng.poisson(photons * means), true
    rows = []
    for name, (model, Y, true) in cases.items():
        model.fit(x[:, None], Y)
        covers = np.abs(model.theta_ - true) <= 1.96 * model.theta_stderr_
        rows.append(
            {
                "case": name,
                "covered": covers.mean(),
                "converged": model.converged_.mean(),
            }
        )
    table(rows)


def _fit_map(path, n_curves):
    Y = np.load(path, mmap_mode="r")[:, :n_curves]
    seconds = timed(each(Exponentials(2)).fit, np.linspace(0, 15, 256)[:, None], Y)[1]
    peak = peak_gb() * 1e9 / 2**20
    return {
        "curves": n_curves,
        "seconds": seconds,
        "us a curve": 1e6 * seconds / n_curves,
    } | {"MB of the map": Y.nbytes >> 20, "peak MB, with the map": round(peak)}


def image():
    """Up to 512 x 512 double exponentials of 256 points, from a memory map."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "image.npy"
        Y = np.lib.format.open_memmap(path, "w+", np.float32, (256, 512 * 512))
        for row in range(0, 512 * 512, 4096):
            Y[:, row : row + 4096] = double_decays(4096, 256, row)[1]
        Y.flush()
        table([in_new_process(_fit_map, path, side**2) for side in (128, 256, 512)])


def one():
    """One double exponential; the mean of 200."""
    rows = []
    for case, (n_points, has_level) in CASES.items():
        x, Y, _ = double_decays(200, n_points, background=0.1 * has_level)
        peer = best_of_three(loop, x, Y, has_level)[1]
        models = {
            "built-in, given start": CRVarProRegressor(Exponentials(2), MIDDLE[:2]),
            "built-in, no start": CRVarProRegressor(Exponentials(2)),
            "a function": CRVarProRegressor(decay_function, MIDDLE[:2]),
        }
        for name, model in models.items():
            fit = partial(model.set_params(fit_intercept=has_level).fit, x[:, None])
            seconds = best_of_three(lambda fit=fit, Y=Y: list(map(fit, Y.T)))[1]
            rows.append(
                {"curve": case, "basis": name, "ours, ms": 5 * seconds}
                | {"curve_fit, ms": 5 * peer, "times slower": seconds / peer}
            )
    table(rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # the counts of converged curves are in the tables
    main(decays, flim, flim_verdicts, peaks, coverage, image, one)
