"""Measured decays and spectra with no start given, against lmfit from a good start."""

import warnings

import numpy as np
import torch
from scipy.integrate import trapezoid

from sklearn_rep import CRVarProRegressor
from sklearn_rep.varpro import Exponentials, Polynomial, VoigtPeaks

from .._common import best_of_three, main, table, timed
from ..data import arrays
from ._curves import random_sum
from .maps import convolved, deviance_residuals

CHANNELS = slice(201, 3894)


def tcspc_model(data, n):
    """Return our model of n decays, with X and y."""
    basis = Exponentials(n, (data["t"], data["irf"]), shift=True)
    model = CRVarProRegressor(basis, noise="poisson")
    return model, data["t"][CHANNELS, None], data["counts"][CHANNELS]


def tcspc_by_lmfit(data, lifetimes):
    import lmfit

    t, y = data["t"], data["counts"][CHANNELS].astype(float)
    step = np.diff(t).mean()
    response = data["irf"] / trapezoid(data["irf"], t)
    start = lmfit.create_params(shift=0.09, background=1.0)
    for j, lifetime in enumerate(lifetimes):
        start.add(f"lifetime{j}", lifetime)
        start.add(f"size{j}", y.max() / len(lifetimes))

    def residuals(parameters):
        p = parameters.valuesdict()
        decays = sum(
            p[f"size{j}"] * convolved(response, step, p[f"lifetime{j}"])
            for j in range(len(lifetimes))
        )
        shifted = np.interp(t[CHANNELS] - p["shift"], t, decays)
        return deviance_residuals(y, shifted + p["background"])

    return lmfit.minimize(residuals, start, scale_covar=False)


def tcspc():
    """tcspc_atto550: Poisson, with a background and a shift of the response."""
    data = arrays("tcspc_atto550")
    rows = []
    for start in ([1.5, 4.2], [0.3, 2.0, 4.3]):
        model, X, y = tcspc_model(data, len(start))
        seconds = best_of_three(model.fit, X, y)[1]
        peer, peer_seconds = best_of_three(tcspc_by_lmfit, data, start)
        names = [*(f"lifetime{j}" for j in range(len(start))), "shift"]
        ours = (
            np.hstack(list(a.values())) for a in (model.theta_, model.theta_stderr_)
        )
        theirs = (
            [getattr(peer.params[n], a) for n in names] for a in ("value", "stderr")
        )
        fits = {
            "ours": (ours, model.statistics_["deviance"], seconds),
            "lmfit": (theirs, peer.chisqr, peer_seconds),
        }
        for name, (values, deviance, time) in fits.items():
            shown = ", ".join(
                f"{v:.3f}({1e3 * e:.0f})" for v, e in zip(*values, strict=True)
            )
            bic = deviance + peer.nvarys * np.log(len(y))
            rows.append(
                {"fit": name, "lifetimes and shift": shown, "deviance": round(deviance)}
                | {"BIC": round(bic), "seconds": time}
            )
    table(rows)


def raman_data(data):
    kept = data["x_1_1"] > 100
    return data["x_1_1"][kept, None].astype(float), data["y_1_1"][kept].astype(float)


def raman_model(**params):
    return CRVarProRegressor(VoigtPeaks(8) + Polynomial(1), **params)


def with_spikes(X, y):
    """Add three cosmic rays, each as high as the spectrum: on a flank, and apart."""
    spiked = y.copy()
    spiked[np.searchsorted(np.sort(X[:, 0]), np.quantile(X, [0.065, 0.4, 0.8]))] += (
        np.ptp(y)
    )
    return spiked


def raman_by_lmfit(x, y, ours, hold):
    """Start from our fit, with the centres rounded and all else a fifth off.

    With `hold`, the widths that we find at their lower bound are fixed there.
    """
    from lmfit.models import LinearModel, VoigtModel

    theta, areas = ours.theta_, ours.coef_
    model = LinearModel()
    start = model.make_params(slope=0, intercept=y.min())
    for j in range(8):
        peak = VoigtModel(prefix=f"p{j}_")
        model += peak
        start.update(
            peak.make_params(center=round(theta["center"][j]), amplitude=1.2 * areas[j])
        )
        for name in ("sigma", "gamma"):
            start[f"p{j}_{name}"].set(max(0.8 * theta[name][j], 0.5), True, 0, expr="")
            if hold and np.isnan(ours.theta_stderr_[name][j]):
                start[f"p{j}_{name}"].set(theta[name][j], vary=False)
    return model.fit(y, start, x=x)


def raman():
    """raman_fitspy 1_1 above 100 /cm: eight Voigt peaks and a slope; with spikes."""
    X, y = raman_data(arrays("raman_fitspy"))
    model, seconds = timed(raman_model().fit, X, y)
    areas, errors = model.propagate(lambda theta, coef: coef[:8])
    free, free_seconds = timed(raman_by_lmfit, X[:, 0], y, model, False)
    peer, peer_seconds = timed(raman_by_lmfit, X[:, 0], y, model, True)
    spiked = with_spikes(X, y)
    others = {
        "robust": raman_model(noise="robust").fit(X, y),
        "spikes, robust": raman_model(noise="robust").fit(X, spiked),
        "spikes": raman_model().fit(X, spiked),
    }
    rows = [
        {"center": model.theta_["center"][j], "area": areas[j]}
        | {"lmfit": peer.params[f"p{j}_amplitude"].value, "error": errors[j]}
        | {"lmfit's": peer.params[f"p{j}_amplitude"].stderr}
        | {name: other.coef_[j] for name, other in others.items()}
        for j in range(8)
    ]
    table([{name: round(value) for name, value in row.items()} for row in rows])
    table(
        [
            {"fit": "ours", "chi2": model.statistics_["chi2"], "seconds": seconds},
            {"fit": "lmfit", "chi2": free.chisqr, "seconds": free_seconds},
            {"fit": "lmfit, widths held", "chi2": peer.chisqr, "seconds": peer_seconds},
        ]
    )


def pulses():
    """A lifetime of 12 under pulses every 12.5; then streak_psi's rates, in 1/ps."""
    t = np.linspace(0, 12.5, 1000, endpoint=False)
    pulse = Exponentials(irf="gaussian")
    theta = torch.tensor([12.0, 2.0, 0.1], dtype=torch.float64)
    train = sum(pulse(torch.tensor(t[:, None] + 12.5 * k), theta) for k in range(40))
    y = np.random.default_rng(0).poisson(5000 * train[:, 0])
    rows = []
    for period in (12.5, None):
        basis = Exponentials(irf="gaussian", period=period)
        model = CRVarProRegressor(basis, noise="poisson", fit_intercept=period is None)
        model.fit(t[:, None], y)
        rows.append(
            {
                "period": str(period),
                "lifetime": model.theta_["lifetime"][0],
                "error": model.theta_stderr_["lifetime"][0],
            }
        )
    table(rows)
    data = arrays("streak_psi")
    basis = Exponentials(4, "gaussian", period=13_200)
    model = CRVarProRegressor(basis, fit_intercept=False).fit(
        data["t"][:, None], data["Y"]
    )
    print("ours      ", *(f"{rate:.4g}" for rate in 1 / model.theta_["lifetime"]))
    print("pyglotaran 0.225 0.06807 0.02123 0.0001597\n")


def sums(n_problems=90):
    """Random sums of bases; "best" is no worse than a fit from the true theta."""
    rows = {}
    for seed in range(n_problems):
        sampling = ("even", "gapped", "replicated")[seed % 3]
        basis, X, y, theta = random_sum(np.random.default_rng(seed), sampling)
        found, seconds = timed(CRVarProRegressor(basis).fit, X, y)
        known = CRVarProRegressor(basis, theta).fit(X, y)
        is_best = found.statistics_["chi2"] <= 1.001 * known.statistics_["chi2"]
        rows.setdefault(sampling, []).append((is_best, seconds))
    rows["all"] = [row for some in rows.values() for row in some]
    table(
        [
            {
                "x": name,
                "best": np.mean(some, axis=0)[0],
                "median, s": np.median(some, axis=0)[1],
            }
            for name, some in rows.items()
        ]
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # of spikes, and of components that overlap
    main(tcspc, raman, pulses, sums)
